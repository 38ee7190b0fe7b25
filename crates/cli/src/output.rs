//! The two output streams, and the wording of sizes and times.

use std::io::Write;

use tablemill_model::{Error, Kind, Result};

/// Writes data. A reader that has seen enough, such as `head`, ends the command quietly.
pub fn out(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        std::io::ErrorKind::BrokenPipe => Error::new(Kind::Interrupted, ""),
        _ => error.into(),
    })
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    out(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// Writes a message. If that fails, there is nowhere left to say so.
pub fn err(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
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
