//! A page of a table's rows. The catalog knows which files hold them, so the rest is never opened.

use std::ops::Range;
use std::path::PathBuf;

use serde::Serialize;
use tablemill_duck::excerpt::excerpt;
use tablemill_duck::relation::{decoded, scan};
use tablemill_model::sql_text::identifier;
use tablemill_model::text::joined;
use tablemill_model::{Contents, Form, Part, Result, Schema, TableName, Version};

use crate::context::Context;
use crate::describe::ColumnDetail;
use crate::inputs::require_form;
use crate::{QueryLimits, QueryResult, Workspace};

/// A shorter file has too few row groups for an excerpt to help.
const LONG_ROWS: u64 = 250_000;

#[derive(Debug, Serialize)]
pub struct Page {
    /// The rows in the whole table.
    pub total: u64,
    #[serde(flatten)]
    pub rows: QueryResult,
}

pub struct Order<'a> {
    pub column: &'a str,
    pub is_descending: bool,
}

impl Workspace {
    /// `limits.rows` rows from `offset` on, as they are stored or in an `order`, which reads them all.
    pub fn page(
        self,
        table: &TableName,
        at: Option<&str>,
        offset: u64,
        order: Option<Order>,
        limits: QueryLimits,
    ) -> Result<Page> {
        self.limited(at, limits, |context, snapshot| {
            let version = context.table_rows(snapshot, table)?;
            let (total, count) = (version.rows(), limits.rows as u64);
            let offset = offset.min(total);
            let query = match order {
                None => context.rows_within(&version, &version.schema, std::slice::from_ref(&(offset..offset + count)))?,
                Some(Order { column, is_descending }) => {
                    let column = identifier(&version.schema.require(column)?.name);
                    let direction = if is_descending { "desc" } else { "asc" };
                    // The other columns settle ties, so that no row is on two pages.
                    let all = joined(version.schema.names().map(identifier), ", ");
                    let rows = context.rows_of(&version)?;
                    format!("from ({rows}) order by {column} {direction} nulls last, {all} limit {count} offset {offset}")
                }
            };
            let columns = version.schema.iter().map(ColumnDetail::of).collect();
            let rows = QueryResult::read(&mut context.session(context.limit())?, &query, columns, limits)?;
            Ok(Page { total, rows: QueryResult { commit: snapshot.commit.clone(), ..rows } })
        })
    }
}

impl Context<'_> {
    /// The published version of a table that must have rows.
    pub(crate) fn table_rows(
        &self,
        snapshot: &tablemill_store::Snapshot,
        table: &TableName,
    ) -> Result<Version> {
        let version = self.workspace.published(snapshot, table)?;
        require_form(table, &version, Form::Sql)?;
        Ok(version)
    }

    /// A file that holds these rows of a part, and the position in the part of that file's first row.
    fn file_with(&self, part: &Part, rows: &[Range<u64>]) -> Result<(PathBuf, u64)> {
        let (whole, short) =
            (self.store.open_parts(std::slice::from_ref(part))?.remove(0), self.scratch.path(".parquet"));
        let first = match rows {
            [rows] if part.rows > LONG_ROWS => excerpt(&whole, rows, &short)?,
            _ => None,
        };
        Ok(first.map_or((whole, 0), |first| (short, first)))
    }

    /// A query for some columns of the rows at these positions, in order.
    pub(crate) fn rows_within(
        &self,
        contents: &Contents,
        columns: &Schema,
        ranges: &[Range<u64>],
    ) -> Result<String> {
        // A column of this name hides the one by which DuckDB passes over row groups.
        let can_skip = contents.schema.find("file_row_number").is_none();
        let (mut pieces, mut start) = (Vec::new(), 0);
        for part in &contents.parts {
            let own = ranges.iter().map(|range| range.start.max(start)..range.end.min(start + part.rows));
            let own: Vec<_> = own
                .filter(|range| !range.is_empty())
                .map(|range| range.start - start..range.end - start)
                .collect();
            if !own.is_empty() {
                let (file, first) = self.file_with(part, &own)?;
                let rows = decoded(columns, &scan([file], ""));
                let own = own.iter().map(|range| (range.start - first, range.end - first));
                let within = |(from, to)| format!("(file_row_number >= {from} and file_row_number < {to})");
                let counted = |(from, to)| format!("({rows} limit {} offset {from})", to - from);
                match can_skip {
                    true => pieces.push(format!("({rows} where {})", joined(own.map(within), " or "))),
                    false => pieces.extend(own.map(counted)),
                }
            }
            start += part.rows;
        }
        Ok(match pieces.is_empty() {
            true => format!("{} limit 0", decoded(columns, &self.scan(&contents.parts[..1])?)),
            false => pieces.join(" union all "),
        })
    }
}
