//! One step's way through a run: judge it, get its batch, apply that to its tables, check them.

mod batch;
mod late;
mod rewrite;
mod versions;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use tablemill_connect::mask;
use tablemill_model::continuity::OUT_OF_STEP;
use tablemill_model::recipe::Totals;
use tablemill_model::trigger::Marks;
use tablemill_model::{
    Body, Contents, Error, Fact, Facts, Kind, Limit, Output, Reason, Recipe, Result, Shape, Step, TableName,
    Verdict, Version, Write, locked,
};
use tablemill_store::{Build, NewBuild};

use self::batch::Obtained;
use crate::checks::{Of, Outcome, Passed};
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
        afresh: run.refreshed.contains(&index).into(),
        limit: Mutex::new(run.context.limit().clone()),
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
    afresh: AtomicBool,
    /// Ends at the step's `timeout`, which covers one attempt at its code, and then its write and its checks.
    limit: Mutex<Limit>,
    /// A late input whose own step failed.
    failed_input: std::sync::OnceLock<TableName>,
}

/// An output's table before its write.
struct Before<'a> {
    /// Its published version.
    base: Option<&'a Version>,
    /// What [`Builder::prepare`] made of that.
    prepared: Option<&'a Version>,
}

impl Builder<'_> {
    fn is_afresh(&self) -> bool {
        self.afresh.load(Ordering::Relaxed)
    }

    fn limit(&self) -> Limit {
        locked(&self.limit).clone()
    }

    fn start_timeout(&self) -> Limit {
        *locked(&self.limit) = self.run.context.limit().within(self.step.timeout);
        self.limit()
    }

    fn with_versions<T>(&self, work: impl FnOnce(&Versions) -> T) -> T {
        work(&Versions { published: self.run.published, staged: &|table| self.run.staged(table) })
    }

    fn build(&self, reasons: &mut Vec<String>) -> Result<Finished> {
        let (context, step) = (self.run.context, self.step);
        context.limit().check()?;
        self.spare_from_refresh()?;
        let declared = self.with_versions(|versions| context.declared_facts(step, versions))?;
        let published = published_build(step, self.run.published);
        let verdict = match (self.is_afresh(), self.run.forced.contains(&self.index)) {
            (true, _) => Verdict::Run(vec![Reason::FullRefresh]),
            (_, true) if context.damage(step, self.run.published)?.is_some() => {
                Verdict::Run(vec![Reason::Asked, Reason::Damaged])
            }
            (_, true) => Verdict::Run(vec![Reason::Asked]),
            _ => context.verdict(step, &declared, self.run.published, |fact| self.probe(fact))?,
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
                let recipe = self.recipe(declared, observed, totals);
                let mut warnings = build.warnings.clone();
                warnings.retain(|warning| warning.kind != Kind::Check);
                self.start_timeout();
                warnings.extend(self.check(Of::Inputs, &[], None)?.into_result()?);
                let build = NewBuild {
                    recipe,
                    state: context.store.state(build)?,
                    plots: build.plots.clone(),
                    warnings,
                    ..NewBuild::default()
                };
                self.finish(Status::Unchanged, build, self.bases()?.into_iter().flatten().collect())
            }
            _ => self.rebuild(declared, verdict.reasons()),
        }
    }

    fn recipe(&self, declared: Facts, observed: Vec<(Fact, String)>, totals: Totals) -> Recipe {
        Recipe { declared, observed, marks: self.marks(), totals, accumulates: Some(self.step.accumulates()) }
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

    /// Whether it reads an input with `@NEW`, and no platform's rule says how.
    fn follows_new_rows(&self) -> bool {
        self.step.continuity.is_none() && self.step.followed().next().is_some()
    }

    /// The build whose state and `@NEW` marks this one continues from.
    pub fn previous(&self) -> Option<&Build> {
        let entries = self.step.tables().filter_map(|table| self.run.published.entries.get(table));
        let mut builds = entries.map(|entry| &entry.build).filter(|_| !self.is_afresh());
        // An output that was left out for a time has an older build, whose marks the others are past.
        if self.follows_new_rows() { builds.max_by_key(|build| build.id) } else { builds.next() }
    }

    fn rebuild(&self, declared: Facts, reasons: &[Reason]) -> Result<Finished> {
        let (context, step) = (self.run.context, self.step);
        if self.with_versions(|versions| continuity::must_wait(step, versions)) {
            return Ok(self.run.as_published(step));
        }
        let gives_rows_up = self.is_afresh() && self.run.named.contains(&self.index);
        if !gives_rows_up && !self.run.options.is_preview {
            context.protect_accumulated_rows(step, reasons, self.run.published)?;
        }
        let skips_batch = self.skips_batch(reasons)?;
        self.require_no_gap()?;
        context.emit(Event::Started(step.name()));
        let bases = self.bases()?;
        let mut inputs = self.bind_inputs()?;
        self.start_timeout();
        let warnings = self.check(Of::Inputs, &[], None)?.into_result()?;
        let continues = continuity::settle(context, step, self.run.published, self.previous(), &mut inputs)?;
        let prepared = self.prepare(&bases, &mut inputs)?;
        // What another kind of step saved means nothing to this one.
        let saver = self.previous().filter(|build| build.recipe.is_of_kind(&declared));
        let state = saver.map(|build| context.store.state(build)).transpose()?.flatten();
        // That mark is the engine's own, and no state of the step's.
        let state = state.filter(|state| state != OUT_OF_STEP);
        let job = Job {
            builder: self,
            reasons,
            inputs,
            state,
            continues,
            base: prepared[0].as_ref().or(bases[0].as_ref()).filter(|_| !self.is_afresh()),
        };
        let Obtained { mut batch, reused, was_edited } = self.batch(&declared, &job, &bases)?;
        for (version, base) in batch.versions.iter_mut().zip(&bases) {
            if skips_batch && base.is_some() {
                *version = None;
            }
        }
        let has_new_data = reasons.iter().any(Reason::brings_new_data);
        if step.continuity.is_some() && !continuity::conclude(&mut batch, &bases, has_new_data) {
            return Ok(self.run.as_published(step));
        }

        let is_rerun = self.is_rerun(&declared, &batch.observed);
        let mut totals = batch.totals;
        write::carry_sightings(self.previous().map(|build| &build.recipe.totals), &mut totals);
        let mut versions = Vec::new();
        for (position, (output, base)) in step.outputs.iter().zip(&bases).enumerate() {
            let chosen = batch.writes.iter().find(|(at, _)| *at == position).map(|(_, write)| write);
            versions.push(match (&batch.versions[position], base) {
                (Some(id), _) => {
                    let (batch, write) = (context.store.version(id)?, chosen.unwrap_or(&output.write));
                    let before = Before { base: base.as_ref(), prepared: prepared[position].as_ref() };
                    let version = self.write(&job, output, write, before, batch, &mut totals)?;
                    match base {
                        // A batch that was made just now has been compared with the table already.
                        Some(base) if reused || version.id != *id => {
                            self.succeed(&job, output, write, base, version, is_rerun)?
                        }
                        _ => version,
                    }
                }
                (None, Some(base)) => base.clone(),
                (None, None) => context.store.keep(Contents::of_blobs(Shape::Nothing, Vec::new()), None)?,
            });
        }
        let has_cursor = matches!(&step.body, Body::External(source) if source.cursor.is_some());
        let appended_files = matches!(step.body, Body::Source(_) | Body::External(_))
            && !has_cursor
            && job.base.is_some_and(|base| versions[0].extends.as_ref() == Some(&base.id));
        // A source with a cursor replaces its table when it has fetched all rows.
        let by_cursor = has_cursor && batch.writes.is_empty();
        let read_new_rows = continues || batch.is_maintained || job.inputs.iter().any(Bound::is_increment);
        let status = match batch.versions.iter().all(Option::is_none) {
            true => Status::Unchanged,
            false if appended_files || by_cursor || read_new_rows => Status::Incremental,
            false => Status::Built,
        };
        let mut recipe = self.recipe(declared, batch.observed, totals);
        if was_edited {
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
                .filter(|base| !output.before.is_empty() && !self.is_afresh() && base.shape == Shape::Table);
            let statements = write::Statements {
                context: self.run.context,
                table: &output.table,
                inputs,
                limit: &self.limit(),
            };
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

    /// The output's next version.
    fn write(
        &self,
        job: &Job,
        output: &Output,
        write: &Write,
        Before { base, prepared }: Before,
        batch: Version,
        totals: &mut Totals,
    ) -> Result<Version> {
        // Returning no table keeps what has accumulated, also where the step does the accumulating itself.
        if let Some(base) = base.filter(|_| batch.shape == Shape::Nothing && !self.is_afresh())
            && self.step.adds_to_itself()
        {
            return Ok(base.clone());
        }
        let context = self.run.context;
        let statements =
            write::Statements { context, table: &output.table, inputs: &job.inputs, limit: &self.limit() };
        let is_new = prepared.is_none() && !output.before.is_empty();
        let started = is_new
            .then(|| statements.apply(&output.before, &batch, true))
            .transpose()?
            .filter(|version| version.rows() > 0);
        let prepared = prepared.or(started.as_ref());
        let target = write::Target {
            table: &output.table,
            write,
            base: prepared.or(base),
            afresh: self.is_afresh() && prepared.is_none(),
            time: self.run.started,
            limit: &self.limit(),
        };
        let mut version = write::apply_with_totals(context, &target, batch, totals)?;
        if !output.after.is_empty() {
            version = statements.apply(&output.after, &version, false)?;
        }
        Ok(version)
    }

    /// `versions` are those of the outputs, once there are any.
    fn check(&self, of: Of, versions: &[Version], passed: Option<&Passed>) -> Result<Outcome<'_>> {
        let (context, step) = (self.run.context, self.step);
        let version_of = |table: &TableName| match step.tables().position(|own| own == table) {
            Some(position) => Ok(versions[position].clone()),
            None => {
                let id = self.with_versions(|versions| versions.current(table));
                context.store.version(&id.ok_or_else(|| self.run.graph.unknown_table(table))?)
            }
        };
        checks::run(context, step, of, &version_of, passed, &self.limit())
    }

    /// Checks the new versions, and says what there is to publish.
    fn finish(&self, status: Status, build: NewBuild, versions: Vec<Version>) -> Result<Finished> {
        let (context, step) = (self.run.context, self.step);
        let published = published_build(step, self.run.published);
        let passed = published
            .filter(|_| !self.is_afresh())
            .and_then(|old| Passed::of(old, &build.recipe.declared, self.run.published));
        let tables: Vec<_> =
            step.tables().cloned().zip(versions.iter().map(|version| version.id.clone())).collect();
        let changed = tables
            .iter()
            .any(|(table, id)| self.run.published.live(table).is_none_or(|entry| entry.version != *id));
        let outcome = self.check(Of::Outputs, &versions, passed.as_ref())?;
        let is_overdue = !changed
            && outcome
                .failures
                .iter()
                .all(|(check, _)| checks::reads_clock(context, self.run.published, check));
        let warnings = match outcome.into_result() {
            Ok(warnings) => [build.warnings.clone(), warnings].concat(),
            Err(error) => return Ok(Finished { is_overdue, ..Finished::failed(step, error, Vec::new()) }),
        };
        // Totals that were made again from the same inputs are no news.
        let is_same = |old: &Recipe| {
            old.totals.keys().eq(build.recipe.totals.keys())
                && *old == Recipe { totals: old.totals.clone(), ..build.recipe.clone() }
        };
        let is_news = match published {
            Some(old) if !changed && is_same(&old.recipe) && old.plots == build.plots => {
                let messages = |warnings: &[Error]| warnings.iter().map(Error::to_string).collect::<Vec<_>>();
                messages(&old.warnings) != messages(&warnings) || context.store.state(old)? != build.state
            }
            _ => true,
        };
        let rows = (versions[0].shape == Shape::Table).then(|| versions[0].rows());
        let report = StepReport { rows, changed, warnings: warnings.clone(), ..StepReport::of(step, status) };
        let build = is_news.then_some(NewBuild { warnings, tables, ..build });
        Ok(Finished { report, build, is_overdue: false })
    }
}
