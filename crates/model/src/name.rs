//! Table names. They keep the letter case that they were given, and compare without it, as in SQL.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::sql_text::identifier;
use crate::{Error, Result};

/// Names that DuckDB keeps for its own catalogs and schemas.
const RESERVED_COLLECTIONS: [&str; 5] = ["information_schema", "memory", "pg_catalog", "system", "temp"];

/// `collection.table`, or a name with no collection, such as a path or a resource identifier.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TableName(Arc<str>);

impl TableName {
    pub fn new(name: impl AsRef<str>) -> Self {
        Self(name.as_ref().into())
    }

    pub fn within(collection: &str, table: &str) -> Self {
        Self::new(format!("{collection}.{table}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn split(&self) -> Option<(&str, &str)> {
        let resource_id = self.0.starts_with("ri.") && self.0.matches('.').count() >= 4;
        if self.0.starts_with('/') || resource_id { None } else { self.0.split_once('.') }
    }

    pub fn collection(&self) -> Option<&str> {
        self.split().map(|(collection, _)| collection)
    }

    /// The name without its collection.
    pub fn table(&self) -> &str {
        self.split().map_or(&self.0, |(_, table)| table)
    }

    /// The name as a query writes it.
    pub fn quoted(&self) -> String {
        match self.split() {
            Some((collection, table)) => format!("{}.{}", identifier(collection), identifier(table)),
            None => identifier(&self.0),
        }
    }

    /// Fails unless a step may produce a table of this name.
    pub fn validate(&self) -> Result<()> {
        if self.table().is_empty() || self.collection() == Some("") || self.0.chars().any(char::is_control) {
            return Err(Error::project(format!("`{}` is not a table name", self.0.escape_debug()))
                .hint("a name has the form `collection.table`"));
        }
        match self.collection() {
            Some(name) if RESERVED_COLLECTIONS.iter().any(|word| word.eq_ignore_ascii_case(name)) => {
                Err(Error::project(format!("SQL reserves the name `{name}`, so it cannot be a collection"))
                    .hint("rename the folder"))
            }
            _ => Ok(()),
        }
    }

    fn folded(&self, from: usize) -> impl Iterator<Item = u8> {
        self.0.as_bytes()[from..].iter().map(u8::to_ascii_lowercase)
    }
}

impl PartialEq for TableName {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Eq for TableName {}

impl Ord for TableName {
    fn cmp(&self, other: &Self) -> Ordering {
        // Most names share a long start, which needs no folding.
        let shared = self.0.bytes().zip(other.0.bytes()).take_while(|(a, b)| a == b).count();
        self.folded(shared).cmp(other.folded(shared))
    }
}

impl PartialOrd for TableName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for TableName {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_ascii_lowercase().hash(state);
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_is_kept_but_does_not_count() {
        let name = TableName::new("Raw.Orders");
        assert_eq!(name, TableName::new("raw.ORDERS"));
        assert_eq!(name.to_string(), "Raw.Orders");
    }

    #[test]
    fn only_the_first_dot_of_a_plain_name_splits_it() {
        assert_eq!(TableName::new("raw.a.b\"c").quoted(), r#""raw"."a.b""c""#);
        assert_eq!(TableName::new("/Acme/v1.2/orders").collection(), None);
        assert_eq!(TableName::new("ri.foundry.main.dataset.12").collection(), None);
    }
}
