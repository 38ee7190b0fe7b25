//! Prints a template's values so that one between quotes, or in a comment, stays there.
//!
//! `'{{ name | lower }}'` gives `'o''brien'`. The [`Printer`] is told of the template's own text as well (see
//! [`super::prepare`]), so it knows where each value lands, whatever branches and loops led there.

use minijinja::{Error, ErrorKind, Output, State, Value, escape_formatter};

use super::collections::require_printable;
use super::intent::Intents;
use super::position::{Escapes, Place, Position, Syntax};

pub(crate) const MOST_BYTES: usize = 16 << 20;

/// The name under which a render's context says that the SQL is Spark's.
pub(super) const IS_SPARK: &str = "_tablemill_is_spark";

/// The state of one render.
#[derive(Debug)]
pub(super) struct Printer {
    pub syntax: Syntax,
    pub intents: Intents,
    current: Buffer,
    /// The buffers that wait for a macro or a `{% set %}` block to end.
    outer: Vec<Buffer>,
}

#[derive(Debug, Default)]
struct Buffer {
    position: Position,
    bytes: usize,
    /// Whether a value opened the present quotes, as `{{ "'" }}` does. The template then does its own quoting.
    is_quoted_by_value: bool,
    /// The values that were changed to stay within quotes.
    escaped: Vec<String>,
}

impl Buffer {
    fn new(syntax: Syntax) -> Self {
        Self { position: Position::new(syntax), ..Self::default() }
    }

    fn add(&mut self, text: &str, is_value: bool) -> Result<(), Error> {
        self.bytes += text.len();
        if self.bytes > MOST_BYTES {
            return Err(refusal("the template gives more than 16 MiB of text", "keep data in data files"));
        }
        let opens_by_value = is_value && (self.position.place == Place::Code || self.is_quoted_by_value);
        for character in text.chars() {
            if self.position.place == Place::Code {
                self.is_quoted_by_value = opens_by_value;
            }
            self.position.advance(character);
        }
        Ok(())
    }
}

/// An error of ours, with its own hint.
#[derive(Debug)]
pub(super) struct Refusal {
    pub message: String,
    pub hint: &'static str,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

pub(super) fn refusal(message: impl Into<String>, hint: &'static str) -> Error {
    Error::from(ErrorKind::InvalidOperation).with_source(Refusal { message: message.into(), hint })
}

impl Printer {
    pub fn of<'a>(state: &'a mut State) -> &'a mut Self {
        let is_spark = state.get_extension::<Self>().is_none() && state.lookup(IS_SPARK).is_some();
        let syntax = if is_spark { Syntax::Spark } else { Syntax::Duckdb };
        state.get_or_insert_extension_with(|| Self {
            syntax,
            intents: Intents::default(),
            current: Buffer::new(syntax),
            outer: Vec::new(),
        })
    }

    /// Takes note of text that the template wrote as it stands.
    pub fn wrote(&mut self, text: &str) -> Result<(), Error> {
        if !self.outer.is_empty() {
            self.intents.note_separator(text.trim());
        }
        self.current.add(text, false)
    }

    /// Starts text that is captured as a value, and not printed yet.
    pub fn open(&mut self) {
        self.outer.push(std::mem::replace(&mut self.current, Buffer::new(self.syntax)));
    }

    pub fn close(&mut self) {
        let Some(outer) = self.outer.pop() else { return };
        let closed = std::mem::replace(&mut self.current, outer);
        // A quote that never closed was an apostrophe in plain text, as in `it's {{ name }}`.
        if matches!(closed.position.place, Place::Quoted(..)) {
            for text in closed.escaped {
                self.intents.note_escaped(&text);
            }
        }
    }

    /// `text`, as it must be written at the present position.
    fn fitted(&mut self, text: &str) -> Result<String, Error> {
        match &self.current.position.place {
            Place::Code => Ok(text.to_owned()),
            _ if self.current.is_quoted_by_value => Ok(text.to_owned()),
            Place::LineComment => Ok(text.replace(['\n', '\r'], " ")),
            Place::BlockComment(_) => Ok(text.replace("*/", "* /").replace("/*", "/ *")),
            Place::Dollars(tag) if format!("{text}{tag}").find(tag) != Some(text.len()) => Err(refusal(
                format!("a value would end the `{tag}` around it"),
                "put it between single quotes",
            )),
            Place::Dollars(_) => Ok(text.to_owned()),
            &Place::Quoted(quote, escapes) => {
                if self.current.position.is_after_backslash() && text.starts_with([quote, '\\']) {
                    return Err(refusal("a backslash stands right before a value", "write it as `\\\\`"));
                }
                let quotes = Quotes { quote, escapes, syntax: self.syntax };
                let fitted = self.intents.fit(text, quotes)?;
                if fitted != text && !self.outer.is_empty() {
                    self.current.escaped.push(fitted.clone());
                }
                Ok(fitted)
            }
        }
    }
}

/// The quotes around a value.
#[derive(Clone, Copy)]
pub(super) struct Quotes {
    pub quote: char,
    pub escapes: Escapes,
    pub syntax: Syntax,
}

impl Quotes {
    pub fn escape(self, text: &str) -> Result<String, Error> {
        let quote = self.quote;
        match (self.escapes, self.syntax) {
            (Escapes::Doubled, _) => Ok(text.replace(quote, &format!("{quote}{quote}"))),
            (Escapes::Backslash, Syntax::Duckdb) => Ok(text.replace('\\', "\\\\").replace('\'', "\\'")),
            // Spark puts its own variables in the place of `${name}`, even between quotes.
            (Escapes::Backslash, Syntax::Spark) => {
                Ok(text.replace('\\', "\\\\").replace(quote, &format!("\\{quote}")).replace("${", "$\\{"))
            }
            (Escapes::None, _) if text.contains(quote) => Err(refusal(
                format!("a raw text cannot hold a value with `{quote}`"),
                "remove the `r` before it",
            )),
            (Escapes::None, _) => Ok(text.to_owned()),
        }
    }

    pub fn around(self, text: &str) -> Result<String, Error> {
        Ok(format!("{0}{1}{0}", self.quote, self.escape(text)?))
    }
}

/// The formatter that keeps each value within the quotes around it.
pub(super) fn print_fitted(output: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    require_printable(state, value)?;
    let printer = Printer::of(state);
    let text = printer.fitted(&value.to_string())?;
    printer.current.add(&text, true)?;
    let work = printer.intents.take_work();
    state.consume_fuel(work)?;
    Ok(output.write_str(&text)?)
}

/// The formatter that only bounds the size of the text.
pub(super) fn print_as_is(output: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    require_printable(state, value)?;
    Printer::of(state).current.add(&value.to_string(), true)?;
    escape_formatter(output, state, value)
}
