//! Our types in DuckDB's spelling, and back.

use std::iter::Peekable;

use tablemill_model::sql_text::{Token, identifier, literal, tokens};
use tablemill_model::text::joined;
use tablemill_model::{Column, Error, Result, Type};

/// What a 128-bit integer becomes when it does not fit 64 bits.
pub const WIDEST: Type = Type::Decimal { precision: 38, scale: 0 };

const INTEGERS: [(&str, u8); 4] = [("TINYINT", 8), ("SMALLINT", 16), ("INTEGER", 32), ("BIGINT", 64)];

/// The type that a query sees.
pub fn name(kind: &Type) -> String {
    match kind {
        Type::Null => "\"NULL\"".into(),
        Type::Boolean => "BOOLEAN".into(),
        Type::Int { bits, signed } => {
            let name = INTEGERS.iter().find(|(_, width)| width == bits).map_or("BIGINT", |(name, _)| name);
            format!("{}{name}", if *signed { "" } else { "U" })
        }
        Type::Float32 => "FLOAT".into(),
        Type::Float64 => "DOUBLE".into(),
        Type::Decimal { precision, scale } => format!("DECIMAL({precision},{scale})"),
        Type::Category { levels, ordered: true } if !levels.is_empty() => {
            format!("ENUM({})", joined(levels.iter().map(|level| literal(level)), ", "))
        }
        Type::Text | Type::Category { .. } => "VARCHAR".into(),
        Type::Binary => "BLOB".into(),
        Type::Uuid => "UUID".into(),
        Type::Json => "JSON".into(),
        Type::Date => "DATE".into(),
        Type::Time { nanos } => if *nanos { "TIME_NS" } else { "TIME" }.into(),
        Type::Timestamp { nanos, zone } => {
            format!("TIMESTAMP{}{}", if zone.is_some() { "TZ" } else { "" }, if *nanos { "_NS" } else { "" })
        }
        Type::Duration(_) | Type::Interval => "INTERVAL".into(),
        Type::List(item) => format!("{}[]", name(item)),
        Type::Map(key, value) => format!("MAP({}, {})", name(key), name(value)),
        Type::Struct(fields) => {
            let fields =
                fields.iter().map(|field| format!("{} {}", identifier(&field.name), name(&field.kind)));
            format!("STRUCT({})", joined(fields, ", "))
        }
    }
}

/// The type that holds the values of a type as `DESCRIBE` spells it. `huge` stands for 128-bit integers.
pub fn parse(spelling: &str, huge: &Type) -> Result<Type> {
    Parser { tokens: tokens(spelling).into_iter().peekable(), huge }.kind().ok_or_else(|| {
        Error::step(format!("the type {spelling} cannot be stored"))
            .hint("cast it, for example to `json` or `varchar`")
    })
}

struct Parser<'a> {
    tokens: Peekable<std::vec::IntoIter<Token<'a>>>,
    huge: &'a Type,
}

impl Parser<'_> {
    fn skip(&mut self, text: &str) -> bool {
        self.tokens.next_if(|token| token.is(text)).is_some()
    }

    fn word(&mut self) -> Option<String> {
        self.tokens.next().map(|token| token.unquoted())
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while self.skip(if items.is_empty() { "(" } else { "," }) {
            items.push(item(self)?);
        }
        self.skip(")").then_some(items)
    }

    fn kind(&mut self) -> Option<Type> {
        let mut kind = self.element()?;
        while self.skip("[") {
            while !self.skip("]") {
                self.word()?;
            }
            kind = Type::List(Box::new(kind));
        }
        Some(kind)
    }

    fn element(&mut self) -> Option<Type> {
        let word = self.word()?.to_ascii_uppercase();
        let zoned = self.skip("WITH") && self.skip("TIME") && self.skip("ZONE");
        let utc = || Some("UTC".to_owned());
        Some(match word.as_str() {
            "NULL" => Type::Null,
            "BOOLEAN" => Type::Boolean,
            "HUGEINT" | "UHUGEINT" => self.huge.clone(),
            "FLOAT" => Type::Float32,
            "DOUBLE" => Type::Float64,
            "VARCHAR" if self.skip("COLLATE") => self.word().map(|_| Type::Text)?,
            "VARCHAR" | "BIT" | "BIGNUM" => Type::Text,
            "BLOB" => Type::Binary,
            "UUID" => Type::Uuid,
            "JSON" => Type::Json,
            "DATE" => Type::Date,
            // Parquet would move it to UTC and drop the offset.
            "TIME" if zoned => Type::Text,
            "TIME" | "TIME_NS" => Type::Time { nanos: word == "TIME_NS" },
            "TIMESTAMP" if zoned => Type::Timestamp { nanos: false, zone: utc() },
            "TIMESTAMPTZ" | "TIMESTAMPTZ_NS" => Type::Timestamp { nanos: word.ends_with("NS"), zone: utc() },
            "TIMESTAMP" | "TIMESTAMP_S" | "TIMESTAMP_MS" | "TIMESTAMP_NS" => {
                Type::Timestamp { nanos: word.ends_with("NS"), zone: None }
            }
            "INTERVAL" => Type::Interval,
            "DECIMAL" => match self.list(|parser| parser.word()?.parse().ok())?[..] {
                [precision, scale] => Type::Decimal { precision, scale },
                _ => return None,
            },
            "ENUM" => Type::Category { levels: self.list(Self::word)?, ordered: true },
            "STRUCT" => Type::Struct(self.list(|parser| Some(Column::new(parser.word()?, parser.kind()?)))?),
            "TUPLE" => {
                let fields = self.list(Self::kind)?.into_iter().zip(1..);
                Type::Struct(
                    fields.map(|(kind, position)| Column::new(format!("element{position}"), kind)).collect(),
                )
            }
            "MAP" => {
                let [key, value] = self.list(Self::kind)?.try_into().ok()?;
                Type::Map(Box::new(key), Box::new(value))
            }
            integer => {
                let (_, bits) = INTEGERS.iter().find(|(name, _)| *name == integer.trim_start_matches('U'))?;
                Type::Int { bits: *bits, signed: !integer.starts_with('U') }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spelling_survives_the_round_trip() {
        let spelling =
            r#"STRUCT("a "" b" MAP(UTINYINT, DECIMAL(9,2)[][]), "e" ENUM('it''s', ')'), "n" "NULL")[]"#;
        assert_eq!(name(&parse(spelling, &Type::INT64).unwrap()), spelling);
    }

    #[test]
    fn types_that_parquet_would_change_become_ones_it_keeps() {
        let parsed = parse("TUPLE(HUGEINT[3], TIME WITH TIME ZONE)", &WIDEST).unwrap();
        assert_eq!(parsed.to_string(), "struct<element1 list<decimal(38,0)>, element2 text>");
        assert!(parse("UNION(a INTEGER)", &WIDEST).is_err());
    }
}
