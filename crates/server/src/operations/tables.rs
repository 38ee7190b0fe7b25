//! Looking into one table: its rows, its columns' profiles, and its deliveries.

use axum::http::Method;
use rmcp::schemars::JsonSchema;
use serde::Deserialize;
use tablemill_engine::{Order, QueryLimits};
use tablemill_model::TableName;

use super::reading::DEFAULT_ROWS;
use super::{OneTable, Operation};

pub fn all() -> Vec<Operation> {
    vec![
        Operation::new(
            "read_rows",
            (Method::GET, "/tables/{table}/rows"),
            "Gives a page of a table's `rows`, as `query` does, and their `total`. Unless they are sorted, it reads \
             only that page.",
            |call, Rows { table, at, offset, rows, sort, descending }| {
                let limits = call.service.queries;
                let limits = QueryLimits { rows: rows.unwrap_or(DEFAULT_ROWS).min(limits.rows), ..limits };
                let order = sort.as_deref().map(|column| Order { column, is_descending: descending });
                call.open()?.page(&TableName::new(table), at.as_deref(), offset, order, limits)
            },
        )
        .query()
        .no_tool(),
        Operation::new(
            "profile",
            (Method::GET, "/tables/{table}/profile"),
            "Gives for each of a table's `columns` its `nulls`, `distinct` values, `min`, `max` and `mean`, and a \
             `histogram` or the `commonest` values. Past 200,000 `rows`, only so many are `examined`.",
            |call, Columns { table, at, column }| {
                call.open()?.profile(&TableName::new(table), at.as_deref(), &column, call.service.queries)
            },
        )
        .query()
        .no_tool(),
        Operation::new(
            "table_deliveries",
            (Method::GET, "/tables/{table}/deliveries"),
            "Gives a table's `targets`, the deliveries that are `owed` to them, and the latest that runs have `tried`.",
            |call, OneTable { table }| call.open()?.table_deliveries(&TableName::new(table)),
        )
        .no_tool(),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Rows {
    table: String,
    /// A commit or a branch, in place of the head of `main`.
    at: Option<String>,
    /// How many rows to pass over.
    #[serde(default)]
    offset: u64,
    /// The most rows to give; 100 by default. The server's limit for queries still holds.
    rows: Option<usize>,
    /// A column to sort by, with nulls last.
    sort: Option<String>,
    #[serde(default)]
    descending: bool,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Columns {
    table: String,
    /// A commit or a branch, in place of the head of `main`.
    at: Option<String>,
    /// The columns; all by default.
    #[serde(default)]
    column: Vec<String>,
}
