//! One round of `serve`: finds the steps that are due, and runs them with all that they start in turn.

mod backoff;
mod gate;
mod schedule;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use backoff::Backoff;
pub use gate::Unsettled;
pub(crate) use gate::{Gate, marks};
use gate::{local_paths, local_place};
use jiff::Timestamp;
use schedule::Schedules;
use serde::Serialize;
use tablemill_model::selection::Selected;
use tablemill_model::{Body, Error, Graph, Kind, Result, Selection, Step, TableName, digest};
use tablemill_store::{MAIN, Snapshot};

use crate::context::Context;
use crate::facts::{Versions, published_build};
use crate::run::{Prepared, retired};
use crate::{DeliveryStatus, RunOptions, RunReport, RunStatus, Status, Workspace, outside};

/// What lasts from one round to the next. Losing it only makes retries come sooner.
#[derive(Default)]
pub struct Triggers {
    steps: Backoff<TableName>,
    targets: Backoff<String>,
    /// The steps that started and chose to stay stale, each with a digest of what it was given.
    waiting: HashMap<TableName, String>,
}

/// What a round is told.
pub struct Circumstances {
    /// For its run, if it comes to one.
    pub run: String,
    /// Whether to ask other systems if their tables have changed.
    pub polls: bool,
    pub unsettled: Unsettled,
}

#[derive(Default)]
pub struct Round {
    /// `None` if nothing was due.
    pub report: Option<RunReport>,
    /// The commit that the round looked at.
    pub head: Option<String>,
    pub problems: Vec<Error>,
    /// The files and folders that steps read.
    pub paths: BTreeSet<PathBuf>,
    /// Whether something waits for a file to be complete.
    pub is_waiting: bool,
    /// When the next tick or retry is due.
    pub next: Option<Instant>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Failing {
    pub step: TableName,
    pub attempts: u32,
    /// `None` for a step that was cancelled, and waits for a change.
    pub retry_at: Option<String>,
}

impl Triggers {
    pub fn failing(&self) -> Vec<Failing> {
        let time = |retry: Instant| {
            Timestamp::now().checked_add(retry.saturating_duration_since(Instant::now())).ok()
        };
        let failures = self.steps.0.iter().map(|(step, failure)| Failing {
            step: step.clone(),
            attempts: failure.attempts,
            retry_at: failure.retry.and_then(time).map(|time| time.to_string()),
        });
        failures.collect()
    }

    pub fn round(&mut self, workspace: &Workspace, circumstances: Circumstances) -> Result<Round> {
        let turn = workspace.take_turn()?;
        let (started, now) = (Instant::now(), Timestamp::now());
        let mut context = Context::new(workspace, workspace.store.scratch(&turn)?);
        let published = workspace.snapshot(None)?;
        let graph = context.load_project(&published)?;
        let owed: BTreeSet<String> =
            outside::owed_here(&context)?.into_iter().map(|owed| owed.target).collect();
        let settings = || settings_of(workspace);
        self.targets.0.retain(|target, _| owed.contains(target));
        let resting: BTreeSet<String> = owed
            .iter()
            .filter(|target| self.targets.is_resting(target, settings, started))
            .cloned()
            .collect();
        let gate = Gate {
            now,
            resting,
            schedules: Schedules::load(workspace, &graph, &published, now)?,
            unsettled: circumstances.unsettled,
        };
        let everything = crate::run::select(&graph, &published, &Selection::default());
        let Selected { broken, errors, .. } = everything?;
        let mut round = Round {
            head: published.commit.clone(),
            problems: errors.into_iter().map(tablemill_connect::mask::error).collect(),
            paths: graph
                .steps()
                .iter()
                .flat_map(|step| local_paths(&workspace.config, step, &published))
                .collect(),
            ..Round::default()
        };
        let survey = Survey { context: &context, graph: &graph, published: &published, gate: &gate };
        let steps = self.choose(&survey, &broken, circumstances.polls, &mut round)?;
        let ticks = graph.steps().iter().filter_map(|step| gate.schedules.next_tick(step, &published));
        let tick =
            ticks.filter_map(|tick| Timestamp::from_second(tick).ok()).filter(|tick| *tick > now).min();

        let mut retire = retired(&graph, &published, &Selection::default());
        // A file that is being saved has no steps in it for a moment.
        if !retire.is_empty() && (gate.unsettled)(&[workspace.config.root.join("tables")]) {
            (retire, round.is_waiting) = (Vec::new(), true);
        }

        if !steps.is_empty() || !retire.is_empty() || owed.len() > gate.resting.len() {
            context.gate = Some(gate);
            let held = (0..graph.steps().len()).filter(|step| !steps.contains(step)).collect();
            let prepared = Prepared {
                selected: Selected { steps, held, ..Selected::default() },
                context: &context,
                graph: &graph,
                published: &published,
                retire,
                started: (started, now),
            };
            let options =
                RunOptions { keep_going: true, id: Some(circumstances.run), ..RunOptions::default() };
            let report = workspace.run_prepared(&turn, prepared, &options)?;
            self.learn(&context, &graph, &report)?;
            round.report = Some(report);
        }
        let tick =
            tick.map(|tick| started + Duration::try_from(tick.duration_since(now)).unwrap_or_default());
        round.next = [tick, self.steps.next(started), self.targets.next(started)].into_iter().flatten().min();
        Ok(round)
    }

