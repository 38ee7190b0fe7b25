//! Decides whether a step with a continuity goes on from its last result.

use tablemill_model::continuity::{Continues, Continuity, OUT_OF_STEP, Restart};
use tablemill_model::{At, Error, Fact, Result, Shape, Step, Strategy, Version};
use tablemill_store::{Batch, Build, Snapshot};

use crate::context::Context;
use crate::facts::Versions;
use crate::inputs::Bound;

/// Whether the step puts its work off because the step of one of its inputs has, ever since it was written.
pub(crate) fn must_wait(step: &Step, versions: &Versions) -> bool {
    step.continuity.is_some() && step.needs().any(|(table, _)| versions.current(table).is_none())
}

/// Whether the step continues from `previous`. If it does not, `inputs` are made whole.
pub(crate) fn settle(
    context: &Context,
    step: &Step,
    published: &Snapshot,
    previous: Option<&Build>,
    inputs: &mut [Bound],
) -> Result<bool> {
    let Some(continuity) = step.continuity.as_ref().filter(|own| own.continues != Continues::Never) else {
        return Ok(false);
    };
    let restart = match previous {
        Some(previous) => obstacle(context, step, continuity, published, previous, inputs)?,
        None => Some(Restart::FirstRun),
    };
    let Some(restart) = restart else { return Ok(true) };
    if continuity.continues == Continues::OrFails && !restart.is_expected() {
        return Err(Error::step(format!("`{}` must run incrementally, and cannot: {restart}", step.name()))
            .hint("to start it over, raise its semantic version, or name it with `--full-refresh`"));
    }
    if restart != Restart::FirstRun {
        context.print(step.name(), &format!("running in full, since {restart}"));
    }
    inputs.iter_mut().for_each(Bound::forget);
    Ok(false)
}

/// Readies the batch for writing. Gives false if the step has put its work off.
pub(crate) fn conclude(batch: &mut Batch, bases: &[Option<Version>], has_new_data: bool) -> bool {
    if batch.versions.iter().all(Option::is_none) {
        return false;
    }
    let is_left_behind = |(new, base): (&Option<_>, &Option<Version>)| {
        new.is_none() && base.as_ref().is_some_and(|base| base.shape != Shape::Nothing)
    };
    batch.state = batch.versions.iter().zip(bases).any(is_left_behind).then(|| OUT_OF_STEP.to_owned());
    // New code alone may replace a table, but appending again would double its rows.
    for (position, write) in &batch.writes {
        if write.strategy == Strategy::Append && !has_new_data {
            batch.versions[*position] = None;
        }
    }
    true
}

fn obstacle(
    context: &Context,
    step: &Step,
    continuity: &Continuity,
    published: &Snapshot,
    previous: &Build,
    inputs: &[Bound],
) -> Result<Option<Restart>> {
    let mut entries = step.tables().filter_map(|table| published.entries.get(table));
    let is_apart = entries.any(|entry| entry.build.id != previous.id)
        || context.store.state(previous)?.as_deref() == Some(OUT_OF_STEP);
    let followed: Vec<&Bound> = inputs.iter().filter(|bound| bound.input.at == At::New).collect();
    let was_read = |bound: &Bound| previous.recipe.version_read(&bound.input.table).is_some();
    Ok(match previous.recipe.declared.get(&Fact::Generation) {
        None => Some(Restart::FirstRun),
        Some(generation) if *generation != continuity.generation => Some(Restart::NewGeneration),
        _ if is_apart => Some(Restart::OutOfStep),
        // With none of its old inputs left, continuing would add the new ones' rows to those they replace.
        _ if !followed.is_empty() && !followed.iter().any(|bound| was_read(bound)) => {
            Some(Restart::OtherInputs)
        }
        _ => followed
            .iter()
            .find(|bound| was_read(bound) && !bound.is_increment())
            .map(|bound| Restart::Rewritten(bound.input.table.clone())),
    })
}
