//! Steps that read data files: found under `tables/`, or declared in `[sources]`.

mod lone_file;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use tablemill_model::options::Settings;
use tablemill_model::source::Readers;
use tablemill_model::source::folder::{self, Role};
pub(crate) use tablemill_model::source::is_passed_over;
use tablemill_model::trigger::Trigger;
use tablemill_model::{
    Body, Error, Form, Format, Location, ReadOptions, Result, Source, SourceFile, Step, TableName,
};

use crate::depends::matching;
use crate::{Config, Loader, connections};

/// Data files found under `tables/`.
pub(crate) struct Found {
    pub table: TableName,
    /// The file, or the folder.
    pub path: PathBuf,
    pub files: Vec<PathBuf>,
    /// Whether an entry of `[sources]` reads these files under another name.
    pub is_claimed: bool,
}

fn name_of(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

pub(crate) fn format_of(path: &Path) -> Option<Format> {
    if let Role::Data(format) = folder::role(&name_of(path)) { Some(format) } else { None }
}

/// The format of a file that is a source on its own.
fn format_of_lone(path: &Path) -> Option<Format> {
    let name = name_of(path);
    match folder::role(&name) {
        Role::Data(format) => Some(format),
        Role::MaybeData(format) if lone_file::holds_rows(path, &name) => Some(format),
        _ => None,
    }
}

/// The files in a folder and its subfolders, in name order.
pub(crate) fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let walk = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_passed_over(&name_of(entry.path()))) {
        match entry {
            Ok(entry) => files.extend(entry.file_type().is_file().then(|| entry.into_path())),
            // An editor's lock file is a link to nowhere.
            Err(error) if error.path().is_some_and(|path| is_passed_over(&name_of(path))) => {}
            Err(error) => return Err(Error::project(error)),
        }
    }
    Ok(files)
}

pub(crate) fn load(loader: &mut Loader, mut found: Vec<Found>, loose: &mut Vec<Found>) -> Result<()> {
    let config = loader.config;
    for (name, entry) in declared(config.section("sources")) {
        let table = TableName::new(&name);
        let location = config.locate(&["sources", &name]);
        let take = |from: &mut Vec<Found>| {
            from.iter().position(|found| found.table == table).map(|at| from.remove(at))
        };
        let local = take(&mut found).or_else(|| take(loose));
        let step = declared_step(config, &table, entry, local, &location);
        // A data file that `path` names is that table, and not a second one under its own name.
        if let Ok(Step { body: Body::Source(source), .. }) = &step {
            let paths: HashSet<&PathBuf> = source.files.iter().map(|file| &file.path).collect();
            let is_other = |found: &Found| {
                found.files.is_empty() || !found.files.iter().all(|path| paths.contains(path))
            };
            found.retain(is_other);
            // A text or zip file that no step names would be a table of its own too.
            for found in loose.iter_mut().filter(|found| !is_other(found)) {
                found.is_claimed = true;
            }
        }
        loader.add(step, &[table], &location)?;
    }
    for Found { table, path, files, .. } in found {
        let location = Location::file(config.shown(&path));
        loader.add(
            step(config, &table, &path, &files, ReadOptions::default(), &location),
            &[table],
            &location,
        )?;
    }
    Ok(())
}

/// Tells each source how its readers take it, makes sources of the `loose` files that steps name or
/// that hold rows, and checks every target.
pub(crate) fn link(loader: &mut Loader, loose: Vec<Found>) -> Result<()> {
    let mut readers: HashMap<TableName, Readers> = HashMap::new();
    for input in loader.steps.iter().flat_map(|step| &step.inputs) {
        let readers = readers.entry(input.table.clone()).or_default();
        *(if input.form == Form::Files { &mut readers.as_files } else { &mut readers.as_table }) = true;
    }
    for Found { table, path, files, is_claimed } in loose {
        let is_source = readers.contains_key(&table) || (!is_claimed && format_of_lone(&path).is_some());
        if is_source && !loader.steps.iter().any(|step| step.produces(&table)) {
            let location = Location::file(loader.config.shown(&path));
            loader.add(
                step(loader.config, &table, &path, &files, ReadOptions::default(), &location),
                &[table],
                &location,
            )?;
        }
    }
    for step in &mut loader.steps {
        if let Body::Source(source) = &mut step.body {
            source.readers = readers.get(&step.outputs[0].table).copied().unwrap_or_default();
            if let [file] = &mut source.files[..]
                && (source.readers.as_files && !source.readers.as_table)
                && (source.options.format.is_none() && format_of(&file.path).is_none())
            {
                file.format = Format::Files;
            }
        }
    }
    connections::validate_targets(loader)
}

