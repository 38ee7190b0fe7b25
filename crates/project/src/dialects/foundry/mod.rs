//! Foundry repositories, and Foundry functions in files under `tables/`.
//!
//! A worker imports each Python file and says what it declares; here that becomes steps. A transform is a
//! function whose inputs are read on demand, `@incremental` is a continuity with `@NEW` inputs, a `Check`
//! is an expectation, and a virtual table is a delivery.

mod declared;
mod discovery;
mod layout;
mod locators;
mod profiles;
mod registry;
mod sql;
mod transform;
mod unheeded;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use tablemill_model::text::joined;
use tablemill_model::{Error, Location, Result, Step, TableName};

pub(super) use layout::is_project;

use crate::Loader;
use registry::Registry;

pub(super) fn load(loader: &mut Loader) -> Result<()> {
    let parts = layout::parts_below(&loader.config.root);
    let (transforms, broken) = discovery::transforms(loader, &parts)?;
    let queries = sql::files(loader.config, &parts)?;
    if transforms.is_empty() && broken.is_empty() && queries.is_empty() {
        return Ok(());
    }
    let mut registry = Registry::open(loader.config)?;
    registry.foresee(transforms.iter().flat_map(|found| &found.declared.outputs));
    for discovery::Broken { error, outputs } in broken {
        let tables: Vec<_> = outputs.iter().map(|alias| registry.table(alias)).collect();
        loader.report(error, &tables)?;
    }

    let (first, mut notes) = (loader.steps.len(), BTreeSet::new());
    for found in &transforms {
        let aliases = found.declared.outputs.iter().map(|output| output.alias.as_deref());
        let Some(tables) = aliases.map(|alias| Some(registry.table(alias?))).collect::<Option<Vec<_>>>()
        else {
            notes.insert(format!("{}: an output has no alias, so the transform is not built", found.origin));
            continue;
        };
        let step = transform::step(loader, found, &tables, &mut registry, &mut notes);
        loader.add(step, &tables, &found.origin)?;
    }
    for file in queries {
        match sql::step(loader.config, &file, &registry, &mut notes) {
            Ok(step) => loader.steps.push(step),
            Err(error) => loader.report(error.at(&Location::file(file)), &[])?,
        }
    }
    notes.extend(registry.save(&loader.steps)?);
    notes.iter().for_each(|note| loader.inspector.note(note));
    report_unaliased(loader, first)
}

/// Takes out the steps, from `first` on, that read a path or a RID which is no table here, and lists those.
fn report_unaliased(loader: &mut Loader, first: usize) -> Result<()> {
    let broken = loader.problems.iter().flat_map(|problem| &problem.tables);
    let known: HashSet<TableName> =
        loader.steps.iter().flat_map(Step::tables).chain(broken).cloned().collect();
    let (mut missing, mut blocked) = (BTreeMap::new(), Vec::new());
    for step in loader.steps.split_off(first) {
        let unknown =
            step.needs().filter(|(table, _)| table.collection().is_none() && !known.contains(table));
        let unknown: Vec<_> = unknown.map(|(table, place)| (table.clone(), place.clone())).collect();
        if unknown.is_empty() {
            loader.steps.push(step);
        } else {
            missing.extend(unknown);
            blocked.extend(step.tables().cloned());
        }
    }
    let Some(location) = missing.values().next() else { return Ok(()) };
    let line = |alias: &TableName| {
        let last = alias.as_str().rsplit(['/', '.']).next().unwrap_or_default().to_lowercase();
        let name = last.replace(|letter: char| !letter.is_alphanumeric(), "_");
        format!("{} = \"raw.{name}\"", toml::Value::from(alias.as_str()))
    };
    let error = Error::project("transforms read datasets that have no alias")
        .detail(format!("[aliases]\n{}", joined(missing.keys().map(line), "\n")))
        .hint("put these lines in `tablemill.toml`, and give each table a file in `tables/` or an entry in `[sources]`");
    let is_in_doubt = loader.problems.iter().any(|problem| problem.tables.is_empty());
    let error = if is_in_doubt { error.context("unless a broken file writes them") } else { error };
    loader.report(error.at(location), &blocked)
}
