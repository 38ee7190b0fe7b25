//! Code in a worker: hands over its inputs, answers its questions, and takes in what it wrote.

mod state;
mod used;

use std::path::{Path, PathBuf};
use std::time::Instant;

use tablemill_model::recipe::ABSENT;
use tablemill_model::{Error, Fact, Form, Function, Kind, Limit, Result, Shape, TableName};

use self::state::Secrets;
use super::questions::Question;
use super::{Job, Yielded, questions, received};
use crate::observed::Evidence;
use crate::outside::refuse_secrets;
use crate::worker::{Done, Handed, OutputPlace, Reply, Request, Task, handed};

/// How many steps may keep their processes while they wait for a table, beyond two for each job. The scheduler
/// starts few more, unless steps read each other in a long chain.
const SPARE_WAITING: usize = 12;

pub(super) fn execute(job: &Job, function: &Function, mut limit: Limit) -> Result<Yielded> {
    let builder = job.builder;
    if !function.runtime.is_shared() {
        return call_until_done(job, function, limit);
    }
    let queued = Instant::now();
    builder.run.scheduler.exclusively(builder.index, || {
        limit.excuse(queued.elapsed());
        call_until_done(job, function, limit)
    })
}

fn call_until_done(job: &Job, function: &Function, limit: Limit) -> Result<Yielded> {
    let mut call = Call {
        job,
        function,
        limit,
        secrets: Secrets::new(),
        late: Vec::new(),
        has_asked: false,
        awaited: Vec::new(),
    };
    loop {
        let started = Instant::now();
        match call.attempt()? {
            Attempt::Done(yielded) => return Ok(*yielded),
            Attempt::GaveWay { table, form } => {
                // If the table cannot be had, the step hears so when it asks again.
                let _ = job.builder.late_input(&table, form);
                call.limit.excuse(started.elapsed());
                call.limit.check()?;
                call.awaited.push(table);
            }
        }
    }
}

enum Attempt {
    Done(Box<Yielded>),
    /// Too many steps were waiting, so its process was ended. It starts again once the table is built.
    GaveWay {
        table: TableName,
        form: Form,
    },
}

struct Call<'a> {
    job: &'a Job<'a>,
    function: &'a Function,
    limit: Limit,
    /// Those that the step has been given.
    secrets: Secrets,
    /// The versions of the tables that it asked for.
    late: Vec<(Fact, String)>,
    has_asked: bool,
    /// The tables for which it has given way.
    awaited: Vec<TableName>,
}

