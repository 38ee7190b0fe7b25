//! One step's way through a run: judge it, get its batch, apply that to its tables, check them.

mod batch;
mod late;

use std::time::Instant;

use tablemill_connect::mask;
use tablemill_model::recipe::judge;
use tablemill_model::trigger::Marks;
use tablemill_model::{
    Body, Contents, Error, Fact, Facts, Kind, Output, Reason, Recipe, Result, Shape, Step, TableName,
    Verdict, Version, Write,
};
use tablemill_store::{Build, NewBuild};

use crate::checks::{Of, Passed};
use crate::execute::Job;
use crate::facts::{Versions, published_build};
use crate::inputs::Bound;
use crate::run::{Finished, Run};
use crate::{Event, Status, StepReport, checks, continuity, guarded, write};

pub(crate) fn build(run: &Run, index: usize) -> Finished {
    let step = &run.graph.steps()[index];
    let failed =
        |other: &&usize| run.outcome(**other).is_some_and(|outcome| !outcome.report.status.succeeded());
    if let Some(&other) = run.graph.upstream(index).iter().find(failed) {
        let cancelled = run.context.limit().check().err().map(|error| error.message.clone());
        return Finished::blocked(
            step,
            cancelled.unwrap_or_else(|| format!("needs `{}`", run.graph.steps()[other].name())),
        );
    }
    let started = Instant::now();
    let builder = Builder {
        run,
        index,
        step,
        afresh: run.refreshed.contains(&index),
        failed_input: std::sync::OnceLock::new(),
    };
    let mut reasons = Vec::new();
    let outcome = guarded(|| builder.build(&mut reasons));
    let mut finished = match (outcome, builder.failed_input.get()) {
        (Ok(finished), _) => Finished { report: StepReport { reasons, ..finished.report }, ..finished },
        (Err(_), Some(table)) => Finished::blocked(step, format!("needs `{table}`")),
        (Err(error), None) => Finished::failed(step, error, reasons),
    };
    finished.report.seconds = started.elapsed().as_secs_f64();
    finished
}

pub(crate) struct Builder<'a> {
    pub run: &'a Run<'a>,
    pub index: usize,
    pub step: &'a Step,
    /// Whether to start as if the step had never run.
    afresh: bool,
    /// A late input whose own step failed.
    failed_input: std::sync::OnceLock<TableName>,
}

