//! Inputs, bound to the versions and rows that a step will read.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use tablemill_duck::Session;
use tablemill_duck::relation::decoded;
use tablemill_model::form::Portion;
use tablemill_model::sql_text::identifier;
use tablemill_model::{
    At, Blob, Contents, Error, Form, Input, Limit, Result, Shape, Step, TableName, Version, VersionId, locked,
};
use tablemill_store::Build;

use crate::context::Context;
use crate::facts::Versions;

#[derive(Clone)]
pub(crate) struct Bound {
    pub input: Input,
    /// `None` for a version that does not exist.
    pub version: Option<Version>,
    /// For `@NEW`: how many leading rows the step has read before, or `None` if it gets the whole table.
    pub seen: Option<u64>,
    /// The files that it has read before.
    seen_blobs: Vec<Blob>,
    portion: Portion,
}

impl Bound {
    pub fn new(
        context: &Context,
        step: &Step,
        input: &Input,
        versions: &Versions,
        previous: Option<&Build>,
        afresh: bool,
    ) -> Result<Self> {
        let own = step.produces(&input.table);
        let id = versions.of_input(context, input)?.filter(|_| !(own && afresh));
        let version = id.map(|id| context.store.version(&id)).transpose()?;
        let mark = previous.and_then(|build| build.recipe.version_read(&input.table));
        let mark = mark.filter(|_| {
            input.at == At::New && version.as_ref().is_none_or(|version| version.shape != Shape::Object)
        });
        let seen = version
            .as_ref()
            .zip(mark)
            .map(|(version, mark)| context.store.rows_shared(&version.id, mark))
            .transpose()?
            .flatten();
        let is_history = own || step.tolerates_missing || matches!(input.at, At::Back(1..));
        let version = match version {
            Some(version) if version.shape != Shape::Nothing => Some(version),
            _ if is_history => None,
            missing => {
                let why = if missing.is_some() {
                    "its step returned no table (`None` or `NULL`)"
                } else {
                    "it has never been built"
                };
                return Err(Error::step(format!("`{}` cannot read `{}`: {why}", step.name(), input.table))
                    .hint(format!("make `{}` return a table, or do not read it", input.table))
                    .at(&input.location));
            }
        };
        let blobs = version.as_ref().map_or(&[][..], |version| &version.blobs);
        let marked = mark.filter(|_| !blobs.is_empty()).map(|mark| context.store.version_record(mark));
        let mut seen_blobs = marked.transpose()?.flatten().map(|old| old.contents.blobs).unwrap_or_default();
        // A reader of files goes by them alone, since a new one may change how the others parse.
        let seen = match input.form == Form::Files && !blobs.is_empty() {
            true if are_kept(&seen_blobs, blobs) => seen.or(Some(0)),
            // The rows that it has read were in no files.
            true => seen.filter(|rows| *rows == 0),
            false => seen,
        };
        seen_blobs.retain(|_| seen.is_some());
        Ok(Self { input: input.clone(), version, seen, seen_blobs, portion: Portion::Unread })
    }

    /// Tells these rows from any others.
    pub fn identity(&self) -> (Option<&VersionId>, Option<u64>, usize) {
        (self.version.as_ref().map(|version| &version.id), self.seen, self.seen_blobs.len())
    }

    pub fn is_increment(&self) -> bool {
        self.seen.is_some()
    }

    /// Has the step get the whole table, as if it had never read it.
    pub fn forget(&mut self) {
        (self.seen, self.seen_blobs) = (None, Vec::new());
    }

    /// The same input, as the step asks for it while it runs.
    pub fn asked(&self, portion: Portion, form: Form) -> Self {
        Self { input: Input { form, ..self.input.clone() }, portion, ..self.clone() }
    }

    /// The rows to read.
    pub fn contents(&self, context: &Context, limit: &Limit) -> Result<Option<Contents>> {
        let Some(version) = &self.version else { return Ok(None) };
        if self.input.form == Form::OnDemand {
            return Ok(Some(Contents::of_blobs(version.shape, Vec::new())));
        }
        let mut contents = version.contents.clone();
        let seen_names: HashSet<&String> = self.seen_blobs.iter().map(|blob| &blob.name).collect();
        let rows = match self.portion {
            Portion::All => None,
            Portion::Unread => self.seen.map(|seen| seen..version.rows()),
            Portion::Read => Some(0..self.seen.unwrap_or_default()),
        };
        if self.portion != Portion::All {
            contents.blobs.retain(|blob| seen_names.contains(&blob.name) == (self.portion == Portion::Read));
        }
        if self.input.form == Form::Files && !version.blobs.is_empty() {
            // Its rows were read before the source kept its files, so every file would count as new.
            if self.portion != Portion::All && self.seen > Some(0) && self.seen_blobs.is_empty() {
                let message = format!(
                    "cannot tell which files of `{}` are new: so far only its rows were read",
                    self.input.table
                );
                return Err(
                    Error::step(message).hint("start the step over, by naming it with `--full-refresh`")
                );
            }
            contents = Contents::of_blobs(
                if version.shape == Shape::Object { Shape::Object } else { Shape::Files },
                contents.blobs,
            );
        } else if let Some(rows) = rows.filter(|_| version.shape == Shape::Table) {
            contents.parts = context.slice(version, rows, limit)?;
            if self.input.form != Form::Files {
                contents.parts = context.at_least_one(contents.parts, &version.schema, limit)?;
            }
        }
        Ok(Some(contents))
    }

