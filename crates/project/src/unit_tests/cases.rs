//! Finds the folders and files below `tests/` that were meant as part of a test, and would be skipped.
//!
//! That folder may also hold a project's pytest files and their data, which are left alone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tablemill_model::source::is_passed_over;
use tablemill_model::{Error, Location, Result};

use super::{EXPECTED, SETTINGS, data_stem, entries, is_expected};
use crate::{Config, dialects};

/// Notes and scripts, which a case may keep beside its data.
const OTHER_ENDINGS: [&str; 7] = [".md", ".txt", ".py", ".R", ".sh", ".sql", "~"];

/// `files` are all those below `root`.
pub(super) fn mistakes(config: &Config, root: &Path, files: &[PathBuf]) -> Result<Vec<Error>> {
    let expectations = files.iter().filter(|file| is_expected(file));
    let cases = expectations.filter_map(|file| file.parent()).collect();
    let mut search = Search { config, cases, mistakes: Vec::new() };
    if !root.is_dir() {
        return Ok(Vec::new());
    }
    for top in visible(root)?.into_iter().filter(|path| path.is_dir()) {
        let name = name_of(&top);
        if name.contains('.') {
            search.visit(&top)?;
        } else if !(dialects::starlake::is_project(&config.root) && ["load", "transform"].contains(&&*name)) {
            // `tests/<collection>/<table>/` looks like any other folder, so its contents must tell.
            let is_collection = config.root.join("tables").join(&name).is_dir() || search.holds_case(&top);
            for table in visible(&top)?.into_iter().filter(|path| is_collection && path.is_dir()) {
                if files.iter().any(|file| file.starts_with(&table) && is_part_of_case(file)) {
                    search.visit(&table)?;
                }
            }
        }
    }
    Ok(search.mistakes)
}

struct Search<'a> {
    config: &'a Config,
    /// The folders that have an expected file.
    cases: BTreeSet<&'a Path>,
    mistakes: Vec<Error>,
}

impl Search<'_> {
    /// Whether this folder is a case, or has one below it.
    fn holds_case(&self, folder: &Path) -> bool {
        self.cases.range::<&Path, _>(folder..).next().is_some_and(|case| case.starts_with(folder))
    }

    /// Looks at a table's folder, or one below it, which must be a case or a group of cases.
    fn visit(&mut self, folder: &Path) -> Result<()> {
        let (mut own, mut below) = (Vec::new(), Vec::new());
        for path in visible(folder)? {
            let is_input_folder = name_of(&path).contains('.') && !self.holds_case(&path);
            if path.is_dir() && !is_input_folder {
                below.push(path);
            } else if !is_note(&path) {
                own.push(path);
            }
        }
        if self.cases.contains(folder) {
            for file in own.iter().filter(|path| !path.is_dir() && !is_read(path)) {
                let error = Error::project("the test does not read this file").hint(format!(
                    "name it `<collection>.<table>.csv`, `{EXPECTED}.csv` or `{SETTINGS}`; \
                     or start its name with `_` to keep it out"
                ));
                self.mistakes.push(error.at(&Location::file(self.config.shown(file))));
            }
        } else if !own.is_empty() || below.is_empty() {
            let error = Error::project("the test has no expected result").hint(format!(
                "put it in `{EXPECTED}.csv`; or start the folder's name with `_` to keep it out"
            ));
            self.mistakes.push(error.at(&Location::file(self.config.shown(folder))));
        }
        for path in below {
            self.visit(&path)?;
        }
        Ok(())
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn visible(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = entries(folder)?;
    paths.retain(|path| !is_passed_over(&name_of(path)));
    Ok(paths)
}

fn is_note(path: &Path) -> bool {
    let name = name_of(path);
    OTHER_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Whether a case reads a file of this name.
fn is_read(file: &Path) -> bool {
    is_expected(file) || name_of(file) == SETTINGS || data_stem(file).is_some_and(|stem| stem.contains('.'))
}

fn is_part_of_case(file: &Path) -> bool {
    is_read(file) || name_of(file).to_lowercase().starts_with("expect")
}
