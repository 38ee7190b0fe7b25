//! Files and query results that a step asks for as it runs, copied to local files as they are.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tablemill_model::external::{Address, Locator};
use tablemill_model::source::is_gzipped;
use tablemill_model::sql_text::{TokenKind, literal, tokens};
use tablemill_model::{Error, Result};

use crate::{Connection, Object, Services, Storage, System, Use};

#[derive(Deserialize)]
pub struct Fetch {
    #[serde(flatten)]
    pub locator: Locator,
    /// The values of a query's `:name` marks.
    #[serde(default)]
    parameters: Map<String, Value>,
    after: Option<Watermark>,
}

/// Tells the files that have been read from those that came later.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watermark {
    /// In microseconds since 1970. Files of this very time count as later, but for those in `seen`.
    modified: i64,
    /// Stores keep times to the second, so more files of that time may still come.
    #[serde(default)]
    seen: Vec<(String, String)>,
}

#[derive(Serialize)]
pub struct Fetched {
    /// Each one's name, its URL, and its local copy. The oldest comes first.
    pub files: Vec<(String, String, PathBuf)>,
    after: Option<Watermark>,
}

pub fn fetch(connection: &Connection, asked: &Fetch, services: &dyn Services) -> Result<Fetched> {
    connection.validate(&asked.locator, Use::Source)?;
    let address = match &asked.locator.address {
        Address::Path(path) => return files(connection, path, asked.after.as_ref(), services),
        Address::Query(query) => Address::Query(bound(query, &asked.parameters, connection.system)?),
        table => table.clone(),
    };
    let mut table = crate::open(connection, &Locator { address, ..asked.locator.clone() }, services)?;
    let pieces: Vec<_> =
        table.list()?.into_iter().map(|piece| (piece, services.scratch(".parquet"))).collect();
    table.fetch(&pieces, None)?;
    let files = pieces.into_iter().map(|(piece, path)| (piece.name, asked.locator.to_string(), path));
    Ok(Fetched { files: files.collect(), after: None })
}

/// Only the last segment of `path` may have a `*`.
fn files(
    connection: &Connection,
    path: &str,
    after: Option<&Watermark>,
    services: &dyn Services,
) -> Result<Fetched> {
    let storage = Storage::open(connection, services.limit())?;
    let mut objects: Vec<Object> = if path.contains('*') {
        let literals: Vec<_> = path.split('*').map(glob::Pattern::escape).collect();
        let pattern = glob::Pattern::new(&literals.join("*")).map_err(Error::project)?;
        let options = glob::MatchOptions {
            require_literal_separator: true,
            require_literal_leading_dot: true,
            ..glob::MatchOptions::new()
        };
        let listed = storage.list(path.rsplit_once('/').map_or("", |(folder, _)| folder))?;
        listed.into_iter().filter(|object| pattern.matches_with(&object.name, options)).collect()
    } else {
        storage.0.head(path)?.map(|(object, _)| object).into_iter().collect()
    };
    if objects.is_empty() {
        // A folder or a bucket that is missing is not one without files.
        storage.0.reach()?;
    }
    objects.sort_by(|a, b| (a.modified, &a.name).cmp(&(b.modified, &b.name)));
    let identity = |object: &Object| (object.name.clone(), object.tag.clone());
    let next = after.map(|after| {
        let modified = objects.last().map_or(after.modified, |last| last.modified.max(after.modified));
        Watermark {
            modified,
            seen: objects.iter().filter(|object| object.modified == modified).map(identity).collect(),
        }
    });
    objects.retain(|object| {
        after.is_none_or(|after| object.modified >= after.modified && !after.seen.contains(&identity(object)))
    });
    let copy = |object: Object| {
        let path = services.scratch(if is_gzipped(&object.name) { ".gz" } else { "" });
        (object, path)
    };
    let copies: Vec<_> = objects.into_iter().map(copy).collect();
    storage.download(&copies)?;
    let base = connection.url()?;
    let files = copies
        .into_iter()
        .map(|(object, copy)| (object.name.clone(), format!("{base}/{}", object.name), copy));
    Ok(Fetched { files: files.collect(), after: next })
}

/// The query with each `:name` replaced by its value, outside of strings, comments and `::` casts.
fn bound(query: &str, parameters: &Map<String, Value>, system: System) -> Result<String> {
    let (mut text, mut copied) = (String::new(), 0);
    for pair in tokens(query).windows(2) {
        let (colon, name) = (&pair[0], &pair[1]);
        let is_mark = colon.is(":")
            && name.kind == TokenKind::Word
            && colon.span.end == name.span.start
            && !query[..colon.span.start].ends_with(':');
        let Some(value) = parameters.get(name.text).filter(|_| is_mark) else { continue };
        let spelled = match value {
            _ if system != System::Postgres => {
                return Err(Error::project("only queries on PostgreSQL take parameters"));
            }
            // This form reads the same whatever the server's `standard_conforming_strings` is.
            Value::String(value) => format!(" E{}", literal(&value.replace('\\', "\\\\"))),
            Value::Array(_) | Value::Object(_) => {
                return Err(Error::step(format!("the parameter `{}` is not a single value", name.text)));
            }
            scalar => format!("({scalar})"),
        };
        text += &(query[copied..colon.span.start].to_owned() + &spelled);
        copied = name.span.end;
    }
    Ok(text + &query[copied..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_values() {
        let parameters = serde_json::json!({ "a": "x\\'; --", "n": -1, "int": 0 });
        let query = "select ':a', 1-:n, b::int, :other /* :a */ where c = :a";
        assert_eq!(
            bound(query, parameters.as_object().unwrap(), System::Postgres).unwrap(),
            "select ':a', 1-(-1), b::int, :other /* :a */ where c =  E'x\\\\''; --'"
        );
    }
}
