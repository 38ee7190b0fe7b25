//! What a step needs: nothing, its checks, or a run. `run`, `plan` and `serve` all ask here.

use tablemill_model::recipe::judge;
use tablemill_model::{Body, Error, Fact, Facts, Reason, Recipe, Result, Step, TableName, Verdict};
use tablemill_store::{Build, Entry, Snapshot};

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
        let waits_out_upgrade = self.waits_out_upgrade(step, declared, published)?;
        // An input that was only built again, or put in another order, is no reason to add its rows again.
        let mut rebuilt = Vec::new();
        let mut as_read = |fact: &Fact, now: String| {
            if let Fact::Input(table) = fact
                && (step.adds_to_itself() || step.continues() || waits_out_upgrade)
                && let Some(read) = recipe.and_then(|recipe| recipe.version_read(table))
                && read != now
                && self.is_rebuild_of(read, &now)?
                && !self.has_missed_rows(step, table, read, &now)?
            {
                rebuilt.push(Reason::SameRows(table.clone()));
                return Ok(read.to_owned());
            }
            Ok::<_, Error>(now)
        };
        let compared = declared.iter().map(|(fact, now)| Ok((fact.clone(), as_read(fact, now.clone())?)));
        let mut compared: Facts = compared.collect::<Result<_>>()?;
        let mut upgrade = None;
        if let Some(recipe) = recipe.filter(|_| waits_out_upgrade) {
            let from = recipe.declared.get(&Fact::Revision).cloned();
            let to = compared.remove(&Fact::Revision);
            compared.extend(from.clone().map(|revision| (Fact::Revision, revision)));
            upgrade = Some(Reason::Changed { fact: Fact::Revision, from, to });
            // Digests of SQL do not compare between revisions.
            if step.language() == "sql" {
                compared.extend(recipe.declared.get(&Fact::Code).map(|code| (Fact::Code, code.clone())));
            }
        }
        let verdict = judge(step, &compared, recipe, |fact| as_read(fact, current(fact)?))?;

        let mut reasons = [verdict.reasons(), &rebuilt, upgrade.as_slice()].concat();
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

    /// Whether the step's table is from an earlier revision, and running it again would not build that table again:
    /// it would go on from its saved state, or find no `@NEW` rows.
    fn waits_out_upgrade(&self, step: &Step, declared: &Facts, published: &Snapshot) -> Result<bool> {
        let Some(Build { recipe, .. }) = published_build(step, published) else { return Ok(false) };
        let is_same = |fact| recipe.declared.get(&fact) == declared.get(&fact);
        if is_same(Fact::Revision) || !recipe.is_of_kind(declared) || !is_same(Fact::Options) {
            return Ok(false);
        }
        Ok(step.holds_increment() || self.has_saved_state(step, published)?)
    }

    /// Whether it is a function that goes on from what it saved in `ctx.state`. A platform's has its own rules.
    pub fn has_saved_state(&self, step: &Step, published: &Snapshot) -> Result<bool> {
        let is_native = step.runtime().is_some() && step.continuity.is_none() && !step.tolerates_missing;
        let build = published_build(step, published).filter(|_| is_native);
        Ok(build.map(|build| self.store.state(build)).transpose()?.flatten().is_some())
    }

    fn has_missed_rows(&self, step: &Step, input: &TableName, read: &str, now: &str) -> Result<bool> {
        Ok(step.collects_new_rows()
            && step.followed().any(|table| table == input)
            && self.missed_version(read, now)?.is_some())
    }

    /// The first of the step's tables that has a lost or damaged file, and what is wrong with it.
    pub fn damage<'s>(&self, step: &'s Step, published: &Snapshot) -> Result<Option<(&'s TableName, Error)>> {
        let heads =
            self.head_contents.get_or_init(|| self.store.head_contents()).as_ref().map_err(Error::clone)?;
        for table in step.tables() {
            let Some(entry) = published.entries.get(table) else { continue };
            let damage = match heads.get(&entry.version) {
                Some(contents) => self.store.damage(contents)?,
                None => self.store.damage(&self.store.version(&entry.version)?.contents)?,
            };
            if let Some(damage) = damage {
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
                return Err(Error::step(format!(
                    "`{table}` holds rows that cannot be built again: {}",
                    damage.message
                ))
                .hint(format!(
                    "put the file back from a backup, `restore` a version from before that file, or give \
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
                && self.has_accumulated(step, entry)?
            {
                let has = if entry.build.recipe.accumulates.is_some() { "has" } else { "may have" };
                return Err(Error::step(format!(
                    "`{table}` {has} accumulated rows, and its step would now replace them"
                ))
                .hint(format!(
                    "put back the options that it had, or give the rows up with `tablemill run {table} --full-refresh`"
                )));
            }
        }
        Ok(())
    }

    fn has_accumulated(&self, step: &Step, entry: &Entry) -> Result<bool> {
        let recipe = &entry.build.recipe;
        let accumulates = match recipe.accumulates {
            Some(accumulates) => accumulates,
            // A script saved it.
            None if *recipe == Recipe::default() => true,
            // Of sources, only those with a cursor and loads accumulate, and they go through a strategy.
            None if recipe.declared.contains_key(&Fact::Data) => {
                self.store.is_write_result(&entry.version)?
            }
            // Store format 2 kept only a digest of the strategy, together with the other options.
            None => recipe.declared.get(&Fact::Options) != Some(&self.options_digest(step)),
        };
        Ok(accumulates && self.holds_anything(entry)?)
    }

    fn holds_anything(&self, entry: &Entry) -> Result<bool> {
        Ok(entry.rows > 0 || !self.store.version(&entry.version)?.blobs.is_empty())
    }

    /// The error for a step that appends from whole tables, if it would run only because it now names other
    /// tables. Such an edit may bring new rows, or the same ones again.
    pub fn repeat_error(
        &self,
        step: &Step,
        reasons: &[Reason],
        published: &Snapshot,
    ) -> Result<Option<Error>> {
        let may_repeat = matches!(step.body, Body::Query(_) | Body::Function(_))
            && step.appends_new_rows()
            && step.always.is_none()
            && step.followed().next().is_none()
            && reasons.iter().all(Reason::may_be_an_edit);
        if !may_repeat {
            return Ok(None);
        }
        for table in step.tables() {
            if let Some(entry) = published.entries.get(table)
                && self.holds_anything(entry)?
            {
                let message = format!(
                    "the step of `{table}` names other tables than before, and may add the same rows again"
                );
                let error = Error::step(message).detail(format!(
                    "replace  starts `{table}` afresh\n\
                     append   adds what the step gives now\n\
                     skip     adds nothing until an input changes"
                ));
                return Ok(Some(error.hint(ask_for_choice(table))));
            }
        }
        Ok(None)
    }
}

pub(crate) fn ask_for_choice(table: &TableName) -> String {
    format!("choose once: `tablemill run {table} --on-rewrite replace`, `append` or `skip`")
}
