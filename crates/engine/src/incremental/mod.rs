//! Brings a SQL step's table up to date from the rows that its inputs gained.
//!
//! [`tablemill_duck::upkeep`] writes the queries. This decides when they apply, and runs them. If one of them
//! fails, the step's own query runs, so the user sees only errors that are about their own text.

pub(crate) mod forecast;
mod refresh;

use std::collections::BTreeMap;

use tablemill_duck::Session;
use tablemill_duck::upkeep::{Obstacle, Tables, Upkeep, may_keep_totals};
use tablemill_model::continuity::Restart;
use tablemill_model::{At, Fact, Kind, Query, Reason, Result, Step, Strategy, TableName};

use self::refresh::Refresh;
use crate::context::Context;
use crate::execute::{Job, Yielded};

/// For each input that grew, the number of rows that it had before.
type Growth = BTreeMap<TableName, u64>;

/// Gives nothing where the step's own query is the way to build it.
pub(crate) fn execute(job: &Job, query: &Query, session: &mut Session) -> Result<Option<Yielded>> {
    let (context, step) = (job.context(), job.builder.step);
    if obstacle_in(step).is_some() || job.inputs.iter().any(|bound| bound.version.is_none()) {
        return Ok(None);
    }
    let growth = growth(context, job.reasons)?.ok();
    if growth.is_none() && (step.inputs.is_empty() || !may_keep_totals(session, &query.text)) {
        return Ok(None);
    }
    let Ok(upkeep) = Upkeep::of(session, &query.text) else { return Ok(None) };
    let limit = session.limit().clone();
    if let Some(growth) = growth.filter(|growth| upkeep.allows(&named(step, growth.keys())).is_ok()) {
        match Refresh::new(job, &upkeep, session).with_added(&growth) {
            Ok(None) => {}
            Err(error) if error.kind == Kind::Step => {
                limit.check()?;
                context.print(
                    step.name(),
                    &format!("running in full, since the added rows alone failed: {error}"),
                );
            }
            outcome => return outcome,
        }
    }
    let keeps_totals = upkeep.groupings.iter().any(|grouping| !grouping.is_the_result())
        && step.inputs.iter().any(|input| upkeep.allows(&named(step, [&input.table])).is_ok());
    match keeps_totals.then(|| Refresh::new(job, &upkeep, session).in_full()).transpose() {
        Err(error) if error.kind == Kind::Step => limit.check().map(|()| None),
        outcome => outcome,
    }
}

/// Why the step's table is not simply its query's result over the current inputs.
fn obstacle_in(step: &Step) -> Option<Obstacle> {
    let output = &step.outputs[0];
    if let Some(input) =
        step.inputs.iter().find(|input| input.at != At::CURRENT || step.produces(&input.table))
    {
        Some(format!("it reads the history of `{}`", input.table))
    } else if output.write.strategy != Strategy::Replace {
        Some(format!("it has `write = \"{}\"`", output.write.strategy.name()))
    } else if !output.before.is_empty() || !output.after.is_empty() || step.continuity.is_some() {
        Some("it does more than one query".to_owned())
    } else {
        step.always.clone()
    }
}

/// How the inputs grew, if that is all that has changed.
fn growth(context: &Context, reasons: &[Reason]) -> Result<Result<Growth, Obstacle>> {
    let mut growth = Growth::new();
    for reason in reasons {
        match reason {
            Reason::Changed { fact: Fact::Input(table), from: Some(from), to: Some(to) } => {
                match context.rows_kept(from, to)? {
                    Some(rows) => growth.insert(table.clone(), rows),
                    None => return Ok(Err(Restart::Rewritten(table.clone()).to_string())),
                };
            }
            Reason::Changed { fact, .. } if fact.is_about_checks() => {}
            other => return Ok(Err(other.to_string())),
        }
    }
    Ok(Ok(growth))
}

/// What the step's query calls `tables`.
fn named<'a>(step: &Step, tables: impl IntoIterator<Item = &'a TableName>) -> Tables {
    let inputs = |table: &'a TableName| step.inputs.iter().filter(move |input| input.table == *table);
    tables.into_iter().flat_map(inputs).map(|input| input.name_in_query()).collect()
}
