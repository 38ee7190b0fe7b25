//! Queries from callers who may read the published tables, and nothing else.

use std::time::Duration;

use serde::Serialize;
use tablemill_duck::Cells;
use tablemill_duck::relation::path_literal;
use tablemill_model::sql_text::without_terminator;
use tablemill_model::text::joined;
use tablemill_model::{Error, Kind, Result, Shape};

use crate::Workspace;
use crate::context::Context;
use crate::describe::ColumnDetail;
use crate::query::wrong_call;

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

impl Workspace {
    pub fn confined_query(mut self, sql: &str, at: Option<&str>, limits: QueryLimits) -> Result<QueryResult> {
        (self.config.memory, self.limit) = (Some(limits.memory), self.limit.within(Some(limits.time)));
        self.query_within(without_terminator(sql), at, limits).map_err(|error| match self.limit.check() {
            Err(late) if late.kind == Kind::Step => {
                Error::usage(format!("the query {}", late.message)).hint("`tablemill sql` has no limits")
            }
            _ => wrong_call(error),
        })
    }

    fn query_within(&self, sql: &str, at: Option<&str>, limits: QueryLimits) -> Result<QueryResult> {
        let _reading = self.store.lock_for_reading()?;
        let (context, snapshot) = (Context::for_reading(self)?, self.snapshot(at)?);
        let mut session = context.session(&self.limit)?;
        // This also makes sure that it is one query, and no other statement.
        let outline = session.outline(sql)?;
        let listed = snapshot.live_tables().filter(|_| outline.reads_catalog);
        let mut files = Vec::new();
        // The project's table functions are left out, since Python cannot be confined.
        for table in outline.tables.iter().map(|(table, _)| table).chain(listed) {
            let version = self.published(&snapshot, table)?;
            if version.shape == Shape::Table || !outline.reads_catalog {
                files.extend(context.fetched(&version.parts)?);
                context.views.define(&context, &mut session, table, &version)?;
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

        let described = session.describe(sql)?;
        let columns = described.iter().cloned().map(|(name, kind)| ColumnDetail { name, kind }).collect();
        let mut result = QueryResult { commit: snapshot.commit.clone(), columns, ..QueryResult::default() };
        let (limited, mut bytes) = (format!("from ({sql}\n) limit {}", limits.rows + 1), 0);
        let read = session.each_text(&limited, &described, Cells::Plain, |batch| {
            for row in batch.owned_rows() {
                bytes += row.iter().flatten().map(String::len).sum::<usize>();
                result.truncated = result.rows.len() == limits.rows || bytes > limits.bytes;
                if result.truncated {
                    return Err(Error::interrupted());
                }
                result.rows.push(row);
            }
            Ok(())
        });
        if !result.truncated {
            read?;
        }
        Ok(result)
    }
}
