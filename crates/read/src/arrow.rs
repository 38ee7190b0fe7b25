//! Our types in Arrow's terms, and Arrow batches into Parquet.

use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatchReader;
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tablemill_model::{Column, Error, Limit, Result, Schema, Type, Unit};

/// A row group is held in memory until it is this large.
const GROUP_BYTES: usize = 64 << 20;

pub fn write_parquet(batches: impl RecordBatchReader, path: &Path, limit: &Limit) -> Result<()> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let properties =
        properties.set_max_row_group_row_count(Some(122_880)).set_max_row_group_bytes(Some(GROUP_BYTES));
    let writer =
        ArrowWriter::try_new(fs_err::File::create(path)?, batches.schema(), Some(properties.build()));
    let mut writer = writer.map_err(Error::step)?;
    for batch in batches {
        limit.check()?;
        writer.write(&batch.map_err(Error::step)?).map_err(Error::system)?;
    }
    writer.close().map(drop).map_err(Error::system)
}

pub fn schema(columns: &Schema) -> arrow_schema::Schema {
    arrow_schema::Schema::new(fields(columns))
}

/// An Arrow stream without rows, in hexadecimal.
pub fn hexadecimal(columns: &Schema) -> Result<String> {
    let writer = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &schema(columns));
    let bytes = writer.and_then(|writer| writer.into_inner()).map_err(Error::internal)?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

fn fields(columns: &[Column]) -> Fields {
    columns.iter().map(|column| Field::new(&column.name, arrow_type(&column.kind), true)).collect()
}

/// Categories stay text here; the worker applies their levels.
fn arrow_type(kind: &Type) -> DataType {
    let fine = |nanos: &bool| if *nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
    match kind {
        Type::Null => DataType::Null,
        Type::Boolean => DataType::Boolean,
        Type::Int { bits, signed } => match (bits, signed) {
            (8, true) => DataType::Int8,
            (16, true) => DataType::Int16,
            (32, true) => DataType::Int32,
            (_, true) => DataType::Int64,
            (8, false) => DataType::UInt8,
            (16, false) => DataType::UInt16,
            (32, false) => DataType::UInt32,
            (_, false) => DataType::UInt64,
        },
        Type::Float32 => DataType::Float32,
        Type::Float64 => DataType::Float64,
        Type::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
        Type::Text | Type::Uuid | Type::Json | Type::Category { .. } => DataType::Utf8,
        Type::Binary => DataType::Binary,
        Type::Date => DataType::Date32,
        Type::Time { nanos } => DataType::Time64(fine(nanos)),
        Type::Timestamp { nanos, zone } => DataType::Timestamp(fine(nanos), zone.as_deref().map(Into::into)),
        Type::Duration(unit) => DataType::Duration(match unit {
            Unit::Second => TimeUnit::Second,
            Unit::Milli => TimeUnit::Millisecond,
            Unit::Micro => TimeUnit::Microsecond,
            Unit::Nano => TimeUnit::Nanosecond,
        }),
        Type::Interval => arrow_type(&kind.stored()),
        Type::List(item) => DataType::List(Arc::new(Field::new("element", arrow_type(item), true))),
        Type::Struct(columns) => DataType::Struct(fields(columns)),
        Type::Map(key, value) => {
            let pair =
                vec![Field::new("key", arrow_type(key), false), Field::new("value", arrow_type(value), true)];
            DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
        }
    }
}
