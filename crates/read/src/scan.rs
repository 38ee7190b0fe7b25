//! A regular delimited file: one quick look at each value, and the query in which DuckDB reads it as text.
//!
//! Regular means strictly quoted UTF-8, with one kind of line ending and the same fields in each row. No two
//! parsers differ on such a file. Any other is first made regular by `tidy`.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use tablemill_model::sql_text::{identifier, literal};
use tablemill_model::text::joined;
use tablemill_model::{Limit, Result, Schema};

use crate::header::{Header, unmarked};
use crate::scalars::Scalars;
use crate::{Columns, Evidence, Reader, Rows, Table, blocks, bytes, footer, totals};

pub(crate) const MAX_ROW_BYTES: usize = 32 << 20;

pub(crate) struct Regular {
    pub path: PathBuf,
    pub delimiter: u8,
    pub is_crlf: bool,
    /// Whether the first line is to be passed over.
    pub has_header: bool,
    /// A first field that may be the header again, as where files were joined.
    pub first_name: Option<String>,
    /// Empty, unless the file was written again from another.
    pub lines: Lines,
}

/// The line that each row has in the user's own file.
#[derive(Default)]
pub(crate) struct Lines {
    rows: usize,
    /// Each row that is not on the line after the row before it, and its line.
    jumps: Vec<(usize, usize)>,
}

impl Lines {
    pub fn push(&mut self, line: usize) {
        if self.jumps.last().is_none_or(|(row, known)| known + (self.rows - row) != line) {
            self.jumps.push((self.rows, line));
        }
        self.rows += 1;
    }

    pub fn of_row(&self, row: usize) -> Option<usize> {
        let (first, line) = self.jumps[..self.jumps.partition_point(|(first, _)| *first <= row)].last()?;
        Some(line + (row - first))
    }
}

/// What the user's own file hints of its numbers.
pub(crate) enum Spelling {
    Delimited(u8),
    /// For each column, whether any of its cells is a number.
    Sheet(Vec<bool>),
}

/// A file's rows, as text.
pub(crate) struct Texts {
    pub query: String,
    pub rows: u64,
    pub file: Regular,
    pub columns: Schema,
    pub nulls: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Scan {
    /// `None` for a column of nulls.
    columns: Vec<Option<Scalars>>,
    rows: u64,
    longest: usize,
    has_blank_rows: bool,
    has_quoted_breaks: bool,
    /// Whether a row may be the header again, or a total.
    pub may_have_other_rows: bool,
    pub last_row: String,
}

impl Scan {
    fn then(mut self, later: Scan) -> Scan {
        for (column, later) in self.columns.iter_mut().zip(later.columns) {
            *column = column.zip(later).map(|(column, later)| column.merge(&later)).or(*column).or(later);
        }
        Scan {
            columns: self.columns,
            rows: self.rows + later.rows,
            longest: self.longest.max(later.longest),
            has_blank_rows: self.has_blank_rows || later.has_blank_rows,
            has_quoted_breaks: self.has_quoted_breaks || later.has_quoted_breaks,
            may_have_other_rows: self.may_have_other_rows || later.may_have_other_rows,
            last_row: if later.rows > 0 { later.last_row } else { self.last_row },
        }
    }
}

impl Regular {
    /// `None` if the file is not regular after all.
    pub fn scan(&self, reader: &Reader, width: usize, limit: &Limit) -> Result<Option<Scan>> {
        let mut input = BufReader::new(bytes::open(&self.path)?);
        let mut first = Vec::new();
        let start = input.fill_buf().map_err(bytes::unreadable)?;
        let is_marked = start.starts_with(bytes::BYTE_ORDER_MARK);
        if self.has_header {
            let mut line = std::io::Read::take(&mut input, MAX_ROW_BYTES as u64);
            line.read_until(b'\n', &mut first).map_err(bytes::unreadable)?;
        }
        let header = std::str::from_utf8(first.strip_prefix(bytes::BYTE_ORDER_MARK).unwrap_or(&first));
        let is_regular = header.is_ok_and(|line| self.scan_block(line, width, reader).is_some());
        if !is_regular || (is_marked && !self.has_header) {
            return Ok(None);
        }
        let work = |block: &[u8]| self.scan_block(std::str::from_utf8(block).ok()?, width, reader);
        let scans = blocks::map(input, (last_row_end, MAX_ROW_BYTES), limit, work)?;
        let empty = Scan { columns: vec![None; width], ..Scan::default() };
        Ok(scans.map(|scans| scans.into_iter().fold(empty, Scan::then)))
    }

