//! Databases and warehouses. A source is one piece, which is read on every run.

mod adbc;
pub(crate) mod bigquery;
pub(crate) mod postgres;
pub(crate) mod snowflake;

use arrow_schema::Schema;
use tablemill_model::sql_text::without_terminator;
use tablemill_model::text::nearest_or_all;
use tablemill_model::{Error, Result};

use crate::delivery::Found;
use crate::{Cursor, Piece};

const MARK_PREFIX: &str = "tablemill:";

/// How a database writes names and texts.
struct Quoting {
    name: fn(&str) -> String,
    text: fn(&str) -> String,
}

impl Quoting {
    fn table(&self, parts: &[String]) -> String {
        tablemill_model::text::joined(parts.iter().map(|part| (self.name)(part)), ".")
    }

    /// A `where` clause for `cursor`, or nothing. Rows with no value in it cannot be told from new ones.
    fn filter(&self, cursor: Option<&Cursor>) -> String {
        let Some(Cursor { column, value, is_number }) = cursor else { return String::new() };
        let is_digits = *is_number && value.parse::<f64>().is_ok_and(f64::is_finite);
        let (column, value) =
            ((self.name)(column), if is_digits { value.clone() } else { (self.text)(value) });
        format!(" where {column} >= {value} or {column} is null")
    }
}

fn subquery(query: &str) -> String {
    format!("({}\n) as source", without_terminator(query))
}

/// The cursor, with its column spelled as the database spells it.
fn spelled(cursor: Option<&Cursor>, schema: &Schema) -> Result<Option<Cursor>> {
    let Some(cursor) = cursor else { return Ok(None) };
    let names = schema.fields().iter().map(|field| field.name());
    match names.clone().find(|name| name.eq_ignore_ascii_case(&cursor.column)) {
        Some(name) => Ok(Some(Cursor { column: name.clone(), ..cursor.clone() })),
        None => Err(Error::step(format!("unknown column `{}`", cursor.column))
            .hint(nearest_or_all(&cursor.column, names))),
    }
}

fn whole() -> Piece {
    Piece::parquet("rows", "")
}

/// A table's comment, which holds its mark.
fn comment(mark: &str) -> String {
    format!("{MARK_PREFIX}{mark}")
}

/// What a table with this comment is. `count` is asked only if it is ours.
fn commented(comment: Option<&str>, count: impl FnOnce() -> Result<u64>) -> Result<Found> {
    match comment.unwrap_or_default().split_whitespace().find_map(|word| word.strip_prefix(MARK_PREFIX)) {
        Some(mark) => Ok(Found::Marked { mark: mark.to_owned(), rows: Some(count()?) }),
        None => Ok(Found::Foreign),
    }
}
