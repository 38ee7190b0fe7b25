//! A Delta table's columns, as Unity Catalog wants them described.

use serde_json::{Value, json};
use tablemill_model::text::joined;
use tablemill_model::{Column, Schema, Type};

pub(super) fn described(schema: &Schema) -> Vec<Value> {
    let column = |(position, column): (usize, &Column)| {
        let (name, text, _) = spellings(&column.kind);
        json!({
            "name": column.name, "position": position, "nullable": true,
            "type_name": name, "type_text": text, "type_json": field(column).to_string(),
        })
    };
    schema.iter().enumerate().map(column).collect()
}

fn field(column: &Column) -> Value {
    json!({ "name": column.name, "type": spellings(&column.kind).2, "nullable": true, "metadata": {} })
}

/// A type in the API's words, in SQL, and in Spark's JSON.
fn spellings(kind: &Type) -> (&'static str, String, Value) {
    let (name, sql, spark) = match kind {
        Type::Decimal { .. } => return ("DECIMAL", kind.to_string(), kind.to_string().into()),
        Type::List(item) => {
            let (_, sql, item) = spellings(item);
            return (
                "ARRAY",
                format!("array<{sql}>"),
                json!({ "type": "array", "elementType": item, "containsNull": true }),
            );
        }
        Type::Map(key, value) => {
            let ((_, key_sql, key), (_, value_sql, value)) = (spellings(key), spellings(value));
            let spark =
                json!({ "type": "map", "keyType": key, "valueType": value, "valueContainsNull": true });
            return ("MAP", format!("map<{key_sql},{value_sql}>"), spark);
        }
        Type::Struct(fields) => {
            let sql = fields
                .iter()
                .map(|field| format!("`{}`:{}", field.name.replace('`', "``"), spellings(&field.kind).1));
            let spark = json!({ "type": "struct", "fields": fields.iter().map(field).collect::<Vec<_>>() });
            return ("STRUCT", format!("struct<{}>", joined(sql, ",")), spark);
        }
        Type::Boolean => ("BOOLEAN", "boolean", "boolean"),
        Type::Int { bits: 8, .. } => ("BYTE", "tinyint", "byte"),
        Type::Int { bits: 16, .. } => ("SHORT", "smallint", "short"),
        Type::Int { bits: 32, .. } => ("INT", "int", "integer"),
        Type::Int { .. } => ("LONG", "bigint", "long"),
        Type::Float32 => ("FLOAT", "float", "float"),
        Type::Float64 => ("DOUBLE", "double", "double"),
        Type::Binary => ("BINARY", "binary", "binary"),
        Type::Date => ("DATE", "date", "date"),
        Type::Timestamp { zone: None, .. } => ("TIMESTAMP_NTZ", "timestamp_ntz", "timestamp_ntz"),
        Type::Timestamp { .. } => ("TIMESTAMP", "timestamp", "timestamp"),
        _ => ("STRING", "string", "string"),
    };
    (name, sql.to_owned(), spark.into())
}
