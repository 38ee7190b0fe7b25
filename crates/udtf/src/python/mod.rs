//! The half that runs in a worker: Arrow to Python values, the handler, and Python values to Parquet.

mod builder;
mod drive;
mod leaves;
mod output;
mod reader;

use pyo3::prelude::*;

pub use drive::{Failed, run};
pub use reader::rows;

/// The module of the few conversions that are Python's own to make.
const VALUES: &str = "tablemill._udtf.values";

/// The exception for a step that gave or asked for something that cannot be.
fn refusal(py: Python<'_>, message: String, hint: &str) -> PyErr {
    let made =
        py.import("tablemill._errors").and_then(|errors| errors.call_method1("refusal", (message, hint)));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

/// The exception for a file that cannot be read or written.
fn broken(error: impl std::fmt::Display) -> PyErr {
    pyo3::exceptions::PyOSError::new_err(error.to_string())
}

/// A value as Python writes it, cut short if it is long.
fn shown(value: &Bound<'_, PyAny>) -> String {
    const MOST: usize = 120;
    let text = value.repr().map_or_else(|_| "?".into(), |text| text.to_string_lossy().into_owned());
    text.char_indices().nth(MOST).map_or_else(|| text.clone(), |(end, _)| format!("{}…", &text[..end]))
}

fn unexpected(what: &str) -> PyErr {
    pyo3::exceptions::PyRuntimeError::new_err(format!("internal error: {what}"))
}
