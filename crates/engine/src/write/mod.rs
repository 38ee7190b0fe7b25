//! Write strategies: how a batch and a table's current version become its next version.
//!
//! They work on stored values, whatever language made them, and rewrite only the parts that hold a
//! changed row. A write that only adds rows is recorded as an append.

mod fit;
mod keyed;
mod scd2;
mod sightings;
mod statements;
mod timeline;

pub(crate) use fit::{converts_exactly, widened};
pub(crate) use sightings::carry_sightings;
pub(crate) use statements::Statements;

use std::collections::HashSet;

use tablemill_model::fingerprint::Encode;
use tablemill_model::recipe::Totals;
use tablemill_model::{Contents, Error, Limit, Result, Shape, Strategy, TableName, Version, Write, digest};

use crate::context::Context;

/// Raised when a fix changes what a strategy makes of a batch, so that no staged result from before is reused.
const REVISION: u32 = 2;

pub(crate) struct Target<'a> {
    pub table: &'a TableName,
    pub write: &'a Write,
    /// The table's current version.
    pub base: Option<&'a Version>,
    /// Whether to drop the rows of `base`.
    pub afresh: bool,
    /// When the run began.
    pub time: jiff::Timestamp,
    pub limit: &'a Limit,
}

pub(crate) fn apply(context: &Context, target: &Target, batch: Version) -> Result<Version> {
    apply_with_totals(context, target, batch, &mut Totals::new())
}

/// `totals` are those of the build. SCD2 finds its [`sightings`] there, and leaves the new ones.
pub(crate) fn apply_with_totals(
    context: &Context,
    target: &Target,
    batch: Version,
    totals: &mut Totals,
) -> Result<Version> {
    let write = target.write;
    let base = target.base.filter(|base| !target.afresh && base.shape != Shape::Nothing);
    match (write.strategy, batch.shape, base) {
        (Strategy::Replace, ..)
        | (_, Shape::Nothing, None)
        | (Strategy::Append, Shape::Table | Shape::Files, None) => Ok(batch),
        (Strategy::Append, Shape::Files, Some(base)) if base.shape == Shape::Files => {
            add_files(context, base, &batch)
        }
        (_, Shape::Nothing, Some(base)) => Ok(base.clone()),
        (_, Shape::Table, base) if base.is_none_or(|base| base.shape == Shape::Table) => {
            let earlier = sightings::take(context, target, totals)?;
            let merged = merge_unless_staged(context, target, base, &batch, earlier.as_ref())?;
            if let Some(version) = merged.sightings {
                sightings::put(target, totals, version.id);
            }
            Ok(merged.table)
        }
        _ => {
            Err(Error::step(format!("`write = \"{}\"` needs a table, now and before", write.strategy.name())))
        }
    }
}

struct Merged {
    table: Version,
    sightings: Option<Version>,
}

/// Reuses what a run that did not commit, or another branch, made of the same batch and table.
fn merge_unless_staged(
    context: &Context,
    target: &Target,
    base: Option<&Version>,
    batch: &Version,
    sightings: Option<&Version>,
) -> Result<Merged> {
    let given = [Some(batch), base, sightings].map(|version| version.map(|version| &version.id));
    let for_table = digest::of_value(&(given, target.write.encode(), REVISION));
    let for_sightings = digest::of_value(&(&for_table, "sightings"));
    let staged = |fingerprint: &str| match context.store.staged_result(fingerprint)? {
        Some(id) => context.store.find_intact(&id),
        None => Ok(None),
    };
    if !target.afresh
        && let Some(table) = staged(&for_table)?
    {
        let sightings = staged(&for_sightings)?;
        if sightings.is_some() || !sightings::are_kept(target.write) {
            return Ok(Merged { table, sightings });
        }
    }
    let merged = merge(context, target, base, batch, sightings)?;
    if let Some(version) = &merged.sightings {
        context.store.stage_result(target.table, &for_sightings, &version.id)?;
    }
    context.store.stage_result(target.table, &for_table, &merged.table.id)?;
    Ok(merged)
}

/// A file replaces the one of its name, which makes the change a rewrite.
fn add_files(context: &Context, base: &Version, batch: &Version) -> Result<Version> {
    let mut blobs: indexmap::IndexMap<_, _> = base.blobs.iter().map(|blob| (&blob.name, blob)).collect();
    let replaced = batch
        .blobs
        .iter()
        .filter(|blob| blobs.insert(&blob.name, blob).is_some_and(|old| old.digest != blob.digest))
        .count();
    let contents = Contents::of_blobs(Shape::Files, blobs.into_values().cloned().collect());
    context.keep_unless_known(contents, (replaced == 0).then(|| base.id.clone()), std::slice::from_ref(base))
}

/// What a strategy does to a table's parts.
#[derive(Default)]
struct Splice {
    /// The positions of the parts to drop.
    removed: HashSet<usize>,
    added: Vec<tablemill_model::Part>,
}

fn merge(
    context: &Context,
    target: &Target,
    base: Option<&Version>,
    batch: &Version,
    earlier_sightings: Option<&Version>,
) -> Result<Merged> {
    let (write, limit) = (target.write, target.limit);
    let fitted = fit::fit(context, target, base.map(|base| &base.contents), batch)?;
    let mut sightings = earlier_sightings.cloned();
    let start = || keyed::Merge::new(context, target, &fitted);
    let closes_rows = write.close_missing && fitted.table.rows() > 0;
    let splice = match write.strategy {
        _ if batch.rows() == 0 && !closes_rows => Splice::default(),
        Strategy::Append if fitted.is_as_stored => Splice { added: batch.parts.clone(), ..Splice::default() },
        Strategy::Append | Strategy::Replace => Splice {
            added: vec![context.write_part(&mut context.session(limit)?, &fitted.incoming)?],
            ..Splice::default()
        },
        Strategy::Upsert => start()?.upsert()?,
        Strategy::DeleteInsert | Strategy::ReplacePartitions => start()?.delete_insert()?,
        Strategy::Scd2 => start()?.scd2(target.time, &mut sightings)?,
    };
    let Contents { schema, parts, .. } = fitted.table;
    let only_adds = splice.removed.is_empty();
    if let Some(base) = base
        && base.schema == schema
        && only_adds
        && splice.added.iter().all(|part| part.rows == 0)
    {
        return Ok(Merged { table: base.clone(), sightings });
    }
    let kept = parts
        .into_iter()
        .enumerate()
        .filter(|(position, _)| !splice.removed.contains(position))
        .map(|(_, part)| part);
    let parts = context.at_least_one(kept.chain(splice.added).collect(), &schema, limit)?;
    let extends = if only_adds { base.map(|base| base.id.clone()) } else { None };
    let table = context.store.keep(Contents::table(schema, context.merge_small(parts, limit)?), extends)?;
    Ok(Merged { table, sightings })
}
