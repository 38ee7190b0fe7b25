//! The store: a SQLite catalog over immutable files.
//!
//! ```text
//! catalog.db        commits, branches, versions, staged batches, runs, the outbox
//! data/             Parquet parts and blobs, named at random and never changed
//!   tmp-tablemill/  files being written; emptied by the next writer
//! logs/             what each run printed
//! ```
//!
//! A file is synced and in place before the catalog names it, and a commit is one transaction, so a
//! crash at any point leaves the last commit whole. One writer holds [`WriteLock`]; readers take
//! a [`Snapshot`] and never wait.

mod ancestry;
mod branches;
mod catalog;
mod commits;
mod files;
mod gc;
mod integrity;
mod locks;
mod outbox;
mod remote;
mod runs;
mod snapshot;
mod staging;
mod versions;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tablemill_model::{Error, Result};

use catalog::Queries;

pub use ancestry::Origins;
pub use branches::Branch;
pub use catalog::FORMAT_VERSION;
pub use commits::{Change, Commit, NewBuild, NewCommit, TableVersion};
pub use files::{SCRATCH, Scratch, digest_file};
pub use gc::Collected;
pub use locks::{ReadLock, WriteLock};
pub use outbox::{Owed, Promise};
pub use remote::Remote;
pub use runs::{LogLine, RunLog, RunRecord};
pub use snapshot::{Build, Entry, Snapshot};
pub use staging::Batch;

pub const MAIN: &str = "main";

#[derive(Debug)]
pub struct Store {
    root: PathBuf,
    data: PathBuf,
    catalog: Mutex<rusqlite::Connection>,
    remote: Option<Box<dyn Remote>>,
}

impl Store {
    /// Opens the store at `root`, creating or migrating it as needed. `data` puts its files elsewhere.
    pub fn open(root: &Path, data: Option<&Path>) -> Result<Self> {
        if !Self::exists(root) {
            prepare_folder(root)?;
        }
        let catalog = Mutex::new(catalog::open(root)?);
        let mut store = Self { remote: None, catalog, data: root.join("data"), root: root.to_owned() };
        if let Some(shared) = data {
            store.data = shared.join(store.id()?);
        }
        Ok(store)
    }

    /// Names the store's own folder, in a place for data that others may share.
    pub fn id(&self) -> Result<String> {
        Ok(self.with(|catalog| catalog.value("select id from identity", []))?.unwrap_or_default())
    }

    /// Random text of this store's own, to mix into digests of values that must not be guessed.
    pub fn salt(&self) -> Result<String> {
        Ok(self.with(|catalog| catalog.value("select salt from identity", []))?.unwrap_or_default())
    }

    pub fn exists(root: &Path) -> bool {
        root.join(catalog::FILE).exists()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where the file that the catalog calls `relative` is.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.data.join(relative)
    }
}

/// The store deletes files inside its folder, so it never moves into one that holds something else.
fn prepare_folder(root: &Path) -> Result<()> {
    fs_err::create_dir_all(root)?;
    let foreign = fs_err::read_dir(root)?.flatten().find(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        !(name.starts_with('.') || name.ends_with(".lock") || name == "lost+found")
    });
    if let Some(entry) = foreign.filter(|_| !Store::exists(root)) {
        return Err(Error::project(format!("`{}` is neither a store nor empty", root.display()))
            .detail(format!("it holds `{}` but no `{}`", entry.file_name().display(), catalog::FILE))
            .hint("point `[store] path` at a new folder, or restore the catalog from a backup"));
    }
    Ok(fs_err::write(root.join(".gitignore"), "*\n")?)
}

/// Sixteen random hexadecimal digits.
fn new_id() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{:016x}", RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now())))
}

/// A time from the catalog, as RFC 3339 text.
fn time(milliseconds: i64) -> String {
    jiff::Timestamp::from_millisecond(milliseconds).unwrap_or_default().to_string()
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
