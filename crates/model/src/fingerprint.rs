//! How settings are spelled in the digests that a store keeps.
//!
//! Stored digests decide what is stale, whether a cursor still applies and which target a delivery is for.
//! So each is taken from JSON that is written out here, and never from a struct's own serialization.
//!
//! Every function names all fields of its struct, so a new field does not compile until it has a place.
//! Add it with [`if_set`]: the digests of projects that do not use it then stay as they are.

use serde_json::{Value, json};

use crate::external::{Address, External, Locator};
use crate::{At, Check, Input, Output, ReadOptions, Rule, Statement, Write, digest};

/// The version of this spelling. Any change that alters an existing digest raises it, and needs a migration
/// for saved cursors and for the outbox.
pub const ENCODING: u32 = 1;

/// A setting with a fixed spelling.
pub trait Encode {
    fn encode(&self) -> Value;

    fn fingerprint(&self) -> String {
        digest::of_value(&self.encode())
    }
}

/// Adds the fields that are neither null nor false.
fn if_set<const N: usize>(mut object: Value, fields: [(&str, Value); N]) -> Value {
    for (name, value) in fields {
        if !matches!(value, Value::Null | Value::Bool(false)) {
            object[name] = value;
        }
    }
    object
}

impl<T: Encode> Encode for [T] {
    fn encode(&self) -> Value {
        self.iter().map(T::encode).collect()
    }
}

impl Encode for Write {
    fn encode(&self) -> Value {
        let Write {
            strategy,
            key,
            timestamp,
            partition,
            add_columns,
            close_missing,
            validity,
            by_clock,
            only_if_later,
            dedupe,
            dedupe_by,
        } = self;
        let object = json!({
            "strategy": strategy.name(),
            "key": key,
            "timestamp": timestamp,
            "partition": partition,
            "add_columns": add_columns,
            "close_missing": close_missing,
            "validity": validity,
            "by_clock": by_clock,
            "dedupe": dedupe,
            "dedupe_by": dedupe_by,
        });
        if_set(object, [("only_if_later", json!(only_if_later))])
    }
}

impl Encode for ReadOptions {
    fn encode(&self) -> Value {
        let ReadOptions {
            format,
            delimiter,
            header,
            skip,
            encoding,
            decimal,
            date_format,
            timestamp_format,
            nulls,
            types,
            all_text,
            sheet,
            merged,
            units,
            footer,
            quote,
            only_plain,
            repeated_header,
            // It permits a file, and changes no row.
            union_by_name: _,
            home: _,
        } = self;
        let mut object = json!({
            "format": format,
            "delimiter": delimiter,
            "header": header,
            "skip": skip,
            "encoding": encoding,
            "decimal": decimal,
            "date_format": date_format,
            "timestamp_format": timestamp_format,
            "nulls": nulls,
            "types": types,
        });
        object = if_set(
            object,
            [("all_text", json!(all_text)), ("sheet", json!(sheet)), ("merged", json!(merged))],
        );
        // For these, `false` is a choice of its own.
        for (name, choice) in [("units", units), ("footer", footer), ("repeated_header", repeated_header)] {
            if let Some(choice) = choice {
                object[name] = json!(choice);
            }
        }
        if_set(object, [("quote", json!(quote)), ("only_plain", json!(only_plain))])
    }
}

impl Encode for Locator {
    fn encode(&self) -> Value {
        let Locator { connection, address, format, location } = self;
        let key = match address {
            Address::Path(_) => "path",
            Address::Table(_) => "table",
            Address::Query(_) => "query",
        };
        let object = json!({ "connection": connection, key: address.text() });
        if_set(object, [("format", json!(format)), ("location", json!(location))])
    }
}

impl Encode for External {
    fn encode(&self) -> Value {
        let External { locator, cursor, options } = self;
        json!({ "locator": locator.encode(), "cursor": cursor, "options": options.encode() })
    }
}

/// Only what bears on the table's rows. Checks have a digest of their own.
impl Encode for Output {
    fn encode(&self) -> Value {
        let Output { table, write, before, after, checks: _, export: _, deliver: _, renews: _ } = self;
        json!([table, write.encode(), before.encode(), after.encode()])
    }
}

impl Encode for Statement {
    fn encode(&self) -> Value {
        let Statement { text, location: _ } = self;
        json!({ "text": text })
    }
}

impl Encode for Input {
    fn encode(&self) -> Value {
        let Input { alias, table, at, form, location: _ } = self;
        let at = match at {
            At::Back(back) => json!({ "Back": back }),
            At::New => json!("New"),
        };
        json!([alias, table, at, form])
    }
}

impl Encode for Check {
    fn encode(&self) -> Value {
        let Check { text, rule, warns, location: _ } = self;
        let rule = match rule {
            Rule::Zero { query, .. } => json!(query),
            Rule::Expect { expectation, input, .. } => json!([expectation, input]),
            Rule::Condition(condition) => json!(condition),
            Rule::Unique(columns) | Rule::NotNull(columns) => json!(columns),
            Rule::References { column, table, target } => json!([column, table, target]),
            Rule::MinRows(rows) => json!(rows),
        };
        json!([text, rule, warns])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::external::Layout;
    use crate::source::Merged;
    use crate::{Format, Strategy};

    /// These texts are behind digests in released stores. A cursor starts over if one of them changes.
    #[test]
    fn the_spelling_is_that_of_released_stores() {
        let write = Write { strategy: Strategy::Upsert, key: vec!["id".into()], ..Write::default() };
        assert_eq!(
            write.encode().to_string(),
            r#"{"strategy":"upsert","key":["id"],"timestamp":null,"partition":[],"add_columns":false,"close_missing":false,"validity":null,"by_clock":false,"dedupe":false,"dedupe_by":null}"#
        );
        let locator = Locator {
            connection: "app".into(),
            address: Address::Path("t".into()),
            format: Some(Layout::Files(Format::Csv)),
            location: None,
        };
        let options = ReadOptions {
            all_text: true,
            merged: Some(Merged::First),
            footer: Some(false),
            quote: Some(String::new()),
            ..ReadOptions::default()
        };
        assert_eq!(
            External { locator, cursor: Some("at".into()), options }.encode().to_string(),
            r#"{"locator":{"connection":"app","path":"t","format":"csv"},"cursor":"at","options":{"format":null,"delimiter":null,"header":null,"skip":null,"encoding":null,"decimal":null,"date_format":null,"timestamp_format":null,"nulls":[],"types":{},"all_text":true,"merged":"first","footer":false,"quote":""}}"#
        );
    }
}
