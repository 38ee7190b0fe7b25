//! `connection`, `secret` and `deliveries`.

use std::io::{IsTerminal, Read};
use std::path::Path;

use clap::Subcommand;
use serde_json::json;
use tablemill_engine::connect::{Access, Finding, Secrets};
use tablemill_engine::{DeliveryStatus, Overrides};
use tablemill_model::text::counted;
use tablemill_model::{Error, Kind, Result};
use tablemill_project::Config;
use tablemill_store::Owed;

use super::{Call, FAILED, SUCCEEDED};
use crate::grid::{Grid, READABLE_WIDTH, value};
use crate::output::{self, err, local_time, out, printable, short};

#[derive(Subcommand)]
pub enum ConnectionCommand {
    /// Prove that connections can read and write, or name what keeps them from it
    Check {
        /// [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
    /// List the connections
    #[command(alias = "list")]
    Ls,
}

#[derive(Subcommand)]
pub enum SecretCommand {
    /// Keep a secret, typed at a prompt or read from standard input
    Set {
        name: String,
        /// For every project, and not for this one alone
        #[arg(long)]
        global: bool,
    },
    /// List the names of the secrets
    #[command(alias = "list")]
    Ls,
    /// Forget a secret
    #[command(alias = "remove")]
    Rm {
        name: String,
        /// The one for every project
        #[arg(long)]
        global: bool,
    },
}

#[derive(Subcommand)]
pub enum DeliveriesCommand {
    /// List what is still owed [default]
    #[command(alias = "list")]
    Ls,
    /// Try again now, without a run
    Retry {
        /// Tables, or ids of deliveries [default: all]
        #[arg(value_name = "TABLE|ID")]
        subjects: Vec<String>,
    },
    /// Give deliveries up
    Drop {
        /// Tables, or ids of deliveries
        #[arg(value_name = "TABLE|ID", required_unless_present = "all", conflicts_with = "all")]
        subjects: Vec<String>,
        /// All that is owed
        #[arg(long)]
        all: bool,
    },
}

pub(super) fn connection(call: &Call, command: &ConnectionCommand) -> Result<i32> {
    let connections = &call.workspace.config.connections;
    let ConnectionCommand::Check { names } = command else {
        let mut grid = Grid::new([("connection", false), ("type", false)]);
        connections
            .iter()
            .for_each(|connection| grid.add([printable(&connection.name), connection.system.name().into()]));
        let listed = connections
            .iter()
            .map(|connection| json!({ "name": connection.name, "type": connection.system }));
        return call.report(&listed.collect::<Vec<_>>(), |_| grid.take("")).map(|()| SUCCEEDED);
    };
    if connections.iter().next().is_none() && names.is_empty() {
        return Err(Error::usage("the project has no connections")
            .hint("add `[connections.NAME]` to `tablemill.toml`"));
    }
    let findings = call.workspace.check_connections(names)?;
    call.report(&findings, |findings| findings_text(findings))?;
    let errors = findings.iter().filter_map(|finding| {
        Some(finding.error.clone()?.context(format!(
            "`{}` cannot {}",
            finding.connection,
            verb(finding.access)
        )))
    });
    call.show_errors(&errors.collect::<Vec<_>>());
    Ok(if findings.iter().all(|finding| finding.ok) { SUCCEEDED } else { FAILED })
}

fn verb(access: Access) -> &'static str {
    match access {
        Access::Read => "read",
        Access::Write => "write",
    }
}

fn findings_text(findings: &[Finding]) -> String {
    let mut grid = Grid::new([("connection", false), ("access", false), ("result", false), ("where", false)]);
    for Finding { connection, access, subject, cause, .. } in findings {
        let result = cause.map_or("ok".to_owned(), |cause| format!("failed: {}", cause.words()));
        grid.add([printable(connection), verb(*access).to_owned(), result, printable(subject)]);
    }
    grid.take("")
}

