//! The rows of a delimited file, which DuckDB parses strictly and as text.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use tablemill_duck::Session;
use tablemill_model::sql_text::{identifier, literal};
use tablemill_model::text::{counted, joined};
use tablemill_model::{Column, Error, Kind, Limit, Location, Result, Schema, SourceFile, Type};

use crate::csv_layout::{HEAD_BYTES, Layout, layout};
use crate::{Columns, Evidence, Reader, Rows, bytes};

const MAX_ROW_BYTES: usize = 32 << 20;

pub(crate) fn survey(
    reader: &Reader,
    session: &mut Session,
    file: &SourceFile,
    notes: &mut Vec<String>,
) -> Result<(Columns, Rows)> {
    let path = reader.decoded(&file.path, session.limit())?;
    let Some(layout) = layout(reader, file, &bytes::head(&path, HEAD_BYTES)?)? else {
        return Ok((Columns::default(), Rows::Texts(String::new())));
    };
    let name = |(position, name): (usize, &String)| match name.is_empty() {
        true => Column::new(format!("column{}", position + 1), Type::Text),
        false => Column::new(name, Type::Text),
    };
    let header = Schema::new(layout.names.iter().enumerate().map(name).collect())
        .map_err(|error| error.at(&Location::line(&file.shown, layout.lines_above)))?;
    if layout.has_title {
        notes.push(format!(
            "`{}`: passed over the title above the header in line {}",
            file.shown, layout.lines_above
        ));
    }
    let mut query = rows_query(reader, &path, &layout, &header, (layout.lines_above, 1 << 21));
    let (mut evidence, ends_in_total) = match scan(reader, session, &query, header.len()) {
        Err(error) if error.kind == Kind::Step && session.limit().check().is_ok() => {
            let (tidy, longest) = tidy(reader, file, &path, &layout, session.limit())?;
            query = rows_query(reader, &tidy, &layout, &header, (0, longest + 16));
            scan(reader, session, &query, header.len())?
        }
        outcome => outcome?,
    };
    if ends_in_total {
        notes.push(format!(
            "`{}`: the last row looks like a total, and is read as data; filter it out in a step",
            file.shown
        ));
    }
    if reader.options.decimal.is_none() {
        settle_decimal_mark(&mut evidence, layout.delimiter);
    }
    let mut columns = Columns::default();
    for ((column, written), evidence) in header.iter().zip(&layout.names).zip(evidence) {
        // Spreadsheets pad rows with empty, nameless columns.
        if !written.is_empty() || evidence != Evidence::Nothing || reader.options.header == Some(false) {
            *columns.entry(&column.name) = evidence;
        }
    }
    Ok((columns, Rows::Texts(query)))
}

fn rows_query(
    reader: &Reader,
    path: &Path,
    layout: &Layout,
    header: &Schema,
    (skip, longest): (usize, usize),
) -> String {
    let names = header.names().map(identifier);
    let nulls = joined(reader.options.nulls.iter().map(|null| literal(null)), ", ");
    let value = |name: String| {
        let text =
            if layout.is_spaced { format!("nullif(ltrim(csv.{name}), '')") } else { format!("csv.{name}") };
        if nulls.is_empty() {
            format!("{text} as {name}")
        } else {
            format!("if({text} in ({nulls}), null, {text}) as {name}")
        }
    };
    format!(
        "select {} from read_csv({}, auto_detect = false, header = false, skip = {skip}, delim = {}, quote = '\"', \
         escape = '\"', allow_quoted_nulls = false, max_line_size = {}, columns = {{{}}}) as csv where coalesce({}) is not null",
        joined(names.clone().map(value), ", "),
        bytes::arguments(path),
        literal(&char::from(layout.delimiter).to_string()),
        longest.max(1 << 21),
        joined(header.names().map(|name| format!("{}: 'varchar'", literal(name))), ", "),
        joined(names.map(|name| format!("csv.{name}")), ", "),
    )
}

/// The evidence for each column, and whether the last row starts with the word "total".
fn scan(reader: &Reader, session: &mut Session, query: &str, width: usize) -> Result<(Vec<Evidence>, bool)> {
    let mut ends_in_total = false;
    let mut evidence = vec![Evidence::Nothing; width];
    // Writers that quote every field write a missing number as `""`.
    let mut has_empty_text = vec![false; width];
    session.each_text_batch(query, |batch| {
        if let Some(label) = batch.rows.checked_sub(1).and_then(|last| batch.row(last).flatten().next()) {
            ends_in_total = ["total", "totals", "grand total"]
                .iter()
                .any(|word| label.trim_matches([' ', ':']).eq_ignore_ascii_case(word));
        }
        for ((column, evidence), has_empty_text) in
            batch.columns.iter().zip(&mut evidence).zip(&mut has_empty_text)
        {
            for text in column.iter().flatten() {
                match evidence {
                    Evidence::Scalars(scalars) if scalars.is_text() => break,
                    _ if text.bytes().all(|byte| byte == b' ') => *has_empty_text = true,
                    _ => evidence.see_text(text, reader.options),
                }
            }
        }
        Ok(())
    })?;
    for (evidence, _) in evidence.iter_mut().zip(has_empty_text).filter(|(_, has_empty_text)| *has_empty_text)
    {
        evidence.scalars().into_iter().for_each(|scalars| scalars.see_blank());
    }
    Ok((evidence, ends_in_total))
}

