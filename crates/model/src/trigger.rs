//! What starts a step under `serve`.
//!
//! No trigger is ever queued. A build records in its [`Marks`] what it has answered, and a step is due
//! while the store or the clock is past them. So a crash loses none, and a burst counts once.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cron::Cron;
use crate::options::Settings;
use crate::{Graph, Result, Step, TableName, VersionId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trigger {
    /// The tables whose commits start the step. Left out, it starts whenever it is stale.
    pub tables: Option<Vec<TableName>>,
    pub cron: Option<Cron>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Marks {
    pub versions: BTreeMap<TableName, VersionId>,
    /// The schedule, and its first tick after the run began, in seconds since 1970.
    pub tick: Option<(String, i64)>,
}

impl Marks {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Trigger {
    /// Reads `trigger`: a list of tables, a schedule, or `{ tables = […], cron = "…" }`.
    pub fn read(settings: &Settings) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(untagged, deny_unknown_fields)]
        enum Written {
            One(String),
            Tables(Vec<TableName>),
            Both { tables: Option<Vec<TableName>>, cron: Option<String> },
        }
        let (tables, cron) =
            match settings.get("trigger", "[\"raw.orders\"]` or `{ cron = \"0 6 * * *\" }")? {
                None => return Ok(Self::default()),
                Some(Written::One(text)) if text.starts_with('@') || text.contains(' ') => (None, Some(text)),
                Some(Written::One(table)) => (Some(vec![TableName::new(table)]), None),
                Some(Written::Tables(tables)) => (Some(tables), None),
                Some(Written::Both { tables, cron }) => (tables, cron),
            };
        let cron = cron.as_deref().map(Cron::parse).transpose();
        Ok(Self {
            tables: Some(tables.unwrap_or_default()),
            cron: cron.map_err(|error| error.at(&settings.location("trigger")))?,
        })
    }

    pub fn tick_after(&self, time: Timestamp) -> Option<(String, i64)> {
        let cron = self.cron.as_ref()?;
        Some((cron.text.clone(), cron.next_after(time)?.as_second()))
    }
}

impl Step {
    /// Whether being stale is enough to start it. A step that runs every time is stale for ever.
    pub fn starts_when_stale(&self) -> bool {
        self.trigger.tables.is_none() && self.always.is_none()
    }

    /// The tables whose commits start it, where being stale does not.
    pub fn trigger_tables(&self) -> Vec<&TableName> {
        match &self.trigger.tables {
            Some(tables) => tables.iter().collect(),
            None if self.starts_when_stale() => Vec::new(),
            None => {
                self.inputs.iter().map(|input| &input.table).filter(|table| !self.produces(table)).collect()
            }
        }
    }
}

/// The steps through which a commit of `start` would start it again, if there are any.
pub fn endless_round(graph: &Graph, start: usize) -> Option<Vec<usize>> {
    let starters = |step: &Step| -> Vec<usize> {
        let needed = step.needs().map(|(table, _)| table).filter(|_| step.starts_when_stale());
        needed.chain(step.trigger_tables()).filter_map(|table| graph.producer(table)).collect()
    };
    let (mut paths, mut seen) = (vec![vec![start]], std::collections::HashSet::new());
    while let Some(path) = paths.pop() {
        for next in starters(&graph.steps()[*path.last()?]) {
            if next == start {
                return Some(path);
            }
            paths.extend(seen.insert(next).then(|| [&path[..], &[next]].concat()));
        }
    }
    None
}
