//! Checks that read a table downstream of their own. They run when all steps are done, before the commit.
//!
//! If one fails, the run gives up what it built of the check's table and of all that reads it.

use std::collections::BTreeSet;

use tablemill_model::{Error, Fact, Graph, Result, Step, TableName, VersionId};
use tablemill_store::{NewBuild, Snapshot};

use super::{Of, reads_clock, subject};
use crate::context::Context;
use crate::facts::{Versions, published_build};
use crate::run::Finished;
use crate::{Event, Status, StepReport};

pub(crate) fn run_downstream(
    context: &Context,
    graph: &Graph,
    published: &Snapshot,
    finished: &mut Vec<Finished>,
) {
    let mut run = Results { context, graph, published, finished };
    let mut steps: Vec<&Step> =
        graph.steps().iter().filter(|step| !step.checked_downstream.is_empty()).collect();
    // Giving tables up changes what the other checks see, so they start over after each failure.
    while let Some((position, failure)) =
        steps.iter().enumerate().find_map(|(at, step)| Some((at, run.check(step)?)))
    {
        run.give_up(steps.remove(position), failure);
    }
}

struct Results<'a> {
    context: &'a Context<'a>,
    graph: &'a Graph,
    published: &'a Snapshot,
    finished: &'a mut Vec<Finished>,
}

impl Results<'_> {
    fn outcome(&self, table: &TableName) -> Option<&Finished> {
        self.finished.iter().find(|finished| finished.report.outputs.contains(table))
    }

    fn has_failed(&self, table: &TableName) -> bool {
        self.outcome(table).is_some_and(|finished| !finished.report.status.succeeded())
    }

    fn staged(&self, table: &TableName) -> Option<VersionId> {
        let build = self.outcome(table)?.build.as_ref()?;
        build.tables.iter().find(|(name, _)| name == table).map(|(_, version)| version.clone())
    }

    /// Runs the step's checks if anything that they see is new. Gives its new outcome if it cannot be published.
    fn check(&mut self, step: &Step) -> Option<Finished> {
        let checks = || step.checks().filter(|check| Of::Downstream.covers(step, check));
        let mut tables = step.tables().chain(checks().flat_map(|check| check.tables()));
        let is_due = tables.any(|table| self.staged(table).is_some())
            || (self.outcome(step.name()).is_some()
                && checks().any(|check| reads_clock(self.context, self.published, check)));
        let exists = self.staged(step.name()).is_some() || self.published.live(step.name()).is_some();
        if !is_due || !exists || self.has_failed(step.name()) {
            return None;
        }
        if let Some(table) = step.checked_downstream.iter().find(|table| self.has_failed(table))
            && self.staged(step.name()).is_some()
        {
            return Some(Finished::blocked(step, format!("its check needs `{table}`")));
        }
        let versions = Versions { published: self.published, staged: &|table| self.staged(table) };
        let version_of = |table: &TableName| match versions.current(table) {
            Some(id) => self.context.store.version(&id),
            None => Err(Error::step(format!("a check reads `{table}`, which has never been built"))
                .hint(format!("build it in the same run: `tablemill run {table}`"))),
        };
        let limit = self.context.limit().within(step.timeout);
        let outcome = super::run(self.context, step, Of::Downstream, &version_of, None, &limit);
        let warnings = outcome.and_then(super::Outcome::into_result);
        let error = warnings.and_then(|warnings| self.record(step, warnings)).err()?;
        let reasons = self.outcome(step.name()).map(|finished| finished.report.reasons.clone());
        Some(Finished::failed(step, error, reasons.unwrap_or_default()))
    }

    /// Puts `warnings` in the place of those that the same checks gave before.
    fn record(&mut self, step: &Step, warnings: Vec<Error>) -> Result<()> {
        let mut subjects = Vec::new();
        for output in &step.outputs {
            let checks = output.checks.iter().filter(|check| Of::Downstream.covers(step, check));
            subjects.extend(checks.map(|check| subject(check, &output.table)));
        }
        let is_theirs = |warning: &Error| subjects.iter().any(|subject| warning.message.starts_with(subject));
        let mut build = match self.outcome(step.name()).and_then(|finished| finished.build.clone()) {
            Some(build) => build,
            None => self.published_again(step)?,
        };
        let earlier = build.warnings.iter().filter(|warning| is_theirs(warning));
        if earlier.map(|warning| &warning.message).eq(warnings.iter().map(|warning| &warning.message)) {
            return Ok(());
        }
        build.warnings.retain(|warning| !is_theirs(warning));
        build.warnings.extend(warnings.iter().cloned());
        let context = self.context;
        let finished = self.entry(step);
        finished.build = Some(build);
        if !warnings.is_empty() {
            context
                .emit(Event::Finished(&StepReport { warnings: warnings.clone(), ..finished.report.clone() }));
            finished.report.warnings.extend(warnings);
        }
        Ok(())
    }

    /// The step's published build, to publish again with other warnings.
    fn published_again(&self, step: &Step) -> Result<NewBuild> {
        let build = published_build(step, self.published)
            .ok_or_else(|| Error::step(format!("the tables of `{}` were not built together", step.name())))?;
        let version =
            |table: &TableName| Some((table.clone(), self.published.entries.get(table)?.version.clone()));
        Ok(NewBuild {
            recipe: build.recipe.clone(),
            state: self.context.store.state(build)?,
            warnings: build.warnings.clone(),
            plots: build.plots.clone(),
            tables: step.tables().filter_map(version).collect(),
        })
    }

    /// The step's outcome. A selection may have left the step out, and changed a table that it checks.
    fn entry(&mut self, step: &Step) -> &mut Finished {
        let position = self.finished.iter().position(|finished| finished.report.name == *step.name());
        if position.is_none() {
            self.finished.insert(0, Finished::unchanged(StepReport::of(step, Status::Unchanged)));
        }
        &mut self.finished[position.unwrap_or(0)]
    }

    fn give_up(&mut self, step: &Step, outcome: Finished) {
        let mut lost = BTreeSet::new();
        let mut next = Some((step, outcome));
        while let Some((step, outcome)) = next {
            self.context.emit(Event::Finished(&outcome.report));
            *self.entry(step) = outcome;
            lost.extend(step.tables().cloned());
            next = self.finished.iter().find_map(|finished| {
                let reader = &self.graph.steps()[self.graph.producer(&finished.report.name)?];
                let table = lost.iter().find(|table| reads(finished, reader, table))?;
                Some((reader, Finished::blocked(reader, format!("needs `{table}`"))))
            });
        }
    }
}

fn reads(finished: &Finished, step: &Step, table: &TableName) -> bool {
    let observed = finished.build.iter().flat_map(|build| &build.recipe.observed);
    finished.report.status.succeeded()
        && (step.needs().any(|(needed, _)| needed == table)
            || observed.into_iter().any(|(fact, _)| *fact == Fact::Input(table.clone())))
}
