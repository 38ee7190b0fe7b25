//! Rows written again as a regular CSV file, or the line at fault.

use std::collections::VecDeque;
use std::io::{BufWriter, Write};

use tablemill_model::text::counted;
use tablemill_model::{Error, Limit, Result};

use crate::header::Header;
use crate::row::{Fault, Origin, Row};
use crate::scan::{Lines, Regular, Spelling};
use crate::totals::Totals;
use crate::{Reader, Table, footer};

pub(crate) struct Tidy<'a> {
    reader: &'a Reader<'a>,
    origin: Origin<'a>,
    header: &'a Header,
    output: BufWriter<fs_err::File>,
    lines: Lines,
    totals: Totals,
}

impl<'a> Tidy<'a> {
    /// The table of the `rows` below `header`.
    pub fn table(
        reader: &'a Reader,
        origin: Origin<'a>,
        header: &'a Header,
        rows: impl Iterator<Item = Result<Row>>,
        spelling: &Spelling,
        limit: &Limit,
    ) -> Result<Table> {
        let path = (reader.scratch)(".csv");
        let output = BufWriter::with_capacity(1 << 16, fs_err::File::create(&path)?);
        let tidy =
            Self { reader, origin, header, output, lines: Lines::default(), totals: Totals::default() };
        let lines = tidy.write_all(rows, limit)?;
        let regular =
            Regular { path, delimiter: b',', is_crlf: false, has_header: false, first_name: None, lines };
        let scan = regular.scan(reader, header.names.len(), limit)?;
        let scan = scan.ok_or_else(|| Error::step("a row is longer than 32 MiB"))?;
        Ok(regular.table(reader, header, scan, spelling))
    }

    fn write_all(mut self, rows: impl Iterator<Item = Result<Row>>, limit: &Limit) -> Result<Lines> {
        let mut last = VecDeque::new();
        // The line of a row that equals the header. It is data if it is the last, since it then heads nothing.
        let mut like_header = None;
        for (count, row) in rows.enumerate() {
            if count % 1024 == 0 {
                limit.check()?;
            }
            let row = row?;
            // A fault is reported at once, though after those of the rows above it.
            let is_faulty = row.fault.is_some();
            if !is_faulty && row.used_width() == 0 {
                continue;
            } else if let Some(line) = like_header {
                let error = Error::step("the row may be the header again, or data");
                return self.origin.fail(line, error.hint(self.reader.settle_rows("repeated_header")));
            }
            if !self.reader.options.all_text && self.header.is_like(&row) {
                let is_header = row.text.starts_with('\u{feff}') || last.iter().any(Row::has_typed_cells);
                match self.reader.options.repeated_header {
                    Some(true) => continue,
                    None if is_header => continue,
                    None if !self.reader.follows_platform() => like_header = Some(row.first_line),
                    _ => {}
                }
            }
            last.push_back(row);
            while (is_faulty || last.len() > footer::MAX_ROWS)
                && let Some(row) = last.pop_front()
            {
                self.write(&row, false)?;
            }
        }
        let last = Vec::from(last);
        let end = footer::start(self.reader, &last, self.header.width()).unwrap_or(last.len());
        for (position, row) in last[..end].iter().enumerate() {
            self.write(row, position + 1 == end)?;
        }
        if let Some(row) = last.get(end).filter(|_| self.reader.options.footer.is_none()) {
            let what = if footer::is_total(row) { "a total" } else { "a note" };
            let error = Error::step(format!("the table seems to end in {what}, not in data"));
            return self.origin.fail(row.first_line, error.hint(self.reader.settle_rows("footer")));
        }
        self.output.flush()?;
        Ok(self.lines)
    }

    fn write(&mut self, row: &Row, is_last: bool) -> Result<()> {
        if let Some(error) = self.fault(row) {
            return self.origin.fail(row.first_line, error);
        } else if footer::is_looked_for(self.reader) && self.totals.take(row, is_last) {
            if self.reader.options.footer == Some(true) {
                return Ok(());
            }
            let error = Error::step("the row seems to be a total of other rows, not data");
            return self.origin.fail(row.first_line, error.hint(self.reader.settle_rows("footer")));
        }
        self.lines.push(row.first_line);
        for (position, (cell, is_quoted)) in row.cells().take(self.header.names.len()).enumerate() {
            let cell = if self.header.is_spaced && !is_quoted { cell.trim_start_matches(' ') } else { cell };
            self.output.write_all(if position > 0 { b"," } else { b"" })?;
            match is_quoted || cell.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\r' | b'\n' | 0xEF)) {
                true => write!(self.output, "\"{}\"", cell.replace('"', "\"\""))?,
                false => self.output.write_all(cell.as_bytes())?,
            }
        }
        Ok(self.output.write_all(b"\n")?)
    }

    fn fault(&self, row: &Row) -> Option<Error> {
        let width = self.header.names.len();
        let miscounted = || {
            let fields = counted(row.width() as u64, "field");
            Error::step(format!("the row has {fields}, and the header has {width}"))
        };
        Some(match row.fault {
            Some(Fault::NotUtf8) => self.reader.not_utf8(),
            Some(Fault::OpenQuote) => Error::step("a quote is never closed")
                .hint("the file may be cut off; a quote inside text is written `\"\"`"),
            Some(Fault::StrayQuote) => Error::step("text follows a closing quote")
                .hint(format!(
                "a quote is left open, or one inside text is not written `\"\"`; if quotes are only text, put {}",
                self.reader.place("quote = \"\"")
            )),
            None if row.width() < width => {
                miscounted().hint("the file may be cut off; an empty field still needs its delimiter")
            }
            None if row.width() > width && row.used_width() > width => {
                let quote = "put quotes around values that hold the delimiter";
                let skip = self.reader.place(&format!("skip = {}", row.first_line - 1));
                let may_be_header = self.reader.options.header.is_none() && !row.typed().any(|typed| typed);
                miscounted().hint(if may_be_header { format!("{quote}; or, if this is the header, put {skip}") } else { quote.to_owned() })
            }
            None => return None,
        })
    }
}
