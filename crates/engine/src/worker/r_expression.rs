//! JSON values as R code, since R has no JSON parser of its own.

use serde_json::Value;
use tablemill_model::text::joined;

/// Texts are escaped to ASCII, so that the line means the same in any locale.
pub(super) fn r_expression(value: &Value) -> String {
    let quoted = |text: &str| {
        let escaped = |character: char| match character {
            '"' | '\\' => format!("\\{character}"),
            ' '..='~' => character.to_string(),
            ..='\u{7f}' if text.is_ascii() => format!("\\x{:02x}", character as u32),
            _ => format!("\\U{{{:x}}}", character as u32),
        };
        // R limits the length of a literal that has Unicode escapes.
        let characters: Vec<char> = text.chars().collect();
        let pieces = characters
            .chunks(800)
            .map(|piece| format!("\"{}\"", piece.iter().copied().map(escaped).collect::<String>()));
        if characters.len() > 800 {
            format!("paste0({})", joined(pieces, ","))
        } else {
            format!("\"{}\"", text.chars().map(escaped).collect::<String>())
        }
    };
    match value {
        Value::Null => "NULL".into(),
        Value::Bool(flag) => flag.to_string().to_uppercase(),
        Value::Number(number) if number.as_i64().is_some_and(|whole| whole.unsigned_abs() > 1 << 53) => {
            format!("bit64::as.integer64(\"{number}\")")
        }
        Value::Number(number) => number.to_string(),
        Value::String(text) => quoted(text),
        Value::Array(items) => format!("list({})", joined(items.iter().map(r_expression), ",")),
        Value::Object(fields) => format!(
            "structure(list({}),names=as.character(c({})))",
            joined(fields.values().map(r_expression), ","),
            joined(fields.keys().map(|name| quoted(name)), ",")
        ),
    }
}
