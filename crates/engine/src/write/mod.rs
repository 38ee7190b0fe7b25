//! Write strategies: how a batch and a table's current version become its next version.
//!
//! They work on stored values, whatever language made them, and rewrite only the parts that hold a
//! changed row. A write that only adds rows is recorded as an append.

mod fit;
mod keyed;
mod scd2;
mod statements;

pub(crate) use statements::Statements;

use tablemill_model::fingerprint::Encode;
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
    let write = target.write;
    let base = target.base.filter(|base| !target.afresh && base.shape != Shape::Nothing);
    let result = match (write.strategy, batch.shape, base) {
        (Strategy::Replace, ..)
        | (_, Shape::Nothing, None)
        | (Strategy::Append, Shape::Table | Shape::Files, None) => batch,
        (Strategy::Append, Shape::Files, Some(base)) if base.shape == Shape::Files => {
            add_files(context, base, &batch)?
        }
        (_, Shape::Nothing, Some(base)) => return Ok(base.clone()),
        (_, Shape::Table, base) if base.is_none_or(|base| base.shape == Shape::Table) => {
            let fingerprint =
                digest::of_value(&(&batch.id, base.map(|base| &base.id), write.encode(), REVISION));
            let staged = context.store.staged_result(&fingerprint)?.filter(|_| !target.afresh);
            if let Some(version) = staged.map(|id| context.store.find_intact(&id)).transpose()?.flatten() {
                return Ok(version);
            }
            let version = merge(context, target, base, &batch)?;
            context.store.stage_result(target.table, &fingerprint, &version.id)?;
            version
        }
        _ => {
            return Err(Error::step(format!(
                "`write = \"{}\"` needs a table, now and before",
                write.strategy.name()
            )));
        }
    };
    Ok(result)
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
    removed: Vec<usize>,
    added: Vec<tablemill_model::Part>,
}

fn merge(context: &Context, target: &Target, base: Option<&Version>, batch: &Version) -> Result<Version> {
    let (write, limit) = (target.write, target.limit);
    for name in write.key.iter().chain(&write.partition).chain(&write.timestamp) {
        batch
            .schema
            .require(name)
            .map_err(|error| error.context(format!("cannot {}", write.strategy.name())))?;
    }
    let fitted = fit::fit(context, write, base.map(|base| &base.contents), batch)?;
    let splice = match write.strategy {
        _ if batch.rows() == 0 && !write.close_missing => Splice::default(),
        Strategy::Append if fitted.is_as_stored => Splice { added: batch.parts.clone(), ..Splice::default() },
        Strategy::Append | Strategy::Replace => Splice {
            added: vec![context.write_part(&mut context.session(limit)?, &fitted.incoming)?],
            ..Splice::default()
        },
        Strategy::Upsert => keyed::Merge::new(context, write, &fitted)?.upsert()?,
        Strategy::DeleteInsert | Strategy::ReplacePartitions => {
            keyed::Merge::new(context, write, &fitted)?.delete_insert()?
        }
        Strategy::Scd2 => keyed::Merge::new(context, write, &fitted)?.scd2(target.time)?,
    };
    let Contents { schema, parts, .. } = fitted.table;
    if let Some(base) = base.filter(|base| {
        base.schema == schema && splice.removed.is_empty() && splice.added.iter().all(|part| part.rows == 0)
    }) {
        return Ok(base.clone());
    }
    let kept = parts
        .into_iter()
        .enumerate()
        .filter(|(position, _)| !splice.removed.contains(position))
        .map(|(_, part)| part);
    let parts = context.at_least_one(kept.chain(splice.added).collect(), &schema, limit)?;
    let extends = base.filter(|_| splice.removed.is_empty()).map(|base| base.id.clone());
    context.store.keep(Contents::table(schema, context.merge_small(parts, limit)?), extends)
}
