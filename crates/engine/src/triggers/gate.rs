//! Whether one step starts, in a run that nobody asked for.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use tablemill_model::external::External;
use tablemill_model::trigger::Marks;
use tablemill_model::{Body, Fact, Step, TableName};
use tablemill_project::Config;
use tablemill_store::Snapshot;

use super::schedule::Schedules;
use crate::Event;
use crate::facts::{Versions, published_build};
use crate::observed::FOLDER;
use crate::run::{Finished, Run};

/// Whether a file, or any file in a folder, among these is being written, or was since the round began.
pub type Unsettled = Arc<dyn Fn(&[PathBuf]) -> bool + Send + Sync>;

pub(crate) struct Gate {
    pub(super) now: Timestamp,
    pub(super) schedules: Schedules,
    pub unsettled: Unsettled,
    /// The targets that have failed, and are not to be tried yet.
    pub resting: BTreeSet<String>,
}

/// What a build of `step` that begins at `now` answers. A trigger that is no input may be built at the
/// same time as the step, so there only a published version counts.
pub(crate) fn marks(step: &Step, versions: &Versions, now: Timestamp) -> Marks {
    let version = |table: &TableName| match step.needs().any(|(needed, _)| needed == table) {
        true => versions.current(table),
        false => versions.published.live(table).map(|entry| entry.version.clone()),
    };
    let known = step.trigger_tables().into_iter().filter_map(|table| Some((table.clone(), version(table)?)));
    Marks { versions: known.collect(), tick: step.trigger.tick_after(now) }
}

impl Gate {
    /// Builds a step if it may start. What it made of files that changed meanwhile is not published.
    pub fn build(&self, run: &Run, index: usize) -> Finished {
        let step = &run.graph.steps()[index];
        let has_failed =
            |other: &usize| run.outcome(*other).is_some_and(|done| !done.report.status.succeeded());
        let versions = Versions { published: run.published, staged: &|table| run.staged(table) };
        if !run.graph.upstream(index).iter().any(has_failed) {
            if !self.admits(step, &versions) {
                return run.as_published(step);
            }
            // It waits for its readers to take the rows that it has, which they could not do if it failed.
            if let Ok(Some(cause)) = run.untaken_batch(index) {
                run.context.emit(Event::Note(&format!("{}, so it waits", cause.message)));
                return run.as_published(step);
            }
        }
        let finished = crate::build::build(run, index);
        let is_source = matches!(step.body, Body::Source(_) | Body::Load(_) | Body::External(_));
        if is_source && self.is_unsettled(&run.context.workspace.config, step, run.published) {
            run.as_published(step)
        } else {
            finished
        }
    }

    /// Whether the step may start. As in any run, it then does nothing if it is fresh.
    pub fn admits(&self, step: &Step, versions: &Versions) -> bool {
        let mut present = step.needs().map(|(table, _)| versions.current(table).is_some()).peekable();
        let is_ready = match step.tolerates_missing {
            true => !step.starts_when_stale() || present.peek().is_none() || present.any(|present| present),
            false => present.all(|present| present),
        };
        is_ready && (step.starts_when_stale() || self.is_triggered(step, versions))
    }

    fn is_triggered(&self, step: &Step, versions: &Versions) -> bool {
        let recipe = published_build(step, versions.published).map(|build| &build.recipe);
        let is_news =
            |(table, version)| recipe.and_then(|recipe| recipe.marks.versions.get(table)) != Some(version);
        let late =
            recipe.iter().filter(|_| step.trigger.tables.is_none()).flat_map(|recipe| &recipe.observed);
        let has_moved = |(fact, read): &(Fact, String)| matches!(fact, Fact::Input(table) if versions.current(table).is_some_and(|now| now != *read));
        marks(step, versions, self.now).versions.iter().any(is_news)
            || late.into_iter().any(has_moved)
            || self
                .schedules
                .next_tick(step, versions.published)
                .is_some_and(|tick| tick <= self.now.as_second())
    }

    /// Whether what the step reads from this machine's disk may be incomplete.
    pub fn is_unsettled(&self, config: &Config, step: &Step, published: &Snapshot) -> bool {
        (self.unsettled)(&local_paths(config, step, published))
    }
}

/// The files and folders that a step's data and code come from.
pub(super) fn local_paths(config: &Config, step: &Step, published: &Snapshot) -> Vec<PathBuf> {
    let data: Vec<PathBuf> = match &step.body {
        Body::Source(source) => source.files.iter().map(|file| file.path.clone()).collect(),
        Body::Load(load) => load.files.iter().map(|(file, _)| file.path.clone()).collect(),
        Body::External(external) => local_place(config, external).into_iter().collect(),
        Body::Saved => Vec::new(),
        Body::Query(_) | Body::Function(_) => vec![PathBuf::from(&step.origin.file)],
    };
    let observed = published_build(step, published).into_iter().flat_map(|build| &build.recipe.observed);
    let used =
        step.facts.iter().chain(observed.map(|(fact, value)| (fact, value))).filter_map(|used| match used {
            // Only the folder's existence counts, and not what is written in it.
            (Fact::File(_), value) if value == FOLDER => None,
            (Fact::Module(path) | Fact::File(path), _) => Some(PathBuf::from(path)),
            (Fact::Listing(folder), _) if folder != "." => Some(PathBuf::from(folder)),
            _ => None,
        });
    data.into_iter().chain(used).map(|path| config.root.join(path)).collect()
}

/// Where a source is, up to its first wildcard, if its connection leads to a folder on this machine.
pub(super) fn local_place(config: &Config, external: &External) -> Option<PathBuf> {
    let folder = config.connections.get(&external.locator.connection).ok()?.local_folder()?;
    let fixed = external.locator.address.text().split('/').take_while(|name| !name.contains(['*', '?', '[']));
    Some(folder.join(fixed.collect::<PathBuf>()))
}
