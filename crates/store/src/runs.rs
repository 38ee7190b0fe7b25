//! The record of each run.

use rusqlite::{Row, params};
use serde::Serialize;
use tablemill_model::Result;

use crate::catalog::{Json, Queries};
use crate::{RunLog, Store, WriteLock, new_id, now};

#[derive(Clone, Debug)]
pub struct RunRecord {
    pub id: String,
    pub branch: String,
    pub started: String,
    pub commit: Option<String>,
    /// `None` while it runs, and if it was killed.
    pub report: Option<serde_json::Value>,
}

const RUNS: &str =
    "select id, branch, started, report, (select id from commits where run = runs.id) from runs";

impl Store {
    /// Gives the new run's id and its log.
    pub fn start_run(&self, turn: &WriteLock, branch: &str) -> Result<(String, RunLog)> {
        self.start_run_as(turn, branch, None)
    }

    /// An `id` that is given again starts a killed run over.
    pub fn start_run_as(
        &self,
        _turn: &WriteLock,
        branch: &str,
        id: Option<&str>,
    ) -> Result<(String, RunLog)> {
        let id = id.map_or_else(new_id, str::to_owned);
        let sql = "insert or replace into runs (id, branch, started) values (?, ?, ?)";
        self.with(|catalog| catalog.run(sql, params![id, branch, now()]))?;
        let log = RunLog::new(self.log_path(&id));
        Ok((id, log))
    }

    pub fn finish_run(&self, id: &str, report: &impl Serialize) -> Result<()> {
        self.atomically(|catalog| {
            catalog.run("update runs set report = ? where id = ?", params![Json(report), id])?;
            let sql = "insert or ignore into mentions select key, atom, seq from runs, json_tree(report)
                       where runs.id = ? and type = 'text' and (key in ('name', 'table') or key = 'status' and atom = 'failed')";
            catalog.run(sql, [id]).map(drop)
        })
    }

    /// The latest first.
    pub fn runs(&self, limit: u32) -> Result<Vec<RunRecord>> {
        self.with(|catalog| catalog.all(&format!("{RUNS} order by seq desc limit ?"), [limit], read_run))
    }

    /// The ids of the latest runs on `branch` whose report has this `name`, this `table`, or the `status` "failed".
    pub fn runs_with(&self, branch: &str, (field, text): (&str, &str), limit: u32) -> Result<Vec<String>> {
        let sql = "select id from mentions cross join runs on seq = run
                   where field = ? and text = ? and branch = ? order by run desc limit ?";
        self.with(|catalog| catalog.all(sql, params![field, text, branch, limit], |row| row.get(0)))
    }

    /// The latest run whose id, or whose commit's id, starts with `prefix`.
    pub fn find_run(&self, prefix: &str) -> Result<Option<RunRecord>> {
        let starts = "id >= ?1 and id < ?1 || char(1114111)";
        let sql = format!(
            "{RUNS} where id in (select id from runs where {starts} union select run from commits where {starts})
             order by +seq desc"
        );
        self.with(|catalog| catalog.first(&sql, [prefix], read_run))
    }
}

fn read_run(row: &Row) -> rusqlite::Result<RunRecord> {
    let report = row.get::<_, Option<Json<_>>>(3)?.map(|report| report.0);
    Ok(RunRecord {
        id: row.get(0)?,
        branch: row.get(1)?,
        started: crate::time(row.get(2)?),
        commit: row.get(4)?,
        report,
    })
}
