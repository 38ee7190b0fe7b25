//! How a version's rows relate to those of an earlier version, where it does not simply extend it.
//!
//! `@NEW` uses this to tell which rows a step has read before.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::VersionId;

#[derive(Clone, Debug, PartialEq)]
pub struct Ancestry {
    pub parent: VersionId,
    pub relation: Relation,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    /// The parent's rows and no others, in any order.
    SameRows,
    /// For a source: first come the rows of the parent's files, in the parent's order, and then those of new
    /// files. `removed` has the positions, in the parent, of the rows whose files are gone. The files may have
    /// been read again, in other types.
    SameFiles { removed: Vec<Range<u64>> },
    /// For a source: a file that had been removed is back, so rows that look new may have been read before.
    FileReturned,
}
