//! Data files in a place that copies of the store share: a folder outside it, or an object store.
//!
//! There, a store deletes a file only if its catalog names it, one of its own [owner ids](crate::ownership) wrote it,
//! and no other store may use it. A store that took over files when it was moved or copied lists those that it uses
//! in a *lease*, `stores/OWNER`, which the others respect.

use std::collections::{BTreeSet, HashMap, HashSet};

use rusqlite::Connection;
use tablemill_model::{Contents, Part, Result};

use crate::catalog::{Json, Queries};
use crate::files::{FileName, remove_file};
use crate::ownership::take_new_owner;
use crate::{SCRATCH, Store, WriteLock, new_id, now};

const LEASES: &str = "stores";

/// Names with their sizes.
pub(crate) type Listing = Vec<(String, u64)>;

/// The files of the versions in a catalog.
#[derive(Default)]
pub(crate) struct Known {
    pub needed: HashSet<String>,
    /// Those that only removed versions have.
    pub unneeded: HashSet<String>,
}

impl Known {
    /// `is_removed` names further versions to count as removed.
    pub fn read(catalog: &Connection, is_removed: impl Fn(&str) -> bool) -> rusqlite::Result<Self> {
        let mut known = Self::default();
        catalog.all("select id, contents, removed from versions", [], |row| {
            let is_gone = row.get(2)? || is_removed(&row.get::<_, String>(0)?);
            let files = if is_gone { &mut known.unneeded } else { &mut known.needed };
            files.extend(row.get::<_, Json<Contents>>(1)?.0.paths().map(str::to_owned));
            Ok(())
        })?;
        known.unneeded.retain(|name| !known.needed.contains(name));
        Ok(known)
    }

    pub fn has(&self, name: &str) -> bool {
        self.needed.contains(name) || self.unneeded.contains(name)
    }
}

/// What `gc` does with the files of a shared place that this store does not need.
#[derive(Default)]
pub(crate) struct Verdict {
    pub garbage: Listing,
    /// The leases of its own earlier ids.
    pub old_leases: Vec<String>,
    /// How many it leaves, because another store wrote them or may use them.
    pub spared: usize,
}

fn lease_owner(name: &str) -> Option<&str> {
    name.strip_prefix(LEASES)?.strip_prefix('/').filter(|owner| !owner.starts_with('.'))
}

fn data_file(name: &str) -> Option<FileName<'_>> {
    FileName::parse(name).filter(|_| name.find('/') == Some(2))
}

impl Store {
    pub(crate) fn list_shared(&self) -> Result<Listing> {
        if let Some(remote) = self.remote() {
            return remote.list("");
        }
        let mut listing: Listing =
            self.local_files()?.into_iter().map(|file| (file.name, file.about.len())).collect();
        if self.path(LEASES).exists() {
            for lease in fs_err::read_dir(self.path(LEASES))? {
                let lease = lease?;
                listing.push((format!("{LEASES}/{}", lease.file_name().display()), 0));
            }
        }
        Ok(listing)
    }

    pub(crate) fn delete_shared(&self, name: &str) -> Result<()> {
        match self.remote() {
            Some(remote) => remote.delete(name),
            None => remove_file(&self.path(name)),
        }
    }

    fn read_lease(&self, name: &str) -> Result<String> {
        let Some(remote) = self.remote() else { return Ok(fs_err::read_to_string(self.path(name))?) };
        let Some(bytes) = remote.size(name)? else { return Ok(String::new()) };
        let scratch = self.private_scratch()?;
        let copy = scratch.path("");
        remote.download(&[(name, bytes, copy.clone())])?;
        Ok(fs_err::read_to_string(copy)?)
    }

    /// Lists, for other stores to see, the files that this one uses and did not write under its present id.
    pub(crate) fn renew_lease(&self, _turn: &WriteLock) -> Result<()> {
        let (owner, known) = (self.owner()?, self.with(|catalog| Known::read(catalog, |_| false))?);
        let is_inherited = |name: &&String| FileName::parse(name).is_some_and(|name| name.owner != owner);
        let text: String = known.needed.iter().filter(is_inherited).map(|name| format!("{name}\n")).collect();
        let name = format!("{LEASES}/{owner}");
        let has_lease =
            self.with(|catalog| catalog.value("select has_lease from identity", []))? == Some(true);
        if text.is_empty() {
            if has_lease {
                self.delete_shared(&name)?;
            }
        } else if let Some(remote) = self.remote() {
            let scratch = self.private_scratch()?;
            let draft = scratch.path("");
            fs_err::write(&draft, text)?;
            remote.upload(&[(draft, name)])?;
        } else {
            let draft = self.path(&format!("{LEASES}/.{owner}"));
            fs_err::create_dir_all(self.path(LEASES))?;
            fs_err::write(&draft, text)?;
            fs_err::File::open(&draft)?.sync_all()?;
            fs_err::rename(draft, self.path(&name))?;
        }
        self.with(|catalog| catalog.run("update identity set has_lease = 1", []).map(drop))
    }

