//! The graph, the tables, their versions, and queries.

use axum::http::Method;
use rmcp::schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tablemill_engine::{ConfinedQuery, QueryLimits, QueryResult, TableDetail};
use tablemill_model::{Error, Result, TableName};
use tablemill_store::MAIN;

use super::{Call, Nothing, Operation, Reply};

pub const DEFAULT_ROWS: usize = 100;
const MAX_SAMPLE: u64 = 1000;

pub fn all() -> Vec<Operation> {
    vec![
        Operation::new(
            "graph",
            (Method::GET, "/graph"),
            "Gives `steps`, each after those that it `needs`, with its state, inputs, outputs, targets, trigger \
             and last `failure`; and the project's `errors`.",
            |call, Nothing {}| call.open()?.overview(),
        )
        .no_tool(),
        Operation::new(
            "list_tables",
            (Method::GET, "/tables"),
            "Lists the project's `tables`: name (`collection.table`), language, rows, bytes, and state (fresh, \
             stale and why, new, or broken).",
            list,
        ),
        Operation::new(
            "describe_table",
            (Method::GET, "/tables/{table}"),
            "Describes one table: its columns and their types, a few rows, its inputs and readers, its checks, its \
             latest versions, and the file that defines it (`origin`).",
            describe,
        ),
        Operation::new(
            "list_versions",
            (Method::GET, "/tables/{table}/versions"),
            "Lists a table's `versions`, the latest first, each with its commit, time and rows.",
            versions,
        )
        .no_tool(),
        Operation::new(
            "diff",
            (Method::GET, "/tables/{table}/diff"),
            "Compares two versions of a table. `tables` is empty if they are equal.",
            diff,
        )
        .no_tool(),
        Operation::new(
            "query",
            (Method::POST, "/query"),
            "Runs one read-only DuckDB query on the published tables, named `collection.table`. It can read no other \
             file, and has limits on time, memory and rows. Gives `columns`, `rows` with every value as text or null, \
             and whether the rows were `truncated`.",
            query,
        )
        .query(),
        Operation::replying(
            "export",
            (Method::POST, "/query/csv"),
            "Gives all rows of a query as CSV, or fails if that is over 200 MB. Text that a spreadsheet would take \
             for a formula gets `'` in front.",
            export,
        )
        .query()
        .giving("text/csv"),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct List {
    /// A commit or a branch, in place of the head of `main`.
    at: Option<String>,
}

fn list(call: &Call, List { at }: List) -> Result<Value> {
    Ok(json!({ "tables": call.open()?.tables(at.as_deref(), false)? }))
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Describe {
    /// Such as `sales.daily`.
    table: String,
    /// A commit or a branch, in place of the head of `main`.
    at: Option<String>,
    /// How many rows to show; 5 by default, and at most 1,000.
    rows: Option<u64>,
}

fn describe(call: &Call, Describe { table, at, rows }: Describe) -> Result<TableDetail> {
    call.open()?.table(&TableName::new(table), at.as_deref(), rows.unwrap_or(5).min(MAX_SAMPLE))
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Versions {
    table: String,
    /// A commit or a branch, in place of the head of `main`.
    at: Option<String>,
    /// How many; 100 by default.
    limit: Option<u32>,
}

fn versions(call: &Call, Versions { table, at, limit }: Versions) -> Result<Value> {
    let versions = call.open()?.history(&TableName::new(&table), at.as_deref(), limit.unwrap_or(100))?;
    Ok(
        json!({ "versions": versions.ok_or_else(|| Error::usage(format!("`{table}` has never been built")))? }),
    )
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Diff {
    table: String,
    /// A commit, a branch, or `HEAD~N` in the table's own versions; `HEAD~1` by default.
    from: Option<String>,
    /// Likewise; `HEAD` by default.
    to: Option<String>,
    /// The columns that match rows; by default, the step's own key.
    #[serde(default)]
    key: Vec<String>,
    /// How many differing rows to show; 20 by default, and at most 1,000.
    rows: Option<u64>,
}

fn diff(call: &Call, Diff { table, from, to, key, rows }: Diff) -> Result<Value> {
    let (workspace, table) = (call.open()?, TableName::new(table));
    let side =
        |at: Option<String>, default| workspace.snapshot_of(&table, at.as_deref().unwrap_or(default), MAIN);
    let (from, to) = (side(from, "HEAD~1")?, side(to, "HEAD")?);
    Ok(
        json!({ "tables": workspace.diff(Some(&table), &from, &to, &key, rows.unwrap_or(20).min(MAX_SAMPLE))? }),
    )
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Query {
    /// Such as `select * from sales.daily`.
    sql: String,
    /// A commit or a branch, in place of the head of `main`.
    at: Option<String>,
    /// The most rows to give; 100 by default. The server's own limit still holds.
    rows: Option<usize>,
}

fn query(call: &Call, Query { sql, at, rows }: Query) -> Result<QueryResult> {
    let limits = call.service.queries;
    let rows = rows.unwrap_or(DEFAULT_ROWS).min(limits.rows);
    let query = ConfinedQuery { sql, at, limits: QueryLimits { rows, ..limits } };
    call.service.query_processes.rows(query, &call.limit)
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Export {
    /// Such as `select * from sales.daily`.
    sql: String,
    /// A commit or a branch, in place of the head of `main`.
    at: Option<String>,
}

fn export(call: &Call, Export { sql, at }: Export) -> Result<Reply> {
    let query = ConfinedQuery { sql, at, limits: call.service.queries };
    let csv = call.service.query_processes.csv(query, &call.limit)?;
    Ok(Reply::File { media: "text/csv; charset=utf-8", bytes: csv.into() })
}
