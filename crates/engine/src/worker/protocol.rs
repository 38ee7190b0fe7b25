//! What the engine and a worker say to each other: one JSON object a line, in strict turns.
//!
//! The worker reads descriptor 3 and writes descriptor 4, so that nothing user code prints can be taken
//! for a message. Tables travel as Parquet files.
//!
//! ```text
//! run ─▶            ◀─ need ("raw.orders")
//! give, refuse ─▶   ◀─ done, failed
//! ```
//!
//! R has no JSON parser of its own, so it is sent each request as an R expression.
//!
//! `ask` is answered like `need`. A worker that has asked for a table may be sent another `run` first, to build that table.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tablemill_model::form::Portion;
use tablemill_model::{Error, Form, Schema, Shape, TableName, Type, Vars, Write};

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request<'a> {
    /// Import a file and describe its steps.
    Discover {
        adapter: &'a str,
        file: &'a str,
    },
    /// Call `function(**arguments)` of a module, for an answer that needs no tables.
    Call {
        module: &'a str,
        function: &'a str,
        arguments: &'a serde_json::Value,
    },
    Run(Task<'a>),
    Give(Handed),
    #[serde(rename = "give")]
    Answer(serde_json::Value),
    Refuse(Error),
}

#[derive(Serialize)]
pub(crate) struct Task<'a> {
    pub entry: &'a serde_json::Value,
    pub inputs: Vec<Handed>,
    pub outputs: Vec<OutputPlace<'a>>,
    pub vars: &'a Vars,
    /// Their names. The worker asks for a value when its step does.
    pub secrets: Vec<&'a String>,
    /// As the worker last gave it.
    pub state: Option<&'a str>,
    /// For a step with a continuity: whether it goes on from its last result.
    pub continues: bool,
    /// Where to save plots. It does not exist yet.
    pub plots: PathBuf,
}

#[derive(Serialize)]
pub struct NamedFile {
    pub name: String,
    pub path: PathBuf,
    pub bytes: u64,
}

/// An input, in files that the receiver can read exactly.
#[derive(Serialize)]
pub struct Handed {
    pub alias: Option<String>,
    pub table: TableName,
    pub form: Form,
    /// `None` for a version that does not exist.
    pub shape: Option<Shape>,
    /// False where `@NEW` gives only added rows.
    pub whole: bool,
    pub files: Vec<PathBuf>,
    /// For a Spark cluster that reads the store's object store, in place of `files`.
    pub urls: Option<Vec<String>>,
    /// For the forms `files` and `object`, in place of `files`.
    pub blobs: Vec<NamedFile>,
    /// Whether the files are the store's own, and outlast the operation.
    pub lasting: bool,
    pub rows: u64,
    pub columns: Schema,
    /// The types to cast the files to, as an Arrow stream without rows, in hexadecimal.
    pub arrow_schema: String,
    /// The integer type of each column that R gets in another, to return it in.
    pub integers: BTreeMap<String, String>,
}

#[derive(Serialize)]
pub(crate) struct OutputPlace<'a> {
    pub table: &'a TableName,
    /// Empty, and the worker's to write in.
    pub folder: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply<T> {
    Done(T),
    Failed(Error),
    /// The step failed, and the worker cannot take another.
    Broken(Error),
    Ask(crate::execute::questions::Question),
    /// A late input.
    Need {
        table: TableName,
        form: Form,
        /// Asks for some of the declared input with this alias, in place of a late one.
        #[serde(default)]
        declared: Option<(String, Portion)>,
    },
}

impl<T> Reply<T> {
    /// For a request that needs no tables.
    pub fn answer(self) -> Result<T, Error> {
        match self {
            Self::Done(answer) => Ok(answer),
            Self::Failed(error) | Self::Broken(error) => Err(error),
            Self::Ask(_) => Err(Error::internal("a worker asked a question outside of a step")),
            Self::Need { table, .. } => {
                Err(Error::project(format!("`{table}` is read while the file is imported")))
            }
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Done {
    pub outputs: Vec<Written>,
    pub state: Option<String>,
    #[serde(default)]
    pub observed: Observed,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Written {
    /// `None` leaves the output unchanged.
    pub shape: Option<Shape>,
    /// For a table: in order, and in any types that Parquet has. Other shapes are the whole folder.
    pub files: Vec<PathBuf>,
    /// The columns whose type the files cannot say, such as a category with its levels.
    pub types: BTreeMap<String, Type>,
    pub made_as: Option<Form>,
    /// In place of the output's declared write.
    pub write: Option<Write>,
    /// What the user should know about how the result was taken in.
    pub warnings: Vec<Error>,
}

/// What the code was seen to use.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Observed {
    pub vars: Vec<String>,
    pub all_vars: bool,
    pub modules: Vec<String>,
    pub packages: Vec<String>,
    /// The parameters that it passed to `ctx.is_whole`.
    pub asked_whole: Vec<String>,
}
