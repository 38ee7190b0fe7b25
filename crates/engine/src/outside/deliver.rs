//! The outbox: what a commit promises to its targets, and keeping those promises afterwards.
//!
//! Each target has a queue. Queues are served side by side, each in order, and one stops at its first failure.

use std::collections::HashMap;
use std::time::Instant;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tablemill_connect::Delivered;
use tablemill_model::external::{Occasion, Target};
use tablemill_model::fingerprint::Encode;
use tablemill_model::text::nearest_or_all;
use tablemill_model::{Error, Graph, Kind, Result, Shape, Step, TableName, VersionId, digest};
use tablemill_store::{MAIN, NewCommit, Owed, Promise, Snapshot, WriteLock};

use super::at_once;
use super::send::{Sent, send};
use super::targets::current_promises;
use crate::context::Context;
use crate::{Event, RunReport, RunStatus, Workspace, guarded};

/// Deliveries mostly wait for the network, so more of them run at once than there are cores.
const QUEUES_AT_ONCE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryStatus {
    Delivered,
    Failed,
    /// Still owed, and not tried this time.
    Waiting,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeliveryReport {
    pub id: String,
    pub table: TableName,
    pub target: String,
    pub status: DeliveryStatus,
    pub action: Option<Delivered>,
    /// How many were sent.
    pub rows: Option<u64>,
    /// The size of the object that was written, where the target is a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    pub seconds: f64,
    pub error: Option<Error>,
}

impl DeliveryReport {
    fn waiting(owed: &Owed) -> Self {
        Self {
            id: owed.id.clone(),
            table: owed.table.clone(),
            target: owed.locator.to_string(),
            status: DeliveryStatus::Waiting,
            action: None,
            rows: None,
            bytes: None,
            seconds: 0.0,
            error: None,
        }
    }
}

/// A target's identity. Environments may share a store, and mean different systems by one name.
fn identity(context: &Context, target: &Target) -> String {
    digest::of_value(&(&context.workspace.config.env, target.locator.encode()))
}

pub(super) fn targets_of<'a>(graph: &'a Graph, table: &'a TableName) -> impl Iterator<Item = &'a Target> {
    let outputs = graph.producer(table).into_iter().flat_map(|step| &graph.steps()[step].outputs);
    outputs.filter(move |output| output.table == *table).flat_map(|output| &output.deliver)
}

/// Makes `commit`, unless it is empty, together with what it owes to the targets of `tables`. Gives its id.
pub(crate) fn publish<'a>(
    context: &Context,
    graph: &Graph,
    turn: &WriteLock,
    mut commit: NewCommit,
    tables: impl Iterator<Item = &'a TableName>,
    before: &Snapshot,
    time: jiff::Timestamp,
) -> Result<Option<String>> {
    let tables: Vec<&TableName> = tables.collect();
    // A unit test has a `main` of its own.
    if commit.branch == MAIN && !context.workspace.is_trial() {
        // The targets of a table that the graph lacks may only seem to be gone, as while its file is broken.
        context.store.forget_targets(context.workspace.config.env.as_deref(), |table, known| {
            graph.producer(table).is_some()
                && targets_of(graph, table).all(|target| identity(context, target) != known)
        })?;
        let built =
            commit.builds.iter().flat_map(|build| &build.tables).map(|(table, version)| (table, version));
        let new: HashMap<_, _> =
            built.chain(commit.restore.iter().map(|(table, entry)| (table, &entry.version))).collect();
        let version =
            |table| new.get(table).copied().or(before.live(table).map(|entry| &entry.version)).cloned();
        let versions = tables.iter().filter_map(|&table| Some((table.clone(), version(table)?)));
        commit.promises =
            promises(context, graph, versions, &Occasion { time, run: commit.run.unwrap_or_default() })?;
    }
    let mut id = None;
    if !(commit.builds.is_empty() && commit.retire.is_empty() && commit.restore.is_empty()) {
        id = Some(context.store.commit(turn, &commit)?);
    } else if !commit.promises.is_empty() {
        context.store.promise(turn, &commit.promises)?;
    }
    // This only frees space, so its failure must not fail a run that has published. The next run tries again.
    let _ = context.store.release_staged(&tables);
    Ok(id)
}

