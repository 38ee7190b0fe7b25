//! How a step's batch of rows meets the table's current version.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    #[default]
    Replace,
    Append,
    Upsert,
    DeleteInsert,
    ReplacePartitions,
    Scd2,
}

impl Strategy {
    pub const NAMES: [&str; 6] =
        ["replace", "append", "upsert", "delete_insert", "replace_partitions", "scd2"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Whether the table keeps rows that its inputs may no longer give.
    pub fn accumulates(self) -> bool {
        self != Strategy::Replace
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Write {
    pub strategy: Strategy,
    pub key: Vec<String>,
    /// The column that says which of two rows with one key is the later.
    pub timestamp: Option<String>,
    pub partition: Vec<String>,
    /// Whether a batch may bring columns that the table lacks.
    pub add_columns: bool,
    /// For SCD2: whether a key that is absent from the batch is closed.
    pub close_missing: bool,
    /// For SCD2: names in place of `valid_from` and `valid_to`.
    pub validity: Option<(String, String)>,
    /// For SCD2: a later `timestamp` alone opens a version, and the clock dates it.
    pub by_clock: bool,
    /// Whether a row needs a later `timestamp` to replace the table's, and not only one that is not earlier.
    /// The column may then be text.
    pub only_if_later: bool,
    /// Whether a repeated key keeps one row, in place of failing: the latest by `dedupe_by`, or else any.
    pub dedupe: bool,
    pub dedupe_by: Option<String>,
}

impl Write {
    pub fn validity_columns(&self) -> (&str, &str) {
        self.validity.as_ref().map_or(("valid_from", "valid_to"), |(from, to)| (from, to))
    }

    /// The options that this strategy needs but lacks, or has but cannot use, as a message.
    pub fn mistake(&self) -> Option<String> {
        use Strategy::{DeleteInsert, ReplacePartitions, Scd2, Upsert};
        let strategy = self.strategy;
        let keyed = matches!(strategy, Upsert | DeleteInsert | Scd2);
        let partitioned = strategy == ReplacePartitions;
        // Each option: whether it is given, whether it is needed, whether it is allowed.
        let options = [
            ("key", !self.key.is_empty(), keyed, keyed),
            ("partition", !self.partition.is_empty(), partitioned, partitioned),
            ("timestamp", self.timestamp.is_some(), false, matches!(strategy, Upsert | Scd2)),
            ("add_columns", self.add_columns, false, strategy.accumulates()),
            ("close_missing", self.close_missing, false, strategy == Scd2),
            ("validity", self.validity.is_some(), false, strategy == Scd2),
        ];
        options.into_iter().find_map(|(option, given, needed, allowed)| match (given, needed, allowed) {
            (false, true, _) => Some(format!("`write = \"{}\"` needs `{option}`", strategy.name())),
            (true, _, false) => {
                Some(format!("`{option}` has no effect with `write = \"{}\"`", strategy.name()))
            }
            _ => None,
        })
    }
}
