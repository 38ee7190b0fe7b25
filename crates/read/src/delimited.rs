//! Delimited text: its delimiter, and its rows however they are quoted and ended.

use std::io::{BufRead, BufReader};

use tablemill_model::text::line_at;
use tablemill_model::{Error, Format, Limit, Result, SourceFile};

use crate::bytes::{self, BYTE_ORDER_MARK};
use crate::header::{Header, SAMPLE_ROWS};
use crate::row::{Fault, Origin, Row};
use crate::scan::{MAX_ROW_BYTES, Regular};
use crate::tidy::Tidy;
use crate::{Columns, Reader, Rows, footer, header};

/// The header must end within this many bytes.
const HEAD_BYTES: u64 = 1 << 20;
const DELIMITERS: [u8; 4] = *b",;\t|";

pub(crate) fn survey(
    reader: &Reader,
    limit: &Limit,
    file: &SourceFile,
    notes: &mut Vec<String>,
) -> Result<(Columns, Rows)> {
    let origin = Origin { file, sheet: None };
    let path = reader.decoded(&file.path, limit)?;
    let head = bytes::head(&path, HEAD_BYTES)?;
    let Some((delimiter, header)) = layout(reader, origin, &head)? else { return Ok(Rows::none()) };
    notes.extend(header.note(origin));

    if header.last_line <= 1 && !header.is_spaced && reader.options.quote.is_none() {
        let first_break = head.iter().position(|byte| b"\r\n".contains(byte)).map(|at| &head[at..]);
        let is_crlf = first_break.is_some_and(|rest| rest.starts_with(b"\r\n"));
        let first_name = header.names.first().filter(|name| !name.is_empty()).cloned();
        let regular =
            Regular { first_name, path: path.clone(), delimiter, is_crlf, has_header: header.last_line == 1 };
        if let Some(scan) = regular.scan(reader, header.names.len(), limit)? {
            let last = Parser::new(reader, origin, scan.last_row.as_bytes(), delimiter).next().transpose()?;
            if !scan.may_repeat_header && !last.is_some_and(|row| footer::may_end_in(reader, &row)) {
                return Ok(regular.table(reader, &header, scan, Some(delimiter)));
            }
        }
    }
    let mut rows = Parser::new(reader, origin, BufReader::new(bytes::open(&path)?), delimiter);
    rows.skip_lines(header.last_line)?;
    Tidy::table(reader, origin, &header, rows, Some(delimiter), limit)
}

/// The delimiter and the header; `None` for a file with nothing in it.
fn layout(reader: &Reader, origin: Origin, head: &[u8]) -> Result<Option<(u8, Header)>> {
    let options = reader.options;
    let is_whole = (head.len() as u64) < HEAD_BYTES;
    require_text(reader, origin, head, is_whole)?;
    // Excel writes and obeys a first line such as `sep=;`.
    let declared = match head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head).strip_prefix(b"sep=") {
        Some([delimiter, b'\r' | b'\n', ..]) => Some(*delimiter),
        _ => None,
    };
    let given = options.delimiter.map(|delimiter| delimiter as u8).or(declared);
    let usual = if origin.file.format == Format::Tsv { b'\t' } else { b',' };
    let mut readings = Vec::new();
    for delimiter in given.map_or_else(|| DELIMITERS.to_vec(), |given| vec![given]) {
        let mut parser = Parser::new(reader, origin, head, delimiter);
        parser.skip_lines(options.skip.unwrap_or(usize::from(declared.is_some())))?;
        let mut rows = Vec::new();
        while rows.len() < SAMPLE_ROWS
            && let Some(row) = parser.next().transpose()?
            && (is_whole || !parser.input.is_empty())
        {
            rows.extend(row.first_filled().map(|_| row));
        }
        let position = header::position(options, &rows);
        let width = rows.get(position).map_or(0, Row::width);
        let agreeing = rows.iter().skip(position).filter(|row| row.width() == width).count();
        let rank = (width > 1, agreeing, delimiter == b'\t' && usual == b'\t', width, delimiter == usual);
        readings.push((rank, delimiter, rows));
    }
    match readings.into_iter().max_by_key(|(rank, ..)| *rank) {
        Some((_, delimiter, rows)) if !rows.is_empty() => {
            Ok(Some((delimiter, Header::find(reader, origin, &rows)?)))
        }
        _ if is_whole => Ok(None),
        _ => Err(Error::step("the first row is longer than 1 MiB")),
    }
}

