//! Inputs, bound to the versions and rows that a step will read.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use tablemill_duck::Session;
use tablemill_duck::relation::decoded;
use tablemill_model::ancestry::Position;
use tablemill_model::form::Portion;
use tablemill_model::sql_text::identifier;
use tablemill_model::{
    At, Blob, Contents, Error, Form, Input, Limit, Part, Recipe, Result, Shape, Step, TableName, Version,
    VersionId, locked,
};
use tablemill_store::Build;

use crate::context::Context;
use crate::facts::Versions;
use crate::new_rows::FileChanges;

#[derive(Clone)]
pub(crate) struct Bound {
    pub input: Input,
    /// `None` for a version that does not exist.
    pub version: Option<Version>,
    /// For `@NEW`: how many rows the step has read before, or `None` if it gets the whole table.
    pub seen: Option<u64>,
    /// The rows that it has not read, where they are not simply the last ones.
    added: Option<Added>,
    /// The files that it has read before.
    seen_blobs: Vec<Blob>,
    /// For `@NEW` of a step that appends: whether the whole table holds rows that it may have read before.
    pub is_rewritten: bool,
    /// For `@NEW` of a step that accumulates: a version with rows or files that came and went since the step last ran.
    pub missed: Option<VersionId>,
    portion: Portion,
}

#[derive(Clone)]
struct Added {
    since: VersionId,
    parts: Vec<Part>,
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
        let mut bound = Self {
            input: input.clone(),
            version,
            seen: None,
            added: None,
            seen_blobs: Vec::new(),
            is_rewritten: false,
            missed: None,
            portion: Portion::Unread,
        };
        if let Some(previous) = previous.filter(|_| input.at == At::New && !own) {
            bound.find_unread(context, step, &previous.recipe)?;
        }
        Ok(bound)
    }

    /// Narrows an `@NEW` input to what the build with the recipe `previous` did not read, if that can be told.
    fn find_unread(&mut self, context: &Context, step: &Step, previous: &Recipe) -> Result<()> {
        let Some(now) = self.version.as_ref().filter(|now| now.shape != Shape::Object) else { return Ok(()) };
        let appends = step.appends_new_rows();
        // A platform's own rule may take the removal of a file for a rewrite.
        let bears_removal = step.continuity.is_none();
        let mark = previous.version_read(&self.input.table);
        let Some(read) = mark.map(|mark| context.store.version_record(mark)).transpose()?.flatten() else {
            // A table that takes another's place, as after a rename, may hold the same rows. So may one that is back.
            self.is_rewritten = appends
                && mark.is_none()
                && (previous.has_input_beside(step)
                    || context.store.has_ever_read(step.name(), &self.input.table)?);
            return Ok(());
        };
        let position = context.position(&read.id, &now.id)?;
        if step.collects_new_rows() && position.is_some() {
            self.missed = context.missed_version(&read.id, &now.id)?;
        }
        let mut seen = match position {
            Some(Position::After { rows, some_removed }) if bears_removal || !some_removed => Some(rows),
            _ => None,
        };
        // Writing rows by key again doubles none, and brings what a fix has corrected.
        if !appends && seen.is_some() && context.was_remade(&read.id, &now.id)? {
            seen = None;
        }
        let files = FileChanges::between(&read.blobs, &now.blobs);
        if self.input.form == Form::Files && !now.blobs.is_empty() {
            // A reader of files goes by them alone, since a new one may change how the others parse.
            let is_rewrite = files.some_edited || (files.some_removed && !bears_removal);
            seen = if read.blobs.is_empty() {
                // The rows that it has read were in no files.
                seen.filter(|rows| *rows == 0)
            } else if is_rewrite || (appends && position == Some(Position::Lost)) {
                None
            } else {
                seen.or(Some(0))
            };
        } else if appends && seen.is_none() && position != Some(Position::Lost) {
            let parts = context.added_by_value(&read.id, now, context.limit())?;
            seen = parts.is_some().then(|| read.rows());
            self.added = parts.map(|parts| Added { since: read.id.clone(), parts });
        }
        self.is_rewritten = appends && seen.is_none() && (read.rows() > 0 || !read.blobs.is_empty());
        self.seen = seen;
        if seen.is_some() {
            self.seen_blobs = files.read;
        }
        Ok(())
    }

    /// Tells these rows from any others.
    pub fn identity(&self) -> (Option<&VersionId>, Option<u64>, usize, Option<&VersionId>) {
        let since = self.added.as_ref().map(|added| &added.since);
        (self.version.as_ref().map(|version| &version.id), self.seen, self.seen_blobs.len(), since)
    }

    /// Counts the whole table as read.
    pub fn skip(&mut self) {
        if let Some(version) = &self.version {
            (self.seen, self.seen_blobs) = (Some(version.rows()), version.blobs.clone());
        }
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
            contents.parts = match &self.added {
                Some(added) if self.portion == Portion::Unread => added.parts.clone(),
                _ => context.slice(version, rows, limit)?,
            };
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
        (Shape::Files, _) => (
            "files, not rows",
            "take it as `tm.Files` in Python, or with `as = \"files\"` in R; to read a source's files as rows, set its `format`",
        ),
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
