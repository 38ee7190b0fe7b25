//! JSON files: an array of objects, or objects one after another.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeSeed;
use serde_json::error::Category;
use tablemill_duck::sql_type;
use tablemill_model::sql_text::literal;
use tablemill_model::text::{joined, line_at};
use tablemill_model::{Error, Limit, Location, Result, SourceFile, Type};

use crate::bytes::{self, BYTE_ORDER_MARK};
use crate::json_records::{Next, RawRecord, Splitter};
use crate::json_values::{Record, Surveyor};
use crate::json_walk::{Wanted, respell};
use crate::revisit::{Event, Visitor};
use crate::scan::MAX_ROW_BYTES;
use crate::{Columns, MAX_COLUMNS, Reader, Rows, Table, blocks, columns};

pub(crate) struct Records {
    /// The file with its own lines, in UTF-8.
    written: PathBuf,
    is_array: bool,
    /// The file that DuckDB reads.
    path: PathBuf,
    /// In DuckDB's words.
    format: &'static str,
    pub has_columns: bool,
    longest: usize,
    long_fractions: BTreeSet<String>,
}

pub(crate) fn survey(reader: &Reader, limit: &Limit, file: &SourceFile) -> Result<Table> {
    let mut path = reader.decoded(&file.path, limit)?;
    let head = bytes::head(&path, 4096)?;
    if head.contains(&0) {
        return Err(reader.not_utf8());
    }
    let unmarked = head.strip_prefix(BYTE_ORDER_MARK);
    if unmarked.is_some() {
        let mut input = BufReader::new(bytes::open(&path)?);
        input.fill_buf().map_err(bytes::unreadable)?;
        input.consume(BYTE_ORDER_MARK.len());
        path = reader.copy(&mut input, limit)?;
    }
    let is_array = unmarked.unwrap_or(&head).trim_ascii_start().starts_with(b"[");
    let by_lines = if is_array { None } else { survey_lines(reader, limit, &path)? };
    let (format, Surveyor { columns, longest, long_fractions, has_other_case, .. }) = match by_lines {
        Some(surveyor) => ("newline_delimited", surveyor),
        None if is_array => ("array", survey_stream(reader, limit, file, &path, true)?),
        None => ("unstructured", survey_stream(reader, limit, file, &path, false)?),
    };
    let (written, has_columns) = (path.clone(), !columns.is_empty());
    let mut records = Records { written, is_array, path, format, has_columns, longest, long_fractions };
    if has_other_case {
        (records.path, records.format) = (records.respelled(reader, limit, file, &columns)?, "unstructured");
    }
    Ok(Table { columns, rows: Rows::Json(records), ..Table::default() })
}

/// On every core. `None` unless each line is one sound object.
fn survey_lines<'a>(reader: &Reader<'a>, limit: &'a Limit, path: &Path) -> Result<Option<Surveyor<'a>>> {
    let work = |block: &[u8]| {
        let mut surveyor = Surveyor::new(reader.options, limit);
        for line in std::str::from_utf8(block).ok()?.lines().filter(|line| !line.trim_ascii().is_empty()) {
            if line.len() > MAX_ROW_BYTES {
                return None;
            } else if surveyor.see_flat(line).is_none() {
                let mut json = serde_json::Deserializer::from_str(line);
                Record(&mut surveyor).deserialize(&mut json).and_then(|()| json.end()).ok()?;
            }
            surveyor.longest = surveyor.longest.max(line.len());
        }
        Some(surveyor)
    };
    let cut = |bytes: &[u8]| memchr::memrchr(b'\n', bytes).map(|at| at + 1);
    let join = |mut all: Surveyor<'a>, later: Surveyor| {
        all.has_other_case |= later.has_other_case || !all.columns.is_spelled_like(&later.columns);
        all.columns.merge(&later.columns).ok()?;
        all.longest = all.longest.max(later.longest);
        all.long_fractions.extend(later.long_fractions);
        (all.columns.len() <= MAX_COLUMNS).then_some(all)
    };
    let surveyors = blocks::map(bytes::open(path)?, (cut, MAX_ROW_BYTES), limit, work)?;
    Ok(surveyors.and_then(|each| each.into_iter().try_fold(Surveyor::new(reader.options, limit), join)))
}

