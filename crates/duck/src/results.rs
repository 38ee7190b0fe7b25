//! A query's result: its columns, its rows in a file, its rows as text.

use std::path::Path;

use tablemill_model::sql_text::identifier;
use tablemill_model::text::{joined, listed};
use tablemill_model::{Column, Result, Sample, Schema, Type};

use crate::convert::{each_leaf, encode};
use crate::failure::Class;
use crate::footer::rows_in;
use crate::relation::{path_literal, select_list};
use crate::{Failure, Session, TextBatch, sql_type};

/// Up to this many columns, files are written with the settings that are quickest.
const USUAL_WIDTH: usize = 256;

/// A Parquet file that holds a table in its stored types.
#[derive(Clone, Debug)]
pub struct Written {
    pub schema: Schema,
    pub rows: u64,
}

/// How values are turned into text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cells {
    Plain,
    Json,
}

impl Session {
    /// Runs `before (query) after`, with any error's offset counted within `query`.
    fn around<T>(
        &mut self,
        (before, query, after): (&str, &str, &str),
        run: impl FnOnce(&mut Self, &str) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        run(self, &format!("{before} ({query}\n) {after}"))
            .map_err(|failure| failure.within(before.len() + 2, query))
    }

    /// Each column's name, and its type in DuckDB's spelling.
    pub fn describe(&mut self, query: &str) -> Result<Vec<(String, String)>, Failure> {
        let rows = self.around(("describe", query, ""), Self::texts)?;
        let cell = |row: &[Option<String>], at: usize| row[at].clone().unwrap_or_default();
        Ok(rows.iter().map(|row| (cell(row, 0), cell(row, 1))).collect())
    }

    /// Writes a query whose columns already have their stored types. Gives the number of rows.
    pub fn write_stored(&mut self, query: &str, path: &Path) -> Result<u64, Failure> {
        let width = width_of(&self.describe(query)?);
        self.around(("copy", query, &destination(path, width, "")), Self::execute)?;
        Ok(rows_in(path)?)
    }

    /// Like [`Session::write_stored`], and quicker, for a query whose columns are known.
    pub fn write_stored_as(&mut self, query: &str, schema: &Schema, path: &Path) -> Result<u64, Failure> {
        let width = schema.iter().map(|column| leaves(&sql_type::name(&column.kind))).sum();
        self.around(("copy", query, &destination(path, width, "")), Self::execute)?;
        Ok(rows_in(path)?)
    }

    /// Like [`Session::write_stored`], as files of about half a million rows in a new `folder`.
    /// The rows may change their order.
    pub fn write_split(&mut self, query: &str, folder: &Path) -> Result<(), Failure> {
        let width = width_of(&self.describe(query)?);
        self.around(("copy", query, &destination(folder, width, ", row_groups_per_file 4")), Self::execute)
    }

    /// Writes the result of any query, so that every value reads back the same.
    pub fn write_query(&mut self, query: &str, path: &Path) -> Result<Written, Failure> {
        let described = self.describe(query)?;
        let huge =
            described.iter().filter(|(_, spelling)| spelling.contains("HUGEINT")).map(|(name, _)| name);
        // An error with no offset in the query may come from the casts that we put around it.
        let overflowed = |failure: &Failure| {
            huge.clone().count() > 0 && failure.class == Class::Conversion && failure.offset.is_none()
        };
        // A sum of integers has 128 bits, which Parquet lacks. Nearly all of them fit in 64.
        match self.write_as(query, &described, &Type::INT64, path) {
            Err(failure) if overflowed(&failure) => {
                self.write_as(query, &described, &sql_type::WIDEST, path).map_err(|failure| {
                    // DuckDB's wording decides only whether the error gets a hint.
                    if !overflowed(&failure) || !failure.error.message.contains("DECIMAL(38,0)") {
                        return failure;
                    }
                    let context = format!("an integer in {} has more than 38 digits", listed(huge.clone()));
                    failure.error.context(context).hint("cast it to `varchar`").into()
                })
            }
            outcome => outcome,
        }
    }

