//! One row of a delimited file or of a sheet, as text.

use tablemill_model::{Error, Location, Result, SourceFile};

use crate::scalars::Scalars;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    NotUtf8,
    OpenQuote,
    StrayQuote,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Row {
    pub text: String,
    /// Where each cell ends in `text`, and whether it is in quotes.
    pub ends: Vec<(u32, bool)>,
    pub first_line: usize,
    pub last_line: usize,
    /// Whether a space follows each delimiter, as in `a, b, c`.
    pub is_spaced: bool,
    /// Whether a formula in it sums other rows.
    pub is_sum: bool,
    pub fault: Option<Fault>,
}

impl Row {
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// Each cell, and whether it is in quotes.
    pub fn cells(&self) -> impl Iterator<Item = (&str, bool)> {
        self.ends.iter().scan(0, |start, &(end, is_quoted)| {
            Some((&self.text[std::mem::replace(start, end as usize)..end as usize], is_quoted))
        })
    }

    pub fn trimmed(&self) -> impl Iterator<Item = &str> {
        self.cells().map(|(cell, _)| cell.trim())
    }

    /// The cells that show anything.
    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.trimmed().filter(|cell| !cell.is_empty())
    }

    /// The number of cells up to the last that holds a value, if only `""`.
    pub fn used_width(&self) -> usize {
        let used = |(cell, is_quoted): &(&str, bool)| *is_quoted || cell.bytes().any(|byte| byte != b' ');
        self.cells().zip(1..).filter(|(cell, _)| used(cell)).last().map_or(0, |(_, width)| width)
    }

    pub fn first_filled(&self) -> Option<usize> {
        self.trimmed().position(|cell| !cell.is_empty())
    }

    /// For each filled cell, whether it is a number, a date or the like.
    pub fn typed(&self) -> impl Iterator<Item = bool> {
        self.filled().map(Scalars::is_typed)
    }

    pub fn has_typed_cells(&self) -> bool {
        self.filled().any(Scalars::is_typed)
    }
}

/// Where rows come from, for messages.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub file: &'a SourceFile,
    pub sheet: Option<&'a str>,
}

impl Origin<'_> {
    pub fn unit(&self) -> &'static str {
        if self.sheet.is_some() { "row" } else { "line" }
    }

    pub fn place(&self, line: usize, error: Error) -> Error {
        match self.sheet {
            Some(sheet) => {
                error.context(format!("sheet `{sheet}`, row {line}")).at(&Location::file(&self.file.shown))
            }
            None => error.at(&Location::line(&self.file.shown, line)),
        }
    }

    pub fn fail<T>(&self, line: usize, error: Error) -> Result<T> {
        Err(self.place(line, error))
    }
}