impl RunReport {
    /// Tries what is owed or, if not `now`, only lists it.
    pub(crate) fn deliver(&mut self, context: &Context, graph: &Graph, turn: &WriteLock, now: bool) {
        let is_resting =
            |owed: &Owed| context.gate.as_ref().is_some_and(|gate| gate.resting.contains(&owed.target));
        match carry_out(context, graph, turn, |owed| now && !is_resting(owed)) {
            Ok(reports) => self.deliveries = reports,
            Err(error) => self.add_error(error),
        }
        let is_missed = |delivery: &DeliveryReport| match delivery.status {
            DeliveryStatus::Waiting => context.limit().is_cancelled(),
            status => status == DeliveryStatus::Failed,
        };
        if now && self.deliveries.iter().any(is_missed) {
            self.status =
                if context.limit().is_cancelled() { RunStatus::Interrupted } else { RunStatus::Failed };
        }
    }
}

/// What the targets of these tables are owed once they have these versions.
fn promises(
    context: &Context,
    graph: &Graph,
    versions: impl Iterator<Item = (TableName, VersionId)>,
    occasion: &Occasion,
) -> Result<Vec<Promise>> {
    let mut all = Vec::new();
    for (table, version) in versions {
        for target in targets_of(graph, &table) {
            all.push(promise(context, &table, &version, target, occasion)?);
        }
    }
    let mut new = Vec::new();
    for promise in context.store.new_promises(all)? {
        if context.store.version(&promise.version)?.shape != Shape::Nothing {
            new.push(promise);
        }
    }
    Ok(new)
}

pub(super) fn promise(
    context: &Context,
    table: &TableName,
    version: &str,
    target: &Target,
    occasion: &Occasion,
) -> Result<Promise> {
    let config = &context.workspace.config;
    Ok(Promise {
        table: table.clone(),
        version: version.to_owned(),
        target: identity(context, target),
        env: config.env.clone(),
        place: config.connections.get(&target.locator.connection)?.place().ok(),
        locator: target.place(occasion)?,
    })
}

/// Whether a step has a target that has not been promised its published table.
pub(crate) fn has_new_target(
    context: &Context,
    graph: &Graph,
    step: &Step,
    published: &Snapshot,
) -> Result<bool> {
    let versions =
        step.tables().filter_map(|table| Some((table.clone(), published.live(table)?.version.clone())));
    Ok(!promises(context, graph, versions, &Occasion { time: jiff::Timestamp::UNIX_EPOCH, run: "" })?
        .is_empty())
}

/// What is owed in this environment.
pub(crate) fn owed_here(context: &Context) -> Result<Vec<Owed>> {
    Ok(context.store.owed()?.into_iter().filter(|owed| owed.env == context.workspace.config.env).collect())
}

/// Tries what is owed in this environment, to the targets that have a delivery which is `wanted`.
pub(super) fn carry_out(
    context: &Context,
    graph: &Graph,
    turn: &WriteLock,
    wanted: impl Fn(&Owed) -> bool + Sync,
) -> Result<Vec<DeliveryReport>> {
    let mut queues: IndexMap<String, Vec<Owed>> = IndexMap::new();
    for owed in owed_here(context)? {
        queues.entry(owed.target.clone()).or_default().push(owed);
    }
    let serve = |queue: &Vec<Owed>| {
        let mut is_open = queue.iter().any(&wanted);
        let reports = queue.iter().map(|owed| {
            let report =
                if is_open { attempt(context, graph, turn, owed) } else { DeliveryReport::waiting(owed) };
            is_open = report.status == DeliveryStatus::Delivered;
            report
        });
        reports.collect::<Vec<_>>()
    };
    Ok(at_once(QUEUES_AT_ONCE, &queues.into_values().collect::<Vec<_>>(), serve).concat())
}

