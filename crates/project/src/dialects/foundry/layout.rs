//! Where a repository keeps its code.

use std::path::{Path, PathBuf};

use regex_lite::Regex;
use tablemill_model::{Error, Location, Result};

use crate::sources::is_passed_over;
use crate::{Config, text_file};

const SETUP: &str = "src/setup.py";
pub(super) const SQL: &str = "src/main/sql";
const GROUP: &str = "transforms.pipelines";
/// How far below the project the parts of a repository are looked for.
const DEPTH: usize = 3;

pub(crate) fn is_project(folder: &Path) -> bool {
    (has_python(folder) && !is_named_as_part(folder))
        || has_python(&folder.join("transforms-python"))
        || has_sql(&folder.join("transforms-sql"))
}

fn is_named_as_part(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with("transforms-"))
}

pub(super) fn has_python(part: &Path) -> bool {
    std::fs::read_to_string(part.join(SETUP)).is_ok_and(|text| text.contains(GROUP))
}

pub(super) fn has_sql(part: &Path) -> bool {
    is_named_as_part(part) && part.join(SQL).is_dir()
}

/// Folders such as `transforms-python` and `transforms-sql`.
pub(super) fn parts_below(root: &Path) -> Vec<PathBuf> {
    let is_ours = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_foreign = || {
            ["tables", "src", "node_modules", "renv"].contains(&&*name)
                || is_passed_over(&name)
                || ["pyvenv.cfg", "catalog.db", crate::config::FILE]
                    .iter()
                    .any(|sign| entry.path().join(sign).exists())
        };
        entry.depth() == 0 || (entry.file_type().is_dir() && !is_foreign())
    };
    let walk = walkdir::WalkDir::new(root).max_depth(DEPTH).sort_by_file_name().into_iter();
    let folders = walk.filter_entry(is_ours).flatten().map(walkdir::DirEntry::into_path);
    folders.filter(|folder| has_python(folder) || has_sql(folder)).collect()
}

/// The file and the variable of each pipeline that `setup.py` names. That file is read and not run, since
/// it needs Foundry's environment.
pub(super) fn entry_points(config: &Config, part: &Path) -> Result<Vec<(String, String)>> {
    let setup = config.shown(&part.join(SETUP));
    let mistake = |message: String| Error::project(message).at(&Location::file(&setup));
    let text = text_file::read(&config.root, &setup)?;
    let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    let code = code.join("\n");
    let group = code.split_once(GROUP).map_or("", |(_, rest)| rest.trim_start_matches(']'));
    let group = group.split([']', '}']).next().unwrap_or_default();
    let pattern = Regex::new(r"\w+\s*=\s*([\w.]+)\s*:\s*(\w+)").map_err(Error::internal)?;
    let entry = |found: regex_lite::Captures| {
        let module = part.join("src").join(found[1].replace('.', "/"));
        let file =
            [module.join("__init__.py"), module.with_extension("py")].into_iter().find(|file| file.is_file());
        let file = file.ok_or_else(|| mistake(format!("there is no module `{}`", &found[1])))?;
        Ok((config.shown(&file), found[2].to_owned()))
    };
    let entries = pattern.captures_iter(group).map(entry).collect::<Result<Vec<_>>>()?;
    match entries.is_empty() {
        true => Err(mistake(format!("`{GROUP}` names no pipeline"))
            .hint("write it like `'root = myproject.pipeline:my_pipeline'`")),
        false => Ok(entries),
    }
}
