//! One run: takes the writer's turn, builds what is stale, and publishes it in one commit.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::time::Instant;

use tablemill_model::ancestry::OnRewrite;
use tablemill_model::selection::{LateReaders, Selected};
use tablemill_model::text::{counted, listed};
use tablemill_model::{Error, Graph, Kind, Result, Selection, TableName, VersionId};
use tablemill_store::{MAIN, NewBuild, NewCommit, Snapshot, WriteLock};

use crate::context::Context;
use crate::scheduler::Scheduler;
use crate::{Event, RunReport, RunStatus, Status, StepReport, Workspace, checks, outside};

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default)]
pub struct RunOptions {
    #[serde(flatten)]
    pub selection: Selection,
    /// Whether to run the steps though they are fresh, as if for the first time.
    pub full_refresh: bool,
    /// What to do with the named steps that append, if an `@NEW` input of theirs was rewritten.
    pub on_rewrite: Option<OnRewrite>,
    /// Whether to publish what succeeded when some steps fail.
    pub keep_going: bool,
    pub jobs: Option<std::num::NonZeroUsize>,
    /// Where to publish, in place of `main`. A branch that does not exist starts from `main`.
    pub branch: Option<String>,
    /// Whether the steps that the selection names run though they are fresh.
    pub force: bool,
    /// A table to start afresh, though the others are not.
    pub truncate: Option<TableName>,
    /// Whether to leave deliveries in the outbox, for a later run.
    pub no_deliver: bool,
    /// The id for the run, where someone needs to know it beforehand.
    #[serde(skip)]
    pub id: Option<String>,
    /// Whether the rows are only for showing, so that no published ones are at stake.
    #[serde(skip)]
    pub is_preview: bool,
}

impl RunOptions {
    pub fn branch(&self) -> &str {
        self.branch.as_deref().unwrap_or(MAIN)
    }
}

pub(crate) type Loading<'a> = dyn Fn(&Context, &Snapshot) -> Result<Graph> + 'a;

pub(crate) struct Finished {
    pub report: StepReport,
    /// What to publish; `None` if the published build stands.
    pub build: Option<NewBuild>,
    /// Whether it failed only because time has passed: a check that reads the clock failed on unchanged rows.
    pub is_overdue: bool,
}

/// A run that has its steps, and is about to begin.
pub(crate) struct Prepared<'a> {
    pub context: &'a Context<'a>,
    pub graph: &'a Graph,
    pub published: &'a Snapshot,
    pub selected: Selected,
    pub retire: Vec<TableName>,
    pub started: (Instant, jiff::Timestamp),
}

/// A run under way, as its steps see it.
pub(crate) struct Run<'a> {
    pub context: &'a Context<'a>,
    pub graph: &'a Graph,
    pub published: &'a Snapshot,
    pub scheduler: Scheduler<'a>,
    pub refreshed: BTreeSet<usize>,
    pub forced: BTreeSet<usize>,
    pub named: &'a BTreeSet<usize>,
    pub options: &'a RunOptions,
    pub started: jiff::Timestamp,
    finished: Vec<OnceLock<Finished>>,
}

impl Run<'_> {
    pub fn outcome(&self, step: usize) -> Option<&Finished> {
        self.finished[step].get()
    }

    /// The outcome of a step that does nothing.
    pub fn as_published(&self, step: &tablemill_model::Step) -> Finished {
        let rows = self.published.live(step.name()).map(|entry| entry.rows);
        Finished::unchanged(StepReport { rows, ..StepReport::of(step, Status::Unchanged) })
    }

    pub fn staged(&self, table: &TableName) -> Option<VersionId> {
        let build = self.outcome(self.graph.producer(table)?)?.build.as_ref()?;
        build.tables.iter().find(|(name, _)| name == table).map(|(_, version)| version.clone())
    }
}

impl Workspace {
    /// Never fails: whatever goes wrong is in the report.
    pub fn run(&self, options: &RunOptions) -> RunReport {
        self.run_graph(options, &|context, published| context.load_project(published))
    }

    /// Runs the graph that `load` gives, which is called once it is this run's turn.
    pub(crate) fn run_graph(&self, options: &RunOptions, load: &Loading) -> RunReport {
        self.take_turn()
            .and_then(|turn| self.run_in_turn(&turn, options, load))
            .unwrap_or_else(RunReport::of_error)
    }

