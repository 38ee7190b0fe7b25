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
    /// As many rows, made from the same inputs by a later revision. They stand for the parent's, but a fix or a
    /// stamp such as `loaded_at` has changed some values.
    Remade,
    /// For a source: first come the rows of the parent's files, in the parent's order, and then those of new
    /// files. `removed` has the positions, in the parent, of the rows whose files are gone. The files may have
    /// been read again, in other types.
    SameFiles { removed: Vec<Range<u64>> },
    /// For a source: a file that had been removed is back, so rows that look new may have been read before.
    FileReturned,
    /// For a source: files were edited, or swapped for others.
    Edited,
}

/// Follows a reader's position in a table from one version to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Position {
    /// The first `rows` rows have been read, and the others have not. With `some_removed`, other rows that
    /// were read have left the table with their files.
    After { rows: u64, some_removed: bool },
    /// Read and unread rows are mixed, and only their values can tell them apart.
    Mixed,
    /// Not even their values can.
    Lost,
}

impl Position {
    /// The position in a version that has this relation to a parent of `parent_rows` rows.
    pub fn across(self, relation: &Relation, parent_rows: u64) -> Self {
        match (self, relation) {
            (_, Relation::FileReturned) => Self::Lost,
            // The rows that left may be ones that were never read.
            (Self::Mixed, Relation::SameFiles { removed }) if !removed.is_empty() => Self::Lost,
            (Self::Mixed | Self::Lost, _) => self,
            (Self::After { .. }, Relation::Edited) => Self::Mixed,
            (Self::After { rows, .. }, Relation::SameRows | Relation::Remade)
                if rows == parent_rows || rows == 0 =>
            {
                self
            }
            (Self::After { .. }, Relation::SameRows | Relation::Remade) => Self::Mixed,
            (Self::After { rows, some_removed }, Relation::SameFiles { removed }) => {
                let gone: u64 =
                    removed.iter().map(|range| range.end.min(rows).saturating_sub(range.start)).sum();
                Self::After { rows: rows - gone, some_removed: some_removed || gone > 0 }
            }
        }
    }
}

/// What `run TABLE --on-rewrite` does with a step that appends, when its `@NEW` input was rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnRewrite {
    /// Starts the table afresh, from the whole input.
    Replace,
    /// Appends from the whole input.
    Append,
    /// Counts the whole input as read.
    Skip,
}

impl std::str::FromStr for OnRewrite {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(text.into()).map_err(|_| "use `replace`, `append` or `skip`")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_follows_the_rows_that_were_read() {
        let after = |rows, some_removed| Position::After { rows, some_removed };
        let without = |removed: &[(u64, u64)]| Relation::SameFiles {
            removed: removed.iter().map(|&(start, end)| start..end).collect(),
        };
        for (from, relation, to) in [
            (after(6, false), without(&[]), after(6, false)),
            (after(6, false), without(&[(0, 2), (4, 6)]), after(2, true)),
            (after(6, false), without(&[(6, 8)]), after(6, false)),
            (after(10, true), Relation::SameRows, after(10, true)),
            (after(6, false), Relation::SameRows, Position::Mixed),
            (Position::Mixed, Relation::FileReturned, Position::Lost),
            (Position::Lost, without(&[]), Position::Lost),
            (after(6, false), Relation::Edited, Position::Mixed),
            (Position::Mixed, without(&[(0, 1)]), Position::Lost),
            (Position::Lost, Relation::Edited, Position::Lost),
        ] {
            assert_eq!(from.across(&relation, 10), to, "{from:?} {relation:?}");
        }
    }
}
