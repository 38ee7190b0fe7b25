//! One step: where its code is, what it takes, how its checks stand, what it drew, and its latest runs.

use std::time::UNIX_EPOCH;

use serde::Serialize;
use tablemill_model::{
    Blob, Body, Check, Error, Fact, Form, Graph, Kind, Location, Result, Selection, Step, TableName,
};
use tablemill_project::dialects::workbook;
use tablemill_store::Snapshot;

use crate::attempts::Attempt;
use crate::context::Context;
use crate::facts::{Versions, published_build};
use crate::plan::plan;
use crate::{Action, RunOptions, Workspace, checks};

#[derive(Debug, Serialize)]
pub struct StepDetail {
    pub name: TableName,
    pub origin: Location,
    /// The line before the next step in the same file, if there is one.
    pub last_line: Option<usize>,
    /// The SQL as DuckDB gets it, with templates filled in.
    pub query: Option<String>,
    pub inputs: Vec<InputDetail>,
    /// Whether the settings choose its inputs' types, as for a workbook node. Otherwise its code does.
    pub types_are_settings: bool,
    pub checks: Vec<CheckDetail>,
    /// The names of the images that it drew for its published tables.
    pub plots: Vec<String>,
    /// The latest first.
    pub attempts: Vec<Attempt>,
}

#[derive(Debug, Serialize)]
pub struct InputDetail {
    pub parameter: Option<String>,
    pub table: TableName,
    /// Empty for the current version, or such as `@NEW`.
    pub at: String,
    /// As it is handed over.
    pub form: Form,
    pub choices: Vec<Choice>,
}

#[derive(Debug, Serialize)]
pub struct Choice {
    /// As the code or the settings spell it.
    pub name: &'static str,
    pub form: Form,
}

#[derive(Debug, Serialize)]
pub struct CheckDetail {
    pub text: String,
    pub table: TableName,
    pub warns: bool,
    /// `passed`, `failed`, or `pending` if it has not run as it is now written.
    pub status: &'static str,
    /// With some of the failing rows.
    pub failure: Option<Error>,
}

impl Workspace {
    /// The step that builds `table`.
    pub fn step_detail(&self, table: &TableName) -> Result<StepDetail> {
        let (context, published) = (Context::for_reading(self)?, self.snapshot(None)?);
        let graph = context.load_project(&published)?;
        let step = producer(&graph, table)?;
        let later = graph.steps().iter().map(|other| &other.origin);
        let later = later.filter(|other| other.file == step.origin.file && other.line > step.origin.line);
        let attempts = self.attempts(step.name())?;
        Ok(StepDetail {
            name: step.name().clone(),
            origin: step.origin.clone(),
            last_line: later.filter_map(|other| other.line).min().map(|line| line - 1),
            query: if let Body::Query(query) = &step.body { Some(query.text.clone()) } else { None },
            inputs: self.inputs_of(step, &published)?,
            types_are_settings: workbook::input_types(step).is_some(),
            checks: checks_of(&context, &graph, step, &published, attempts.first())?,
            plots: self.plots(&published, step.name())?.into_iter().map(|plot| plot.name).collect(),
            attempts,
        })
    }

    fn inputs_of(&self, step: &Step, published: &Snapshot) -> Result<Vec<InputDetail>> {
        let choices = workbook::input_types(step).unwrap_or(match step.language() {
            "python" => &Form::ANNOTATIONS,
            "r" => &Form::IN_R,
            _ => &[],
        });
        let detail = |input: &tablemill_model::Input| {
            let version = published.live(&input.table).map(|entry| self.store.version(&entry.version));
            let contents = version.transpose()?.map(|version| version.contents).unwrap_or_default();
            Ok(InputDetail {
                parameter: input.alias.clone(),
                table: input.table.clone(),
                at: input.at.to_string(),
                form: input.form.resolve(&contents),
                choices: choices.iter().map(|&(name, form)| Choice { name, form }).collect(),
            })
        };
        step.inputs.iter().map(detail).collect()
    }

