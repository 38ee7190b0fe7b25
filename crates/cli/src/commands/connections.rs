//! `connection`: lists and checks connections.

use clap::Subcommand;
use serde_json::json;
use tablemill_engine::connect::{Access, Finding};
use tablemill_model::{Error, Result};

use super::{Call, FAILED, SUCCEEDED};
use crate::grid::Grid;
use crate::output::printable;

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
