//! The top of a delimited file: its delimiter, what stands above the header, and the header.

use tablemill_model::{Error, Format, Location, ReadOptions, Result, SourceFile, Type};

use crate::bytes::BYTE_ORDER_MARK;
use crate::{Evidence, MAX_COLUMNS, Reader};

/// The header must end within this many bytes.
pub(crate) const HEAD_BYTES: u64 = 1 << 20;
const SAMPLE_RECORDS: usize = 200;
const DELIMITERS: [u8; 4] = *b",;\t|";

#[derive(Debug, PartialEq)]
pub(crate) struct Layout {
    pub delimiter: u8,
    /// One for each field; empty where the header is blank or absent.
    pub names: Vec<String>,
    /// The number of lines before the first row of data, the header's included.
    pub lines_above: usize,
    /// Whether any of those lines, besides the header, is not blank.
    pub has_title: bool,
    /// Whether a space follows each delimiter, as in `a, b, c`.
    pub is_spaced: bool,
}

struct Record {
    cells: Vec<String>,
    first_line: usize,
    last_line: usize,
    is_spaced: bool,
}

impl Record {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn typed(&self) -> impl Iterator<Item = bool> {
        self.cells.iter().filter(|cell| !cell.is_empty()).map(|cell| {
            let mut evidence = Evidence::Nothing;
            evidence.see_text(cell, &ReadOptions::default());
            evidence.kind() != Type::Text || evidence.doubt().is_some()
        })
    }
}

/// `None` for a file with nothing in it.
pub(crate) fn layout(reader: &Reader, file: &SourceFile, head: &[u8]) -> Result<Option<Layout>> {
    let options = reader.options;
    let whole = (head.len() as u64) < HEAD_BYTES;
    let text = text_of(reader, file, head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head), whole)?;
    // Excel writes and obeys a first line such as `sep=;`.
    let declared =
        text.lines().next().and_then(|line| line.strip_prefix("sep=")).filter(|rest| rest.len() == 1);
    let skip = options.skip.unwrap_or(usize::from(declared.is_some()));
    let given =
        options.delimiter.map(|delimiter| delimiter as u8).or(declared.map(|rest| rest.as_bytes()[0]));
    let usual = if file.format == Format::Tsv { b'\t' } else { b',' };
    let candidates = given.map_or_else(|| DELIMITERS.to_vec(), |given| vec![given]);
    let mut readings = candidates.into_iter().map(|delimiter| {
        let records = records(&text, delimiter, skip, whole);
        let header = if options.skip.is_some() || options.header == Some(false) {
            0
        } else {
            header_position(&records)
        };
        let width = records.get(header).map_or(0, |header| header.cells.len());
        let agreeing = records.iter().skip(header).filter(|record| record.cells.len() == width).count();
        let rank = (width > 1, agreeing, delimiter == b'\t' && usual == b'\t', width, delimiter == usual);
        (rank, delimiter, header, records)
    });
    let Some((_, delimiter, position, records)) = readings.by_ref().max_by_key(|(rank, ..)| *rank) else {
        return Ok(None);
    };
    let Some(header) = records.get(position) else {
        return if whole { Ok(None) } else { Err(Error::step("the first row is longer than 1 MiB")) };
    };
    let at_header = Location::line(&file.shown, header.first_line);
    if header.cells.len() > MAX_COLUMNS {
        return Err(Error::step(format!("there are more than {MAX_COLUMNS} columns")).at(&at_header));
    }
    if options.header == Some(false) {
        let names = vec![String::new(); header.cells.len()];
        return Ok(Some(Layout {
            delimiter,
            names,
            lines_above: header.first_line - 1,
            has_title: false,
            is_spaced: false,
        }));
    }
    if options.header.is_none()
        && (header.typed().all(|typed| typed) || starts_like_data(header, records.get(position + 1)))
    {
        let hint = format!("{}, or `header = true`", reader.settle("header = false"));
        return Err(Error::step("the first row looks like data, not like column names")
            .hint(hint)
            .at(&at_header));
    }
    if let [second, third, ..] = &records[position + 1..]
        && options.skip.is_none()
        && 2 * header.filled() <= second.filled() + 1
        && header.filled() + 1 < second.filled()
        && !second.typed().any(|typed| typed)
        && third.typed().any(|typed| typed)
    {
        let hint = reader.settle(&format!("skip = {}", second.first_line - 1));
        return Err(Error::step("the header seems to have two rows").hint(hint).at(&at_header));
    }
    Ok(Some(Layout {
        delimiter,
        names: header.cells.clone(),
        lines_above: header.last_line,
        has_title: position > 0,
        is_spaced: header.is_spaced,
    }))
}

