//! What a run tells: events as it goes, and a report at its end.

use serde::{Deserialize, Serialize};
use tablemill_model::{Error, TableName};

use crate::DeliveryReport;

pub enum Event<'a> {
    /// Something that the user should know, about no one step.
    Note(&'a str),
    /// The run is about this many steps.
    Selected(usize),
    Started(&'a TableName),
    /// A line of output from a step, or from a file that is being imported.
    Printed {
        source: &'a str,
        text: &'a str,
    },
    Finished(&'a StepReport),
    /// A delivery has arrived, or failed.
    Delivered(&'a DeliveryReport),
}

pub trait Reporter: Send + Sync {
    fn event(&self, event: Event<'_>);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Built,
    /// Built from new rows or new files alone.
    Incremental,
    Unchanged,
    Failed,
    /// Not run, because a step that it needs failed or the run was interrupted.
    Blocked,
}

impl Status {
    pub fn succeeded(self) -> bool {
        !matches!(self, Status::Failed | Status::Blocked)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepReport {
    pub name: TableName,
    pub status: Status,
    /// In the step's first table, once the step is done.
    pub rows: Option<u64>,
    pub seconds: f64,
    /// How long after the run's first step it began.
    #[serde(default)]
    pub start_seconds: f64,
    pub outputs: Vec<TableName>,
    /// Why it ran, or why it was blocked.
    pub reasons: Vec<String>,
    /// Whether any of its tables has a new version.
    pub changed: bool,
    /// Whether a result from an earlier run saved running it.
    pub reused: bool,
    pub warnings: Vec<Error>,
    pub error: Option<Error>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    #[default]
    Succeeded,
    Failed,
    /// The call or the project was wrong.
    Invalid,
    Interrupted,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunReport {
    pub commit: Option<String>,
    /// Each after the steps that it needs.
    pub steps: Vec<StepReport>,
    pub status: RunStatus,
    pub run: Option<String>,
    pub seconds: f64,
    /// The tables whose steps no longer exist.
    pub retired: Vec<TableName>,
    /// Those that were tried, and those that are still owed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deliveries: Vec<DeliveryReport>,
    /// Errors that belong to no one step.
    pub errors: Vec<Error>,
}

impl RunReport {
    pub fn of_error(error: Error) -> Self {
        let mut report = Self::default();
        report.add_error(error);
        report
    }

    pub(crate) fn add_error(&mut self, error: Error) {
        use tablemill_model::Kind;
        self.status = match error.kind {
            Kind::Usage | Kind::Project => RunStatus::Invalid,
            Kind::Interrupted => RunStatus::Interrupted,
            _ => RunStatus::Failed,
        };
        self.errors.extend(tablemill_connect::mask::error(error).into_list());
    }

    /// Every error: of steps, of deliveries, and of the run itself.
    pub fn all_errors(&self) -> impl Iterator<Item = &Error> {
        let deliveries = self.deliveries.iter().filter_map(|delivery| delivery.error.as_ref());
        self.steps.iter().filter_map(|step| step.error.as_ref()).chain(deliveries).chain(&self.errors)
    }

    pub fn count(&self, status: Status) -> usize {
        self.steps.iter().filter(|step| step.status == status).count()
    }
}

impl StepReport {
    pub(crate) fn of(step: &tablemill_model::Step, status: Status) -> Self {
        Self {
            name: step.name().clone(),
            status,
            rows: None,
            seconds: 0.0,
            start_seconds: 0.0,
            outputs: step.tables().cloned().collect(),
            reasons: Vec::new(),
            changed: false,
            reused: false,
            warnings: Vec::new(),
            error: None,
        }
    }
}