fn survey_stream<'a>(
    reader: &Reader<'a>,
    limit: &'a Limit,
    file: &SourceFile,
    path: &Path,
    is_array: bool,
) -> Result<Surveyor<'a>> {
    let mut surveyor = Surveyor::new(reader.options, limit);
    let (mut splitter, mut record) = (Splitter::open(path, is_array)?, RawRecord::default());
    let fail = |line: usize, error: Error| Err(error.at(&Location::line(&file.shown, line)));
    loop {
        match splitter.next(&mut record)? {
            Next::Record => {}
            Next::End => return Ok(surveyor),
            Next::CutOff => return fail(splitter.line, cut_off()),
            Next::Expected(what) => {
                return fail(splitter.line, invalid(splitter.column + 1, &format!("expected {what}")));
            }
        }
        let mut json = serde_json::Deserializer::from_slice(record.parsable());
        let outcome = Record(&mut surveyor).deserialize(&mut json);
        limit.check()?;
        if record.is_too_long() && outcome.as_ref().err().is_none_or(serde_json::Error::is_eof) {
            let error = Error::step("a record is longer than 32 MiB")
                .hint("give each row an object of its own, or look for a quote that is never closed");
            return fail(record.line, error);
        }
        let Err(error) = outcome else { continue };
        if let Err(error) = std::str::from_utf8(&record.written)
            && error.error_len().is_some()
        {
            let line = line_at(&String::from_utf8_lossy(&record.written), error.valid_up_to());
            return fail(record.line + line - 1, reader.not_utf8());
        }
        return fail(record.line + error.line().max(1) - 1, malformed(&record, &error));
    }
}

fn malformed(record: &RawRecord, error: &serde_json::Error) -> Error {
    let text = error.to_string();
    let message = text.rsplit_once(" at line ").map_or(&*text, |(message, _)| message);
    match error.classify() {
        Category::Data => Error::step(message),
        Category::Eof | Category::Io => cut_off(),
        Category::Syntax => {
            invalid(error.column() + if error.line() == 1 { record.column } else { 0 }, message)
        }
    }
}

fn cut_off() -> Error {
    Error::step("the file ends in the middle of a value").hint("it may be cut off, or still being written")
}

fn invalid(column: usize, message: &str) -> Error {
    Error::step(format!("invalid JSON at column {column}: {message}"))
        .hint("JSON has no comments, trailing commas or single quotes")
}

/// The survey has ruled out every cause of DuckDB's transform error but one.
pub(crate) fn explained(error: Error) -> Error {
    let Some(rest) = error.message.strip_prefix("JSON transform error in file ") else { return error };
    let first_line = rest.lines().next().unwrap_or_default();
    let found = first_line.split_once("\", ").map_or(first_line, |(_, found)| found);
    Error::step(format!("cannot read the record {found}")).hint("look for a key that one object has twice")
}

impl Records {
    pub fn revisit(&self, paths: &[columns::Path], limit: &Limit, visitor: &mut Visitor) -> Result<()> {
        let (mut splitter, mut record) =
            (Splitter::open(&self.written, self.is_array)?, RawRecord::default());
        let (wanted, mut row) = (Wanted::new(paths), 0);
        while visitor(Event::Row(row)).is_continue()
            && let Next::Record = splitter.next(&mut record)?
            && let Ok(raw) = std::str::from_utf8(record.parsable())
            && wanted.visit(&record, raw, 0, visitor).is_continue()
        {
            limit.check()?;
            row += 1;
        }
        Ok(())
    }

    /// A copy of the file that spells each key as `columns` does.
    fn respelled(
        &self,
        reader: &Reader,
        limit: &Limit,
        file: &SourceFile,
        columns: &Columns,
    ) -> Result<PathBuf> {
        let path = (reader.scratch)(".json");
        let (mut splitter, mut record) =
            (Splitter::open(&self.written, self.is_array)?, RawRecord::default());
        let (mut output, mut line) = (BufWriter::new(fs_err::File::create(&path)?), Vec::new());
        while let Next::Record = splitter.next(&mut record)? {
            limit.check()?;
            let raw = std::str::from_utf8(record.parsable()).map_err(|_| reader.not_utf8())?;
            line.clear();
            respell(&record, raw, columns, &mut line).map_err(|key| {
                Error::step(format!("one record has the key `{key}` in two letter cases"))
                    .hint("rename one; columns match by name, in any letter case")
                    .at(&Location::line(&file.shown, record.line))
            })?;
            line.push(b'\n');
            output.write_all(&line)?;
        }
        output.flush()?;
        Ok(path)
    }

    /// A table expression that gives each of the file's `own` columns in the raw type of its `merged` evidence.
    pub fn relation(&self, own: &Columns, merged: &Columns) -> Result<String> {
        let mut columns = Vec::new();
        for (name, own) in own.iter() {
            let raw = merged.find(name).map_or(own, |(_, merged)| merged).raw_type(own);
            let is_decimal = raw.contains(&|kind| matches!(kind, Type::Decimal { .. }));
            if self.long_fractions.contains(name) && !is_decimal {
                return Err(Error::step(format!(
                    "column `{name}` mixes other values with a fraction too long for a float"
                ))
                .hint("put such numbers in quotes"));
            }
            columns.push(format!("{}: {}", literal(name), literal(&sql_type::name(&raw))));
        }
        Ok(format!(
            "read_json({}, format = '{}', records = true, maximum_object_size = {}, columns = {{{}}})",
            bytes::arguments(&self.path),
            self.format,
            (2 * self.longest).max(1 << 20),
            joined(columns, ", ")
        ))
    }
}
