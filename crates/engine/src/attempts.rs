//! What the records of runs on `main` say about one step, or one table.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tablemill_model::{Reason, Result, TableName};
use tablemill_store::{MAIN, Owed};

use crate::context::Context;
use crate::{DeliveryReport, DeliveryStatus, RunSummary, Status, StepReport, Workspace};

/// How many runs are read for one answer.
const RUNS: u32 = 50;

/// A report, with the run that it is from.
#[derive(Clone, Debug, Serialize)]
pub struct InRun<T> {
    pub run: String,
    pub started: String,
    #[serde(flatten)]
    pub report: T,
}

pub type Attempt = InRun<StepReport>;

impl Attempt {
    /// Whether its failure is still true of the step. A change that is taken back leaves the step fresh, and
    /// no run comes to say so.
    pub(crate) fn still_fails(&self, is_fresh: bool) -> bool {
        self.report.error.is_some() && (!is_fresh || self.report.reasons == [Reason::Asked.to_string()])
    }
}

#[derive(Debug, Serialize)]
pub struct TableDeliveries {
    pub targets: Vec<String>,
    pub owed: Vec<Owed>,
    /// The latest first.
    pub tried: Vec<InRun<DeliveryReport>>,
}

impl Workspace {
    /// Some reports of each of the latest runs that have a text in a field; the latest first.
    fn reports_with<T>(
        &self,
        field: (&str, &str),
        reports: impl Fn(RunSummary) -> Vec<T>,
    ) -> Result<Vec<InRun<T>>> {
        let mut found = Vec::new();
        for run in self.store.runs_with(MAIN, field, RUNS)? {
            let Some(record) = self.store.find_run(&run)? else { continue };
            let started = record.started.clone();
            let own = reports(self.run_summary(record)?).into_iter();
            found.extend(own.map(|report| InRun { run: run.clone(), started: started.clone(), report }));
        }
        Ok(found)
    }

    /// The latest first.
    pub(crate) fn attempts(&self, step: &TableName) -> Result<Vec<Attempt>> {
        let own = |run: RunSummary| run.steps.into_iter().filter(|report| report.name == *step).collect();
        self.reports_with(("name", step.as_str()), own)
    }

    /// The steps that failed when a run last came to them.
    pub(crate) fn failures(&self) -> Result<BTreeMap<TableName, Attempt>> {
        let failed =
            |run: RunSummary| run.steps.into_iter().filter(|step| step.status == Status::Failed).collect();
        let (mut failures, mut seen) = (BTreeMap::new(), BTreeSet::new());
        for attempt in self.reports_with(("status", "failed"), failed)? {
            let name = attempt.report.name.clone();
            if seen.insert(name.clone())
                && self.store.runs_with(MAIN, ("name", name.as_str()), 1)? == [&*attempt.run]
            {
                failures.insert(name, attempt);
            }
        }
        Ok(failures)
    }

    pub fn table_deliveries(&self, table: &TableName) -> Result<TableDeliveries> {
        let published = self.snapshot(None)?;
        let graph = Context::for_reading(self)?.load_project(&published)?;
        if graph.producer(table).is_none() && !published.entries.contains_key(table) {
            self.published(&published, table)?;
        }
        let outputs =
            graph.steps().iter().flat_map(|step| &step.outputs).filter(|output| output.table == *table);
        let targets = outputs.flat_map(|output| &output.deliver).map(|target| target.locator.to_string());
        let was_tried =
            |sent: &DeliveryReport| sent.table == *table && sent.status != DeliveryStatus::Waiting;
        let tried = |run: RunSummary| run.deliveries.into_iter().filter(was_tried).collect();
        Ok(TableDeliveries {
            targets: targets.collect(),
            owed: self.store.owed()?.into_iter().filter(|owed| owed.table == *table).collect(),
            tried: self.reports_with(("table", table.as_str()), tried)?,
        })
    }
}
