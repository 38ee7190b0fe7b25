//! The project's targets as a whole: whether each holds its table, and taking them over from another store.

use serde::Serialize;
use tablemill_connect::{Found, Ownership};
use tablemill_model::external::{Locator, Occasion};
use tablemill_model::{Error, Graph, Result, Shape};
use tablemill_store::{Promise, Snapshot, WriteLock};

use super::deliver::{carry_out, promise, targets_of};
use super::send::{Stored, inspect};
use super::{DeliveryReport, owed_here};
use crate::Workspace;
use crate::context::Context;

/// The published version of each table, for each of its targets. A path with placeholders stays where it was sent.
pub(super) fn current_promises(
    context: &Context,
    graph: &Graph,
    published: &Snapshot,
) -> Result<Vec<Promise>> {
    let mut promises = Vec::new();
    for (table, entry) in published.entries.iter().filter(|(_, entry)| !entry.retired) {
        for target in targets_of(graph, table) {
            if context.store.version(&entry.version)?.shape == Shape::Nothing {
                continue;
            }
            let occasion = Occasion { time: jiff::Timestamp::now(), run: &entry.version };
            let mut promise = promise(context, table, &entry.version, target, &occasion)?;
            if let Some(locator) = context.store.sent_to(table, &promise.target, &entry.version)? {
                promise.locator = locator;
            }
            promises.push(promise);
        }
    }
    Ok(promises)
}

pub(crate) struct CheckedTarget {
    pub promise: Promise,
    /// Why it does not hold its table's published version.
    pub error: Option<Error>,
    /// Whether that version has not been tried yet, which is no fault.
    pub is_waiting: bool,
}

pub(crate) fn check_targets(
    context: &Context,
    graph: &Graph,
    published: &Snapshot,
) -> Result<Vec<CheckedTarget>> {
    let (store, owed, mut checked) = (context.store, owed_here(context)?, Vec::new());
    for promise in current_promises(context, graph, published)? {
        let is_fixed = targets_of(graph, &promise.table).any(|target| target.locator == promise.locator);
        if !is_fixed && store.sent_to(&promise.table, &promise.target, &promise.version)?.is_none() {
            continue;
        }
        let is_waiting = match owed.iter().find(|owed| owed.target == promise.target) {
            Some(first) => first.error.is_none(),
            None => !store.new_promises(vec![promise.clone()])?.is_empty(),
        };
        let error = check_target(context, &promise).err();
        context.limit().check()?;
        let about = format!("the target `{}` of `{}`", promise.locator, promise.table);
        checked.push(CheckedTarget { promise, error: error.map(|error| error.context(about)), is_waiting });
    }
    Ok(checked)
}

fn check_target(context: &Context, promise: &Promise) -> Result<()> {
    let stored = Stored::new(context, &promise.version, &promise.locator)?;
    let found = inspect(context, &promise.locator, stored.version.shape)?;
    if found.version() == Some(&promise.version) {
        return Ok(());
    }
    let again = format!("`tablemill deliveries retry {}` sends it again", promise.table);
    Err(if tablemill_connect::ownership(&found, &stored)? == Ownership::Other {
        Error::system("another store delivered what it holds").hint("`tablemill store claim` takes it over")
    } else if found == Found::Absent {
        Error::system("it does not exist").hint(again)
    } else if found.has_foreign() {
        Error::system("it holds data that Tablemill did not write")
            .hint(format!("with `overwrite = true` on the target, {again}"))
    } else {
        Error::system("it does not hold the published version").hint(again)
    })
}

/// Makes these promises again and keeps them, along with whatever else their targets are owed.
pub(crate) fn send_again(
    context: &Context,
    graph: &Graph,
    turn: &WriteLock,
    promises: &[Promise],
) -> Result<Vec<DeliveryReport>> {
    context.store.promise(turn, promises)?;
    carry_out(context, graph, turn, |owed| promises.iter().any(|promise| promise.target == owed.target))
}

#[derive(Debug, Default, Serialize)]
pub struct Claimed {
    /// How many data files of other stores have become this one's.
    pub files: usize,
    /// The targets that another store had.
    pub targets: Vec<String>,
    pub deliveries: Vec<DeliveryReport>,
}

impl Workspace {
    /// Takes over the data files and the targets that other stores have, and delivers to those targets.
    pub fn claim(&self) -> Result<Claimed> {
        let turn = self.take_turn()?;
        let (context, published) = (Context::new(self, self.store.scratch(&turn)?), self.snapshot(None)?);
        let graph = context.load_project(&published)?;
        Error::all(graph.problems().iter().map(|problem| problem.error.clone()))?;
        let mut promises = current_promises(&context, &graph, &published)?;

        // All are looked at first, so that one which is out of reach leaves nothing half claimed.
        let mut taken: Vec<(Locator, Vec<String>)> = Vec::new();
        for (locator, shape) in places(&context, &graph, &promises)? {
            let found = inspect(&context, &locator, shape)
                .map_err(|error| error.context(format!("cannot claim `{locator}`")))?;
            let mut marks = Vec::new();
            for mark in found.marks() {
                if !self.store.wrote_mark(mark.owner, mark.version)? {
                    marks.push(mark.text.to_owned());
                }
            }
            if !marks.is_empty() {
                taken.push((locator, marks));
            }
        }
        let files = self.store.claim_data(&turn)?;
        for (locator, marks) in &taken {
            self.store.claim_marks(&turn, locator, marks)?;
        }
        promises.retain(|promise| taken.iter().any(|(locator, _)| *locator == promise.locator));
        // Claiming gave the store another scratch prefix, and cleared the old folder.
        drop(context);
        let context = Context::new(self, self.store.scratch(&turn)?);
        let deliveries = send_again(&context, &graph, &turn, &promises)?;
        self.limit.check()?;
        Ok(Claimed {
            files,
            targets: taken.iter().map(|(locator, _)| locator.to_string()).collect(),
            deliveries,
        })
    }
}

/// Every place that a delivery has gone to last, is owed to, or would go to now.
fn places(context: &Context, graph: &Graph, current: &[Promise]) -> Result<Vec<(Locator, Shape)>> {
    let mut places: Vec<(Locator, Shape)> = Vec::new();
    let mut add = |locator: Locator, shape| {
        if places.iter().all(|(known, _)| *known != locator) {
            places.push((locator, shape));
        }
    };
    for promise in current {
        add(promise.locator.clone(), context.store.version(&promise.version)?.shape);
    }
    for owed in owed_here(context)? {
        add(owed.locator, context.store.version(&owed.version)?.shape);
    }
    let now = Occasion { time: jiff::Timestamp::now(), run: "none" };
    for target in graph.steps().iter().flat_map(|step| &step.outputs).flat_map(|output| &output.deliver) {
        add(target.place(&now)?, Shape::Table);
    }
    Ok(places)
}
