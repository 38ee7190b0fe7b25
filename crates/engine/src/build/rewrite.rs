//! Stops a step where it could double or miss rows of a table that accumulates, until `--on-rewrite` says what to do.

use std::sync::atomic::Ordering;

use tablemill_model::ancestry::OnRewrite;
use tablemill_model::text::joined;
use tablemill_model::{Error, Reason, Result, Shape};

use super::Builder;
use crate::Event;
use crate::inputs::Bound;
use crate::staleness::ask_for_choice;

impl Builder<'_> {
    fn choice(&self) -> Option<OnRewrite> {
        match self.run.options.on_rewrite {
            _ if self.run.options.is_preview => Some(OnRewrite::Append),
            choice => choice.filter(|_| self.run.named.contains(&self.index)),
        }
    }

    /// Whether the batch must be kept from the tables that exist, since they may have its rows already.
    pub(super) fn skips_batch(&self, reasons: &[Reason]) -> Result<bool> {
        let Some(error) = self.run.context.repeat_error(self.step, reasons, self.run.published)? else {
            return Ok(false);
        };
        let choice = self.choice().ok_or(error)?;
        if choice == OnRewrite::Replace {
            self.afresh.store(true, Ordering::Relaxed);
        }
        Ok(choice == OnRewrite::Skip)
    }

    /// A refresh clears a step's saved state, so the steps that append its batches would get all rows again. They
    /// are refreshed with it, or it is left alone.
    pub(super) fn spare_from_refresh(&self) -> Result<()> {
        if !self.is_afresh() {
            return Ok(());
        }
        let steps = self.run.graph.steps();
        let mut appenders = self.run.batch_takers(self.index)?;
        appenders.retain(|at| steps[*at].adds_to_itself());
        let is_refreshed = |at: &&usize| self.run.refreshed.contains(at);
        let Some(other) = appenders.iter().find(|at| !is_refreshed(at)) else { return Ok(()) };
        let (table, other) = (self.step.name(), steps[*other].name());
        let cause = format!("`{table}` is not refreshed, since `{other}` would append its rows again");
        if self.run.named.contains(&self.index) || appenders.iter().any(|at| is_refreshed(&at)) {
            let names = joined(appenders.iter().map(|at| steps[*at].name()), " ");
            return Err(Error::step(cause)
                .hint(format!("start them all afresh: `tablemill run {names} --full-refresh`")));
        }
        self.run.context.emit(Event::Note(&cause));
        self.afresh.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// Fails where going on from the last run would leave a table without some rows.
    pub(super) fn require_no_gap(&self) -> Result<()> {
        if self.is_afresh() {
            return Ok(());
        }
        let Some(error) = self.late_output().or(self.run.untaken_batch(self.index)?) else { return Ok(()) };
        if self.choice().ok_or(error)? == OnRewrite::Replace {
            self.afresh.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// The error for an output that accumulates, and was not one when the step last ran.
    fn late_output(&self) -> Option<Error> {
        let build_of = |table| self.run.published.entries.get(table).map(|entry| entry.build.id);
        let latest = self.step.tables().filter_map(build_of).max()?;
        let late = self.step.tables().find(|table| build_of(table) != Some(latest))?;
        let table = self.step.name();
        let error = Error::step(format!("`{late}` lacks the `@NEW` rows that its step read while it was no output"))
            .hint(format!(
                "make it in a step of its own; or start all outputs afresh with `tablemill run {table} --on-rewrite \
                 replace`, or go on without those rows with `skip`"
            ));
        (self.step.accumulates() && self.follows_new_rows()).then_some(error)
    }

    /// The step's inputs, with what the command says about those that were rewritten.
    pub(super) fn bind_inputs(&self) -> Result<Vec<Bound>> {
        let (context, step) = (self.run.context, self.step);
        let mut inputs = self.with_versions(|versions| {
            let bind = |input| Bound::new(context, step, input, versions, self.previous(), self.is_afresh());
            step.inputs.iter().map(bind).collect::<Result<Vec<_>>>()
        })?;
        for bound in inputs.iter_mut().filter(|bound| bound.is_rewritten || bound.missed.is_some()) {
            match (self.choice(), &bound.missed) {
                (Some(OnRewrite::Replace), _) => {
                    self.afresh.store(true, Ordering::Relaxed);
                    return self.bind_inputs();
                }
                (Some(OnRewrite::Skip), _) if bound.is_rewritten => bound.skip(),
                (Some(_), _) => {}
                (None, Some(version)) => return Err(self.missed(bound, version)?),
                // A function may still ask `ctx.is_whole`, and deal with it.
                (None, None) if step.runtime().is_some() && step.language() != "sql" => continue,
                (None, None) => return Err(self.rewritten(bound)),
            }
            bound.is_rewritten = false;
        }
        Ok(inputs)
    }

    /// Fails if a function got a rewritten input whole, and did not ask whether it had.
    pub(super) fn require_asked(&self, inputs: &[Bound], asked: &[String]) -> Result<()> {
        let was_asked = |bound: &Bound| bound.input.alias.as_ref().is_some_and(|alias| asked.contains(alias));
        match inputs.iter().find(|bound| bound.is_rewritten && !was_asked(bound)) {
            Some(bound) => Err(self.rewritten(bound)),
            None => Ok(()),
        }
    }

    fn rewritten(&self, bound: &Bound) -> Error {
        let (table, input) = (self.step.name(), &bound.input.table);
        let is_followed = self.previous().is_some_and(|build| build.recipe.version_read(input).is_some());
        let cause =
            if is_followed { "was rewritten" } else { "was rewritten, renamed or left out for a time" };
        Error::step(format!("`{input}` {cause}, so `{table}` cannot tell which of its rows are new"))
            .detail(format!(
                "replace  starts `{table}` afresh from all of `{input}`\n\
                 append   adds all of `{input}` to it, which may double rows\n\
                 skip     adds nothing now, not even rows that are new, and goes on with those that come later"
            ))
            .hint(ask_for_choice(table))
            .at(&bound.input.location)
    }

    /// `version` is the last one of the input that had what the step has missed.
    fn missed(&self, bound: &Bound, version: &str) -> Result<Error> {
        let (store, table, input) = (&self.run.context.store, self.step.name(), &bound.input.table);
        let history = match self.run.published.entries.get(input) {
            Some(entry) => store.history(entry, u32::MAX)?,
            None => Vec::new(),
        };
        let mut hint = format!("to go on without them, `tablemill run {table} --on-rewrite skip`");
        if let Some(kept) = history.iter().find(|past| past.version == version && past.rows.is_some()) {
            hint = format!(
                "to add them, `tablemill restore {input}@{}` and then `tablemill run {table} --only`; {hint}",
                kept.commit
            );
        }
        let is_files = bound.version.as_ref().is_some_and(|now| now.shape == Shape::Files);
        let what = if is_files { "files" } else { "rows" };
        Ok(Error::step(format!("`{input}` has lost {what} that `{table}` has not read"))
            .detail("a file was added and removed again since the step last ran")
            .hint(hint)
            .at(&bound.input.location))
    }
}
