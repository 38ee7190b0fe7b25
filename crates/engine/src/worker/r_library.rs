//! The versions of installed R packages, read without starting R.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use serde_json::Value;
use tablemill_model::recipe::ABSENT;
use tablemill_model::{Error, Result, Runtime, digest, locked};

use super::Request;
use super::runtimes::rscript;
use crate::context::Context;

#[derive(Default)]
pub(crate) struct RLibrary {
    folders: OnceLock<Result<Vec<PathBuf>>>,
    versions: Mutex<HashMap<String, String>>,
}

impl RLibrary {
    /// Marks R packages among those that a step depends on.
    pub const PREFIX: &str = "R:";

    pub fn version(&self, context: &Context, package: &str) -> Result<String> {
        let folders = self.folders.get_or_init(|| library_folders(context)).as_ref().map_err(Error::clone)?;
        let read = |folder: &PathBuf| {
            let description = std::fs::read(folder.join(package).join("DESCRIPTION")).ok()?;
            String::from_utf8_lossy(&description)
                .lines()
                .find_map(|line| Some(line.strip_prefix("Version:")?.trim().to_owned()))
        };
        let mut versions = locked(&self.versions);
        Ok(versions
            .entry(package.to_owned())
            .or_insert_with(|| folders.iter().find_map(read).unwrap_or(ABSENT.into()))
            .clone())
    }
}

/// Asked of R only when something that decides them has changed.
fn library_folders(context: &Context) -> Result<Vec<PathBuf>> {
    fn folders_below(folder: &Path, depth: usize) -> Vec<PathBuf> {
        let children =
            folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(|_| depth > 0);
        children.flat_map(|child| [folders_below(&child, depth - 1), vec![child]].concat()).collect()
    }
    let (root, program) = (&context.workspace.config.root, rscript()?.canonicalize()?);
    let variables = ["R_LIBS", "R_LIBS_USER", "R_LIBS_SITE", "R_HOME"].map(std::env::var_os);
    let profile = context.cache.digest(".Renviron", context.limit())?;
    let signs = (
        program.metadata()?.modified()?,
        &program,
        variables,
        profile,
        root,
        folders_below(&root.join("renv/library"), 3),
    );
    let key = format!("r-library:{}", digest::of_bytes(format!("{signs:?}")));
    if let Some(folders) = context.cache.get(&key) {
        return Ok(folders);
    }
    let request = Request::Call { module: "", function: "library_folders", arguments: &Value::Null };
    let folders = context.workers.take(context, Runtime::R)?.ask(&request, context.limit(), &mut |_| {})?;
    context.cache.put(&key, &folders)?;
    Ok(folders)
}
