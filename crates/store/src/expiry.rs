//! Old records that may quote rows: logs, the reports of runs, warnings and saved state.
//!
//! A row that was erased from a table must not live on in these, or in the catalog's free space.

use std::collections::HashSet;
use std::time::Duration;

use rusqlite::Connection;
use serde_json::Value;
use tablemill_model::{Result, VersionId};

use crate::catalog::{Json, PATIENCE, Queries};
use crate::files::remove_file;
use crate::gc::{Horizon, USED};
use crate::{Batch, Store};

/// Drops what has expired. Gives whether any of it quoted rows.
pub(crate) fn expire(
    catalog: &Connection,
    horizon: Horizon,
    removed: &HashSet<VersionId>,
) -> rusqlite::Result<bool> {
    let in_batches = expire_batches(catalog, horizon, removed)?;
    let in_builds = expire_builds(catalog, horizon)?;
    let in_runs = expire_runs(catalog, horizon)?;
    Ok(in_batches || in_builds || in_runs)
}

fn expire_batches(
    catalog: &Connection,
    horizon: Horizon,
    removed: &HashSet<VersionId>,
) -> rusqlite::Result<bool> {
    let (mut expired, mut held_rows) = (Vec::<i64>::new(), false);
    catalog.all(
        "select id, batch, pending is null and created <= ? from batches",
        [horizon.time],
        |row| {
            let (Json::<Batch>(batch), is_old) = (row.get(1)?, row.get::<_, bool>(2)?);
            let has_warnings = !batch.warnings.is_empty();
            if batch.held().any(|version| removed.contains(version)) || (is_old && has_warnings) {
                expired.push(row.get(0)?);
                held_rows |= has_warnings;
            }
            Ok(())
        },
    )?;
    for id in expired {
        catalog.run("delete from batches where id = ?", [id])?;
    }
    Ok(held_rows)
}

fn expire_builds(catalog: &Connection, horizon: Horizon) -> rusqlite::Result<bool> {
    // A build with no version left cannot be restored, so nothing will ask for its state.
    let sql = "update builds set state = null where state is not null
               and id not in (select build from entries e join versions v on v.id = e.version where not v.removed)";
    catalog.run(sql, [])?;
    let sql = format!(
        "{USED} update builds set warnings = '[]' where warnings != '[]' and id not in (select build from used)"
    );
    Ok(catalog.run(&sql, [horizon.time, horizon.commit])? > 0)
}

fn expire_runs(catalog: &Connection, horizon: Horizon) -> rusqlite::Result<bool> {
    let mut held_rows = false;
    let old =
        catalog.all("select seq from runs where started <= ? and not expired", [horizon.time], |row| {
            row.get::<_, i64>(0)
        })?;
    for seq in old {
        let mut report = catalog.value::<Json<Value>>("select report from runs where seq = ?", [seq])?;
        if let Some(Json(report)) = &mut report {
            held_rows |= drop_rows(report);
        }
        catalog.run("update runs set report = ?, expired = 1 where seq = ?", (report, seq))?;
    }
    let sql = "delete from runs where expired and id not in (select run from commits where run is not null)
               and seq < (select max(seq) from runs)";
    if catalog.run(sql, [])? > 0 {
        catalog.run("delete from mentions where run not in (select seq from runs)", [])?;
    }
    Ok(held_rows)
}

/// Takes out of a report its warnings, and the rows and details of its errors. Gives whether it had any.
fn drop_rows(report: &mut Value) -> bool {
    let mut had_any = false;
    match report {
        Value::Array(items) => {
            for item in items {
                had_any |= drop_rows(item);
            }
        }
        Value::Object(fields) => {
            if fields.contains_key("message") {
                fields.retain(|name, _| name != "sample" && name != "detail");
                had_any = true;
            }
            if let Some(Value::Array(warnings)) = fields.get_mut("warnings") {
                had_any |= !std::mem::take(warnings).is_empty();
            }
            for field in fields.values_mut() {
                had_any |= drop_rows(field);
            }
        }
        _ => {}
    }
    had_any
}

impl Store {
    pub(crate) fn expire_logs(&self, horizon: Horizon) -> Result<()> {
        let sql = "select id from runs where started <= ? and not expired";
        let runs = self.with(|catalog| catalog.all(sql, [horizon.time], |row| row.get::<_, String>(0)))?;
        runs.iter().try_for_each(|run| remove_file(&self.log_path(run)))
    }

    /// Writes the catalog anew if much of it is free, or if `held_rows`: SQLite leaves old copies of a record
    /// behind when it moves one. Then empties the write-ahead log, which has such copies too.
    pub(crate) fn compact(&self, held_rows: bool) -> Result<()> {
        self.with(|catalog| {
            let sql = "select freelist_count * 4 > page_count from pragma_freelist_count, pragma_page_count";
            if held_rows || catalog.value(sql, [])? == Some(true) {
                catalog.execute_batch("vacuum")?;
            }
            // Runs wait meanwhile, so a program that keeps the catalog open for reading is not waited out.
            catalog.busy_timeout(Duration::from_secs(1))?;
            catalog.query_row("pragma wal_checkpoint(truncate)", [], |_| Ok(()))?;
            catalog.busy_timeout(PATIENCE)
        })
    }
}
