//! A source in another system. Its pieces are fetched, where they are new, and read like any data files.
//!
//! With a `cursor`, what is fetched is a batch to upsert, and the state holds the highest value in it.

use std::cell::RefCell;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use tablemill_connect::{Cursor, Piece, Table};
use tablemill_model::external::External;
use tablemill_model::fingerprint::Encode;
use tablemill_model::source::{Readers, is_gzipped};
use tablemill_model::sql_text::identifier;
use tablemill_model::{Contents, Error, Kind, Limit, Result, Source, SourceFile, Type, Write, digest};

use super::source::{Origin, read_rows};
use super::{Job, Yielded};
use crate::context::Context;
use crate::outside::Outside;

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// Of what was read. A cursor means nothing in another table or database.
    subject: String,
    cursor: Option<Cursor>,
    manifest: Option<String>,
}

/// What changes whenever the source does. One that cannot be reached counts as changed, and its step says why.
pub(crate) fn fingerprint(context: &Context, external: &External) -> Result<String> {
    if context.workspace.config.connections.get(&external.locator.connection)?.system.is_database() {
        return Ok(String::new());
    }
    match (Outside { context, limit: context.limit() }).with_table(&external.locator, |table| table.list()) {
        Ok(pieces) => Ok(digest::of_value(&pieces)),
        Err(error) if error.kind == Kind::Interrupted => Err(error),
        Err(_) => Ok(format!("{UNREACHABLE} at {}", jiff::Timestamp::now())),
    }
}

const UNREACHABLE: &str = "unreachable";

/// For a plan: why a source with this fingerprint would be read.
pub(crate) fn describe_change(external: &External, fingerprint: &str) -> String {
    let verb = if fingerprint.starts_with(UNREACHABLE) { "cannot be listed" } else { "changed" };
    format!("`{}` {verb}", external.locator)
}

struct Fetcher<'a> {
    table: RefCell<&'a mut dyn Table>,
    pieces: HashMap<String, Piece>,
    cursor: Option<&'a Cursor>,
}

impl Origin for Fetcher<'_> {
    fn digest(&self, file: &SourceFile) -> Result<Option<String>> {
        Ok(self.pieces.get(&file.name).map(|piece| piece.tag.clone()).filter(|tag| !tag.is_empty()))
    }

    fn obtain(&self, files: &[&SourceFile]) -> Result<()> {
        let wanted =
            files.iter().filter_map(|file| Some((self.pieces.get(&file.name)?.clone(), file.path.clone())));
        self.table.borrow_mut().fetch(&wanted.collect::<Vec<_>>(), self.cursor)
    }

    fn release(&self, file: &SourceFile) -> Result<()> {
        Ok(fs_err::remove_file(&file.path)?)
    }
}

pub(super) fn execute(job: &Job, external: &External, limit: &Limit) -> Result<Yielded> {
    let outside = Outside { context: job.context(), limit };
    let outcome = outside.with_table(&external.locator, |table| read(job, external, table, limit));
    // Whatever is wrong with it, it is this step that has failed, and `retries` applies.
    outcome.map_err(|error| match error.kind {
        Kind::Interrupted | Kind::Internal => error,
        _ => error.of_kind(Kind::Step).context(format!("cannot read `{}`", external.locator)),
    })
}

fn read(job: &Job, external: &External, table: &mut dyn Table, limit: &Limit) -> Result<Yielded> {
    let (context, locator) = (job.context(), &external.locator);
    let place = context.workspace.config.connections.get(&locator.connection)?.place()?;
    let subject = digest::of_value(&(place, external.encode(), job.builder.step.outputs[0].write.encode()));
    let earlier = job.state.as_deref().and_then(|state| serde_json::from_str::<State>(state).ok());
    let earlier = earlier.filter(|state| state.subject == subject && job.base.is_some()).unwrap_or_default();

    let pieces = table.list()?;
    let mut options = external.options.clone();
    for (column, kind) in pieces.iter().flat_map(|piece| &piece.types) {
        options.types.entry(column.clone()).or_insert_with(|| kind.clone());
    }
    let file = |piece: &Piece| SourceFile {
        path: context.scratch.path(if is_gzipped(&piece.name) { ".gz" } else { "" }),
        name: piece.name.clone(),
        shown: if pieces.len() == 1 { locator.to_string() } else { format!("{locator} ({})", piece.name) },
        format: piece.format,
    };
    let source = Source { files: pieces.iter().map(file).collect(), options, readers: Readers::default() };
    let pieces = pieces.into_iter().map(|piece| (piece.name.clone(), piece)).collect();
    let fetcher = Fetcher { table: RefCell::new(table), pieces, cursor: earlier.cursor.as_ref() };
    let mut yielded = read_rows(job, &source, &fetcher, earlier.manifest.as_deref(), limit)?;

    let mut cursor = None;
    if let (Some(column), [Some((batch, _))]) = (&external.cursor, &yielded.outputs[..]) {
        cursor = highest(context, batch, column, limit)?.or(earlier.cursor.clone());
        let upsert = job.builder.step.outputs[0].write.clone();
        upsert.key.iter().try_for_each(|key| batch.schema.require(key).map(drop))?;
        // Rows that were fetched before a column came or changed may be out of date, so all are fetched again.
        let is_reshaped = job.base.is_some_and(|base| base.schema != batch.schema);
        if earlier.cursor.is_some() && is_reshaped {
            return read(
                &Job { state: None, inputs: Vec::new(), ..*job },
                external,
                *fetcher.table.borrow_mut(),
                limit,
            );
        }
        yielded.writes.extend(earlier.cursor.is_none().then(|| (0, Write::default())));
    }
    yielded.state = Some(serde_json::to_string(&State { subject, cursor, manifest: yielded.state.take() })?);
    Ok(yielded)
}

fn highest(context: &Context, batch: &Contents, column: &str, limit: &Limit) -> Result<Option<Cursor>> {
    let kind = &batch.schema.require(column)?.kind;
    if !kind.is_number() && !matches!(kind, Type::Date | Type::Timestamp { .. } | Type::Text) {
        let error = Error::step(format!("the cursor `{column}` has the type {kind}"));
        return Err(error.hint("choose a column of numbers, dates, timestamps or texts"));
    }
    let query = format!("select max({})::varchar from {}", identifier(column), context.scan(&batch.parts)?);
    let value = context.session(limit)?.text(&query)?;
    // Not every database takes an offset without its minutes.
    let minutes = if matches!(kind, Type::Timestamp { zone: Some(_), .. }) { ":00" } else { "" };
    Ok((!value.is_empty()).then(|| Cursor {
        column: column.to_owned(),
        value: value + minutes,
        is_number: kind.is_number(),
    }))
}
