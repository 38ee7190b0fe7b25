//! The top of a table: what stands above its header, the header, and a row of units below it.

use tablemill_model::{Column, Error, ReadOptions, Result, Schema, Type};

use crate::row::{Origin, Row};
use crate::scalars::{Scalars, is_marker};
use crate::{MAX_COLUMNS, Reader};

/// The header is looked for in this many rows that are not blank.
pub(crate) const SAMPLE_ROWS: usize = 200;
const MAX_TITLE_ROWS: usize = 20;

#[derive(Debug)]
pub(crate) struct Header {
    /// One for each field; empty where the header is blank or absent.
    pub names: Vec<String>,
    /// The names, with `column3` for a blank one.
    pub columns: Schema,
    /// The last line above the data.
    pub last_line: usize,
    /// The header's line, if a title stands above it.
    below_title: Option<usize>,
    pub is_spaced: bool,
}

impl Header {
    /// `rows` are the first that are not blank, and there is at least one.
    pub fn find(reader: &Reader, origin: Origin, rows: &[Row]) -> Result<Self> {
        let options = reader.options;
        let position = position(options, rows);
        let (row, below) = (&rows[position], &rows[position + 1..]);
        let refuse =
            |message: &str, hint: String| origin.fail(row.first_line, Error::step(message).hint(hint));
        if row.width() > MAX_COLUMNS {
            return origin
                .fail(row.first_line, Error::step(format!("there are more than {MAX_COLUMNS} columns")));
        }
        let is_named = options.header != Some(false);
        let names: Vec<_> = row.trimmed().map(|name| if is_named { name } else { "" }.to_owned()).collect();
        if options.header.is_none()
            && (row.typed().all(|typed| typed) || starts_like_data(row, below.first()))
        {
            let hint = reader.settle_either("header = false", "header = true");
            return refuse("the first row looks like data, not like column names", hint);
        }
        let is_in_doubt = is_named && !options.all_text;
        if let Some(later) = later_header(row, below)
            .or(second_header(row, below))
            .filter(|_| is_in_doubt && options.skip.is_none())
        {
            let message = match later.first_line == below[0].first_line {
                true => "the header seems to have two rows".to_owned(),
                false => {
                    format!("the header seems to be further down, in {} {}", origin.unit(), later.first_line)
                }
            };
            let [lower, upper] = [later, row].map(|row| format!("skip = {}", row.first_line - 1));
            return refuse(&message, reader.settle_either(&lower, &upper));
        }
        let last_line = match (below.first(), options.units) {
            _ if !is_named => row.first_line - 1,
            (Some(units), Some(true)) if !units.typed().any(|typed| typed) => units.last_line,
            (Some(units), None) if is_in_doubt && are_units(units, &below[1..]) => {
                let error = Error::step("the row below the header seems to hold units, not data");
                return origin.fail(units.first_line, error.hint(reader.settle_rows("units")));
            }
            _ => row.last_line,
        };
        let column = |(name, number): (&String, usize)| {
            Column::new(if name.is_empty() { format!("column{number}") } else { name.clone() }, Type::Text)
        };
        let columns = Schema::new(names.iter().zip(1..).map(column).collect());
        let columns = columns.or_else(|error| origin.fail(row.last_line, error))?;
        let below_title = (position > 0).then_some(row.last_line);
        Ok(Self { names, columns, last_line, below_title, is_spaced: is_named && row.is_spaced })
    }

    /// The number of columns, without the nameless ones that pad a spreadsheet's rows.
    pub fn width(&self) -> usize {
        match self.names.iter().filter(|name| !name.is_empty()).count() {
            0 => self.names.len(),
            named => named,
        }
    }

    /// Whether `row` is the header again, as where files were joined. Among rows of only text, it may be data.
    pub fn is_repeated(&self, row: &Row, above: Option<&Row>) -> bool {
        row.trimmed().map(unmarked).eq(&self.names)
            && above.is_some_and(|above| above.typed().any(|typed| typed))
    }

    pub fn note(&self, origin: Origin) -> Option<String> {
        let (file, unit) = (&origin.file.shown, origin.unit());
        Some(format!("`{file}`: passed over the title above the header in {unit} {}", self.below_title?))
    }
}

