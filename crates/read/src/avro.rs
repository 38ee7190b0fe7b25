//! Avro container files. They say their own types, so one is turned into Parquet and read as that.

use std::io::BufReader;
use std::path::PathBuf;

use arrow_avro::reader::ReaderBuilder;
use tablemill_model::{Error, Limit, Result, SourceFile};

use crate::arrow::write_parquet;
use crate::{Reader, bytes};

pub(crate) fn as_parquet(reader: &Reader, file: &SourceFile, limit: &Limit) -> Result<PathBuf> {
    let batches = ReaderBuilder::new().with_batch_size(8192).build(BufReader::new(bytes::open(&file.path)?));
    let batches = batches.map_err(|error| Error::step(format!("not an Avro file: {error}")))?;
    let path = (reader.scratch)(".parquet");
    write_parquet(batches, &path, limit).map(|()| path)
}
