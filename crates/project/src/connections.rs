//! Sources that are read through a connection, and whether targets suit theirs.

use std::collections::HashMap;

use serde_json::{Map, Value};
use tablemill_connect::Use;
use tablemill_model::external::{External, Layout, Locator};
use tablemill_model::options::Settings;
use tablemill_model::trigger::Trigger;
use tablemill_model::{Body, Error, Location, ReadOptions, Result, Step, Strategy, TableName, digest};

use crate::{Config, Loader, sources};

const KEYS: [&str; 10] =
    ["connection", "path", "table", "query", "cursor", "key", "checks", "warn", "timeout", "retries"];

/// Whether an entry of `[sources]` is meant for a connection.
pub(crate) fn is_external(entry: &Map<String, Value>) -> bool {
    ["connection", "table", "query", "cursor", "key"].iter().any(|key| entry.contains_key(*key))
}

pub(crate) fn source(
    config: &Config,
    table: &TableName,
    entry: &Map<String, Value>,
    locate: &dyn Fn(&str) -> Location,
    origin: &Location,
) -> Result<Step> {
    let settings =
        Settings::new(entry, &[&KEYS[..], &ReadOptions::KEYS, &["deliver", "trigger"]].concat(), locate)?;
    let locator = Locator::read(&settings)?;
    let connection =
        config.connections.get(&locator.connection).map_err(|error| error.at(&locate("connection")))?;
    connection.validate(&locator, Use::Source)?;
    let unused =
        |key: &str, why: &str| Err(Error::project(format!("`{key}` has no effect {why}")).at(&locate(key)));
    let is_typed =
        connection.system != tablemill_connect::System::Files || locator.format == Some(Layout::Delta);
    let for_text = ReadOptions::KEYS.iter().filter(|key| !["format", "types"].contains(key));
    if let Some(key) = for_text.into_iter().find(|key| is_typed && entry.contains_key(**key)) {
        return unused(key, "on a table that has types of its own");
    }
    let (cursor, key) = (settings.get("cursor", "\"updated_at\"")?, settings.list("key", "[\"id\"]")?);
    match (&cursor, key.is_empty()) {
        (Some(_), _) if !connection.system.is_database() => {
            return unused("cursor", "here, where only new files are read anyway");
        }
        (Some(_), true) => {
            let error = Error::project("`cursor` needs `key`")
                .hint("rows at the last value are fetched again, and the key matches them");
            return Err(error.at(&locate("cursor")));
        }
        (None, false) => return unused("key", "without `cursor`"),
        _ => {}
    }
    let mut reading = entry.clone();
    reading.retain(|key, _| ReadOptions::KEYS.contains(&key.as_str()) && key != "format");
    let options = sources::read_options(&Settings::new(&reading, &ReadOptions::KEYS, locate)?)?;
    let mut step =
        Step::new(table.clone(), Body::External(External { locator, cursor, options }), origin.clone());
    if !key.is_empty() {
        (step.outputs[0].write.strategy, step.outputs[0].write.key) = (Strategy::Upsert, key);
    }
    step.always = connection.system.is_database().then(|| "it reads a database".to_owned());
    step.trigger = Trigger::read(&settings)?;
    step.timeout = settings.duration("timeout")?;
    step.retries = settings.get("retries", "2")?.unwrap_or_default();
    settings.add_checks(&mut step.outputs)?;
    settings.add_targets(&mut step.outputs)?;
    Ok(step)
}

/// Takes out the steps whose targets cannot work, so that nothing is built for them.
pub(crate) fn validate_targets(loader: &mut Loader) -> Result<()> {
    let mut taken = HashMap::new();
    for step in std::mem::take(&mut loader.steps) {
        let targets = step
            .outputs
            .iter()
            .flat_map(|output| output.deliver.iter().map(|target| (&output.table, target)));
        let errors = targets.filter_map(|(table, target)| {
            let locator = &target.locator;
            let fits = loader
                .config
                .connections
                .get(&locator.connection)
                .and_then(|to| to.validate(locator, Use::Target));
            let other =
                taken.insert(digest::of_value(&(&locator.connection, &locator.address)), table.clone());
            let clash =
                other.map(|other| Error::project(format!("`{other}` is delivered to `{locator}` too")));
            fits.err().or(clash).map(|error| error.at(&target.origin))
        });
        let (outcome, tables) =
            (Error::all(errors.collect::<Vec<_>>()), step.tables().cloned().collect::<Vec<_>>());
        let origin = step.origin.clone();
        loader.add(outcome.map(|()| step), &tables, &origin)?;
    }
    Ok(())
}
