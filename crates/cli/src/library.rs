//! What `tablemill.open()` is built on. Arguments and answers cross as JSON.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pyo3::prelude::*;
use serde::Deserialize;
use tablemill_engine::{Export, Host, Overrides, RunOptions, Workspace, guarded};
use tablemill_model::{Error, Form, Result, TableName, Vars, table_refs};

use crate::progress::Progress;
use crate::{HostTuple, diagnostic, interruptible};

#[pyclass(frozen, module = "tablemill._core")]
pub struct Project {
    folder: PathBuf,
    env: Option<String>,
    host: Host,
}

#[derive(Deserialize)]
struct RunCall {
    #[serde(flatten)]
    options: RunOptions,
    vars: Vars,
}

#[derive(Deserialize)]
struct ReadCall {
    table: Option<TableName>,
    query: Option<String>,
    at: Option<String>,
    form: Form,
}

#[pymethods]
impl Project {
    #[new]
    fn new(py: Python<'_>, folder: PathBuf, env: Option<String>, python: HostTuple) -> PyResult<Self> {
        let env = env.or_else(|| std::env::var("TABLEMILL_ENV").ok().filter(|name| !name.is_empty()));
        let project = Self { folder, env, host: crate::host(python) };
        let folder =
            project.with_workspace(py, Vars::new(), |workspace| Ok(workspace.config.root.clone()))?;
        Ok(Self { folder, ..project })
    }

    #[getter]
    fn root(&self) -> PathBuf {
        self.folder.clone()
    }

    /// Gives the report, and its errors as text.
    fn run(&self, py: Python<'_>, call: &str) -> PyResult<(String, String)> {
        let RunCall { options, vars } = parse(py, call)?;
        self.with_workspace(py, vars, |workspace| {
            let report = workspace.run(&options);
            let errors = report.all_errors();
            Ok((
                serde_json::to_string(&report)?,
                errors.map(|error| text_of(error, &self.folder)).collect::<Vec<_>>().join("\n"),
            ))
        })
    }

    fn plan(&self, py: Python<'_>, call: &str) -> PyResult<String> {
        let RunCall { options, vars } = parse(py, call)?;
        self.with_workspace(py, vars, |workspace| {
            let plan = workspace.plan(&options)?;
            Error::all(plan.errors.clone())?;
            Ok(serde_json::to_string(&plan)?)
        })
    }

    /// Gives what `load` makes of the description of the files.
    fn read(&self, py: Python<'_>, call: &str, load: Py<PyAny>) -> PyResult<Py<PyAny>> {
        let ReadCall { table, query, at, form } = parse(py, call)?;
        self.with_workspace(py, Vars::new(), |workspace| {
            let what = table
                .as_ref()
                .map_or_else(|| Export::Query(query.as_deref().unwrap_or_default()), Export::Table);
            workspace.export(&what, at.as_deref(), form, |handed| {
                let handed = serde_json::to_string(handed)?;
                Ok(Python::attach(|py| load.call1(py, (handed,))))
            })?
        })?
    }
}

impl Project {
    fn with_workspace<T: Send>(
        &self,
        py: Python<'_>,
        vars: Vars,
        work: impl FnOnce(&Workspace) -> Result<T> + Send,
    ) -> PyResult<T> {
        let overrides = Overrides { env: self.env.clone(), vars, ..Overrides::default() };
        let (outcome, signal) = interruptible(
            py,
            || {},
            |limit| {
                let progress = Arc::new(Progress::to_sink(&self.folder, Box::new(write_to_python)));
                guarded(|| {
                    work(&Workspace::open(&self.folder, &overrides, self.host.clone(), limit, progress)?)
                })
            },
        )?;
        signal.map_or_else(|| outcome.map_err(|error| raised(py, &error, &self.folder)), Err)
    }
}

fn text_of(error: &Error, root: &Path) -> String {
    let text = diagnostic::render(error, root, diagnostic::Level::Error);
    console::strip_ansi_codes(&text).trim_start_matches("error: ").trim_end().to_owned()
}

/// The exception for an error in the project at `root`.
pub fn raised(py: Python<'_>, error: &Error, root: &Path) -> PyErr {
    exception(py, error, &text_of(error, root))
}

/// The form for a class such as `polars.LazyFrame`, by the name that workers know it by.
#[pyfunction]
pub fn form_of(py: Python<'_>, class: &str) -> PyResult<String> {
    let form =
        Form::of_annotation(class).and_then(|form| Ok(serde_json::from_value(serde_json::to_value(form)?)?));
    form.map_err(|error| {
        exception(py, &error, &format!("{error}; {}", error.hint.as_deref().unwrap_or_default()))
    })
}

/// The tables that Spark SQL names.
#[pyfunction]
pub fn spark_tables(sql: &str) -> Vec<String> {
    table_refs::find(sql).into_iter().map(|found| found.table.to_string()).collect()
}

/// Spark SQL with each of the given tables replaced by its view.
#[pyfunction]
pub fn rewrite_spark_sql(sql: &str, views: HashMap<String, String>) -> String {
    table_refs::rewrite(sql, |table| views.get(table.as_str()).cloned())
}

/// A notebook shows what goes through `sys.stderr`, and not what goes to the descriptor.
pub fn write_to_python(text: &str) {
    let text = console::strip_ansi_codes(text);
    let _ =
        Python::attach(|py| py.import("sys")?.getattr("stderr")?.call_method1("write", (&*text,)).map(drop));
}

pub fn parse<'a, T: Deserialize<'a>>(py: Python<'_>, call: &'a str) -> PyResult<T> {
    serde_json::from_str(call).map_err(Error::usage).map_err(|error| exception(py, &error, &error.message))
}

fn exception(py: Python<'_>, error: &Error, text: &str) -> PyErr {
    let diagnostic = serde_json::to_string(error).unwrap_or_default();
    let made = py
        .import("tablemill._errors")
        .and_then(|errors| errors.call_method1("from_engine", (diagnostic, text)));
    made.map_or_else(|failure| failure, PyErr::from_value)
}
