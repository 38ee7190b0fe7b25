//! `[store] data` in an object store, which is opened when a file is first needed.

use std::path::PathBuf;
use std::sync::OnceLock;

use tablemill_connect::{Connection, Object, Storage};
use tablemill_model::{Error, Limit, Result};
use tablemill_store::Remote;

/// How many files are sent at once.
const UPLOADS: usize = 4;

pub(crate) struct Bucket {
    connection: Connection,
    limit: Limit,
    storage: OnceLock<Result<Storage>>,
}

impl std::fmt::Debug for Bucket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.connection.fmt(f)
    }
}

impl Bucket {
    pub fn new(connection: Connection, limit: &Limit) -> Self {
        Self { connection, limit: limit.clone(), storage: OnceLock::new() }
    }

    fn with<T>(&self, work: impl FnOnce(&Storage) -> Result<T>) -> Result<T> {
        let storage = self.storage.get_or_init(|| Storage::open(&self.connection, &self.limit));
        let outcome = storage.as_ref().map_err(Error::clone).and_then(work);
        outcome.map_err(|error| self.connection.explain(error).context("cannot reach the store's files"))
    }
}

impl Remote for Bucket {
    fn upload(&self, files: &[(PathBuf, String)]) -> Result<()> {
        let send = |(file, name): &(PathBuf, String)| self.with(|storage| storage.upload(file, name));
        super::at_once(UPLOADS, files, send).into_iter().collect()
    }

    fn download(&self, files: &[(&str, u64, PathBuf)]) -> Result<()> {
        let object = |(name, bytes, to): &(&str, u64, PathBuf)| {
            (Object { name: (*name).to_owned(), bytes: *bytes, tag: String::new(), modified: 0 }, to.clone())
        };
        self.with(|storage| storage.download(&files.iter().map(object).collect::<Vec<_>>()))
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        Ok(self
            .with(|storage| storage.list(folder))?
            .into_iter()
            .map(|object| (object.name, object.bytes))
            .collect())
    }

    fn size(&self, name: &str) -> Result<Option<u64>> {
        self.with(|storage| storage.size(name))
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.with(|storage| storage.delete(name))
    }
}
