//! `verify`: checks the catalog, every data file and every target, and repairs what safely can be.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;
use tablemill_duck::relation::scan;
use tablemill_model::{Error, Graph, Result, Selection, TableName};
use tablemill_store::{BadFile, Impact};

use crate::context::Context;
use crate::outside::{check_targets, send_again};
use crate::{RunOptions, Workspace};

#[derive(Debug, Default, Serialize)]
pub struct Verification {
    /// Whether no problem is left open.
    pub ok: bool,
    pub files: usize,
    pub bytes: u64,
    pub targets: usize,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    /// `catalog`, `file`, `project` or `target`.
    pub kind: &'static str,
    /// The published tables that it affects.
    pub tables: Vec<TableName>,
    pub outcome: Outcome,
    pub error: Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Open,
    Repaired,
    /// It needs no repair: a delivery that has not been tried yet, or a loss in history that is settled.
    Noted,
}

impl Problem {
    fn open(kind: &'static str, error: Error) -> Self {
        Self { kind, tables: Vec::new(), outcome: Outcome::Open, error }
    }
}

impl Workspace {
    pub fn verify(&self, repair: bool) -> Result<Verification> {
        if repair {
            drop(self.take_turn()?);
        }
        let mut report = Verification::default();
        report
            .problems
            .extend(self.store.verify_catalog().into_iter().map(|error| Problem::open("catalog", error)));
        // Nothing that a damaged catalog says of files and targets can be trusted.
        if report.problems.is_empty() {
            let context = Context::for_reading(self)?;
            let graph = context.load_project(&self.snapshot(None)?)?;
            self.verify_files(&context, &graph, repair, &mut report)?;
            self.verify_targets(&context, &graph, repair, &mut report)?;
        }
        report.ok = report.problems.iter().all(|problem| problem.outcome != Outcome::Open);
        Ok(report)
    }

    fn verify_files(
        &self,
        context: &Context,
        graph: &Graph,
        repair: bool,
        report: &mut Verification,
    ) -> Result<()> {
        let decode = |path: &Path| {
            let query = format!("select max(hash(columns(*))) from {}", scan(vec![path.to_owned()], ""));
            Ok(context.session(&self.limit)?.execute(&query)?)
        };
        let files = self.store.verify_files(repair, &self.limit, &decode)?;
        (report.files, report.bytes) = (files.files, files.bytes);
        if repair {
            self.rebuild(graph, &files.bad)?;
        }
        for BadFile { path, error, impact } in files.bad {
            let mut problem = Problem::open("file", error);
            match impact {
                Impact::Tables(tables) => {
                    problem.tables = tables;
                    if repair && !self.store.is_published(&path)? {
                        problem.outcome = Outcome::Repaired;
                    }
                }
                Impact::History => {
                    problem.error = problem.error.hint(
                        "put it back from a backup, or accept the loss with `tablemill verify --repair`",
                    );
                }
                Impact::CachedCopy => {}
                Impact::Excused => problem.outcome = Outcome::Noted,
                Impact::Mended => problem.outcome = Outcome::Repaired,
            }
            report.problems.push(problem);
        }
        Ok(())
    }

    /// Runs the steps of the damaged tables, and no others. One whose rows cannot be built again fails, and says so.
    fn rebuild(&self, graph: &Graph, bad: &[BadFile]) -> Result<()> {
        let mut tables = BTreeSet::new();
        for file in bad {
            if let Impact::Tables(damaged) = &file.impact {
                tables.extend(
                    damaged.iter().filter(|table| graph.producer(table).is_some()).map(ToString::to_string),
                );
            }
        }
        if !tables.is_empty() {
            let selection =
                Selection { tables: tables.into_iter().collect(), only: true, ..Selection::default() };
            self.run(&RunOptions { selection, keep_going: true, ..RunOptions::default() });
        }
        self.limit.check()
    }

    fn verify_targets(
        &self,
        context: &Context,
        graph: &Graph,
        repair: bool,
        report: &mut Verification,
    ) -> Result<()> {
        let published = self.snapshot(None)?;
        // The targets of a step that does not load are unknown, which matters if the table has had any.
        for problem in graph.problems() {
            if self.store.has_targets(&problem.tables)? {
                let error = problem.error.clone().context("cannot check the targets of this step");
                report
                    .problems
                    .push(Problem { tables: problem.tables.clone(), ..Problem::open("project", error) });
            }
        }
        let mut checked = check_targets(context, graph, &published)?;
        report.targets = checked.len();
        checked.retain(|target| target.error.is_some());
        let mut still_owed = None;
        if repair && !checked.is_empty() {
            let turn = self.take_turn()?;
            // A run may have published since the targets were checked. It has then made promises of its own.
            let now = self.snapshot(None)?;
            let mut again: Vec<_> = checked.iter().map(|target| target.promise.clone()).collect();
            again.retain(|promise| {
                now.live(&promise.table).is_some_and(|entry| entry.version == promise.version)
            });
            send_again(&Context::new(self, self.store.scratch(&turn)?), graph, &turn, &again)?;
            still_owed = Some(self.store.owed()?);
        }
        for target in checked {
            let outcome = match &still_owed {
                Some(owed) if owed.iter().all(|owed| owed.target != target.promise.target) => {
                    Outcome::Repaired
                }
                None if target.is_waiting => Outcome::Noted,
                _ => Outcome::Open,
            };
            if let Some(error) = target.error {
                report.problems.push(Problem {
                    kind: "target",
                    tables: vec![target.promise.table],
                    outcome,
                    error,
                });
            }
        }
        self.limit.check()
    }
}
