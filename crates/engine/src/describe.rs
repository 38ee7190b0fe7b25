//! Tables and runs, as `ls`, `show` and `log` tell of them.

use serde::Serialize;
use tablemill_model::{Error, Graph, Location, Result, Sample, Selection, Shape, TableName};
use tablemill_store::{LogLine, RunRecord, Snapshot, TableVersion};

use crate::context::Context;
use crate::plan::{PlannedStep, plan};
use crate::{Event, RunOptions, RunReport, Workspace};

#[derive(Clone, Debug, Serialize)]
pub struct TableSummary {
    pub name: TableName,
    /// `fresh`, `stale`, `new` (never built), `broken`, or `retired`.
    pub state: &'static str,
    /// Why it is stale.
    pub reasons: Vec<String>,
    pub language: Option<&'static str>,
    pub rows: Option<u64>,
    pub bytes: Option<u64>,
    /// When its present version was published.
    pub updated: Option<String>,
}

/// A row of `ls`.
#[derive(Clone, Debug, Serialize)]
pub struct ListedTable {
    #[serde(flatten)]
    pub summary: TableSummary,
    /// Those of its published build.
    pub warnings: Vec<Error>,
}

#[derive(Clone, Debug, Serialize, serde::Deserialize)]
pub struct ColumnDetail {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
}

