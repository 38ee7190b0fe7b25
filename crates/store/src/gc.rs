//! Frees the files that nothing refers to any more.
//!
//! Versions are first marked removed, in one transaction. Their files go only after the readers that began before it
//! have finished. The writer's turn is held for the marking alone, and never while waiting for a reader.
//! The catalog keeps each version's record, which tracks appends.

use std::collections::HashSet;
use std::time::Duration;

use rusqlite::Connection;
use serde::Serialize;
use tablemill_model::{Limit, Result, TableName, VersionId};

use crate::catalog::{Json, Queries, is_disk_full};
use crate::files::{Listed, modified, remove_file};
use crate::leases::{Known, Listing, Verdict};
use crate::{Batch, Store, WriteLock, expiry, now, staging};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Collected {
    pub versions: usize,
    pub files: usize,
    pub bytes: u64,
    /// Files that this store does not need, and that another store wrote or may use.
    pub spared: usize,
}

/// One call of `gc`.
pub struct Collection<'a> {
    /// Versions stay for this long after they were last in use.
    pub retention: Duration,
    /// Whether only to count.
    pub dry_run: bool,
    pub limit: &'a Limit,
    /// Is told what `gc` is waiting for.
    pub note: &'a dyn Fn(&str),
    /// Is asked while no run can commit.
    pub needs: &'a dyn Fn() -> Result<Needs>,
}

/// What the project needs of the store, beyond what the catalog can tell.
#[derive(Default)]
pub struct Needs {
    pub versions: Vec<VersionId>,
    /// Tables with staged work, whose steps no longer exist.
    pub abandoned: Vec<TableName>,
}

/// Whatever was in use after this time, or after this commit, stays.
#[derive(Clone, Copy)]
pub(crate) struct Horizon {
    pub time: i64,
    pub commit: i64,
}

/// Defines `used`: the entries at the head of a branch, or that were so after the time `?1` or the commit `?2`.
pub(crate) const USED: &str = "
    with recent as (select e.* from entries e join commits c on c.seq = e.committed where c.time > ?1 or c.seq > ?2),
         used as (select e.* from heads h join entries e on e.id = h.entry
                  union select * from recent
                  union select p.* from recent join entries p on p.id = recent.prior)";

const IN_USE: &str = "
    select version from used
    union select plots from used join builds b on b.id = used.build where plots is not null
    union select t.value from used join builds b on b.id = used.build, json_each(b.recipe, '$.totals') t
    union select version from outbox
    union select id from versions where created > ?1";

/// The files to delete.
struct Garbage {
    local: Listing,
    shared: Verdict,
}

impl Store {
    pub fn collect(&self, call: &Collection) -> Result<Collected> {
        let last = self.with(|catalog| catalog.value("select max(seq) from commits", []))?;
        let retention = call.retention.as_millis().try_into().unwrap_or(i64::MAX);
        let horizon = Horizon { time: now().saturating_sub(retention), commit: last.unwrap_or_default() };
        let for_readers = || (call.note)("waiting for readers to finish");
        if !self.is_on_full_disk() {
            self.require_writable()?;
        }
        let _alone =
            self.take("gc.lock", call.limit, || (call.note)("waiting for another `gc` to finish"))?;
        if !call.dry_run {
            // A reader that has its snapshot may not have looked up its versions yet.
            self.outlast_readers(call.limit, &for_readers)?;
        }
        // Listed first, so that no file of a run that starts later is among them.
        let local = if self.is_shared && self.remote.is_none() { Vec::new() } else { self.local_files()? };
        let shared = if self.is_shared { self.list_shared()? } else { Listing::new() };

        let turn =
            self.take("write.lock", call.limit, || (call.note)("waiting for another run to finish"))?;
        self.reopen()?;
        if self.is_shared {
            self.settle_owner(&turn)?;
        }
        let needs = (call.needs)()?;
        let removed = self.with(|catalog| unused_versions(catalog, horizon, &needs))?;
        let known = self.with(|catalog| Known::read(catalog, |version| removed.contains(version)))?;
        let find_garbage = || self.garbage(&local, &shared, &known, horizon);
        if call.dry_run {
            drop(turn);
            return Ok(find_garbage()?.counted(removed.len()));
        }
        self.clear_scratch(&turn, &self.scratch_prefix()?);
        self.expire_logs(horizon)?;
        let forget = || self.forget(&turn, horizon, &removed, &needs, &known);
        if let Err(error) = forget() {
            if !is_disk_full(&error) {
                return Err(error);
            }
            // The catalog has no room for the marking until the files are gone. Nothing can be published meanwhile.
            let garbage = find_garbage()?;
            self.delete(&garbage)?;
            match self.reopen().and_then(|()| forget()) {
                Err(error) if is_disk_full(&error) => {
                    (call.note)("the disk is still full; run `gc` again once it is not")
                }
                outcome => outcome?,
            }
            return Ok(garbage.counted(removed.len()));
        }
        drop(turn);

        self.outlast_readers(call.limit, &for_readers)?;
        let garbage = find_garbage()?;
        self.delete(&garbage)?;
        Ok(garbage.counted(removed.len()))
    }

