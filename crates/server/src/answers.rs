//! The schemas of the API's answers. The tests hold every answer that they get to these.
//!
//! `answers.json` has them in short: `T[]` or `[T]` is a list, `T?` may be null, `a|b` is one of these words, a
//! field `name?` may be missing, `...` takes in another type's fields, and `{}` is anything.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};

static SHORT: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("answers.json")).unwrap_or_default());

/// By name, for `components`.
pub fn types() -> Value {
    SHORT["types"].as_object().into_iter().flatten().map(|(name, short)| (name, schema(short))).collect()
}

pub fn of(operation: &str) -> Value {
    schema(&SHORT["operations"][operation])
}

pub fn schema(short: &Value) -> Value {
    match short {
        Value::String(name) => named(name),
        Value::Array(item) => json!({ "type": "array", "items": schema(&item[0]) }),
        Value::Object(fields) if fields.is_empty() => json!({}),
        Value::Object(fields) => {
            let mut all = fields
                .get("...")
                .and_then(|base| SHORT["types"][base.as_str()?].as_object())
                .cloned()
                .unwrap_or_default();
            all.extend(fields.clone().into_iter().filter(|(name, _)| name != "..."));
            let properties: Map<_, _> = all
                .iter()
                .map(|(name, short)| (name.trim_end_matches('?').to_owned(), schema(short)))
                .collect();
            let required: Vec<_> = all.keys().filter(|name| !name.ends_with('?')).collect();
            json!({ "type": "object", "required": required, "properties": properties })
        }
        // Nothing meets this, so an operation that is left out fails the tests.
        _ => false.into(),
    }
}

fn named(name: &str) -> Value {
    if let Some(item) = name.strip_suffix("[]") {
        json!({ "type": "array", "items": named(item) })
    } else if let Some(inner) = name.strip_suffix('?') {
        match named(inner) {
            plain if plain == json!({ "type": inner }) => json!({ "type": [inner, "null"] }),
            other => json!({ "anyOf": [other, { "type": "null" }] }),
        }
    } else if name.contains('|') {
        json!({ "enum": name.split('|').collect::<Vec<_>>() })
    } else if name.starts_with(char::is_uppercase) {
        json!({ "$ref": format!("#/components/schemas/{name}") })
    } else {
        json!({ "type": name })
    }
}