impl Call<'_> {
    fn attempt(&mut self) -> Result<Attempt> {
        let job = self.job;
        let (context, step) = (job.context(), job.builder.step);
        let all_secrets = context.workspace.config.connections.secrets.all()?;
        let state = match state::inherited(job, self.function)? {
            Some(state) => Some(state::with_secrets(state, &all_secrets, &mut self.secrets)?),
            None => None,
        };
        let inputs = job.inputs.iter().map(|bound| {
            handed(context, bound, &self.limit).map_err(|error| error.at(&bound.input.location))
        });
        let outputs = step.tables().map(|table| Ok(OutputPlace { table, folder: context.scratch_folder()? }));
        let plots = context.scratch.path("");
        let places: Vec<OutputPlace> = outputs.collect::<Result<_>>()?;
        let folders: Vec<_> = places.iter().map(|place| place.folder.clone()).collect();
        let mut request = Request::Run(Task {
            entry: &self.function.entry,
            inputs: inputs.collect::<Result<_>>()?,
            outputs: places,
            plots: plots.clone(),
            vars: &context.workspace.config.vars,
            secrets: all_secrets.keys().collect(),
            state: state.as_deref(),
            continues: job.continues,
        });
        let mut print = |text: &str| context.print(step.name(), text);
        let mut worker = context.workers.take(context, self.function.runtime)?;
        worker.observe(context);
        let done = loop {
            request = match worker.exchange(&request, &self.limit, &mut print)? {
                Reply::Done(done) => break done,
                Reply::Failed(error) | Reply::Broken(error) => return Err(error),
                Reply::Ask(question) => self.answer(&question)?,
                Reply::Need { form, declared: Some((alias, portion)), .. } => {
                    let bound = job.inputs.iter().find(|bound| bound.input.alias.as_ref() == Some(&alias));
                    let bound =
                        bound.ok_or_else(|| Error::internal(format!("there is no input `{alias}`")))?;
                    give(job, handed(context, &bound.asked(portion, form), &self.limit))?
                }
                Reply::Need { table, form, declared: None } => {
                    job.builder.require_declared(&table)?;
                    // No fingerprint covers the version of its own table.
                    self.has_asked |= step.produces(&table) && !step.reads_itself() && !step.continues();
                    if self.must_give_way(&table) {
                        return Ok(Attempt::GaveWay { table, form });
                    }
                    let asked = Instant::now();
                    let bound = worker.while_waiting(|| job.builder.late_input(&table, form))?;
                    self.limit.excuse(asked.elapsed());
                    // A table that is missing is recorded too, in case the step carries on without it.
                    let fact = Fact::Input(table.clone());
                    if !step.produces(&table) && !self.late.iter().any(|(known, _)| *known == fact) {
                        let version = bound.as_ref().ok().and_then(|bound| bound.identity().0.cloned());
                        self.late.push((fact, version.unwrap_or_else(|| ABSENT.to_owned())));
                    }
                    give(job, bound.and_then(|bound| handed(context, &bound, &self.limit)))?
                }
            };
        };
        let evidence = worker.evidence()?;
        drop(worker);
        Ok(Attempt::Done(Box::new(self.take_in(done, &evidence, &folders, &plots)?)))
    }

    fn must_give_way(&self, table: &TableName) -> bool {
        let (run, context) = (self.job.builder.run, self.job.context());
        let is_unbuilt = |producer| producer != self.job.builder.index && !run.scheduler.is_done(producer);
        !self.function.runtime.is_shared()
            && context.workers.waiting() >= 2 * context.jobs + SPARE_WAITING
            && !self.awaited.contains(table)
            && run.graph.producer(table).is_some_and(is_unbuilt)
    }

    fn answer(&mut self, question: &Question) -> Result<Request<'static>> {
        let outcome = questions::answer(self.job, question, &self.limit);
        match (question, &outcome) {
            // A result does not depend on a secret, so it can still be reused.
            (Question::Secret(name), Ok(serde_json::Value::String(value))) => {
                self.secrets.insert(name.clone(), value.clone());
            }
            _ => self.has_asked = true,
        }
        match outcome {
            Ok(answer) => Ok(Request::Answer(answer)),
            Err(error) if error.kind == Kind::Interrupted => Err(error),
            Err(error) => Ok(Request::Refuse(error)),
        }
    }

    fn take_in(&self, done: Done, evidence: &Evidence, folders: &[PathBuf], plots: &Path) -> Result<Yielded> {
        let (job, limit) = (self.job, &self.limit);
        let (context, step) = (job.context(), job.builder.step);
        if done.outputs.len() != step.outputs.len() {
            return Err(Error::internal("a worker answered for the wrong number of outputs"));
        }
        let mut yielded = Yielded {
            observed: used::facts(job, &done.observed, evidence)?,
            state: done.state.map(|state| state::without_secrets(state, &self.secrets)).transpose()?,
            has_asked: self.has_asked,
            asked_whole: done.observed.asked_whole,
            ..Yielded::default()
        };
        yielded.observed.extend(self.late.iter().cloned());
        if plots.is_dir() {
            yielded.plots = Some(received::folder_contents(context, plots, Shape::Files, limit)?);
        }
        for (position, (output, written)) in step.outputs.iter().zip(done.outputs).enumerate() {
            yielded.writes.extend(written.write.clone().map(|write| (position, write)));
            yielded.warnings.extend(written.warnings.iter().map(|warning| warning.clone().at(&step.origin)));
            let cannot_store = |error: Error| error.context(format!("cannot store `{}`", output.table));
            let contents = received::contents(job, &output.table, written, &folders[position], limit)
                .map_err(cannot_store)?;
            if let Some(contents) = &contents {
                refuse_secrets(context, contents, &self.secrets, limit).map_err(cannot_store)?;
            }
            yielded.outputs.push(contents.map(|contents| (contents, None)));
        }
        Ok(yielded)
    }
}

/// The step may handle a refusal, unless it cannot go on anyway.
fn give<'a>(job: &Job, input: Result<Handed>) -> Result<Request<'a>> {
    match input {
        Ok(input) => Ok(Request::Give(input)),
        Err(error) if job.builder.is_blocked() || error.kind == Kind::Interrupted => Err(error),
        Err(error) => Ok(Request::Refuse(error)),
    }
}
