//! Data files in an object store. The local data folder is then a cache of them.
//!
//! A file is uploaded before the catalog names it, and downloaded when it is first read. Files never
//! change, so a cached one is never out of date.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tablemill_model::{Contents, Result};

use crate::catalog::{Json, Queries};
use crate::{SCRATCH, Store, WriteLock};

/// Names are those that the catalog has.
pub trait Remote: std::fmt::Debug + Send + Sync {
    fn upload(&self, files: &[(PathBuf, String)]) -> Result<()>;

    /// Each name comes with its size, and the path to write.
    fn download(&self, files: &[(&str, u64, PathBuf)]) -> Result<()>;

    /// Each name with its size.
    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>>;

    fn delete(&self, name: &str) -> Result<()>;
}

impl Store {
    pub fn with_remote(self, remote: Box<dyn Remote>) -> Self {
        Self { remote: Some(remote), ..self }
    }

    pub fn remote(&self) -> Option<&dyn Remote> {
        self.remote.as_deref()
    }

    /// Makes sure that files, each given with its size, can be read at their [`Store::path`].
    pub(crate) fn fetch<'a>(&self, files: impl IntoIterator<Item = (&'a str, u64)>) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        let absent = files.into_iter().filter(|(name, _)| self.is_settled(name) && !touch(&self.path(name)));
        let absent: Vec<_> = absent.collect();
        if absent.is_empty() {
            return Ok(());
        }
        fs_err::create_dir_all(&self.data)?;
        let aside = tempfile::Builder::new().prefix(".download").tempdir_in(&self.data)?;
        let drafts = absent
            .iter()
            .enumerate()
            .map(|(at, (name, bytes))| (*name, *bytes, aside.path().join(at.to_string())));
        let drafts: Vec<_> = drafts.collect();
        remote.download(&drafts)?;
        drafts.iter().try_for_each(|(name, _, draft)| {
            fs_err::File::open(draft)?.sync_all()?;
            fs_err::create_dir_all(self.path(name).with_file_name(""))?;
            Ok(fs_err::rename(draft, self.path(name))?)
        })
    }

    /// Drops the cached files that were used longest ago, until at most `bytes` are left. While anyone
    /// is reading, it drops none.
    pub fn trim_cache(&self, _turn: &WriteLock, bytes: u64) -> Result<()> {
        if self.remote.is_none() {
            return Ok(());
        }
        let readers = fs_err::File::create(self.root.join("read.lock"))?;
        if readers.file().try_lock().is_err() {
            return Ok(());
        }
        let mut files = Vec::new();
        for folder in self.data.read_dir().into_iter().flatten().flatten() {
            if folder.file_name().to_string_lossy().starts_with(".download") {
                fs_err::remove_dir_all(folder.path())?;
            }
            for file in
                folder.path().read_dir().into_iter().flatten().filter(|_| folder.file_name().len() == 2)
            {
                let (path, about) = file.and_then(|file| Ok((file.path(), file.metadata()?)))?;
                files.push((std::cmp::Reverse(about.modified()?), about.len(), path));
            }
        }
        files.sort();
        let mut kept = 0;
        for (_, size, path) in files {
            kept += size;
            if kept > bytes {
                fs_err::remove_file(path)?;
            }
        }
        Ok(readers.file().unlock()?)
    }

    /// The remote scratch files, and those of versions that are not `needed`, with their sizes. Files that the catalog has never
    /// named are left, since a copy of the catalog that is still in use may have written them.
    pub(crate) fn remote_garbage(
        &self,
        remote: &dyn Remote,
        needed: &HashSet<String>,
    ) -> Result<Vec<(String, u64)>> {
        let all = self.with(|catalog| {
            catalog.all("select contents from versions", [], |row| row.get::<_, Json<Contents>>(0))
        })?;
        let known: HashSet<&str> = all.iter().flat_map(|contents| contents.0.paths()).collect();
        let mut files = remote.list("")?;
        files.retain(|(name, _)| {
            name.starts_with(SCRATCH) || known.contains(name.as_str()) && !needed.contains(name)
        });
        Ok(files)
    }
}

/// Notes that a cached file is in use. False if there is none.
fn touch(path: &Path) -> bool {
    std::fs::File::open(path).map(|file| drop(file.set_modified(SystemTime::now()))).is_ok()
}
