//! The type that holds the values of two others.

use crate::{Column, Type};

/// `None` where the two have nothing in common. Conversion still checks each value.
pub fn widen(a: &Type, b: &Type) -> Option<Type> {
    use Type::*;
    let inner = |a: &Type, b: &Type| widen(a, b).map(Box::new);
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Int { bits: a, signed }, Int { bits: b, signed: other }) if signed == other => {
            Int { bits: *a.max(b), signed: *signed }
        }
        (Int { bits: ..64, signed: false }, Int { .. }) | (Int { .. }, Int { bits: ..64, signed: false }) => {
            Type::INT64
        }
        (Float32 | Float64, other) | (other, Float32 | Float64) if other.is_number() => Float64,
        _ if a.is_number() && b.is_number() => {
            let scale = |kind: &Type| if let Decimal { scale, .. } = kind { *scale } else { 0 };
            Decimal { precision: 38, scale: scale(a).max(scale(b)) }
        }
        _ if a.stored() == Text && b.stored() == Text => Text,
        (Time { .. }, Time { .. }) => Time { nanos: true },
        (Date, Timestamp { nanos, zone: None }) | (Timestamp { nanos, zone: None }, Date) => {
            Timestamp { nanos: *nanos, zone: None }
        }
        (Timestamp { nanos: a, zone }, Timestamp { nanos: b, zone: other })
            if zone.is_some() == other.is_some() =>
        {
            Timestamp { nanos: *a || *b, zone: zone.clone() }
        }
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        (List(a), List(b)) => List(inner(a, b)?),
        (Map(a_key, a), Map(b_key, b)) => Map(inner(a_key, b_key)?, inner(a, b)?),
        (Struct(a), Struct(b)) => {
            let mut fields: Vec<Column> = a.clone();
            for field in b {
                match fields.iter_mut().find(|known| known.is_named(&field.name)) {
                    Some(known) => known.kind = widen(&known.kind, &field.kind)?,
                    None => fields.push(field.clone()),
                }
            }
            Struct(fields)
        }
        _ => return None,
    })
}
