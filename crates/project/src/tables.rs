//! The native layout: `tables/<collection>/<table>`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tablemill_model::{Error, Format, Location, Result, TableName};

use crate::sources::{self, Found, files_below, format_of};
use crate::template::Templates;
use crate::{Loader, python, sql};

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

pub(crate) fn load(loader: &mut Loader) -> Result<()> {
    let folder = loader.config.root.join(FOLDER);
    let files = if folder.is_dir() { files_below(&folder)? } else { Vec::new() };
    let templates = Templates::load(loader)?;
    let mut data: BTreeMap<PathBuf, Found> = BTreeMap::new();
    for path in files {
        let file = loader.config.shown(&path);
        let location = Location::file(&file);
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let parts: Vec<&str> = file.split('/').skip(1).collect();
        match (parts.as_slice(), language_of(&path)) {
            (_, Some(Language::Python))
                if stem == "conftest" || stem.starts_with("test_") && parts.contains(&"tests") => {}
            ([_], Some(Language::Python)) => python::load(loader, &file, None)?,
            ([name], language) if language.is_some() || format_of(&path).is_some() => {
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
                let error = Error::project("R steps are not supported in this version");
                loader.report(error.at(&location), &[TableName::within(collection, &stem)])?;
            }
            ([collection, entry, ..], None) if format_of(&path).is_some() => {
                // Spark writes a folder called `events.parquet`.
                let table =
                    TableName::within(collection, Format::of_file(entry).map_or(entry, |(_, stem)| stem));
                let base = folder.join(collection).join(entry);
                data.entry(base.clone())
                    .or_insert_with(|| Found { table, path: base, files: Vec::new() })
                    .files
                    .push(path.clone());
            }
            _ => {}
        }
    }
    sources::load(loader, data.into_values().collect())
}
