//! Projects written for other platforms. Each lowers to ordinary steps, and nothing else knows of it.

mod foundry;
pub mod starlake;
mod tabsdata;
pub mod workbook;

use std::path::Path;

use tablemill_model::Result;

use crate::Loader;

pub(crate) fn load(loader: &mut Loader) -> Result<()> {
    foundry::load(loader)?;
    tabsdata::load(loader)?;
    workbook::load(loader)?;
    starlake::load(loader)
}

/// Whether `folder` is a project as it is, with no `tablemill.toml`.
pub(crate) fn is_project(folder: &Path) -> bool {
    workbook::is_export(folder) || starlake::is_project(folder) || foundry::is_project(folder)
}

/// Whether a project above `folder` would load it too.
pub(crate) fn may_be_nested(folder: &Path) -> bool {
    workbook::is_export(folder)
}

pub(crate) fn holds_projects(folder: &Path) -> bool {
    !workbook::exports_below(folder).is_empty()
}

pub(crate) fn has_environment(root: &Path, name: &str) -> bool {
    starlake::has_environment(root, name)
}

/// A connection that is defined in a file of its own, as its settings in `tablemill.toml` would be.
pub(crate) fn read_connection(path: &Path, shown: &str) -> Result<serde_json::Value> {
    tabsdata::read_connection(path, shown)
}
