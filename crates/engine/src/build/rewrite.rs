//! Keeps a step that appends from taking the rows of a rewritten `@NEW` input a second time.

use std::sync::atomic::Ordering;

use tablemill_model::ancestry::OnRewrite;
use tablemill_model::{Error, Result};

use super::Builder;
use crate::inputs::Bound;

impl Builder<'_> {
    /// The step's inputs, with what the command says about those that were rewritten.
    pub(super) fn bind_inputs(&self) -> Result<Vec<Bound>> {
        let (context, step) = (self.run.context, self.step);
        let mut inputs = self.with_versions(|versions| {
            let bind = |input| Bound::new(context, step, input, versions, self.previous(), self.is_afresh());
            step.inputs.iter().map(bind).collect::<Result<Vec<_>>>()
        })?;
        let choice = match self.run.options.on_rewrite {
            _ if self.run.options.is_preview => Some(OnRewrite::Append),
            choice if self.run.named.contains(&self.index) => choice,
            _ => None,
        };
        for bound in inputs.iter_mut().filter(|bound| bound.is_rewritten) {
            match choice {
                Some(OnRewrite::Replace) => {
                    self.afresh.store(true, Ordering::Relaxed);
                    return self.bind_inputs();
                }
                Some(OnRewrite::Skip) => bound.skip(),
                Some(OnRewrite::Append) => {}
                // A function may still ask `ctx.is_whole`, and deal with it.
                None if step.runtime().is_some() && step.language() != "sql" => continue,
                None => return Err(self.rewritten(bound)),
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
        Error::step(format!("`{input}` was rewritten, so `{table}` cannot tell which of its rows are new"))
            .detail(format!(
                "replace  starts `{table}` afresh from all of `{input}`\n\
                 append   adds all of `{input}` to it, which may double rows\n\
                 skip     adds nothing now, and goes on with the rows that come later"
            ))
            .hint(format!("choose once: `tablemill run {table} --on-rewrite replace`, `append` or `skip`"))
            .at(&bound.input.location)
    }
}
