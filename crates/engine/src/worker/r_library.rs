//! The versions of installed R packages, read without starting R.
//!
//! A package that no repository provided can change under the same version, so its files count too.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use serde_json::Value;
use tablemill_model::recipe::ABSENT;
use tablemill_model::{Error, Result, Runtime, digest, locked};

use super::Request;
use super::runtimes::rscript;
use crate::context::Context;
use crate::packages::local_version;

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
        let mut versions = locked(&self.versions);
        if let Some(version) = versions.get(package) {
            return Ok(version.clone());
        }
        let home =
            folders.iter().map(|folder| folder.join(package)).find(|home| home.join("DESCRIPTION").is_file());
        let version = match home {
            Some(home) => installed_version(context, &home)?,
            None => ABSENT.to_owned(),
        };
        versions.insert(package.to_owned(), version.clone());
        Ok(version)
    }
}

fn installed_version(context: &Context, home: &Path) -> Result<String> {
    let description = String::from_utf8_lossy(&fs_err::read(home.join("DESCRIPTION"))?).into_owned();
    let field = |name: &str| description.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let version = field("Version:").unwrap_or(ABSENT);
    let is_from_index = field("Repository:").is_some() || field("git_url:").is_some();
    if (is_from_index && field("RemoteType:") != Some("local")) || field("Priority:") == Some("base") {
        return Ok(version.to_owned());
    }
    // These hold the time of the installation, or no code.
    let is_left_out = |entry: &walkdir::DirEntry| {
        entry.depth() == 1
            && ["DESCRIPTION", "Meta", "help", "html"].iter().any(|name| entry.file_name() == *name)
    };
    let mut files = Vec::new();
    let walk = walkdir::WalkDir::new(home).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| !is_left_out(entry)).flatten() {
        let name = entry.path().strip_prefix(home).unwrap_or(entry.path()).to_string_lossy().into_owned();
        files.push((name, context.cache.digest(entry.path(), context.limit())?));
    }
    Ok(local_version(version, &digest::of_value(&files)))
}

/// Asked of R only when something that decides them has changed.
fn library_folders(context: &Context) -> Result<Vec<PathBuf>> {
    fn folders_below(folder: &Path, depth: usize) -> Vec<PathBuf> {
        let children =
            folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(|_| depth > 0);
        children.flat_map(|child| [folders_below(&child, depth - 1), vec![child]].concat()).collect()
    }
    let (root, program) = (&context.workspace.config.root, rscript()?.canonicalize()?);
    let variables = ["R_LIBS", "R_LIBS_USER", "R_LIBS_SITE", "R_HOME", "R_ENVIRON", "R_PROFILE", "HOME"]
        .map(std::env::var_os);
    let profile = startup_digest(context)?;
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

/// A digest of the files from which R takes environment variables as it starts.
pub(super) fn startup_digest(context: &Context) -> Result<String> {
    let user = std::env::var_os("R_ENVIRON_USER").map(PathBuf::from);
    let home = std::env::home_dir().map(|home| home.join(".Renviron"));
    let files = [Some(PathBuf::from(".Renviron")), user, home].into_iter().flatten();
    let digests = files.map(|file| context.cache.digest(file, context.limit()));
    Ok(digest::of_value(&digests.collect::<Result<Vec<_>>>()?))
}
