//! DuckDB's errors, as ours.

use serde::Deserialize;
use tablemill_model::text::did_you_mean;
use tablemill_model::{Error, Query};

/// Parts the message of a guard in generated SQL from its hint.
pub(crate) const HINT_MARK: &str = "\nhint: ";

/// An error, with the offset in the statement that caused it.
#[derive(Debug)]
pub struct Failure {
    pub error: Error,
    pub offset: Option<usize>,
    pub(crate) class: Class,
}

/// The kinds of DuckDB's errors that we act on. They come from its structured report, never from its wording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Conversion,
    NotImplemented,
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reported {
    #[serde(alias = "error_type")]
    exception_type: String,
    #[serde(alias = "error_message")]
    exception_message: String,
    error_subtype: String,
    position: Option<String>,
    name: String,
    candidates: String,
}

impl Failure {
    /// An error of ours about the text at `offset` in a query.
    pub fn at(error: Error, offset: usize) -> Self {
        Self { offset: Some(offset), ..error.into() }
    }

    /// From a message that holds DuckDB's error as JSON, or from plain text.
    pub(crate) fn parse(text: &str) -> Self {
        let json = text.find('{').map(|start| serde_json::Deserializer::from_str(&text[start..]));
        let reported = json.and_then(|mut json| Reported::deserialize(&mut json).ok());
        let reported = reported.filter(|reported| !reported.exception_message.is_empty());
        let reported =
            reported.unwrap_or_else(|| Reported { exception_message: text.into(), ..Reported::default() });
        Self {
            class: match reported.exception_type.to_ascii_lowercase().as_str() {
                "conversion" => Class::Conversion,
                "not implemented" => Class::NotImplemented,
                _ => Class::Other,
            },
            offset: reported.position.as_ref().and_then(|at| at.parse().ok()),
            error: reported.into_error(),
        }
    }

    /// For a statement that holds a user's query from byte `start` on.
    pub(crate) fn within(self, start: usize, query: &str) -> Self {
        let offset = self.offset.and_then(|offset| offset.checked_sub(start));
        Self { offset: offset.filter(|offset| *offset <= query.len()), ..self }
    }

    pub fn located(self, query: &Query) -> Error {
        match self.offset {
            Some(offset) if !query.file.is_empty() => self.error.at(&query.locate(offset)),
            _ => self.error,
        }
    }
}

impl Reported {
    fn into_error(self) -> Error {
        let message = self.exception_message.trim();
        if let Some((message, hint)) = message.rsplit_once(HINT_MARK) {
            return Error::step(message).hint(hint);
        }
        let (first, rest) = message.split_once('\n').unwrap_or((message, ""));
        if let Some((_, name)) = first.split_once("does not have a column named \"") {
            return Error::step(format!("unknown column `{}`", name.trim_end_matches('"')));
        }
        let error = match (self.exception_type.as_str(), self.error_subtype.as_str()) {
            (_, "COLUMN_NOT_FOUND") if !self.name.is_empty() => {
                let candidates = self.candidates.split(',').filter(|name| !name.is_empty());
                let known = (!self.candidates.is_empty()).then(|| {
                    format!("the nearest columns are {}", tablemill_model::text::listed(candidates.clone()))
                });
                return Error::step(format!("unknown column `{}`", self.name))
                    .or_hint(did_you_mean(&self.name, candidates))
                    .or_hint(known);
            }
            (_, "SYNTAX_ERROR") => Error::step(first).hint("the mistake is at that point or just before it"),
            ("Out of Memory", _) => {
                return Error::step(format!("out of memory: {first}")).hint("raise `[run] memory`");
            }
            ("IO", _) if first.contains("write") || first.contains("sync") => Error::system(first),
            _ => Error::step(first),
        };
        let rest = rest.trim();
        match rest.strip_prefix("Did you mean \"").and_then(|name| name.strip_suffix("\"?")) {
            Some(name) => error.hint(format!("did you mean `{name}`?")),
            None if rest.is_empty() => error,
            None => error.detail(rest),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, offset: None, class: Class::Other }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}