    fn run_in_turn(&self, turn: &WriteLock, options: &RunOptions, load: &Loading) -> Result<RunReport> {
        let started = (Instant::now(), jiff::Timestamp::now());
        let mut context = Context::new(self, self.store.scratch(turn)?);
        context.jobs = options.jobs.map_or(context.jobs, usize::from);
        let published = self.branch_head(options.branch())?;
        let graph = load(&context, &published)?;
        let selected = select(&graph, &published, &options.selection)?;
        if options.on_rewrite.is_some() && selected.named.is_empty() {
            return Err(Error::usage("`--on-rewrite` applies only to tables that the command names")
                .hint("name the table whose step has stopped: `tablemill run TABLE --on-rewrite …`"));
        }
        if !options.keep_going {
            Error::all(selected.errors.clone())?;
        }
        let retire = retired(&graph, &published, &options.selection);
        let (context, graph, published) = (&context, &graph, &published);
        self.run_prepared(turn, Prepared { context, graph, published, selected, retire, started }, options)
    }

    pub(crate) fn run_prepared(
        &self,
        turn: &WriteLock,
        prepared: Prepared,
        options: &RunOptions,
    ) -> Result<RunReport> {
        let Prepared { context, graph, published, selected, retire, started: (started, began) } = prepared;
        let branch = options.branch();
        if self.store.branches()?.iter().all(|known| known.name != branch) {
            self.store.create_branch(turn, branch, published)?;
        }
        let (id, log) = self.store.start_run_as(turn, branch, options.id.as_deref())?;
        let _ = context.run.set((id.clone(), began));
        *tablemill_model::locked(&context.log) = Some(log);

        let mut finished = build_all(context, graph, published, &selected, options);
        checks::run_downstream(context, graph, published, &mut finished);
        // An overdue table holds back its readers, and nothing else.
        let is_publishable = selected.errors.is_empty()
            && finished.iter().all(|step| step.report.status != Status::Failed || step.is_overdue);
        let mut report = RunReport { run: Some(id.clone()), ..RunReport::default() };
        let mut builds = Vec::new();
        for Finished { report: step, build, .. } in finished {
            report.steps.push(step);
            builds.extend(build);
        }
        if !report.steps.iter().all(|step| step.status.succeeded()) {
            report.status = RunStatus::Failed;
        }
        selected.errors.into_iter().for_each(|error| report.add_error(error));
        if self.limit.is_cancelled() {
            report.status = RunStatus::Interrupted;
        } else if is_publishable || options.keep_going {
            let message = summary(&report);
            let commit = NewCommit {
                branch,
                run: Some(&id),
                message: &message,
                builds,
                retire: retire.clone(),
                ..NewCommit::default()
            };
            let current =
                report.steps.iter().filter(|step| step.status.succeeded()).flat_map(|step| &step.outputs);
            match outside::publish(context, graph, turn, commit, current, published, began) {
                Ok(commit) => (report.commit, report.retired) = (commit, retire),
                Err(error) => report.add_error(error),
            }
        }
        if branch == MAIN && report.status != RunStatus::Interrupted {
            report.deliver(context, graph, turn, !options.no_deliver);
        }
        if branch == MAIN
            && report.status != RunStatus::Interrupted
            && let Err(error) = crate::export::write_all(context, graph)
        {
            report.add_error(error);
        }
        if let Err(error) = self.store.trim_cache(turn, self.config.store.cache_bytes) {
            context.emit(Event::Note(&format!("the cache was not trimmed: {error}")));
        }
        report.seconds = started.elapsed().as_secs_f64();
        let mut kept = report.clone();
        kept.steps.retain(|step| !step.reasons.is_empty() || !step.status.succeeded());
        // Failing to save the report must not fail the run: it is already committed.
        if let Err(error) = self.store.finish_run(&id, &kept) {
            context.emit(Event::Note(&format!("the run's record was not saved: {error}")));
        }
        Ok(report)
    }
}

/// The selected steps, which must find the tables that they read as published.
pub(crate) fn select(graph: &Graph, published: &Snapshot, selection: &Selection) -> Result<Selected> {
    let mut late = LateReaders::new();
    for (index, step) in graph.steps().iter().enumerate() {
        for table in published.live(step.name()).iter().flat_map(|entry| entry.build.recipe.late_inputs()) {
            late.entry(table.clone()).or_default().push(index);
        }
    }
    let selected = selection.resolve(graph, &late)?;
    for (table, location) in selected
        .steps
        .iter()
        .map(|&step| &graph.steps()[step])
        .filter(|step| !step.tolerates_missing)
        .flat_map(|step| step.needs())
    {
        let is_built = graph.producer(table).is_some_and(|producer| selected.steps.contains(&producer));
        if !is_built && published.live(table).is_none() && selected.errors.is_empty() {
            let error =
                Error::usage(format!("`{table}` has never been built, and this selection leaves it out"));
            return Err(error.hint(format!("build it first: `tablemill run {table}`")).at(location));
        }
    }
    Ok(selected)
}