    fn scan_block(&self, text: &str, width: usize, reader: &Reader) -> Option<Scan> {
        let options = reader.options;
        let (bytes, ending) = (text.as_bytes(), if self.is_crlf { &b"\r\n"[..] } else { b"\n" });
        let mut scan = Scan { columns: vec![None; width], ..Scan::default() };
        let (mut at, mut last_row) = (0, 0..0);
        while at < bytes.len() {
            let (start, mut is_filled, mut has_spaces) = (at, false, false);
            if bytes[at] == ending[0] && bytes[at..].starts_with(ending) {
                (at, scan.has_blank_rows) = (at + ending.len(), true);
                continue;
            }
            for (position, column) in scan.columns.iter_mut().enumerate() {
                if position > 0 {
                    at = (bytes.get(at) == Some(&self.delimiter)).then_some(at + 1)?;
                }
                let is_quoted = bytes.get(at) == Some(&b'"');
                let end = if is_quoted {
                    closing_quote(bytes, at + 1)?
                } else {
                    bytes::find_any(bytes, at, [self.delimiter, b'"', b'\n', b'\r'])
                };
                let cell = &text[at + usize::from(is_quoted)..end];
                at = end + usize::from(is_quoted);
                if is_quoted {
                    scan.has_quoted_breaks |= memchr::memchr2(b'\n', b'\r', cell.as_bytes()).is_some();
                } else if cell.is_empty() {
                    continue;
                }
                scan.may_have_other_rows |=
                    position == 0 && self.first_name.as_deref() == Some(unmarked(cell));
                // Writers that quote every field write a missing number as `""`.
                let is_blank = cell.bytes().all(|byte| byte == b' ');
                *(if is_blank && !is_quoted { &mut has_spaces } else { &mut is_filled }) = true;
                if !options.nulls.iter().any(|null| null == cell) {
                    let column = column.get_or_insert_with(Scalars::open);
                    if is_blank { column.see_blank() } else { column.see_cell(cell, options) }
                }
            }
            if (has_spaces && !is_filled) || at - start > MAX_ROW_BYTES {
                return None;
            } else if at < bytes.len() {
                at = (ending.iter().zip(at..).all(|(byte, at)| bytes.get(at) == Some(byte)))
                    .then_some(at + ending.len())?;
            }
            scan.longest = scan.longest.max(at - start);
            scan.has_blank_rows |= !is_filled;
            if is_filled {
                (scan.rows, last_row) = (scan.rows + 1, start..at);
            }
        }
        scan.may_have_other_rows |=
            footer::is_looked_for(reader) && totals::may_be_among(text, self.delimiter);
        Some(Scan { last_row: text[last_row].to_owned(), ..scan })
    }

    pub fn table(self, reader: &Reader, header: &Header, mut scan: Scan, spelling: &Spelling) -> Table {
        let delimiter = if let Spelling::Delimited(delimiter) = spelling { Some(*delimiter) } else { None };
        if reader.options.decimal.is_none() {
            Scalars::settle_decimal_mark(&mut scan.columns, delimiter);
            if let Spelling::Sheet(has_numbers) = spelling {
                for (column, has_numbers) in scan.columns.iter_mut().zip(has_numbers) {
                    if let Some(column) = column {
                        column.see_cell_types(*has_numbers);
                    }
                }
            }
        }
        let mut columns = Columns::default();
        for ((column, written), scalars) in header.columns.iter().zip(&header.names).zip(&scan.columns) {
            // Spreadsheets pad rows with empty, nameless columns.
            let has_values = scalars.is_some_and(|scalars| !scalars.is_open());
            if !written.is_empty() || has_values || reader.options.header == Some(false) {
                *columns.entry(&column.name) = scalars.map_or(Evidence::Nothing, Evidence::Scalars);
            }
        }
        let (query, nulls) = (self.query(reader, header, &scan), reader.options.nulls.clone());
        let texts = Texts { query, rows: scan.rows, file: self, columns: header.columns.clone(), nulls };
        Table { columns, rows: Rows::Texts(texts), warnings: header.warnings.clone(), delimiter, sheet: None }
    }

    fn query(&self, reader: &Reader, header: &Header, scan: &Scan) -> String {
        let names = header.columns.names().map(identifier);
        let nulls = joined(reader.options.nulls.iter().map(|null| literal(null)), ", ");
        let value = |name: String| match nulls.is_empty() {
            true => format!("csv.{name}"),
            false => format!("if(csv.{name} in ({nulls}), null, csv.{name}) as {name}"),
        };
        let any_value =
            format!("coalesce({})", joined(names.clone().map(|name| format!("csv.{name}")), ", "));
        // To read in parallel DuckDB must guess where a row starts, and a line break in quotes can mislead it.
        format!(
            "select {} from read_csv({}, auto_detect = false, header = false, skip = {}, delim = {}, quote = '\"', \
             escape = '\"', new_line = '{}', allow_quoted_nulls = false, max_line_size = {}, parallel = {}, \
             columns = {{{}}}) as csv where {} is not null",
            joined(names.map(value), ", "),
            bytes::arguments(&self.path),
            u8::from(self.has_header),
            literal(&char::from(self.delimiter).to_string()),
            if self.is_crlf { r"\r\n" } else { r"\n" },
            (scan.longest + 16).max(1 << 21),
            !scan.has_quoted_breaks,
            joined(header.columns.names().map(|name| format!("{}: 'varchar'", literal(name))), ", "),
            if scan.has_blank_rows { &any_value } else { "true" },
        )
    }
}

/// The position of the quote that ends the text which starts at `at`.
fn closing_quote(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr(b'"', &bytes[at..])?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// After the last line break that is not in quotes.
fn last_row_end(bytes: &[u8]) -> Option<usize> {
    let mut quotes = memchr::memchr_iter(b'"', bytes).count();
    let ends_row = |at: &usize| {
        quotes -= usize::from(bytes[*at] == b'"');
        bytes[*at] == b'\n' && quotes.is_multiple_of(2)
    };
    memchr::memrchr2_iter(b'"', b'\n', bytes).find(ends_row).map(|at| at + 1)
}
