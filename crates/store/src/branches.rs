//! Branches: names for lines of commits. They share versions, so making one copies no data.

use serde::Serialize;
use tablemill_model::{Result, TableName, VersionId};

use crate::catalog::Queries;
use crate::{Store, WriteLock};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Branch {
    pub name: String,
    pub commit: Option<String>,
    pub time: Option<String>,
}

impl Store {
    pub fn branches(&self) -> Result<Vec<Branch>> {
        let sql = "select name, id, time from branches left join commits on seq = head order by name != 'main', name";
        self.with(|catalog| {
            catalog.all(sql, [], |row| {
                Ok(Branch {
                    name: row.get(0)?,
                    commit: row.get(1)?,
                    time: row.get::<_, Option<i64>>(2)?.map(crate::time),
                })
            })
        })
    }

    /// Starts a branch with the tables of `from`.
    pub fn create_branch(&self, _turn: &WriteLock, name: &str, from: &crate::Snapshot) -> Result<()> {
        self.durably(|catalog| {
            catalog.run(
                "insert into branches values (?, (select seq from commits where id = ?))",
                (name, &from.commit),
            )?;
            let sql = "insert into heads (branch, name, entry) values (?, ?, ?)";
            from.entries
                .iter()
                .try_for_each(|(table, entry)| catalog.run(sql, (name, table.as_str(), entry.id)).map(drop))
        })
    }

    /// Its commits stay readable until `gc` takes their versions.
    pub fn delete_branch(&self, _turn: &WriteLock, name: &str) -> Result<()> {
        self.durably(|catalog| catalog.run("delete from branches where name = ?", [name]).map(drop))
    }

    /// The latest versions of a table on all branches.
    pub fn head_versions(&self, table: &TableName) -> Result<Vec<VersionId>> {
        let sql =
            "select distinct e.version from branches b cross join heads h on h.branch = b.name and h.name = ?
                   cross join entries e on e.id = h.entry";
        self.with(|catalog| catalog.all(sql, [table.as_str()], |row| row.get(0)))
    }
}
