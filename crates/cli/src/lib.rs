//! The `tablemill` command, and the module `tablemill._core` through which Python reaches the engine.
//!
//! Data goes to standard output; progress and errors go to standard error.

mod arguments;
mod commands;
mod diagnostic;
mod grid;
mod jvm;
mod library;
mod output;
mod progress;
mod table_functions;

use std::path::PathBuf;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use tablemill_engine::{Host, STACK_BYTES};
use tablemill_model::Limit;
use tablemill_model::limit::PULSE;

/// How long an interrupted command may take to tidy up. The store is safe however it ends.
const GRACE: Duration = Duration::from_millis(700);

/// The interpreter, its `sys.path`, and DuckDB's library.
type HostTuple = (PathBuf, Vec<PathBuf>, Option<PathBuf>);

fn host((python, search_path, duckdb): HostTuple) -> Host {
    Host { python, search_path, duckdb }
}

/// Runs the command, and gives its exit code.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<std::ffi::OsString>, python: HostTuple) -> PyResult<i32> {
    let give_up = || std::process::exit(commands::INTERRUPTED);
    let (code, _) = interruptible(py, give_up, |limit| commands::main(arguments, host(python), limit))?;
    Ok(code)
}

/// The work of a process that a server starts for its callers' queries.
#[pyfunction]
fn answer_queries(py: Python<'_>) -> PyResult<()> {
    py.detach(tablemill_engine::answer_queries)
        .map_err(|error| pyo3::exceptions::PyRuntimeError::new_err(error.to_string()))
}

/// Runs `work` on a thread of its own, while this one lets Python handle signals. One that raises
/// cancels the work, and is given back with the outcome. `overdue` is called if the work then lingers.
fn interruptible<T: Send>(
    py: Python<'_>,
    overdue: impl Fn() + Sync,
    work: impl FnOnce(Limit) -> T + Send,
) -> PyResult<(T, Option<PyErr>)> {
    let limit = Limit::default();
    py.detach(|| {
        std::thread::scope(|scope| {
            let (sender, receiver) = channel();
            let shared = limit.clone();
            std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, move || sender.send(work(shared)).is_ok())?;
            let mut signal: Option<(PyErr, Instant)> = None;
            loop {
                match (receiver.recv_timeout(PULSE), &signal) {
                    (Ok(outcome), _) => return Ok((outcome, signal.map(|(error, _)| error))),
                    (Err(RecvTimeoutError::Disconnected), _) => {
                        return Err(pyo3::exceptions::PyRuntimeError::new_err(
                            "the engine's thread ended early",
                        ));
                    }
                    (_, Some((_, since))) if since.elapsed() > GRACE => overdue(),
                    (_, Some(_)) => {}
                    (_, None) => {
                        signal = Python::attach(|py| py.check_signals())
                            .err()
                            .map(|error| (error, Instant::now()));
                        signal.iter().for_each(|_| limit.cancel());
                    }
                }
            }
        })
    })
}

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // Panics are caught and reported as internal errors; a backtrace is for those who ask.
    if std::env::var_os("TABLEMILL_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(answer_queries, module)?)?;
    module.add_function(wrap_pyfunction!(library::form_of, module)?)?;
    module.add_function(wrap_pyfunction!(library::spark_tables, module)?)?;
    module.add_function(wrap_pyfunction!(library::rewrite_spark_sql, module)?)?;
    module.add_function(wrap_pyfunction!(table_functions::run_handler, module)?)?;
    module.add_function(wrap_pyfunction!(jvm::keep_jvm, module)?)?;
    module.add_class::<jvm::Lease>()?;
    module.add_class::<table_functions::Script>()?;
    module.add_class::<table_functions::Answer>()?;
    module.add_class::<library::Project>()
}
