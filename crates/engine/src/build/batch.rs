//! A step's batch: one that an earlier run staged, or else a new one.

use std::time::Duration;

use tablemill_model::{Body, Fact, Facts, Kind, Result, Version, VersionId, digest};
use tablemill_store::Batch;

use super::Builder;
use super::versions::Fresh;
use crate::execute::{self, Job, Yielded};
use crate::inputs::Bound;

/// A query over less than this takes about as long as syncing its result.
const SMALL_QUERY_BYTES: u64 = 1 << 20;

pub(super) struct Obtained {
    pub batch: Batch,
    /// Whether an earlier run had staged it.
    pub reused: bool,
    /// Whether the step's code was edited while it ran.
    pub was_edited: bool,
}

impl Builder<'_> {
    pub(super) fn batch(&self, declared: &Facts, job: &Job, bases: &[Option<Version>]) -> Result<Obtained> {
        let (context, step) = (self.run.context, self.step);
        let given: Vec<_> = declared.iter().filter(|(fact, _)| !fact.is_about_checks()).collect();
        // A batch of a whole input, made on purpose, must not stand in for one that would have been refused.
        let reads: Vec<_> = job.inputs.iter().map(|bound| (bound.identity(), bound.is_rewritten)).collect();
        let continued = job
            .base
            .filter(|_| matches!(step.body, Body::Source(_) | Body::External(_) | Body::Load(_)))
            .map(|base| &base.id);
        let own: Vec<_> = bases.iter().flatten().filter(|_| job.continues).map(|base| &base.id).collect();
        let fingerprint = digest::of_value(&(given, reads, &job.state, continued, own));
        let staged = context.store.staged_batches(&fingerprint)?;
        if step.always.is_none() && !self.is_afresh() && !self.run.forced.contains(&self.index) {
            for batch in &staged {
                if self.still_holds(batch)? {
                    self.start_timeout();
                    return Ok(Obtained { batch: batch.clone(), reused: true, was_edited: false });
                }
            }
        }

        let Yielded {
            outputs,
            writes,
            observed,
            state,
            plots,
            has_asked,
            totals,
            is_maintained,
            ancestry,
            warnings,
            asked_whole,
        } = self.execute(job)?;
        self.require_asked(&job.inputs, &asked_whole)?;
        let find = |ids: Vec<VersionId>| {
            ids.iter().filter_map(|id| context.store.find_intact(id).transpose()).collect::<Result<Vec<_>>>()
        };
        let drawn = find(self.previous().and_then(|build| build.plots.clone()).into_iter().collect())?;
        let plots = plots
            .map(|plots| context.keep_unless_known(plots, None, &drawn))
            .transpose()?
            .map(|version| version.id);
        let is_rerun = self.is_rerun(declared, &observed);
        let mut batch =
            Batch { versions: Vec::new(), writes, observed, state, plots, totals, is_maintained, warnings };
        for (position, yielded) in outputs.into_iter().enumerate() {
            let Some((contents, extends)) = yielded else {
                batch.versions.push(None);
                continue;
            };
            // A version that another branch or an earlier run has may come with finished steps downstream.
            let mut others = context.store.head_versions(&step.outputs[position].table)?;
            others.extend(staged.first().and_then(|batch| batch.versions[position].clone()));
            others.retain(|id| bases[position].as_ref().is_none_or(|base| base.id != *id));
            let fresh =
                Fresh { contents, extends, ancestry: ancestry.as_ref().filter(|_| position == 0), is_rerun };
            let (output, base) = (&step.outputs[position], bases[position].as_ref());
            batch.versions.push(Some(self.keep_batch(job, output, fresh, base, &find(others)?)?));
        }
        let was_edited = self.was_edited(declared)?;
        if !was_edited && !has_asked && staged.first() != Some(&batch) {
            context.store.stage_batch(step.name(), &fingerprint, &batch)?;
        }
        Ok(Obtained { batch, reused: false, was_edited })
    }

    fn still_holds(&self, batch: &Batch) -> Result<bool> {
        for id in batch.held() {
            if self.run.context.store.find_intact(id)?.is_none() {
                return Ok(false);
            }
        }
        for (fact, value) in &batch.observed {
            if self.probe(fact)? != *value {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Workers read code when they run it, which may be later than when it was fingerprinted.
    fn was_edited(&self, declared: &Facts) -> Result<bool> {
        let context = self.run.context;
        let own = matches!(self.step.body, Body::Function(_)).then_some(&self.step.origin.file);
        let others = declared.keys().filter_map(|fact| match fact {
            Fact::Module(path) | Fact::File(path) => Some(path),
            _ => None,
        });
        own.into_iter()
            .chain(others)
            .try_fold(false, |edited, path| Ok(edited || context.cache.has_changed(path, context.limit())?))
    }

    fn execute(&self, job: &Job) -> Result<Yielded> {
        let context = self.run.context;
        let memory = job.inputs.iter().map(Bound::memory).sum();
        self.run.scheduler.reserve(self.index, memory);
        if matches!(self.step.body, Body::Query(_)) && (1..SMALL_QUERY_BYTES).contains(&memory) {
            self.run.scheduler.lighten(self.index);
        }
        for attempt in 0..self.step.retries {
            match execute::execute(job, self.start_timeout()) {
                Err(error) if error.kind == Kind::Step && !self.is_blocked() => {
                    context.print(
                        self.step.name(),
                        &format!("attempt {} failed, trying again: {error}", attempt + 1),
                    );
                    context.limit().sleep(Duration::from_millis(250 << attempt.min(8)))?;
                }
                outcome => return outcome,
            }
        }
        execute::execute(job, self.start_timeout())
    }
}
