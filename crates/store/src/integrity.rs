//! The way to a version's files, and whether they are still as they were written.

use std::path::PathBuf;

use tablemill_model::{Blob, Contents, Error, Part, Result, Version};

use crate::Store;

impl Store {
    /// The local paths of parts that are about to be read. They are downloaded first if need be.
    pub fn open_parts(&self, parts: &[Part]) -> Result<Vec<PathBuf>> {
        self.fetch(parts.iter().map(|part| (part.path.as_str(), part.bytes)))?;
        Ok(parts.iter().map(|part| self.path(&part.path)).collect())
    }

    /// The same for files that are kept byte for byte.
    pub fn open_blobs(&self, blobs: &[Blob]) -> Result<Vec<PathBuf>> {
        self.fetch(blobs.iter().map(|blob| (blob.path.as_str(), blob.bytes)))?;
        Ok(blobs.iter().map(|blob| self.path(&blob.path)).collect())
    }

    /// What is wrong with the first file of `contents` that is lost or damaged, if any is.
    pub fn damage(&self, contents: &Contents) -> Result<Option<Error>> {
        if self.remote.is_some() {
            return Ok(None);
        }
        let lost = contents.paths().find(|path| !self.path(path).exists());
        Ok(lost.map(|path| Error::system(format!("the data file `{}` is lost", self.path(path).display()))))
    }

    /// The version, if all its files can be read. Earlier work is reused only through this.
    pub fn find_intact(&self, id: &str) -> Result<Option<Version>> {
        match self.find_version(id)? {
            Some(version) if self.damage(&version)?.is_none() => Ok(Some(version)),
            _ => Ok(None),
        }
    }
}
