//! A table's header: its names, and the rows around it that are no data.

use std::collections::{HashMap, HashSet};

use tablemill_model::{Column, Error, Result, Schema, Type};

use crate::row::{Origin, Row};
use crate::scalars::{Scalars, is_marker};
use crate::title::{self, Below, MAX_TITLE_ROWS, Top};
use crate::{MAX_COLUMNS, Reader};

/// The header is looked for in this many rows that are not blank.
pub(crate) const SAMPLE_ROWS: usize = 200;
const MAX_WARNINGS: usize = 10;

#[derive(Debug)]
pub(crate) struct Header {
    /// One for each field; empty where the header is blank or absent.
    pub names: Vec<String>,
    /// The names, with `column3` for a blank one and `city_1` for a second `city`.
    pub columns: Schema,
    /// The last line above the data.
    pub last_line: usize,
    pub warnings: Vec<Error>,
    pub is_spaced: bool,
}

impl Header {
    /// `rows` are the first that are not blank, and there is at least one.
    pub fn find(reader: &Reader, origin: Origin, rows: &[Row], delimiter: Option<u8>) -> Result<Self> {
        let options = reader.options;
        let Top { header: position, rival } = title::top(reader, rows);
        let (row, below) = (&rows[position], &rows[position + 1..]);
        let refuse =
            |message: &str, hint: String| origin.fail(row.first_line, Error::step(message).hint(hint));
        if row.width() > MAX_COLUMNS {
            return origin
                .fail(row.first_line, Error::step(format!("there are more than {MAX_COLUMNS} columns")));
        }
        let is_named = options.header != Some(false);
        let mut names: Vec<_> =
            row.trimmed().map(|name| if is_named { name } else { "" }.to_owned()).collect();
        if let Some(rival) = rival.filter(|_| !reader.follows_platform()).map(|rival| &rows[rival]) {
            let [title, header] = [row, rival].map(|row| format!("skip = {}", row.first_line - 1));
            let error = Error::step("this row may be a title or the header").hint(format!(
                "if it is a title, put {}; if it is the header, `{header}`",
                reader.place(&title)
            ));
            return origin.fail(rival.first_line, error);
        }
        let mut warnings = Vec::new();
        let mut warn = |message: String| warnings.push(origin.place(row.last_line, Error::step(message)));
        if position > 0 {
            warn("passed over the title above this header".to_owned());
        }
        let has_row_names = is_named && !reader.follows_platform() && has_row_names(row, below, delimiter);
        if has_row_names {
            warn("each row has one field more than the header, so the first is read as `column1`".to_owned());
            names.insert(0, String::new());
        } else if options.header.is_none() && looks_like_data(reader, row, below) {
            let hint = reader.settle_either("header = false", "header = true");
            return refuse("the first row looks like data, not like column names", hint);
        }
        let is_in_doubt = is_named && !options.all_text && !has_row_names;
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
        let mut columns = Vec::new();
        for (name, written) in distinct(&names).into_iter().zip(&names) {
            if !written.is_empty() && name != *written {
                warn(format!("the name `{written}` is repeated, so this column is read as `{name}`"));
            }
            columns.push(Column::new(name, Type::Text));
        }
        let columns = Schema::new(columns).or_else(|error| origin.fail(row.last_line, error))?;
        warnings.truncate(MAX_WARNINGS);
        Ok(Self { names, columns, last_line, warnings, is_spaced: is_named && row.is_spaced })
    }

    /// The number of columns, without the nameless ones that pad a spreadsheet's rows.
    pub fn width(&self) -> usize {
        match self.names.iter().filter(|name| !name.is_empty()).count() {
            0 => self.names.len(),
            named => named,
        }
    }

    pub fn is_like(&self, row: &Row) -> bool {
        row.width() == self.names.len()
            && row.trimmed().zip(&self.names).all(|(cell, name)| unmarked(cell).eq_ignore_ascii_case(name))
    }
}

/// A name for each column. Those that the file gives once are kept.
fn distinct(names: &[String]) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().map(|name| name.to_ascii_lowercase()).collect();
    let mut repeats: HashMap<String, usize> = HashMap::new();
    let mut distinct = Vec::new();
    for (name, number) in names.iter().zip(1..) {
        let stem = if name.is_empty() { format!("column{number}") } else { name.clone() };
        if !name.is_empty() && !repeats.contains_key(&stem.to_ascii_lowercase()) {
            repeats.insert(stem.to_ascii_lowercase(), 0);
            distinct.push(stem);
            continue;
        }
        let mut candidate = stem.clone();
        while !taken.insert(candidate.to_ascii_lowercase()) {
            let count = repeats.entry(stem.to_ascii_lowercase()).or_default();
            *count += 1;
            candidate = format!("{stem}_{count}");
        }
        distinct.push(candidate);
    }
    distinct
}

/// Whether each row starts with its own name, for which the header has no field, as R's `write.table` has it.
fn has_row_names(header: &Row, below: &[Row], delimiter: Option<u8>) -> bool {
    let Some(first) = below.first() else { return false };
    let is_quoted = |row: &Row| row.ends.first().is_some_and(|(_, is_quoted)| *is_quoted);
    let mut names = HashSet::new();
    // Between commas, one field too many is more often a comma in a value.
    (delimiter == Some(b'\t') || (is_quoted(header) && below.iter().all(is_quoted)))
        && header.filled().count() == header.width()
        && below.iter().all(|row| row.width() == header.width() + 1 && names.insert(row.trimmed().next()))
        && below.iter().any(|row| row.used_width() > header.width())
        && !Below::of(first, &below[1..]).shows_names(first)
}

fn looks_like_data(reader: &Reader, row: &Row, below: &[Row]) -> bool {
    if !row.has_typed_cells() {
        return false;
    }
    let columns = Below::of(row, below);
    if columns.shows_headings(row) {
        return false;
    }
    let is_like_rest = !reader.follows_platform() && columns.shows_data(row) && !columns.shows_names(row);
    is_like_rest || row.typed().all(|typed| typed) || starts_like_data(row, below.first())
}

#[inline]
pub(crate) fn unmarked(cell: &str) -> &str {
    cell.strip_prefix('\u{feff}').unwrap_or(cell)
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
