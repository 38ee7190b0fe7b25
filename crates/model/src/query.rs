//! A SQL step's text, and what it reads.

use serde::{Deserialize, Serialize};

use crate::text::line_at;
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
}
