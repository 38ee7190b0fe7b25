//! Unit tests of steps: a folder with small input files and the expected result.
//!
//! ```text
//! tests/sales.daily/two_days/raw.orders.csv
//! tests/sales.daily/two_days/expected.csv
//! tests/sales.daily/two_days/test.toml        optional: [vars], and reading options under [sources]
//! ```

mod cases;

use std::path::{Path, PathBuf};

use serde_json::Value;
use tablemill_model::options::Settings;
use tablemill_model::source::Home;
use tablemill_model::{Body, Error, Format, Location, ReadOptions, Result, Step, TableName, Vars};

use crate::sources::{self, files_below};
use crate::{Config, dialects, text_file};

const FOLDER: &str = "tests";
const EXPECTED: &str = "expected";
const SETTINGS: &str = "test.toml";

#[derive(Clone, Debug)]
pub struct UnitTest {
    /// The table that is tested.
    pub table: TableName,
    pub name: String,
    pub folder: PathBuf,
    /// Sources that stand for the step's inputs, or for its own table before it runs.
    pub given: Vec<Step>,
    pub expected: Vec<Expected>,
    pub vars: Vars,
    /// For a load: the files that have arrived.
    pub incoming: Vec<PathBuf>,
    /// Whether `given` may have files for tables that neither the step nor the project knows.
    pub allows_unknown_tables: bool,
}

#[derive(Clone, Debug)]
pub struct Expected {
    /// A source that reads the expected rows, with every plain value as text.
    pub rows: Step,
    /// A select list to apply to the result before comparing.
    pub projection: Option<String>,
}

/// Every test in the project, or the error that keeps it from running.
pub fn find(config: &Config) -> Result<Vec<Result<UnitTest>>> {
    let root = config.root.join(FOLDER);
    let files = if root.is_dir() { files_below(&root)? } else { Vec::new() };
    let expectations = files.iter().filter(|file| is_expected(file));
    let mut tests: Vec<_> = expectations.map(|expected| native(config, &root, expected)).collect();
    tests.extend(cases::mistakes(config, &root, &files)?.into_iter().map(Err));
    tests.extend(dialects::starlake::unit_tests(config)?);
    Ok(tests)
}

fn is_expected(file: &Path) -> bool {
    data_stem(file) == Some(EXPECTED)
}

/// A data file's name without its ending.
pub(crate) fn data_stem(path: &Path) -> Option<&str> {
    Format::of_file(path.file_name()?.to_str()?).map(|(_, stem)| stem)
}

pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs_err::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// A source that reads one file or folder of a test.
pub(crate) fn fixture(config: &Config, table: &str, path: &Path, options: ReadOptions) -> Result<Step> {
    let files = if path.is_dir() { files_below(path)? } else { vec![path.to_owned()] };
    let mut step = sources::step(
        config,
        &TableName::new(table),
        path,
        &files,
        options,
        &Location::file(config.shown(path)),
    )?;
    if let Body::Source(source) = &mut step.body {
        source.readers.as_files = true;
    }
    Ok(step)
}

fn native(config: &Config, root: &Path, expected: &Path) -> Result<UnitTest> {
    let folder = expected.parent().unwrap_or(root);
    let parts: Vec<_> =
        folder.strip_prefix(root).unwrap_or(folder).iter().map(|part| part.to_string_lossy()).collect();
    let (table, case) = match &parts[..] {
        [table, case @ ..] if table.contains('.') => (TableName::new(table), case),
        [collection, table, case @ ..] => (TableName::within(collection, table), case),
        _ => {
            let error = Error::project("the folder does not say which table is tested")
                .hint("put the test in `tests/<collection>.<table>/<case>/`");
            return Err(error.at(&Location::file(config.shown(expected))));
        }
    };
    let file = config.shown(&folder.join(SETTINGS));
    let text =
        if folder.join(SETTINGS).exists() { text_file::read(&config.root, &file)? } else { String::new() };
    let values = text_file::parse_toml(&text, &file)?;
    let locate = |key: &str| text_file::locate(&text, &file, &[key]);
    let vars = Settings::new(&values, &["vars", "sources"], &locate)?
        .get("vars", "{ region = \"eu\" }")?
        .unwrap_or_default();
    let options = |name: &str| -> Result<ReadOptions> {
        let entry = values.get("sources").and_then(|sources| sources.get(name)).and_then(Value::as_object);
        let entry = entry.cloned().unwrap_or_default();
        let options = sources::read_options(&Settings::new(&entry, &ReadOptions::KEYS, &locate)?)?;
        Ok(ReadOptions { home: Home::Toml(file.clone()), ..options })
    };

    let mut given = Vec::new();
    for path in entries(folder)? {
        let name =
            if path.is_dir() { path.file_name().and_then(|name| name.to_str()) } else { data_stem(&path) };
        if let Some(name) = name.filter(|name| name.contains('.') && !sources::is_passed_over(name)) {
            given.push(fixture(config, name, &path, options(name)?)?);
        }
    }
    for name in
        values.get("sources").and_then(Value::as_object).into_iter().flat_map(|sources| sources.keys())
    {
        if name != EXPECTED && !given.iter().any(|step| step.produces(&TableName::new(name))) {
            let error =
                Error::project(format!("the test has options for `{name}`, and no file of that name"))
                    .hint("name its table in quotes, as in `sources.\"raw.orders\".types`");
            return Err(error.at(&locate("sources")));
        }
    }
    let rows = fixture(config, "expected", expected, ReadOptions { all_text: true, ..options("expected")? })?;
    let name = if case.is_empty() { "default".to_owned() } else { case.join("/") };
    Ok(UnitTest {
        table,
        name,
        folder: folder.to_owned(),
        given,
        expected: vec![Expected { rows, projection: None }],
        vars,
        incoming: Vec::new(),
        allows_unknown_tables: false,
    })
}
