//! A source's new version, from the rows that it keeps and the files that it has read.

use std::ops::Range;

use tablemill_model::widen::widen;
use tablemill_model::{Contents, Error, Limit, Part, Result, Schema, Version};

use crate::context::Context;

/// The rows of one file.
pub(super) enum Piece {
    /// At these positions in the published version.
    Kept(Range<u64>),
    Written(Vec<Part>),
}

impl Piece {
    pub fn rows(&self) -> u64 {
        match self {
            Piece::Kept(rows) => rows.end - rows.start,
            Piece::Written(parts) => parts.iter().map(|part| part.rows).sum(),
        }
    }
}

/// Whether `later` has each column of `earlier`, in the same type or a wider one.
pub(super) fn only_grew(earlier: &Schema, later: &Schema) -> bool {
    earlier.iter().all(|old| {
        later.find(&old.name).is_some_and(|new| widen(&old.kind, &new.kind).as_ref() == Some(&new.kind))
    })
}

pub(super) fn assemble(
    context: &Context,
    base: Option<&Version>,
    schema: Schema,
    pieces: Vec<Piece>,
    limit: &Limit,
) -> Result<Contents> {
    let mut joined: Vec<Piece> = Vec::new();
    for piece in pieces {
        match (joined.last_mut(), piece) {
            (Some(Piece::Kept(run)), Piece::Kept(rows)) if run.end == rows.start => run.end = rows.end,
            (_, piece) => joined.push(piece),
        }
    }
    let mut parts = Vec::new();
    for piece in joined {
        match (piece, base) {
            (Piece::Written(written), _) => parts.extend(written),
            (Piece::Kept(rows), Some(base)) if base.schema == schema => {
                parts.extend(context.slice(base, rows, limit)?)
            }
            // Columns came or went, but no value changes, so the files need not be read again.
            (Piece::Kept(rows), Some(base)) => {
                for part in context.slice(base, rows, limit)? {
                    let old = Contents::table(base.schema.clone(), vec![part]);
                    let query = context.converted(&old, &schema, |_| Default::default())?;
                    parts.push(context.write_part(&mut context.session(limit)?, &query)?);
                }
            }
            (Piece::Kept(_), None) => {
                return Err(Error::internal("rows were kept from a version that does not exist"));
            }
        }
    }
    let parts = context.at_least_one(parts, &schema, limit)?;
    Ok(Contents::table(schema, context.merge_small(parts, limit)?))
}
