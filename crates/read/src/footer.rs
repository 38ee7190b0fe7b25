//! What a spreadsheet has below its data: a total, and notes.

use crate::row::Row;
use crate::scalars::Scalars;
use crate::{Reader, totals};

/// A footer has at most this many rows that are not blank.
pub(crate) const MAX_ROWS: usize = 20;

const LABELS: [&str; 14] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "summe",
    "gesamt",
    "gesamtergebnis",
    "totaal",
    "totale",
    "total général",
    "total general",
    "итого",
    "合计",
    "合計",
];

pub(crate) fn is_looked_for(reader: &Reader) -> bool {
    reader.options.footer.unwrap_or(!reader.options.all_text)
}

pub(crate) fn is_label(text: &str) -> bool {
    LABELS.contains(&text.trim_end_matches([' ', ':']).to_lowercase().as_str())
}

/// A formula that sums, or a label and then only numbers.
pub(crate) fn is_total(row: &Row) -> bool {
    if row.is_sum {
        return true;
    }
    let mut cells = row.filled();
    cells.next().is_some_and(is_label)
        && cells.next().is_some_and(Scalars::is_number)
        && cells.all(Scalars::is_number)
}

fn is_note(row: &Row) -> bool {
    row.filled().count() == 1 && row.typed().all(|typed| !typed)
}

/// Whether a file whose last row is `row` needs a closer look.
pub(crate) fn may_end_in(reader: &Reader, row: &Row) -> bool {
    is_looked_for(reader) && row.width() > 1 && (is_total(row) || is_note(row) || totals::may_lack_label(row))
}

/// Where the footer starts among the `last` rows of a table with `width` columns: at a total, or at a note
/// that a blank row sets off.
pub(crate) fn start(reader: &Reader, last: &[Row], width: usize) -> Option<usize> {
    let data = last.iter().rposition(|row| !is_total(row) && !is_note(row))?;
    let starts = |at: &usize| is_total(&last[*at]) || last[*at].first_line > last[at - 1].last_line + 1;
    (data + 1..last.len()).find(starts).filter(|_| width > 1 && is_looked_for(reader))
}
