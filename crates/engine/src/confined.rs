//! Queries from callers who may read the published tables, and nothing else.

mod answer;
mod process;

use std::time::Duration;

pub use answer::answer_queries;
pub use process::{ConfinedQuery, QueryProcesses};
use serde::{Deserialize, Serialize};
use tablemill_connect::mask;
use tablemill_duck::relation::path_literal;
use tablemill_duck::{Cells, Session};
use tablemill_model::sql_text::without_terminator;
use tablemill_model::text::joined;
use tablemill_model::{Error, Kind, Result, Shape};
use tablemill_store::Snapshot;

use crate::Workspace;
use crate::context::Context;
use crate::describe::ColumnDetail;
use crate::query::wrong_call;
use crate::spreadsheet::push_row;

const CSV_BYTES: usize = 200_000_000;
const CSV_PIECE_BYTES: usize = 1_000_000;
const NO_LIMITS: &str = "`tablemill sql` has no limits";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct QueryLimits {
    pub time: Duration,
    pub memory: u64,
    /// For work that does not fit in memory.
    pub disk: u64,
    pub rows: usize,
    /// For the text of all cells together.
    pub bytes: usize,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct QueryResult {
    pub commit: Option<String>,
    pub columns: Vec<ColumnDetail>,
    /// As text, which every reader of JSON keeps exactly.
    pub rows: Vec<Vec<Option<String>>>,
    /// Whether a limit left rows out.
    pub truncated: bool,
}

impl QueryResult {
    /// As many of the query's rows as `limits` allow. Secrets are masked.
    pub(crate) fn read(
        session: &mut Session,
        sql: &str,
        columns: Vec<ColumnDetail>,
        limits: QueryLimits,
    ) -> Result<Self> {
        let (described, mut bytes) = (unspelled(&columns), 0);
        let mut result = Self { columns, ..Self::default() };
        let read = session.each_text(
            &format!("from ({sql}\n) limit {}", limits.rows + 1),
            &described,
            Cells::Plain,
            |batch| {
                for row in 0..batch.rows {
                    bytes += batch.row(row).flatten().map(str::len).sum::<usize>();
                    result.truncated = result.rows.len() == limits.rows || bytes > limits.bytes;
                    if result.truncated {
                        return Err(Error::interrupted());
                    }
                    result.rows.push(batch.row(row).map(|cell| cell.map(mask::text)).collect());
                }
                Ok(())
            },
        );
        if !result.truncated {
            read?;
        }
        Ok(result)
    }
}

/// Plain text needs no types.
fn unspelled(columns: &[ColumnDetail]) -> Vec<(String, String)> {
    columns.iter().map(|column| (column.name.clone(), String::new())).collect()
}

impl Workspace {
    fn confined_query(self, sql: &str, at: Option<&str>, limits: QueryLimits) -> Result<QueryResult> {
        let sql = without_terminator(sql);
        self.limited(at, limits, |context, snapshot| {
            let mut session = confined_session(context, snapshot, sql, limits)?;
            let column = |(name, kind): (String, String)| ColumnDetail {
                name: mask::text(&name),
                kind: mask::text(&kind),
            };
            let columns = session.describe(sql)?.into_iter().map(column).collect();
            Ok(QueryResult {
                commit: snapshot.commit.clone(),
                ..QueryResult::read(&mut session, sql, columns, limits)?
            })
        })
    }

    /// Gives `send` all rows of a query in pieces, for a spreadsheet. Secrets are masked.
    fn confined_csv(
        self,
        sql: &str,
        at: Option<&str>,
        limits: QueryLimits,
        mut send: impl FnMut(String) -> Result<()>,
    ) -> Result<()> {
        let sql = without_terminator(sql);
        self.limited(at, limits, |context, snapshot| {
            let mut session = confined_session(context, snapshot, sql, limits)?;
            let (described, mut piece, mut sent) = (session.describe(sql)?, String::new(), 0);
            push_row(&mut piece, described.iter().map(|(name, _)| Some(mask::text(name))));
            session.each_text(sql, &described, Cells::Plain, |batch| {
                for row in 0..batch.rows {
                    let bytes: usize = batch.row(row).flatten().map(str::len).sum();
                    if sent + piece.len() + bytes > CSV_BYTES {
                        let message = format!("the result is larger than {} MB", CSV_BYTES / 1_000_000);
                        return Err(Error::usage(message).hint("`tablemill sql --format csv` has no limits"));
                    }
                    push_row(&mut piece, batch.row(row).map(|cell| cell.map(mask::text)));
                    if piece.len() >= CSV_PIECE_BYTES {
                        sent += piece.len();
                        send(std::mem::take(&mut piece))?;
                    }
                }
                Ok(())
            })?;
            send(piece)
        })
    }

    /// Reads the tables as published `at` a commit or branch, within the time and memory of `limits`.
    pub(crate) fn limited<T>(
        mut self,
        at: Option<&str>,
        limits: QueryLimits,
        read: impl FnOnce(&Context, &Snapshot) -> Result<T>,
    ) -> Result<T> {
        (self.config.memory, self.limit) = (Some(limits.memory), self.limit.within(Some(limits.time)));
        let _reading = self.store.lock_for_reading()?;
        read(&Context::for_reading(&self)?, &self.snapshot(at)?).map_err(|error| match self.limit.check() {
            Err(late) if late.kind == Kind::Step => {
                Error::usage(format!("the query {}", late.message)).hint(NO_LIMITS)
            }
            _ => wrong_call(error),
        })
    }
}

/// A session that can read the tables which `sql` names, and no other file.
fn confined_session(
    context: &Context,
    snapshot: &Snapshot,
    sql: &str,
    limits: QueryLimits,
) -> Result<Session> {
    let mut session = context.session(context.limit())?;
    // This also makes sure that it is one query, and no other statement.
    let outline = session.outline(sql)?;
    let listed = snapshot.live_tables().filter(|_| outline.reads_catalog);
    let mut files = Vec::new();
    // The project's table functions are left out, since Python cannot be confined.
    for table in outline.tables.iter().map(|(table, _)| table).chain(listed) {
        let version = context.workspace.published(snapshot, table)?;
        if version.shape == Shape::Table || !outline.reads_catalog {
            files.extend(context.store.open_parts(&version.parts)?);
            context.views.define(context, &mut session, table, &version)?;
        }
    }
    // Single files and not their folder, since DuckDB may also write wherever it may read.
    session.execute(&format!(
            "set allowed_paths = [{}]; set allowed_directories = [{}]; set max_temp_directory_size = '{}KiB';
             set autoload_known_extensions = false; set enable_external_access = false; set lock_configuration = true",
            joined(files.iter().map(|file| path_literal(file)), ", "),
            path_literal(&context.scratch.path("").with_file_name("")),
            limits.disk >> 10,
        ))?;
    Ok(session)
}
