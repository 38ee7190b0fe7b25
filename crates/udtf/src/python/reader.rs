//! Arrow values, in their wire types, as Python objects.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float64Type, Int64Type, Time64MicrosecondType, Time64NanosecondType,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, RecordBatch};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyTuple};
use tablemill_model::{Column, Type};

use super::{leaves, refusal, unexpected};

type Value<'py> = Bound<'py, PyAny>;
type Read<'a, 'py> = Box<dyn Fn(usize) -> PyResult<Value<'py>> + 'a>;

/// The values of one column of a batch.
pub(super) struct Reader<'a, 'py> {
    py: Python<'py>,
    column: &'a Column,
    array: &'a dyn Array,
    read: Read<'a, 'py>,
}

impl<'a, 'py: 'a> Reader<'a, 'py> {
    pub fn all(py: Python<'py>, columns: &'a [Column], arrays: &'a [ArrayRef]) -> PyResult<Vec<Self>> {
        let reader = |(column, array): (&'a Column, &'a ArrayRef)| {
            let read = reader(py, &column.kind, array)
                .ok_or_else(|| unexpected(&format!("`{}` arrived as {}", column.name, array.data_type())))?;
            Ok(Self { py, column, array, read })
        };
        columns.iter().zip(arrays).map(reader).collect()
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.array.is_null(row)
    }

    pub fn value(&self, row: usize) -> PyResult<Value<'py>> {
        (self.read)(row).map_err(|error| {
            let Column { name, kind } = self.column;
            let message =
                format!("`{name}` holds a {kind} that Python cannot hold: {}", error.value(self.py));
            refusal(self.py, message, "cast it, for example to `varchar`")
        })
    }
}

/// A batch's rows, as tuples.
pub fn rows<'py>(
    py: Python<'py>,
    columns: &[Column],
    batch: &RecordBatch,
) -> PyResult<Vec<Bound<'py, PyTuple>>> {
    let readers = Reader::all(py, columns, batch.columns())?;
    let values = |row| readers.iter().map(|reader| reader.value(row)).collect::<PyResult<Vec<_>>>();
    (0..batch.num_rows()).map(|row| PyTuple::new(py, values(row)?)).collect()
}

/// `None` if the array is not of the kind's wire type.
fn reader<'a, 'py: 'a>(py: Python<'py>, kind: &'a Type, array: &'a dyn Array) -> Option<Read<'a, 'py>> {
    let read = present_values(py, kind, array)?;
    Some(match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => {
            Box::new(move |row| if nulls.is_null(row) { Ok(py.None().into_bound(py)) } else { read(row) })
        }
        None => read,
    })
}

fn numbers<'a, 'py, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    convert: impl Fn(T::Native) -> PyResult<Value<'py>> + 'a,
) -> Option<Read<'a, 'py>> {
    let array = array.as_primitive_opt::<T>()?;
    Some(Box::new(move |row| convert(array.value(row))))
}

fn texts<'a, 'py>(
    array: &'a dyn Array,
    convert: impl Fn(&str) -> PyResult<Value<'py>> + 'a,
) -> Option<Read<'a, 'py>> {
    let array = array.as_string_opt::<i32>()?;
    Some(Box::new(move |row| convert(array.value(row))))
}

fn micros(nanos: i64) -> PyResult<i64> {
    let inexact = || PyValueError::new_err(format!("{nanos} nanoseconds are not whole microseconds"));
    (nanos % 1000 == 0).then_some(nanos / 1000).ok_or_else(inexact)
}

fn present_values<'a, 'py: 'a>(
    py: Python<'py>,
    kind: &'a Type,
    array: &'a dyn Array,
) -> Option<Read<'a, 'py>> {
    match kind {
        Type::Boolean => {
            let array = array.as_boolean_opt()?;
            Some(Box::new(move |row| array.value(row).into_bound_py_any(py)))
        }
        Type::Int { bits: 64, signed: false } => {
            numbers::<Decimal128Type>(array, move |number| (number as u64).into_bound_py_any(py))
        }
        Type::Int { .. } | Type::Null => {
            numbers::<Int64Type>(array, move |number| number.into_bound_py_any(py))
        }
        Type::Float32 | Type::Float64 => {
            numbers::<Float64Type>(array, move |number| number.into_bound_py_any(py))
        }
        Type::Decimal { scale, .. } => numbers::<Decimal128Type>(array, move |number| {
            leaves::decimal_class(py)?.call1((format!("{number}E-{scale}"),))
        }),
        Type::Text | Type::Category { .. } => {
            texts(array, move |text| Ok(PyString::new(py, text).into_any()))
        }
        Type::Uuid => texts(array, move |text| leaves::parse_uuid(py)?.call1((text,))),
        Type::Json => texts(array, move |text| leaves::from_json(py)?.call1((text,))),
        Type::Binary => {
            let array = array.as_binary_opt::<i32>()?;
            Some(Box::new(move |row| Ok(PyBytes::new(py, array.value(row)).into_any())))
        }
        Type::Date => numbers::<Date32Type>(array, move |days| leaves::new_date(py, days)),
        Type::Time { nanos: false } => {
            numbers::<Time64MicrosecondType>(array, move |time| leaves::new_time(py, time))
        }
        Type::Time { nanos: true } => {
            numbers::<Time64NanosecondType>(array, move |time| leaves::new_time(py, micros(time)?))
        }
        Type::Timestamp { nanos: false, zone } => numbers::<TimestampMicrosecondType>(array, move |time| {
            leaves::new_timestamp(py, time, zone.is_some())
        }),
        Type::Timestamp { nanos: true, zone } => numbers::<TimestampNanosecondType>(array, move |time| {
            leaves::new_timestamp(py, micros(time)?, zone.is_some())
        }),
        Type::Duration(_) | Type::Interval => {
            numbers::<Int64Type>(array, move |time| leaves::new_duration(py, time))
        }
        Type::List(_) | Type::Map(..) | Type::Struct(_) => nested_values(py, kind, array),
    }
}

fn nested_values<'a, 'py: 'a>(
    py: Python<'py>,
    kind: &'a Type,
    array: &'a dyn Array,
) -> Option<Read<'a, 'py>> {
    if let Type::Struct(fields) = kind {
        let arrays = array.as_struct_opt()?.columns();
        let readers = fields.iter().zip(arrays).map(|(field, array)| reader(py, &field.kind, array));
        let readers = readers.collect::<Option<Vec<_>>>()?;
        return Some(Box::new(move |row| {
            let dict = PyDict::new(py);
            fields
                .iter()
                .zip(&readers)
                .try_for_each(|(field, read)| dict.set_item(&field.name, read(row)?))?;
            Ok(dict.into_any())
        }));
    }
    let lists = array.as_list_opt::<i32>()?;
    let items = |row: usize| lists.value_offsets()[row] as usize..lists.value_offsets()[row + 1] as usize;
    match kind {
        Type::Map(key, value) => {
            let entries = lists.values().as_struct_opt()?;
            let (key, value) = (reader(py, key, entries.column(0))?, reader(py, value, entries.column(1))?);
            Some(Box::new(move |row| {
                let dict = PyDict::new(py);
                items(row).try_for_each(|entry| dict.set_item(key(entry)?, value(entry)?))?;
                Ok(dict.into_any())
            }))
        }
        Type::List(item) => {
            let item = reader(py, item, lists.values())?;
            Some(Box::new(move |row| {
                Ok(PyList::new(py, items(row).map(&item).collect::<PyResult<Vec<_>>>()?)?.into_any())
            }))
        }
        _ => None,
    }
}
