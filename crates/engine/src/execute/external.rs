//! A source in another system. Its pieces are fetched, where they are new, and read like any data files.
//!
//! With a `cursor`, what is fetched is a batch to upsert; see [`cursor`].

mod cursor;
mod refetch;
pub(super) mod saved_state;
mod state;

use std::cell::RefCell;
use std::collections::HashMap;

use tablemill_connect::{Cursor, Piece, Table};
use tablemill_model::external::External;
use tablemill_model::source::{Readers, is_gzipped};
use tablemill_model::{Kind, Limit, Result, Source, SourceFile, digest};

use self::state::State;
use super::source::{Origin, read_rows, reads_plain_files};
use super::{Job, Yielded};
use crate::context::Context;
use crate::outside::Outside;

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
    has_plain_files: bool,
}

impl Origin for Fetcher<'_> {
    fn content(&self, file: &SourceFile, limit: &Limit) -> Result<Option<String>> {
        // A lake never renames a file, so its name will do, and saves reading it twice.
        Ok(Some(match self.has_plain_files {
            true => tablemill_store::digest_file(&file.path, limit)?,
            false => digest::of_value(&(&file.name, self.digest(file)?)),
        }))
    }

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
    if let Some(column) = &external.cursor {
        return cursor::execute(job, external, column, limit);
    }
    let state = State::new(job, external)?;
    // Without a cursor the state only saves work, so one that cannot be read does no harm.
    let earlier = State::saved(job).unwrap_or_default().filter(|earlier| earlier.subject == state.subject);
    let manifest = earlier.and_then(|earlier| earlier.manifest);
    let mut yielded = fetch(job, external, manifest.as_deref(), None, limit)?;
    yielded.state = Some(serde_json::to_string(&State { manifest: yielded.state.take(), ..state })?);
    Ok(yielded)
}

/// Reads the pieces that `manifest` does not list and, of those, the rows from `cursor` on.
fn fetch(
    job: &Job,
    external: &External,
    manifest: Option<&str>,
    cursor: Option<&Cursor>,
    limit: &Limit,
) -> Result<Yielded> {
    let outside = Outside { context: job.context(), limit };
    let outcome =
        outside.with_table(&external.locator, |table| read(job, external, table, manifest, cursor, limit));
    // Whatever is wrong with it, it is this step that has failed, and `retries` applies.
    outcome.map_err(|error| match error.kind {
        Kind::Interrupted | Kind::Internal => error,
        _ => error.of_kind(Kind::Step).context(format!("cannot read `{}`", external.locator)),
    })
}

fn read(
    job: &Job,
    external: &External,
    table: &mut dyn Table,
    manifest: Option<&str>,
    cursor: Option<&Cursor>,
    limit: &Limit,
) -> Result<Yielded> {
    let (context, locator) = (job.context(), &external.locator);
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
    let fetcher =
        Fetcher { table: RefCell::new(table), pieces, cursor, has_plain_files: reads_plain_files(job) };
    read_rows(job, &source, &fetcher, manifest, limit)
}
