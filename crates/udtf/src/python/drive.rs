//! A handler's life: a new instance for each partition, `process` for its rows, then `end_partition`.

use std::io::ErrorKind;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tablemill_model::text::counted;
use tablemill_model::{Feeding, Sample};

use super::output::{Links, Output};
use super::reader::Reader;
use super::{broken, refusal, shown};
use crate::chunks::numbers;
use crate::{Chunk, Job, LEADING};

type Value<'py> = Bound<'py, PyAny>;

/// An exception, with the input row that it came at or, for a whole batch or partition, the last of those.
pub struct Failed {
    pub error: PyErr,
    pub method: &'static str,
    pub row: Option<Box<Sample>>,
}

/// Works through the chunks that no other worker has claimed, and gives the number of rows that came out.
///
/// `handler` is a `tablemill._udtf.handler.Handler`.
pub fn run(job: &Job, handler: &Value) -> Result<u64, Failed> {
    let mut rows = 0;
    let outside = |error| Failed { error, method: "", row: None };
    for (position, chunk) in job.chunks.iter().enumerate() {
        let file = match fs_err::File::create_new(job.output(position)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
            file => file.map_err(|error| outside(error.into()))?,
        };
        let mut driver = Driver::new(job, handler, chunk, file).map_err(outside)?;
        driver.drive(chunk).map_err(|error| driver.failed(error))?;
        rows += driver.output.finish().map_err(outside)?;
        fs_err::remove_file(&chunk.input).map_err(|error| outside(error.into()))?;
    }
    Ok(rows)
}

/// A row of a batch.
type Place = (RecordBatch, usize);

struct Partition<'py> {
    id: i64,
    instance: Value<'py>,
    /// Bound to the instance, if the class has it.
    process: Option<Value<'py>>,
}

struct Driver<'a, 'py> {
    job: &'a Job,
    handler: &'a Value<'py>,
    class: Value<'py>,
    defaults: Vec<Value<'py>>,
    output: Output<'a>,
    partition: Option<Partition<'py>>,
    /// The link of what the present partition's `end_partition` gives.
    end_link: i64,
    /// The rows that wait to be handed over as one frame: their positions in the chunk, and their numbers.
    waiting: (Vec<usize>, Vec<i64>),
    method: &'static str,
    /// The batch being read, and the row that was last begun.
    at: Option<Place>,
}

impl<'a, 'py> Driver<'a, 'py> {
    fn new(job: &'a Job, handler: &'a Value<'py>, chunk: &Chunk, file: fs_err::File) -> PyResult<Self> {
        let output = Output::new(job, file)?;
        if job.function.feeding != Feeding::Rows {
            handler.call_method1("open", (&chunk.input, output.takes_arrays()))?;
        }
        Ok(Self {
            job,
            handler,
            class: handler.getattr("new")?,
            defaults: handler.getattr("defaults")?.extract()?,
            output,
            partition: None,
            end_link: (job.input_rows + chunk.partitions_before) as i64,
            waiting: Default::default(),
            method: "",
            at: None,
        })
    }

    fn drive(&mut self, chunk: &Chunk) -> PyResult<()> {
        let (py, job) = (self.handler.py(), self.job);
        let mut position = 0;
        for batch in
            StreamReader::try_new_buffered(fs_err::File::open(&chunk.input)?, None).map_err(broken)?
        {
            let batch = batch.map_err(broken)?;
            let (links, partitions) =
                (numbers(&batch, 0).map_err(broken)?, numbers(&batch, 1).map_err(broken)?);
            let readers = Reader::all(py, &job.arguments, &batch.columns()[LEADING..])?;
            for (row, (&link, &id)) in links.iter().zip(partitions).enumerate() {
                if self.partition.as_ref().is_some_and(|partition| partition.id != id) {
                    self.end_partition()?;
                }
                match &mut self.at {
                    Some((_, at)) if row > 0 => *at = row,
                    at => *at = Some((batch.clone(), row)),
                }
                if self.partition.is_none() {
                    self.begin_partition(id)?;
                }
                if job.function.strict && readers.iter().any(|reader| reader.is_null(row)) {
                    self.output.push_nulls(link)?;
                } else if job.function.feeding == Feeding::Rows {
                    self.process_row(&readers, row, link)?;
                } else {
                    self.add_to_frame(position + row, link)?;
                }
            }
            position += batch.num_rows();
        }
        self.end_partition()
    }

    fn begin_partition(&mut self, id: i64) -> PyResult<()> {
        self.method = "__init__";
        let instance = self.class.call0()?;
        let process = instance.getattr_opt(intern!(instance.py(), "process"))?;
        self.partition = Some(Partition { id, instance, process });
        self.method = "process";
        Ok(())
    }

