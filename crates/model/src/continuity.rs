//! Steps that either continue from their last result or start over, as a whole.
//!
//! On its own, each `@NEW` input falls back to its whole table after a rewrite. A step with a
//! [`Continuity`] gets added rows from all of them or from none, and is told which.

use std::fmt;

use crate::TableName;

/// The saved state of a build that left some of its tables as an earlier one made them.
pub const OUT_OF_STEP: &str = "out of step";

/// A step that has one and leaves all its outputs unchanged has put its work off: nothing is recorded, so
/// its inputs are still unread the next time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Continuity {
    /// Results of another generation are never continued.
    pub generation: String,
    pub continues: Continues,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Continues {
    Never,
    IfPossible,
    /// It fails where it would have to start over, unless that was asked for or there is nothing to lose.
    OrFails,
}

/// Why a step starts over.
#[derive(Clone, Debug, PartialEq)]
pub enum Restart {
    FirstRun,
    NewGeneration,
    OutOfStep,
    Rewritten(TableName),
    OtherInputs,
}

impl Restart {
    /// Whether the user must have seen it coming.
    pub fn is_expected(&self) -> bool {
        matches!(self, Restart::FirstRun | Restart::NewGeneration)
    }
}

impl fmt::Display for Restart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Restart::FirstRun => f.write_str("it has no earlier result"),
            Restart::NewGeneration => f.write_str("its semantic version changed"),
            Restart::OutOfStep => f.write_str("its outputs were not last written together"),
            Restart::Rewritten(table) => write!(f, "`{table}` was rewritten, and not only added to"),
            Restart::OtherInputs => f.write_str("its last result came from other inputs"),
        }
    }
}
