//! The warm JVM, as the Python side reaches it.

use pyo3::prelude::*;
use tablemill_engine::jvm;

use crate::library::{parse, raised};

#[pyclass(frozen, module = "tablemill._core")]
pub struct Lease(jvm::Lease);

#[pymethods]
impl Lease {
    #[new]
    fn new(py: Python<'_>, order: &str) -> PyResult<Self> {
        let order = parse(py, order)?;
        py.detach(|| jvm::Lease::take(&order)).map(Self).map_err(|error| raised(py, &error, &order.project))
    }

    /// The port and the secret.
    #[getter]
    fn gateway(&self) -> (u16, &str) {
        (self.0.gateway.port, &self.0.gateway.secret)
    }

    fn work(&self) {
        self.0.work();
    }

    fn rest(&self, py: Python<'_>) {
        py.detach(|| self.0.rest());
    }
}

/// A failure has been told to the worker that is waiting, if it is still there.
#[pyfunction]
pub fn keep_jvm(py: Python<'_>) {
    let _ = py.detach(jvm::keep);
}
