//! What a handler gives, checked against the declared columns and streamed to a Parquet file.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};
use tablemill_model::text::{counted, listed};
use tablemill_model::{Column, Type};

use super::builder::Builder;
use super::{broken, refusal, shown, unexpected};
use crate::{Job, LINK};

/// Rows are written once there are this many, or they take this much memory.
const GROUP_ROWS: usize = 1 << 17;
const GROUP_BYTES: usize = 16 << 20;

type Value<'py> = Bound<'py, PyAny>;

/// Which input rows some output rows belong to.
#[derive(Clone, Copy)]
pub(super) enum Links<'a> {
    All(i64),
    Each(&'a [i64]),
}

pub(super) struct Output<'a> {
    job: &'a Job,
    file: ArrowWriter<fs_err::File>,
    schema: SchemaRef,
    links: Vec<i64>,
    builders: Vec<Builder>,
    bytes: usize,
    pub rows: u64,
}

impl<'a> Output<'a> {
    pub fn new(job: &'a Job, file: fs_err::File) -> PyResult<Self> {
        let mut builders: Vec<_> =
            job.columns.iter().map(|column| Builder::new(&column.kind, job.function.coerces)).collect();
        let fields = job.columns.iter().zip(&mut builders);
        let fields = fields
            .map(|(column, builder)| Field::new(&column.name, builder.finish().data_type().clone(), true));
        let fields: Vec<_> = [Field::new(LINK, DataType::Int64, false)].into_iter().chain(fields).collect();
        let schema = Arc::new(Schema::new(fields));
        // The file is read once, at once, so nothing that makes it smaller would pay.
        let plain = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None);
        let file = ArrowWriter::try_new(file, schema.clone(), Some(plain.build())).map_err(broken)?;
        Ok(Self { job, file, schema, links: Vec::new(), builders, bytes: 0, rows: 0 })
    }

    /// Takes what a row-wise method returned. A `None` among the rows ends them.
    pub fn push_rows(&mut self, rows: &Value, link: i64) -> PyResult<()> {
        if rows.is_none() {
            return Ok(());
        }
        for row in rows.try_iter().map_err(|_| self.not_a_row("returned", rows))? {
            let row = row?;
            match row.cast::<PyTuple>() {
                Ok(tuple) => self.push_row(tuple, link)?,
                Err(_) if row.is_none() => break,
                Err(_) => self.push_row(
                    &row.cast::<PyList>().map_err(|_| self.not_a_row("gave", &row))?.to_tuple(),
                    link,
                )?,
            }
        }
        Ok(())
    }

    #[inline]
    fn push_row(&mut self, row: &Bound<'_, PyTuple>, link: i64) -> PyResult<()> {
        if row.len() != self.builders.len() {
            return Err(self.wrong_width(row));
        }
        for (position, builder) in self.builders.iter_mut().enumerate() {
            let value = row.get_borrowed_item(position)?;
            self.bytes += builder.push(&value).ok_or_else(|| misfit(&self.job.columns[position], &value))?;
        }
        self.links.push(link);
        self.write_if_full()
    }

    pub fn push_nulls(&mut self, link: i64) -> PyResult<()> {
        self.bytes += self.builders.iter_mut().map(Builder::push_null).sum::<usize>();
        self.links.push(link);
        self.write_if_full()
    }

    /// For each column, whether [`Output::push_columns`] takes it as an Arrow stream.
    pub fn takes_arrays(&self) -> Vec<bool> {
        self.builders.iter().map(Builder::takes_arrays).collect()
    }

    /// Takes columns of `rows` values each: lists, or the bytes of Arrow streams in the wire types.
    pub fn push_columns(&mut self, columns: &[Value], rows: usize, links: Links) -> PyResult<()> {
        let has_arrays = columns.iter().any(|column| column.is_instance_of::<PyBytes>());
        if has_arrays {
            self.write(Vec::new())?;
        }
        let mut arrays = vec![None; columns.len()];
        for (position, values) in columns.iter().enumerate() {
            if let Ok(stream) = values.cast::<PyBytes>() {
                let batch = StreamReader::try_new(stream.as_bytes(), None).map_err(broken)?.next();
                let batch = batch.ok_or_else(|| unexpected("a column has no batch"))?.map_err(broken)?;
                arrays[position] = Some(batch.column(0).clone());
                continue;
            }
            for value in values.cast::<PyList>()? {
                let pushed = self.builders[position].push(&value);
                self.bytes += pushed.ok_or_else(|| misfit(&self.job.columns[position], &value))?;
            }
        }
        match links {
            Links::All(link) => self.links.extend(std::iter::repeat_n(link, rows)),
            Links::Each(links) => self.links.extend(links),
        }
        if has_arrays { self.write(arrays) } else { self.write_if_full() }
    }

    /// Gives the number of rows.
    pub fn finish(mut self) -> PyResult<u64> {
        self.write(Vec::new())?;
        self.file.close().map_err(broken)?;
        Ok(self.rows)
    }

    #[inline]
    fn write_if_full(&mut self) -> PyResult<()> {
        if self.links.len() < GROUP_ROWS && self.bytes < GROUP_BYTES {
            Ok(())
        } else {
            self.write(Vec::new())
        }
    }

    /// Writes the waiting rows. A column that is `ready` stands in for its builder's.
    fn write(&mut self, mut ready: Vec<Option<ArrayRef>>) -> PyResult<()> {
        if self.links.is_empty() {
            return Ok(());
        }
        self.rows += self.links.len() as u64;
        self.bytes = 0;
        ready.resize(self.builders.len(), None);
        let links: ArrayRef = Arc::new(Int64Array::from(std::mem::take(&mut self.links)));
        let columns = ready.into_iter().zip(&mut self.builders);
        let columns = columns.map(|(ready, builder)| ready.unwrap_or_else(|| builder.finish()));
        let batch = RecordBatch::try_new(self.schema.clone(), [links].into_iter().chain(columns).collect());
        self.file.write(&batch.map_err(broken)?).map_err(broken)?;
        if self.file.in_progress_rows() >= GROUP_ROWS || self.file.in_progress_size() >= GROUP_BYTES {
            self.file.flush().map_err(broken)?;
        }
        Ok(())
    }

    fn not_a_row(&self, verb: &str, value: &Value) -> PyErr {
        let hint = format!(
            "yield tuples of {}; one with a single value is `(value,)`",
            listed(self.job.columns.names())
        );
        refusal(value.py(), format!("it {verb} {} in place of a row", shown(value)), &hint)
    }

    fn wrong_width(&self, row: &Bound<'_, PyTuple>) -> PyErr {
        let columns = &self.job.columns;
        let problem = match (columns.get(row.len()), row.get_item(columns.len())) {
            (Some(column), _) => format!("no value for column `{}`", column.name),
            (None, extra) => format!("no column for {}", extra.as_ref().map(shown).unwrap_or_default()),
        };
        let hint = format!("give {}: {}", counted(columns.len() as u64, "value"), listed(columns.names()));
        refusal(row.py(), format!("the row {} has {problem}", shown(row)), &hint)
    }
}

#[cold]
fn misfit(column: &Column, value: &Value) -> PyErr {
    let class = value.get_type().name().map(|name| name.to_string()).unwrap_or_default();
    let message =
        format!("column `{}` is {}, which cannot hold {} ({class})", column.name, column.kind, shown(value));
    let hint = match column.kind {
        Type::Timestamp { .. } if class == "datetime" => {
            "a time with a zone needs `timestamptz`, and one without, `timestamp`"
        }
        _ => "convert the value, or declare another type for the column",
    };
    refusal(value.py(), message, hint)
}
