//! Rows on their way out, in types that their receiver has.
//!
//! Where a receiver lacks a type it gets the nearest one, and the delivery fails on the first value that
//! would not convert back. A duration that has no type of its own travels as text: `2 days 03:00:00`.

use std::path::PathBuf;

use tablemill_duck::convert::{Refusal, convert, decode, each_leaf};
use tablemill_duck::relation::{scan, select_list};
use tablemill_model::{Column, Result, Schema, Type};

use crate::Services;

/// Parquet files that hold the stored types of `schema`.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    pub schema: Schema,
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Receiver {
    Parquet,
    Csv,
    Json,
    Avro,
    Delta,
    Iceberg,
    Postgres,
    Snowflake,
    BigQuery,
}

impl Receiver {
    fn leaf(self, kind: &Type) -> Type {
        use Receiver::{Avro, BigQuery, Csv, Delta, Iceberg, Json, Parquet, Postgres, Snowflake};
        let signed = |bits: u8| Type::Int { bits, signed: true };
        match (kind, self) {
            (Type::Uuid | Type::Json | Type::Interval, Postgres) | (Type::Json, Json) => kind.clone(),
            (Type::Duration(_), Postgres) => Type::Interval,
            (Type::Uuid | Type::Json | Type::Category { .. } | Type::Duration(_) | Type::Interval, _) => {
                Type::Text
            }
            (Type::Null, _) | (Type::Time { .. }, Delta) => Type::Text,
            (_, Parquet | Csv | Json) => kind.stored(),
            (Type::Int { bits: 64, signed: false }, _) => Type::Decimal { precision: 20, scale: 0 },
            (Type::Int { bits, signed: false }, _) => self.leaf(&signed(bits * 2)),
            (Type::Int { bits, .. }, Avro | Iceberg) => signed(32.max(*bits)),
            (Type::Int { bits, .. }, Postgres) => signed(16.max(*bits)),
            (_, Snowflake) => kind.stored(),
            (Type::Time { .. }, _) => Type::Time { nanos: false },
            (Type::Timestamp { zone, .. }, _) => {
                Type::Timestamp { nanos: false, zone: zone.clone() }.stored()
            }
            (Type::Int { .. }, BigQuery) => Type::INT64,
            (Type::Float32, BigQuery) => Type::Float64,
            _ => kind.clone(),
        }
    }

    /// Whether a nested value goes as JSON, for want of a type of its shape.
    fn flattens(self, kind: &Type) -> bool {
        match (self, kind) {
            (Receiver::Postgres, Type::List(item)) => !matches!(
                self.leaf(item),
                Type::Boolean | Type::Int { .. } | Type::Float32 | Type::Float64 | Type::Text
            ),
            (Receiver::BigQuery, Type::List(item)) => item.is_nested(),
            (Receiver::BigQuery, Type::Struct(_)) => {
                kind.contains(&|inner| matches!(inner, Type::List(_) | Type::Map(..)))
            }
            (Receiver::Avro, _) => {
                kind.contains(&|inner| matches!(inner, Type::Map(key, _) if **key != Type::Text))
            }
            (Receiver::Csv | Receiver::Postgres | Receiver::BigQuery, _) => kind.is_nested(),
            _ => false,
        }
    }

    fn kind(self, kind: &Type) -> Type {
        if self.flattens(kind) { Type::Json } else { kind.map_leaves(&|leaf| self.leaf(leaf)) }
    }

    /// SQL from a column's stored value to the stored form of what is received.
    fn value(self, name: &str, column: &Column) -> String {
        let refusal = |which: String, hint| Refusal { column: &column.name, which, hint };
        if self.flattens(&column.kind) {
            return format!(
                "to_json({})::varchar",
                each_leaf(name, &column.kind, |value, kind| in_json(value, kind, &column.name))
            );
        }
        let value = each_leaf(name, &column.kind, |value, from| {
            let to = self.leaf(from);
            let which = format!("{self:?} cannot hold exactly as {to}");
            let refusal = refusal(which, "round it, or cast it to text, in the step that makes it");
            let converted = match (from, &to) {
                (Type::Duration(_) | Type::Interval | Type::Time { .. }, Type::Text) => {
                    format!("{}::varchar", decode(value, from, &column.name))
                }
                (Type::Null, _) => format!("{value}::varchar"),
                (Type::Float32, Type::Float64) => format!("{value}::double"),
                (Type::Date | Type::Timestamp { .. }, _) if self == Receiver::Postgres => refusal.guard(
                    value,
                    value,
                    &format!("isfinite({value})"),
                    &convert(value, from, &to, &refusal),
                ),
                _ => convert(value, from, &to, &refusal),
            };
            (converted != value).then_some(converted)
        });
        if self != Receiver::BigQuery || !matches!(column.kind, Type::List(_)) {
            return value;
        }
        // It would take a null list for an empty one.
        let refusal =
            refusal("BigQuery cannot hold: its lists have no nulls".to_owned(), "use `[]`, or `to_json(…)`");
        let shown = format!("coalesce({name}::varchar, 'null')");
        refusal.guard("true", &shown, &format!("list_count({name}) = len({name})"), &value)
    }
}

/// A value inside JSON, which keeps the digits of a decimal, and has NaN and infinity as texts.
fn in_json(value: &str, kind: &Type, column: &str) -> Option<String> {
    let number = format!(
        "coalesce(if({value}::varchar similar to '.*[0-9]', {value}::varchar::json, null), to_json({value}::varchar))"
    );
    match kind {
        Type::Decimal { .. } | Type::Float32 | Type::Float64 => Some(number),
        Type::Json | Type::Duration(_) | Type::Interval => Some(decode(value, kind, column)),
        _ => None,
    }
}

impl Rows {
    pub(crate) fn bytes(&self) -> Result<u64> {
        self.files.iter().map(|file| Ok(fs_err::metadata(file)?.len())).sum()
    }

    pub(crate) fn schema_for(&self, receiver: Receiver) -> Schema {
        self.schema.map_types(|kind| receiver.kind(kind))
    }

    /// A query for the stored types of [`Rows::schema_for`], in order.
    pub(crate) fn query_for(&self, receiver: Receiver) -> String {
        let list = select_list(&self.schema, |name, column| receiver.value(name, column));
        format!("select {list} from {}", scan(&self.files, ""))
    }

    /// The same files if they suit `receiver` as they are, and otherwise one that does.
    pub(crate) fn files_for(&self, receiver: Receiver, services: &dyn Services) -> Result<Rows> {
        match self.schema.iter().all(|column| receiver.value("x", column) == "x") {
            true => Ok(Rows { schema: self.schema_for(receiver), files: self.files.clone() }),
            false => self.rewritten(receiver, services),
        }
    }

    pub(crate) fn rewritten(&self, receiver: Receiver, services: &dyn Services) -> Result<Rows> {
        let path = services.scratch(".parquet");
        services.session()?.write_stored(&self.query_for(receiver), &path)?;
        Ok(Rows { schema: self.schema_for(receiver), files: vec![path] })
    }
}
