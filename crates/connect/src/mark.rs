//! The mark that a delivery leaves at its target: `VERSION-ROWS-OWNER`.
//!
//! It has only digits, lower-case letters and hyphens, and at most 63 of them, so that every system can keep it.
//! With `writing-` in front, it still says whose the table is, but not what it holds. Store format 2 wrote no owner.

const UNSURE: &str = "writing";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark<'a> {
    pub text: &'a str,
    pub version: Option<&'a str>,
    /// The id of the store that wrote it; empty if it names none.
    pub owner: &'a str,
    /// The number of rows, if the table is known to hold `version`.
    rows: Option<u64>,
}

impl<'a> Mark<'a> {
    pub fn parse(text: &'a str) -> Self {
        let unsure = text.strip_prefix(UNSURE).map(|rest| rest.trim_start_matches('-'));
        let mut fields = unsure.unwrap_or(text).split('-');
        let version = fields.next().filter(|version| !version.is_empty());
        let rows = fields.next().and_then(|rows| rows.parse().ok()).filter(|_| unsure.is_none());
        Self { text, version, rows, owner: fields.next().unwrap_or_default() }
    }
}

pub(crate) fn written(version: &str, rows: u64, owner: &str) -> String {
    format!("{version}-{rows}-{owner}")
}

/// The mark of a table that has the same owner, and holds no known version.
pub(crate) fn unsure(mark: &str) -> String {
    if mark.starts_with(UNSURE) { mark.to_owned() } else { format!("{UNSURE}-{mark}") }
}

/// What a target holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    Absent,
    /// A table that Tablemill did not create.
    Foreign,
    /// A table that some store delivered, with its number of rows where the system can tell.
    Marked {
        mark: String,
        rows: Option<u64>,
    },
    /// A folder whose files are not the parts of one table.
    Mixed {
        marks: Vec<String>,
        has_foreign: bool,
    },
}

impl Found {
    pub fn marks(&self) -> Vec<Mark<'_>> {
        match self {
            Found::Absent | Found::Foreign => Vec::new(),
            Found::Marked { mark, .. } => vec![Mark::parse(mark)],
            Found::Mixed { marks, .. } => marks.iter().map(|mark| Mark::parse(mark)).collect(),
        }
    }

    /// Whether it is, or has in it, something without a mark.
    pub fn has_foreign(&self) -> bool {
        matches!(self, Found::Foreign | Found::Mixed { has_foreign: true, .. })
    }

    /// The version that the target holds. Where a mark is not written in one step with the rows, or
    /// someone else has added or removed some, the count gives that away.
    pub fn version(&self) -> Option<&str> {
        let Found::Marked { mark, rows } = self else { return None };
        let mark = Mark::parse(mark);
        let marked = mark.rows?;
        if rows.is_none_or(|rows| rows == marked) { mark.version } else { None }
    }
}
