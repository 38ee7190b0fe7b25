//! Rows of text in aligned columns.

use console::{Alignment, measure_text_width, pad_str, truncate_str};
use tablemill_model::Sample;

use crate::output::printable;

/// Longer values are cut where people read them.
pub const READABLE_WIDTH: usize = 60;

pub struct Grid {
    header: Vec<String>,
    right: Vec<bool>,
    widths: Vec<usize>,
    rows: Vec<Vec<String>>,
    has_begun: bool,
}

impl Grid {
    /// Each column's name, and whether it holds numbers.
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, bool)>) -> Self {
        let (header, right): (Vec<String>, _) =
            columns.into_iter().map(|(name, right)| (printable(name), right)).unzip();
        Self {
            widths: header.iter().map(|name| measure_text_width(name)).collect(),
            header,
            right,
            rows: Vec::new(),
            has_begun: false,
        }
    }

    pub fn of_sample(sample: &Sample) -> Self {
        let is_number = |at: usize| {
            sample.rows.iter().filter_map(|row| row[at].as_ref()).all(|cell| cell.parse::<f64>().is_ok())
        };
        let mut grid =
            Self::new(sample.columns.iter().enumerate().map(|(at, name)| (name.as_str(), is_number(at))));
        for row in &sample.rows {
            grid.add(row.iter().map(|cell| value(cell.as_deref(), READABLE_WIDTH)));
        }
        grid
    }

    /// The cells are shown as they are; pass data through [`value`] first.
    pub fn add(&mut self, row: impl IntoIterator<Item = String>) {
        let row: Vec<String> = row.into_iter().collect();
        for (width, cell) in self.widths.iter_mut().zip(&row) {
            *width = measure_text_width(cell).max(*width);
        }
        self.rows.push(row);
    }

    /// The rows added since the last call, after the header the first time.
    pub fn take(&mut self, indent: &str) -> String {
        let mut rows = std::mem::take(&mut self.rows);
        if !std::mem::replace(&mut self.has_begun, true) {
            rows.splice(
                ..0,
                [self.header.clone(), self.widths.iter().map(|width| "─".repeat(*width)).collect()],
            );
        }
        let mut text = String::new();
        for row in rows {
            let cells = row.iter().zip(&self.widths).zip(&self.right).map(|((cell, width), right)| {
                pad_str(cell, *width, if *right { Alignment::Right } else { Alignment::Left }, None)
            });
            text += &format!("{indent}{}\n", cells.collect::<Vec<_>>().join("  ").trim_end());
        }
        text
    }
}

/// A value from a table, safe for a terminal and at most `width` wide.
pub fn value(cell: Option<&str>, width: usize) -> String {
    cell.map_or_else(|| "NULL".to_owned(), |cell| truncate_str(&printable(cell), width, "…").into_owned())
}
