//! The table-function loop, over Arrow.
//!
//! ```text
//! engine:  sorted rows ─▶ Chunks ─▶ 0.arrow, 1.arrow, …        whole partitions in each
//! workers: claim a chunk ─▶ the handler ─▶ 0.parquet, 1.parquet, …
//! ```
//!
//! An input row is its number, its partition's id, and the arguments. An output row is a *link* and the
//! handler's columns. The link is the number of the input row or, for what `end_partition` gave, the count
//! of all input rows plus the partition's position. Both sides stream, a batch at a time.

pub mod bind;
mod chunks;
#[cfg(feature = "python")]
pub mod python;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tablemill_model::{Column, Schema, TableFunction, Type, Unit};

pub use arrow_array::RecordBatch;
pub use chunks::{Chunk, Chunks, stream_of};

pub const LINK: &str = "__tablemill_link";

/// How many columns of an input row come before its arguments.
pub const LEADING: usize = 2;

/// One call of a function, as each of its workers is told of it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub function: TableFunction,
    /// Under the names of their parameters.
    pub arguments: Vec<Column>,
    /// For each of the handler's parameters, its place among the arguments; `None` takes its default.
    pub places: Vec<Option<usize>>,
    pub columns: Schema,
    pub folder: PathBuf,
    pub chunks: Vec<Chunk>,
    pub input_rows: u64,
}

impl Job {
    pub fn output(&self, chunk: usize) -> PathBuf {
        self.folder.join(format!("{chunk}.parquet"))
    }
}

/// The type in which values of `kind` travel to and from a handler. It holds each of them exactly.
pub fn wire(kind: &Type) -> Type {
    match kind {
        Type::Int { bits: 64, signed: false } => Type::Decimal { precision: 20, scale: 0 },
        Type::Int { .. } | Type::Null => Type::INT64,
        Type::Float32 => Type::Float64,
        Type::Category { .. } => Type::Text,
        Type::Interval | Type::Duration(_) => Type::Duration(Unit::Micro),
        Type::List(item) => Type::List(Box::new(wire(item))),
        Type::Map(key, value) => Type::entries(&wire(key), &wire(value)),
        Type::Struct(fields) => {
            Type::Struct(fields.iter().map(|field| field.retyped(wire(&field.kind))).collect())
        }
        same => same.clone(),
    }
}