    /// `listing` is from before `known`, with the writer's turn taken in between, so no run is writing its files.
    pub(crate) fn judge_shared(&self, listing: &Listing, known: &Known) -> Result<Verdict> {
        let (owner, scratch) = (self.owner()?, format!("{SCRATCH}/{}", self.scratch_prefix()?));
        let read = |row: &rusqlite::Row| Ok((row.get(0)?, row.get(1)?));
        let earlier =
            self.with(|catalog| catalog.all("select owner, seq from owners where has_files", [], read))?;
        let mut earlier: HashMap<String, i64> = earlier.into_iter().collect();
        // An earlier id that wrote files which this catalog lacks has gone on elsewhere, with all that it had then.
        let strangers =
            listing.iter().filter(|(name, _)| !known.has(name)).filter_map(|(name, _)| data_file(name));
        if let Some(parted) = strangers.filter_map(|name| earlier.get(name.owner).copied()).max() {
            earlier.retain(|_, seq| *seq > parted);
        }
        let (mut verdict, mut leased) = (Verdict::default(), HashSet::new());
        for (name, _) in listing {
            match lease_owner(name) {
                Some(other) if earlier.contains_key(other) => verdict.old_leases.push(name.clone()),
                Some(other) if other != owner => {
                    leased.extend(self.read_lease(name)?.lines().map(str::to_owned))
                }
                _ => {}
            }
        }
        for (name, bytes) in listing.iter().filter(|(name, _)| !known.needed.contains(name)) {
            if name.starts_with(&scratch) {
                verdict.garbage.push((name.clone(), *bytes));
            } else if let Some(file) = data_file(name) {
                let is_own = file.owner == owner || earlier.contains_key(file.owner);
                if is_own && known.unneeded.contains(name) && !leased.contains(name) {
                    verdict.garbage.push((name.clone(), *bytes));
                } else {
                    verdict.spared += 1;
                }
            }
        }
        Ok(verdict)
    }

    /// Makes every file in the store's shared place its own, for `gc` to free once it is not needed. Gives how
    /// many were not. The store takes a new owner id, which none of its copies has had.
    pub fn claim_data(&self, turn: &WriteLock) -> Result<usize> {
        let listing = if self.is_shared { self.list_shared()? } else { Listing::new() };
        let known = self.with(|catalog| Known::read(catalog, |_| false))?;
        let (mut owners, mut strangers) = (BTreeSet::new(), Contents::default());
        for (name, bytes) in &listing {
            let Some(file) = data_file(name) else { continue };
            owners.insert(file.owner);
            if !known.has(name) {
                let part = Part { path: name.clone(), rows: 0, bytes: *bytes, digest: None, modified: None };
                strangers.parts.push(part);
            }
        }
        let mut claimed_owners = HashSet::new();
        self.durably(|catalog| {
            take_new_owner(catalog)?;
            for owner in owners {
                let sql = "insert into owners (owner, has_marks) values (?, 0)
                           on conflict do update set has_files = 1 where not has_files";
                if catalog.run(sql, [owner])? > 0 {
                    claimed_owners.insert(owner);
                }
            }
            if !strangers.parts.is_empty() {
                let sql = "insert into versions (id, contents, rows, bytes, created, removed) values (?, ?, 0, 0, ?, 1)";
                catalog.run(sql, (new_id(), Json(&strangers), now()))?;
            }
            Ok(())
        })?;
        if self.is_shared {
            self.renew_lease(turn)?;
        }
        for (name, _) in
            listing.iter().filter(|(name, _)| lease_owner(name).is_some() || name.starts_with(SCRATCH))
        {
            self.delete_shared(name)?;
        }
        self.clear_scratch(turn, "");
        let is_claimed = |name: &str| {
            data_file(name).is_some_and(|file| !known.has(name) || claimed_owners.contains(file.owner))
        };
        Ok(listing.iter().filter(|(name, _)| is_claimed(name)).count())
    }
}
