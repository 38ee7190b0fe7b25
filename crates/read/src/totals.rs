//! Totals among a table's rows, told from data by their numbers, which are the sums of the rows above.

use crate::footer;
use crate::row::Row;

/// A longer cell is no label.
const LABEL_BYTES: usize = 60;
const SUBTOTALS: [&str; 3] = ["subtotal", "subtotals", "zwischensumme"];
/// Parts of the usual labels, which are quick to search for.
const SIGNS: [&str; 3] = ["otal", "OTAL", "umme"];

#[derive(Default)]
pub(crate) struct Totals {
    all: Sums,
    /// Since the last total.
    group: Sums,
    has_totals: bool,
    has_blank_starts: bool,
    /// The first cell of the last row of data.
    last_start: String,
}

#[derive(Default)]
struct Sums {
    rows: usize,
    columns: Vec<f64>,
}

impl Sums {
    fn add(&mut self, row: &[Option<f64>]) {
        self.rows += 1;
        self.columns.resize(self.columns.len().max(row.len()), 0.0);
        for (sum, amount) in self.columns.iter_mut().zip(row) {
            *sum += amount.unwrap_or_default();
        }
    }

    /// The number of amounts that are their column's sum, to the cent.
    fn matches(&self, row: &[Option<f64>]) -> usize {
        let is_sum = |(amount, sum): &(&Option<f64>, &f64)| {
            amount.is_some_and(|amount| {
                amount != 0.0 && (amount - **sum).abs() <= (amount.abs() * 1e-4).min(0.011)
            })
        };
        row.iter().zip(&self.columns).filter(is_sum).count()
    }
}

impl Totals {
    /// Whether `row` is a total. If not, it is counted as data.
    pub fn take(&mut self, row: &Row, is_last: bool) -> bool {
        let amounts: Vec<Option<f64>> = row.trimmed().map(amount).collect();
        if row.is_sum || self.is_total(row, &amounts, is_last) {
            (self.group, self.has_totals) = (Sums::default(), true);
            return true;
        }
        self.all.add(&amounts);
        self.group.add(&amounts);
        let start = row.trimmed().next().unwrap_or_default();
        self.has_blank_starts |= start.is_empty();
        self.last_start.replace_range(.., start);
        false
    }

    fn is_total(&self, row: &Row, amounts: &[Option<f64>], is_last: bool) -> bool {
        let count = amounts.iter().flatten().count();
        let matches = self.group.matches(amounts).max(self.all.matches(amounts));
        if matches == 0 {
            return false;
        }
        // The label comes before the numbers, though perhaps after the group's own, such as its year.
        let skipped = usize::from(row.trimmed().next() == Some(&self.last_start));
        let mut words = row.trimmed().zip(amounts).skip(skipped).take_while(|(_, amount)| amount.is_none());
        match words.find(|(cell, _)| is_label(cell)) {
            // One row's value may be repeated by chance.
            Some((label, _)) => {
                self.all.rows > 1 || self.has_totals || SUBTOTALS.contains(&&*label.to_lowercase())
            }
            None => {
                is_last
                    && may_lack_label(row)
                    && !self.has_blank_starts
                    && self.all.rows > 1
                    && matches == count
            }
        }
    }
}

/// Whether `row` has only numbers, and nothing where a label would be.
pub(crate) fn may_lack_label(row: &Row) -> bool {
    row.first_filled().is_some_and(|first| first > 0) && row.filled().all(|cell| amount(cell).is_some())
}

/// Such as `Subtotal`, `Total East` or `East Total`.
fn is_label(cell: &str) -> bool {
    let is_word = |word: &str| footer::is_label(word) || SUBTOTALS.contains(&word.to_lowercase().as_str());
    let mut words = cell.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    cell.len() <= LABEL_BYTES && (words.next().is_some_and(is_word) || words.next_back().is_some_and(is_word))
}

/// Whether some rows of delimited text may have a label of a total. It costs nothing for each value.
pub(crate) fn may_be_among(text: &str, delimiter: u8) -> bool {
    let bytes = text.as_bytes();
    let is_edge = |byte: &u8| [delimiter, b'"', b'\n', b'\r'].contains(byte);
    let is_in_label = |at: usize| {
        let before = bytes[..at].iter().rev().take(LABEL_BYTES).take_while(|byte| !is_edge(byte)).count();
        let after = bytes[at..].iter().take(LABEL_BYTES).take_while(|byte| !is_edge(byte)).count();
        text.get(at - before..at + after).is_some_and(is_label)
    };
    SIGNS.iter().any(|sign| memchr::memmem::find_iter(bytes, sign).any(is_in_label))
}

/// A cell's number, closely enough to compare sums. The last point or comma marks decimals, unless three
/// digits follow a comma.
fn amount(cell: &str) -> Option<f64> {
    if let Ok(plain) = cell.parse::<f64>() {
        return plain.is_finite().then_some(plain);
    }
    let inner = cell.trim_matches(|letter: char| !letter.is_alphanumeric());
    if inner.is_empty() || inner.contains(|letter: char| letter.is_alphabetic() || "-/:".contains(letter)) {
        return None;
    }
    let (whole, fraction) = match inner.rfind(['.', ',']) {
        Some(at) if inner.len() - at != 4 || (inner[at..].starts_with('.') && inner.contains(',')) => {
            inner.split_at(at)
        }
        _ => (inner, ""),
    };
    let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
    let size: f64 = format!("{}.{}0", digits(whole), digits(fraction)).parse().ok()?;
    Some(if cell.contains(['-', '−', '(']) { -size } else { size })
}
