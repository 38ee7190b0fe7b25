//! Plans and runs steps, and answers questions about the store.
//!
//! ```text
//! run:   lock → load → select → schedule → one commit → deliveries
//! step:  facts → verdict → batch (staged, or executed) → write strategy → checks
//! ```
//!
//! [`Workspace`] is the way in. Each of its operations makes a `Context`, which starts DuckDB and
//! workers only when something needs them, and ends them when the operation does.

mod attempts;
mod browse;
mod build;
mod cache;
mod checks;
mod confined;
mod context;
mod continuity;
mod describe;
mod diff;
mod execute;
mod expectation;
mod export;
mod facts;
mod history;
mod incremental;
mod inputs;
mod inspector;
mod new_rows;
mod observed;
mod outside;
mod overview;
mod packages;
mod parts;
mod plan;
mod profile;
mod query;
mod report;
mod run;
mod same_rows;
mod scheduler;
mod spreadsheet;
mod staleness;
mod step_detail;
mod trial;
mod triggers;
pub mod udtf;
mod verify;
mod whole_file;
mod worker;
mod workspace;
mod write;

pub use browse::Order;
pub use confined::{ConfinedQuery, QueryLimits, QueryProcesses, QueryResult, answer_queries};
pub use describe::{ListedTable, RunDetail, RunSummary, TableDetail, TableSummary};
pub use diff::{NamedDiff, TableDiff};
pub use history::Restored;
pub use incremental::forecast::Extent;
pub use outside::{Claimed, DeliveryReport, DeliveryStatus};
pub use plan::{Action, Plan, PlannedStep};
pub use query::{Export, Rows, TextColumn};
pub use report::{Event, Reporter, RunReport, RunStatus, Status, StepReport};
pub use run::RunOptions;
pub use step_detail::StepDetail;
pub use tablemill_connect as connect;
pub use tablemill_duck::{Cells, TextBatch};
pub use tablemill_project::Overrides;
pub use trial::TestReport;
pub use triggers::{Circumstances, Failing, Round, Triggers, Unsettled};
pub use verify::{Outcome, Problem, Verification};
pub use whole_file::replace_file;
pub use worker::{Handed, jvm};
pub use workspace::{Host, Warm, Workspace};

/// Deep queries and templates recurse. The memory is only reserved, not used.
pub const STACK_BYTES: usize = 64 << 20;

/// Runs `work`, and turns a panic in it into an error.
pub fn guarded<T>(work: impl FnOnce() -> tablemill_model::Result<T>) -> tablemill_model::Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(tablemill_model::Error::internal(format!("internal error: {}", text.unwrap_or("unknown"))))
    })
}
