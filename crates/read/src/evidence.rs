//! What is known about a column's values. Merging evidence only ever widens a type.

use serde::{Deserialize, Serialize};
use tablemill_duck::convert::{Refusal, convert, encode};
use tablemill_duck::sql_type;
use tablemill_model::sql_text::{identifier, literal};
use tablemill_model::text::joined;
use tablemill_model::widen::widen;
use tablemill_model::{Column, ReadOptions, Type};

use crate::Columns;
use crate::scalars::Scalars;

/// An object with more distinct keys than this is a dictionary, and stays JSON.
pub(crate) const MAX_FIELDS: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// Only nulls so far.
    #[default]
    Nothing,
    Scalars(Scalars),
    List(Box<Evidence>),
    Struct(Columns),
    /// JSON values of more than one shape.
    Mixed,
    /// The file states the type.
    Typed(Type),
}

impl Evidence {
    /// The scalars so far, or `None` if there has been a list or an object.
    #[inline]
    pub(crate) fn scalars(&mut self) -> Option<&mut Scalars> {
        match self {
            Evidence::Nothing => *self = Evidence::Scalars(Scalars::open()),
            Evidence::Scalars(_) => {}
            _ => *self = Evidence::Mixed,
        }
        if let Evidence::Scalars(scalars) = self { Some(scalars) } else { None }
    }

    pub(crate) fn see_text(&mut self, text: &str, options: &ReadOptions) {
        self.scalars().into_iter().for_each(|scalars| scalars.see(text, options));
    }

    pub(crate) fn merge(&self, other: &Evidence) -> Option<Evidence> {
        use Evidence::*;
        Some(match (self, other) {
            (Nothing, known) | (known, Nothing) => known.clone(),
            (Typed(a), Typed(b)) => Typed(widen(a, b)?),
            (Typed(_), _) | (_, Typed(_)) => return None,
            (Scalars(a), Scalars(b)) => Scalars(a.merge(b)),
            (List(a), List(b)) => List(Box::new(a.merge(b)?)),
            (Struct(a), Struct(b)) => {
                let mut fields = a.clone();
                fields.merge(b).ok()?;
                if fields.len() > MAX_FIELDS.max(a.len()) { Mixed } else { Struct(fields) }
            }
            _ => Mixed,
        })
    }

    /// The evidence of a list's innermost items, or else this.
    pub(crate) fn item(&self) -> &Evidence {
        if let Evidence::List(item) = self { item.item() } else { self }
    }

    pub(crate) fn item_mut(&mut self) -> &mut Evidence {
        if let Evidence::List(item) = self { item.item_mut() } else { self }
    }

    pub fn kind(&self) -> Type {
        match self {
            Evidence::Nothing => Type::Null,
            Evidence::Scalars(scalars) => scalars.kind(),
            Evidence::List(item) => Type::List(Box::new(item.kind())),
            Evidence::Struct(fields) if !fields.is_empty() => {
                Type::Struct(fields.iter().map(|(name, field)| Column::new(name, field.kind())).collect())
            }
            Evidence::Struct(_) | Evidence::Mixed => Type::Json,
            Evidence::Typed(kind) => kind.clone(),
        }
    }

    fn own_scalars(&self) -> Scalars {
        if let Evidence::Scalars(scalars) = self { *scalars } else { Scalars::default() }
    }

    /// The type in which DuckDB's JSON reader is asked for a file's values. `own` spells that file's keys.
    pub(crate) fn raw_type(&self, own: &Evidence) -> Type {
        match (self, own) {
            (Evidence::List(item), Evidence::List(own)) => Type::List(Box::new(item.raw_type(own))),
            (Evidence::Struct(fields), Evidence::Struct(own)) if !fields.is_empty() => {
                let raw = |(name, field): (&str, &Evidence)| match own.find(name) {
                    Some((spelled, own)) => Column::new(spelled, field.raw_type(own)),
                    None => Column::new(name, Type::Text),
                };
                Type::Struct(fields.iter().map(raw).collect())
            }
            _ => match self.kind() {
                kind if kind.is_number() || kind == Type::Json => kind,
                _ => Type::Text,
            },
        }
    }