    /// A guess at the memory that reading it takes.
    pub fn memory(&self) -> u64 {
        let Some(version) = &self.version else { return 0 };
        let share = 1.0 - self.seen.unwrap_or_default() as f64 / version.rows().max(1) as f64;
        let unpacked =
            (version.bytes() * 3).max(version.rows() * version.schema.len() as u64 * 8) as f64 * share;
        // A frame is held beside its copies and the result. DuckDB streams, but large queries crowd each other.
        let copies = if self.input.form.is_eager() { 3.0 } else { 0.5 };
        (unpacked * copies) as u64
    }

    /// Makes the input visible to the queries of `session`.
    pub fn define(&self, context: &Context, session: &mut Session) -> Result<()> {
        let Some(version) = &self.version else { return Ok(()) };
        match &self.input.alias {
            None => context.views.define(context, session, &self.input.table, version),
            Some(alias) => {
                require_form(&self.input.table, version, Form::Sql)?;
                let contents = self.contents(context, session.limit())?.unwrap_or_default();
                Ok(session.define_view(alias, &context.rows_of(&contents)?)?)
            }
        }
    }
}

fn are_kept(old: &[Blob], new: &[Blob]) -> bool {
    let new: HashSet<_> = new.iter().map(|blob| (&blob.name, &blob.digest)).collect();
    !old.is_empty() && old.iter().all(|blob| new.contains(&(&blob.name, &blob.digest)))
}

/// Fails unless a step that takes `form` can read these contents.
pub(crate) fn require_form(table: &TableName, contents: &Contents, form: Form) -> Result<()> {
    let (holds, hint) = match (contents.shape, form) {
        (Shape::Table | Shape::Files, Form::Files) | (Shape::Object, Form::Object) | (_, Form::OnDemand) => {
            return Ok(());
        }
        (Shape::Table, Form::Object) => ("rows, not an object", "take it as a frame"),
        (Shape::Table, _) => return Ok(()),
        (Shape::Nothing, _) => {
            ("no table: its step returned `None` or `NULL`", "make its step return a table")
        }
        (Shape::Files, _) => {
            ("files, not rows", "take it as `tm.Files` in Python, or with `as = \"files\"` in R")
        }
        (Shape::Object, _) => {
            ("an object, not rows", "take it as `tm.Object` in Python, or with `as = \"object\"` in R")
        }
    };
    Err(Error::step(format!("`{table}` holds {holds}")).hint(hint))
}

/// The views that all sessions of one operation share, so that each table is bound once.
#[derive(Default)]
pub(crate) struct Views {
    collections: Mutex<HashSet<String>>,
    defined: Mutex<HashMap<TableName, VersionId>>,
}

impl Views {
    /// Makes sure that views can be created in `collection`.
    pub fn prepare(&self, session: &mut Session, collection: Option<&str>) -> Result<()> {
        let mut known = locked(&self.collections);
        if let Some(collection) = collection.filter(|collection| !known.contains(*collection)) {
            session.execute(&format!("create schema if not exists {}", identifier(collection)))?;
            known.insert(collection.to_owned());
        }
        Ok(())
    }

    pub fn define(
        &self,
        context: &Context,
        session: &mut Session,
        table: &TableName,
        version: &Version,
    ) -> Result<()> {
        require_form(table, version, Form::Sql)?;
        self.prepare(session, table.collection())?;
        let mut defined = locked(&self.defined);
        if defined.get(table) == Some(&version.id) {
            return Ok(());
        }
        let created = session.execute(&format!(
            "create or replace view {} as {}",
            table.quoted(),
            context.rows_of(version)?
        ));
        created.map_err(|failure| failure.error.context(format!("cannot read `{table}`")))?;
        defined.insert(table.clone(), version.id.clone());
        Ok(())
    }
}

impl Context<'_> {
    /// A query for a table's rows, in the types that SQL sees.
    pub fn rows_of(&self, contents: &Contents) -> Result<String> {
        Ok(decoded(&contents.schema, &self.scan(&contents.parts)?))
    }
}
