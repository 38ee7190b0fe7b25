//! Parquet columns that DuckDB would misread: decimals of more than 38 digits, and the periods and intervals
//! of pandas. A file with one is written again in plain types.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal256Type, DecimalType, Int64Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, Decimal128Array, RecordBatch, RecordBatchIterator, StringArray};
use arrow_schema::{ArrowError, DataType, Field, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use serde_json::Value;
use tablemill_model::{Error, Limit, Result};

use crate::Reader;
use crate::arrow::write_parquet;

const MAX_DIGITS: usize = 38;

enum Conversion {
    None,
    /// From a wide decimal, where every value fits 38 digits with this many decimals.
    Decimal(usize),
    /// From a wide decimal that does not.
    Text,
    /// From a period to its start.
    Period(Period),
}

#[derive(Clone, Copy)]
enum Period {
    Months(i64),
    /// Weeks that end on Sunday.
    Week,
    Day,
    Micros(i64),
}

fn is_wide(field: &Field) -> bool {
    matches!(field.data_type(), DataType::Decimal256(digits, 0..) if usize::from(*digits) > MAX_DIGITS)
}

fn is_of_pandas(field: &Field) -> bool {
    matches!(field.extension_type_name(), Some("pandas.period" | "pandas.interval"))
}

pub(super) fn is_in(schema: &Schema) -> bool {
    schema.fields().iter().any(|field| is_wide(field) || is_of_pandas(field))
}

pub(super) fn converted(
    reader: &Reader,
    path: &Path,
    metadata: &ArrowReaderMetadata,
    limit: &Limit,
) -> Result<PathBuf> {
    let batches = || {
        let file = fs_err::File::open(path)?.into_parts().0;
        ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone()).build().map_err(unreadable)
    };
    let fields = metadata.schema().fields();
    // For each wide decimal, the most digits before and after the point.
    let mut digits = vec![(0, 0); fields.len()];
    if fields.iter().any(|field| is_wide(field)) {
        for batch in batches()? {
            limit.check()?;
            let batch = batch.map_err(unreadable)?;
            for (position, (before, after)) in
                digits.iter_mut().enumerate().filter(|(at, _)| is_wide(&fields[*at]))
            {
                for text in texts(batch.column(position)).flatten() {
                    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
                    *before = whole.trim_start_matches(['-', '0']).len().max(*before);
                    *after = fraction.len().max(*after);
                }
            }
        }
    }
    let (mut conversions, mut plain) = (Vec::new(), Vec::new());
    for (field, (before, after)) in fields.iter().zip(digits) {
        let conversion = match field.extension_type_name() {
            Some("pandas.period") => Conversion::Period(Period::of(field)?),
            _ if !is_wide(field) => Conversion::None,
            _ if before + after <= MAX_DIGITS => Conversion::Decimal(after),
            _ => Conversion::Text,
        };
        plain.push(match conversion {
            Conversion::None if !is_of_pandas(field) => Field::clone(field),
            _ => Field::new(field.name(), conversion.data_type(field), true),
        });
        conversions.push(conversion);
    }
    let schema = Arc::new(Schema::new(plain));
    let convert = |batch: Result<RecordBatch, ArrowError>| {
        let batch = batch?;
        let columns =
            conversions.iter().zip(batch.columns()).map(|(conversion, column)| conversion.apply(column));
        RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)
    };
    let copy = (reader.scratch)(".parquet");
    write_parquet(RecordBatchIterator::new(batches()?.map(convert), schema.clone()), &copy, limit)?;
    Ok(copy)
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::step(format!("cannot convert the file's periods or wide decimals: {error}"))
        .hint("save it with Snappy compression, or with such columns as text")
}

/// A wide decimal's values, without zeros at the end of their fractions.
fn texts(column: &ArrayRef) -> impl Iterator<Item = Option<String>> {
    let decimals = column.as_primitive::<Decimal256Type>();
    let text = move |value| {
        let text = Decimal256Type::format_decimal(value, decimals.precision(), decimals.scale());
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
    };
    decimals.iter().map(move |value| value.map(text))
}

impl Conversion {
    fn data_type(&self, field: &Field) -> DataType {
        match self {
            Conversion::None => field.data_type().clone(),
            Conversion::Decimal(scale) => DataType::Decimal128(MAX_DIGITS as u8, *scale as i8),
            Conversion::Text => DataType::Utf8,
            Conversion::Period(Period::Micros(_)) => DataType::Timestamp(TimeUnit::Microsecond, None),
            Conversion::Period(_) => DataType::Date32,
        }
    }

    fn apply(&self, column: &ArrayRef) -> Result<ArrayRef, ArrowError> {
        let out_of_range = || ArrowError::CastError("a value is out of range".to_owned());
        Ok(match self {
            Conversion::None => column.clone(),
            Conversion::Text => Arc::new(texts(column).collect::<StringArray>()),
            Conversion::Decimal(scale) => {
                let scaled = |text: String| {
                    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
                    format!("{whole}{fraction:0<scale$}").parse::<i128>().map_err(|_| out_of_range())
                };
                let values = texts(column).map(|text| text.map(scaled).transpose());
                let values = values.collect::<Result<Decimal128Array, _>>()?;
                Arc::new(values.with_precision_and_scale(MAX_DIGITS as u8, *scale as i8)?)
            }
            Conversion::Period(period) => {
                let ordinals = column.as_primitive_opt::<Int64Type>().ok_or_else(out_of_range)?;
                let start = |ordinal| period.start(ordinal).ok_or_else(out_of_range);
                match period {
                    Period::Micros(_) => {
                        Arc::new(ordinals.try_unary::<_, TimestampMicrosecondType, _>(start)?)
                    }
                    _ => Arc::new(ordinals.try_unary::<_, Date32Type, _>(|ordinal| {
                        i32::try_from(start(ordinal)?).map_err(|_| out_of_range())
                    })?),
                }
            }
        })
    }
}

impl Period {
    fn of(field: &Field) -> Result<Self> {
        let described: Value =
            serde_json::from_str(field.extension_type_metadata().unwrap_or_default()).unwrap_or_default();
        Ok(match described["freq"].as_str().unwrap_or_default() {
            "Y-DEC" | "A-DEC" => Period::Months(12),
            "Q-DEC" => Period::Months(3),
            "M" => Period::Months(1),
            "W-SUN" => Period::Week,
            "D" => Period::Day,
            "h" | "H" => Period::Micros(3_600_000_000),
            "min" | "T" => Period::Micros(60_000_000),
            "s" | "S" => Period::Micros(1_000_000),
            other => {
                let error = Error::step(format!(
                    "column `{}` has periods of `{other}`, which cannot be read",
                    field.name()
                ));
                return Err(error.hint("convert it with `to_timestamp()`, or to text"));
            }
        })
    }

    /// In days or microseconds since 1970. pandas numbers periods from there.
    fn start(self, ordinal: i64) -> Option<i64> {
        match self {
            Period::Months(length) => {
                let months = ordinal.checked_mul(length)?;
                let year = i16::try_from(1970 + months.div_euclid(12)).ok()?;
                let first = jiff::civil::Date::new(year, months.rem_euclid(12) as i8 + 1, 1).ok()?;
                Some(first.duration_since(jiff::civil::date(1970, 1, 1)).as_hours() / 24)
            }
            // Week 1 starts on Monday, 29 December 1969.
            Period::Week => ordinal.checked_mul(7)?.checked_sub(10),
            Period::Day => Some(ordinal),
            Period::Micros(length) => ordinal.checked_mul(length),
        }
    }
}
