//! Checks that are put together from parts, for front ends whose users do not write SQL.
//!
//! An expectation is about each row or about the whole table. Among others that are about rows, it is
//! judged row by row; beside one about the table, it holds if it holds for every row.

use serde::{Deserialize, Serialize};

use crate::{Form, TableName, Type};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expectation {
    Constant(bool),
    All(Vec<Expectation>),
    Any(Vec<Expectation>),
    Not(Box<Expectation>),
    /// A null on either side passes. With a measure in it, it must hold for each group of `by`.
    Compare {
        left: Operand,
        comparison: Comparison,
        right: Operand,
        by: Vec<String>,
    },
    IsNull(String),
    NotNull(String),
    /// Some part of the text matches. A null passes.
    Matches {
        column: String,
        pattern: String,
    },
    /// The value, or each item of a list, is among `values`. A null passes only if it is listed.
    IsIn {
        column: String,
        values: Vec<Literal>,
    },
    /// The list has this item. A null list passes.
    Contains {
        column: String,
        value: Literal,
    },
    /// The value is in a column of another table. A null passes.
    References {
        column: String,
        table: TableName,
        target: String,
    },
    /// Compares the table's columns, as a step that takes `form` sees them, with those listed.
    Columns {
        /// A column with no type may have any.
        listed: Vec<(String, Option<Type>)>,
        form: Form,
        allows_missing: bool,
        allows_others: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operand {
    Column(String),
    /// The number of items in a list.
    Size(String),
    Value(Literal),
    Measure(Measure, String),
    /// The number of rows: of the checked table, or of another.
    Count(Option<TableName>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Nulls,
    /// From 0 to 1.
    NullShare,
    Distinct,
    Sum,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Comparison {
    Equal,
    NotEqual,
    Greater,
    AtLeast,
    Less,
    AtMost,
}

/// A value as text, with the type to read it as. `None` is null.
pub type Literal = Option<(String, Type)>;

impl Comparison {
    pub fn symbol(self) -> &'static str {
        ["=", "<>", ">", ">=", "<", "<="][self as usize]
    }
}

impl Expectation {
    /// Each place where it names another table.
    pub fn tables_mut(&mut self) -> Vec<&mut TableName> {
        match self {
            Expectation::All(parts) | Expectation::Any(parts) => {
                parts.iter_mut().flat_map(Expectation::tables_mut).collect()
            }
            Expectation::Not(inner) => inner.tables_mut(),
            Expectation::References { table, .. } => vec![table],
            Expectation::Compare { left, right, .. } => [left, right]
                .into_iter()
                .filter_map(|side| if let Operand::Count(table) = side { table.as_mut() } else { None })
                .collect(),
            _ => Vec::new(),
        }
    }
}
