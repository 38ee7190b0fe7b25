//! Tables that a step names only as it runs.

use tablemill_model::{At, Error, Fact, Kind, Result, Shape, TableName, Version};

use super::Builder;
use crate::inputs::Bound;

impl Builder<'_> {
    /// The present value of an observed fact. A late input is brought up to date for it.
    pub fn probe(&self, fact: &Fact) -> Result<String> {
        if let Fact::Input(table) = fact
            && self.run.graph.producer(table).is_some()
        {
            match self.await_table(table) {
                // The step may no longer ask for it; if it does, it meets the cycle again.
                Err(error) if error.kind == Kind::Project => return Ok("cyclic".to_owned()),
                outcome => outcome?,
            }
        } else if let Fact::Input(_) = fact {
            return Ok(tablemill_model::recipe::ABSENT.to_owned());
        }
        self.with_versions(|versions| self.run.context.observed_value(fact, versions))
    }

    fn await_table(&self, table: &TableName) -> Result<()> {
        let graph = self.run.graph;
        let Some(producer) = graph.producer(table) else {
            Error::all(graph.problems_of(table).chain(graph.unattributed_problems()).cloned())?;
            return Err(graph.unknown_table(table));
        };
        if producer != self.index {
            self.run.scheduler.wait_for(self.index, producer)?;
        }
        if self.run.outcome(producer).is_some_and(|outcome| !outcome.report.status.succeeded()) {
            Error::all(graph.problems_of(table).cloned())?;
            let _ = self.failed_input.set(table.clone());
            return Err(Error::step(format!("`{table}` could not be built")));
        }
        Ok(())
    }

    /// Whether a late input failed, so that the step cannot go on.
    pub fn is_blocked(&self) -> bool {
        self.failed_input.get().is_some()
    }

    /// The latest version of `table`, if it has rows and columns.
    pub fn current_table(&self, table: &TableName) -> Result<Option<Version>> {
        let id = self
            .with_versions(|versions| versions.current(table))
            .filter(|_| !(self.is_afresh() && self.step.produces(table)));
        Ok(id
            .map(|id| self.run.context.store.version(&id))
            .transpose()?
            .filter(|version| version.shape == Shape::Table))
    }

    /// Fails if the step asks for its own table, and nothing told beforehand that running it twice doubles rows.
    pub fn require_declared(&self, table: &TableName) -> Result<()> {
        let step = self.step;
        if !step.produces(table) || step.adds_to_itself() || step.may_ask_for_itself {
            return Ok(());
        }
        Err(Error::step(format!("`{}` reads its own table `{table}` without declaring it", step.name()))
            .detail("Tablemill protects the rows of such a step, and must know of it before the step runs")
            .hint(format!("add `{table}` to the step's `inputs`")))
    }

    /// An input that the step names as it runs.
    pub fn late_input(&self, table: &TableName, form: tablemill_model::Form) -> Result<Bound> {
        self.await_table(table)?;
        let input = tablemill_model::Input {
            alias: None,
            table: table.clone(),
            at: At::CURRENT,
            form,
            location: self.step.origin.clone(),
        };
        self.with_versions(|versions| {
            Bound::new(self.run.context, self.step, &input, versions, None, self.is_afresh())
        })
    }
}
