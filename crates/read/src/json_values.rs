//! Evidence from JSON records. Values are taken raw, since parsing a number would already round it.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde_json::value::RawValue;
use tablemill_model::{Limit, ReadOptions};

use crate::bytes::find_any;
use crate::evidence::MAX_FIELDS;
use crate::number::Numbers;
use crate::{Columns, Evidence, MAX_COLUMNS};

const MAX_DEPTH: usize = 32;

pub(crate) struct Surveyor<'a> {
    options: &'a ReadOptions,
    limit: &'a Limit,
    pub columns: Columns,
    /// The bytes in the longest record.
    pub longest: usize,
    /// The columns with a fraction longer than a float, which DuckDB rounds unless it reads a decimal.
    pub long_fractions: BTreeSet<String>,
    saw_long_fraction: bool,
    /// Whether a key is written in two letter cases. DuckDB matches keys exactly, so the file is written again.
    pub has_other_case: bool,
}

/// Borrowed where it has no escapes.
#[derive(Deserialize, PartialEq, Eq, Hash)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

pub(crate) fn parsed<'a, T: Deserialize<'a>>(raw: &'a str) -> Result<T, String> {
    serde_json::from_str(raw).map_err(|error| error.to_string())
}

impl<'a> Surveyor<'a> {
    pub fn new(options: &'a ReadOptions, limit: &'a Limit) -> Self {
        let (columns, long_fractions) = Default::default();
        Self {
            options,
            limit,
            columns,
            longest: 0,
            long_fractions,
            saw_long_fraction: false,
            has_other_case: false,
        }
    }

    /// The common line, quickly: a flat object without escapes. For any other it gives `None`, perhaps having
    /// seen some values; to see them again does no harm.
    pub fn see_flat(&mut self, line: &str) -> Option<()> {
        let bytes = line.as_bytes();
        let after = |at: usize, mark: u8| {
            (bytes.get(at) == Some(&mark)).then(|| at + 1 + usize::from(bytes.get(at + 1) == Some(&b' ')))
        };
        let string_end = |at: usize| {
            let end = find_any(bytes, (bytes.get(at) == Some(&b'"')).then_some(at + 1)?, *b"\"\\\t");
            (bytes.get(end) == Some(&b'"')).then_some(end + 1)
        };
        let mut at = after(0, b'{')?;
        for position in 0.. {
            let key_end = string_end(at)?;
            let evidence = self.columns.at(position, &line[at + 1..key_end - 1])?;
            let start = after(key_end, b':')?;
            let string = string_end(start);
            at = string.unwrap_or_else(|| find_any(bytes, start, *b",}"));
            match &line[start..at] {
                "null" => {}
                "true" | "false" => evidence.scalars()?.see_boolean(),
                _ if string.is_some() => {
                    evidence.scalars()?.see_string(&line[start + 1..at - 1], self.options)
                }
                number => {
                    let numbers = Numbers::parse_plain(number)?;
                    evidence.scalars()?.see_number(Some(numbers));
                }
            }
            let Some(next) = after(at, b',') else { break };
            at = next;
        }
        (&line[at..] == "}").then_some(())
    }

    fn see(&mut self, evidence: &mut Evidence, raw: &str, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("values are nested more than {MAX_DEPTH} deep"));
        }
        match raw.as_bytes()[0] {
            b'n' => {}
            b'[' => self.see_list(evidence, raw, depth)?,
            b'{' => self.see_object(evidence, raw, depth)?,
            b'"' => {
                if let Some(scalars) = evidence.scalars().filter(|scalars| !scalars.is_text()) {
                    scalars.see_string(&parsed::<Text>(raw)?.0, self.options);
                }
            }
            b't' | b'f' => evidence.scalars().into_iter().for_each(|scalars| scalars.see_boolean()),
            _ => {
                let numbers = Numbers::parse_literal(raw, b'.');
                self.saw_long_fraction |=
                    numbers.is_some_and(|numbers| numbers.fractional && numbers.beyond_long_float);
                evidence.scalars().into_iter().for_each(|scalars| scalars.see_number(numbers));
            }
        }
        Ok(())
    }

    fn see_list(&mut self, evidence: &mut Evidence, raw: &str, depth: usize) -> Result<(), String> {
        match evidence {
            Evidence::Nothing => *evidence = Evidence::List(Box::default()),
            Evidence::List(_) => {}
            _ => *evidence = Evidence::Mixed,
        }
        let item = if let Evidence::List(item) = evidence { &mut **item } else { evidence };
        parsed::<Vec<&RawValue>>(raw)?.iter().try_for_each(|value| self.see(item, value.get(), depth + 1))
    }

    fn see_object(&mut self, evidence: &mut Evidence, raw: &str, depth: usize) -> Result<(), String> {
        match evidence {
            Evidence::Nothing => *evidence = Evidence::Struct(Columns::default()),
            Evidence::Struct(fields) if fields.len() <= MAX_FIELDS => {}
            _ => *evidence = Evidence::Mixed,
        }
        let entries = parsed::<indexmap::IndexMap<Text, &RawValue>>(raw)?;
        let mut is_checked = false;
        for (position, (Text(key), value)) in entries.iter().enumerate() {
            if let Evidence::Struct(fields) = evidence {
                let is_dictionary = fields.len() > MAX_FIELDS || key.is_empty();
                let mut has_both_cases = false;
                if !is_dictionary && !is_checked && !fields.expected_entry(key, position).0 {
                    let keys: HashSet<_> = entries.keys().map(|Text(key)| key.to_ascii_lowercase()).collect();
                    has_both_cases = keys.len() < entries.len();
                    (self.has_other_case, is_checked) = (true, true);
                }
                if is_dictionary || has_both_cases {
                    *evidence = Evidence::Mixed;
                }
            }
            let inner = if let Evidence::Struct(fields) = evidence {
                fields.expected_entry(key, position).1
            } else {
                &mut *evidence
            };
            self.see(inner, value.get(), depth + 1)?;
        }
        Ok(())
    }
}

pub(crate) struct Record<'a, 'b>(pub &'a mut Surveyor<'b>);

impl<'de> DeserializeSeed<'de> for Record<'_, '_> {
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
        let (mut length, mut position) = (0, 0);
        while let Some((Text(key), value)) = entries.next_entry::<Text, &RawValue>()? {
            let (is_same_case, column) = columns.expected_entry(&key, position);
            surveyor.has_other_case |= !is_same_case;
            surveyor.see(column, value.get(), 1).map_err(de::Error::custom)?;
            (length, position) = (length + key.len() + value.get().len(), position + 1);
            if std::mem::take(&mut surveyor.saw_long_fraction) {
                surveyor.long_fractions.insert(key.into_owned());
            }
            if columns.len() > MAX_COLUMNS {
                return Err(de::Error::custom(format!("there are more than {MAX_COLUMNS} columns")));
            }
        }
        surveyor.longest = surveyor.longest.max(length);
        surveyor.columns = columns;
        Ok(())
    }
}
