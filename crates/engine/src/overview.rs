//! The whole graph at once, for those who draw it.

use serde::Serialize;
use tablemill_model::external::Locator;
use tablemill_model::{Error, Form, Location, Result, Shape, TableName};

use crate::context::Context;
use crate::describe::{TableSummary, summary};
use crate::{RunOptions, Workspace};

#[derive(Debug, Serialize)]
pub struct Overview {
    pub commit: Option<String>,
    /// Each after the steps that it needs.
    pub steps: Vec<StepOverview>,
    pub errors: Vec<Error>,
}

#[derive(Debug, Serialize)]
pub struct StepOverview {
    /// Of its first table.
    #[serde(flatten)]
    summary: TableSummary,
    collection: Option<String>,
    origin: Location,
    /// Every table that it reads or checks against.
    needs: Vec<TableName>,
    inputs: Vec<InputOverview>,
    outputs: Vec<TableName>,
    targets: Vec<Locator>,
    /// The tables whose commits start it; `None` if it starts whenever it is stale.
    trigger: Option<Vec<TableName>>,
    cron: Option<String>,
    /// Its last attempt, if that failed.
    failure: Option<Failure>,
    /// How many checks warned of its published tables.
    warnings: usize,
    shape: Option<Shape>,
    /// Whether a run builds on the rows that it has, so that running it twice may differ from running it once.
    accumulates: bool,
    /// Whether it accumulates rows from an `@NEW` input, so that it can stop until `on_rewrite` says what to do.
    appends_new_rows: bool,
}

#[derive(Debug, Serialize)]
struct Failure {
    run: String,
    message: String,
}

#[derive(Debug, Serialize)]
struct InputOverview {
    parameter: Option<String>,
    table: TableName,
    form: Form,
}

impl Workspace {
    pub fn overview(&self) -> Result<Overview> {
        let (context, published) = (Context::for_reading(self)?, self.snapshot(None)?);
        let graph = context.load_project(&published)?;
        let plan = crate::plan::plan(&context, &graph, &published, &RunOptions::default())?;
        let planned: std::collections::HashMap<_, _> =
            plan.steps.iter().map(|step| (&step.name, step)).collect();
        let mut failures = self.failures()?;
        let steps = graph.order().into_iter().map(|index| {
            let step = &graph.steps()[index];
            let planned = planned.get(step.name()).copied();
            let declared = || step.needs().map(|(table, _)| table.clone()).collect();
            let inputs = step.inputs.iter().map(|input| InputOverview {
                parameter: input.alias.clone(),
                table: input.table.clone(),
                form: input.form,
            });
            let targets = step.outputs.iter().flat_map(|output| &output.deliver);
            let (summary, entry) =
                (summary(step.name(), planned, &graph, &published), published.live(step.name()));
            let failure =
                failures.remove(step.name()).filter(|attempt| attempt.still_fails(summary.state == "fresh"));
            // Only what has no rows can be anything but a table, so most versions need not be read.
            let shape = entry.map(|entry| match entry.rows {
                0 => self.store.version(&entry.version).map(|version| version.shape),
                _ => Ok(Shape::Table),
            });
            Ok(StepOverview {
                summary,
                failure: failure.and_then(|attempt| {
                    Some(Failure { run: attempt.run, message: attempt.report.error?.message.clone() })
                }),
                warnings: entry.map_or(0, |entry| entry.build.warnings.len()),
                shape: shape.transpose()?,
                accumulates: step.accumulates(),
                appends_new_rows: step.collects_new_rows() && step.followed().next().is_some(),
                collection: step.name().collection().map(str::to_owned),
                origin: step.origin.clone(),
                needs: planned.map_or_else(declared, |planned| planned.inputs.clone()),
                inputs: inputs.collect(),
                outputs: step.tables().cloned().collect(),
                targets: targets.map(|target| target.locator.clone()).collect(),
                trigger: (!step.starts_when_stale())
                    .then(|| step.trigger_tables().into_iter().cloned().collect()),
                cron: step.trigger.cron.as_ref().map(|cron| cron.text.clone()),
            })
        });
        Ok(Overview {
            commit: published.commit.clone(),
            steps: steps.collect::<Result<_>>()?,
            errors: plan.errors.clone(),
        })
    }
}
