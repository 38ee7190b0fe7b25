//! Column types, independent of any engine. The catalog keeps them, since Parquet cannot say them all.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::{joined, nearest_or_all};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Second,
    Milli,
    Micro,
    Nano,
}

impl Unit {
    pub fn per_second(self) -> i64 {
        1000_i64.pow(self as u32)
    }

    pub fn abbreviation(self) -> &'static str {
        ["s", "ms", "us", "ns"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    /// A column that has only ever held nulls.
    Null,
    Boolean,
    Int {
        bits: u8,
        signed: bool,
    },
    Float32,
    Float64,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Text,
    Binary,
    Uuid,
    Json,
    Date,
    Time {
        nanos: bool,
    },
    /// With a zone, an instant, and the zone that frames show it in; without, a wall-clock time.
    Timestamp {
        nanos: bool,
        zone: Option<String>,
    },
    Duration(Unit),
    /// Months, days and microseconds, kept apart.
    Interval,
    /// Text from a set of levels. No levels are listed where the set is open.
    Category {
        levels: Vec<String>,
        ordered: bool,
    },
    List(Box<Type>),
    Struct(Vec<Column>),
    Map(Box<Type>, Box<Type>),
}

impl Type {
    pub const INT32: Type = Type::Int { bits: 32, signed: true };
    pub const INT64: Type = Type::Int { bits: 64, signed: true };

    /// A map as a list of its keys and values.
    pub fn entries(key: &Type, value: &Type) -> Type {
        Type::List(Box::new(Type::Struct(vec![
            Column::new("key", key.clone()),
            Column::new("value", value.clone()),
        ])))
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Type::List(_) | Type::Struct(_) | Type::Map(..))
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Type::Int { .. } | Type::Float32 | Type::Float64 | Type::Decimal { .. })
    }

    /// The same nesting, with each innermost type replaced.
    pub fn map_leaves(&self, leaf: &impl Fn(&Type) -> Type) -> Type {
        let inner = |inner: &Type| Box::new(inner.map_leaves(leaf));
        match self {
            Type::List(item) => Type::List(inner(item)),
            Type::Map(key, value) => Type::Map(inner(key), inner(value)),
            Type::Struct(fields) => {
                Type::Struct(fields.iter().map(|field| field.retyped(field.kind.map_leaves(leaf))).collect())
            }
            _ => leaf(self),
        }
    }

    /// Whether this type, or one nested in it, passes `test`.
    pub fn contains(&self, test: &impl Fn(&Type) -> bool) -> bool {
        test(self)
            || match self {
                Type::List(item) => item.contains(test),
                Type::Map(key, value) => key.contains(test) || value.contains(test),
                Type::Struct(fields) => fields.iter().any(|field| field.kind.contains(test)),
                _ => false,
            }
    }

    /// How values of this type lie in a Parquet file: in types that every engine reads exactly.
    pub fn stored(&self) -> Type {
        self.map_leaves(&|leaf| match leaf {
            Type::Uuid | Type::Json | Type::Category { .. } => Type::Text,
            Type::Duration(_) => Type::INT64,
            Type::Interval => Type::Struct(vec![
                Column::new("months", Type::INT32),
                Column::new("days", Type::INT32),
                Column::new("micros", Type::INT64),
            ]),
            Type::Timestamp { nanos, zone } => {
                Type::Timestamp { nanos: *nanos, zone: zone.as_ref().map(|_| "UTC".to_owned()) }
            }
            other => other.clone(),
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = |nanos: &bool| if *nanos { "_ns" } else { "" };
        match self {
            Type::Null => f.write_str("null"),
            Type::Boolean => f.write_str("boolean"),
            Type::Int { bits, signed } => write!(f, "{}int{bits}", if *signed { "" } else { "u" }),
            Type::Float32 => f.write_str("float32"),
            Type::Float64 => f.write_str("float64"),
            Type::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Type::Text => f.write_str("text"),
            Type::Binary => f.write_str("binary"),
            Type::Uuid => f.write_str("uuid"),
            Type::Json => f.write_str("json"),
            Type::Date => f.write_str("date"),
            Type::Time { nanos } => write!(f, "time{}", unit(nanos)),
            Type::Timestamp { nanos, zone: None } => write!(f, "timestamp{}", unit(nanos)),
            Type::Timestamp { nanos, zone: Some(zone) } => write!(f, "timestamp{}({zone})", unit(nanos)),
            Type::Duration(unit) => write!(f, "duration({})", unit.abbreviation()),
            Type::Interval => f.write_str("interval"),
            Type::Category { ordered, .. } => f.write_str(if *ordered { "enum" } else { "category" }),
            Type::List(item) => write!(f, "list<{item}>"),
            Type::Struct(fields) => write!(f, "struct<{}>", joined(fields, ", ")),
            Type::Map(key, value) => write!(f, "map<{key}, {value}>"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Type,
}

impl Column {
    pub fn new(name: impl Into<String>, kind: Type) -> Self {
        Self { name: name.into(), kind }
    }

    pub fn retyped(&self, kind: Type) -> Self {
        Self::new(&self.name, kind)
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.kind)
    }
}

/// A table's columns. Their names are not empty, and differ in more than letter case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Schema(Vec<Column>);

impl Schema {
    pub fn new(columns: Vec<Column>) -> Result<Self> {
        if columns.is_empty() {
            return Err(Error::step("the table has no columns")
                .hint("give it at least one column, even when it has no rows"));
        }
        validate_names(&columns, "column")?;
        Ok(Self(columns))
    }

    pub fn find(&self, name: &str) -> Option<&Column> {
        self.0.iter().find(|column| column.is_named(name))
    }

    /// The column, or an error that suggests another.
    pub fn require(&self, name: &str) -> Result<&Column> {
        self.find(name).ok_or_else(|| {
            Error::step(format!("unknown column `{name}`")).hint(nearest_or_all(name, self.names()))
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(|column| column.name.as_str())
    }

    pub fn map_types(&self, change: impl Fn(&Type) -> Type) -> Schema {
        Self(self.0.iter().map(|column| column.retyped(change(&column.kind))).collect())
    }
}

fn validate_names(columns: &[Column], what: &str) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    for (position, column) in columns.iter().enumerate() {
        if column.name.is_empty() || column.name.contains('\0') {
            return Err(Error::step(format!("{what} {} has no usable name", position + 1)).hint("name it"));
        }
        if !seen.insert(column.name.to_ascii_lowercase()) {
            return Err(Error::step(format!("the {what} name `{}` is repeated", column.name))
                .hint("rename or drop one; columns match by name, in any letter case"));
        }
        validate_fields(&column.kind).map_err(|error| error.context(format!("{what} `{}`", column.name)))?;
    }
    Ok(())
}

fn validate_fields(kind: &Type) -> Result<()> {
    match kind {
        Type::Struct(fields) => validate_names(fields, "field"),
        Type::List(inner) | Type::Map(_, inner) => validate_fields(inner),
        _ => Ok(()),
    }
}

impl std::ops::Deref for Schema {
    type Target = [Column];

    fn deref(&self) -> &[Column] {
        &self.0
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&joined(&self.0, ", "))
    }
}