    /// The tables that have staged work from before `retention`, which no run has published.
    pub fn long_pending(&self, retention: Duration) -> Result<Vec<TableName>> {
        let sql = "select pending from (select pending, created from batches union all select pending, created from results)
                   where pending is not null group by pending having max(created) <= ?";
        let cutoff = now().saturating_sub(retention.as_millis().try_into().unwrap_or(i64::MAX));
        self.with(|catalog| catalog.all(sql, [cutoff], |row| Ok(TableName::new(row.get::<_, String>(0)?))))
    }

    /// Marks the versions removed, and drops what cannot do without them, or has expired.
    fn forget(
        &self,
        turn: &WriteLock,
        horizon: Horizon,
        removed: &HashSet<VersionId>,
        needs: &Needs,
        known: &Known,
    ) -> Result<()> {
        self.require_writable()?;
        self.with(|catalog| catalog.pragma_update(None, "secure_delete", true))?;
        let held_rows = self.durably(|catalog| {
            for id in removed {
                catalog.run("update versions set removed = 1 where id = ?", [id])?;
            }
            for table in &needs.abandoned {
                staging::release(catalog, table)?;
            }
            catalog
                .run("delete from results where version in (select id from versions where removed)", [])?;
            for path in catalog.all("select path from files", [], |row| row.get::<_, String>(0))? {
                if !known.needed.contains(&path) {
                    catalog.run("delete from files where path = ?", [path])?;
                }
            }
            expiry::expire(catalog, horizon, removed)
        })?;
        if self.is_shared {
            self.renew_lease(turn)?;
        }
        self.compact(held_rows)
    }

    fn garbage(
        &self,
        local: &[Listed],
        shared: &Listing,
        known: &Known,
        horizon: Horizon,
    ) -> Result<Garbage> {
        let is_garbage = |file: &&Listed| {
            // A file that the catalog never named may be of a newer catalog, which a backup has replaced.
            let is_old = modified(&file.about) / 1_000_000 <= horizon.time;
            known.unneeded.contains(&file.name) || (!known.needed.contains(&file.name) && is_old)
        };
        Ok(Garbage {
            local: local
                .iter()
                .filter(is_garbage)
                .map(|file| (file.name.clone(), file.about.len()))
                .collect(),
            shared: if self.is_shared { self.judge_shared(shared, known)? } else { Verdict::default() },
        })
    }

    fn delete(&self, garbage: &Garbage) -> Result<()> {
        for (name, _) in &garbage.local {
            remove_file(&self.path(name))?;
        }
        for name in garbage.shared.garbage.iter().map(|(name, _)| name).chain(&garbage.shared.old_leases) {
            self.delete_shared(name)?;
        }
        Ok(())
    }
}

impl Garbage {
    fn counted(&self, versions: usize) -> Collected {
        // A cached file counts once.
        let files: HashSet<_> = self.local.iter().chain(&self.shared.garbage).collect();
        let bytes = files.iter().map(|(_, bytes)| bytes).sum();
        Collected { versions, files: files.len(), bytes, spared: self.shared.spared }
    }
}

fn unused_versions(
    catalog: &Connection,
    horizon: Horizon,
    needs: &Needs,
) -> rusqlite::Result<HashSet<VersionId>> {
    let in_use =
        catalog.all(&format!("{USED} {IN_USE}"), [horizon.time, horizon.commit], |row| row.get(0))?;
    let mut kept: HashSet<VersionId> = in_use.into_iter().chain(needs.versions.iter().cloned()).collect();
    let is_wanted = |table: String| !needs.abandoned.contains(&TableName::new(table));
    catalog.all("select pending, batch from batches where pending is not null", [], |row| {
        if is_wanted(row.get(0)?) {
            kept.extend(row.get::<_, Json<Batch>>(1)?.0.held().cloned());
        }
        Ok(())
    })?;
    catalog.all("select pending, version from results where pending is not null", [], |row| {
        if is_wanted(row.get(0)?) {
            kept.insert(row.get(1)?);
        }
        Ok(())
    })?;
    let present = catalog.all("select id from versions where not removed", [], |row| row.get(0))?;
    Ok(present.into_iter().filter(|id| !kept.contains(id)).collect())
}
