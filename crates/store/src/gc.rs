//! Frees the files that nothing refers to any more.
//!
//! Versions are first marked removed, in one transaction. Their files go only after the readers that
//! began before it have finished. The catalog keeps each version's record, which tracks appends.

use std::collections::HashSet;
use std::time::Duration;

use rusqlite::Connection;
use serde::Serialize;
use tablemill_model::{Contents, Limit, Result, VersionId};

use crate::catalog::{Json, Queries};
use crate::files::id_of;
use crate::{Batch, Store, WriteLock, now};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Collected {
    pub versions: usize,
    pub files: usize,
    pub bytes: u64,
}

/// What is at the head of a branch, or was so after the time `?1`, or is staged, or is owed.
const IN_USE: &str = "
    with recent as (select e.* from entries e join commits c on c.seq = e.committed where c.time > ?1),
         used as (select e.* from heads h join entries e on e.id = h.entry
                  union select * from recent
                  union select p.* from recent join entries p on p.id = recent.prior)
    select version from used
    union select plots from used join builds b on b.id = used.build where plots is not null
    union select t.value from used join builds b on b.id = used.build, json_each(b.recipe, '$.totals') t
    union select version from results where pending is not null
    union select version from outbox
    union select id from versions where created > ?1";

impl Store {
    /// Removes the versions that have been out of use for longer than `retention`, except those in `also`.
    /// With `dry_run`, only counts them. `waiting` is called if readers must finish first.
    pub fn collect(
        &self,
        _turn: &WriteLock,
        retention: Duration,
        also: &[VersionId],
        dry_run: bool,
        limit: &Limit,
        waiting: impl FnOnce(),
    ) -> Result<Collected> {
        let cutoff = now().saturating_sub(retention.as_millis().try_into().unwrap_or(i64::MAX));
        if !dry_run {
            // A reader that has its snapshot may not have looked up its versions yet.
            drop(self.take("read.lock", limit, waiting)?);
        }
        let (versions, needed, old_runs) = self.durably(|catalog| {
            let (removed, needed) = partition(catalog, cutoff, also)?;
            let old_runs = if dry_run { Vec::new() } else { forget(catalog, cutoff, &removed)? };
            Ok((removed.len(), needed, old_runs))
        })?;
        if !dry_run {
            drop(self.take("read.lock", limit, || {})?);
        }
        let mut collected = Collected { versions, ..Collected::default() };
        let folders = self
            .data
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter(|folder| folder.file_name().len() == 2);
        for file in folders.filter_map(|folder| folder.path().read_dir().ok()).flatten() {
            let path = file?.path();
            if id_of(&path).is_some()
                && !path.strip_prefix(&self.data).is_ok_and(|path| needed.contains(&*path.to_string_lossy()))
            {
                collected.files += 1;
                collected.bytes += fs_err::metadata(&path)?.len();
                if !dry_run {
                    fs_err::remove_file(path)?;
                }
            }
        }
        if let Some(remote) = self.remote() {
            let garbage = self.remote_garbage(remote, &needed)?;
            (collected.files, collected.bytes) =
                (garbage.len(), garbage.iter().map(|(_, bytes)| bytes).sum());
            garbage.iter().filter(|_| !dry_run).try_for_each(|(name, _)| remote.delete(name))?;
        }
        // Most runs print nothing, and have no log.
        old_runs.iter().for_each(|run| drop(fs_err::remove_file(self.log_path(run))));
        Ok(collected)
    }
}

/// The versions to remove, and the files of the others.
fn partition(
    catalog: &Connection,
    cutoff: i64,
    also: &[VersionId],
) -> rusqlite::Result<(HashSet<VersionId>, HashSet<String>)> {
    let mut kept: HashSet<VersionId> = catalog.all(IN_USE, [cutoff], |row| row.get(0))?.into_iter().collect();
    let pending = catalog
        .all("select batch from batches where pending is not null", [], |row| row.get::<_, Json<Batch>>(0))?;
    kept.extend(pending.iter().flat_map(|batch| batch.0.held()).chain(also).cloned());
    let (mut removed, mut needed) = (HashSet::new(), HashSet::new());
    catalog.all("select id, contents from versions where not removed", [], |row| {
        let id: VersionId = row.get(0)?;
        if kept.contains(&id) {
            needed.extend(row.get::<_, Json<Contents>>(1)?.0.paths().map(str::to_owned));
        } else {
            removed.insert(id);
        }
        Ok(())
    })?;
    Ok((removed, needed))
}

/// Marks the versions removed, and drops what cannot do without them. Gives the runs that it dropped.
fn forget(catalog: &Connection, cutoff: i64, removed: &HashSet<VersionId>) -> rusqlite::Result<Vec<String>> {
    for id in removed {
        catalog.run("update versions set removed = 1 where id = ?", [id])?;
    }
    for (id, batch) in catalog.all("select id, batch from batches", [], |row| {
        Ok((row.get::<_, i64>(0)?, row.get::<_, Json<Batch>>(1)?.0))
    })? {
        if batch.held().any(|version| removed.contains(version)) {
            catalog.run("delete from batches where id = ?", [id])?;
        }
    }
    catalog.run("delete from results where version in (select id from versions where removed)", [])?;
    let sql =
        "delete from runs where started < ? and id not in (select run from commits where run is not null)
               and seq < (select max(seq) from runs) returning id";
    catalog.all(sql, [cutoff], |row| row.get(0))
}
