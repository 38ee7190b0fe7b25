//! Table functions, for Python: the loop that a worker runs, and a script's queries. Descriptions cross as JSON.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use tablemill_engine::udtf::{self, Clash};
use tablemill_engine::{Overrides, guarded};
use tablemill_model::{Column, Limit, Result, TableName, Type};
use tablemill_udtf::python::{self, Failed};

use crate::library::{parse, raised, write_to_python};
use crate::progress::Progress;
use crate::{HostTuple, interruptible};

type Failure = (PyErr, &'static str, String);

/// Gives the number of rows that came out or else an exception, the method that raised it, and the input row.
#[pyfunction]
pub fn run_handler(job: &str, handler: &Bound<'_, PyAny>) -> PyResult<(u64, Option<Failure>)> {
    Ok(match python::run(&parse(handler.py(), job)?, handler) {
        Ok(rows) => (rows, None),
        Err(Failed { error, method, row }) => (0, Some((error, method, serde_json::json!(row).to_string()))),
    })
}

#[pyclass(frozen, module = "tablemill._core")]
pub struct Script(udtf::Script);

#[pyclass(frozen, module = "tablemill._core")]
pub struct Answer(udtf::Answer);

#[pymethods]
impl Script {
    #[new]
    fn new(
        py: Python<'_>,
        folder: PathBuf,
        env: Option<String>,
        python: HostTuple,
        is_in_step: bool,
    ) -> PyResult<Self> {
        let progress = Arc::new(Progress::to_sink(&folder, Box::new(write_to_python)));
        let overrides = Overrides { env, ..Overrides::default() };
        let script = udtf::Script::open(&folder, &overrides, crate::host(python), progress, is_in_step);
        script.map(Self).map_err(|error| raised(py, &error, &folder))
    }

    #[getter]
    fn store(&self) -> PathBuf {
        self.0.config().store.path.clone()
    }

    fn functions(&self, py: Python<'_>, name: &str) -> PyResult<String> {
        self.run(py, |limit| Ok(serde_json::to_string(&self.0.functions(name, limit)?)?))
    }

    fn add_function(&self, py: Python<'_>, function: &str, lasting: bool, clash: &str) -> PyResult<bool> {
        let (function, clash) = (parse(py, function)?, clash_of(py, clash)?);
        self.run(py, |_| self.0.add_function(function, lasting, clash))
    }

    fn drop_function(&self, py: Python<'_>, function: &str) -> PyResult<()> {
        let function = parse(py, function)?;
        self.run(py, |_| self.0.drop_function(&function))
    }

    fn describe(&self, py: Python<'_>, sql: &str) -> PyResult<String> {
        self.run(py, |limit| Ok(serde_json::to_string(&self.0.describe(sql, limit)?)?))
    }

    fn query(&self, py: Python<'_>, sql: &str, timeout: Option<Duration>) -> PyResult<Answer> {
        self.run(py, |limit| self.0.query(sql, limit.within(timeout)).map(Answer))
    }

    fn read_file(&self, py: Python<'_>, table: &str, file: &str) -> PyResult<String> {
        let (table, file) = (TableName::new(table), parse(py, file)?);
        self.run(py, |limit| Ok(serde_json::to_string(&self.0.read_file(&table, &file, limit)?)?))
    }

    fn is_temporary(&self, py: Python<'_>, table: &str) -> PyResult<Option<bool>> {
        self.run(py, |_| self.0.is_temporary(&TableName::new(table)))
    }

    fn save_table(&self, py: Python<'_>, table: &str, sql: &str, lasting: bool, clash: &str) -> PyResult<()> {
        let clash = clash_of(py, clash)?;
        self.run(py, |limit| self.0.save_table(&TableName::new(table), sql, lasting, clash, limit))
    }

    fn drop_table(&self, py: Python<'_>, table: &str) -> PyResult<()> {
        self.run(py, |limit| self.0.drop_table(&TableName::new(table), limit))
    }
}

impl Script {
    fn run<T: Send>(&self, py: Python<'_>, work: impl FnOnce(Limit) -> Result<T> + Send) -> PyResult<T> {
        let (outcome, signal) = interruptible(py, || {}, |limit| guarded(|| work(limit)))?;
        signal.map_or_else(|| outcome.map_err(|error| raised(py, &error, &self.0.config().root)), Err)
    }
}

fn clash_of(py: Python<'_>, name: &str) -> PyResult<Clash> {
    parse(py, &serde_json::json!(name).to_string())
}

#[pymethods]
impl Answer {
    #[getter]
    fn columns(&self) -> String {
        serde_json::json!(self.0.columns).to_string()
    }

    /// JSON stays text.
    fn rows<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        let as_text = |column: &Column| {
            column.retyped(if column.kind == Type::Json { Type::Text } else { column.kind.clone() })
        };
        let columns: Vec<_> = self.0.columns.iter().map(as_text).collect();
        let batches = self.0.batches.iter().map(|batch| python::rows(py, &columns, batch));
        Ok(batches.collect::<PyResult<Vec<_>>>()?.concat())
    }

    /// The rows as an Arrow stream; `None` if there are none.
    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyBytes>>> {
        let Some(first) = self.0.batches.first() else { return Ok(None) };
        let bytes = tablemill_udtf::stream_of(&first.schema(), &self.0.batches);
        Ok(Some(PyBytes::new(py, &bytes.map_err(|error| raised(py, &error, "".as_ref()))?)))
    }
}
