//! `run` and `plan`.

use tablemill_engine::{Action, Plan, RunOptions, RunReport, RunStatus, Status};
use tablemill_model::Result;
use tablemill_model::text::{counted, joined, listed};

use super::{Call, FAILED, INTERRUPTED, INVALID, SUCCEEDED};
use crate::grid::Grid;
use crate::output::{self, err, printable, seconds, short};

pub fn run(call: &Call, options: &RunOptions) -> Result<i32> {
    conclude(call, &call.workspace.run(options))
}

/// Tells how a run ended, and gives the exit code.
pub fn conclude(call: &Call, report: &RunReport) -> Result<i32> {
    call.progress.finish();
    call.show_errors(&report.errors);
    if report.run.is_some() {
        err(&summary(report));
    }
    if call.json {
        output::json(report)?;
    }
    Ok(match report.status {
        RunStatus::Succeeded => SUCCEEDED,
        RunStatus::Failed => FAILED,
        RunStatus::Invalid => INVALID,
        RunStatus::Interrupted => INTERRUPTED,
    })
}

pub(super) fn summary(report: &RunReport) -> String {
    let statuses = [
        (Status::Built, "built"),
        (Status::Incremental, "incremental"),
        (Status::Unchanged, "unchanged"),
        (Status::Failed, "failed"),
        (Status::Blocked, "blocked"),
    ];
    let counts =
        statuses.iter().map(|(status, word)| (report.count(*status), word)).filter(|(count, _)| *count > 0);
    let counts = joined(counts.map(|(count, word)| format!("{count} {word}")), ", ");
    let counts = if counts.is_empty() { "no steps".to_owned() } else { counts };
    let failed: Vec<_> =
        report.steps.iter().filter(|step| step.status == Status::Failed).map(|step| &step.name).collect();
    let outcome = match (&report.commit, report.status) {
        (Some(commit), _) => format!("Published commit {}", short(commit)),
        (None, RunStatus::Succeeded) => "Nothing new to publish".to_owned(),
        (None, RunStatus::Interrupted) => "Interrupted, and nothing published".to_owned(),
        (None, _) => "Nothing published".to_owned(),
    };
    let mut text =
        format!("{}: {counts} in {}\n", console::style(outcome).bold().for_stderr(), seconds(report.seconds));
    text.extend((!failed.is_empty()).then(|| format!("Failed: {}\n", listed(failed))));
    text.extend(
        (!report.retired.is_empty())
            .then(|| format!("Retired, with the data kept: {}\n", listed(&report.retired))),
    );
    text.extend(super::deliveries::summary(&report.deliveries));
    text
}

pub fn plan(call: &Call, options: &RunOptions) -> Result<i32> {
    let plan = call.workspace.plan(options)?;
    if call.json || plan.errors.is_empty() {
        call.report(&plan, plan_text)?;
    }
    call.show_errors(&plan.errors);
    Ok(if plan.errors.is_empty() { SUCCEEDED } else { INVALID })
}

fn plan_text(plan: &Plan) -> String {
    let mut grid = Grid::new([("step", false), ("action", false), ("reason", false)]);
    for step in &plan.steps {
        let action = match step.action {
            Action::Run => "run",
            Action::Check => "check",
            Action::Skip => "skip",
        };
        grid.add([step.name.to_string(), action.to_owned(), printable(&step.reason)]);
    }
    for table in &plan.retire {
        grid.add([table.to_string(), "retire".to_owned(), "its step is gone; the data is kept".to_owned()]);
    }
    let step_notes =
        plan.steps.iter().flat_map(|step| step.notes.iter().map(|note| format!("`{}`: {note}", step.name)));
    let notes: String =
        plan.notes.iter().cloned().chain(step_notes).map(|note| format!("note: {note}\n")).collect();
    let stale = plan.steps.iter().filter(|step| step.action != Action::Skip).count();
    format!("{}\n{notes}{stale} of {} would run\n", grid.take(""), counted(plan.steps.len() as u64, "step"))
}
