//! What a step needs: nothing, its checks, or a run. `run`, `plan` and `serve` all ask here.

use tablemill_model::recipe::judge;
use tablemill_model::{Error, Fact, Facts, Reason, Recipe, Result, Step, TableName, Verdict};
use tablemill_store::{Entry, Snapshot};

use crate::checks;
use crate::context::Context;
use crate::facts::published_build;

impl Context<'_> {
    /// `current` gives the present value of a fact that the step observed when it last ran.
    pub fn verdict(
        &self,
        step: &Step,
        declared: &Facts,
        published: &Snapshot,
        mut current: impl FnMut(&Fact) -> Result<String>,
    ) -> Result<Verdict> {
        let recipe = published_build(step, published).map(|build| &build.recipe);
        // An input that was only built again, or put in another order, is no reason to add its rows again.
        let mut rebuilt = Vec::new();
        let mut as_read = |fact: &Fact, now: String| {
            if let Fact::Input(table) = fact
                && (step.adds_to_itself() || step.continues())
                && let Some(read) = recipe.and_then(|recipe| recipe.version_read(table))
                && read != now
                && self.is_rebuild_of(read, &now)?
            {
                rebuilt.push(Reason::SameRows(table.clone()));
                return Ok(read.to_owned());
            }
            Ok::<_, Error>(now)
        };
        let compared = declared.iter().map(|(fact, now)| Ok((fact.clone(), as_read(fact, now.clone())?)));
        let compared: Facts = compared.collect::<Result<_>>()?;
        let verdict = judge(step, &compared, recipe, |fact| as_read(fact, current(fact)?))?;

        let mut reasons = [verdict.reasons(), &rebuilt].concat();
        if self.damage(step, published)?.is_some() {
            reasons.push(Reason::Damaged);
            return Ok(Verdict::Run(reasons));
        }
        if matches!(verdict, Verdict::Run(_)) {
            return Ok(Verdict::Run(reasons));
        }
        if reasons.is_empty() && step.checks().any(|check| checks::reads_clock(self, published, check)) {
            reasons.push(Reason::ClockCheck);
        }
        Ok(if reasons.is_empty() { Verdict::Fresh } else { Verdict::Recheck(reasons) })
    }

    /// The first of the step's tables that has a lost or damaged file, and what is wrong with it.
    pub fn damage<'s>(&self, step: &'s Step, published: &Snapshot) -> Result<Option<(&'s TableName, Error)>> {
        for table in step.tables() {
            if let Some(entry) = published.entries.get(table)
                && let Some(damage) = self.store.damage(&self.store.version(&entry.version)?.contents)?
            {
                return Ok(Some((table, damage)));
            }
        }
        Ok(None)
    }

    /// Fails if running the step would lose rows that cannot be built again.
    pub fn protect_accumulated_rows(
        &self,
        step: &Step,
        reasons: &[Reason],
        published: &Snapshot,
    ) -> Result<()> {
        if step.accumulates() {
            if reasons.contains(&Reason::Damaged)
                && let Some((table, damage)) = self.damage(step, published)?
            {
                return Err(Error::step(format!("`{table}` holds rows that cannot be built again: {}", damage.message))
                    .hint(format!(
                        "put the file back from a backup, go back with `tablemill restore {table}@HEAD~1`, or give \
                         the rows up with `tablemill run {table} --full-refresh`"
                    )));
            }
            return Ok(());
        }
        if step.continues() {
            return Ok(());
        }
        for table in step.tables() {
            if let Some(entry) = published.entries.get(table)
                && self.has_accumulated(entry)?
            {
                return Err(Error::step(format!(
                    "`{table}` has accumulated rows over several runs, and its step would now replace them"
                ))
                .hint(format!(
                    "put back the `write` option that it had, or give the rows up with `tablemill run {table} --full-refresh`"
                )));
            }
        }
        Ok(())
    }

    fn has_accumulated(&self, entry: &Entry) -> Result<bool> {
        let recipe = &entry.build.recipe;
        let accumulates = match recipe.accumulates {
            Some(accumulates) => accumulates,
            // A script saved it.
            None if *recipe == Recipe::default() => true,
            // Store format 2 kept only a digest of the strategy.
            None => self.store.is_write_result(&entry.version)?,
        };
        Ok(accumulates && (entry.rows > 0 || !self.store.version(&entry.version)?.blobs.is_empty()))
    }
}
