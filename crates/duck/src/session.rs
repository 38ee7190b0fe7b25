//! One connection: run a statement, or read its rows as text.

use std::sync::Arc;

use adbc_core::{Connection, Statement};
use adbc_driver_manager::{ManagedConnection, ManagedStatement};
use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch, StringArray};
use tablemill_model::sql_text::identifier;
use tablemill_model::{Error, Limit, Result};

use crate::Failure;
use crate::database::Watched;

pub struct Session {
    connection: ManagedConnection,
    watched: Arc<Watched>,
}

/// Some rows of a result whose columns are all text.
pub struct TextBatch<'a> {
    pub columns: Vec<&'a StringArray>,
    pub rows: usize,
}

impl TextBatch<'_> {
    pub fn row(&self, row: usize) -> impl Iterator<Item = Option<&str>> {
        self.columns.iter().map(move |column| column.is_valid(row).then(|| column.value(row)))
    }

    pub fn owned_rows(&self) -> impl Iterator<Item = Vec<Option<String>>> {
        (0..self.rows).map(|row| self.row(row).map(|cell| cell.map(str::to_owned)).collect())
    }
}

impl Session {
    pub(crate) fn new(connection: ManagedConnection, watched: Arc<Watched>) -> Self {
        Self { connection, watched }
    }

    pub fn limit(&self) -> &Limit {
        &self.watched.0
    }

    pub fn execute(&mut self, sql: &str) -> Result<(), Failure> {
        self.prepare(sql)?.execute_update().map(drop).map_err(|error| self.failure(&error.message))
    }

    /// Gives `query` a name that only this session sees.
    pub fn define_view(&mut self, name: &str, query: &str) -> Result<(), Failure> {
        self.execute(&format!("create or replace temp view {} as {query}", identifier(name)))
    }

    /// Streams a result.
    pub fn each_batch(
        &mut self,
        sql: &str,
        mut visit: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<(), Failure> {
        let mut statement = self.prepare(sql)?;
        for batch in statement.execute().map_err(|error| self.failure(&error.message))? {
            visit(&batch.map_err(|error| self.failure(&error.to_string()))?)?;
            self.limit().check()?;
        }
        // A stream that is cancelled may simply end.
        Ok(self.limit().check()?)
    }

    /// Streams a result whose columns are all `VARCHAR`.
    pub fn each_text_batch(
        &mut self,
        sql: &str,
        mut visit: impl FnMut(&TextBatch) -> Result<()>,
    ) -> Result<(), Failure> {
        self.each_batch(sql, |batch| {
            let columns: Option<_> = batch.columns().iter().map(|column| column.as_string_opt()).collect();
            let columns = columns.ok_or_else(|| Error::internal("a column that should be text is not"))?;
            visit(&TextBatch { columns, rows: batch.num_rows() })
        })
    }

    /// All rows of a small result whose columns are all `VARCHAR`.
    pub fn texts(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>, Failure> {
        let mut rows = Vec::new();
        self.each_text_batch(sql, |batch| {
            rows.extend(batch.owned_rows());
            Ok(())
        })?;
        Ok(rows)
    }

    /// The first cell of a result of `VARCHAR`; empty if there is none, or it is null.
    pub fn text(&mut self, sql: &str) -> Result<String, Failure> {
        Ok(self.texts(sql)?.into_iter().flatten().next().flatten().unwrap_or_default())
    }

    pub fn count(&mut self, query: &str) -> Result<u64, Failure> {
        let count = self.text(&format!("select count(*)::varchar from ({query})"))?;
        Ok(count.parse().map_err(Error::internal)?)
    }

    fn prepare(&mut self, sql: &str) -> Result<ManagedStatement, Failure> {
        self.limit().check()?;
        let mut statement = self.connection.new_statement().map_err(|error| self.failure(&error.message))?;
        statement.set_sql_query(sql).map_err(|error| self.failure(&error.message))?;
        Ok(statement)
    }

    fn failure(&self, message: &str) -> Failure {
        self.limit().check().map_or_else(Failure::from, |()| Failure::parse(message))
    }
}
