//! Sources that are read through a connection, and whether targets suit theirs.

use serde_json::{Map, Value};
use tablemill_connect::{Site, Use};
use tablemill_model::external::{Address, External, Layout, Locator, Target};
use tablemill_model::options::Settings;
use tablemill_model::trigger::Trigger;
use tablemill_model::{Body, Error, Location, ReadOptions, Result, Step, Strategy, TableName};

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

/// A target, with the step and the table that it belongs to.
struct Placed<'a> {
    site: Site,
    step: usize,
    table: &'a TableName,
    target: &'a Target,
}

/// Takes out the steps whose targets cannot work, so that nothing is built for them.
pub(crate) fn validate_targets(loader: &mut Loader) -> Result<()> {
    let steps = std::mem::take(&mut loader.steps);
    let mut errors = vec![Vec::new(); steps.len()];
    let mut placed = Vec::new();
    for (step, outputs) in steps.iter().map(|step| &step.outputs).enumerate() {
        for (table, target) in
            outputs.iter().flat_map(|output| output.deliver.iter().map(|to| (&output.table, to)))
        {
            match site_of(loader.config, &target.locator) {
                Ok(site) => placed.push(Placed { site, step, table, target }),
                Err(error) => errors[step].push(error.at(&target.origin)),
            }
        }
    }
    placed.sort_by(|a, b| a.site.cmp(&b.site));
    let mut outer: Option<&Placed> = None;
    for inner in &placed {
        let Some(outer) = outer.filter(|outer| outer.site.contains(&inner.site)) else {
            outer = Some(inner);
            continue;
        };
        let (inside, around) = (&inner.target.locator, &outer.target.locator);
        if outer.site == inner.site {
            let error = Error::project(format!("`{}` is delivered to `{around}` too", outer.table));
            errors[inner.step].push(error.at(&inner.target.origin));
            continue;
        }
        // Both are refused, since a delivery of the outer one alone would delete the inner one.
        let hint = "replacing a folder deletes the data files in it; give each target a place of its own";
        let error = Error::project(format!(
            "the target `{inside}` is inside `{around}`, the target of `{}`",
            outer.table
        ));
        errors[inner.step].push(error.hint(hint).at(&inner.target.origin));
        let error = Error::project(format!(
            "the target `{around}` holds `{inside}`, the target of `{}`",
            inner.table
        ));
        errors[outer.step].push(error.hint(hint).at(&outer.target.origin));
    }
    for (step, errors) in steps.into_iter().zip(errors) {
        let (tables, origin) = (step.tables().cloned().collect::<Vec<_>>(), step.origin.clone());
        loader.add(Error::all(errors).map(|()| step), &tables, &origin)?;
    }
    Ok(())
}

/// Where a target is, if it suits its connection and stays clear of the store.
fn site_of(config: &Config, locator: &Locator) -> Result<Site> {
    let connection = config.connections.get(&locator.connection)?;
    connection.validate(locator, Use::Target)?;
    let (site, store) = (connection.site(&locator.address), &config.store);
    let overlaps = |other: &Site| site.contains(other) || other.contains(&site);
    // Each store has a subfolder of the place for data, named by its id. Anything else there is free for targets.
    let enters = |data: &Site| site.contains(data) || site.name_below(data).is_some_and(is_store_id);
    let bucket = store.bucket.as_ref().map(|bucket| bucket.site(&Address::Path(String::new())));
    if overlaps(&Site::of_path(store.default_path.as_ref().unwrap_or(&store.path)))
        || store.data.as_deref().map(Site::of_path).or(bucket).is_some_and(|data| enters(&data))
    {
        return Err(Error::project(format!("the target `{locator}` overlaps the store"))
            .hint("deliver it to a folder that neither holds the store's files nor is among them"));
    }
    Ok(site)
}

fn is_store_id(name: &str) -> bool {
    name.len() == 16 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}
