//! What a run would do, and why.

use std::collections::BTreeSet;

use serde::Serialize;
use tablemill_model::{Body, Error, Fact, Graph, Location, Reason, Result, Step, TableName, Verdict};
use tablemill_store::Snapshot;

use crate::context::Context;
use crate::facts::{Versions, published_build};
use crate::incremental::forecast::{Extent, Forecast};
use crate::run::{refreshed, select};
use crate::{RunOptions, Workspace};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Run,
    /// Its rows stand, and only its checks run.
    Check,
    Skip,
}

#[derive(Clone, Debug, Serialize)]
pub struct PlannedStep {
    pub name: TableName,
    pub action: Action,
    /// All of `reasons` in one line, or "up to date".
    pub reason: String,
    pub reasons: Vec<String>,
    /// False where nothing has changed, though a check that reads the clock may run.
    #[serde(skip)]
    pub is_stale: bool,
    /// For SQL on DuckDB that would replace its table: how much of it would be built.
    pub build: Option<Extent>,
    pub notes: Vec<String>,
    pub language: &'static str,
    pub origin: Location,
    /// Declared ones, and those that it asked for when it last ran.
    pub inputs: Vec<TableName>,
    pub outputs: Vec<TableName>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Plan {
    /// Each after the steps that it needs.
    pub steps: Vec<PlannedStep>,
    /// The tables whose steps no longer exist.
    pub retire: Vec<TableName>,
    pub notes: Vec<String>,
    /// What is wrong with the selected part of the project.
    pub errors: Vec<Error>,
}

impl Workspace {
    pub fn plan(&self, options: &RunOptions) -> Result<Plan> {
        let context = Context::for_reading(self)?;
        let published = self.branch_head(options.branch())?;
        let forecast = Forecast::new(&context, &published);
        plan_with(&context, &context.load_project(&published)?, &published, options, Some(forecast))
    }
}

/// A plan that says only what is stale, and so needs no DuckDB.
pub(crate) fn plan(
    context: &Context,
    graph: &Graph,
    published: &Snapshot,
    options: &RunOptions,
) -> Result<Plan> {
    plan_with(context, graph, published, options, None)
}

fn plan_with(
    context: &Context,
    graph: &Graph,
    published: &Snapshot,
    options: &RunOptions,
    mut forecast: Option<Forecast>,
) -> Result<Plan> {
    let selected = select(graph, published, &options.selection)?;
    let (refreshed, note) = refreshed(graph, &selected, options);
    let late = |step: usize| {
        published_build(&graph.steps()[step], published)
            .into_iter()
            .flat_map(|build| build.recipe.late_inputs())
    };
    let late_steps = |step: usize| late(step).filter_map(|table| graph.producer(table));
    let order = graph.order_from(selected.steps.iter().copied(), |step| {
        graph
            .upstream(step)
            .iter()
            .copied()
            .chain(late_steps(step))
            .filter(|step| !selected.held.contains(step))
            .collect()
    });

    let errors = selected.errors.into_iter().map(tablemill_connect::mask::error).collect();
    let mut plan = Plan { errors, notes: note.into_iter().collect(), ..Plan::default() };
    let mut stale = BTreeSet::new();
    for index in order.into_iter().filter(|step| !selected.broken.contains(step)) {
        let step = &graph.steps()[index];
        let mut inputs: Vec<TableName> =
            step.needs().map(|(table, _)| table).chain(late(index)).cloned().collect();
        let mut seen = BTreeSet::new();
        inputs.retain(|table| seen.insert(table.clone()));
        let (action, reasons) = match refreshed.contains(&index) {
            true => (Action::Run, vec![Reason::FullRefresh]),
            false => decide(context, step, published, inputs.iter().filter(|table| stale.contains(*table)))?,
        };
        if action == Action::Run {
            stale.extend(step.tables().cloned());
        }
        let notes = match action {
            Action::Run => risks(context, step, published, &reasons, selected.named.contains(&index)),
            Action::Check => waiting_code(step, &reasons).into_iter().collect(),
            Action::Skip => Vec::new(),
        };
        let (build, words) = match &mut forecast {
            Some(forecast) if action == Action::Run => forecast.of(step, &reasons)?.unzip(),
            _ => (None, None),
        };
        let is_stale = action != Action::Skip && reasons != [Reason::ClockCheck];
        let mut reasons = reasons
            .iter()
            .map(|reason| describe(context, step, published, reason))
            .collect::<Result<Vec<_>>>()?;
        reasons.extend(words.flatten());
        plan.steps.push(PlannedStep {
            name: step.name().clone(),
            action,
            reason: if reasons.is_empty() { "up to date".to_owned() } else { reasons.join("; ") },
            reasons,
            is_stale,
            build,
            notes,
            language: step.language(),
            origin: step.origin.clone(),
            inputs,
            outputs: step.tables().cloned().collect(),
        });
    }
    let owed =
        context.store.owed()?.iter().filter(|owed| owed.env == context.workspace.config.env).count() as u64;
    plan.notes.extend(
        (owed > 0).then(|| format!("still to deliver: {}", tablemill_model::text::counted(owed, "version"))),
    );
    plan.retire = crate::run::retired(graph, published, &options.selection);
    Ok(plan)
}

fn decide<'a>(
    context: &Context,
    step: &Step,
    published: &Snapshot,
    stale_inputs: impl Iterator<Item = &'a TableName>,
) -> Result<(Action, Vec<Reason>)> {
    let versions = Versions { published, staged: &|_| None };
    let recipe = published_build(step, published).map(|build| &build.recipe);
    let declared = context.declared_facts(step, &versions)?;
    let verdict =
        context.verdict(step, &declared, published, |fact| context.observed_value(fact, &versions))?;
    let mut reasons = verdict.reasons().to_vec();
    let mut action = match verdict {
        Verdict::Fresh if published.live(step.name()).is_some() => Action::Skip,
        Verdict::Fresh | Verdict::Recheck(_) => Action::Check,
        Verdict::Run(_) => Action::Run,
    };
    for table in stale_inputs.filter(|_| recipe.is_some()) {
        let only_checked = declared.contains_key(&Fact::Checked(table.clone()))
            && !step.inputs.iter().any(|input| input.table == *table);
        action = if only_checked && action != Action::Run { Action::Check } else { Action::Run };
        reasons.push(Reason::Upstream(table.clone()));
    }
    Ok((action, reasons))
}

