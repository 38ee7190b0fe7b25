//! What starts a step under `serve`.
//!
//! No trigger is ever queued. A build records in its [`Marks`] what it has answered, and a step is due
//! while the store or the clock is past them. So a crash loses none, and a burst counts once.

use std::collections::{BTreeMap, HashMap, VecDeque};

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

/// Steps that would start each other for ever.
pub struct EndlessRound {
    /// The steps with a `trigger` that are caught in it.
    pub steps: Vec<usize>,
    /// One way round, from the first of `steps` back to it. Each step starts the next.
    pub path: Vec<usize>,
}

/// One round for each group of steps that all start each other. The time is linear in the size of the graph.
pub fn endless_rounds(graph: &Graph) -> Vec<EndlessRound> {
    let count = graph.steps().len();
    let mut started_by = vec![Vec::new(); count];
    let mut starts = vec![Vec::new(); count];
    for (index, step) in graph.steps().iter().enumerate() {
        let mut tables = step.trigger_tables();
        if step.starts_when_stale() {
            tables.extend(step.needs().map(|(table, _)| table));
        }
        for starter in tables.into_iter().filter_map(|table| graph.producer(table)) {
            started_by[index].push(starter);
            starts[starter].push(index);
        }
    }
    // Kosaraju's algorithm: in this order, what a step starts that has no group yet also starts it.
    let order = graph.order_from(0..count, |step| started_by[step].clone());
    let mut group_of = vec![None; count];
    let mut rounds = Vec::new();
    for root in order.into_iter().rev() {
        if group_of[root].is_some() {
            continue;
        }
        group_of[root] = Some(root);
        let (mut group, mut unvisited) = (Vec::new(), vec![root]);
        while let Some(step) = unvisited.pop() {
            group.push(step);
            for &next in &starts[step] {
                if group_of[next].is_none() {
                    group_of[next] = Some(root);
                    unvisited.push(next);
                }
            }
        }
        group.retain(|&step| graph.steps()[step].trigger.tables.is_some());
        group.sort_unstable();
        if let Some(&first) = group.first()
            && let Some(path) = way_round(&starts, first, |step| group_of[step] == Some(root))
        {
            rounds.push(EndlessRound { steps: group, path });
        }
    }
    rounds
}

/// The shortest path from `start` back to it, through the steps of its group.
fn way_round(starts: &[Vec<usize>], start: usize, is_in_group: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
    let mut came_from = HashMap::new();
    let mut queue = VecDeque::from([start]);
    while let Some(step) = queue.pop_front() {
        for &next in &starts[step] {
            if next == start {
                let mut path = vec![start];
                path.extend(std::iter::successors(Some(step), |step| came_from.get(step).copied()));
                path.reverse();
                return Some(path);
            }
            if is_in_group(next) && !came_from.contains_key(&next) {
                came_from.insert(next, step);
                queue.push_back(next);
            }
        }
    }
    None
}
