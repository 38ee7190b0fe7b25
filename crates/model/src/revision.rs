//! Each kind of step has a revision, which is part of what its results depend on.
//!
//! Raise a kind's revision with any fix that changes what its steps give. Tables that the faulty code built
//! are then stale. A new revision counts as new code, so it never makes a step append again.

use crate::fingerprint::ENCODING;
use crate::{Body, Runtime, Step};

/// The value of [`crate::Fact::Revision`], such as `sql 1.2`: the kind, the encoding and the revision.
pub fn of(step: &Step) -> Option<String> {
    let (kind, revision) = match &step.body {
        Body::Saved => return None,
        Body::Source(_) => ("files", 2),
        Body::External(_) => ("external", 2),
        Body::Load(_) => ("load", 2),
        Body::Query(_) => ("sql", 2),
        Body::Function(function) => match function.runtime {
            Runtime::Python | Runtime::Spark => ("python", 2),
            Runtime::R | Runtime::SparkR => ("r", 2),
        },
    };
    Some(format!("{kind} {ENCODING}.{revision}"))
}

/// The kind of step that a revision is for.
pub fn kind(revision: &str) -> &str {
    revision.split_once(' ').map_or(revision, |(kind, _)| kind)
}