/// `[sources.raw.orders]`, without quotes, means the same as `[sources."raw.orders"]`.
fn declared(section: &Map<String, Value>) -> Vec<(String, &Value)> {
    let mut entries = Vec::new();
    for (name, entry) in section {
        match entry.as_object().filter(|_| !name.contains(['.', '/'])) {
            Some(tables) if tables.values().all(Value::is_object) => {
                entries.extend(tables.iter().map(|(table, entry)| (format!("{name}.{table}"), entry)));
            }
            _ => entries.push((name.clone(), entry)),
        }
    }
    entries
}

fn declared_step(
    config: &Config,
    table: &TableName,
    entry: &Value,
    local: Option<Found>,
    location: &Location,
) -> Result<Step> {
    let entry = entry.as_object().ok_or_else(|| {
        Error::project(format!("the source `{table}` must be a table"))
            .hint(format!("write `[sources.\"{table}\"]`, then `path = \"…\"`"))
    })?;
    let locate = |key: &str| config.locate(&["sources", table.as_str(), key]);
    let twice = |local: &Found| {
        Error::project(format!("two steps make `{table}`"))
            .hint(format!("the other is at {}; rename or remove one", config.shown(&local.path)))
    };
    if connections::is_external(entry) {
        return local.map_or_else(
            || connections::source(config, table, entry, &locate, location),
            |local| Err(twice(&local)),
        );
    }
    let settings = Settings::new(
        entry,
        &[&ReadOptions::KEYS[..], &["path", "checks", "warn", "deliver", "trigger"]].concat(),
        &locate,
    )?;
    let options = read_options(&settings)?;
    let mut step = match (settings.get::<String>("path", "\"/data/clicks/*.parquet\"")?, local) {
        (Some(pattern), local) => {
            let mut files = matching(config, &pattern).map_err(|error| error.at(&locate("path")))?;
            let fixed = Path::new(&pattern)
                .components()
                .take_while(|part| !part.as_os_str().to_string_lossy().contains(['*', '?', '[']));
            let base = config.path(&fixed.collect::<PathBuf>().to_string_lossy());
            files.retain(|file| !file.strip_prefix(&base).is_ok_and(|name| is_left_out(name, &pattern)));
            if files.is_empty() {
                return Err(Error::project(format!("no file matches `{pattern}`"))
                    .hint("a relative path starts at the project's folder")
                    .at(&locate("path")));
            }
            let is_matched = |file: &PathBuf| files.binary_search(file).is_ok();
            if let Some(local) = local.filter(|local| !local.files.iter().any(is_matched)) {
                return Err(twice(&local));
            }
            step(config, table, &base, &files, options, location)?
        }
        (None, Some(local)) => step(config, table, &local.path, &local.files, options, location)?,
        (None, None) => {
            return Err(Error::project(format!("the source `{table}` has no files"))
                .hint("give it a `path`, or put a file of that name under `tables/`"));
        }
    };
    step.trigger = Trigger::read(&settings)?;
    settings.add_checks(&mut step.outputs)?;
    settings.add_targets(&mut step.outputs)?;
    Ok(step)
}