fn require_text(reader: &Reader, origin: Origin, head: &[u8], is_whole: bool) -> Result<()> {
    match std::str::from_utf8(head) {
        _ if head.starts_with(b"PK\x03\x04") => {
            Err(Error::step("the file is a workbook or a zip file, not text")
                .hint("end a workbook's name in `.xlsx`; unpack a zip file"))
        }
        // UTF-16 is valid UTF-8 where it has only Latin letters.
        _ if head.iter().take(4).any(|byte| *byte == 0) => Err(reader.not_utf8()),
        Err(error) if is_whole || error.error_len().is_some() => {
            origin.fail(line_at(&String::from_utf8_lossy(head), error.valid_up_to()), reader.not_utf8())
        }
        _ => Ok(()),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    FieldStart,
    Plain,
    Quoted,
    AfterQuote,
    /// In spaces that follow a closing quote.
    Padding,
}

/// Takes any line ending, spaces around quotes, and a quote inside a field that does not start with one.
struct Parser<'a, R> {
    origin: Origin<'a>,
    input: R,
    delimiter: u8,
    quote: Option<u8>,
    line: usize,
    previous: Option<u8>,
}

impl<'a, R: BufRead> Parser<'a, R> {
    fn new(reader: &Reader, origin: Origin<'a>, input: R, delimiter: u8) -> Self {
        let quote = reader.options.quote.as_deref().unwrap_or("\"").bytes().next();
        Self { origin, input, delimiter, quote, line: 1, previous: None }
    }

    /// Hands bytes to `take` until it gives false. It is told which ones end a line; the `\n` of `\r\n` does not.
    fn feed(&mut self, mut take: impl FnMut(u8, bool) -> bool) -> Result<()> {
        loop {
            let chunk = self.input.fill_buf().map_err(bytes::unreadable)?;
            let marked = self.previous.is_none() && chunk.starts_with(BYTE_ORDER_MARK);
            let (mut used, mut wants_more) =
                (if marked { BYTE_ORDER_MARK.len() } else { 0 }, !chunk.is_empty());
            while wants_more && let Some(&byte) = chunk.get(used) {
                let ends_line = byte == b'\r' || (byte == b'\n' && self.previous != Some(b'\r'));
                (self.previous, used) = (Some(byte), used + 1);
                self.line += usize::from(ends_line);
                wants_more = take(byte, ends_line);
            }
            self.input.consume(used);
            if !wants_more {
                return Ok(());
            }
        }
    }

