//! Brings a SQL step's table up to date from the rows that its inputs gained.
//!
//! [`tablemill_duck::upkeep`] writes the queries. This decides when they apply, and runs them. If one of them
//! fails, the step's own query runs, so the user sees only errors that are about their own text.

pub(crate) mod forecast;
mod refresh;

use std::collections::BTreeMap;

use tablemill_connect::mask;
use tablemill_duck::Session;
use tablemill_duck::upkeep::{Obstacle, Tables, Upkeep, may_keep_totals};
use tablemill_model::continuity::Restart;
use tablemill_model::{At, Fact, Kind, Query, Reason, Result, Step, Strategy, TableName, locked};
use tablemill_store::LogLine;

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
    // Where the code changed or an input was rewritten, the run's own reasons say why the build is full.
    let growth = growth(context, job.reasons)?.ok();
    if growth.is_none() && (step.inputs.is_empty() || !may_keep_totals(session, &query.text)) {
        return Ok(None);
    }
    let log_full_build = |obstacle: &str| log(job, &format!("a full build, since {obstacle}"));
    let upkeep = match Upkeep::of(session, &query.text) {
        Ok(upkeep) => upkeep,
        Err(obstacle) => {
            if growth.is_some() {
                log_full_build(&obstacle);
            }
            return Ok(None);
        }
    };
    let limit = session.limit().clone();
    if let Some(growth) = growth {
        let outcome = match upkeep.allows(&named(step, growth.keys())) {
            Ok(()) => Refresh::new(job, &upkeep, session).with_added(&growth),
            Err(obstacle) => Ok(Err(obstacle)),
        };
        match outcome {
            Ok(Ok(yielded)) => return Ok(Some(yielded)),
            Ok(Err(obstacle)) => log_full_build(&obstacle),
            // The fault is probably in the rows, so building totals from all of them would only fail again.
            Err(error) if error.kind == Kind::Step => {
                limit.check()?;
                context.print(
                    step.name(),
                    &format!("running in full, since the added rows alone failed: {error}"),
                );
                return Ok(None);
            }
            Err(error) => return Err(error),
        }
    }
    let keeps_totals = upkeep.groupings.iter().any(|grouping| !grouping.is_the_result())
        && step.inputs.iter().any(|input| upkeep.allows(&named(step, [&input.table])).is_ok());
    if !keeps_totals {
        return Ok(None);
    }
    match Refresh::new(job, &upkeep, session).in_full() {
        // The query as written may still succeed, since DuckDB skips the columns and groups that it does not need.
        Err(error) if error.kind == Kind::Step => {
            limit.check()?;
            log(job, &format!("running the query as written, since its totals could not be kept: {error}"));
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

/// Adds a line to the step's log, without showing it on the terminal.
fn log(job: &Job, text: &str) {
    if let Some(log) = locked(&job.context().log).as_mut() {
        // A log that cannot be written is no reason to fail the step.
        let _ = log.add(&LogLine { step: job.builder.step.name().clone(), text: mask::text(text) });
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
                match context.store.rows_shared(to, from)? {
                    Some(rows) if have_same_columns(context, from, to)? => growth.insert(table.clone(), rows),
                    Some(_) => return Ok(Err(format!("`{table}` has other columns or types"))),
                    None => return Ok(Err(Restart::Rewritten(table.clone()).to_string())),
                };
            }
            Reason::Changed { fact, .. } if fact.is_about_checks() => {}
            other => return Ok(Err(other.to_string())),
        }
    }
    Ok(Ok(growth))
}

/// A query may make something else of the earlier rows once their columns have wider types.
fn have_same_columns(context: &Context, earlier: &str, later: &str) -> Result<bool> {
    let earlier = context.store.version_record(earlier)?.map(|version| version.contents.schema);
    let later = context.store.version_record(later)?.map(|version| version.contents.schema);
    Ok(earlier == later)
}

/// What the step's query calls `tables`.
fn named<'a>(step: &Step, tables: impl IntoIterator<Item = &'a TableName>) -> Tables {
    let inputs = |table: &'a TableName| step.inputs.iter().filter(move |input| input.table == *table);
    tables.into_iter().flat_map(inputs).map(|input| input.name_in_query()).collect()
}
