//! JSON files: an array of objects, or objects one after another.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use serde::Deserializer as _;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use tablemill_duck::sql_type;
use tablemill_model::sql_text::literal;
use tablemill_model::text::joined;
use tablemill_model::{Error, Limit, Location, ReadOptions, Result, SourceFile, Type};

use crate::bytes::{self, BYTE_ORDER_MARK};
use crate::number::Numbers;
use crate::scalars::Scalars;
use crate::{Columns, Evidence, MAX_COLUMNS, Reader, Rows};

const MAX_DEPTH: usize = 32;
/// An object with more distinct keys than this is a dictionary, and stays JSON.
const MAX_FIELDS: usize = 500;

pub(crate) struct Records {
    path: PathBuf,
    is_array: bool,
    longest: usize,
    /// The columns with a fraction longer than a float, which DuckDB rounds unless it reads a decimal.
    long_fractions: BTreeSet<String>,
}

pub(crate) fn survey(reader: &Reader, limit: &Limit, file: &SourceFile) -> Result<(Columns, Rows)> {
    let mut path = reader.decoded(&file.path, limit)?;
    let head = bytes::head(&path, 4096)?;
    if head.contains(&0) {
        return Err(reader.not_utf8());
    }
    let mut input = BufReader::with_capacity(1 << 16, bytes::open(&path)?);
    let marked = head.starts_with(BYTE_ORDER_MARK);
    if marked {
        input.fill_buf().map_err(bytes::unreadable)?;
        input.consume(BYTE_ORDER_MARK.len());
        path = reader.copy(&mut input, limit)?;
        input = BufReader::new(bytes::open(&path)?);
    }
    let is_array =
        head[if marked { BYTE_ORDER_MARK.len() } else { 0 }..].trim_ascii_start().starts_with(b"[");
    let records = Records { path, is_array, longest: 0, long_fractions: BTreeSet::new() };
    let mut surveyor = Surveyor {
        options: reader.options,
        limit,
        records,
        columns: Columns::default(),
        long_fraction: false,
    };
    let mut json = serde_json::Deserializer::from_reader(input);
    let mut outcome =
        if is_array { json.deserialize_seq(Array(&mut surveyor)).and_then(|()| json.end()) } else { Ok(()) };
    while outcome.is_ok() && json.end().is_err() {
        outcome = json.deserialize_map(Record(&mut surveyor));
    }
    limit.check()?;
    outcome.map_err(|error| malformed(reader, file, &error))?;
    Ok((surveyor.columns, Rows::Json(surveyor.records)))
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
            if self.is_array { "array" } else { "unstructured" },
            (2 * self.longest).max(1 << 20),
            joined(columns, ", ")
        ))
    }
}

struct Surveyor<'a> {
    options: &'a ReadOptions,
    limit: &'a Limit,
    records: Records,
    columns: Columns,
    long_fraction: bool,
}

/// The evidence under `key`. DuckDB matches keys exactly, so one file must spell each in one way.
fn field<'a>(fields: &'a mut Columns, key: &str) -> Result<&'a mut Evidence, String> {
    match fields.spelled_entry(key) {
        (true, evidence) => Ok(evidence),
        (false, _) => {
            Err(format!("the key `{key}` is also written in another letter case; spell it one way"))
        }
    }
}

impl Surveyor<'_> {
    /// Values are taken raw, since parsing a number would already round it.
    fn see(&mut self, evidence: &mut Evidence, raw: &str, depth: usize) -> Result<(), String> {
        fn parsed<'a, T: serde::Deserialize<'a>>(raw: &'a str) -> Result<T, String> {
            serde_json::from_str(raw).map_err(|error| error.to_string())
        }
        if depth > MAX_DEPTH {
            return Err(format!("values are nested more than {MAX_DEPTH} deep"));
        }
        let first = raw.as_bytes()[0];
        match (first, &*evidence) {
            (b'[', Evidence::Nothing) => *evidence = Evidence::List(Box::default()),
            (b'{', Evidence::Nothing) => *evidence = Evidence::Struct(Columns::default()),
            (b'[', Evidence::List(_)) => {}
            (b'{', Evidence::Struct(fields)) if fields.len() <= MAX_FIELDS => {}
            (b'[' | b'{', _) => *evidence = Evidence::Mixed,
            _ => {}
        }
        let scalar = match first {
            b'n' => return Ok(()),
            b'[' => {
                let item = if let Evidence::List(item) = evidence { &mut **item } else { evidence };
                return parsed::<Vec<&RawValue>>(raw)?
                    .iter()
                    .try_for_each(|value| self.see(item, value.get(), depth + 1));
            }
            b'{' => {
                for (key, value) in parsed::<indexmap::IndexMap<String, &RawValue>>(raw)? {
                    if matches!(evidence, Evidence::Struct(fields) if fields.len() > MAX_FIELDS || key.is_empty())
                    {
                        *evidence = Evidence::Mixed;
                    }
                    let inner = if let Evidence::Struct(fields) = evidence {
                        field(fields, &key)?
                    } else {
                        &mut *evidence
                    };
                    self.see(inner, value.get(), depth + 1)?;
                }
                return Ok(());
            }
            b'"' => {
                if let Some(scalars) = evidence.scalars().filter(|scalars| !scalars.is_text()) {
                    scalars.see_string(&parsed::<String>(raw)?, self.options);
                }
                return Ok(());
            }
            b't' | b'f' => Scalars::of_boolean(),
            _ => {
                let numbers = Numbers::parse_literal(raw, b'.');
                self.long_fraction |=
                    numbers.is_some_and(|numbers| numbers.fractional && numbers.beyond_float);
                Scalars::of_number(numbers)
            }
        };
        evidence.scalars().into_iter().for_each(|scalars| *scalars = scalars.merge(&scalar));
        Ok(())
    }
}

struct Array<'a, 'b>(&'a mut Surveyor<'b>);

impl<'de> Visitor<'de> for Array<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an array of objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut records: A) -> Result<(), A::Error> {
        while records.next_element_seed(Record(self.0))?.is_some() {}
        Ok(())
    }
}

struct Record<'a, 'b>(&'a mut Surveyor<'b>);

impl<'de> de::DeserializeSeed<'de> for Record<'_, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Record<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object for each row")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let surveyor = self.0;
        surveyor.limit.check().map_err(de::Error::custom)?;
        let mut columns = std::mem::take(&mut surveyor.columns);
        let mut length = 0;
        while let Some((key, value)) = entries.next_entry::<String, Box<RawValue>>()? {
            length += key.len() + value.get().len();
            field(&mut columns, &key)
                .and_then(|column| surveyor.see(column, value.get(), 1))
                .map_err(de::Error::custom)?;
            if std::mem::take(&mut surveyor.long_fraction) {
                surveyor.records.long_fractions.insert(key);
            }
            if columns.len() > MAX_COLUMNS {
                return Err(de::Error::custom(format!("there are more than {MAX_COLUMNS} columns")));
            }
        }
        surveyor.records.longest = surveyor.records.longest.max(length);
        surveyor.columns = columns;
        Ok(())
    }
}
