//! Which folder is the project.

use std::path::{Path, PathBuf};

use tablemill_model::{Error, Result};

use super::FILE;

pub(super) fn canonical(folder: &Path) -> Result<PathBuf> {
    folder
        .canonicalize()
        .map_err(|error| Error::usage(format!("cannot open `{}`: {error}", folder.display())))
}

/// The root of the project that `start` is in, if it is in one.
pub(super) fn root_above(start: &Path) -> Option<PathBuf> {
    let marked = |folder: &&Path| folder.join(FILE).is_file();
    let root = start.ancestors().find(|folder| marked(folder) || crate::dialects::is_project(folder));
    // A dialect's folder may be one part of a larger project.
    let root = root.map(|root| {
        root.ancestors().find(marked).filter(|_| crate::dialects::may_be_nested(root)).unwrap_or(root)
    });
    root.or_else(|| crate::dialects::holds_projects(start).then_some(start)).map(Path::to_owned)
}
