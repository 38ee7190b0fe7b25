//! Publishing, and the history that it leaves.

use rusqlite::{Connection, Row, TransactionBehavior, params};
use serde::Serialize;
use tablemill_model::{Error, Recipe, Result, TableName, VersionId};

use crate::catalog::{Json, Queries};
use crate::{Entry, Promise, Store, WriteLock, new_id, now, outbox, staging};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NewBuild {
    pub recipe: Recipe,
    pub state: Option<String>,
    pub warnings: Vec<Error>,
    pub plots: Option<VersionId>,
    pub tables: Vec<(TableName, VersionId)>,
}

#[derive(Clone, Debug, Default)]
pub struct NewCommit<'a> {
    pub branch: &'a str,
    pub run: Option<&'a str>,
    pub message: &'a str,
    pub builds: Vec<NewBuild>,
    /// Tables to put back as an earlier commit had them, with their state.
    pub restore: Vec<(TableName, Entry)>,
    /// What the commit owes to other systems.
    pub promises: Vec<Promise>,
    pub retire: Vec<TableName>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Commit {
    pub id: String,
    pub parent: Option<String>,
    pub branch: String,
    pub run: Option<String>,
    pub time: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Create,
    Append,
    Rewrite,
    /// New code or state, and the same rows.
    Confirm,
    Retire,
}

/// What one commit did to one table.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TableVersion {
    pub table: TableName,
    pub commit: String,
    pub time: String,
    pub version: VersionId,
    pub change: Change,
    /// `None` once `gc` has removed the version.
    pub rows: Option<i64>,
}

const COMMITS: &str = "select c.id, p.id, c.branch, c.run, c.time, c.message from commits c left join commits p on p.seq = c.parent";

const VERSIONS: &str = "
    select e.name, c.id, c.time, e.version, iif(v.removed, null, v.rows), e.retired, e.origin != e.id, p.version is null,
           v.extends is p.version
    from entries e
    join commits c on c.seq = e.committed
    left join versions v on v.id = e.version
    left join entries p on p.id = e.prior";

impl Store {
    /// Publishes everything in `commit`, or nothing. Gives the commit's id.
    pub fn commit(&self, _turn: &WriteLock, commit: &NewCommit<'_>) -> Result<String> {
        self.durably(|catalog| {
            let (id, seq) = open_commit(catalog, commit)?;
            for build in &commit.builds {
                let sql = "insert into builds (recipe, warnings, state, plots) values (?, ?, ?, ?)";
                catalog.run(
                    sql,
                    params![Json(&build.recipe), Json(&build.warnings), build.state, build.plots],
                )?;
                let build_id = catalog.last_insert_rowid();
                for (table, version) in &build.tables {
                    add_entry(catalog, commit.branch, seq, table, Some((version, build_id)))?;
                    staging::release(catalog, table)?;
                }
            }
            for (table, entry) in &commit.restore {
                add_entry(catalog, commit.branch, seq, table, Some((&entry.version, entry.build.id)))?;
            }
            commit.retire.iter().try_for_each(|table| add_entry(catalog, commit.branch, seq, table, None))?;
            outbox::record(catalog, &commit.promises)?;
            Ok(id)
        })
    }

    /// A transaction that survives a power cut. Staged work need not, so it skips that wait.
    pub(crate) fn durably<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.with(|catalog| {
            catalog.pragma_update(None, "synchronous", "full")?;
            let transaction = catalog.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let outcome = work(&transaction)?;
            transaction.commit()?;
            catalog.pragma_update(None, "synchronous", "normal")?;
            Ok(outcome)
        })
    }

    /// The commits whose id starts with `prefix`: at most two, which is enough to know it is ambiguous.
    pub fn find_commits(&self, prefix: &str) -> Result<Vec<Commit>> {
        let sql = format!("{COMMITS} where c.id >= ?1 and c.id < ?1 || 'g' limit 2");
        self.with(|catalog| catalog.all(&sql, [prefix], read_commit))
    }

    pub fn changes(&self, commit: &str) -> Result<Vec<TableVersion>> {
        self.with(|catalog| {
            catalog.all(&format!("{VERSIONS} where c.id = ? order by e.name"), [commit], read_version)
        })
    }

    /// Up to `limit` versions of a table, from the one in `entry` backwards.
    pub fn history(&self, entry: &Entry, limit: u32) -> Result<Vec<TableVersion>> {
        let sql = format!(
            "with recursive line (entry) as (
                 select origin from entries where id = ?1
                 union all
                 select prior from line join entries on id = entry where prior is not null
                 limit ?2)
             {VERSIONS} join line on line.entry = e.id order by e.id desc"
        );
        self.with(|catalog| catalog.all(&sql, params![entry.id, limit], read_version))
    }
}

/// Adds the commit and moves its branch to it. Gives its id and its place in the catalog.
fn open_commit(catalog: &Connection, commit: &NewCommit<'_>) -> rusqlite::Result<(String, i64)> {
    let id = new_id();
    catalog.run(
        "insert into commits (id, parent, branch, run, time, message)
         values (?1, (select head from branches where name = ?2), ?2, ?3, ?4, ?5)",
        params![id, commit.branch, commit.run, now(), commit.message],
    )?;
    let seq = catalog.last_insert_rowid();
    catalog.run("update branches set head = ? where name = ?", params![seq, commit.branch])?;
    Ok((id, seq))
}

/// Points a table at a version and a build or, given none, retires it.
fn add_entry(
    catalog: &Connection,
    branch: &str,
    commit: i64,
    table: &TableName,
    target: Option<(&str, i64)>,
) -> rusqlite::Result<()> {
    let (version, build) = target.unzip();
    catalog.run(
        "with new (id) as (select coalesce(max(id), 0) + 1 from entries),
              old as (select e.*, e.version = coalesce(?4, e.version) as same
                      from heads h join entries e on e.id = h.entry where h.branch = ?1 and h.name = ?3)
         insert into entries (id, committed, name, version, build, retired, origin, prior)
         select new.id, ?2, ?3, coalesce(?4, old.version), coalesce(?5, old.build), ?4 is null,
                iif(old.same, old.origin, new.id), iif(old.same, old.prior, old.origin)
         from new left join old",
        params![branch, commit, table.as_str(), version, build],
    )?;
    let sql = "insert or replace into heads (branch, name, entry) values (?, ?, last_insert_rowid())";
    catalog.run(sql, [branch, table.as_str()]).map(drop)
}

fn read_commit(row: &Row) -> rusqlite::Result<Commit> {
    Ok(Commit {
        id: row.get(0)?,
        parent: row.get(1)?,
        branch: row.get(2)?,
        run: row.get(3)?,
        time: crate::time(row.get(4)?),
        message: row.get(5)?,
    })
}

fn read_version(row: &Row) -> rusqlite::Result<TableVersion> {
    let change = match (row.get(5)?, row.get(6)?, row.get(7)?, row.get(8)?) {
        (true, ..) => Change::Retire,
        (_, true, ..) => Change::Confirm,
        (_, _, true, _) => Change::Create,
        (.., true) => Change::Append,
        _ => Change::Rewrite,
    };
    Ok(TableVersion {
        table: TableName::new(row.get::<_, String>(0)?),
        commit: row.get(1)?,
        time: crate::time(row.get(2)?),
        version: row.get(3)?,
        rows: row.get(4)?,
        change,
    })
}
