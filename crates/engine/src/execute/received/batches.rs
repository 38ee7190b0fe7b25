//! The columns of a result that came in batches. A batch without rows changes no type that is known.

use std::collections::BTreeMap;

use tablemill_model::widen::widen;
use tablemill_model::{Column, Error, Result, Schema, Type};

/// The columns that hold the rows of all batches. Empty ones only type what the others leave without a type.
pub(super) fn common_schema(with_rows: &[&Schema], empty: &[&Schema]) -> Result<Schema> {
    // The last of the widest; an empty frame often has only some of the columns.
    let widest = empty.iter().max_by_key(|schema| schema.len());
    let first = with_rows.first().or(widest).ok_or_else(|| Error::internal("a result has no batches"))?;
    let mut schema = (*first).clone();
    for later in with_rows.iter().skip(1) {
        schema = widened(&schema, later)?;
    }
    for other in empty {
        schema = typed_like(&schema, other, is_untyped)?;
    }
    Ok(schema)
}

/// For a result without rows: its columns, in the table's `current` types wherever it has none of its own.
/// A worker reports the type `null` for a column whose type it has only guessed.
pub(super) fn with_current_types(
    schema: &Schema,
    reported: &BTreeMap<String, Type>,
    current: &Schema,
) -> Result<Schema> {
    typed_like(schema, current, |column| {
        is_untyped(column) || reported.get(&column.name) == Some(&Type::Null)
    })
}

fn is_untyped(column: &Column) -> bool {
    column.kind == Type::Null
}

fn typed_like(schema: &Schema, other: &Schema, is_open: impl Fn(&Column) -> bool) -> Result<Schema> {
    let typed = |column: &Column| match other.find(&column.name) {
        Some(known) if is_open(column) && !is_untyped(known) => column.retyped(known.kind.clone()),
        _ => column.clone(),
    };
    Schema::new(schema.iter().map(typed).collect())
}

fn widened(a: &Schema, b: &Schema) -> Result<Schema> {
    let common = |column: &Column| Some(column.retyped(widen(&column.kind, &b.find(&column.name)?.kind)?));
    match a.iter().map(common).collect::<Option<Vec<_>>>().filter(|_| a.len() == b.len()) {
        Some(columns) => Schema::new(columns),
        None => Err(Error::step("its batches do not have the same columns")
            .detail(format!("earlier: {a}\nlater:   {b}"))
            .hint("give every batch the same column names and types")),
    }
}