    fn write_as(
        &mut self,
        query: &str,
        described: &[(String, String)],
        huge: &Type,
        path: &Path,
    ) -> Result<Written, Failure> {
        let columns = described.iter().map(|(name, spelling)| {
            let kind =
                sql_type::parse(spelling, huge).map_err(|error| error.context(format!("column `{name}`")))?;
            Ok(Column::new(name, kind))
        });
        let schema = Schema::new(columns.collect::<Result<_>>()?)?;
        let mut spellings = described.iter().map(|(_, spelling)| spelling);
        let list = select_list(&schema, |name, column| match sql_type::name(&column.kind) {
            same if spellings.next() == Some(&same) => encode(name, &column.kind),
            cast => encode(&format!("cast({name} as {cast})"), &column.kind),
        });
        let statement = (
            &*format!("copy (select {list} from"),
            query,
            &*format!(") {}", destination(path, width_of(described), "")),
        );
        self.around(statement, Self::execute)?;
        Ok(Written { rows: rows_in(path)?, schema })
    }

    /// Streams the result as text. `described` is what [`Session::describe`] gave for the query.
    pub fn each_text(
        &mut self,
        query: &str,
        described: &[(String, String)],
        cells: Cells,
        visit: impl FnMut(&TextBatch) -> Result<()>,
    ) -> Result<(), Failure> {
        // By position, since a query that is only shown may repeat a name.
        let names = (0..described.len()).map(|position| identifier(&format!("c{position}")));
        let values = names.clone().zip(described).map(|(name, (_, spelling))| match cells {
            Cells::Plain => format!("{name}::varchar"),
            Cells::Json => json_text(&name, spelling),
        });
        let before = format!("select {} from", joined(values, ", "));
        let after = format!("as result({})", joined(names, ", "));
        self.around((&before, query, &after), |session, sql| session.each_text_batch(sql, visit))
    }

    /// All rows of a small result, as text.
    pub fn sample(&mut self, query: &str) -> Result<Sample, Failure> {
        let described = self.describe(query)?;
        let mut rows = Vec::new();
        self.each_text(query, &described, Cells::Plain, |batch| {
            rows.extend(batch.owned_rows());
            Ok(())
        })?;
        Ok(Sample { columns: described.into_iter().map(|(name, _)| name).collect(), rows })
    }
}

/// The end of a `COPY` statement. `options` start with a comma.
///
/// Giving up on a dictionary early, and Snappy in place of zstd, make a wide table a fifth faster to write and
/// read. Version 2 encodings would too, but files are delivered as they are, and some warehouses refuse them.
///
/// The writer sets a dictionary aside for each of the `width` columns, and holds a group of rows in memory, so
/// both shrink as a table gets very wide.
fn destination(path: &Path, width: usize, options: &str) -> String {
    let shares = width.div_ceil(USUAL_WIDTH).max(1);
    let (dictionary, group) = (8192 / shares, (122_880 / shares).max(2048));
    format!(
        "to {} (format parquet, compression snappy, dictionary_size_limit {dictionary}, row_group_size {group}{options})",
        path_literal(path)
    )
}

/// About the number of Parquet columns that a type takes: a struct takes one for each field.
fn leaves(spelling: &str) -> usize {
    if spelling.starts_with("ENUM") { 1 } else { 1 + spelling.matches(", ").count() }
}

fn width_of(described: &[(String, String)]) -> usize {
    described.iter().map(|(_, spelling)| leaves(spelling)).sum()
}

fn json_text(value: &str, spelling: &str) -> String {
    match sql_type::parse(spelling, &sql_type::WIDEST) {
        Ok(Type::Decimal { .. } | Type::Int { .. } | Type::Boolean) => format!("{value}::varchar"),
        Ok(Type::Float32 | Type::Float64) => {
            format!(r#"if(isfinite({value}), {value}::varchar, '"' || {value}::varchar || '"')"#)
        }
        Ok(kind) if !spelling.contains("TUPLE(") => {
            // JSON has no word for NaN or infinity, so they become texts.
            let finite = |value: &str, kind: &Type| {
                matches!(kind, Type::Float32 | Type::Float64).then(|| {
                    format!("if(isfinite({value}), {value}::varchar::json, to_json({value}::varchar))")
                })
            };
            format!("to_json({})::varchar", each_leaf(value, &kind, finite))
        }
        _ => format!("to_json({value})::varchar"),
    }
}
