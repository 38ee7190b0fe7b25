//! Avro container files. They say their own types, so one is turned into Parquet and read as that.

use std::io::BufReader;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use arrow_avro::reader::ReaderBuilder;
use tablemill_model::{Error, Limit, Result};

use crate::Reader;
use crate::arrow::write_parquet;

pub(crate) fn as_parquet(reader: &Reader, path: &Path, limit: &Limit) -> Result<PathBuf> {
    let damaged = |why: &dyn std::fmt::Display| Error::step(format!("not a whole Avro file: {why}"));
    let (file, mut ending) = (fs_err::File::open(path)?.into_parts().0, [0; 16]);
    let last = file.metadata()?.len().saturating_sub(ending.len() as u64);
    let batches = ReaderBuilder::new().with_batch_size(8192).build(BufReader::new(&file));
    let batches = batches.map_err(|error| damaged(&error))?;
    // The library takes a block that is cut off for the end of the file.
    if file.read_exact_at(&mut ending, last).is_err() || ending != batches.avro_header().sync() {
        return Err(damaged(&"it is cut off"));
    }
    let parquet = (reader.scratch)(".parquet");
    write_parquet(batches, &parquet, limit).map(|()| parquet)
}
