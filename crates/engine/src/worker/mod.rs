//! Worker processes, which run user code: a crash or a leak in one costs a step, not the run.

pub(crate) mod extremes;
mod handover;
pub mod jvm;
mod pool;
mod process;
mod protocol;
mod r_expression;
mod r_library;
mod r_limits;
mod runtimes;
mod spark_settings;

pub(crate) use handover::handed;
pub(crate) use pool::Pool;
pub use protocol::Handed;
pub(crate) use protocol::{Done, Observed, OutputPlace, Reply, Request, Task, Written};
pub(crate) use r_library::RLibrary;
pub(crate) use runtimes::python;
