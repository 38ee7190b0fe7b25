//! Plans, runs and their logs, and the server's health.

use std::sync::mpsc::RecvTimeoutError;

use axum::http::Method;
use rmcp::schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tablemill_model::limit::PULSE;
use tablemill_model::{Error, Result, TableName};

use super::{Call, Nothing, Operation};
use crate::requests::Wanted;

const MAX_RUNS: u32 = 1000;

pub fn all() -> Vec<Operation> {
    vec![
        Operation::new(
            "health",
            (Method::GET, "/health"),
            "Gives `status` (`ok`, or `degraded` while there are `problems` or `failing` steps), the run that is \
             `running`, those that are `queued`, and the name of the `project`.",
            health,
        )
        .no_tool(),
        Operation::new(
            "progress",
            (Method::GET, "/progress"),
            "Tells how far this server's latest `run` has come: how many steps are `selected` and `done`, those that \
             are `running`, and the reports of the `steps` that had anything to do. `run` is null before the first.",
            |call, Nothing {}| Ok(call.service.events.progress().to_json()),
        )
        .no_tool(),
        Operation::new(
            "plan",
            (Method::POST, "/plan"),
            "Says which `steps` a run would build and why, and lists the project's `errors`. It changes nothing.",
            |call, wanted: Wanted| call.open()?.plan(&wanted.options()),
        )
        .read_only(),
        Operation::new(
            "run",
            (Method::POST, "/runs"),
            "Builds what is stale, publishes what succeeded in one commit, and delivers it to its targets. Gives the \
             `run`'s id and `status`; once it is over, also its `commit`, each of its `steps` with rows or an error, \
             and its `deliveries` with the object written, its table, rows and bytes.",
            run,
        ),
        Operation::new(
            "list_runs",
            (Method::GET, "/runs"),
            "Lists `runs`, the latest first, with their steps and deliveries. Those that triggers started are included.",
            runs,
        ),
        Operation::new(
            "read_logs",
            (Method::GET, "/runs/{run}"),
            "Gives one run: its `status`, its `steps` with their errors, its `deliveries`, and the `log` of what its \
             steps printed.",
            detail,
        ),
        Operation::new(
            "cancel",
            (Method::POST, "/runs/{run}/cancel"),
            "Stops a run of this server that is queued or under way. It publishes nothing more.",
            cancel,
        )
        .no_tool(),
        Operation::new(
            "list_deliveries",
            (Method::GET, "/deliveries"),
            "Lists the `deliveries` that are still owed, each with its attempts and last error.",
            |call, Nothing {}| Ok(json!({ "deliveries": call.open()?.deliveries(&[])? })),
        )
        .no_tool(),
    ]
}

fn health(call: &Call, Nothing {}: Nothing) -> Result<Value> {
    let mut activity = call.service.runner.activity();
    activity.running.take_if(|run| !call.service.events.has_begun(run));
    let is_well = activity.problems.is_empty() && activity.failing.is_empty();
    let mut health = serde_json::to_value(activity)?;
    health["status"] = if is_well { "ok" } else { "degraded" }.into();
    health["version"] = env!("CARGO_PKG_VERSION").into();
    health["project"] = call.service.site.folder.file_name().map(|name| name.to_string_lossy()).into();
    Ok(health)
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Run {
    #[serde(flatten)]
    wanted: Wanted,
    /// Whether to answer only when the run is over. By default a tool does, and HTTP does not.
    wait: Option<bool>,
}

fn run(call: &Call, Run { wanted, wait }: Run) -> Result<Value> {
    let service = call.service;
    let (run, report) = service.runner.request(wanted)?;
    if !wait.unwrap_or(!service.is_serving) {
        return Ok(json!({ "run": run, "status": "queued" }));
    }
    loop {
        match report.recv_timeout(PULSE) {
            Ok(report) => {
                return Ok(serde_json::to_value(tablemill_engine::RunReport { run: Some(run), ..report })?);
            }
            Err(RecvTimeoutError::Timeout) if !call.limit.is_cancelled() => {}
            // An assistant has withdrawn its call. An HTTP client may only have lost its connection.
            Err(RecvTimeoutError::Timeout) if !service.is_serving && service.runner.cancel(&run) => {
                return Err(Error::interrupted());
            }
            Err(_) => return Err(Error::interrupted()),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Runs {
    /// How many; 10 by default, and at most 1,000.
    limit: Option<u32>,
}

fn runs(call: &Call, Runs { limit }: Runs) -> Result<Value> {
    Ok(json!({ "runs": call.open()?.run_summaries(limit.unwrap_or(10).min(MAX_RUNS))? }))
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct OneRun {
    /// The id of a run, or of its commit.
    run: String,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Detail {
    /// The id of a run, or of its commit.
    run: String,
    /// Give only what this step printed.
    step: Option<String>,
    /// Give only so many lines, the last ones. `log_lines` says how many there are.
    lines: Option<usize>,
}

fn detail(call: &Call, Detail { run, step, lines }: Detail) -> Result<Value> {
    // First, since a run leaves the queue before it enters the store.
    let activity = call.service.runner.activity();
    let is_pending = activity.queued.contains(&run) || activity.running.as_ref() == Some(&run);
    match (call.open()?.run_detail(&run)?, call.service.runner.unstarted(&run)) {
        (_, Some(report)) => Ok(json!({ "run": run, "status": report.status, "errors": report.errors })),
        (Some(mut detail), _) if !activity.queued.contains(&run) => {
            let step = step.map(TableName::new);
            detail.log.retain(|line| step.as_ref().is_none_or(|step| line.step == *step));
            let count = detail.log.len();
            detail.log.drain(..count.saturating_sub(lines.unwrap_or(count)));
            let mut answer = serde_json::to_value(detail)?;
            answer["log_lines"] = count.into();
            Ok(answer)
        }
        _ if is_pending => Ok(json!({ "run": run, "status": "queued" })),
        _ => Err(Error::usage(format!("unknown run `{run}`"))),
    }
}

fn cancel(call: &Call, OneRun { run }: OneRun) -> Result<Value> {
    match call.service.runner.cancel(&run) {
        true => Ok(json!({ "run": run, "status": "cancelling" })),
        false => Err(Error::usage(format!("this server has no run `{run}` queued or under way"))),
    }
}