fn attempt(context: &Context, graph: &Graph, turn: &WriteLock, owed: &Owed) -> DeliveryReport {
    let (started, mut report) = (Instant::now(), DeliveryReport::waiting(owed));
    // As the project has it now, so that adding `overwrite` helps a delivery that was refused.
    let target = targets_of(graph, &owed.table).find(|target| identity(context, target) == owed.target);
    let sent = guarded(|| {
        send(context, &owed.version, &owed.locator, target.is_some_and(|target| target.overwrite))
    });
    match sent.and_then(|sent| context.store.settle_delivery(turn, &owed.id).map(|()| sent)) {
        Ok(Sent { action, rows, bytes }) => {
            report = DeliveryReport {
                status: DeliveryStatus::Delivered,
                action: Some(action),
                rows,
                bytes,
                ..report
            }
        }
        Err(_) if context.limit().is_cancelled() => return report,
        Err(error) => {
            let error = advised(error, owed, target)
                .context(format!("cannot deliver `{}` to `{}`", owed.table, owed.locator));
            // It stays owed, whether or not there is room to say why.
            let _ = context.store.note_failed_delivery(&owed.id, &error);
            (report.status, report.error) = (DeliveryStatus::Failed, Some(error));
        }
    }
    report.seconds = started.elapsed().as_secs_f64();
    context.emit(Event::Delivered(&report));
    report
}

/// Says how to get past a delivery that no retry can help.
fn advised(error: Error, owed: &Owed, target: Option<&Target>) -> Error {
    let drop = format!("`tablemill deliveries drop {}`", &owed.id[..8]);
    match (target, &error.hint) {
        (None, _) => error.hint(format!("the project no longer has this target; {drop} gives it up")),
        (Some(target), Some(hint)) if error.kind == Kind::Step => {
            let hint = format!("{hint}; then {drop} lets later versions pass");
            error.hint(hint).at(&target.origin)
        }
        (Some(target), _) => error.at(&target.origin),
    }
}

/// Whether `subject`, a table or the start of an id, means this delivery.
fn means(subject: &str, owed: &Owed) -> bool {
    owed.table == TableName::new(subject) || (subject.len() >= 4 && owed.id.starts_with(subject))
}

impl Workspace {
    /// The deliveries that `subjects` mean: each is a table, or the start of an id. With none, all.
    pub fn deliveries(&self, subjects: &[String]) -> Result<Vec<Owed>> {
        let mut all = self.store.owed()?;
        if let Some(subject) = subjects.iter().find(|subject| !all.iter().any(|owed| means(subject, owed))) {
            let hint =
                (!all.is_empty()).then(|| nearest_or_all(subject, all.iter().map(|owed| &owed.id[..8])));
            return Err(Error::usage(format!("no delivery of `{subject}` is owed")).or_hint(hint));
        }
        all.retain(|owed| subjects.is_empty() || subjects.iter().any(|subject| means(subject, owed)));
        Ok(all)
    }

    /// Tries deliveries again, with all others to the same targets, so that they stay in order. A table that is
    /// named also has its published version sent to each of its targets that lacks it.
    pub fn retry_deliveries(&self, subjects: &[String]) -> Result<Vec<DeliveryReport>> {
        let turn = self.take_turn()?;
        let (context, published) = (Context::new(self, self.store.scratch(&turn)?), self.snapshot(None)?);
        let graph = context.load_project(&published)?;
        let mut again = current_promises(&context, &graph, &published)?;
        again.retain(|promise| subjects.iter().any(|subject| promise.table == TableName::new(subject)));
        self.store.promise(&turn, &again)?;
        let chosen = self.deliveries(subjects)?;
        if let Some(other) = chosen.first().filter(|_| chosen.iter().all(|owed| owed.env != self.config.env))
        {
            let hint =
                other.env.as_ref().map_or("leave out `--env`".to_owned(), |env| format!("add `--env {env}`"));
            return Err(Error::usage("the deliveries are owed in another environment").hint(hint));
        }
        let reports = carry_out(&context, &graph, &turn, |owed| chosen.contains(owed))?;
        self.limit.check().map(|()| reports)
    }

    /// Gives deliveries up. The next version makes their targets whole again.
    pub fn drop_deliveries(&self, subjects: &[String]) -> Result<Vec<Owed>> {
        let turn = self.take_turn()?;
        let chosen = self.deliveries(subjects)?;
        chosen.iter().try_for_each(|owed| self.store.settle_delivery(&turn, &owed.id)).map(|()| chosen)
    }
}
