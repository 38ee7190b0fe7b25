//! `deliveries`: what is still owed to other systems.

use clap::Subcommand;
use tablemill_engine::DeliveryStatus;
use tablemill_model::Result;
use tablemill_model::text::counted;
use tablemill_store::Owed;

use super::{Call, FAILED, SUCCEEDED};
use crate::grid::{Grid, READABLE_WIDTH, value};
use crate::output::{err, local_time, printable, short};

#[derive(Subcommand)]
pub enum DeliveriesCommand {
    /// List what is still owed [default]
    #[command(alias = "list")]
    Ls,
    /// Try again now, without a run; a table that is named is also sent to any target that has lost it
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
