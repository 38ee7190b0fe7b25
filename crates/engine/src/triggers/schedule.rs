//! Which tick of its schedule a step has to answer next.
//!
//! A build records the first tick after it began. Until a step has such a build, the first tick since its
//! schedule was seen stands in. That is kept in a file, so that it is not lost to downtime.
//!
//! After the clock is put back, both may lie far ahead. The schedule then starts again from the new time.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tablemill_model::{Graph, Result, Step, TableName};
use tablemill_store::Snapshot;

use crate::Workspace;
use crate::facts::published_build;

const FILE: &str = "schedules.json";
/// After the clock is put back by no more than this, the ticks that come again are not answered again.
const SMALL_CORRECTION: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct FirstTick {
    schedule: String,
    /// In seconds since 1970.
    tick: i64,
    /// A build that was made before the clock was put back, so that its tick does not count.
    #[serde(default)]
    ignored_build: Option<i64>,
}

pub(super) struct Schedules(BTreeMap<TableName, FirstTick>);

impl Schedules {
    /// Reads the file, and brings it up to date with the project and the clock.
    pub fn load(workspace: &Workspace, graph: &Graph, published: &Snapshot, now: Timestamp) -> Result<Self> {
        let path = workspace.store.root().join(FILE);
        let known: BTreeMap<TableName, FirstTick> =
            if path.exists() { serde_json::from_slice(&fs_err::read(&path)?)? } else { BTreeMap::new() };
        let mut schedules = Self(known.clone());
        for step in graph.steps() {
            schedules.update(step, published, now);
        }
        if schedules.0 != known {
            crate::replace_file(&path, &serde_json::to_vec(&schedules.0)?)?;
        }
        Ok(schedules)
    }

    fn update(&mut self, step: &Step, published: &Snapshot, now: Timestamp) {
        let Some((schedule, tick)) = step.trigger.tick_after(now) else {
            self.0.remove(step.name());
            return;
        };
        let mut first = FirstTick { schedule, tick, ignored_build: None };
        if self.0.get(step.name()).is_none_or(|known| known.schedule != first.schedule) {
            self.0.insert(step.name().clone(), first.clone());
        }
        let soon = now.checked_add(SMALL_CORRECTION).ok().and_then(|soon| step.trigger.tick_after(soon));
        if let (Some((_, soon)), Some(awaited)) = (soon, self.next_tick(step, published))
            && awaited > soon
        {
            first.ignored_build = published_build(step, published).map(|build| build.id);
            self.0.insert(step.name().clone(), first);
        }
    }

    /// The first tick of the step's schedule that no build has answered.
    pub fn next_tick(&self, step: &Step, published: &Snapshot) -> Option<i64> {
        let first = self.0.get(step.name())?;
        let build = published_build(step, published).filter(|build| Some(build.id) != first.ignored_build);
        match build.and_then(|build| build.recipe.marks.tick.as_ref()) {
            Some((schedule, tick)) if *schedule == first.schedule => Some(first.tick.max(*tick)),
            _ => Some(first.tick),
        }
    }
}
