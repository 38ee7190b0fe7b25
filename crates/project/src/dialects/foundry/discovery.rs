//! Finds the transforms. Each file is imported on its own, so that a broken one costs only its own
//! transforms, and an edit has only the files that it reaches imported again.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tablemill_model::{Error, Location, Result, Runtime};

use super::declared::{Module, Place, Transform};
use super::layout;
use crate::python::Found;
use crate::sources::files_below;
use crate::{Loader, tables};

const PACKAGE: &str = "transforms";
pub(super) const ADAPTER: &str = "tablemill.dialects.foundry.adapter";

pub(super) struct Discovered {
    pub declared: Transform,
    pub code: Found,
    pub origin: Location,
    /// Its position among the transforms of its file.
    pub position: usize,
}

/// A file that cannot be imported, and the aliases that its text shows it to write.
pub(super) struct Broken {
    pub error: Error,
    pub outputs: Vec<String>,
}

struct Search<'a> {
    loader: &'a Loader<'a>,
    /// For each file that was asked for: the module itself and then its transforms, or nothing if it is broken.
    imported: HashMap<String, Vec<Found>>,
    places: BTreeSet<Place>,
    broken: Vec<Broken>,
}

pub(super) fn transforms(loader: &Loader, parts: &[PathBuf]) -> Result<(Vec<Discovered>, Vec<Broken>)> {
    let mut search = Search { loader, imported: HashMap::new(), places: BTreeSet::new(), broken: Vec::new() };
    for part in parts.iter().filter(|part| layout::has_python(part)) {
        match layout::entry_points(loader.config, part) {
            Ok(entries) => entries.iter().try_for_each(|(file, name)| search.pipeline(file, name))?,
            Err(error) => search.broken.push(Broken { error, outputs: Vec::new() }),
        }
    }
    search.loose_files()?;
    let mut transforms = Vec::new();
    for (file, position) in std::mem::take(&mut search.places) {
        if let Some(code) = search.import(&file).get_mut(position + 1) {
            let declared = Transform::deserialize(&std::mem::take(&mut code.details))?;
            let origin = Location::line(file, code.line);
            transforms.push(Discovered { declared, code: code.clone(), origin, position });
        }
    }
    Ok((transforms, search.broken))
}

impl Search<'_> {
    fn text(&self, file: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.loader.config.root.join(file)).unwrap_or_default())
            .into_owned()
    }

    fn import(&mut self, file: &str) -> &mut [Found] {
        if !self.imported.contains_key(file) {
            let text = self.text(file);
            // Importing it may start Spark, which its steps can then go on using.
            let runtime = if text.contains("pyspark") { Runtime::Spark } else { Runtime::Python };
            let found =
                self.loader.inspector.discover(runtime, ADAPTER, file).map(|discovery| discovery.found);
            let found = found.unwrap_or_else(|error| {
                self.broken
                    .push(Broken { error: error.at(&Location::file(file)), outputs: outputs_in(&text) });
                Vec::new()
            });
            self.imported.insert(file.to_owned(), found);
        }
        self.imported.entry(file.to_owned()).or_default()
    }

    fn module(&mut self, file: &str) -> Result<Option<Module>> {
        Ok(self.import(file).first().map(|found| Module::deserialize(&found.details)).transpose()?)
    }

    fn take_all(&mut self, file: &str) -> Result<()> {
        let module = self.module(file)?;
        self.places.extend(module.into_iter().flat_map(|module| module.transforms));
        Ok(())
    }

    fn pipeline(&mut self, file: &str, name: &str) -> Result<()> {
        let Some(mut module) = self.module(file)? else { return Ok(()) };
        let Some(pipeline) = module.pipelines.remove(name) else {
            let error =
                Error::project(format!("`setup.py` names `{name}`, and this file has no such `Pipeline`"));
            self.broken.push(Broken { error: error.at(&Location::file(file)), outputs: Vec::new() });
            return Ok(());
        };
        self.places.extend(pipeline.added);
        let config = self.loader.config;
        for path in pipeline.searched.iter().flat_map(|searched| modules_in(&config.root.join(searched))) {
            self.take_all(&config.shown(&path))?;
        }
        Ok(())
    }

    /// The files under `tables/` that import `transforms`, themselves or through a module that does.
    fn loose_files(&mut self) -> Result<()> {
        let config = self.loader.config;
        let folder = config.root.join(tables::FOLDER);
        let own = if folder.is_dir() { files_below(&folder)? } else { Vec::new() };
        let helpers = fs_err::read_dir(&config.root)?.flatten().map(|entry| entry.path());
        let files = own.into_iter().chain(helpers).filter(|path| is_python(path));
        let files: Vec<_> =
            files.map(|path| (imported_names(&self.text(&config.shown(&path))), path)).collect();
        let stem = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let direct = files.iter().filter(|(names, _)| names.contains(PACKAGE)).map(|(_, path)| stem(path));
        let leads: HashSet<String> = direct.chain([PACKAGE.to_owned()]).collect();
        for (names, path) in files.iter().filter(|(_, path)| path.starts_with(&folder)) {
            let (file, stem) = (config.shown(path), stem(path));
            let is_test = stem == "conftest" || (stem.starts_with("test_") && file.contains("/tests/"));
            if !is_test && !names.is_disjoint(&leads) {
                self.take_all(&file)?;
            }
        }
        // The native front end has imported these files too.
        let is_reported = |broken: &Broken| {
            self.loader.problems.iter().any(|known| {
                (&known.error.message, &known.error.location)
                    == (&broken.error.message, &broken.error.location)
            })
        };
        self.broken.retain(|broken| !is_reported(broken));
        Ok(())
    }
}

/// Every word of the lines that import something.
fn imported_names(text: &str) -> HashSet<String> {
    let imports = text
        .lines()
        .map(str::trim_start)
        .filter(|line| line.starts_with("from ") || line.starts_with("import "));
    let words =
        imports.flat_map(|line| line.split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
    words.map(str::to_owned).collect()
}

fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "py")
}

/// The file itself, or the modules of a package and of the folders in it.
fn modules_in(path: &Path) -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    let is_importable = |entry: &walkdir::DirEntry| {
        let stem = entry.path().file_stem().unwrap_or_default().to_string_lossy();
        entry.depth() == 0 || !(stem.contains('.') || stem == "__pycache__")
    };
    walk.filter_entry(is_importable)
        .flatten()
        .map(walkdir::DirEntry::into_path)
        .filter(|path| is_python(path))
        .collect()
}

/// The aliases of a file's outputs, if all of them are plain text.
fn outputs_in(text: &str) -> Vec<String> {
    let alias = |after: &str| {
        let argument = after.trim_start().trim_start_matches("alias=");
        let quote = argument.chars().next().filter(|first| ['"', '\''].contains(first))?;
        let (alias, rest) = argument[1..].split_once(quote)?;
        rest.trim_start().starts_with([',', ')']).then(|| alias.to_owned())
    };
    text.split("Output(").skip(1).map(alias).collect::<Option<_>>().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_file_names_all_of_its_outputs_or_none() {
        let plain = "Output(\n '/a b', checks=c), TableOutput(alias=\"/c\")";
        assert_eq!(outputs_in(plain), ["/a b", "/c"]);
        for computed in ["Output(f'/{x}')", "Output('/a/' + x)", "Output(PATH)"] {
            assert!(outputs_in(&format!("{plain} {computed}")).is_empty(), "{computed}");
        }
    }
}
