//! JSON files: an array of objects, or objects one after another.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde::de::DeserializeSeed;
use serde_json::value::RawValue;
use tablemill_duck::sql_type;
use tablemill_model::sql_text::literal;
use tablemill_model::text::joined;
use tablemill_model::{Error, Limit, Location, Result, SourceFile, Type};

use crate::bytes::{self, BYTE_ORDER_MARK};
use crate::json_values::{Array, Record, Surveyor};
use crate::scan::MAX_ROW_BYTES;
use crate::{Columns, MAX_COLUMNS, Reader, Rows, blocks};

pub(crate) struct Records {
    path: PathBuf,
    /// In DuckDB's words.
    format: &'static str,
    longest: usize,
    long_fractions: BTreeSet<String>,
}

pub(crate) fn survey(reader: &Reader, limit: &Limit, file: &SourceFile) -> Result<(Columns, Rows)> {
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
    let (format, Surveyor { columns, longest, long_fractions, .. }) = match by_lines {
        Some(surveyor) => ("newline_delimited", surveyor),
        None if is_array => ("array", survey_stream(reader, limit, file, &path, true)?),
        None => ("unstructured", survey_stream(reader, limit, file, &path, false)?),
    };
    Ok((columns, Rows::Json(Records { path, format, longest, long_fractions })))
}

/// On every core. `None` unless each line is one sound object.
fn survey_lines<'a>(reader: &Reader<'a>, limit: &'a Limit, path: &Path) -> Result<Option<Surveyor<'a>>> {
    let work = |block: &[u8]| {
        let mut surveyor = Surveyor::new(reader.options, limit);
        for line in std::str::from_utf8(block).ok()?.lines().filter(|line| !line.trim_ascii().is_empty()) {
            if surveyor.see_flat(line).is_none() {
                let mut json = serde_json::Deserializer::from_str(line);
                Record::<&RawValue>::new(&mut surveyor)
                    .deserialize(&mut json)
                    .and_then(|()| json.end())
                    .ok()?;
            }
            surveyor.longest = surveyor.longest.max(line.len());
        }
        Some(surveyor)
    };
    let cut = |bytes: &[u8]| memchr::memrchr(b'\n', bytes).map(|at| at + 1);
    let join = |mut all: Surveyor<'a>, later: Surveyor| {
        all.columns.is_spelled_like(&later.columns).then(|| all.columns.merge(&later.columns))?.ok()?;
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
    let mut json =
        serde_json::Deserializer::from_reader(BufReader::with_capacity(1 << 16, bytes::open(path)?));
    let mut outcome =
        if is_array { Array(&mut surveyor).deserialize(&mut json).and_then(|()| json.end()) } else { Ok(()) };
    while outcome.is_ok() && json.end().is_err() {
        outcome = Record::<Box<RawValue>>::new(&mut surveyor).deserialize(&mut json);
    }
    limit.check()?;
    outcome.map(|()| surveyor).map_err(|error| malformed(reader, file, &error))
}

fn malformed(reader: &Reader, file: &SourceFile, error: &serde_json::Error) -> Error {
    let text = error.to_string();
    let message = text.rsplit_once(" at line ").map_or(&*text, |(message, _)| message);
    let failure = match error.classify() {
        _ if message.contains("invalid unicode") => reader.not_utf8(),
        serde_json::error::Category::Data => Error::step(message),
        serde_json::error::Category::Eof | serde_json::error::Category::Io => {
            Error::step("the file ends in the middle of a value")
                .hint("it may be cut off, or still being written")
        }
        serde_json::error::Category::Syntax => {
            Error::step(format!("invalid JSON at column {}: {message}", error.column()))
                .hint("JSON has no comments, trailing commas, single quotes or `NaN`")
        }
    };
    failure.at(&Location::line(&file.shown, error.line().max(1)))
}

/// The survey has ruled out every cause of DuckDB's transform error but one.
pub(crate) fn explained(error: Error) -> Error {
    let Some(rest) = error.message.strip_prefix("JSON transform error in file ") else { return error };
    let first_line = rest.lines().next().unwrap_or_default();
    let found = first_line.split_once("\", ").map_or(first_line, |(_, found)| found);
    Error::step(format!("cannot read the record {found}")).hint("look for a key that one object has twice")
}

impl Records {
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
