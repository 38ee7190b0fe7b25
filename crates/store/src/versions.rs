//! Versions: immutable contents, and which of them extend which.

use std::collections::HashMap;

use rusqlite::params;
use tablemill_model::{Contents, Error, Result, Version, VersionId};

use crate::catalog::{Json, Queries};
use crate::{Store, new_id, now};

impl Store {
    /// Takes `contents` into the store. Nothing is published until a commit names the version.
    pub fn keep(&self, mut contents: Contents, extends: Option<VersionId>) -> Result<Version> {
        self.settle(&mut contents)?;
        let id = new_id();
        self.with(|catalog| {
            catalog.run(
                "insert into versions (id, contents, rows, bytes, extends, created) values (?, ?, ?, ?, ?, ?)",
                params![id, Json(&contents), contents.rows() as i64, contents.bytes() as i64, extends, now()],
            )
        })?;
        Ok(Version { id, contents, extends })
    }

    /// The version, unless `gc` has removed it.
    pub fn find_version(&self, id: &str) -> Result<Option<Version>> {
        self.read_version(id, false)
    }

    /// What a version held, though its files may be gone.
    pub fn version_record(&self, id: &str) -> Result<Option<Version>> {
        self.read_version(id, true)
    }

    fn read_version(&self, id: &str, or_removed: bool) -> Result<Option<Version>> {
        self.with(|catalog| {
            catalog.first(
                "select contents, extends from versions where id = ? and removed <= ?",
                params![id, or_removed],
                |row| {
                    Ok(Version {
                        id: id.to_owned(),
                        contents: row.get::<_, Json<_>>(0)?.0,
                        extends: row.get(1)?,
                    })
                },
            )
        })
    }

    pub fn version(&self, id: &str) -> Result<Version> {
        self.find_version(id)?.ok_or_else(|| Error::usage(format!("version {id} has been removed by `gc`")))
    }

    /// What the latest version of each table holds, on any branch.
    pub fn head_contents(&self) -> Result<HashMap<VersionId, Contents>> {
        let sql = "select v.id, v.contents from heads h cross join entries e on e.id = h.entry
                   cross join versions v on v.id = e.version where not v.removed";
        let read = |row: &rusqlite::Row| Ok((row.get(0)?, row.get::<_, Json<_>>(1)?.0));
        Ok(self.with(|catalog| catalog.all(sql, [], read))?.into_iter().collect())
    }

    /// The version that the file at `target` was last written from.
    pub fn exported(&self, target: &str) -> Result<Option<VersionId>> {
        self.with(|catalog| catalog.value("select version from exports where target = ?", [target]))
    }

    pub fn note_export(&self, target: &str, version: &str) -> Result<()> {
        self.with(|catalog| {
            catalog.run("insert or replace into exports values (?, ?)", [target, version]).map(drop)
        })
    }

    /// The number of rows in `ancestor`, if they are the first rows of `version`.
    pub fn rows_shared(&self, version: &str, ancestor: &str) -> Result<Option<u64>> {
        let sql = "with recursive chain (id, extends, rows) as (
                       select id, extends, rows from versions where id = ?1
                       union all
                       select v.id, v.extends, v.rows from chain join versions v on v.id = chain.extends
                       where chain.id != ?2)
                   select rows from chain where id = ?2";
        Ok(self.with(|catalog| catalog.value::<i64>(sql, [version, ancestor]))?.map(|rows| rows as u64))
    }

    /// The digest of a version's rows. `compute` is called the first time only. Digests by another
    /// `method` do not compare, and are computed again.
    pub fn row_digest(
        &self,
        id: &str,
        method: &str,
        compute: impl FnOnce() -> Result<String>,
    ) -> Result<String> {
        let known =
            self.with(|catalog| catalog.value::<String>("select digest from versions where id = ?", [id]))?;
        let prefix = format!("{method}:");
        if let Some(digest) = known.as_deref().and_then(|known| known.strip_prefix(&prefix)) {
            return Ok(digest.to_owned());
        }
        let digest = compute()?;
        self.remember("update versions set digest = ? where id = ?", [&(prefix + &digest), id]);
        Ok(digest)
    }
}