    fn skip_lines(&mut self, mut count: usize) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        self.feed(|_, ends_line| {
            count -= usize::from(ends_line);
            count > 0
        })
    }

    fn row(&mut self) -> Result<Option<Row>> {
        let (delimiter, quote, mut text) = (self.delimiter, self.quote, Vec::with_capacity(128));
        let mut row = Row { first_line: self.line, ends: Vec::with_capacity(16), ..Row::default() };
        let (mut place, mut start, mut is_quoted, mut is_ended) = (Place::FieldStart, 0, false, false);
        let mut spaced = 0;
        self.feed(|byte, ends_line| {
            let is_quote = Some(byte) == quote;
            match (place, byte) {
                (Place::Quoted, _) if is_quote => place = Place::AfterQuote,
                (Place::Quoted, _) => text.push(byte),
                (_, b'\r' | b'\n') => is_ended = ends_line,
                _ if byte == delimiter => {
                    row.ends.push((text.len() as u32, is_quoted));
                    (place, start, is_quoted) = (Place::FieldStart, text.len(), false);
                }
                (Place::FieldStart, _) if is_quote => {
                    text.truncate(start);
                    (place, is_quoted) = (Place::Quoted, true);
                }
                (Place::AfterQuote, _) if is_quote => {
                    text.push(byte);
                    place = Place::Quoted;
                }
                (Place::FieldStart, b' ') => {
                    spaced += usize::from(text.len() == start && !row.ends.is_empty());
                    text.push(byte);
                }
                (Place::AfterQuote | Place::Padding, b' ') => place = Place::Padding,
                _ => {
                    row.fault = row.fault.or((is_quoted).then_some(Fault::StrayQuote));
                    text.push(byte);
                    place = Place::Plain;
                }
            }
            !is_ended && text.len() + row.ends.len() <= MAX_ROW_BYTES
        })?;
        if text.len() + row.ends.len() > MAX_ROW_BYTES {
            let error =
                Error::step("a row is longer than 32 MiB").hint("look for a quote that is never closed");
            return self.origin.fail(row.first_line, error);
        } else if !is_ended && text.is_empty() && row.ends.is_empty() && !is_quoted {
            return Ok(None);
        }
        row.is_spaced = spaced > 0 && spaced == row.ends.len();
        row.ends.push((text.len() as u32, is_quoted));
        row.last_line = self.line - usize::from(is_ended);
        row.fault = (place == Place::Quoted).then_some(Fault::OpenQuote).or(row.fault);
        let splits_evenly =
            |text: &String| row.ends.iter().all(|(end, _)| text.is_char_boundary(*end as usize));
        match String::from_utf8(text).ok().filter(splits_evenly) {
            Some(text) => row.text = text,
            None => (row.ends, row.fault) = (Vec::new(), Some(Fault::NotUtf8)),
        }
        Ok(Some(row))
    }
}

impl<R: BufRead> Iterator for Parser<'_, R> {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        self.row().transpose()
    }
}

#[cfg(test)]
mod tests {
    use tablemill_model::{ReadOptions, TableName};

    use super::*;

    fn read(text: &str) -> Result<(char, String, usize)> {
        let file = SourceFile {
            path: "a.csv".into(),
            name: "a.csv".into(),
            shown: "a.csv".into(),
            format: Format::Csv,
        };
        let (table, options) = (TableName::new("raw.a"), ReadOptions::default());
        let reader = Reader { table: &table, options: &options, scratch: &|_| unreachable!() };
        let (delimiter, header) =
            layout(&reader, Origin { file: &file, sheet: None }, text.as_bytes())?.unwrap();
        Ok((delimiter as char, header.names.join("/"), header.last_line))
    }

    #[test]
    fn finds_the_delimiter_and_the_header() {
        let cases = [
            ("\u{feff}id; price \r\n1;2,5\r\n", (';', "id/price", 1)),
            ("Sales, 2026\n\nid;name;n\n1;a;2\n", (';', "id/name/n", 3)),
            ("Report,,\n,,\nid,name,n\n1,a,2\n", (',', "id/name/n", 3)),
            (",Report,\n,id,name\n,1,a\n", (',', "/id/name", 2)),
            ("\n\nid\n1\n", (',', "id", 3)),
            ("sep=|\na|b,c\n1|2,3\n", ('|', "a/b,c", 2)),
            (",value\n0,a\n1,b\n", (',', "/value", 1)),
            ("a,b\n1,2,3\n4,5,6\n", (',', "a/b", 1)),
            ("\"two\nlines\",b\n1,2\n", (',', "two\nlines/b", 2)),
            ("name\nLee, Ann\nWu, Bo\n", ('|', "name", 1)),
        ];
        for (text, (delimiter, names, lines)) in cases {
            assert_eq!(read(text).unwrap(), (delimiter, names.to_owned(), lines), "{text:?}");
        }
    }

    #[test]
    fn a_file_without_names_is_not_given_its_first_row_for_them() {
        assert!(read("1,Ann,2.5\n2,Bo,3.5\n").unwrap_err().hint.as_ref().unwrap().contains("header = false"));
    }
}
