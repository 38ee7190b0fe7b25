//! `log`: runs, one run, or one table's versions.

use tablemill_engine::{RunDetail, RunSummary};
use tablemill_model::text::{counted, grouped, joined};
use tablemill_model::{Error, Result, TableName};
use tablemill_store::TableVersion;

use super::{Call, plain};
use crate::diagnostic::{Level, render};
use crate::grid::Grid;
use crate::output::{local_time, seconds, short};
use crate::progress::{delivery_line, printed_line, step_line};

pub fn log(call: &Call, subject: Option<&str>, limit: u32, at: Option<&str>) -> Result<()> {
    let workspace = call.workspace;
    let Some(subject) = subject else {
        let runs = if call.json { workspace.runs(limit)? } else { runs_with_one_log(call, limit)? };
        return call.report(&runs, |runs| {
            let latest = runs.iter().find(|RunDetail { summary, log, .. }| {
                !(summary.steps.is_empty() && summary.deliveries.is_empty() && log.is_empty())
            });
            joined([list(runs)].into_iter().chain(latest.map(|run| detail(call, run))), "\n")
        });
    };
    if let Some(history) = workspace.history(&TableName::new(subject), at, limit)? {
        return call.report(&history, |history| versions(history));
    }
    let unknown = || {
        Error::usage(format!("no published table, run or commit is called `{subject}`"))
            .hint("`tablemill log` lists runs")
    };
    let commit = workspace.snapshot(Some(subject)).ok().and_then(|snapshot| snapshot.commit);
    call.report(&workspace.run_detail(commit.as_deref().unwrap_or(subject))?.ok_or_else(unknown)?, |run| {
        detail(call, run)
    })
}

/// At most one log is shown, so the earlier ones are not held in memory.
fn runs_with_one_log(call: &Call, limit: u32) -> Result<Vec<RunDetail>> {
    let (mut runs, mut has_log) = (Vec::new(), false);
    for summary in call.workspace.run_summaries(limit)? {
        let Some(mut run) = call.workspace.run_detail(&summary.run)? else { continue };
        if has_log {
            run.log = Vec::new();
        }
        has_log |= !run.log.is_empty();
        runs.push(run);
    }
    Ok(runs)
}

fn list(runs: &[RunDetail]) -> String {
    let mut grid = Grid::new([
        ("run", false),
        ("started", false),
        ("branch", false),
        ("status", false),
        ("took", true),
        ("commit", false),
        ("changed", false),
    ]);
    for RunDetail {
        summary: RunSummary { run, branch, started, status, commit, seconds: took, .. },
        changes,
        ..
    } in runs
    {
        let changed = match &changes[..] {
            [] | [_] | [_, _] => joined(changes.iter().map(|change| &change.table), ", "),
            many => counted(many.len() as u64, "table"),
        };
        let commit = commit.as_deref().map(short).unwrap_or_default();
        grid.add([
            short(run).into(),
            local_time(started),
            branch.clone(),
            status.clone(),
            took.map(seconds).unwrap_or_default(),
            commit.into(),
            changed,
        ]);
    }
    grid.take("")
}

fn detail(call: &Call, run: &RunDetail) -> String {
    let RunSummary { run: id, started, status, commit, steps, deliveries, errors, .. } = &run.summary;
    let commit = commit.as_ref().map(|commit| format!(", commit {}", short(commit))).unwrap_or_default();
    let mut text = format!("Run {} of {}: {status}{commit}\n", short(id), local_time(started));
    let printed = |wanted: &dyn Fn(&TableName) -> bool| {
        run.log
            .iter()
            .filter(|line| wanted(&line.step))
            .map(|line| printed_line(line.step.as_str(), &line.text))
            .collect::<String>()
    };
    let root = call.progress.root();
    for step in steps {
        text += &(printed(&|name| *name == step.name) + &step_line(step));
        text.extend(step.warnings.iter().map(|warning| render(warning, &root, Level::Warning)));
        text.extend(step.error.iter().map(|error| render(error, &root, Level::Error)));
    }
    text += &printed(&|name| !steps.iter().any(|step| step.name == *name));
    for delivery in deliveries {
        text += &delivery_line(delivery);
        text.extend(delivery.error.iter().map(|error| render(error, &root, Level::Error)));
    }
    text.extend(errors.iter().map(|error| render(error, &root, Level::Error)));
    plain(&text)
}

pub fn versions(versions: &[TableVersion]) -> String {
    let mut grid = Grid::new([
        ("version", false),
        ("commit", false),
        ("published", false),
        ("change", false),
        ("rows", true),
    ]);
    for (back, version) in versions.iter().enumerate() {
        let name = if back == 0 { "HEAD".to_owned() } else { format!("HEAD~{back}") };
        let rows = version.rows.map_or_else(|| "removed".to_owned(), |rows| grouped(rows as u64));
        grid.add([
            name,
            short(&version.commit).into(),
            local_time(&version.time),
            format!("{:?}", version.change).to_lowercase(),
            rows,
        ]);
    }
    grid.take("")
}
