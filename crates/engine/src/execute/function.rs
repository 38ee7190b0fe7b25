//! Code in a worker: hands over its inputs, answers its questions, and takes in what it wrote.

use std::time::Instant;

use tablemill_model::recipe::ABSENT;
use tablemill_model::{Error, Fact, Function, Kind, Limit, Result, Shape};

use super::{Job, Yielded, questions, received};
use crate::outside::refuse_secrets;
use crate::worker::{Done, Handed, Observed, OutputPlace, RLibrary, Reply, Request, Task, handed};

pub(super) fn execute(job: &Job, function: &Function, limit: Limit) -> Result<Yielded> {
    let builder = job.builder;
    match function.runtime.is_shared() {
        true => builder
            .run
            .scheduler
            .exclusively(builder.index, || call(job, function, limit.within(builder.step.timeout))),
        false => call(job, function, limit),
    }
}

fn call(job: &Job, function: &Function, mut limit: Limit) -> Result<Yielded> {
    let (context, step) = (job.context(), job.builder.step);
    let inputs = job
        .inputs
        .iter()
        .map(|bound| handed(context, bound, &limit).map_err(|error| error.at(&bound.input.location)));
    let outputs = step.tables().map(|table| Ok(OutputPlace { table, folder: context.scratch_folder()? }));
    let plots = context.scratch.path("");
    let places: Vec<OutputPlace> = outputs.collect::<Result<_>>()?;
    let folders: Vec<_> = places.iter().map(|place| place.folder.clone()).collect();
    let secrets = context.workspace.config.connections.secrets.all()?;
    let task = Task {
        entry: &function.entry,
        inputs: inputs.collect::<Result<_>>()?,
        outputs: places,
        plots: plots.clone(),

        vars: &context.workspace.config.vars,
        secrets: &secrets,
        state: job.state.as_deref(),
        continues: job.continues,
    };
    let mut print = |text: &str| context.print(step.name(), text);
    let mut worker = context.workers.take(context, function.runtime)?;
    let mut late: Vec<(Fact, String)> = Vec::new();
    let (mut request, mut has_asked) = (Request::Run(task), false);
    let done: Done = loop {
        let (table, form) = match worker.exchange(&request, &limit, &mut print)? {
            Reply::Done(done) => break done,
            Reply::Failed(error) | Reply::Broken(error) => return Err(error),
            Reply::Need { table, form, declared: None } => (table, form),
            Reply::Need { form, declared: Some((alias, portion)), .. } => {
                let bound = job.inputs.iter().find(|bound| bound.input.alias.as_ref() == Some(&alias));
                let bound = bound.ok_or_else(|| Error::internal(format!("there is no input `{alias}`")))?;
                request = answer(job, handed(context, &bound.asked(portion, form), &limit))?;
                continue;
            }
            Reply::Ask(question) => {
                has_asked = true;
                request = match questions::answer(job, &question, &limit) {
                    Err(error) if error.kind == Kind::Interrupted => return Err(error),
                    outcome => outcome.map_or_else(Request::Refuse, Request::Answer),
                };
                continue;
            }
        };
        let asked = Instant::now();
        let bound = worker.while_waiting(|| job.builder.late_input(&table, form))?;
        limit.excuse(asked.elapsed());
        // A table that is missing is recorded too, in case the step carries on without it.
        let fact = Fact::Input(table.clone());
        if !step.produces(&table) && !late.iter().any(|(known, _)| *known == fact) {
            let version = bound.as_ref().ok().and_then(|bound| bound.identity().0.cloned());
            late.push((fact, version.unwrap_or_else(|| ABSENT.to_owned())));
        }
        request = answer(job, bound.and_then(|bound| handed(context, &bound, &limit)))?;
    };
    drop(worker);
    if done.outputs.len() != step.outputs.len() {
        return Err(Error::internal("a worker answered for the wrong number of outputs"));
    }
    let mut yielded =
        Yielded { observed: observed_facts(job, &done.observed)?, state: done.state, ..Yielded::default() };
    yielded.observed.extend(late);
    yielded.has_asked = has_asked;
    yielded.asked_whole.clone_from(&done.observed.asked_whole);
    yielded.plots = plots
        .is_dir()
        .then(|| received::folder_contents(context, &plots, Shape::Files, &limit))
        .transpose()?;
    // R does not say which it has read.
    let used: Vec<_> = secrets
        .iter()
        .filter(|(name, _)| function.runtime.is_r() || done.observed.secrets.contains(name))
        .collect();
    for (position, (output, written)) in step.outputs.iter().zip(done.outputs).enumerate() {
        yielded.writes.extend(written.write.clone().map(|write| (position, write)));
        yielded.warnings.extend(written.warnings.iter().map(|warning| warning.clone().at(&step.origin)));
        let contents = received::contents(job, &output.table, written, &folders[position], &limit);
        let contents = contents.and_then(|contents| {
            contents
                .iter()
                .try_for_each(|contents| refuse_secrets(context, contents, &used, &limit))
                .map(|()| contents)
        });
        let contents = contents.map_err(|error| error.context(format!("cannot store `{}`", output.table)))?;
        yielded.outputs.push(contents.map(|contents| (contents, None)));
    }
    Ok(yielded)
}

/// The step may handle a refusal, unless it cannot go on anyway.
fn answer<'a>(job: &Job, input: Result<Handed>) -> Result<Request<'a>> {
    match input {
        Ok(input) => Ok(Request::Give(input)),
        Err(error) if job.builder.is_blocked() || error.kind == Kind::Interrupted => Err(error),
        Err(error) => Ok(Request::Refuse(error)),
    }
}

/// What the code used beyond what was declared for it.
fn observed_facts(job: &Job, observed: &Observed) -> Result<Vec<(Fact, String)>> {
    let (context, step) = (job.context(), job.builder.step);
    let declared_packages = context.packages.facts(step.packages.iter().map(String::as_str), &context.cache);
    let packages =
        context.packages.facts(observed.packages.iter().map(String::as_str), &context.cache).into_keys();
    let packages = packages.chain(
        observed
            .packages
            .iter()
            .filter(|name| name.starts_with(RLibrary::PREFIX))
            .cloned()
            .map(Fact::Package),
    );
    let modules =
        observed.modules.iter().filter(|file| **file != step.origin.file).cloned().map(Fact::Module);
    let vars = observed.vars.iter().cloned().map(Fact::Var).chain(observed.all_vars.then_some(Fact::Vars));
    let facts = vars
        .chain(modules)
        .chain(packages)
        .filter(|fact| !step.facts.contains_key(fact) && !declared_packages.contains_key(fact));
    facts.map(|fact| job.builder.probe(&fact).map(|value| (fact, value))).collect()
}