    fn process(&self) -> Option<&Value<'py>> {
        self.partition.as_ref()?.process.as_ref()
    }

    #[inline]
    fn process_row(&mut self, readers: &[Reader<'_, 'py>], row: usize, link: i64) -> PyResult<()>
    where
        'py: 'a,
    {
        let Some(process) = self.process() else { return Ok(()) };
        let argument = |(parameter, place): (usize, &Option<usize>)| match place {
            Some(place) => readers[*place].value(row),
            None => Ok(self.defaults[parameter].clone()),
        };
        let arguments = self.job.places.iter().enumerate().map(argument).collect::<PyResult<Vec<_>>>()?;
        let rows = process.call1(PyTuple::new(process.py(), arguments)?)?;
        self.output.push_rows(&rows, link)
    }

    fn add_to_frame(&mut self, position: usize, link: i64) -> PyResult<()> {
        self.waiting.0.push(position);
        self.waiting.1.push(link);
        match self.job.function.feeding {
            Feeding::Batches(most) if self.waiting.0.len() == most.get() => self.process_frame(),
            _ => Ok(()),
        }
    }

    /// The waiting rows as a frame, and their numbers.
    fn take_frame(&mut self) -> PyResult<(Value<'py>, Vec<i64>)> {
        let (positions, links) = std::mem::take(&mut self.waiting);
        let start = positions.first().copied().unwrap_or_default();
        let length = positions.last().map_or(0, |last| last + 1 - start);
        // A strict function skips rows, which leaves gaps.
        let kept: Option<Vec<_>> =
            (length > positions.len()).then(|| positions.iter().map(|at| at - start).collect());
        Ok((self.handler.call_method1(intern!(self.handler.py(), "frame"), (start, length, kept))?, links))
    }

    fn process_frame(&mut self) -> PyResult<()> {
        let (frame, links) = self.take_frame()?;
        let Some(process) = self.process() else { return Ok(()) };
        let mut given = 0;
        self.each_frame(&process.call1((frame,))?, |output, columns, rows| {
            given += rows;
            links
                .get(given - rows..given)
                .map_or(Ok(()), |links| output.push_columns(columns, rows, Links::Each(links)))
        })?;
        if given != links.len() {
            let message = format!(
                "it gave {} for {}",
                counted(given as u64, "row"),
                counted(links.len() as u64, "row")
            );
            let hint =
                "a `process` that takes frames gives one row for each; `end_partition` may give any number";
            return Err(refusal(self.handler.py(), message, hint));
        }
        Ok(())
    }

    fn each_frame(
        &mut self,
        result: &Value<'py>,
        mut take: impl FnMut(&mut Output, &[Value<'py>], usize) -> PyResult<()>,
    ) -> PyResult<()> {
        for piece in self.handler.call_method1(intern!(result.py(), "columns"), (result,))?.try_iter()? {
            let (columns, rows): (Vec<Value>, usize) = piece?.extract()?;
            take(&mut self.output, &columns, rows)?;
        }
        Ok(())
    }

    fn end_partition(&mut self) -> PyResult<()> {
        let (function, link) = (&self.job.function, self.end_link);
        if matches!(function.feeding, Feeding::Batches(_)) && !self.waiting.0.is_empty() {
            self.process_frame()?;
        }
        let Some(Partition { instance, .. }) = self.partition.take().filter(|_| function.ends) else {
            return Ok(());
        };
        self.end_link += 1;
        self.method = "end_partition";
        let name = intern!(instance.py(), "end_partition");
        let result = match function.feeding {
            Feeding::Rows => return self.output.push_rows(&instance.call_method0(name)?, link),
            Feeding::Batches(_) => instance.call_method0(name)?,
            Feeding::Partitions => instance.call_method1(name, (self.take_frame()?.0,))?,
        };
        self.each_frame(&result, |output, columns, rows| output.push_columns(columns, rows, Links::All(link)))
    }

    fn failed(&self, error: PyErr) -> Failed {
        let arguments = &self.job.arguments;
        let row = self.at.as_ref().filter(|_| !arguments.is_empty()).and_then(|(batch, row)| {
            let readers = Reader::all(self.handler.py(), arguments, &batch.columns()[LEADING..]).ok()?;
            let cell = |reader: &Reader| match reader.value(*row) {
                Ok(value) => (!value.is_none()).then(|| shown(&value)),
                Err(_) => Some("?".to_owned()),
            };
            let columns = arguments.iter().map(|argument| argument.name.clone()).collect();
            Some(Box::new(Sample { columns, rows: vec![readers.iter().map(cell).collect()] }))
        });
        Failed { error, method: self.method, row }
    }
}
