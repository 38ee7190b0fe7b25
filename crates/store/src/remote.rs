//! Data files in an object store. The local data folder is then a cache of them.
//!
//! A file is uploaded before the catalog names it, and downloaded when it is first read. Files never
//! change, so a cached one is never out of date.

use std::fs::FileTimes;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tablemill_model::contents::DataFile;
use tablemill_model::{Limit, Part, Result};

use crate::files::modified;
use crate::integrity::Fault;
use crate::{Store, WriteLock, digest_file};

/// Names are those that the catalog has.
pub trait Remote: std::fmt::Debug + Send + Sync {
    fn upload(&self, files: &[(PathBuf, String)]) -> Result<()>;

    /// Each name comes with its size, and the path to write.
    fn download(&self, files: &[(&str, u64, PathBuf)]) -> Result<()>;

    /// Each name with its size.
    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>>;

    /// `None` if there is no such object.
    fn size(&self, name: &str) -> Result<Option<u64>>;

    fn delete(&self, name: &str) -> Result<()>;
}

impl Store {
    pub fn remote(&self) -> Option<&dyn Remote> {
        self.remote.as_deref()
    }

    /// Makes sure that files can be read at their [`Store::path`]. A bad cached copy is replaced.
    pub(crate) fn fetch(&self, remote: &dyn Remote, files: &[DataFile]) -> Result<()> {
        let mut wanted = Vec::new();
        for file in files {
            match self.examine(*file)? {
                None => set_times(&self.path(file.path), FileTimes::new().set_accessed(SystemTime::now())),
                Some(_) => wanted.push(*file),
            }
        }
        if wanted.is_empty() {
            return Ok(());
        }
        fs_err::create_dir_all(&self.data)?;
        let aside = tempfile::Builder::new().prefix(".download").tempdir_in(&self.data)?;
        let drafts: Vec<_> = wanted
            .iter()
            .enumerate()
            .map(|(at, file)| (file.path, file.bytes, aside.path().join(at.to_string())))
            .collect();
        if let Err(error) = remote.download(&drafts) {
            for file in wanted {
                match size_fault(remote, file) {
                    Ok(Some(fault)) => return Err(self.record_damage(file, fault)?),
                    Ok(None) => {}
                    Err(_) => break,
                }
            }
            return Err(error);
        }
        wanted.into_iter().zip(&drafts).try_for_each(|(file, (.., draft))| self.cache(file, draft))
    }

    /// Checks a downloaded file, and moves it into the cache.
    fn cache(&self, file: DataFile, draft: &Path) -> Result<()> {
        if fs_err::metadata(draft)?.len() != file.bytes {
            return Err(self.record_damage(file, Fault::OtherSize)?);
        }
        let (actual, record) = (digest_file(draft, &Limit::default())?, self.file_record(file.path)?);
        if file.digest.or(record.digest.as_deref()).is_some_and(|expected| expected != actual) {
            return Err(self.record_damage(file, Fault::OtherBytes)?);
        }
        if let Some(time) = file.modified {
            set_times(
                draft,
                FileTimes::new().set_modified(UNIX_EPOCH + Duration::from_nanos(time.unsigned_abs())),
            );
        }
        let time = modified(&fs_err::metadata(draft)?);
        if file.modified != Some(time) || self.was_found_damaged(file.path)? {
            self.record_whole(file.path, &actual, time);
        }
        fs_err::File::open(draft)?.sync_all()?;
        fs_err::create_dir_all(self.path(file.path).with_file_name(""))?;
        Ok(fs_err::rename(draft, self.path(file.path))?)
    }

    /// Checks a part that another machine is about to read from the object store, without downloading it.
    pub fn check_remote_part(&self, remote: &dyn Remote, part: &Part) -> Result<()> {
        let fault = match self.was_found_damaged(&part.path)? {
            true => Some(Fault::OtherBytes),
            false => size_fault(remote, part.file())?,
        };
        match fault {
            Some(fault) => Err(self.record_damage(part.file(), fault)?),
            None => Ok(()),
        }
    }

    /// Drops the cached files that were used longest ago, until at most `bytes` are left. While anyone
    /// is reading, it drops none.
    pub fn trim_cache(&self, _turn: &WriteLock, bytes: u64) -> Result<()> {
        if self.remote.is_none() {
            return Ok(());
        }
        let Some(_alone) = self.exclude_readers()? else { return Ok(()) };
        for folder in self.data.read_dir().into_iter().flatten().flatten() {
            if folder.file_name().to_string_lossy().starts_with(".download") {
                fs_err::remove_dir_all(folder.path())?;
            }
        }
        let mut files = self.local_files()?;
        files.sort_by_key(|file| std::cmp::Reverse(file.about.accessed().ok()));
        let mut kept = 0;
        for file in files {
            kept += file.about.len();
            if kept > bytes {
                fs_err::remove_file(self.path(&file.name))?;
            }
        }
        Ok(())
    }
}

pub(crate) fn size_fault(remote: &dyn Remote, file: DataFile) -> Result<Option<Fault>> {
    Ok(match remote.size(file.path)? {
        None => Some(Fault::Lost),
        Some(bytes) if bytes != file.bytes => Some(Fault::OtherSize),
        Some(_) => None,
    })
}

/// Only a file's owner may. For anyone else, the file is hashed once more, or leaves the cache sooner.
pub(crate) fn set_times(path: &Path, times: FileTimes) {
    let _ = std::fs::File::open(path).and_then(|file| file.set_times(times));
}
