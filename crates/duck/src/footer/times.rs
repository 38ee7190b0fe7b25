//! The range of each date and time column of a Parquet file, from its statistics alone.

use std::path::Path;

use arrow_schema::{DataType, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::statistics::Statistics;
use tablemill_model::{Error, Result};

/// What the whole numbers of a column count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counts {
    Days,
    /// Since 1970, in this many parts of a second.
    Instants(i64),
    /// Since midnight, in this many parts of a second.
    TimesOfDay(i64),
}

/// The dates or times of one row group, at any depth within a column.
#[derive(Debug)]
pub struct TimeRange {
    pub column: String,
    pub counts: Counts,
    /// The least and the greatest; `None` where the file does not say.
    pub bounds: Option<[i64; 2]>,
}

pub fn time_ranges(path: &Path) -> Result<Vec<TimeRange>> {
    let file = fs_err::File::open(path)?.into_parts().0;
    // Without the writer's own schema, the units are those in which the numbers are stored.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let metadata = ArrowReaderMetadata::load(&file, options).map_err(Error::system)?;
    let mut leaves = Vec::new();
    for field in metadata.schema().fields() {
        push_leaves(field.data_type(), &mut leaves);
    }
    let mut ranges = Vec::new();
    for group in metadata.metadata().row_groups() {
        for (chunk, counts) in group.columns().iter().zip(&leaves) {
            let Some(counts) = *counts else { continue };
            let nulls = chunk.statistics().and_then(Statistics::null_count_opt).unwrap_or(0);
            if nulls == chunk.num_values() as u64 {
                continue;
            }
            let column = chunk.column_path().parts().first().cloned().unwrap_or_default();
            ranges.push(TimeRange { column, counts, bounds: chunk.statistics().and_then(bounds) });
        }
    }
    Ok(ranges)
}

fn bounds(statistics: &Statistics) -> Option<[i64; 2]> {
    match statistics {
        Statistics::Int32(values) => Some([i64::from(*values.min_opt()?), i64::from(*values.max_opt()?)]),
        Statistics::Int64(values) => Some([*values.min_opt()?, *values.max_opt()?]),
        _ => None,
    }
}

/// Adds an entry for each of Parquet's own columns, which come in depth-first order.
fn push_leaves(kind: &DataType, leaves: &mut Vec<Option<Counts>>) {
    let per_second = |unit: &TimeUnit| super::unit_of(unit).per_second();
    match kind {
        DataType::List(inner) | DataType::Map(inner, _) => push_leaves(inner.data_type(), leaves),
        DataType::Struct(fields) => {
            for field in fields {
                push_leaves(field.data_type(), leaves);
            }
        }
        DataType::Date32 => leaves.push(Some(Counts::Days)),
        DataType::Timestamp(unit, _) => leaves.push(Some(Counts::Instants(per_second(unit)))),
        DataType::Time64(unit) => leaves.push(Some(Counts::TimesOfDay(per_second(unit)))),
        _ => leaves.push(None),
    }
}