#[inline]
pub(crate) fn unmarked(cell: &str) -> &str {
    cell.strip_prefix('\u{feff}').unwrap_or(cell)
}

/// Passes over a title: rows of one cell, or narrow rows set off by a blank line, above a row of names.
pub(crate) fn position(options: &ReadOptions, rows: &[Row]) -> usize {
    if options.skip.is_some() || options.header == Some(false) {
        return 0;
    }
    let filled = |row: &Row| row.filled().count();
    let widest = rows.iter().map(filled).max().unwrap_or_default();
    let margin = rows.iter().filter_map(Row::first_filled).min();
    for (position, row) in rows.iter().enumerate().take(MAX_TITLE_ROWS).skip(1) {
        let (above, width) = (&rows[..position], filled(row));
        // Above two columns, one cell on the right is a header that leaves the first column unnamed.
        let one_cell =
            above.iter().all(|title| filled(title) == 1 && (title.first_filled() == margin || width > 2));
        let set_off = row.first_line > above[position - 1].last_line + 1
            && above.iter().all(|title| filled(title) < width && filled(title) <= 2);
        if !(one_cell || set_off) || width < 2 || width + 1 < widest || row.typed().next() != Some(false) {
            continue;
        }
        let unlike_next = rows.get(position + 1).is_some_and(|next| !next.typed().eq(row.typed()));
        // Under a single name, `Lee, Ann` is a value.
        let has_rows = position + 1 < rows.len() && !row.is_spaced;
        if unlike_next || (!row.typed().any(|typed| typed) && (set_off || has_rows || widest > 2)) {
            return position;
        }
    }
    0
}

/// Whether a row begins with a number or a date, and is typed just like the row below it.
fn starts_like_data(row: &Row, next: Option<&Row>) -> bool {
    row.first_filled() == Some(0)
        && row.typed().next() == Some(true)
        && next.is_some_and(|next| next.typed().eq(row.typed()))
}

/// A row of only text, where `first` and all between them leave half of the columns unnamed.
fn later_header<'a>(first: &Row, below: &'a [Row]) -> Option<&'a Row> {
    let mut named = first.filled().count();
    for row in below.iter().take(MAX_TITLE_ROWS) {
        let width = row.filled().count();
        if 2 * named <= width + 1 && named + 1 < width {
            return (!row.typed().any(|typed| typed)).then_some(row);
        }
        named = named.max(width);
    }
    None
}

/// The next row, if it has only text, and names a column of typed values that a group's name in `first` spans.
fn second_header<'a>(first: &Row, below: &'a [Row]) -> Option<&'a Row> {
    let (second, data) = below.split_first().filter(|(second, _)| !second.typed().any(|typed| typed))?;
    let is_typed =
        |column| data.iter().take(2).any(|row| row.trimmed().nth(column).is_some_and(Scalars::is_typed));
    let mut columns = first.trimmed().zip(second.trimmed()).enumerate().skip(first.first_filled()?);
    let is_named_below = |(column, (above, name)): (usize, (&str, &str))| {
        above.is_empty() && !name.is_empty() && !is_marker(name) && is_typed(column)
    };
    columns.any(is_named_below).then_some(second)
}

/// Whether `row` has words above columns of numbers or dates, and is otherwise unlike data.
fn are_units(row: &Row, data: &[Row]) -> bool {
    if data.is_empty() || row.typed().any(|typed| typed) {
        return false;
    }
    // For each column, whether all of its values are typed; `None` if it has none.
    let mut typed = vec![None; row.width()];
    for (cell, position) in data.iter().flat_map(|row| row.trimmed().zip(0..typed.len())).collect::<Vec<_>>()
    {
        if !cell.is_empty() && !is_marker(cell) && typed[position] != Some(false) {
            typed[position] = Some(Scalars::is_typed(cell));
        }
    }
    let words = || row.trimmed().zip(&typed).filter(|(cell, _)| !cell.is_empty() && !is_marker(cell));
    let units = words().filter(|(_, typed)| **typed == Some(true)).count();
    let is_bracketed = |(cell, _): (&str, _)| cell.starts_with(['(', '[']);
    let has_gaps = row.trimmed().any(str::is_empty) && units == words().count();
    units > 0 && (words().all(is_bracketed) || has_gaps || (units > 1 && data.len() > 1))
}
