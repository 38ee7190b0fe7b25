//! Reading published tables: a query's rows as text, or as files for a frame.

use tablemill_duck::{Cells, Session, TextBatch, sql_type};
use tablemill_model::sql_text::{tokens, without_terminator};
use tablemill_model::text::did_you_mean;
use tablemill_model::{Contents, Error, Form, Kind, Query, Result, Shape, TableName, Version};
use tablemill_store::Snapshot;

use crate::context::Context;
use crate::udtf::{Expanded, Expander, Private};
use crate::worker::Handed;
use crate::{Event, Workspace};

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
        let (query, runs) = (explained.unwrap_or(sql), explained.is_none());
        let Prepared { mut session, expanded } =
            prepare(&context, &self.snapshot(at)?, query, &Private::default(), runs)?;
        let sql = &expanded.query.text;
        let sql = match explained {
            Some(_) => {
                let plan = session
                    .texts(&format!("explain {sql}"))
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
        // Lets DuckDB's threads work ahead of the one that takes the rows.
        session.execute("set streaming_buffer_size = '32MB'")?;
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
                let Prepared { mut session, expanded } =
                    prepare(&context, &snapshot, sql, &Private::default(), true)?;
                let written = session.write_query(&expanded.query.text, &path)?;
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

/// A query whose table functions have run, and a session in which the tables that it reads are defined.
pub(crate) struct Prepared {
    pub session: Session,
    expanded: Expanded,
}

impl Prepared {
    pub fn text(&self) -> &str {
        &self.expanded.query.text
    }

    pub fn describe(&mut self) -> Result<Vec<(String, String)>> {
        self.session.describe(&self.expanded.query.text).map_err(|failure| wrong_call(failure.error))
    }
}

/// Unless it `runs`, the query is only to be described, and its table functions give no rows.
pub(crate) fn prepare(
    context: &Context,
    snapshot: &Snapshot,
    sql: &str,
    private: &Private,
    runs: bool,
) -> Result<Prepared> {
    let mut session = context.session(context.limit())?;
    let outline = session.outline(sql).map_err(|failure| wrong_call(failure.error))?;
    for (table, _) in &outline.tables {
        if let Some(contents) = private.tables.get(table) {
            context.views.prepare(&mut session, table.collection())?;
            session.execute(&format!("create view {} as {}", table.quoted(), context.rows_of(contents)?))?;
            continue;
        }
        let version = context.workspace.published(snapshot, table)?;
        context.views.define(context, &mut session, table, &version).map_err(wrong_call)?;
    }
    for table in
        snapshot.live_tables().filter(|table| outline.reads_catalog && !private.tables.contains_key(table))
    {
        let version = context.workspace.published(snapshot, table)?;
        if version.shape == Shape::Table {
            context.views.define(context, &mut session, table, &version)?;
        }
    }
    let print = &|text: &str| context.emit(Event::Printed { source: "the query", text });
    let query = Query { text: sql.to_owned(), ..Query::default() };
    let expanded = Expander { context, private: &private.functions, runs, mistake: Kind::Usage, print }
        .expand(&mut session, &query);
    Ok(Prepared { session, expanded: expanded? })
}

/// In a query that was typed, what would fail a step is a wrong call.
pub(crate) fn wrong_call(error: Error) -> Error {
    if error.kind == Kind::Step { error.of_kind(Kind::Usage) } else { error }
}
