//! Spark's JVM, kept warm from one run to the next.
//!
//! Only the JVM lasts. Each run has a new Python driver and a new `SparkContext`, and with that new
//! Python workers for its UDFs, so no code and no data of an earlier run is left to be used by mistake.
//!
//! ```text
//! worker ──socket──▶ keeper ──pipes──▶ tablemill._spark.jvm ──▶ JVM
//!    └───────────────────────py4j, with a secret────────────────▶┘
//! ```
//!
//! A *keeper* is a background process that owns one JVM, and lends it to one worker at a time. The
//! *lease* is the worker's connection to it, so the lease ends when the worker does, however that ends.

mod keeper;
mod lease;
mod order;
mod sockets;

use std::path::PathBuf;

pub use keeper::keep;
pub use lease::Lease;
pub(super) use lease::MARK as LEASE_MARK;
pub use order::Order;
use serde::{Deserialize, Serialize};
use sockets::Line;
use tablemill_model::{Error, Limit, Result};

/// The first message to a keeper.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    /// A keeper whose JVM has another identity is out of date, and ends.
    Lease { identity: String },
    /// End now, or else when the lease does.
    Stop,
    /// End, unless the JVM is in use.
    MakeRoom,
}

/// What a worker says during its lease. A lease that ends in the middle of a step ends the JVM too.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Activity {
    Working,
    Resting,
}

/// What a keeper says.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Notice {
    Granted,
    Ready(Gateway),
    Failed(Error),
    Printed(String),
    /// Answers `Resting`, after all that the step printed.
    Flushed,
    Stopping(Stopped),
}

/// Where PySpark reaches a JVM, on loopback.
#[derive(Clone, Serialize, Deserialize)]
pub struct Gateway {
    pub port: u16,
    pub secret: String,
}

#[derive(Serialize, Deserialize)]
pub struct Stopped {
    pub project: PathBuf,
    /// A run is using it, so it ends when that run does.
    pub in_use: bool,
}

/// Ends all of this user's warm JVMs, and waits for those that are not in use.
pub fn stop(limit: &Limit) -> Result<Vec<Stopped>> {
    let mut all = Vec::new();
    for socket in sockets::everywhere() {
        let Some((mut line, Notice::Stopping(stopped))) = Line::call(&socket, &Call::Stop) else { continue };
        if !stopped.in_use {
            // The keeper closes the line by ending.
            line.receive::<Notice>();
        }
        all.push(stopped);
        limit.check()?;
    }
    Ok(all)
}