/// Whether a part of `name` is passed over, as `_temporary` is, and `pattern` does not ask for it, as `_temp*` does.
fn is_left_out(name: &Path, pattern: &str) -> bool {
    let is_asked_for = |part: &str| {
        let matches =
            |asked: &str| asked == part || glob::Pattern::new(asked).is_ok_and(|asked| asked.matches(part));
        pattern.split('/').any(|asked| is_passed_over(asked) && matches(asked))
    };
    name.iter().map(|part| part.to_string_lossy()).any(|part| is_passed_over(&part) && !is_asked_for(&part))
}

pub(crate) fn read_options(settings: &Settings) -> Result<ReadOptions> {
    let character =
        |key: &str, example: &str, allowed: fn(&char) -> bool| match settings.get::<char>(key, example)? {
            Some(character) if !allowed(&character) => Err(settings.invalid(key, example)),
            character => Ok(character),
        };
    let quote = settings.get::<String>("quote", "\"'\"")?;
    if quote.as_ref().is_some_and(|quote| quote.len() > 1 || quote.contains(char::is_whitespace)) {
        return Err(settings.invalid("quote", "\"'\""));
    }
    Ok(ReadOptions {
        quote,
        format: settings
            .choice("format", &["csv", "tsv", "json", "jsonl", "parquet", "avro", "xlsx", "files"])?,
        delimiter: character("delimiter", "\";\"", |character| {
            character.is_ascii() && !"\"\r\n".contains(*character)
        })?,
        header: settings.get("header", "false")?,
        skip: settings.get("skip", "2")?,
        encoding: settings.get("encoding", "\"windows-1252\"")?,
        decimal: character("decimal", "\",\"", |character| ".,".contains(*character))?,
        date_format: settings.get("date_format", "\"%d/%m/%Y\"")?,
        timestamp_format: settings.get("timestamp_format", "\"%d/%m/%Y %H:%M\"")?,
        nulls: settings.list("nulls", "[\"NA\"]")?,
        types: settings.get("types", "{ zip = \"text\" }")?.unwrap_or_default(),
        sheet: settings.get("sheet", "\"Orders\"")?,
        merged: settings.choice("merged", &["repeat", "first"])?,
        units: settings.get("units", "true")?,
        footer: settings.get("footer", "true")?,
        repeated_header: settings.get("repeated_header", "true")?,
        union_by_name: settings.get("union_by_name", "true")?.unwrap_or_default(),
        ..ReadOptions::default()
    })
}

/// `base` is the file itself, or the folder that the files' names are relative to.
pub(crate) fn step(
    config: &Config,
    table: &TableName,
    base: &Path,
    paths: &[PathBuf],
    options: ReadOptions,
    origin: &Location,
) -> Result<Step> {
    let file = |path: &PathBuf| {
        let name = path.strip_prefix(base).ok().filter(|name| !name.as_os_str().is_empty());
        let name = name.map_or_else(|| name_of(path), Path::to_string_lossy).into_owned();
        let format = options.format.unwrap_or(Format::Files);
        SourceFile { format, path: path.clone(), name, shown: config.shown(path) }
    };
    if options.format != Some(Format::Files) && base.join("_delta_log").is_dir() {
        return Err(Error::project(format!(
            "the folder of `{table}` is a Delta table, and not all of its files hold current rows"
        ))
        .hint("read it through a connection"));
    }
    let mut files: Vec<_> = paths.iter().map(file).collect();
    if options.format.is_none() {
        let formats = match paths {
            [path] if path == base => match folder::role(&name_of(path)) {
                // An option such as `skip` shows that the file is meant to be read.
                Role::MaybeData(format) if options != ReadOptions::default() => vec![format],
                _ => vec![format_of_lone(path).unwrap_or(Format::Files)],
            },
            _ => folder::formats(&files.iter().map(|file| file.name.as_str()).collect::<Vec<_>>()),
        };
        for (file, format) in files.iter_mut().zip(formats) {
            file.format = format;
        }
    }
    let source = Source { files, options, readers: Readers::default() };
    Ok(Step::new(table.clone(), Body::Source(source), origin.clone()))
}
