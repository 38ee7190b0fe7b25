//! Which type each receiver gets for each stored type.
//!
//! Where a receiver lacks a type it gets the nearest one. The engine then converts the column, and
//! fails on the first value that would not convert back exactly.

use crate::{Form, Type, Unit};

/// The type in which a step that takes `form` receives a column of type `kind`.
pub fn received(kind: &Type, form: Form) -> Type {
    let polars = matches!(form, Form::Polars | Form::PolarsLazy);
    let top_level = !kind.is_nested();
    kind.map_leaves(&|leaf| match leaf {
        Type::Uuid | Type::Json => Type::Text,
        Type::Category { .. } if !top_level => Type::Text,
        Type::Interval => Type::Duration(Unit::Micro),
        Type::Duration(Unit::Second) if polars => Type::Duration(Unit::Milli),
        // Polars knows zones by name only. The instants are the same.
        Type::Timestamp { nanos, zone: Some(zone) } if polars && zone.starts_with(['+', '-']) => {
            Type::Timestamp { nanos: *nanos, zone: Some("UTC".to_owned()) }
        }
        other => other.clone(),
    })
}
