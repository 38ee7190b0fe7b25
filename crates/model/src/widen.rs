//! The type that holds the values of two others.

use crate::{Column, Type};

/// `None` where the two have nothing in common. Conversion still checks each value.
pub fn widen(a: &Type, b: &Type) -> Option<Type> {
    combine(a, b, &Type::clone, &mut |a, b, _| widen_leaf(a, b))
}

/// The type that a table's column has after taking a batch. It is [`widen`], but only where a value needs that.
///
/// `fits` is given the batch's type with one innermost type replaced by the table's, and tells whether all of
/// the batch's values convert to it exactly. It is not asked where the table's type is the wider one.
pub fn widen_as_needed(table: &Type, batch: &Type, mut fits: impl FnMut(&Type) -> bool) -> Option<Type> {
    combine(table, batch, &Type::clone, &mut |table, batch, whole| {
        let wider = widen_leaf(table, batch)?;
        if let Type::Category { levels, ordered } = table {
            return Some(grown_category(levels, *ordered, batch));
        }
        if *table == Type::Null || wider == *table || !fits(&whole(table)) {
            Some(wider)
        } else {
            Some(table.clone())
        }
    })
}

/// Gives the whole of the second type, with the given type in place of the part at hand.
type Whole<'a> = dyn Fn(&Type) -> Type + 'a;
type Leaf<'a> = dyn FnMut(&Type, &Type, &Whole) -> Option<Type> + 'a;

/// Walks the nesting of two types together, and has `leaf` choose wherever their innermost types differ.
/// Struct fields pair by name, and the result has those of both.
fn combine(a: &Type, b: &Type, whole: &Whole, leaf: &mut Leaf) -> Option<Type> {
    use Type::{List, Map, Struct};
    let boxed = |kind: &Type| Box::new(kind.clone());
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (List(a), List(b)) => Some(List(Box::new(combine(a, b, &|item| whole(&List(boxed(item))), leaf)?))),
        (Map(a_key, a_value), Map(b_key, b_value)) => {
            let key = combine(a_key, b_key, &|key| whole(&Map(boxed(key), b_value.clone())), leaf)?;
            let value = combine(a_value, b_value, &|value| whole(&Map(b_key.clone(), boxed(value))), leaf)?;
            Some(Map(Box::new(key), Box::new(value)))
        }
        (Struct(a), Struct(b)) => {
            let mut fields: Vec<Column> = a.clone();
            for (position, field) in b.iter().enumerate() {
                let with_field = |kind: &Type| {
                    let mut fields = b.clone();
                    fields[position].kind = kind.clone();
                    whole(&Struct(fields))
                };
                match fields.iter_mut().find(|known| known.is_named(&field.name)) {
                    Some(known) => known.kind = combine(&known.kind, &field.kind, &with_field, leaf)?,
                    None => fields.push(field.clone()),
                }
            }
            Some(Struct(fields))
        }
        _ => leaf(a, b, whole),
    }
}

fn widen_leaf(a: &Type, b: &Type) -> Option<Type> {
    use Type::*;
    Some(match (a, b) {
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
        (Duration(_) | Interval, Duration(_) | Interval) => Interval,
        _ => return None,
    })
}

/// A table's category stays one, since as text it would sort in another order. It may gain levels.
fn grown_category(levels: &[String], ordered: bool, batch: &Type) -> Type {
    let keeps_order = |more: &[String]| more.iter().filter(|level| levels.contains(level)).eq(levels);
    let levels = match batch {
        Type::Null => levels.to_vec(),
        Type::Category { levels: more, ordered: true } if ordered && keeps_order(more) => more.clone(),
        _ if ordered => levels.to_vec(),
        Type::Category { levels: more, .. } if !levels.is_empty() && !more.is_empty() => {
            let all: indexmap::IndexSet<&String> = levels.iter().chain(more).collect();
            all.into_iter().cloned().collect()
        }
        _ => Vec::new(),
    };
    Type::Category { levels, ordered }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(fields: &[(&str, Type)]) -> Type {
        let fields = fields.iter().map(|(name, kind)| Column::new(*name, kind.clone()));
        Type::List(Box::new(Type::Struct(fields.collect())))
    }

    #[test]
    fn only_the_field_whose_values_do_not_fit_is_widened() {
        let table = record(&[("a", Type::INT32), ("b", Type::INT32), ("c", Type::Float64)]);
        let batch =
            record(&[("b", Type::Float64), ("a", Type::Float64), ("c", Type::INT32), ("d", Type::Text)]);
        let with_whole_a =
            record(&[("b", Type::Float64), ("a", Type::INT32), ("c", Type::INT32), ("d", Type::Text)]);
        assert_eq!(
            widen_as_needed(&table, &batch, |kind| *kind == with_whole_a),
            Some(record(&[
                ("a", Type::INT32),
                ("b", Type::Float64),
                ("c", Type::Float64),
                ("d", Type::Text)
            ]))
        );
    }
}
