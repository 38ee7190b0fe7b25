//! What SCD2 remembers of rows that changed nothing.
//!
//! A *sighting* is the key and the timestamp of a row that opened no version, since it had the values of the
//! version before it. If a key is `free` on days 1 and 5, and `pro` on day 3 arrives late, only the sighting on
//! day 5 tells that `free` is still current.
//!
//! Sightings are a hidden table that the build names among its totals. So they are committed, branched and
//! restored with the table, and a batch that brings only sightings leaves the table's version as it is.

use tablemill_duck::Session;
use tablemill_model::recipe::Totals;
use tablemill_model::sql_text::identifiers;
use tablemill_model::{Column, Contents, Result, Schema, Strategy, Version, VersionId, Write};

use super::Target;
use super::fit::converted_parts;
use crate::context::Context;

const PREFIX: &str = "sightings of ";

pub(super) fn are_kept(write: &Write) -> bool {
    write.strategy == Strategy::Scd2 && write.timestamp.is_some() && !write.by_clock
}

/// Hands the sightings of a step's last build on to its next.
pub(crate) fn carry_sightings(earlier: Option<&Totals>, totals: &mut Totals) {
    let kept = earlier.into_iter().flatten().filter(|(name, _)| name.starts_with(PREFIX));
    totals.extend(kept.map(|(name, id)| (name.clone(), id.clone())));
}

/// Builds are compared by the names of their totals, so the name holds the version.
pub(super) fn put(target: &Target, totals: &mut Totals, id: VersionId) {
    totals.insert(name(target, &id), id);
}

fn name(target: &Target, id: &str) -> String {
    format!("{PREFIX}{} {id}", target.table)
}

/// Takes the table's sightings out of `totals`. They are dropped if they were for another key or timestamp.
pub(super) fn take(context: &Context, target: &Target, totals: &mut Totals) -> Result<Option<Version>> {
    let own = totals.values().map(|id| name(target, id)).find(|name| totals.contains_key(name));
    let Some(id) = own.and_then(|name| totals.remove(&name)) else { return Ok(None) };
    let write = target.write;
    if !are_kept(write) || target.afresh || target.base.is_none_or(|base| base.rows() == 0) {
        return Ok(None);
    }
    let is_named = |column: &Column| names(write).any(|name| column.is_named(name));
    let applies = |version: &Version| {
        version.schema.iter().all(is_named) && names(write).all(|name| version.schema.find(name).is_some())
    };
    Ok(context.store.find_version(&id)?.filter(applies))
}

fn names(write: &Write) -> impl Iterator<Item = &String> {
    write.key.iter().chain(&write.timestamp)
}

/// The sightings so far, in the types that the table has after this batch.
pub(super) struct Sightings<'a> {
    context: &'a Context<'a>,
    earlier: Option<Version>,
    contents: Contents,
}

impl<'a> Sightings<'a> {
    /// Also defines the view `sightings`.
    pub fn open(
        context: &'a Context<'a>,
        session: &mut Session,
        write: &Write,
        table: &Schema,
        earlier: Option<Version>,
    ) -> Result<Self> {
        let columns = table.iter().filter(|column| names(write).any(|name| column.is_named(name)));
        let schema = Schema::new(columns.cloned().collect())?;
        let parts = match &earlier {
            Some(earlier) => converted_parts(context, earlier, &schema, session.limit())?,
            None => Vec::new(),
        };
        let parts = context.at_least_one(parts, &schema, session.limit())?;
        session.define_view("sightings", &format!("from {}", context.scan(&parts)?))?;
        Ok(Self { context, earlier, contents: Contents::table(schema, parts) })
    }

    /// Adds those of `rows`, which have the table's columns.
    pub fn add(self, session: &mut Session, rows: &str) -> Result<Version> {
        let Self { context, earlier, contents } = self;
        let columns: Vec<String> = contents.schema.names().map(str::to_owned).collect();
        let added = context.write_parts(session, &format!("select {} from {rows}", identifiers(&columns)))?;
        if let Some(earlier) = earlier
            && earlier.schema == contents.schema
            && added.iter().all(|part| part.rows == 0)
        {
            return Ok(earlier);
        }
        context.store.keep(context.extended(&contents, added, session.limit())?, None)
    }
}