/// Works outside a project too, on the secrets that all projects share.
pub(super) fn secret(
    folder: &Path,
    overrides: &Overrides,
    command: &SecretCommand,
    as_json: bool,
) -> Result<()> {
    let is_global =
        matches!(command, SecretCommand::Set { global: true, .. } | SecretCommand::Rm { global: true, .. });
    let (secrets, scope) = match (!is_global).then(|| Config::load(folder, overrides)) {
        Some(Ok(config)) => {
            let scope =
                config.env.map_or("this project".to_owned(), |env| format!("`--env {env}` of this project"));
            (config.connections.secrets, scope)
        }
        Some(Err(error)) if error.kind != Kind::Usage || overrides.env.is_some() || !folder.is_dir() => {
            return Err(error);
        }
        _ => (Secrets::of(None, None), "every project".to_owned()),
    };
    let (name, done) = match command {
        SecretCommand::Ls if as_json => return output::json(&secrets.all()?.keys().collect::<Vec<_>>()),
        SecretCommand::Ls => {
            return out(&secrets.all()?.keys().map(|name| format!("{name}\n")).collect::<String>());
        }
        SecretCommand::Set { name, .. } => (name, secrets.set(name, &read_secret()?).map(|()| "Kept")?),
        SecretCommand::Rm { name, .. } => (name, secrets.remove(name).map(|()| "Forgot")?),
    };
    err(&format!("{done} the secret `{name}`, for {scope}\n"));
    if as_json { output::json(&json!({ "name": name })) } else { Ok(()) }
}

fn read_secret() -> Result<String> {
    if std::io::stdin().is_terminal() {
        err("Secret (not shown): ");
        return Ok(console::Term::stderr().read_secure_line()?);
    }
    let mut text = String::new();
    std::io::stdin()
        .read_to_string(&mut text)
        .map_err(|error| Error::usage(format!("cannot read the secret: {error}")))?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

pub(super) fn deliveries(call: &Call, command: Option<&DeliveriesCommand>) -> Result<i32> {
    match command {
        None | Some(DeliveriesCommand::Ls) => {
            call.report(&call.workspace.deliveries(&[])?, |owed| owed_text(owed))?
        }
        Some(DeliveriesCommand::Drop { subjects, .. }) => {
            let dropped = call.workspace.drop_deliveries(subjects)?;
            call.report(&dropped, |dropped| {
                format!("Gave up {}\n", counted(dropped.len() as u64, "version"))
            })?;
        }
        Some(DeliveriesCommand::Retry { subjects }) => {
            let reports = call.workspace.retry_deliveries(subjects)?;
            call.report(&reports, |_| String::new())?;
            err(&summary(&reports).unwrap_or_else(|| "Nothing is owed\n".to_owned()));
            if reports.iter().any(|report| report.status == DeliveryStatus::Failed) {
                return Ok(FAILED);
            }
        }
    }
    Ok(SUCCEEDED)
}

/// A line about the deliveries that have not arrived, if there are any.
pub(super) fn summary(reports: &[tablemill_engine::DeliveryReport]) -> Option<String> {
    let owed = reports.iter().filter(|report| report.status != DeliveryStatus::Delivered).count() as u64;
    (owed > 0).then(|| {
        format!(
            "Still to deliver: {}; the next run tries, as does `tablemill deliveries retry`\n",
            counted(owed, "version")
        )
    })
}

fn owed_text(all: &[Owed]) -> String {
    if all.is_empty() {
        return "Nothing is owed\n".to_owned();
    }
    let columns = ["id", "table", "target", "since", "attempts", "last error"];
    let mut grid = Grid::new(columns.map(|name| (name, name == "attempts")));
    for owed in all {
        let env = owed.env.as_ref().map(|env| format!(" (--env {env})")).unwrap_or_default();
        // What comes before the cause is in the other columns.
        let cause = owed
            .error
            .as_ref()
            .map_or("", |error| error.message.split_once("`: ").map_or(&error.message, |(_, cause)| cause));
        grid.add([
            short(&owed.id).to_owned(),
            owed.table.to_string(),
            printable(&format!("{}{env}", owed.locator)),
            local_time(&owed.since),
            owed.attempts.to_string(),
            value(Some(cause), 2 * READABLE_WIDTH),
        ]);
    }
    grid.take("")
}
