//! Rows written again as a regular CSV file, or the line at fault.

use std::collections::VecDeque;
use std::io::{BufWriter, Write};

use tablemill_model::text::counted;
use tablemill_model::{Error, Limit, Result};

use crate::header::Header;
use crate::row::{Fault, Origin, Row};
use crate::scan::Regular;
use crate::{Columns, Reader, Rows, footer};

pub(crate) struct Tidy<'a> {
    reader: &'a Reader<'a>,
    origin: Origin<'a>,
    header: &'a Header,
    output: BufWriter<fs_err::File>,
}

impl<'a> Tidy<'a> {
    /// The table of the `rows` below `header`. `delimiter` is the one that they had, if any.
    pub fn table(
        reader: &'a Reader,
        origin: Origin<'a>,
        header: &'a Header,
        rows: impl Iterator<Item = Result<Row>>,
        delimiter: Option<u8>,
        limit: &Limit,
    ) -> Result<(Columns, Rows)> {
        let path = (reader.scratch)(".csv");
        let output = BufWriter::with_capacity(1 << 16, fs_err::File::create(&path)?);
        Self { reader, origin, header, output }.write_all(rows, limit)?;
        let regular = Regular { path, delimiter: b',', is_crlf: false, has_header: false, first_name: None };
        let scan = regular.scan(reader, header.names.len(), limit)?;
        let scan = scan.ok_or_else(|| Error::step("a row is longer than 32 MiB"))?;
        Ok(regular.table(reader, header, scan, delimiter))
    }

    fn write_all(mut self, rows: impl Iterator<Item = Result<Row>>, limit: &Limit) -> Result<()> {
        let mut last = VecDeque::new();
        for (count, row) in rows.enumerate() {
            if count % 1024 == 0 {
                limit.check()?;
            }
            let row = row?;
            // A fault is reported at once, though after those of the rows above it.
            let is_faulty = row.fault.is_some();
            let is_header = !self.reader.options.all_text && self.header.is_repeated(&row, last.back());
            last.extend((is_faulty || (row.used_width() > 0 && !is_header)).then_some(row));
            while (is_faulty || last.len() > footer::MAX_ROWS)
                && let Some(row) = last.pop_front()
            {
                self.write(&row)?;
            }
        }
        let last = Vec::from(last);
        let end = footer::start(self.reader, &last, self.header.width()).unwrap_or(last.len());
        last[..end].iter().try_for_each(|row| self.write(row))?;
        if let Some(row) = last.get(end).filter(|_| self.reader.options.footer.is_none()) {
            let what = if footer::is_total(row) { "a total" } else { "a note" };
            let error = Error::step(format!("the table seems to end in {what}, not in data"));
            return self.origin.fail(row.first_line, error.hint(self.reader.settle_rows("footer")));
        }
        Ok(self.output.flush()?)
    }

    fn write(&mut self, row: &Row) -> Result<()> {
        if let Some(error) = self.fault(row) {
            return self.origin.fail(row.first_line, error);
        }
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
