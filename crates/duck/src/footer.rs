//! Parquet files that others wrote: what their footers say, and bringing them into stored form.

mod times;

use std::path::Path;

use arrow_schema::{DataType, Field, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::schema::types::ColumnDescPtr;
use tablemill_model::{Column, Error, Result, Schema, Type, Unit};
pub use times::{Counts, TimeRange, time_ranges};

use crate::convert::each_leaf;
use crate::relation::{scan, select_list};
use crate::{Session, convert, sql_type};

#[derive(Clone, Debug)]
pub struct Footer {
    pub schema: Schema,
    pub rows: u64,
    /// Whether the file has only stored types, so that it can be a part as it is.
    pub is_stored: bool,
}

impl Footer {
    pub fn read(path: &Path) -> Result<Self> {
        let file = fs_err::File::open(path)?.into_parts().0;
        let metadata = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())
            .map_err(|error| Error::step(format!("not a whole Parquet file: {error}")))?;
        let mut reader = Reader { leaves: metadata.parquet_schema().columns().iter(), is_stored: true };
        let columns = metadata.schema().fields().iter().map(|field| {
            let kind = reader
                .kind(field, true)
                .map_err(|error| error.context(format!("column `{}`", field.name())))?;
            Ok(Column::new(field.name(), kind))
        });
        let schema = Schema::new(columns.collect::<Result<_>>()?)?;
        Ok(Self {
            schema,
            rows: metadata.metadata().file_metadata().num_rows() as u64,
            is_stored: reader.is_stored,
        })
    }

    /// A query over the file that gives every column in its stored type.
    pub fn stored_query(&self, path: &Path) -> String {
        let list = select_list(&self.schema, |name, column| {
            each_leaf(name, &column.kind, |value, kind| match kind {
                Type::Interval => Some(convert::encode(value, kind)),
                Type::Null => None,
                _ => Some(format!("{value}::{}", sql_type::name(&kind.stored()))),
            })
        });
        format!("select {list} from {}", scan([path], ""))
    }

    pub fn rewrite(&self, session: &mut Session, from: &Path, to: &Path) -> Result<()> {
        Ok(session.write_stored(&self.stored_query(from), to).map(drop)?)
    }
}

/// The number of rows in a file. DuckDB's own count is 0 for a statement that it splits, as it does a `PIVOT`.
pub fn rows_in(path: &Path) -> Result<u64> {
    let file = fs_err::File::open(path)?.into_parts().0;
    let metadata = parquet::file::metadata::ParquetMetaDataReader::new().parse_and_finish(&file);
    Ok(metadata.map_err(Error::system)?.file_metadata().num_rows() as u64)
}

/// Walks the Arrow fields and the Parquet leaf columns together; both come in depth-first order.
struct Reader<'a> {
    leaves: std::slice::Iter<'a, ColumnDescPtr>,
    is_stored: bool,
}

impl Reader<'_> {
    fn kind(&mut self, field: &Field, top_level: bool) -> Result<Type> {
        let extension = field.extension_type_name().unwrap_or_default();
        if !["", "arrow.uuid", "arrow.json"].contains(&extension) {
            return Err(unsupported(extension));
        }
        Ok(match field.data_type() {
            DataType::List(item)
            | DataType::LargeList(item)
            | DataType::ListView(item)
            | DataType::LargeListView(item)
            | DataType::FixedSizeList(item, _) => Type::List(Box::new(self.kind(item, false)?)),
            DataType::Struct(fields) => {
                let fields =
                    fields.iter().map(|field| Ok(Column::new(field.name(), self.kind(field, false)?)));
                Type::Struct(fields.collect::<Result<_>>()?)
            }
            DataType::Map(entries, _) => match &self.kind(entries, false)? {
                Type::Struct(pair) if let [key, value] = &pair[..] => {
                    Type::Map(Box::new(key.kind.clone()), Box::new(value.kind.clone()))
                }
                _ => return Err(unsupported("map without values")),
            },
            DataType::Dictionary(_, values) => match self.leaf(values)? {
                Type::Text if top_level => Type::Category { levels: Vec::new(), ordered: false },
                other => other,
            },
            leaf => self.leaf(leaf)?,
        })
    }

    fn leaf(&mut self, arrow: &DataType) -> Result<Type> {
        let column = self.leaves.next().ok_or_else(|| unsupported("struct without fields"))?;
        let annotation = format!("{:?}", column.logical_type_ref());
        let integer = |bits: usize| Type::Int { bits: bits as u8, signed: arrow.is_signed_integer() };
        let (kind, is_stored) = match arrow {
            _ if column.converted_type() == ConvertedType::JSON => (Type::Json, false),
            _ if column.converted_type() == ConvertedType::ENUM => (Type::Text, false),
            _ if column.physical_type() == Physical::INT96 => {
                (Type::Timestamp { nanos: false, zone: None }, false)
            }
            DataType::FixedSizeBinary(16) if annotation.contains("Uuid") => (Type::Uuid, false),
            DataType::Null => (Type::Null, true),
            DataType::Boolean => (Type::Boolean, true),
            _ if arrow.is_integer() => (integer(8 * arrow.primitive_width().unwrap_or(8)), true),
            DataType::Float16 => (Type::Float32, false),
            DataType::Float32 => (Type::Float32, true),
            DataType::Float64 => (Type::Float64, true),
            DataType::Decimal32(precision, scale)
            | DataType::Decimal64(precision, scale)
            | DataType::Decimal128(precision, scale)
            | DataType::Decimal256(precision, scale) => match u8::try_from(*scale) {
                Ok(scale) if *precision <= 38 => (
                    Type::Decimal { precision: *precision, scale },
                    matches!(arrow, DataType::Decimal128(..)),
                ),
                _ => return Err(unsupported(&format!("decimal({precision},{scale})"))),
            },
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => (Type::Text, true),
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => (Type::Binary, true),
            DataType::FixedSizeBinary(_) => (Type::Binary, false),
            DataType::Date32 | DataType::Date64 => (Type::Date, true),
            DataType::Time32(_) => (Type::Time { nanos: false }, false),
            // DuckDB takes a time that is marked as UTC for another type.
            DataType::Time64(unit) => {
                (Type::Time { nanos: *unit == TimeUnit::Nanosecond }, !annotation.contains("true"))
            }
            DataType::Timestamp(unit, zone) => {
                let utc = |zone: &str| ["+00:00", "Etc/UTC", "Z", "utc"].contains(&zone);
                let zone = zone.as_deref().map(|zone| if utc(zone) { "UTC" } else { zone }.to_owned());
                (Type::Timestamp { nanos: *unit == TimeUnit::Nanosecond, zone }, true)
            }
            DataType::Duration(unit) => (Type::Duration(unit_of(unit)), true),
            DataType::Interval(_) => (Type::Interval, false),
            other => return Err(unsupported(&other.to_string())),
        };
        self.is_stored &= is_stored;
        Ok(kind)
    }
}

fn unit_of(unit: &TimeUnit) -> Unit {
    match unit {
        TimeUnit::Second => Unit::Second,
        TimeUnit::Millisecond => Unit::Milli,
        TimeUnit::Microsecond => Unit::Micro,
        TimeUnit::Nanosecond => Unit::Nano,
    }
}

fn unsupported(kind: &str) -> Error {
    Error::step(format!("the type {kind} cannot be stored"))
        .hint("convert it to text, a date, or a number of at most 38 digits")
}
