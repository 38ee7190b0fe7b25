//! Python objects as an Arrow column of a declared type. A value that does not fit it exactly is refused.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::builder::{
    BinaryBuilder, BooleanBuilder, Date32Builder, Decimal128Builder, Float64Builder, Int64Builder,
    NullBufferBuilder, StringBuilder,
};
use arrow_array::types::{
    Time64MicrosecondType, Time64NanosecondType, TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{ArrayRef, Int64Array, ListArray, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict, PyString};
use tablemill_model::{Column, Type};

use super::leaves;

type Value<'py> = Bound<'py, PyAny>;

pub(super) struct Builder {
    values: Values,
    /// Whether a number is rounded to the type, in place of being refused.
    rounds: bool,
}

enum Values {
    Boolean(BooleanBuilder),
    Integer(Int64Builder, RangeInclusive<i64>),
    Float(Float64Builder),
    Decimal {
        numbers: Decimal128Builder,
        precision: u8,
        scale: u8,
    },
    Text(StringBuilder),
    Uuid(StringBuilder),
    Json(StringBuilder),
    Binary(BinaryBuilder),
    Date(Date32Builder),
    /// A time, a timestamp or a duration.
    Ticks(Int64Builder, Type),
    List {
        lengths: Vec<usize>,
        present: NullBufferBuilder,
        items: Box<Builder>,
        is_map: bool,
    },
    Struct {
        present: NullBufferBuilder,
        fields: Vec<(String, Builder)>,
    },
}

impl Builder {
    pub fn new(kind: &Type, rounds: bool) -> Self {
        let list = |item: &Type, is_map| Values::List {
            lengths: Vec::new(),
            present: NullBufferBuilder::new(0),
            items: Box::new(Self::new(item, rounds)),
            is_map,
        };
        let values = match kind {
            Type::List(item) => list(item, false),
            Type::Map(key, value) => list(
                &Type::Struct(vec![
                    Column::new("key", (**key).clone()),
                    Column::new("value", (**value).clone()),
                ]),
                true,
            ),
            Type::Struct(fields) => Values::Struct {
                present: NullBufferBuilder::new(0),
                fields: fields
                    .iter()
                    .map(|field| (field.name.clone(), Self::new(&field.kind, rounds)))
                    .collect(),
            },
            leaf => match crate::wire(leaf) {
                Type::Boolean => Values::Boolean(BooleanBuilder::new()),
                Type::Int { .. } => Values::Integer(Int64Builder::new(), range_of(leaf)),
                Type::Float64 => Values::Float(Float64Builder::new()),
                Type::Decimal { precision, scale } => {
                    let numbers =
                        Decimal128Builder::new().with_data_type(DataType::Decimal128(precision, scale as i8));
                    Values::Decimal { numbers, precision, scale }
                }
                Type::Text => Values::Text(StringBuilder::new()),
                Type::Uuid => Values::Uuid(StringBuilder::new()),
                Type::Json => Values::Json(StringBuilder::new()),
                Type::Binary => Values::Binary(BinaryBuilder::new()),
                Type::Date => Values::Date(Date32Builder::new()),
                temporal => Values::Ticks(Int64Builder::new(), temporal),
            },
        };
        Self { values, rounds }
    }

    /// Whether pyarrow's arrays of this column's Arrow type are right as they are.
    pub fn takes_arrays(&self) -> bool {
        matches!(self.values, Values::Boolean(_) | Values::Integer(..) | Values::Float(_) | Values::Text(_))
    }

    /// Gives the value's size in bytes, roughly. After `None`, the builder is of no more use.
    #[inline]
    pub fn push(&mut self, value: &Value) -> Option<usize> {
        if value.is_none() {
            return Some(self.push_null());
        }
        self.push_present(value).or_else(|| {
            let is_missing = leaves::is_missing(value.py()).ok()?.call1((value,)).ok()?.is_truthy().ok()?;
            is_missing.then(|| self.push_null())
        })
    }

    #[inline]
    fn push_present(&mut self, value: &Value) -> Option<usize> {
        let py = value.py();
        let append = |texts: &mut StringBuilder, value: &Value| {
            leaves::text(value).inspect(|text| texts.append_value(text)).map(str::len)
        };
        match &mut self.values {
            Values::Text(texts) => return append(texts, value),
            Values::Uuid(texts) => return append(texts, &leaves::uuid_text(py).ok()?.call1((value,)).ok()?),
            Values::Json(texts) => return append(texts, &leaves::to_json(py).ok()?.call1((value,)).ok()?),
            Values::Binary(blobs) => {
                let bytes: PyBackedBytes = value.extract().ok()?;
                blobs.append_value(&bytes);
                return Some(bytes.len());
            }
            Values::List { .. } | Values::Struct { .. } => return self.push_nested(value),
            Values::Boolean(flags) => flags.append_value(leaves::boolean(value)?),
            Values::Integer(numbers, range) => {
                numbers.append_value(leaves::integer(value).filter(|number| range.contains(number))?)
            }
            Values::Float(numbers) => numbers.append_value(leaves::float(value, self.rounds)?),
            Values::Decimal { numbers, precision, scale } => {
                numbers.append_value(leaves::decimal(value, *precision, *scale, self.rounds)?);
            }
            Values::Date(days) => days.append_value(leaves::date(value)?),
            Values::Ticks(ticks, kind) => ticks.append_value(match kind {
                Type::Time { nanos } => leaves::time(value, *nanos)?,
                Type::Timestamp { nanos, zone } => leaves::timestamp(value, *nanos, zone.is_some())?,
                _ => leaves::duration(value, false)?,
            }),
        }
        Some(size_of::<i64>())
    }

    fn push_nested(&mut self, value: &Value) -> Option<usize> {
        let mut bytes = 0;
        let is_dict = value.is_instance_of::<PyDict>();
        if value.is_instance_of::<PyString>() || value.is_instance_of::<PyBytes>() {
            return None;
        }
        match &mut self.values {
            Values::List { lengths, present, items, is_map } if *is_map || !is_dict => {
                let entries = if is_dict { value.call_method0("items").ok()? } else { value.clone() };
                let mut length = 0;
                for entry in entries.try_iter().ok()? {
                    bytes += items.push(&entry.ok()?)?;
                    length += 1;
                }
                lengths.push(length);
                present.append_non_null();
            }
            Values::Struct { present, fields } if value.len().ok()? == fields.len() => {
                for (position, (name, field)) in fields.iter_mut().enumerate() {
                    let item = if is_dict { value.get_item(&*name) } else { value.get_item(position) };
                    bytes += field.push(&item.ok()?)?;
                }
                present.append_non_null();
            }
            _ => return None,
        }
        Some(bytes)
    }

    pub fn push_null(&mut self) -> usize {
        match &mut self.values {
            Values::Boolean(flags) => flags.append_null(),
            Values::Integer(numbers, _) | Values::Ticks(numbers, _) => numbers.append_null(),
            Values::Float(numbers) => numbers.append_null(),
            Values::Decimal { numbers, .. } => numbers.append_null(),
            Values::Text(texts) | Values::Uuid(texts) | Values::Json(texts) => texts.append_null(),
            Values::Binary(blobs) => blobs.append_null(),
            Values::Date(days) => days.append_null(),
            Values::List { lengths, present, .. } => {
                lengths.push(0);
                present.append_null();
            }
            Values::Struct { present, fields } => {
                for (_, field) in fields {
                    field.push_null();
                }
                present.append_null();
            }
        }
        size_of::<i64>()
    }

    /// Takes the values pushed so far.
    pub fn finish(&mut self) -> ArrayRef {
        match &mut self.values {
            Values::Boolean(flags) => Arc::new(flags.finish()),
            Values::Integer(numbers, _) => Arc::new(numbers.finish()),
            Values::Float(numbers) => Arc::new(numbers.finish()),
            Values::Decimal { numbers, .. } => Arc::new(numbers.finish()),
            Values::Text(texts) | Values::Uuid(texts) | Values::Json(texts) => Arc::new(texts.finish()),
            Values::Binary(blobs) => Arc::new(blobs.finish()),
            Values::Date(days) => Arc::new(days.finish()),
            Values::Ticks(ticks, kind) => temporal(ticks.finish(), kind),
            Values::List { lengths, present, items, .. } => {
                let items = items.finish();
                let field = Arc::new(Field::new("element", items.data_type().clone(), true));
                Arc::new(ListArray::new(
                    field,
                    OffsetBuffer::from_lengths(lengths.drain(..)),
                    items,
                    present.finish(),
                ))
            }
            Values::Struct { present, fields } => {
                let finished = fields.iter_mut().map(|(name, field)| {
                    let array = field.finish();
                    (Field::new(&*name, array.data_type().clone(), true), array)
                });
                let (fields, arrays): (Vec<_>, _) = finished.unzip();
                Arc::new(StructArray::new(fields.into(), arrays, present.finish()))
            }
        }
    }
}

fn range_of(integer: &Type) -> RangeInclusive<i64> {
    match *integer {
        Type::Int { bits, signed: true } => i64::MIN >> (64 - bits)..=i64::MAX >> (64 - bits),
        Type::Int { bits, signed: false } => 0..=i64::MAX >> (63 - bits),
        _ => 0..=0,
    }
}

fn temporal(ticks: Int64Array, kind: &Type) -> ArrayRef {
    match kind {
        Type::Time { nanos: false } => Arc::new(ticks.reinterpret_cast::<Time64MicrosecondType>()),
        Type::Time { nanos: true } => Arc::new(ticks.reinterpret_cast::<Time64NanosecondType>()),
        Type::Timestamp { nanos: false, zone } => {
            Arc::new(ticks.reinterpret_cast::<TimestampMicrosecondType>().with_timezone_opt(zone.as_deref()))
        }
        Type::Timestamp { nanos: true, zone } => {
            Arc::new(ticks.reinterpret_cast::<TimestampNanosecondType>().with_timezone_opt(zone.as_deref()))
        }
        _ => Arc::new(ticks),
    }
}