    /// The steps that are due, and those that may be once the others have run.
    fn choose(
        &mut self,
        survey: &Survey,
        broken: &BTreeSet<usize>,
        polls: bool,
        round: &mut Round,
    ) -> Result<BTreeSet<usize>> {
        let Survey { context, graph, published, gate } = *survey;
        let (config, now) = (&context.workspace.config, Instant::now());
        self.steps.0.retain(|name, _| graph.producer(name).is_some());
        let needed = |index: usize| -> Vec<usize> {
            let late = published_build(&graph.steps()[index], published)
                .into_iter()
                .flat_map(|build| build.recipe.late_inputs());
            graph
                .upstream(index)
                .iter()
                .copied()
                .chain(late.filter_map(|table| graph.producer(table)))
                .collect()
        };
        let (mut chosen, mut stuck) = (BTreeSet::new(), broken.clone());
        for index in graph.order_from(0..graph.steps().len(), needed) {
            let (step, needs) = (&graph.steps()[index], needed(index));
            if stuck.contains(&index) || needs.iter().any(|other| stuck.contains(other)) {
                stuck.insert(index);
                continue;
            }
            let is_fed = needs.iter().any(|other| chosen.contains(other));
            let has_failed = self.steps.0.contains_key(step.name());
            let is_resting = !is_fed && self.steps.is_resting(step.name(), || survey.given(step), now);
            let is_remote =
                matches!(&step.body, Body::External(source) if local_place(config, source).is_none());
            let is_due = match is_remote && step.starts_when_stale() && published.live(step.name()).is_some()
            {
                true if is_resting => true,
                true if !polls && !has_failed => false,
                _ if !is_fed
                    && self.waiting.get(step.name()).is_some_and(|given| *given == survey.given(step)) =>
                {
                    false
                }
                _ => is_fed || survey.is_due(step)?,
            };
            if !is_due {
                self.steps.0.remove(step.name());
                chosen.extend(outside::has_new_target(context, graph, step, published)?.then_some(index));
            } else if is_resting {
                stuck.insert(index);
            } else if gate.is_unsettled(config, step, published) {
                round.is_waiting = true;
            } else {
                chosen.insert(index);
            }
        }
        Ok(chosen)
    }

    /// Notes what has failed, so that it is not tried again at once.
    fn learn(&mut self, context: &Context, graph: &Graph, report: &RunReport) -> Result<()> {
        let (Some(gate), now) = (&context.gate, Instant::now()) else { return Ok(()) };
        let survey = Survey { context, graph, published: &context.workspace.branch_head(MAIN)?, gate };
        let is_cancelled = report.status == RunStatus::Interrupted;
        // The commit itself failed, as on a full disk.
        let is_lost = report.commit.is_none() && !report.errors.is_empty();
        for outcome in &report.steps {
            let Some(step) = graph.producer(&outcome.name).map(|index| &graph.steps()[index]) else {
                continue;
            };
            self.waiting.remove(&outcome.name);
            let has_declined = outcome.status == Status::Unchanged && !outcome.reasons.is_empty();
            if has_declined && !is_cancelled && !is_lost && survey.is_due(step)? {
                self.waiting.insert(outcome.name.clone(), survey.given(step));
            }
            match outcome.status {
                _ if is_cancelled => self.steps.cancelled(outcome.name.clone(), survey.given(step)),
                status if status == Status::Failed || is_lost => {
                    self.steps.failed(outcome.name.clone(), survey.given(step), now)
                }
                Status::Blocked => {}
                _ => drop(self.steps.0.remove(&outcome.name)),
            }
        }
        let was_tried = |id: &str| {
            is_cancelled
                || report
                    .deliveries
                    .iter()
                    .any(|tried| tried.id == id && tried.status == DeliveryStatus::Failed)
        };
        let owed = outside::owed_here(context)?.into_iter().filter(|owed| was_tried(&owed.id));
        for target in &owed.map(|owed| owed.target).collect::<BTreeSet<_>>() - &gate.resting {
            self.targets.failed(target, settings_of(context.workspace), now);
        }
        Ok(())
    }
}

/// The project as published.
#[derive(Clone, Copy)]
struct Survey<'a> {
    context: &'a Context<'a>,
    graph: &'a Graph,
    published: &'a Snapshot,
    gate: &'a Gate,
}

impl Survey<'_> {
    fn versions(&self) -> Versions<'_> {
        Versions { published: self.published, staged: &|_| None }
    }

    fn is_due(&self, step: &Step) -> Result<bool> {
        let versions = self.versions();
        let is_admitted = self.gate.admits(step, &versions);
        if !is_admitted || !step.starts_when_stale() || self.published.live(step.name()).is_none() {
            return Ok(is_admitted);
        }
        let verdict = self.context.declared_facts(step, &versions).and_then(|declared| {
            self.context
                .verdict(step, &declared, self.published, |fact| self.context.observed_value(fact, &versions))
        });
        match verdict {
            Err(error) if error.kind == Kind::Interrupted => Err(error),
            // A step whose facts cannot be read starts, and fails by itself.
            verdict => Ok(verdict.map_or(true, |verdict| verdict.is_stale())),
        }
    }

    /// A digest of what the step would be given.
    fn given(&self, step: &Step) -> String {
        let (workspace, versions) = (self.context.workspace, self.versions());
        let facts = match &step.body {
            Body::External(source) if local_place(&workspace.config, source).is_none() => None,
            _ => self.context.declared_facts(step, &versions).ok(),
        };
        digest::of_value(&(facts, marks(step, &versions, self.gate.now), settings_of(workspace)))
    }
}

fn settings_of(workspace: &Workspace) -> String {
    digest::of_value(&["connections", "sources", "vars"].map(|name| workspace.config.section(name)))
}