    /// SQL that takes `value`, of the raw type, to the stored form of `kind`.
    pub(crate) fn read_as(
        &self,
        value: &str,
        own: &Evidence,
        kind: &Type,
        options: &ReadOptions,
        refusal: &Refusal,
    ) -> String {
        let inferred = self.kind();
        match self {
            _ if *kind == inferred => self.read(value, own, options, 0),
            Evidence::Scalars(_) if *kind == Type::Text => format!("{value}::varchar"),
            Evidence::Scalars(scalars)
                if inferred == Type::Text || matches!(kind, Type::Float32 | Type::Float64) =>
            {
                let text = scalars.respelled(value, &own.own_scalars(), kind, options);
                let cast = format!("try_cast({text} as {})", sql_type::name(kind));
                // A cast from text rounds, and drops the time of a date, without a word.
                let exact = match kind {
                    Type::Int { .. } | Type::Decimal { .. } => {
                        format!("{cast}::varchar::double = try_cast({text} as double)")
                    }
                    Type::Date => format!("{cast} = try_cast({text} as timestamp)"),
                    _ => format!("{cast} is not null"),
                };
                encode(&refusal.guard(value, value, &exact, &cast), kind)
            }
            _ => convert(&self.read(value, own, options, 0), &inferred, kind, refusal),
        }
    }

    fn read(&self, value: &str, own: &Evidence, options: &ReadOptions, depth: usize) -> String {
        let stored = sql_type::name(&self.kind().stored());
        match (self, own) {
            (_, Evidence::Nothing) => format!("null::{stored}"),
            (Evidence::Scalars(scalars), _) => {
                format!(
                    "cast({} as {stored})",
                    scalars.respelled(value, &own.own_scalars(), &self.kind(), options)
                )
            }
            (Evidence::List(item), Evidence::List(own)) => {
                let name = format!("__value{depth}");
                format!(
                    "list_transform({value}, lambda {name}: {})",
                    item.read(&name, own, options, depth + 1)
                )
            }
            (Evidence::Struct(fields), Evidence::Struct(own)) if !fields.is_empty() => {
                let read = |(name, field): (&str, &Evidence)| {
                    let own = own.find(name).map_or(&Evidence::Nothing, |(_, own)| own);
                    let inner = format!("struct_extract({value}, {})", literal(name));
                    format!("{} := {}", identifier(name), field.read(&inner, own, options, depth + 1))
                };
                format!(
                    "(case when {value} is not null then struct_pack({}) end)",
                    joined(fields.iter().map(read), ", ")
                )
            }
            _ => format!("{value}::varchar"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A source's state holds both, and its types carry over only while they can be read and matched.
    #[test]
    fn the_state_of_the_first_release_still_counts() {
        let numbers = r#"{"whole_digits":1,"scale":3,"fractional":true,"grouped":false,"beyond_int64":false,
            "beyond_float":false,"beyond_decimal":false}"#;
        let columns = format!(
            r#"{{"n":{{"scalars":{{"boolean":false,"time":false,"point":{numbers},"comma":null,"day_first":null,
            "month_first":null,"formatted":null,"blanks":false}}}}}}"#
        );
        let columns: Columns = serde_json::from_str(&columns).unwrap();
        assert_eq!(columns.find("n").unwrap().1.kind(), Type::Float64);
        assert_eq!(
            serde_json::to_string(&ReadOptions::default()).unwrap(),
            concat!(
                r#"{"format":null,"delimiter":null,"header":null,"skip":null,"encoding":null,"decimal":null,"#,
                r#""date_format":null,"timestamp_format":null,"nulls":[],"types":{}}"#
            )
        );
    }
}
