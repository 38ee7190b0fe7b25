//! The native layout: `tables/<collection>/<table>`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use tablemill_model::source::folder;
use tablemill_model::{Error, Format, Location, Result, TableName};

use crate::sources::{self, Found, files_below, format_of};
use crate::template::Templates;
use crate::{Loader, python, r, sql};

pub(crate) const FOLDER: &str = "tables";

#[derive(Clone, Copy, PartialEq)]
enum Language {
    Sql,
    Python,
    R,
}

fn language_of(path: &Path) -> Option<Language> {
    match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "sql" => Some(Language::Sql),
        "py" => Some(Language::Python),
        "r" => Some(Language::R),
        _ => None,
    }
}

/// Gives the loose files that are neither code nor data. Each is a source only if a step names it.
pub(crate) fn load(loader: &mut Loader) -> Result<Vec<Found>> {
    let folder = loader.config.root.join(FOLDER);
    let files = if folder.is_dir() { files_below(&folder)? } else { Vec::new() };
    let templates = Templates::load(loader)?;
    let mut data: BTreeMap<PathBuf, Found> = BTreeMap::new();
    let with_code: HashSet<&OsStr> = files
        .iter()
        .filter(|path| language_of(path).is_some())
        .filter_map(|path| Some(path.parent()?.as_os_str()))
        .collect();
    let code: BTreeSet<PathBuf> =
        with_code.into_iter().flat_map(|folder| Path::new(folder).ancestors()).map(Path::to_owned).collect();
    for path in files {
        let file = loader.config.shown(&path);
        let location = Location::file(&file);
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let parts: Vec<&str> = file.split('/').skip(1).collect();
        match (parts.as_slice(), language_of(&path)) {
            (_, Some(Language::Python))
                if stem == "conftest" || stem.starts_with("test_") && parts.contains(&"tests") => {}
            ([_], Some(Language::Python)) => python::load(loader, &file, None)?,
            ([name], language) if language == Some(Language::Sql) || format_of(&path).is_some() => {
                let error = Error::project("this file is in no collection")
                    .hint(format!("move it to `tables/<collection>/{name}`"));
                loader.report(error.at(&location), &[])?;
            }
            ([collection, _, ..], Some(Language::Sql)) => {
                let table = TableName::within(collection, &stem);
                let step = sql::step(loader, &templates, &table, &file);
                loader.add(step, &[table], &location)?;
            }
            ([collection, _, ..], Some(Language::Python)) => python::load(loader, &file, Some(collection))?,
            ([collection, _, ..], Some(Language::R)) => {
                let table = TableName::within(collection, &stem);
                if let Some(step) = r::step(loader, &table, &file).transpose() {
                    loader.add(step, &[table], &location)?;
                }
            }
            ([collection, entry, rest @ ..], None) => {
                // Spark writes a folder called `events.parquet`.
                let is_named_by_format = rest.is_empty() || Format::of_file(entry).is_some();
                let table = TableName::within(
                    collection,
                    if is_named_by_format { folder::stem(entry) } else { entry },
                );
                let base = folder.join(collection).join(entry);
                data.entry(base.clone())
                    .or_insert_with(|| Found { table, path: base, files: Vec::new(), is_claimed: false })
                    .files
                    .push(path.clone());
            }
            _ => {}
        }
    }
    for empty in table_folders(&folder).filter(|path| !data.contains_key(path) && !code.contains(path)) {
        let name = |path: Option<&Path>| {
            path.and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned()
        };
        let table = TableName::within(&name(empty.parent()), &name(Some(&empty)));
        let error = Error::project(format!("the folder of `{table}` has no files"))
            .hint("put its files back, or remove the folder to retire the table");
        loader.report(error.at(&Location::file(loader.config.shown(&empty))), &[table])?;
    }
    let paths: Vec<String> = data.keys().map(|path| path.to_string_lossy().into_owned()).collect();
    let mut exported = folder::exported(&paths.iter().map(String::as_str).collect::<Vec<_>>()).into_iter();
    data.retain(|_, _| exported.next() != Some(true));
    let is_source = |found: &Found| {
        found.files.iter().any(|file| format_of(file).is_some())
            || (found.path.is_dir() && !code.contains(&found.path))
    };
    let (found, mut loose): (Vec<Found>, Vec<Found>) = data.into_values().partition(is_source);
    sources::load(loader, found, &mut loose)?;
    Ok(loose)
}

/// The folders that could each be a table.
fn table_folders(tables: &Path) -> impl Iterator<Item = PathBuf> {
    let walk = walkdir::WalkDir::new(tables).max_depth(2).sort_by_file_name().into_iter();
    let entries =
        walk.filter_entry(|entry| !sources::is_passed_over(&entry.file_name().to_string_lossy())).flatten();
    entries.filter(|entry| entry.depth() == 2 && entry.file_type().is_dir()).map(walkdir::DirEntry::into_path)
}
