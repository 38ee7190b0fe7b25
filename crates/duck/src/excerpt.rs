//! A few row groups of a Parquet file, as a file of their own.
//!
//! DuckDB spends some microseconds on each column of each row group, whatever it then reads. For a few rows
//! of a long file, that is most of the work.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{
    ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy, RowGroupMetaData,
};
use parquet::file::writer::SerializedFileWriter;
use tablemill_model::{Error, Result};

/// Copying so many bytes takes as long as DuckDB spends on one column of one row group.
const BYTES_PER_CHUNK: usize = 10_000;

/// Copies the row groups that hold `rows`, without decoding them, and gives the position of their first row.
/// Gives `None`, and writes nothing, where that would save no time.
pub fn excerpt(from: &Path, rows: &Range<u64>, to: &Path) -> Result<Option<u64>> {
    copy(&fs_err::File::open(from)?.into_parts().0, rows, to).map_err(Error::system)
}

fn copy(file: &File, rows: &Range<u64>, to: &Path) -> parquet::errors::Result<Option<u64>> {
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let footer = ParquetMetaDataReader::new().with_metadata_options(Some(options)).parse_and_finish(file)?;
    let (mut wanted, mut first, mut start) = (Vec::new(), None, 0);
    for group in footer.row_groups() {
        let end = start + group.num_rows() as u64;
        if start < rows.end && rows.start < end {
            first.get_or_insert(start);
            wanted.push(group);
        }
        start = end;
    }
    let schema = footer.file_metadata().schema_descr();
    let spared = (footer.num_row_groups() - wanted.len()) * schema.num_columns();
    if wanted.iter().map(|group| group.compressed_size() as usize).sum::<usize>() >= spared * BYTES_PER_CHUNK
    {
        return Ok(None);
    }
    let mut writer =
        SerializedFileWriter::new(File::create(to)?, schema.root_schema_ptr(), Default::default())?;
    for group in wanted {
        append_group(&mut writer, file, group)?;
    }
    writer.close()?;
    Ok(first)
}

/// Adds a row group of `file` as it is.
pub fn append_group<W: Write + Send>(
    writer: &mut SerializedFileWriter<W>,
    file: &File,
    group: &RowGroupMetaData,
) -> parquet::errors::Result<()> {
    let mut copied = writer.next_row_group()?;
    for chunk in group.columns() {
        let whole = ColumnCloseResult {
            bytes_written: chunk.compressed_size() as u64,
            rows_written: group.num_rows() as u64,
            metadata: chunk.clone(),
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        copied.append_column(file, whole)?;
    }
    copied.close().map(drop)
}
