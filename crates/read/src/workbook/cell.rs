//! A cell's value, spelled as a clean CSV file would have it.

use std::fmt::Write;

use calamine::{DataRef, ExcelDateTime, Style};

/// Past this, a float skips whole numbers.
const EXACT: f64 = (1_u64 << 53) as f64;

/// What a cell's number format tells of its value.
#[derive(Clone, Copy, Default)]
pub(super) struct Shown {
    /// The digits of a code, as in `00000`.
    padded_to: usize,
    has_date: bool,
    has_time: bool,
}

impl Shown {
    pub fn of(style: &Style) -> Self {
        let code = style.number_format.as_ref().map_or("", |format| &format.format_code);
        // What is in quotes or brackets is a label, a colour or a locale.
        let letters = code.split(['"', '[', ']']).step_by(2).collect::<String>().to_ascii_lowercase();
        Self {
            padded_to: if code.bytes().all(|byte| byte == b'0') { code.len() } else { 0 },
            has_date: letters.contains(['d', 'y']),
            has_time: letters.contains(['h', 's']),
        }
    }
}

/// Such as `B7`, from a row and a column that count from 0.
pub(super) fn name((row, column): (u32, u32)) -> String {
    let rest = std::iter::successors(Some(column), |column| (column / 26).checked_sub(1));
    let letters: Vec<_> = rest.map(|column| char::from(b'A' + (column % 26) as u8)).collect();
    format!("{}{}", letters.iter().rev().collect::<String>(), u64::from(row) + 1)
}

/// Adds `value` to `text`, with `mark` in fractions.
pub(super) fn spell(text: &mut String, value: &DataRef, shown: Shown, mark: char) -> std::fmt::Result {
    match value {
        DataRef::Empty => Ok(()),
        DataRef::SharedString(value) => text.write_str(value),
        DataRef::String(value) | DataRef::DateTimeIso(value) | DataRef::DurationIso(value) => {
            text.write_str(value)
        }
        DataRef::Bool(value) => write!(text, "{value}"),
        DataRef::Error(error) => write!(text, "{error}"),
        DataRef::Int(value) => write!(text, "{value}"),
        DataRef::Float(value) => number(text, *value, shown, mark),
        DataRef::DateTime(value) => moment(text, value, shown),
    }
}

fn number(text: &mut String, value: f64, shown: Shown, mark: char) -> std::fmt::Result {
    match value.abs() {
        size if size < EXACT && value.fract() == 0.0 => {
            write!(text, "{:01$}", value as i64, if value < 0.0 { 0 } else { shown.padded_to })
        }
        1e-9..EXACT if mark == '.' => write!(text, "{value}"),
        1e-9..EXACT => text.write_str(&value.to_string().replace('.', ",")),
        size => {
            let exponent = if size < 1.0 { "e" } else { "e+" };
            text.write_str(&format!("{value:e}").replace('e', exponent).replace('.', &mark.to_string()))
        }
    }
}

fn moment(text: &mut String, value: &ExcelDateTime, shown: Shown) -> std::fmt::Result {
    let days = value.as_f64();
    let (hours, minutes, seconds, millis) = match value.to_ymd_hms_milli() {
        _ if value.is_duration() || (days < 1.0 && !shown.has_date) => {
            let millis = (days.abs() * 86_400_000.0).round() as u64;
            text.write_str(if days < 0.0 { "-" } else { "" })?;
            (millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60, millis % 1000)
        }
        // Excel shows no date for these either.
        (year, _, day, ..) if days < 0.0 || (year, day) == (1899, 31) || days >= 2_958_466.0 => {
            return write!(text, "{days}");
        }
        (year, month, day, hour, minute, second, milli) => {
            write!(text, "{year:04}-{month:02}-{day:02}")?;
            if !shown.has_time && (hour, minute, second, milli) == (0, 0, 0, 0) {
                return Ok(());
            }
            text.push(' ');
            (hour.into(), minute.into(), second.into(), milli.into())
        }
    };
    write!(text, "{hours:02}:{minutes:02}:{seconds:02}")?;
    if millis > 0 { write!(text, ".{millis:03}") } else { Ok(()) }
}