impl Builder<'_> {
    fn with_versions<T>(&self, work: impl FnOnce(&Versions) -> T) -> T {
        work(&Versions { published: self.run.published, staged: &|table| self.run.staged(table) })
    }

    fn build(&self, reasons: &mut Vec<String>) -> Result<Finished> {
        let (context, step) = (self.run.context, self.step);
        context.limit().check()?;
        let declared = self.with_versions(|versions| context.declared_facts(step, versions))?;
        let published = published_build(step, self.run.published);
        let verdict = match (self.afresh, self.run.forced.contains(&self.index)) {
            (true, _) => Verdict::Run(vec![Reason::FullRefresh]),
            (_, true) => Verdict::Run(vec![Reason::Asked]),
            _ => judge(step, &declared, published.map(|build| &build.recipe), |fact| self.probe(fact))?,
        };
        *reasons = verdict.reasons().iter().map(Reason::to_string).collect();
        let entry = self.run.published.live(step.name());
        // A trigger that finds the step fresh has been answered all the same.
        let is_answered = |build: &Build| context.gate.is_none() || build.recipe.marks == self.marks();
        match (&verdict, published) {
            (Verdict::Fresh, Some(build))
                if is_answered(build)
                    && step.tables().all(|table| self.run.published.live(table).is_some()) =>
            {
                Ok(self.run.as_published(step))
            }
            (Verdict::Fresh | Verdict::Recheck(_), Some(build)) => {
                reasons.extend(entry.is_none().then(|| "its step is back".to_owned()));
                let observed =
                    build.recipe.observed.iter().map(|(fact, _)| Ok((fact.clone(), self.probe(fact)?)));
                let (observed, totals) = (observed.collect::<Result<_>>()?, build.recipe.totals.clone());
                let recipe = Recipe { declared, observed, marks: self.marks(), totals };
                let build = NewBuild {
                    recipe,
                    state: context.store.state(build)?,
                    plots: build.plots.clone(),
                    warnings: (build.warnings.iter().filter(|warning| warning.kind != Kind::Check).cloned())
                        .chain(self.check(Of::Inputs, &[], None)?)
                        .collect(),
                    ..NewBuild::default()
                };
                self.finish(Status::Unchanged, build, self.bases()?.into_iter().flatten().collect())
            }
            _ => self.rebuild(declared, verdict.reasons()),
        }
    }

    fn marks(&self) -> Marks {
        self.with_versions(|versions| crate::triggers::marks(self.step, versions, self.run.started))
    }

    /// The published version of each output.
    fn bases(&self) -> Result<Vec<Option<Version>>> {
        let entries = self.step.tables().map(|table| self.run.published.entries.get(table));
        entries
            .map(|entry| entry.map(|entry| self.run.context.store.version(&entry.version)).transpose())
            .collect()
    }

    /// The build whose state and `@NEW` marks this one continues from.
    pub fn previous(&self) -> Option<&Build> {
        let mut entries = self.step.tables().filter_map(|table| self.run.published.entries.get(table));
        entries.next().map(|entry| &entry.build).filter(|_| !self.afresh)
    }

    fn rebuild(&self, declared: Facts, reasons: &[Reason]) -> Result<Finished> {
        let (context, step) = (self.run.context, self.step);
        if self.with_versions(|versions| continuity::must_wait(step, versions)) {
            return Ok(self.run.as_published(step));
        }
        context.emit(Event::Started(step.name()));
        let bases = self.bases()?;
        let mut inputs = self.with_versions(|versions| {
            let bind = |input| Bound::new(context, step, input, versions, self.previous(), self.afresh);
            step.inputs.iter().map(bind).collect::<Result<Vec<_>>>()
        })?;
        let warnings = self.check(Of::Inputs, &[], None)?;
        let continues = continuity::settle(context, step, self.run.published, self.previous(), &mut inputs)?;
        let prepared = self.prepare(&bases, &mut inputs)?;
        // What another kind of step saved means nothing to this one.
        let saver = self.previous().filter(|build| build.recipe.is_of_kind(&declared));
        let state = saver.map(|build| context.store.state(build)).transpose()?.flatten();
        let job = Job {
            builder: self,
            reasons,
            inputs,
            state,
            continues,
            base: prepared[0].as_ref().or(bases[0].as_ref()).filter(|_| !self.afresh),
        };
        let (mut batch, reused, intact) = self.batch(&declared, &job, &bases)?;
        let has_new_data = reasons.iter().any(Reason::brings_new_data);
        if step.continuity.is_some() && !continuity::conclude(&mut batch, &bases, has_new_data) {
            return Ok(self.run.as_published(step));
        }

        let mut versions = Vec::new();
        for (position, (output, base)) in step.outputs.iter().zip(&bases).enumerate() {
            let chosen = batch.writes.iter().find(|(at, _)| *at == position).map(|(_, write)| write);
            versions.push(match (&batch.versions[position], base) {
                (Some(id), _) => self.write(
                    &job,
                    output,
                    chosen,
                    (base.as_ref(), prepared[position].as_ref()),
                    context.store.version(id)?,
                )?,
                (None, Some(base)) => base.clone(),
                (None, None) => context.store.keep(Contents::of_blobs(Shape::Nothing, Vec::new()), None)?,
            });
        }
        let appended_files = matches!(step.body, Body::Source(_) | Body::External(_))
            && job.base.is_some_and(|base| versions[0].extends.as_ref() == Some(&base.id));
        // A source with a cursor replaces its table when it has fetched all rows.
        let by_cursor = matches!(&step.body, Body::External(source) if source.cursor.is_some())
            && batch.writes.is_empty();
        let read_new_rows = continues || batch.is_maintained || job.inputs.iter().any(Bound::is_increment);
        let status = match batch.versions.iter().all(Option::is_none) {
            true => Status::Unchanged,
            false if appended_files || by_cursor || read_new_rows => Status::Incremental,
            false => Status::Built,
        };
        let mut recipe =
            Recipe { declared, observed: batch.observed, marks: self.marks(), totals: batch.totals };
        if !intact {
            recipe.declared.insert(Fact::Code, "edited while running".to_owned());
        }
        let warnings = batch.warnings.into_iter().map(mask::error).chain(warnings).collect();
        let mut finished = self.finish(
            status,
            NewBuild { recipe, state: batch.state, plots: batch.plots, warnings, ..NewBuild::default() },
            versions,
        )?;
        finished.report.reused = reused;
        Ok(finished)
    }

    /// Runs the statements that come before each output's write, and has the step read what they leave.
    fn prepare(&self, bases: &[Option<Version>], inputs: &mut [Bound]) -> Result<Vec<Option<Version>>> {
        let mut prepared = Vec::new();
        for (output, base) in self.step.outputs.iter().zip(bases) {
            let base = base
                .as_ref()
                .filter(|base| !output.before.is_empty() && !self.afresh && base.shape == Shape::Table);
            let statements = write::Statements { context: self.run.context, table: &output.table, inputs };
            let version = base.map(|base| statements.apply(&output.before, base, false)).transpose()?;
            for bound in
                inputs.iter_mut().filter(|bound| version.is_some() && bound.input.table == output.table)
            {
                bound.version.clone_from(&version);
            }
            prepared.push(version);
        }
        Ok(prepared)
    }

    /// The output's next version, given its published one and what [`Builder::prepare`] made of that.
    fn write(
        &self,
        job: &Job,
        output: &Output,
        chosen: Option<&Write>,
        (base, prepared): (Option<&Version>, Option<&Version>),
        batch: Version,
    ) -> Result<Version> {
        let context = self.run.context;
        let statements = write::Statements { context, table: &output.table, inputs: &job.inputs };
        let is_new = prepared.is_none() && !output.before.is_empty();
        let started = is_new
            .then(|| statements.apply(&output.before, &batch, true))
            .transpose()?
            .filter(|version| version.rows() > 0);
        let prepared = prepared.or(started.as_ref());
        let write = chosen.unwrap_or(&output.write);
        let target = write::Target {
            table: &output.table,
            write,
            base: prepared.or(base),
            afresh: self.afresh && prepared.is_none(),
            time: self.run.started,
            limit: &context.limit().within(self.step.timeout),
        };
        let mut version = write::apply(context, &target, batch)?;
        if !output.after.is_empty() {
            version = statements.apply(&output.after, &version, false)?;
        }
        // Keeping the version that already has these rows is what stops a rerun from spreading.
        Ok(match base {
            Some(base) if !output.renews && context.have_same_rows(base, &version)? => base.clone(),
            _ => version,
        })
    }

    /// Gives the warnings. `versions` are those of the outputs, once there are any.
    fn check(&self, of: Of, versions: &[Version], passed: Option<&Passed>) -> Result<Vec<Error>> {
        let (context, step) = (self.run.context, self.step);
        let version_of = |table: &TableName| match step.tables().position(|own| own == table) {
            Some(position) => Ok(versions[position].clone()),
            None => {
                let id = self.with_versions(|versions| versions.current(table));
                context.store.version(&id.ok_or_else(|| self.run.graph.unknown_table(table))?)
            }
        };
        Ok(checks::run(context, step, of, &version_of, passed)?.into_iter().map(mask::error).collect())
    }

    /// Checks the new versions, and says what there is to publish.
    fn finish(&self, status: Status, build: NewBuild, versions: Vec<Version>) -> Result<Finished> {
        let (context, step) = (self.run.context, self.step);
        let published = published_build(step, self.run.published);
        let passed = published
            .filter(|_| !self.afresh)
            .and_then(|old| Passed::of(old, &build.recipe.declared, self.run.published));
        let warnings =
            [build.warnings.clone(), self.check(Of::Outputs, &versions, passed.as_ref())?].concat();
        let tables: Vec<_> =
            step.tables().cloned().zip(versions.iter().map(|version| version.id.clone())).collect();
        let changed = tables
            .iter()
            .any(|(table, id)| self.run.published.live(table).is_none_or(|entry| entry.version != *id));
        // Totals that were made again from the same inputs are no news.
        let is_same = |old: &Recipe| {
            old.totals.keys().eq(build.recipe.totals.keys())
                && *old == Recipe { totals: old.totals.clone(), ..build.recipe.clone() }
        };
        let is_news = match published {
            Some(old) if !changed && is_same(&old.recipe) && old.plots == build.plots => {
                context.store.state(old)? != build.state
            }
            _ => true,
        };
        let rows = (versions[0].shape == Shape::Table).then(|| versions[0].rows());
        let report = StepReport { rows, changed, warnings: warnings.clone(), ..StepReport::of(step, status) };
        Ok(Finished { report, build: is_news.then_some(NewBuild { warnings, tables, ..build }) })
    }
}
