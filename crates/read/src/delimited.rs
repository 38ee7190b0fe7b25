//! Delimited text: its delimiter, its header, and the quickest way to its rows.

use std::io::BufReader;

use tablemill_model::text::line_at;
use tablemill_model::{Error, Format, Limit, Result, SourceFile};

use crate::bytes::{self, BYTE_ORDER_MARK};
use crate::header::{Header, SAMPLE_ROWS};
use crate::parser::Parser;
use crate::row::{Origin, Row};
use crate::scan::{Lines, Regular, Spelling};
use crate::tidy::Tidy;
use crate::{Reader, Table, footer, title};

/// The header must end within this many bytes.
const HEAD_BYTES: u64 = 1 << 20;
const DELIMITERS: [u8; 4] = *b",;\t|";

pub(crate) fn survey(reader: &Reader, limit: &Limit, file: &SourceFile) -> Result<Table> {
    let origin = Origin { file, sheet: None };
    let path = reader.decoded(&file.path, limit)?;
    let head = bytes::head(&path, HEAD_BYTES)?;
    let Some((delimiter, header)) = layout(reader, origin, &head)? else { return Ok(Table::default()) };
    let spelling = Spelling::Delimited(delimiter);

    if header.last_line <= 1 && !header.is_spaced && reader.options.quote.is_none() {
        let first_break = head.iter().position(|byte| b"\r\n".contains(byte)).map(|at| &head[at..]);
        let is_crlf = first_break.is_some_and(|rest| rest.starts_with(b"\r\n"));
        let first_name = header.names.first().filter(|name| !name.is_empty()).cloned();
        let (has_header, lines) = (header.last_line == 1, Lines::default());
        let regular = Regular { first_name, path: path.clone(), delimiter, is_crlf, has_header, lines };
        if let Some(scan) = regular.scan(reader, header.names.len(), limit)? {
            let last = Parser::new(reader, origin, scan.last_row.as_bytes(), delimiter).next().transpose()?;
            if !scan.may_have_other_rows && !last.is_some_and(|row| footer::may_end_in(reader, &row)) {
                return Ok(regular.table(reader, &header, scan, &spelling));
            }
        }
    }
    let mut rows = Parser::new(reader, origin, BufReader::new(bytes::open(&path)?), delimiter);
    rows.skip_lines(header.last_line)?;
    Tidy::table(reader, origin, &header, rows, &spelling, limit)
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
    for delimiter in given.map_or_else(|| candidates(head), |given| vec![given]) {
        let mut parser = Parser::new(reader, origin, head, delimiter);
        parser.skip_lines(options.skip.unwrap_or(usize::from(declared.is_some())))?;
        let mut rows = Vec::new();
        while rows.len() < SAMPLE_ROWS
            && let Some(row) = parser.next().transpose()?
            && (is_whole || !parser.input.is_empty())
        {
            rows.extend(row.first_filled().map(|_| row));
        }
        let position = title::top(reader, &rows).header;
        let width = rows.get(position).map_or(0, Row::width);
        let agreeing = rows.iter().skip(position).filter(|row| row.width() == width).count();
        let rank = (width > 1, agreeing, delimiter == b'\t' && usual == b'\t', width, delimiter == usual);
        readings.push((rank, delimiter, rows));
    }
    match readings.into_iter().max_by_key(|(rank, ..)| *rank) {
        Some((_, delimiter, rows)) if !rows.is_empty() => {
            Ok(Some((delimiter, Header::find(reader, origin, &rows, Some(delimiter))?)))
        }
        _ if is_whole => Ok(None),
        _ => Err(Error::step("the first row is longer than 1 MiB")),
    }
}

/// A space counts only between names in quotes, as R's `write.table` writes them.
fn candidates(head: &[u8]) -> Vec<u8> {
    let line = head.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    let is_spaced = line.starts_with(b"\"")
        && line.windows(3).any(|bytes| bytes == b"\" \"")
        && !line.iter().any(|byte| DELIMITERS.contains(byte));
    if is_spaced { vec![b' '] } else { DELIMITERS.to_vec() }
}

fn is_web_page(head: &[u8]) -> bool {
    let text = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head).trim_ascii_start();
    let starts_with =
        |tag: &str| text.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes()));
    ["<!doctype ", "<html", "<?xml "].into_iter().any(starts_with)
}

fn require_text(reader: &Reader, origin: Origin, head: &[u8], is_whole: bool) -> Result<()> {
    match std::str::from_utf8(head) {
        _ if head.starts_with(b"PK\x03\x04") => {
            Err(Error::step("the file is a workbook or a zip file, not text")
                .hint("end a workbook's name in `.xlsx`, and a zip file's in `.zip`"))
        }
        _ if is_web_page(head) => Err(Error::step("the file is HTML or XML, not delimited text")
            .hint("it may be the error page of a download that failed")),
        // UTF-16 is valid UTF-8 where it has only Latin letters.
        _ if head.iter().take(4).any(|byte| *byte == 0) => Err(reader.not_utf8()),
        Err(error) if is_whole || error.error_len().is_some() => {
            origin.fail(line_at(&String::from_utf8_lossy(head), error.valid_up_to()), reader.not_utf8())
        }
        _ => Ok(()),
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
        let reader =
            Reader { table: &table, options: &options, scratch: &|_| unreachable!(), restores_index: false };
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
            ("# by shop, version 2\nname,city\nada,leeds\n", (',', "name/city", 2)),
            ("#made by shop, version 2\nname,city\nada,leeds\n", (',', "name/city", 2)),
            ("Exported 2026-01-01, by Ann\nname,n\nada,1\n", (',', "name/n", 2)),
            ("Sales, 2026\nshop,13/01/2026,13/02/2026\nx,1,2\n", (',', "shop/13/01/2026/13/02/2026", 2)),
            ("name, city\nada,leeds\n", (',', "name/city", 1)),
            ("date of birth, n\n2026-01-01,1\n", (',', "date of birth/n", 1)),
            ("# id,n\n1,2\n", (',', "# id/n", 1)),
            ("#id,name\nx,ada\n", (',', "#id/name", 1)),
            ("##a=1,b\n#chrom\tpos\nx\t1\n", ('\t', "#chrom/pos", 2)),
            ("Sales,,\nshop,2026-01-01,2026-02-01\nx,1,2\n", (',', "shop/2026-01-01/2026-02-01", 2)),
            ("Sales\nshop,2025,2026\nx,1,2\n", (',', "shop/2025/2026", 2)),
            ("2026-01-01,2026-02-01\n1,2\n", (',', "2026-01-01/2026-02-01", 1)),
            ("city\tn\nr1\tleeds\t1\nr2\tbath\t2\n", ('\t', "/city/n", 1)),
            ("\"city\" \"n\"\n\"1\" \"leeds\" 1\n", (' ', "/city/n", 1)),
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
        assert!(read("Ann,36\nBo,41\n").unwrap_err().hint.as_ref().unwrap().contains("header = false"));
    }

    #[test]
    fn a_row_that_may_be_a_title_or_the_header_is_not_guessed() {
        for text in [
            "fruit,,\napple,red,big\nplum,blue,small\n",
            "fruit,,\napple,red,\nplum,blue,4\n",
            "# name,city\nada,leeds\n",
            "Sales, 2026\nshop,n\nx,1\n",
            "Sent on Monday, by Ann\nname,city\nada,leeds\n",
        ] {
            assert!(read(text).unwrap_err().hint.as_ref().unwrap().contains("skip = 0"), "{text:?}");
        }
    }
}
