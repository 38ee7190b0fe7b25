//! Project files that people type: reading them, and finding a key's line.

use std::io::Read;
use std::path::Path;

use serde_json::{Map, Value};
use tablemill_model::text::line_at;
use tablemill_model::{Error, Location, Result};

const MAX_BYTES: u64 = 16 << 20;

/// The text of `file`, without a byte order mark, and with `\n` for line endings.
pub(crate) fn read(root: &Path, file: &str) -> Result<String> {
    read_at(&root.join(file), file)
}

/// Like [`read`], for a `path` that messages call `file`.
pub(crate) fn read_at(path: &Path, file: &str) -> Result<String> {
    let failed = |message: String| Error::project(message).at(&Location::file(file));
    let mut bytes = Vec::with_capacity(4096);
    let read =
        std::fs::File::open(path).and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| failed(format!("cannot read the file: {error}")))? as u64 > MAX_BYTES {
        return Err(failed("the file is larger than 16 MiB".into()).hint("keep data in data files"));
    }
    // UTF-16 is valid UTF-8 where it has only Latin letters, but is full of zeros.
    let text = String::from_utf8_lossy(&bytes);
    let invalid = std::str::from_utf8(&bytes).err().map(|error| error.valid_up_to());
    if let Some(offset) = invalid.or(text.find('\0')) {
        let cause = if invalid.is_some() { "is not UTF-8" } else { "is not UTF-8, or holds a NUL character" };
        let error = Error::project(format!("the file {cause}")).hint("save it as UTF-8 text");
        return Err(error.at(&Location::line(file, line_at(&text, offset))));
    }
    Ok(text.strip_prefix('\u{feff}').unwrap_or(&text).replace("\r\n", "\n").replace('\r', "\n"))
}

/// For a syntax error in `line`: what is there, or just above, that an editor hardly shows.
pub(crate) fn hidden_cause(text: &str, line: Option<usize>) -> Option<&'static str> {
    let near: Vec<_> = text.lines().take(line?).skip(line?.saturating_sub(2)).collect();
    near.iter().rev().find_map(|line| match line {
        _ if line.contains(['\u{a0}', '\u{200b}', '\u{202f}', '\u{3000}']) => {
            Some("there is a no-break or invisible space here; type a plain one")
        }
        _ if line.contains(['“', '”', '‘', '’']) => {
            Some("there are curly quotes here; type straight ones")
        }
        _ => None,
    })
}

/// `text` has the lines of `file`, though not all of their content.
pub(crate) fn parse_toml(text: &str, file: &str) -> Result<Map<String, Value>> {
    let table: toml::Table = toml::from_str(text).map_err(|error| {
        let line = error.span().map(|span| line_at(text.trim_end(), span.start));
        Error::project(format!("invalid TOML: {}", error.message().trim()))
            .hint(hidden_cause(text, line).unwrap_or(match error.message().contains("escape") {
                true => "put a text with backslashes, such as a Windows path, in single quotes",
                false => "write `key = value`, with texts in quotes and lists in brackets",
            }))
            .at(&Location { file: file.to_owned(), line })
    })?;
    Ok(to_json(table))
}

fn to_json(table: toml::Table) -> Map<String, Value> {
    fn convert(value: toml::Value) -> Value {
        match value {
            toml::Value::String(text) => text.into(),
            toml::Value::Integer(number) => number.into(),
            toml::Value::Float(number) => number.into(),
            toml::Value::Boolean(flag) => flag.into(),
            toml::Value::Datetime(moment) => moment.to_string().into(),
            toml::Value::Array(items) => items.into_iter().map(convert).collect(),
            toml::Value::Table(table) => to_json(table).into(),
        }
    }
    table.into_iter().map(|(key, value)| (key, convert(value))).collect()
}

/// Where a key is written: each part of `path` is looked for, as a whole word, after the one before.
pub(crate) fn locate(text: &str, file: &str, path: &[&str]) -> Location {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let in_comment =
        |at: usize| text[..at].rsplit('\n').next().is_some_and(|line| line.trim_start().starts_with('#'));
    let mut found = None;
    for part in path {
        let start = found.unwrap_or_default();
        let mut candidates = text[start..].match_indices(part).map(|(at, _)| start + at);
        let whole =
            |at: &usize| !text[..*at].ends_with(is_word) && !text[at + part.len()..].starts_with(is_word);
        found = candidates.find(|at| whole(at) && !in_comment(*at)).or(found);
    }
    Location { file: file.to_owned(), line: found.map(|at| line_at(text, at)) }
}