impl ColumnDetail {
    pub(crate) fn of(column: &tablemill_model::Column) -> Self {
        Self { name: column.name.clone(), kind: column.kind.to_string() }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct TableDetail {
    #[serde(flatten)]
    pub summary: TableSummary,
    pub shape: Option<Shape>,
    pub origin: Option<Location>,
    pub inputs: Vec<TableName>,
    pub readers: Vec<TableName>,
    pub write: Option<&'static str>,
    pub checks: Vec<String>,
    pub warnings: Vec<Error>,
    pub columns: Vec<ColumnDetail>,
    /// The files of its present version.
    pub files: Vec<String>,
    /// The latest first.
    pub versions: Vec<TableVersion>,
    /// The image files that its step drew when it last ran.
    pub plots: Vec<String>,
    /// The names of the files that it holds, where it holds files as they are.
    pub file_names: Vec<String>,
    pub sample: Option<Sample>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RunSummary {
    pub run: String,
    pub branch: String,
    pub started: String,
    /// As in the report; or `running`, or `killed`.
    pub status: String,
    pub commit: Option<String>,
    pub seconds: Option<f64>,
    /// The steps that had anything to do.
    pub steps: Vec<crate::StepReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deliveries: Vec<crate::DeliveryReport>,
    pub errors: Vec<Error>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RunDetail {
    #[serde(flatten)]
    pub summary: RunSummary,
    pub changes: Vec<TableVersion>,
    pub log: Vec<LogLine>,
}

impl Workspace {
    /// The project's tables, built or not, and with `retired` also those whose steps are gone.
    pub fn tables(&self, at: Option<&str>, retired: bool) -> Result<Vec<ListedTable>> {
        let context = Context::for_reading(self)?;
        let published = self.snapshot(at)?;
        let graph = context.load_project(&published)?;
        let plan = plan(&context, &graph, &published, &RunOptions::default())?;
        if !plan.errors.is_empty() {
            context.emit(Event::Note("the project has errors; `tablemill plan` shows them"));
        }
        let steps: std::collections::HashMap<_, _> =
            plan.steps.iter().flat_map(|step| step.outputs.iter().map(move |table| (table, step))).collect();
        let stored =
            published.entries.iter().filter(|(_, entry)| retired || !entry.retired).map(|(table, _)| table);
        let names: std::collections::BTreeSet<&TableName> = graph.tables().chain(stored).collect();
        let listed = |table| ListedTable {
            summary: summary(table, steps.get(table).copied(), &graph, &published),
            warnings: published
                .entries
                .get(table)
                .map(|entry| entry.build.warnings.clone())
                .unwrap_or_default(),
        };
        Ok(names.into_iter().map(listed).collect())
    }

    pub fn table(&self, table: &TableName, at: Option<&str>, rows: u64) -> Result<TableDetail> {
        let _reading = self.store.lock_for_reading()?;
        let context = Context::for_reading(self)?;
        let published = self.snapshot(at)?;
        let graph = context.load_project(&published)?;
        let (producer, entry) = (graph.producer(table), published.entries.get(table));
        if producer.is_none() && entry.is_none() {
            return Err(graph.unknown_table(table).of_kind(tablemill_model::Kind::Usage));
        }
        let selection = Selection { tables: vec![table.to_string()], ..Selection::default() };
        let plan = producer
            .map(|_| plan(&context, &graph, &published, &RunOptions { selection, ..RunOptions::default() }))
            .transpose()?;
        let planned = plan.iter().flat_map(|plan| &plan.steps).find(|step| step.outputs.contains(table));
        let output = producer
            .and_then(|step| graph.steps()[step].outputs.iter().find(|output| output.table == *table));
        let version = entry.map(|entry| self.store.version(&entry.version)).transpose()?;
        let sample =
            version.as_ref().filter(|version| version.shape == Shape::Table && rows > 0).map(|version| {
                Ok::<_, Error>(
                    context
                        .session(&self.limit)?
                        .sample(&format!("{} limit {rows}", context.rows_of(version)?))?,
                )
            });
        let plots = entry
            .and_then(|entry| entry.build.plots.as_ref())
            .map(|id| self.store.find_version(id))
            .transpose()?
            .flatten();
        let columns = version.iter().flat_map(|version| version.schema.iter());
        let readers = graph.steps().iter().filter(|step| step.needs().any(|(needed, _)| needed == table));
        Ok(TableDetail {
            summary: summary(output.map_or(table, |output| &output.table), planned, &graph, &published),
            shape: version.as_ref().map(|version| version.shape),
            origin: producer.map(|step| graph.steps()[step].origin.clone()),
            inputs: planned.map(|step| step.inputs.clone()).unwrap_or_default(),
            readers: readers.map(|step| step.name().clone()).collect(),
            write: output.map(|output| output.write.strategy.name()),
            checks: output.iter().flat_map(|output| &output.checks).map(|check| check.text.clone()).collect(),
            warnings: entry.map(|entry| entry.build.warnings.clone()).unwrap_or_default(),
            columns: columns.map(ColumnDetail::of).collect(),
            files: version
                .iter()
                .flat_map(|version| version.paths())
                .map(|path| self.store.path(path).display().to_string())
                .collect(),
            versions: entry.map(|entry| self.store.history(entry, 5)).transpose()?.unwrap_or_default(),
            sample: sample.transpose()?,
            plots: plots
                .iter()
                .flat_map(|plots| plots.paths())
                .map(|path| self.store.path(path).display().to_string())
                .collect(),
            file_names: version
                .iter()
                .flat_map(|version| &version.blobs)
                .map(|blob| blob.name.clone())
                .collect(),
        })
    }

    /// Up to `limit` versions of a table, the latest first; `None` if it has never been built.
    pub fn history(
        &self,
        table: &TableName,
        at: Option<&str>,
        limit: u32,
    ) -> Result<Option<Vec<TableVersion>>> {
        self.snapshot(at)?.entries.get(table).map(|entry| self.store.history(entry, limit)).transpose()
    }

    /// The latest first.
    pub fn runs(&self, limit: u32) -> Result<Vec<RunDetail>> {
        self.store.runs(limit)?.into_iter().map(|record| self.detail_of(record)).collect()
    }

    /// Like [`Workspace::runs`], without their logs and changes.
    pub fn run_summaries(&self, limit: u32) -> Result<Vec<RunSummary>> {
        self.store.runs(limit)?.into_iter().map(|record| self.run_summary(record)).collect()
    }

    /// The run with this id, or the one that made this commit. Either may be cut short.
    pub fn run_detail(&self, id: &str) -> Result<Option<RunDetail>> {
        self.store.find_run(id)?.map(|record| self.detail_of(record)).transpose()
    }

    fn detail_of(&self, record: RunRecord) -> Result<RunDetail> {
        let summary = self.run_summary(record)?;
        let changes =
            summary.commit.as_ref().map(|commit| self.store.changes(commit)).transpose()?.unwrap_or_default();
        Ok(RunDetail { log: self.store.log(&summary.run)?, changes, summary })
    }

    pub(crate) fn run_summary(&self, record: RunRecord) -> Result<RunSummary> {
        let status = match &record.report {
            Some(report) => report["status"].as_str().unwrap_or_default(),
            None if self.store.is_being_written()
                && self.store.runs(1)?.iter().any(|last| last.id == record.id) =>
            {
                "running"
            }
            None => "killed",
        };
        let status = status.to_owned();
        let report: Option<RunReport> = record.report.map(serde_json::from_value).transpose()?;
        let seconds = report.as_ref().map(|report| report.seconds);
        let RunReport { steps, deliveries, errors, .. } = report.unwrap_or_default();
        Ok(RunSummary {
            run: record.id,
            branch: record.branch,
            started: record.started,
            status,
            commit: record.commit,
            seconds,
            steps,
            deliveries,
            errors,
        })
    }
}

pub(crate) fn summary(
    table: &TableName,
    planned: Option<&PlannedStep>,
    graph: &Graph,
    published: &Snapshot,
) -> TableSummary {
    let entry = published.entries.get(table);
    let state = match planned {
        Some(_) if entry.is_none() => "new",
        Some(step) if !step.is_stale => "fresh",
        Some(_) => "stale",
        None if graph.producer(table).is_some() => "broken",
        None if entry.is_some_and(|entry| entry.retired) || graph.problems().is_empty() => "retired",
        None => "broken",
    };
    TableSummary {
        name: table.clone(),
        state,
        reasons: planned.map(|step| step.reasons.clone()).unwrap_or_default(),
        language: graph.producer(table).map(|step| graph.steps()[step].language()),
        rows: entry.map(|entry| entry.rows),
        bytes: entry.map(|entry| entry.bytes),
        updated: entry.map(|entry| entry.time.clone()),
    }
}
