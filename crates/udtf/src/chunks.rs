//! Cuts sorted input rows into files that workers can take one by one.

use std::io::BufWriter;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::Schema;
use serde::{Deserialize, Serialize};
use tablemill_model::{Error, Feeding, Result};

/// Enough chunks to keep the cores evenly busy. It does not follow their number, so that no result can.
const CHUNKS: u64 = 64;
const MOST_ROWS: u64 = 1 << 17;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    pub input: PathBuf,
    /// How many partitions come before its first.
    pub partitions_before: u64,
}

pub struct Chunks {
    folder: PathBuf,
    wanted_rows: u64,
    cuts_anywhere: bool,
    chunks: Vec<Chunk>,
    /// The last chunk's file, and how many rows it has.
    open: Option<(StreamWriter<BufWriter<fs_err::File>>, u64)>,
    last_partition: Option<i64>,
    partitions: u64,
}

impl Chunks {
    /// For so many `rows` in all. With `cuts_anywhere`, each chunk is a partition.
    pub fn new(folder: &Path, rows: u64, feeding: Feeding, cuts_anywhere: bool) -> Self {
        let batch = if let Feeding::Batches(rows) = feeding { rows.get() as u64 } else { 1 };
        Self {
            folder: folder.to_owned(),
            wanted_rows: (rows / CHUNKS).clamp(1, MOST_ROWS).next_multiple_of(batch),
            cuts_anywhere,
            chunks: Vec::new(),
            open: None,
            last_partition: None,
            partitions: 0,
        }
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut start = 0;
        for (row, &partition) in numbers(batch, 1)?.iter().enumerate() {
            let begins = self.last_partition.replace(partition) != Some(partition) || self.cuts_anywhere;
            let is_full = |(_, rows): &(_, u64)| rows + (row - start) as u64 >= self.wanted_rows;
            if begins && self.open.as_ref().is_none_or(is_full) {
                self.write(&batch.slice(start, row - start))?;
                self.start_chunk(&batch.schema())?;
                start = row;
            }
            self.partitions += u64::from(begins);
        }
        self.write(&batch.slice(start, batch.num_rows() - start))
    }

    pub fn finish(mut self) -> Result<Vec<Chunk>> {
        self.close()?;
        Ok(self.chunks)
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let Some((file, rows)) = self.open.as_mut().filter(|_| batch.num_rows() > 0) else { return Ok(()) };
        *rows += batch.num_rows() as u64;
        file.write(batch).map_err(Error::system)
    }

    fn start_chunk(&mut self, schema: &Schema) -> Result<()> {
        self.close()?;
        let input = self.folder.join(format!("{}.arrow", self.chunks.len()));
        let file = StreamWriter::try_new_buffered(fs_err::File::create(&input)?, schema);
        self.open = Some((file.map_err(Error::system)?, 0));
        self.chunks.push(Chunk { input, partitions_before: self.partitions });
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.open.take().map_or(Ok(()), |(mut file, _)| file.finish().map_err(Error::system))
    }
}

/// One of the leading columns of input rows.
pub(crate) fn numbers(batch: &RecordBatch, column: usize) -> Result<&[i64]> {
    let numbers = batch.column(column).as_primitive_opt::<Int64Type>();
    Ok(numbers.ok_or_else(|| Error::internal("input rows are not numbered"))?.values())
}

/// Batches as the bytes of an Arrow stream.
pub fn stream_of(schema: &Schema, batches: &[RecordBatch]) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), schema).map_err(Error::internal)?;
    batches.iter().try_for_each(|batch| writer.write(batch)).map_err(Error::internal)?;
    writer.into_inner().map_err(Error::internal)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, Int64Array};
    use arrow_ipc::reader::StreamReader;

    use super::*;

    #[test]
    fn chunks_keep_every_row_in_order_and_never_cut_a_partition() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..40 {
            let mut partitions = vec![0_i64];
            let mean = random.u32(1..50);
            for _ in 0..random.usize(0..600) {
                partitions.push(partitions[partitions.len() - 1] + i64::from(random.u32(0..mean) == 0));
            }
            let folder = tempfile::tempdir().unwrap();
            let mut chunks = Chunks::new(folder.path(), partitions.len() as u64, Feeding::Rows, false);
            for piece in partitions.chunks(random.usize(1..100)) {
                let column: ArrayRef = Arc::new(Int64Array::from(piece.to_vec()));
                let columns = [("row", column.clone()), ("partition", column)];
                chunks.push(&RecordBatch::try_from_iter(columns).unwrap()).unwrap();
            }
            let mut read: Vec<i64> = Vec::new();
            for chunk in chunks.finish().unwrap() {
                let start = read.len();
                for batch in StreamReader::try_new(std::fs::File::open(chunk.input).unwrap(), None).unwrap() {
                    read.extend(numbers(&batch.unwrap(), 1).unwrap());
                }
                assert_eq!(read[start], chunk.partitions_before as i64);
                assert!(start == 0 || read[start - 1] != read[start]);
            }
            assert_eq!(read, partitions);
        }
    }
}
