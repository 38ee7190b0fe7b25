//! Which type each receiver gets for each stored type.
//!
//! Where a receiver lacks a type it gets the nearest one. The engine then converts the column, and
//! fails on the first value that would not convert back exactly. `docs/types.md` has this as a table.

use std::ops::RangeInclusive;

use crate::{Form, Type, Unit};

/// The type in which a step that takes `form` receives a column of type `kind`.
pub fn received(kind: &Type, form: Form) -> Type {
    let top_level = !kind.is_nested();
    let kind = &if form == Form::DataFrame { without_maps(kind) } else { kind.clone() };
    kind.map_leaves(&|leaf| {
        let common = match leaf {
            Type::Uuid | Type::Json => Type::Text,
            Type::Category { .. } if !top_level => Type::Text,
            Type::Interval => Type::Duration(Unit::Micro),
            other => other.clone(),
        };
        match form {
            Form::Polars | Form::PolarsLazy => in_polars(common),
            Form::Spark => in_spark(in_microseconds(common)),
            Form::DataFrame => in_r(in_microseconds(common)),
            _ => common,
        }
    })
}

fn without_maps(kind: &Type) -> Type {
    match kind {
        Type::Map(key, value) => without_maps(&Type::entries(key, value)),
        Type::List(item) => Type::List(Box::new(without_maps(item))),
        Type::Struct(fields) => {
            Type::Struct(fields.iter().map(|field| field.retyped(without_maps(&field.kind))).collect())
        }
        leaf => leaf.clone(),
    }
}

fn in_polars(leaf: Type) -> Type {
    match leaf {
        Type::Duration(Unit::Second) => Type::Duration(Unit::Milli),
        leaf => with_named_zone(leaf),
    }
}

/// For those that know zones by name only. The instants are the same.
fn with_named_zone(leaf: Type) -> Type {
    match leaf {
        Type::Timestamp { nanos, zone: Some(zone) } if zone.starts_with(['+', '-']) => {
            Type::Timestamp { nanos, zone: Some("UTC".to_owned()) }
        }
        other => other,
    }
}

fn in_microseconds(leaf: Type) -> Type {
    match leaf {
        Type::Timestamp { zone, .. } => Type::Timestamp { nanos: false, zone },
        Type::Duration(_) => Type::Duration(Unit::Micro),
        other => other,
    }
}

fn in_spark(leaf: Type) -> Type {
    match leaf {
        Type::Int { bits: 64, signed: false } => Type::Decimal { precision: 20, scale: 0 },
        Type::Int { bits, signed: false } => Type::Int { bits: 2 * bits, signed: true },
        Type::Null | Type::Time { .. } | Type::Category { .. } => Type::Text,
        Type::Timestamp { .. } => leaf.stored(),
        other => other,
    }
}

fn in_r(leaf: Type) -> Type {
    match leaf {
        Type::Null => Type::Boolean,
        Type::Int { bits: ..32, .. } => Type::INT32,
        // R's own 32-bit integers lack the lowest value, which is their `NA`.
        Type::Int { .. } | Type::Decimal { scale: 0, .. } => Type::INT64,
        Type::Float32 | Type::Decimal { .. } => Type::Float64,
        Type::Time { .. } => Type::Time { nanos: false },
        leaf => with_named_zone(leaf),
    }
}

/// The type in which R takes a column of 64-bit integers: the most ordinary one that holds their `range`.
/// Most of R computes wrongly on `integer64`, so that is for values that nothing else holds.
pub fn whole_numbers_in_r(range: RangeInclusive<i64>) -> Type {
    match range.start().unsigned_abs().max(range.end().unsigned_abs()) {
        ..0x8000_0000 => Type::INT32,
        0x8000_0000..=0x20_0000_0000_0000 => Type::Float64,
        _ => Type::INT64,
    }
}
