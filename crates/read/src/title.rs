//! Which row is the header: the comments and the title above it, and what tells names from data.

use crate::Reader;
use crate::row::Row;
use crate::scalars::{Scalars, is_marker};

pub(crate) const MAX_TITLE_ROWS: usize = 20;
/// A column's kind is judged by this many rows.
const JUDGED_ROWS: usize = 10;

/// Positions among a table's first rows that are not blank.
#[derive(Clone, Copy, Default)]
pub(crate) struct Top {
    pub header: usize,
    /// A row above it that may just as well be the header.
    pub rival: Option<usize>,
}

pub(crate) fn top(reader: &Reader, rows: &[Row]) -> Top {
    if reader.options.skip.is_some() || reader.options.header == Some(false) {
        return Top::default();
    }
    let comments = if reader.follows_platform() { Top::default() } else { below_comments(rows) };
    let rest = &rows[comments.header..];
    let sentence = if reader.follows_platform() { None } else { below_sentence(rest) };
    let title = sentence.unwrap_or_else(|| below_title(rest));
    let rival = comments.rival.or(title.rival.map(|rival| comments.header + rival));
    Top { header: comments.header + title.header, rival }
}

/// Passes over rows that start with `#`. The last of them may be the header, as NumPy writes it.
fn below_comments(rows: &[Row]) -> Top {
    let Some(first) = rows.iter().find(|row| !row.text.starts_with('#')) else { return Top::default() };
    let is_comment = |row: &&Row| {
        let start = row.cells().next().unwrap_or_default().0;
        let is_marked = start.starts_with("# ") || start.starts_with("##");
        is_marked || (start.starts_with('#') && (row.width() != first.width() || row.filled().count() == 1))
    };
    let count = rows.iter().take_while(is_comment).count();
    let (Some(last), Some(next)) = (rows[..count].last(), rows.get(count)) else { return Top::default() };
    let below = Below::of(next, &rows[count + 1..]);
    let may_be_header = last.width() == next.width() && last.filled().count() >= next.filled().count();
    if !may_be_header || next.text.starts_with('#') || below.shows_names(next) {
        Top { header: count, rival: None }
    } else if next.has_typed_cells() {
        Top { header: count - 1, rival: None }
    } else if last.width() == 1 || (last.is_spaced && !next.is_spaced) {
        Top { header: count, rival: None }
    } else {
        Top { header: count, rival: Some(count - 1) }
    }
}

/// Passes over a title that has the delimiter in it, such as `Exported on Monday, by Ann`. Unlike a header, it has
/// a space after each delimiter where the next row has none.
fn below_sentence(rows: &[Row]) -> Option<Top> {
    let [first, next, rest @ ..] = rows else { return None };
    if !first.is_spaced || next.is_spaced || next.filled().count() < 2 {
        return None;
    }
    let (below, is_text) = (Below::of(next, rest), !next.has_typed_cells());
    let has_names = below.shows_headings(next) || (is_text && below.shows_names(next));
    let is_worded = is_worded_like_title(first);
    let is_comment = is_text && ["#", "//", "--"].iter().any(|mark| first.text.starts_with(mark));
    if (has_names && (is_worded || first.width() < next.width())) || (is_comment && is_worded) {
        Some(Top { header: 1, rival: None })
    } else {
        (is_text && (has_names || is_worded)).then_some(Top { header: 1, rival: Some(0) })
    }
}

/// Passes over a title: rows of one cell, or narrow rows set off by a blank line, above a row of names.
fn below_title(rows: &[Row]) -> Top {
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
        if !(one_cell || set_off) || width < 2 || width + 1 < widest {
            continue;
        }
        let found = Top { header: position, rival: None };
        let starts_with_text = row.typed().next() == Some(false);
        let below = Below::of(row, &rows[position + 1..]);
        if below.shows_headings(row) || (starts_with_text && below.shows_names(row)) {
            return found;
        }
        let is_padded = above[position - 1].width() >= row.width();
        let is_title = set_off || above.iter().any(is_worded_like_title);
        if row.has_typed_cells() {
            if starts_with_text && is_padded && is_title {
                return found;
            }
            continue;
        }
        // Under a single name, `Lee, Ann` is a value.
        let has_rows = position + 1 < rows.len() && !row.is_spaced;
        if set_off || has_rows || widest > 2 {
            // `fruit,,` above rows of text may be a header that names one column.
            return Top { header: position, rival: (is_padded && !is_title).then_some(position - 1) };
        }
    }
    Top::default()
}

fn is_worded_like_title(row: &Row) -> bool {
    let text = row.filled().next().unwrap_or_default();
    let words = text.split_whitespace().count();
    words > 2 || text.ends_with(':') || (words == 2 && text.contains(|letter: char| letter.is_ascii_digit()))
}

/// What each column holds below some row.
pub(crate) struct Below(Vec<Kinds>);

#[derive(Clone, Copy, Default)]
struct Kinds {
    values: usize,
    typed: usize,
    moments: usize,
    years: usize,
}

impl Kinds {
    fn is_typed(&self) -> bool {
        2 * self.typed > self.values
    }
}

fn year(cell: &str) -> Option<u32> {
    cell.parse().ok().filter(|year| (1800..=2200).contains(year))
}

fn is_value(cell: &str) -> bool {
    !cell.is_empty() && !is_marker(cell)
}

impl Below {
    pub fn of(row: &Row, below: &[Row]) -> Self {
        let mut columns = vec![Kinds::default(); row.width()];
        for row in below.iter().take(JUDGED_ROWS) {
            for (cell, kinds) in row.trimmed().zip(&mut columns).filter(|(cell, _)| is_value(cell)) {
                kinds.values += 1;
                kinds.typed += usize::from(Scalars::is_typed(cell));
                kinds.moments += usize::from(Scalars::is_moment(cell));
                kinds.years += usize::from(year(cell).is_some());
            }
        }
        Self(columns)
    }

    /// Whether `row` has a word above a column of numbers or dates.
    pub fn shows_names(&self, row: &Row) -> bool {
        row.trimmed()
            .zip(&self.0)
            .any(|(cell, kinds)| kinds.is_typed() && is_value(cell) && !Scalars::is_typed(cell))
    }

    /// Whether `row` has a number or a date above a column of such.
    pub fn shows_data(&self, row: &Row) -> bool {
        row.trimmed().zip(&self.0).any(|(cell, kinds)| kinds.is_typed() && Scalars::is_typed(cell))
    }

    /// Whether the typed cells of `row` name their columns: dates, or years in order, above other values.
    pub fn shows_headings(&self, row: &Row) -> bool {
        let typed: Vec<_> = row.trimmed().zip(&self.0).filter(|(cell, _)| Scalars::is_typed(cell)).collect();
        if typed.iter().all(|(_, kinds)| kinds.values == 0) {
            return false;
        } else if typed.iter().all(|(cell, kinds)| Scalars::is_moment(cell) && kinds.moments == 0) {
            return true;
        }
        let years: Option<Vec<u32>> = typed.iter().map(|(cell, _)| year(cell)).collect();
        let is_in_order =
            |years: Vec<u32>| years.is_sorted_by(|a, b| a < b) || years.is_sorted_by(|a, b| a > b);
        typed.len() > 1
            && years.is_some_and(is_in_order)
            && typed.iter().any(|(_, kinds)| kinds.years < kinds.values)
    }
}
