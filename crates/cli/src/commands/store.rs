//! `verify` and `store`.

use clap::Subcommand;
use tablemill_engine::{Claimed, DeliveryStatus, Outcome, Verification};
use tablemill_model::Result;
use tablemill_model::text::{counted, listed};

use super::{Call, FAILED, SUCCEEDED};
use crate::output::{bytes, printable};

#[derive(Subcommand)]
pub enum StoreCommand {
    /// Take over the data files and the targets of another store, and deliver to those targets
    Claim,
}

pub(super) fn store(call: &Call, StoreCommand::Claim: &StoreCommand) -> Result<i32> {
    let claimed = call.workspace.claim()?;
    call.report(&claimed, |Claimed { files, targets, .. }| {
        let names = if targets.is_empty() { String::new() } else { format!(": {}", listed(targets)) };
        let (files, targets) = (counted(*files as u64, "data file"), counted(targets.len() as u64, "target"));
        format!("Took over {files} and {targets}{}\n", printable(&names))
    })?;
    let has_failed = claimed.deliveries.iter().any(|report| report.status == DeliveryStatus::Failed);
    Ok(if has_failed { FAILED } else { SUCCEEDED })
}

pub(super) fn verify(call: &Call, repair: bool) -> Result<i32> {
    let verification = call.workspace.verify(repair)?;
    let open = verification.problems.iter().filter(|problem| problem.outcome == Outcome::Open);
    call.show_errors(&open.map(|problem| problem.error.clone()).collect::<Vec<_>>());
    call.report(&verification, summary)?;
    Ok(if verification.ok { SUCCEEDED } else { FAILED })
}

fn summary(verification: &Verification) -> String {
    let (mut text, mut open) = (String::new(), 0);
    for problem in &verification.problems {
        let message = printable(&problem.error.message);
        match problem.outcome {
            Outcome::Open => open += 1,
            Outcome::Repaired => text += &format!("Repaired: {message}\n"),
            Outcome::Noted => text += &format!("Note: {message}\n"),
        }
    }
    text + &format!(
        "Checked the catalog, {} ({}) and {}: {}\n",
        counted(verification.files as u64, "data file"),
        bytes(verification.bytes),
        counted(verification.targets as u64, "target"),
        if open == 0 { "all is well".to_owned() } else { counted(open, "problem") }
    )
}
