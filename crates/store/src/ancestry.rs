//! What is known of how versions came from one another.

use rusqlite::params;
use tablemill_model::ancestry::Ancestry;
use tablemill_model::{Fact, Result, TableName, VersionId};

use crate::Store;
use crate::catalog::{Json, Queries};

/// A version's size and the versions that it came from. This outlasts the version's files.
#[derive(Clone, Debug, PartialEq)]
pub struct Origins {
    pub rows: u64,
    pub extends: Option<VersionId>,
    pub others: Vec<Ancestry>,
}

impl Store {
    pub fn record_ancestry(&self, version: &str, ancestry: &Ancestry) -> Result<()> {
        let sql = "insert or replace into ancestry (version, parent, relation) values (?, ?, ?)";
        self.with(|catalog| {
            catalog.run(sql, params![version, ancestry.parent, Json(&ancestry.relation)]).map(drop)
        })
    }

    pub fn origins(&self, version: &str) -> Result<Option<Origins>> {
        self.with(|catalog| {
            let others =
                catalog.all("select parent, relation from ancestry where version = ?", [version], |row| {
                    Ok(Ancestry { parent: row.get(0)?, relation: row.get::<_, Json<_>>(1)?.0 })
                })?;
            catalog.first("select rows, extends from versions where id = ?", [version], |row| {
                Ok(Origins { rows: row.get::<_, i64>(0)? as u64, extends: row.get(1)?, others })
            })
        })
    }

    /// Whether any build of `table` has had `input` among its declared inputs.
    pub fn has_ever_read(&self, table: &TableName, input: &TableName) -> Result<bool> {
        let sql =
            "select 1 from entries e join builds b on b.id = e.build, json_each(b.recipe, '$.declared') fact
                   where e.name = ? and fact.key = ? collate nocase limit 1";
        let fact = String::from(Fact::Input(input.clone()));
        Ok(self.with(|catalog| catalog.value::<i64>(sql, [table.as_str(), &fact]))?.is_some())
    }

    /// Whether a write strategy made this version from a batch.
    pub fn is_write_result(&self, version: &str) -> Result<bool> {
        let sql = "select 1 from results where version = ? limit 1";
        Ok(self.with(|catalog| catalog.value::<i64>(sql, [version]))?.is_some())
    }
}
