//! Deliveries that commits have promised and that have not arrived yet.

use rusqlite::{Connection, Row, params};
use serde::Serialize;
use tablemill_model::external::Locator;
use tablemill_model::{Error, Result, TableName, VersionId};

use crate::catalog::{Json, Queries};
use crate::{Store, WriteLock, new_id, now};

/// A version that a target should have.
#[derive(Clone, Debug, PartialEq)]
pub struct Promise {
    pub table: TableName,
    pub version: VersionId,
    /// Identifies the target from one version to the next.
    pub target: String,
    pub env: Option<String>,
    /// Where its connection leads, if that can be told. Another place is a new target.
    pub place: Option<String>,
    pub locator: Locator,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Owed {
    pub id: String,
    pub table: TableName,
    pub version: VersionId,
    #[serde(skip)]
    pub target: String,
    pub env: Option<String>,
    #[serde(rename = "target")]
    pub locator: Locator,
    pub since: String,
    pub attempts: u32,
    /// Why the last attempt failed.
    pub error: Option<Error>,
}

impl Store {
    /// Those of `promises` that have not been made yet.
    pub fn new_promises(&self, mut promises: Vec<Promise>) -> Result<Vec<Promise>> {
        let sql = "select 1 from targets where name = ?1 and target = ?2 and version = ?3 and coalesce(place = ?4, true)";
        let is_new = |catalog: &Connection, promise: &Promise| {
            let known = params![promise.table.as_str(), promise.target, promise.version, promise.place];
            Ok(catalog.value::<i64>(sql, known)?.is_none())
        };
        let news: Vec<bool> =
            self.with(|catalog| promises.iter().map(|promise| is_new(catalog, promise)).collect())?;
        let mut news = news.into_iter();
        promises.retain(|_| news.next() == Some(true));
        Ok(promises)
    }

    /// Makes promises about versions that are published already, as for a new target.
    pub fn promise(&self, _turn: &WriteLock, promises: &[Promise]) -> Result<()> {
        self.durably(|catalog| record(catalog, promises))
    }

    /// Forgets the targets in `env` for which `is_gone` holds, so that one that comes back counts as new.
    pub fn forget_targets(
        &self,
        env: Option<&str>,
        is_gone: impl Fn(&TableName, &str) -> bool,
    ) -> Result<()> {
        self.with(|catalog| {
            let known = catalog.all("select name, target from targets where env is ?", [env], |row| {
                Ok((TableName::new(row.get::<_, String>(0)?), row.get::<_, String>(1)?))
            })?;
            known.iter().filter(|(table, target)| is_gone(table, target)).try_for_each(|(table, target)| {
                catalog
                    .run("delete from targets where name = ? and target = ?", [table.as_str(), target])
                    .map(drop)
            })
        })
    }

    /// Whether anything was ever promised to a target of one of these tables.
    pub fn has_targets(&self, tables: &[TableName]) -> Result<bool> {
        let sql = "select 1 from targets where name in (select value from json_each(?))";
        Ok(self.with(|catalog| catalog.value::<i64>(sql, [Json(tables)]))?.is_some())
    }

    /// The oldest first.
    pub fn owed(&self) -> Result<Vec<Owed>> {
        let sql = "select id, name, version, target, env, locator, created, attempts, error from outbox order by seq";
        self.with(|catalog| catalog.all(sql, [], read_owed))
    }

    /// Takes a delivery out of the outbox. Were that lost, an old version could arrive after a newer one.
    pub fn settle_delivery(&self, _turn: &WriteLock, id: &str) -> Result<()> {
        self.durably(|catalog| {
            catalog
                .run("delete from claims where locator = (select locator from outbox where id = ?)", [id])?;
            catalog.run("delete from outbox where id = ?", [id]).map(drop)
        })
    }

    /// Where this version of a table was sent, with its placeholders filled in. Store format 2 did not record it.
    pub fn sent_to(&self, table: &TableName, target: &str, version: &str) -> Result<Option<Locator>> {
        let sql = "select locator from targets where name = ? and target = ? and version = ?";
        let locator =
            self.with(|catalog| catalog.value::<Json<Locator>>(sql, [table.as_str(), target, version]))?;
        Ok(locator.map(|locator| locator.0))
    }

    pub fn note_failed_delivery(&self, id: &str, error: &Error) -> Result<()> {
        let sql = "update outbox set attempts = attempts + 1, error = ? where id = ?";
        self.with(|catalog| catalog.run(sql, params![Json(error), id]).map(drop))
    }
}

pub(crate) fn record(catalog: &Connection, promises: &[Promise]) -> rusqlite::Result<()> {
    for Promise { table, version, target, env, place, locator } in promises {
        // A delivery that is still owed follows its connection to a new place, and needs no second one.
        catalog.run(
            "insert into outbox (id, target, env, name, version, locator, created) select ?1, ?2, ?3, ?4, ?5, ?6, ?7
             where ?5 is not (select version from outbox where target = ?2 order by seq desc limit 1)",
            params![new_id(), target, env, table.as_str(), version, Json(locator), now()],
        )?;
        let sql = "insert or replace into targets (name, target, env, place, version, locator) values (?, ?, ?, ?, ?, ?)";
        catalog.run(sql, params![table.as_str(), target, env, place, version, Json(locator)])?;
    }
    Ok(())
}

fn read_owed(row: &Row) -> rusqlite::Result<Owed> {
    Ok(Owed {
        id: row.get(0)?,
        table: TableName::new(row.get::<_, String>(1)?),
        version: row.get(2)?,
        target: row.get(3)?,
        env: row.get(4)?,
        locator: row.get::<_, Json<_>>(5)?.0,
        since: crate::time(row.get(6)?),
        attempts: row.get(7)?,
        error: row.get::<_, Option<Json<_>>>(8)?.map(|error| error.0),
    })
}
