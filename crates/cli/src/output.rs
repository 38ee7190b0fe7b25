//! The two output streams, and the wording of sizes and times.

use std::borrow::Cow;
use std::io::{IsTerminal, Write};

use tablemill_model::{Error, Kind, Result};

/// Writes a report. No name or value in it can steer a terminal.
pub fn out(text: &str) -> Result<()> {
    write_out(&harmless(text, Colours::Escaped))
}

/// Writes rows in a format for programs: exactly, unless they go to a terminal.
pub fn out_rows(text: &str) -> Result<()> {
    if std::io::stdout().is_terminal() { out(text) } else { write_out(text) }
}

/// A reader that has seen enough, such as `head`, ends the command quietly.
fn write_out(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        std::io::ErrorKind::BrokenPipe => Error::new(Kind::Interrupted, ""),
        _ => error.into(),
    })
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    out_rows(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// Writes a message. If that fails, there is nowhere left to say so.
pub fn err(text: &str) {
    let colours = if console::colors_enabled_stderr() { Colours::Kept } else { Colours::Escaped };
    let _ = std::io::stderr().write_all(harmless(text, colours).as_bytes());
}

#[derive(Clone, Copy, PartialEq)]
enum Colours {
    /// For text that has colours of our own. Names and values in it go through [`printable`] too.
    Kept,
    Escaped,
}

/// Lines of text, with every control character but the line break and the tab spelled out.
fn harmless(text: &str, colours: Colours) -> Cow<'_, str> {
    let steers = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
    if !text.contains(steers) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        if !steers(character) || (colours == Colours::Kept && starts_with_colour(&text[at..])) {
            shown.push(character);
        } else {
            shown.extend(character.escape_default());
        }
    }
    Cow::Owned(shown)
}

/// Whether the text starts with a code that `console` writes for us: reset, bold, dim or a plain colour.
fn starts_with_colour(text: &str) -> bool {
    matches!(text.as_bytes(), [0x1b, b'[', b'0'..=b'2', b'm', ..] | [0x1b, b'[', b'3', b'0'..=b'7', b'm', ..])
}

/// Text from data, with the characters that would steer a terminal spelled out.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown
}

pub fn seconds(seconds: f64) -> String {
    match seconds {
        ..0.9995 => format!("{:.0} ms", seconds * 1000.0),
        ..59.95 => format!("{seconds:.1} s"),
        _ => format!("{} min {} s", seconds.round() as u64 / 60, seconds.round() as u64 % 60),
    }
}

pub fn bytes(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

/// A time in RFC 3339, on the machine's clock.
pub fn local_time(time: &str) -> String {
    let local =
        |time: jiff::Timestamp| jiff::tz::TimeZone::system().to_datetime(time).strftime("%F %T").to_string();
    time.parse().map_or_else(|_| time.to_owned(), local)
}

/// Enough of an id to type.
pub fn short(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}
