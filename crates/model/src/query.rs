//! A SQL step's text, what it reads, and the Python table functions that it calls.

use serde::{Deserialize, Serialize};

use crate::text::{joined, line_at};
use crate::{Location, TableName};

#[derive(Clone, Debug, Default)]
pub struct Query {
    /// One statement, with templates rendered and no closing semicolon.
    pub text: String,
    pub file: String,
    /// The file's line for each line of `text`. Empty where they are the same.
    pub lines: Vec<usize>,
}

impl Query {
    pub fn locate(&self, offset: usize) -> Location {
        let line = line_at(&self.text, offset);
        Location::line(&self.file, self.lines.get(line - 1).copied().unwrap_or(line))
    }
}

/// What a query reads, as the engine's parser sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    /// Each table, with the offset at which the query first names it.
    pub tables: Vec<(TableName, usize)>,
    /// Why the same inputs may give another result next time, if they may.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volatile: Option<String>,
    /// Whether it looks at the list of tables, as `show tables` does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reads_catalog: bool,
    /// Each Python table function that it calls, with the offset of the call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<(String, usize)>,
}

impl Outline {
    /// Why the query's result does not follow from its tables alone, if it does not.
    pub fn outside_influence(&self) -> Option<String> {
        self.volatile.clone().or_else(|| self.reads_catalog.then(|| "it reads the list of tables".to_owned()))
    }
}

/// A Python class that a query can call, as `table(f(…))`. Its types are in DuckDB's spelling.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableFunction {
    /// It may have qualifiers, parted by dots.
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// Whether it takes any number of further arguments.
    pub variadic: bool,
    /// As in `create table`: `word VARCHAR, n BIGINT`.
    pub columns: String,
    pub feeding: Feeding,
    /// Whether the class has `end_partition`.
    pub ends: bool,
    /// Whether no row's result depends on another row, so that any may go to any worker.
    pub independent: bool,
    /// Whether a row with a null argument gives one row of nulls, in place of a call.
    pub strict: bool,
    /// Whether a declared type asks for a cast, which may round, and not for an exact conversion.
    pub coerces: bool,
    /// The installed packages that it uses, by import name.
    pub packages: Vec<String>,
    /// What a worker needs to load the class. Its `adapter` names the module that does so.
    pub entry: serde_json::Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Parameter {
    pub name: String,
    /// Without one, an argument keeps its own type.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// Whether the handler has a default for it.
    pub optional: bool,
    /// SQL for the value that it has when a call leaves it out.
    pub default: Option<String>,
}

/// How a handler is given its rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Feeding {
    /// `process` takes one row's values.
    #[default]
    Rows,
    /// `process` takes a frame of at most so many rows, and gives a row for each.
    Batches(std::num::NonZeroUsize),
    /// `end_partition` takes the partition as one frame.
    Partitions,
}

impl TableFunction {
    /// Whether `called` names it: in any letter case, and with more or fewer of its qualifiers.
    pub fn answers_to(&self, called: &str) -> bool {
        self.name.rsplit('.').zip(called.rsplit('.')).all(|(own, called)| own.eq_ignore_ascii_case(called))
    }

    /// Whether only one of the two can be defined.
    pub fn is(&self, other: &Self) -> bool {
        self.signature().eq_ignore_ascii_case(&other.signature())
    }

    /// Its name and the types of its parameters, which together tell it from any other.
    pub fn signature(&self) -> String {
        let kinds = self.parameters.iter().map(|parameter| parameter.kind.as_deref().unwrap_or("ANY"));
        format!("{}({})", self.name, joined(kinds, ", "))
    }
}
