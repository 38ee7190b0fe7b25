//! Walks through JSON records that are known to be sound: to find some fields' values, and to spell each key
//! in one letter case.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use crate::columns::Path;
use crate::json_records::RawRecord;
use crate::json_values::{Text, parsed};
use crate::revisit::{Event, Value, Visit, Visitor};
use crate::{Columns, Evidence};

fn entries(raw: &str) -> IndexMap<Text<'_>, &RawValue> {
    parsed(raw).unwrap_or_default()
}

fn items(raw: &str) -> Vec<&RawValue> {
    parsed(raw).unwrap_or_default()
}

/// The paths that are asked for, as a tree.
#[derive(Default)]
pub(crate) struct Wanted {
    path: Option<usize>,
    fields: HashMap<String, Wanted>,
}

impl Wanted {
    pub fn new(paths: &[Path]) -> Self {
        let mut root = Self::default();
        for (position, path) in paths.iter().enumerate() {
            let mut node = &mut root;
            for name in path {
                node = node.fields.entry(name.to_ascii_lowercase()).or_default();
            }
            node.path = Some(position);
        }
        root
    }

    /// `raw` is a part of `record`, inside this many `lists`.
    pub fn visit(
        &self,
        record: &RawRecord,
        raw: &str,
        lists: usize,
        visitor: &mut Visitor,
    ) -> ControlFlow<()> {
        match (raw.as_bytes().first(), self.path) {
            (Some(b'['), _) => {
                items(raw).into_iter().try_for_each(|item| self.visit(record, item.get(), lists + 1, visitor))
            }
            (Some(b'{'), None) => {
                for (Text(key), value) in entries(raw) {
                    if let Some(field) = self.fields.get(&key.to_ascii_lowercase()) {
                        field.visit(record, value.get(), 0, visitor)?;
                    }
                }
                ControlFlow::Continue(())
            }
            (Some(b'n'), _) | (_, None) => ControlFlow::Continue(()),
            (_, Some(path)) => {
                let before = raw.as_ptr() as usize - record.parsable().as_ptr() as usize;
                let line = Some(record.line + memchr::memchr_iter(b'\n', &record.written[..before]).count());
                let (string, written) =
                    (parsed::<Text>(raw), String::from_utf8_lossy(record.as_written(raw)));
                let value = string.as_ref().map_or(Value::Json(&written), |Text(text)| Value::String(text));
                visitor(Event::Value(Visit { path, value, lists, line }))
            }
        }
    }
}

/// Writes the object `raw`, a part of `record`, with its keys as `fields` spells them. Fails with a key that it
/// has in two letter cases.
pub(crate) fn respell(
    record: &RawRecord,
    raw: &str,
    fields: &Columns,
    output: &mut Vec<u8>,
) -> Result<(), String> {
    let mut seen = HashSet::new();
    output.push(b'{');
    for (Text(key), value) in entries(raw) {
        let Some((name, evidence)) = fields.find(&key) else { continue };
        if !seen.insert(name) {
            return Err(key.into_owned());
        }
        output.extend_from_slice(if seen.len() > 1 { b"," } else { b"" });
        output.extend_from_slice(format!("{}:", serde_json::Value::from(name)).as_bytes());
        respell_value(record, value.get(), evidence, output)?;
    }
    output.push(b'}');
    Ok(())
}

fn respell_value(
    record: &RawRecord,
    raw: &str,
    evidence: &Evidence,
    output: &mut Vec<u8>,
) -> Result<(), String> {
    match evidence {
        Evidence::Struct(fields) if raw.starts_with('{') => return respell(record, raw, fields, output),
        Evidence::List(inner) if raw.starts_with('[') => {
            output.push(b'[');
            for (position, item) in items(raw).into_iter().enumerate() {
                output.extend_from_slice(if position > 0 { b"," } else { b"" });
                respell_value(record, item.get(), inner, output)?;
            }
            output.push(b']');
        }
        _ => output.extend_from_slice(record.as_written(raw)),
    }
    Ok(())
}