    fn plots(&self, published: &Snapshot, table: &TableName) -> Result<Vec<Blob>> {
        let id = published.entries.get(table).and_then(|entry| entry.build.plots.as_ref());
        let version = id.map(|id| self.store.find_version(id)).transpose()?.flatten();
        Ok(version.map(|version| version.contents.blobs).unwrap_or_default())
    }

    /// The bytes of one of [`StepDetail::plots`].
    pub fn plot(&self, table: &TableName, name: &str) -> Result<Vec<u8>> {
        let _reading = self.store.lock_for_reading()?;
        let plot = self.plots(&self.snapshot(None)?, table)?.into_iter().find(|plot| plot.name == name);
        let plot = plot.ok_or_else(|| Error::usage(format!("`{table}` has no plot `{name}`")))?;
        self.store.open_blobs(std::slice::from_ref(&plot))?;
        Ok(fs_err::read(self.store.path(&plot.path))?)
    }
}

fn producer<'a>(graph: &'a Graph, table: &TableName) -> Result<&'a Step> {
    if let Some(step) = graph.producer(table) {
        return Ok(&graph.steps()[step]);
    }
    Error::all(graph.problems_of(table).cloned())?;
    Err(graph.unknown_table(table).of_kind(Kind::Usage))
}

/// Each check as the last attempt left it, if checks failed that; otherwise as it is published.
fn checks_of(
    context: &Context,
    graph: &Graph,
    step: &Step,
    published: &Snapshot,
    last: Option<&Attempt>,
) -> Result<Vec<CheckDetail>> {
    if step.checks().next().is_none() {
        return Ok(Vec::new());
    }
    let facts = context.declared_facts(step, &Versions { published, staged: &|_| None })?;
    let build = published_build(step, published)
        .filter(|build| build.recipe.declared.get(&Fact::Checks) == facts.get(&Fact::Checks));
    let mut failed = last.filter(|attempt| attempt.report.error.is_some());
    if failed.is_some() {
        let selection = Selection { tables: vec![step.name().to_string()], ..Selection::default() };
        let plan = plan(context, graph, published, &RunOptions { selection, ..RunOptions::default() })?;
        let is_fresh = plan.steps.iter().any(|own| own.name == *step.name() && own.action == Action::Skip);
        failed.take_if(|attempt| !attempt.still_fails(is_fresh));
    }
    let errors =
        failed.and_then(|attempt| attempt.report.error.clone()).map(Error::into_list).unwrap_or_default();
    // Checks fail all together, so those that the error leaves out have passed, unless they were written since.
    let reached_outputs = errors.iter().any(|error| error.kind == Kind::Check)
        && step.checks().all(|check| check.input().is_none());
    let began = failed
        .filter(|_| reached_outputs)
        .and_then(|attempt| attempt.started.parse::<jiff::Timestamp>().ok());
    let was_tried = |check: &Check| {
        let file = context.workspace.config.root.join(&check.location.file);
        let written = file.metadata().and_then(|file| file.modified()).ok();
        !check.warns
            && began
                .zip(written)
                .is_some_and(|(began, written)| written <= UNIX_EPOCH + began.as_duration().unsigned_abs())
    };
    let failures: Vec<_> = errors.iter().chain(build.iter().flat_map(|build| &build.warnings)).collect();
    let each = step.outputs.iter().flat_map(|output| output.checks.iter().map(move |check| (output, check)));
    let detail = each.map(|(output, check)| {
        let table = check.input().unwrap_or(&output.table);
        let subject = checks::subject(check, table);
        let failure = failures.iter().find(|failure| failure.message.contains(&subject)).copied().cloned();
        let status = match failure {
            Some(_) => "failed",
            None if build.is_some() || was_tried(check) => "passed",
            None => "pending",
        };
        CheckDetail { text: check.text.clone(), table: table.clone(), warns: check.warns, status, failure }
    });
    Ok(detail.collect())
}
