//! The published tables as of one commit.

use std::collections::BTreeMap;

use rusqlite::Row;
use tablemill_model::{Error, Recipe, Result, TableName, VersionId};

use crate::Store;
use crate::catalog::{Json, Queries};

/// The execution of a step that a published table came from.
#[derive(Clone, Debug, PartialEq)]
pub struct Build {
    pub id: i64,
    pub recipe: Recipe,
    pub warnings: Vec<Error>,
    /// A version that holds the plots that the step drew, as files.
    pub plots: Option<VersionId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub id: i64,
    pub version: VersionId,
    pub rows: u64,
    pub bytes: u64,
    pub build: Build,
    /// Whether its step has been removed. The data is kept, and returns with the step.
    pub retired: bool,
    /// When this version was published.
    pub time: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    /// `None` before the first commit.
    pub commit: Option<String>,
    pub entries: BTreeMap<TableName, Entry>,
}

impl Snapshot {
    /// The table, unless it is retired.
    pub fn live(&self, table: &TableName) -> Option<&Entry> {
        self.entries.get(table).filter(|entry| !entry.retired)
    }

    pub fn live_tables(&self) -> impl Iterator<Item = &TableName> + Clone {
        self.entries.iter().filter(|(_, entry)| !entry.retired).map(|(table, _)| table)
    }
}

/// Follows a `with` clause that defines `chosen (entry)`.
const ENTRIES: &str = "
    select e.name, e.id, e.version, coalesce(v.rows, 0), coalesce(v.bytes, 0), e.build, b.recipe, b.warnings,
           e.retired, c.time, b.plots
    from chosen
    cross join entries e on e.id = chosen.entry
    cross join builds b on b.id = e.build
    cross join entries o on o.id = e.origin
    cross join commits c on c.seq = o.committed
    left join versions v on v.id = e.version";

fn entry(row: &Row) -> rusqlite::Result<(TableName, Entry)> {
    let build = Build {
        id: row.get(5)?,
        recipe: row.get::<_, Json<_>>(6)?.0,
        warnings: row.get::<_, Json<_>>(7)?.0,
        plots: row.get(10)?,
    };
    let entry = Entry {
        id: row.get(1)?,
        version: row.get(2)?,
        rows: row.get::<_, i64>(3)? as u64,
        bytes: row.get::<_, i64>(4)? as u64,
        build,
        retired: row.get(8)?,
        time: crate::time(row.get(9)?),
    };
    Ok((TableName::new(row.get::<_, String>(0)?), entry))
}

impl Store {
    /// The latest snapshot of a branch, if there is such a branch.
    pub fn head(&self, branch: &str) -> Result<Option<Snapshot>> {
        self.with(|catalog| {
            // One transaction, so that the commit and its tables agree while a run is publishing.
            let catalog = catalog.transaction()?;
            let head = "select c.id from branches b left join commits c on c.seq = b.head where b.name = ?";
            let Some(commit) = catalog.first(head, [branch], |row| row.get(0))? else { return Ok(None) };
            let sql = format!("with chosen as (select entry from heads where branch = ?) {ENTRIES}");
            Ok(Some(Snapshot { commit, entries: catalog.all(&sql, [branch], entry)?.into_iter().collect() }))
        })
    }

    /// The snapshot as of the commit with this full id.
    pub fn snapshot_at(&self, commit: &str) -> Result<Snapshot> {
        // The commits of `main` form one line, so the walk stops there, and each table's entry is looked up.
        let sql = format!(
            "with recursive line (seq, parent, branch) as (
                 select seq, parent, branch from commits where id = ?
                 union all
                 select c.seq, c.parent, c.branch from line join commits c on c.seq = line.parent
                 where line.branch != 'main'),
             candidates (name, entry) as (
                 select name, id from line cross join entries on committed = seq where branch != 'main'
                 union all
                 select h.name, (select e.id from entries e cross join commits c on c.seq = e.committed
                                 where e.name = h.name and e.committed <= line.seq and c.branch = 'main'
                                 order by e.committed desc, e.id desc limit 1)
                 from line cross join heads h on h.branch = 'main' where line.branch = 'main'),
             chosen as (select max(entry) as entry from candidates group by name collate nocase)
             {ENTRIES}"
        );
        let entries = self.with(|catalog| catalog.all(&sql, [commit], entry))?;
        Ok(Snapshot { commit: Some(commit.to_owned()), entries: entries.into_iter().collect() })
    }

    /// What the step saved for its next run. It can be large, so snapshots leave it out.
    pub fn state(&self, build: &Build) -> Result<Option<String>> {
        self.with(|catalog| catalog.value("select state from builds where id = ?", [build.id]))
    }
}
