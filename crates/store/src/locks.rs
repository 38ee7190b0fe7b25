//! File locks, which the system releases when their process dies.

use std::fs::TryLockError;

use tablemill_model::limit::PULSE;
use tablemill_model::{Limit, Result};

use crate::Store;

/// The right to change the store.
#[derive(Debug)]
pub struct WriteLock(fs_err::File);

/// Keeps files from being deleted while a reader may still open them.
#[derive(Debug)]
pub struct ReadLock(fs_err::File);

impl Store {
    /// Takes the writer's turn. If another has it, calls `waiting` once and waits.
    pub fn lock(&self, limit: &Limit, waiting: impl FnOnce()) -> Result<WriteLock> {
        Ok(WriteLock(self.take("write.lock", limit, waiting)?))
    }

    pub fn lock_for_reading(&self) -> Result<ReadLock> {
        let path = self.root.join("read.lock");
        let file = if path.exists() { fs_err::File::open(path)? } else { fs_err::File::create(path)? };
        file.file().lock_shared()?;
        Ok(ReadLock(file))
    }

    pub fn is_being_written(&self) -> bool {
        fs_err::File::open(self.root.join("write.lock"))
            .is_ok_and(|file| file.file().try_lock_shared().is_err())
    }

    pub(crate) fn take(&self, name: &str, limit: &Limit, waiting: impl FnOnce()) -> Result<fs_err::File> {
        let file = fs_err::File::create(self.root.join(name))?;
        let mut waiting = Some(waiting);
        loop {
            match file.file().try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) => waiting.take().into_iter().for_each(|waiting| waiting()),
            }
            limit.sleep(PULSE)?;
        }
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
        let _ = self.0.file().unlock();
    }
}
