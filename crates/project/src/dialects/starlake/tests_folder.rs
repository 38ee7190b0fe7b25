//! Unit tests: `metadata/tests/{load,transform}/<domain>/<table>/<case>/`.

use std::path::Path;

use tablemill_model::{Error, Location, ReadOptions, Result, TableName};

use super::loads::TEST_PREFIX;
use super::settings::Yaml;
use super::{METADATA, YAML, name_of};
use crate::unit_tests::{Expected, UnitTest, data_stem, entries, fixture};
use crate::{Config, text_file};

const EXPECTED: &str = "_expected";

pub(crate) fn unit_tests(config: &Config) -> Result<Vec<Result<UnitTest>>> {
    let roots = [METADATA, ""].map(|parent| config.root.join(parent).join("tests"));
    let kinds = roots
        .iter()
        .flat_map(|root| ["load", "transform"].map(|kind| root.join(kind)))
        .filter(|_| super::is_project(&config.root));
    let cases = kinds
        .flat_map(|kind| walkdir::WalkDir::new(kind).min_depth(3).max_depth(3).sort_by_file_name())
        .flatten();
    Ok(cases.filter(|case| case.file_type().is_dir()).map(|case| unit_test(config, case.path())).collect())
}

fn unit_test(config: &Config, folder: &Path) -> Result<UnitTest> {
    let names: Vec<&str> = folder.ancestors().take(3).map(name_of).collect();
    let table = TableName::within(names[2], names[1]);
    let mut test = UnitTest {
        table,
        name: names[0].to_owned(),
        folder: folder.to_owned(),
        given: Vec::new(),
        expected: Vec::new(),
        vars: Default::default(),
        incoming: Vec::new(),
        allows_unknown_tables: true,
    };
    // These tests have no place for options, so every row is data.
    let plain = ReadOptions { units: Some(false), footer: Some(false), ..ReadOptions::default() };
    let options = |all_text| ReadOptions { nulls: vec!["null".to_owned()], all_text, ..plain.clone() };
    let read = |path: &Path| text_file::read(&config.root, &config.shown(path));
    // The files beside the cases serve them all.
    let shared = entries(folder.parent().unwrap_or(folder))?
        .into_iter()
        .filter(|path| path.is_file() && !folder.join(name_of(path)).exists());
    for path in shared.chain(entries(folder)?) {
        match (name_of(&path), data_stem(&path)) {
            (name, _) if name.starts_with(TEST_PREFIX) => test.incoming.push(path),
            (_, Some(stem)) if stem.starts_with(EXPECTED) => {
                let list = path.with_file_name(format!("{stem}.sql"));
                let projection = list
                    .exists()
                    .then(|| read(&list))
                    .transpose()?
                    .map(|list| list.trim().trim_end_matches(';').to_owned());
                test.expected
                    .push(Expected { rows: fixture(config, stem, &path, options(true))?, projection });
            }
            (_, Some(stem)) if stem.contains('.') => {
                test.given.push(fixture(config, stem, &path, options(false))?)
            }
            (name, _) if name == format!("env{YAML}") => {
                let env = Yaml::parse(&read(&path)?, &config.shown(&path), "env")?;
                test.vars
                    .extend(env.keys().map(|key| (key.to_owned(), env.text(key).unwrap_or_default().into())));
            }
            (name, _) if name.ends_with(".sql") && !name.starts_with(EXPECTED) => {
                let error = Error::project("a test cannot have set-up statements")
                    .hint("give each table as a file, `<domain>.<table>.csv`");
                return Err(error.at(&Location::file(config.shown(&path))));
            }
            _ => {}
        }
    }
    if test.expected.is_empty() {
        return Err(Error::project(format!("the test has no `{EXPECTED}.csv` or `{EXPECTED}.json`"))
            .at(&Location::file(config.shown(folder))));
    }
    Ok(test)
}
