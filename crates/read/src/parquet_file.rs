//! Parquet files, which state their types, and what pandas and warehouses put in them that no table holds as it is.

mod foreign;

use std::path::{Path, PathBuf};

use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use serde_json::Value;
use tablemill_duck::footer::Footer;
use tablemill_model::sql_text::identifier;
use tablemill_model::{Error, Format, Limit, Result, Schema, SourceFile, Type};

use crate::{Columns, Evidence, Reader, Rows, Table, avro, bytes};

pub(crate) struct ParquetFile {
    path: PathBuf,
    footer: Footer,
    index: Option<RangeIndex>,
}

/// An index of pandas whose labels are not in the file, since three numbers tell them.
struct RangeIndex {
    name: String,
    start: i64,
    step: i64,
}

pub(crate) fn survey(reader: &Reader, limit: &Limit, file: &SourceFile) -> Result<Table> {
    let mut path = reader.unzipped(file, limit)?;
    if file.format == Format::Avro {
        path = avro::as_parquet(reader, &path, limit)?;
    }
    let metadata = ArrowReaderMetadata::load(fs_err::File::open(&path)?.file(), ArrowReaderOptions::new())
        .map_err(|error| Error::step(format!("not a whole Parquet file: {error}")))?;
    if foreign::is_in(metadata.schema()) {
        path = foreign::converted(reader, &path, &metadata, limit)?;
    }
    let footer = Footer::read(&path)?;
    let mut columns = Columns::default();
    for column in footer.schema.iter() {
        *columns.entry(&column.name) = Evidence::Typed(column.kind.clone());
    }
    let index = RangeIndex::of(&metadata, footer.rows)
        .filter(|index| reader.restores_index && columns.find(&index.name).is_none());
    if let Some(index) = &index {
        *columns.entry(&index.name) = Evidence::Typed(Type::INT64);
    }
    Ok(Table { columns, rows: Rows::Parquet(ParquetFile { path, footer, index }), ..Table::default() })
}

impl RangeIndex {
    /// `None` for an index without a name, and for one that was left behind when rows were filtered.
    fn of(metadata: &ArrowReaderMetadata, rows: u64) -> Option<Self> {
        let described: Value = serde_json::from_str(metadata.schema().metadata().get("pandas")?).ok()?;
        let index = described["index_columns"].as_array()?.iter().find(|index| index["kind"] == "range")?;
        let [start, stop, step] =
            [index["start"].as_i64()?, index["stop"].as_i64()?, index["step"].as_i64()?];
        let span = (i128::from(stop) - i128::from(start)) * i128::from(step.signum());
        let length = (step != 0).then(|| (span.max(0) as u128).div_ceil(u128::from(step.unsigned_abs())))?;
        let name = index["name"].as_str().filter(|name| !name.is_empty())?.to_owned();
        (length == u128::from(rows)).then_some(Self { name, start, step })
    }
}

impl ParquetFile {
    pub fn is_stored_as(&self, schema: &Schema) -> bool {
        self.footer.is_stored && self.footer.schema == *schema
    }

    /// Gives the number of rows.
    pub fn copy_to(&self, path: &Path, limit: &Limit) -> Result<u64> {
        // A file that was fetched or unzipped into the scratch folder is a copy already.
        if self.path.parent() != path.parent() || std::fs::hard_link(&self.path, path).is_err() {
            bytes::copy_file(&self.path, path, limit)?;
        }
        Ok(self.footer.rows)
    }

    pub fn query(&self) -> String {
        let stored = self.footer.stored_query(&self.path);
        match &self.index {
            None => stored,
            Some(RangeIndex { name, start, step }) => {
                let label = format!("({start} + {step} * (row_number() over () - 1))::bigint");
                format!("select *, {label} as {} from ({stored})", identifier(name))
            }
        }
    }
}
