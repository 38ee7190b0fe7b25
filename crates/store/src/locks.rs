//! File locks, which the system releases when their process dies.
//!
//! Readers share `read.lock`. To wait for the present readers and no later one, `gc` renames that file and
//! waits for its lock, while later readers share a new `read.lock`.

use std::fs::TryLockError;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tablemill_model::limit::PULSE;
use tablemill_model::{Limit, Result};

use crate::files::remove_file;
use crate::{Store, new_id};

const READERS: &str = "read.lock";
const EARLIER_READERS: &str = "read-";

/// The right to change the store.
#[derive(Debug)]
pub struct WriteLock(fs_err::File);

/// Keeps files from being deleted while a reader may still open them.
#[derive(Debug)]
pub struct ReadLock(Option<fs_err::File>);

/// Opens a lock file, even one that another user made.
pub(crate) fn lock_file(path: &Path) -> Result<fs_err::File> {
    let created = fs_err::OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path);
    Ok(created.or_else(|error| fs_err::File::open(path).map_err(|_| error))?)
}

impl ReadLock {
    pub(crate) fn take(root: &Path) -> Result<Self> {
        let path = root.join(READERS);
        loop {
            // The second try covers the instant in which `gc` has renamed the file and not made the next.
            let Ok(file) = lock_file(&path).or_else(|_| lock_file(&path)) else { return Ok(Self(None)) };
            file.file().lock_shared()?;
            let inode = file.metadata()?.ino();
            let lock = Self(Some(file));
            if path.metadata().is_ok_and(|current| current.ino() == inode) {
                return Ok(lock);
            }
        }
    }
}

impl Store {
    /// Takes the writer's turn. If another has it, calls `waiting` once and waits.
    pub fn lock(&self, limit: &Limit, waiting: impl FnOnce()) -> Result<WriteLock> {
        self.require_writable()?;
        let turn = self.take("write.lock", limit, waiting)?;
        self.settle_owner(&turn)?;
        Ok(turn)
    }

    pub fn lock_for_reading(&self) -> Result<ReadLock> {
        ReadLock::take(&self.root)
    }

    pub fn is_being_written(&self) -> bool {
        fs_err::File::open(self.root.join("write.lock"))
            .is_ok_and(|file| file.file().try_lock_shared().is_err())
    }

    pub(crate) fn take(
        &self,
        name: impl AsRef<Path>,
        limit: &Limit,
        waiting: impl FnOnce(),
    ) -> Result<WriteLock> {
        let file = lock_file(&self.root.join(name))?;
        let mut waiting = Some(waiting);
        loop {
            match file.file().try_lock() {
                Ok(()) => return Ok(WriteLock(file)),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) => {}
            }
            if let Some(waiting) = waiting.take() {
                waiting();
            }
            limit.sleep(PULSE)?;
        }
    }

    /// Waits for the readers that have begun, and for no later one.
    pub(crate) fn outlast_readers(&self, limit: &Limit, waiting: &dyn Fn()) -> Result<()> {
        if self.exclude_readers()?.is_none() {
            let current = self.root.join(READERS);
            fs_err::rename(&current, self.root.join(format!("{EARLIER_READERS}{}.lock", new_id())))?;
            lock_file(&current)?;
        }
        // Those of a `gc` that was killed as it waited are among them.
        for name in self.earlier_readers()? {
            let _done = self.take(&name, limit, waiting)?;
            remove_file(&self.root.join(name))?;
        }
        Ok(())
    }

    /// Keeps readers out while the lock lasts; `None` if any is reading.
    pub(crate) fn exclude_readers(&self) -> Result<Option<WriteLock>> {
        let file = lock_file(&self.root.join(READERS))?;
        if file.file().try_lock().is_err() {
            return Ok(None);
        }
        let lock = WriteLock(file);
        let is_held = |name: &PathBuf| {
            fs_err::File::open(self.root.join(name)).is_ok_and(|file| file.file().try_lock().is_err())
        };
        Ok(if self.earlier_readers()?.iter().any(is_held) { None } else { Some(lock) })
    }

    fn earlier_readers(&self) -> Result<Vec<PathBuf>> {
        let mut names = Vec::new();
        for entry in fs_err::read_dir(&self.root)? {
            let name = entry?.file_name();
            if name.to_str().is_some_and(|name| name.starts_with(EARLIER_READERS) && name.ends_with(".lock"))
            {
                names.push(name.into());
            }
        }
        Ok(names)
    }
}

// A forked child shares the descriptor, so closing ours might not release the lock.
impl Drop for WriteLock {
    fn drop(&mut self) {
        let _ = self.0.file().unlock();
    }
}

impl Drop for ReadLock {
    fn drop(&mut self) {
        if let Some(file) = &self.0 {
            let _ = file.file().unlock();
        }
    }
}
