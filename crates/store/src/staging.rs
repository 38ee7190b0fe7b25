//! Finished work, kept whether or not its run commits, so that no run does it again.

use std::collections::HashSet;

use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};
use tablemill_model::recipe::Totals;
use tablemill_model::{Error, Fact, Result, TableName, VersionId, Write};

use crate::catalog::{Json, Queries};
use crate::{Store, now};

/// How many batches with one fingerprint are tried. They differ in what the step observed.
const CANDIDATES: u32 = 16;

/// What one execution of a step yielded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// One for each output; `None` where the step left that output unchanged.
    pub versions: Vec<Option<VersionId>>,
    /// By output position: a write that the step chose as it ran, in place of the declared one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<(usize, Write)>,
    pub observed: Vec<(Fact, String)>,
    pub state: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plots: Option<VersionId>,
    #[serde(default, skip_serializing_if = "Totals::is_empty")]
    pub totals: Totals,
    /// Whether a query made it from added rows alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_maintained: bool,
    /// What the step's body warned of. They hold for as long as the batch's build is published.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Error>,
}

impl Batch {
    /// The versions that it needs.
    pub fn held(&self) -> impl Iterator<Item = &VersionId> {
        self.versions.iter().flatten().chain(&self.plots).chain(self.totals.values())
    }
}

impl Store {
    pub fn stage_batch(&self, step: &TableName, fingerprint: &str, batch: &Batch) -> Result<()> {
        let sql = "insert into batches (fingerprint, batch, created, pending) values (?, ?, ?, ?)";
        self.with(|catalog| {
            catalog.run(sql, params![fingerprint, Json(batch), now(), step.as_str()]).map(drop)
        })
    }

    /// The latest first.
    pub fn staged_batches(&self, fingerprint: &str) -> Result<Vec<Batch>> {
        let sql = "select batch from batches where fingerprint = ? order by id desc limit ?";
        self.with(|catalog| {
            catalog.all(sql, params![fingerprint, CANDIDATES], |row| Ok(row.get::<_, Json<_>>(0)?.0))
        })
    }

    pub fn stage_result(&self, table: &TableName, fingerprint: &str, version: &str) -> Result<()> {
        let sql =
            "insert or replace into results (fingerprint, version, created, pending) values (?, ?, ?, ?)";
        self.with(|catalog| catalog.run(sql, params![fingerprint, version, now(), table.as_str()]).map(drop))
    }

    /// Lets `gc` have the unpublished work of these tables, which a run has found current without it.
    pub fn release_staged(&self, tables: &[&TableName]) -> Result<()> {
        let sql = "select pending from batches where pending is not null
                   union select pending from results where pending is not null";
        let pending =
            self.with(|catalog| catalog.all(sql, [], |row| Ok(TableName::new(row.get::<_, String>(0)?))))?;
        if pending.is_empty() {
            return Ok(());
        }
        let current: HashSet<&TableName> = tables.iter().copied().collect();
        self.atomically(|catalog| {
            pending
                .iter()
                .filter(|table| current.contains(table))
                .try_for_each(|table| release(catalog, table))
        })
    }

    pub fn staged_result(&self, fingerprint: &str) -> Result<Option<VersionId>> {
        self.with(|catalog| catalog.value("select version from results where fingerprint = ?", [fingerprint]))
    }
}

/// Ends the hold that a table's staged work has on its versions.
pub(crate) fn release(catalog: &Connection, table: &TableName) -> rusqlite::Result<()> {
    catalog.run("update batches set pending = null where pending = ?", [table.as_str()])?;
    catalog.run("update results set pending = null where pending = ?", [table.as_str()]).map(drop)
}
