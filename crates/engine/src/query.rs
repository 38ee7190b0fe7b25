//! Reading published tables: a query's rows as text, or as files for a frame.

use tablemill_duck::{Cells, Session, TextBatch, sql_type};
use tablemill_model::sql_text::{tokens, without_terminator};
use tablemill_model::text::did_you_mean;
use tablemill_model::{Contents, Error, Form, Kind, Result, Shape, TableName, Version};
use tablemill_store::Snapshot;

use crate::Workspace;
use crate::context::Context;
use crate::worker::Handed;

pub struct TextColumn {
    pub name: String,
    pub is_number: bool,
}

/// Takes a result: its columns once, then its rows.
pub trait Rows {
    fn columns(&mut self, columns: &[TextColumn]) -> Result<()>;
    fn batch(&mut self, batch: &TextBatch) -> Result<()>;
}

/// What to read into a frame.
pub enum Export<'a> {
    Table(&'a TableName),
    Query(&'a str),
}

impl Workspace {
    /// Runs a query on the tables as published `at` a commit or branch.
    pub fn query(&self, sql: &str, at: Option<&str>, cells: Cells, rows: &mut dyn Rows) -> Result<()> {
        let _reading = self.store.lock_for_reading()?;
        let context = Context::for_reading(self)?;
        let sql = without_terminator(sql);
        let explained =
            tokens(sql).first().filter(|token| token.is("explain")).map(|token| &sql[token.span.end..]);
        let mut session = prepare(&context, &self.snapshot(at)?, explained.unwrap_or(sql))?;
        let sql = match explained {
            Some(_) => {
                let plan = session
                    .texts(sql)
                    .map_err(|failure| wrong_call(failure.error))?
                    .into_iter()
                    .flatten()
                    .flatten()
                    .last();
                format!(
                    "select unnest(string_split({}, chr(10))) as plan",
                    tablemill_model::sql_text::literal(&plan.unwrap_or_default())
                )
            }
            None => sql.to_owned(),
        };
        stream(&mut session, &sql, cells, rows)
    }

    /// Gives `read` the files of a table or a query's result, in types that `form` has. Files outside the
    /// store last only as long as that call.
    pub fn export<T>(
        &self,
        what: &Export,
        at: Option<&str>,
        form: Form,
        read: impl FnOnce(&Handed) -> T,
    ) -> Result<T> {
        let _reading = self.store.lock_for_reading()?;
        let context = Context::for_reading(self)?;
        let snapshot = self.snapshot(at)?;
        let (table, contents) = match what {
            Export::Table(table) => ((*table).clone(), self.published(&snapshot, table)?.contents),
            Export::Query(sql) => {
                let (sql, path) = (without_terminator(sql), context.scratch.path(".parquet"));
                let written = prepare(&context, &snapshot, sql)?.write_query(sql, &path)?;
                (
                    TableName::new("the query"),
                    Contents::table(written.schema, vec![context.scratch.part(&path, written.rows)?]),
                )
            }
        };
        Ok(read(&Handed::new(&context, &table, Some(contents), form, &self.limit)?))
    }

    /// The table's version in `snapshot`, or an error that says why there is none.
    pub(crate) fn published(&self, snapshot: &Snapshot, table: &TableName) -> Result<Version> {
        match snapshot.entries.get(table) {
            Some(entry) if !entry.retired => self.store.version(&entry.version),
            Some(entry) => {
                let last = self.store.history(entry, 1)?.into_iter().next().map(|version| version.commit);
                Err(Error::usage(format!("`{table}` was retired when its step was removed")).or_hint(
                    last.map(|commit| {
                        format!("its data is kept; read it with `tablemill sql --at {commit}`")
                    }),
                ))
            }
            None => Err(Error::usage(format!("unknown table `{table}`"))
                .or_hint(did_you_mean(table.as_str(), snapshot.live_tables()))
                .or_hint(Some("`tablemill run` builds the project's tables, and `tablemill ls` lists them"))),
        }
    }
}

pub(crate) fn stream(session: &mut Session, sql: &str, cells: Cells, rows: &mut dyn Rows) -> Result<()> {
    let described = session.describe(sql).map_err(|failure| wrong_call(failure.error))?;
    let column = |(name, spelling): &(String, String)| TextColumn {
        name: name.clone(),
        is_number: sql_type::parse(spelling, &sql_type::WIDEST).is_ok_and(|kind| kind.is_number()),
    };
    rows.columns(&described.iter().map(column).collect::<Vec<_>>())?;
    Ok(session.each_text(sql, &described, cells, |batch| rows.batch(batch))?)
}

/// A session in which the tables that `sql` reads are defined.
pub(crate) fn prepare(context: &Context, snapshot: &Snapshot, sql: &str) -> Result<Session> {
    let mut session = context.session(context.limit())?;
    let outline = session.outline(sql).map_err(|failure| wrong_call(failure.error))?;
    for (table, _) in &outline.tables {
        let version = context.workspace.published(snapshot, table)?;
        context.views.define(context, &mut session, table, &version).map_err(wrong_call)?;
    }
    for table in snapshot.live_tables().filter(|_| outline.reads_catalog) {
        let version = context.workspace.published(snapshot, table)?;
        if version.shape == Shape::Table {
            context.views.define(context, &mut session, table, &version)?;
        }
    }
    Ok(session)
}

/// In a query that was typed, what would fail a step is a wrong call.
fn wrong_call(error: Error) -> Error {
    if error.kind == Kind::Step { error.of_kind(Kind::Usage) } else { error }
}