/// The published tables whose steps no longer exist.
pub(crate) fn retired(graph: &Graph, published: &Snapshot, selection: &Selection) -> Vec<TableName> {
    // While a file is broken, its tables only seem to be gone.
    let complete = selection.is_everything() && graph.problems().is_empty();
    published.live_tables().filter(|table| complete && graph.producer(table).is_none()).cloned().collect()
}

/// The steps that `--full-refresh` applies to, and those that it would have to be told by name.
pub(crate) fn refreshed(
    graph: &Graph,
    selected: &Selected,
    options: &RunOptions,
) -> (BTreeSet<usize>, Option<String>) {
    let asked = selected.steps.iter().filter(|step| {
        options.full_refresh
            || options.truncate.as_ref().is_some_and(|table| graph.steps()[**step].produces(table))
    });
    let asked = asked.filter(|step| !matches!(graph.steps()[**step].body, tablemill_model::Body::Saved));
    let (refreshed, spared): (BTreeSet<usize>, _) =
        asked.partition(|step| !graph.steps()[**step].accumulates() || selected.named.contains(step));
    let names = listed(spared.iter().map(|&step| graph.steps()[step].name()));
    let note = format!(
        "not refreshed, since their rows cannot be built again: {names}; name a table to start it afresh"
    );
    (refreshed, (!spared.is_empty()).then_some(note))
}

pub(crate) fn build_all(
    context: &Context,
    graph: &Graph,
    published: &Snapshot,
    selected: &Selected,
    options: &RunOptions,
) -> Vec<Finished> {
    let (refreshed, note) = refreshed(graph, selected, options);
    note.into_iter().for_each(|note| context.emit(Event::Note(&note)));
    context.emit(Event::Selected(selected.steps.len()));
    let mut run = Run {
        context,
        graph,
        published,
        scheduler: Scheduler::new(graph, &selected.held, context.jobs, context.memory),
        refreshed,
        forced: if options.force { selected.named.clone() } else { BTreeSet::new() },
        named: &selected.named,
        options,
        started: jiff::Timestamp::now(),
        finished: graph.steps().iter().map(|_| OnceLock::new()).collect(),
    };
    let began = Instant::now();
    let finish = |step: usize, mut finished: Finished| {
        finished.report.start_seconds = (began.elapsed().as_secs_f64() - finished.report.seconds).max(0.0);
        if selected.steps.contains(&step) || !selected.broken.contains(&step) {
            context.emit(Event::Finished(&finished.report));
        }
        let _ = run.finished[step].set(finished);
    };
    for &step in &selected.broken {
        finish(
            step,
            Finished::blocked(
                &graph.steps()[step],
                "the project has errors that keep it from running".into(),
            ),
        );
    }
    let build = |step: usize| {
        let finished = crate::guarded(|| {
            Ok(match &context.gate {
                Some(gate) => gate.build(&run, step),
                None => crate::build::build(&run, step),
            })
        });
        finished.unwrap_or_else(|error| Finished::failed(&graph.steps()[step], error, Vec::new()))
    };
    run.scheduler.run(selected.steps.iter().copied(), &|step| finish(step, build(step)));
    let reported = |step: &usize| selected.steps.contains(step) || !selected.broken.contains(step);
    graph.order().into_iter().filter(reported).filter_map(|step| run.finished[step].take()).collect()
}

fn summary(report: &RunReport) -> String {
    let changed: Vec<_> = report.steps.iter().filter(|step| step.changed).map(|step| &step.name).collect();
    match changed.len() {
        0 => "no new rows".to_owned(),
        1..=3 => tablemill_model::text::joined(changed, ", "),
        count => counted(count as u64, "step"),
    }
}

impl Finished {
    /// An outcome with nothing to publish.
    pub fn unchanged(report: StepReport) -> Self {
        Self { report, build: None, is_overdue: false }
    }

    pub fn blocked(step: &tablemill_model::Step, reason: String) -> Self {
        Self::unchanged(StepReport { reasons: vec![reason], ..StepReport::of(step, Status::Blocked) })
    }

    pub fn failed(step: &tablemill_model::Step, error: Error, reasons: Vec<String>) -> Self {
        if error.kind == Kind::Interrupted {
            return Self::blocked(step, error.message.clone());
        }
        let error = Some(tablemill_connect::mask::error(error).at(&step.origin));
        Self::unchanged(StepReport { error, reasons, ..StepReport::of(step, Status::Failed) })
    }
}
