//! `stop`: ends the warm JVMs of every project.

use tablemill_engine::jvm::{self, Stopped};
use tablemill_model::{Limit, Result};

use crate::output::{self, out, printable};

pub fn stop(limit: &Limit, json: bool) -> Result<()> {
    let stopped = jvm::stop(limit)?;
    if json {
        return output::json(&serde_json::json!({ "stopped": stopped }));
    }
    let line = |Stopped { project, in_use }: &Stopped| {
        let project = printable(&project.to_string_lossy());
        match in_use {
            true => format!("Spark for {project} is in use, and will stop when its run ends.\n"),
            false => format!("Stopped Spark for {project}.\n"),
        }
    };
    if stopped.is_empty() {
        out("Nothing to stop.\n")
    } else {
        out(&stopped.iter().map(line).collect::<String>())
    }
}