fn describe(context: &Context, step: &Step, published: &Snapshot, reason: &Reason) -> Result<String> {
    match (reason, &step.body, published_build(step, published)) {
        (Reason::Changed { fact: Fact::Data, .. }, Body::Source(source), Some(build)) => {
            let changes =
                crate::execute::describe_changes(context, source, context.store.state(build)?.as_deref())?;
            Ok(if changes.is_empty() { reason.to_string() } else { changes })
        }
        (Reason::Changed { fact: Fact::Data, to: Some(to), .. }, Body::External(source), _) => {
            Ok(crate::execute::external::describe_change(source, to))
        }
        _ => Ok(reason.to_string()),
    }
}

/// What would keep the step from running, or make it repeat rows, as far as can be told beforehand.
fn risks(
    context: &Context,
    step: &Step,
    published: &Snapshot,
    reasons: &[Reason],
    is_named: bool,
) -> Vec<String> {
    let mut notes = rereads(step, reasons);
    let refusal = || {
        context.protect_accumulated_rows(step, reasons, published)?;
        context.repeat_error(step, reasons, published)?.map_or(Ok(()), Err)
    };
    if !(is_named && reasons.contains(&Reason::FullRefresh))
        && let Err(error) = refusal()
    {
        notes.push(format!(
            "it would fail: {}; {}",
            error.message,
            error.hint.as_deref().unwrap_or_default()
        ));
    }
    notes
}

/// Says that a change of code will not show in the table yet.
fn waiting_code(step: &Step, reasons: &[Reason]) -> Option<String> {
    (step.adds_to_itself() && reasons.iter().any(Reason::is_a_change)).then(|| {
        "it adds to its table, so the change applies to the rows that it adds from now on".to_owned()
    })
}

/// Warns that an append will be given rows that it has appended from before.
fn rereads(step: &Step, reasons: &[Reason]) -> Vec<String> {
    let starts_empty =
        reasons.iter().any(|reason| matches!(reason, Reason::NeverBuilt | Reason::FullRefresh));
    let appends = step.appends();
    let reads_new = step.followed().next().is_some();
    let whole = step
        .inputs
        .iter()
        .filter(|input| appends && !starts_empty && !reads_new && !step.produces(&input.table));
    let note = |table: &TableName| {
        format!(
            "it appends, and reads all of `{table}` again, rows that it has read before included; `{table}@NEW` gives only added rows"
        )
    };
    whole.map(|input| note(&input.table)).collect()
}
