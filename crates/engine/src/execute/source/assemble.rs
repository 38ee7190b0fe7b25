//! A source's new version, from the rows that it keeps and the files that it has read.

use std::collections::HashMap;
use std::ops::Range;

use tablemill_model::widen::widen;
use tablemill_model::{Contents, Error, Limit, Part, Result, Schema, Type, Version};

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

/// Each column of `earlier`, and the type that it has in `later`.
fn paired<'a>(earlier: &'a Schema, later: &'a Schema) -> impl Iterator<Item = (&'a Type, Option<&'a Type>)> {
    let kinds: HashMap<String, &Type> =
        later.iter().map(|column| (column.name.to_ascii_lowercase(), &column.kind)).collect();
    earlier.iter().map(move |old| (&old.kind, kinds.get(&old.name.to_ascii_lowercase()).copied()))
}

/// Whether `later` has each column of `earlier`, in the same type or a wider one.
pub(super) fn only_grew(earlier: &Schema, later: &Schema) -> bool {
    paired(earlier, later).all(|(old, new)| new.is_some_and(|new| widen(old, new).as_ref() == Some(new)))
}

/// Whether each column of `earlier` that has values, and is still there, has the same type in `later`.
pub(super) fn keeps_types(earlier: &Schema, later: &Schema) -> bool {
    paired(earlier, later).all(|(old, new)| *old == Type::Null || new.is_none_or(|new| new == old))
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
