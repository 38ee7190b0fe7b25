//! The record of each run, and what its steps printed.

use std::io::Write;
use std::path::PathBuf;

use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};
use tablemill_model::{Result, TableName};

use crate::catalog::{Json, Queries};
use crate::{Store, WriteLock, new_id, now};

#[derive(Clone, Debug)]
pub struct RunRecord {
    pub id: String,
    pub branch: String,
    pub started: String,
    pub commit: Option<String>,
    /// `None` while it runs, and if it was killed.
    pub report: Option<serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogLine {
    pub step: TableName,
    pub text: String,
}

/// Written line by line, so that a killed run still leaves what it printed.
#[derive(Debug)]
pub struct RunLog {
    path: PathBuf,
    file: Option<fs_err::File>,
}

impl RunLog {
    pub fn add(&mut self, line: &LogLine) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            empty => {
                self.path.parent().map(fs_err::create_dir_all).transpose()?;
                empty.insert(fs_err::File::create(&self.path)?)
            }
        };
        Ok(file.write_all(format!("{}\n", serde_json::to_string(line)?).as_bytes())?)
    }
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
        let log = RunLog { path: self.log_path(&id), file: None };
        Ok((id, log))
    }

    pub fn finish_run(&self, id: &str, report: &impl Serialize) -> Result<()> {
        self.with(|catalog| {
            catalog.run("update runs set report = ? where id = ?", params![Json(report), id]).map(drop)
        })
    }

    /// The latest first.
    pub fn runs(&self, limit: u32) -> Result<Vec<RunRecord>> {
        self.with(|catalog| catalog.all(&format!("{RUNS} order by seq desc limit ?"), [limit], read_run))
    }

    /// The ids of the latest runs on `branch` in whose report some object has this text in this field.
    pub fn runs_with(&self, branch: &str, (field, text): (&str, &str), limit: u32) -> Result<Vec<String>> {
        let pair = format!("{}:{}", serde_json::to_string(field)?, serde_json::to_string(text)?);
        let sql = "select id from runs where branch = ? and instr(report, ?) order by seq desc limit ?";
        self.with(|catalog| catalog.all(sql, params![branch, pair, limit], |row| row.get(0)))
    }

    /// The latest run whose id, or whose commit's id, starts with `prefix`.
    pub fn find_run(&self, prefix: &str) -> Result<Option<RunRecord>> {
        let sql = format!(
            "{RUNS} where instr(id, ?1) = 1 or id in (select run from commits where instr(id, ?1) = 1)
             order by seq desc"
        );
        self.with(|catalog| catalog.first(&sql, [prefix], read_run))
    }

    pub fn log(&self, run: &str) -> Result<Vec<LogLine>> {
        let path = self.log_path(run);
        let bytes = if path.exists() { fs_err::read(path)? } else { Vec::new() };
        // The last line of a killed run may be cut short.
        Ok(bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    pub(crate) fn log_path(&self, run: &str) -> PathBuf {
        self.root.join("logs").join(format!("{run}.jsonl"))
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