/// With every line ending as `\n`.
fn text_of(reader: &Reader, file: &SourceFile, head: &[u8], whole: bool) -> Result<String> {
    let text = match std::str::from_utf8(head) {
        _ if head.starts_with(b"PK\x03\x04") => {
            return Err(Error::step("the file is a workbook or a zip file, not text"));
        }
        _ if head.iter().take(64).any(|byte| *byte == 0) => return Err(reader.not_utf8()),
        Err(error) if whole || error.error_len().is_some() => {
            let line = 1 + head[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
            return Err(reader.not_utf8().at(&Location::line(&file.shown, line)));
        }
        _ => String::from_utf8_lossy(head),
    };
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The first records that are not blank, with their cells trimmed.
fn records(text: &str, delimiter: u8, skip: usize, whole: bool) -> Vec<Record> {
    let text = &text[text.split_inclusive('\n').take(skip).map(str::len).sum()..];
    let mut csv = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut records = Vec::new();
    let mut raw = csv::StringRecord::new();
    while records.len() < SAMPLE_RECORDS && csv.read_record(&mut raw).unwrap_or(false) {
        let end = csv.position().byte() as usize;
        let last_line = skip + csv.position().line() as usize - usize::from(text[..end].ends_with('\n'));
        let first_line = last_line.saturating_sub(raw.as_slice().matches('\n').count()).max(1);
        // The parser takes a quote that follows a space for part of the text.
        let unquoted = |cell: &str| cell.strip_prefix('"')?.strip_suffix('"').map(str::to_owned);
        let clean = |cell: &str| {
            unquoted(cell.trim()).filter(|_| cell.starts_with(' ')).unwrap_or_else(|| cell.trim().to_owned())
        };
        let is_spaced = raw.len() > 1 && raw.iter().skip(1).all(|cell| cell.starts_with(' '));
        let record = Record { is_spaced, cells: raw.iter().map(clean).collect(), first_line, last_line };
        if record.filled() > 0 && (whole || end < text.len()) {
            records.push(record);
        }
    }
    records
}

/// Passes over a title: rows of one cell, or narrow rows set off by a blank line, above a row of names.
fn header_position(records: &[Record]) -> usize {
    let widest = records.iter().map(Record::filled).max().unwrap_or_default();
    for (position, record) in records.iter().enumerate().take(20).skip(1) {
        let above = &records[..position];
        let one_cell = above.iter().all(|title| title.filled() == 1 && !title.cells[0].is_empty());
        let set_off = record.first_line > above[position - 1].last_line + 1
            && above.iter().all(|title| title.filled() < record.filled() && title.filled() <= 2);
        let is_names =
            record.filled() > 1 && record.filled() + 1 >= widest && record.typed().next() == Some(false);
        let is_last = position + 1 == records.len();
        let unlike_next = records.get(position + 1).is_some_and(|next| !next.typed().eq(record.typed()));
        let all_text = !record.typed().any(|typed| typed);
        if is_names
            && (one_cell || set_off)
            && (unlike_next || (all_text && (set_off || !is_last || widest > 2)))
        {
            return position;
        }
    }
    0
}

/// Whether a row begins with a number or a date, and is typed just like the row below it.
fn starts_like_data(row: &Record, next: Option<&Record>) -> bool {
    !row.cells[0].is_empty()
        && row.typed().next() == Some(true)
        && next.is_some_and(|next| next.typed().eq(row.typed()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<(char, String, usize)> {
        let file = SourceFile {
            path: "a.csv".into(),
            name: "a.csv".into(),
            shown: "a.csv".into(),
            format: Format::Csv,
        };
        let (table, options) = (tablemill_model::TableName::new("raw.a"), ReadOptions::default());
        let reader = Reader { table: &table, options: &options, scratch: &|_| unreachable!() };
        let layout = layout(&reader, &file, text.as_bytes())?.unwrap();
        Ok((layout.delimiter as char, layout.names.join("/"), layout.lines_above))
    }

    #[test]
    fn finds_the_delimiter_and_the_header() {
        let cases = [
            ("\u{feff}id; price \r\n1;2,5\r\n", (';', "id/price", 1)),
            ("Sales, 2026\n\nid;name;n\n1;a;2\n", (';', "id/name/n", 3)),
            ("Report,,\n,,\nid,name,n\n1,a,2\n", (',', "id/name/n", 3)),
            ("\n\nid\n1\n", (',', "id", 3)),
            ("sep=|\na|b,c\n1|2,3\n", ('|', "a/b,c", 2)),
            (",value\n0,a\n1,b\n", (',', "/value", 1)),
            ("a,b\n1,2,3\n4,5,6\n", (',', "a/b", 1)),
            ("\"two\nlines\",b\n1,2\n", (',', "two\nlines/b", 2)),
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
