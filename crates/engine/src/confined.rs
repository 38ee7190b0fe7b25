//! Queries from callers who may read the published tables, and nothing else.

use std::time::Duration;

use serde::Serialize;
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

#[derive(Clone, Copy, Debug)]
pub struct QueryLimits {
    pub time: Duration,
    pub memory: u64,
    /// For work that does not fit in memory.
    pub disk: u64,
    pub rows: usize,
    /// For the text of all cells together.
    pub bytes: usize,
}

#[derive(Debug, Default, Serialize)]
pub struct QueryResult {
    pub commit: Option<String>,
    pub columns: Vec<ColumnDetail>,
    /// As text, which every reader of JSON keeps exactly.
    pub rows: Vec<Vec<Option<String>>>,
    /// Whether a limit left rows out.
    pub truncated: bool,
}

impl QueryResult {
    /// As many of the query's rows as `limits` allow.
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
                for row in batch.owned_rows() {
                    bytes += row.iter().flatten().map(String::len).sum::<usize>();
                    result.truncated = result.rows.len() == limits.rows || bytes > limits.bytes;
                    if result.truncated {
                        return Err(Error::interrupted());
                    }
                    result.rows.push(row);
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
    pub fn confined_query(self, sql: &str, at: Option<&str>, limits: QueryLimits) -> Result<QueryResult> {
        let sql = without_terminator(sql);
        self.limited(at, limits, |context, snapshot| {
            let mut session = confined_session(context, snapshot, sql, limits)?;
            let columns =
                session.describe(sql)?.into_iter().map(|(name, kind)| ColumnDetail { name, kind }).collect();
            Ok(QueryResult {
                commit: snapshot.commit.clone(),
                ..QueryResult::read(&mut session, sql, columns, limits)?
            })
        })
    }

    /// All rows of a query, for a spreadsheet. Secrets are masked.
    pub fn confined_csv(self, sql: &str, at: Option<&str>, limits: QueryLimits) -> Result<String> {
        let sql = without_terminator(sql);
        self.limited(at, limits, |context, snapshot| {
            let mut session = confined_session(context, snapshot, sql, limits)?;
            let (described, mut csv) = (session.describe(sql)?, String::new());
            push_row(&mut csv, described.iter().map(|(name, _)| Some(mask::text(name))));
            session.each_text(sql, &described, Cells::Plain, |batch| {
                (0..batch.rows)
                    .for_each(|row| push_row(&mut csv, batch.row(row).map(|cell| cell.map(mask::text))));
                match csv.len() > CSV_BYTES {
                    true => {
                        Err(Error::usage(format!("the result is larger than {} MB", CSV_BYTES / 1_000_000))
                            .hint("`tablemill sql --format csv` has no limits"))
                    }
                    false => Ok(()),
                }
            })?;
            // Without this mark, Excel reads the file in the machine's old encoding.
            if !csv.is_ascii() {
                csv.insert(0, '\u{feff}');
            }
            Ok(csv)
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
                Error::usage(format!("the query {}", late.message)).hint("`tablemill sql` has no limits")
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