/// One column of `2,5` shows that `1,234` in another is a fraction, and `1.234` a whole number.
fn settle_decimal_mark(evidence: &mut [Evidence], delimiter: u8) {
    let mut columns: Vec<_> = evidence
        .iter_mut()
        .filter(|column| **column != Evidence::Nothing)
        .filter_map(Evidence::scalars)
        .collect();
    if delimiter == b',' {
        return columns.iter_mut().for_each(|column| column.distrust_decimal_comma());
    }
    let proves = |mark| columns.iter().any(|column| column.proven_mark() == Some(mark));
    if proves('.') != proves(',') {
        let mark = if proves('.') { '.' } else { ',' };
        columns.iter_mut().for_each(|column| column.prefer_mark(mark));
    }
}

/// Goes through a file that DuckDB refused. Either names the line at fault, or gives a copy of the rows
/// with one kind of line ending and no blank ones, and the length of the longest.
fn tidy(
    reader: &Reader,
    file: &SourceFile,
    path: &Path,
    layout: &Layout,
    limit: &Limit,
) -> Result<(PathBuf, usize)> {
    let mut input = BufReader::new(bytes::open(path)?);
    let tidy = (reader.scratch)(".csv");
    let mut output = BufWriter::new(fs_err::File::create(&tidy)?);
    let mut row = Row::default();
    let (mut line, mut first_line, mut longest, mut previous) = (1, layout.lines_above + 1, 0, 0);
    let mut finish = |row: Row, first_line: usize| -> Result<()> {
        let whole = row
            .is_whole(reader, layout)
            .map_err(|error| error.at(&Location::line(&file.shown, first_line)))?;
        longest = longest.max(row.bytes.len());
        if whole {
            output.write_all(&row.bytes)?;
            output.write_all(b"\n")?;
        }
        Ok(())
    };
    while let chunk = input.fill_buf().map_err(bytes::unreadable)?
        && !chunk.is_empty()
    {
        limit.check()?;
        for &byte in chunk {
            let ends_line = byte == b'\r' || (byte == b'\n' && previous != b'\r');
            previous = byte;
            if line <= layout.lines_above {
            } else if row.place == Place::Quoted || !b"\r\n".contains(&byte) {
                row.push(byte, layout.delimiter);
            } else if ends_line {
                finish(std::mem::take(&mut row), std::mem::replace(&mut first_line, line + 1))?;
            }
            line += usize::from(ends_line);
        }
        if row.bytes.len() > MAX_ROW_BYTES {
            let error =
                Error::step("a row is longer than 32 MiB").hint("look for a quote that is never closed");
            return Err(error.at(&Location::line(&file.shown, first_line)));
        }
        let length = chunk.len();
        input.consume(length);
    }
    finish(row, first_line)?;
    output.flush()?;
    Ok((tidy, longest))
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    FieldStart,
    Plain,
    Quoted,
    AfterQuote,
}

#[derive(Default)]
struct Row {
    bytes: Vec<u8>,
    place: Place,
    delimiters: usize,
    /// The number of fields up to the last that holds anything.
    filled: usize,
    has_stray_quote: bool,
}

impl Row {
    fn push(&mut self, byte: u8, delimiter: u8) {
        self.bytes.push(byte);
        self.place = match (self.place, byte) {
            (Place::Quoted, b'"') => Place::AfterQuote,
            (Place::Quoted, _) | (Place::FieldStart | Place::AfterQuote, b'"') => Place::Quoted,
            _ if byte == delimiter => {
                self.delimiters += 1;
                Place::FieldStart
            }
            (place @ (Place::FieldStart | Place::AfterQuote), b' ') => place,
            (place, _) => {
                self.has_stray_quote |= place == Place::AfterQuote;
                Place::Plain
            }
        };
        if self.place != Place::FieldStart {
            self.filled = self.delimiters + 1;
        }
    }

    /// False for a blank row.
    fn is_whole(&self, reader: &Reader, layout: &Layout) -> Result<bool> {
        let (fields, width) = (self.delimiters + 1, layout.names.len());
        let miscounted = || {
            Error::step(format!(
                "the row has {}, and the header has {width}",
                counted(fields as u64, "field")
            ))
        };
        match self.filled {
            0 => Ok(false),
            _ if std::str::from_utf8(&self.bytes).is_err() => Err(reader.not_utf8()),
            _ if self.place == Place::Quoted => Err(Error::step("a quote is never closed")
                .hint("the file may be cut off; a quote inside text is written `\"\"`")),
            _ if self.has_stray_quote => Err(Error::step("text follows a closing quote")
                .hint("a quote is left open, or one inside text is not written `\"\"`")),
            filled if filled > width => {
                Err(miscounted().hint("put quotes around values that hold the delimiter"))
            }
            _ if fields < width => {
                Err(miscounted().hint("the file may be cut off; an empty field still needs its delimiter"))
            }
            _ => Ok(true),
        }
    }
}
