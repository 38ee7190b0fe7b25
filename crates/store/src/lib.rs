//! The store: a SQLite catalog over immutable files.
//!
//! ```text
//! catalog.db        commits, branches, versions, staged batches, runs, the outbox
//! data/             Parquet parts and blobs, named at random and never changed
//!   tmp-tablemill/  files being written; emptied by the next writer
//! logs/             what each run printed
//! envs/             the stores of environments
//! id                tells a copy of the store that the original is still here
//! ```
//!
//! A file is synced and in place before the catalog names it, and a commit is one transaction, so a
//! crash at any point leaves the last commit whole. One writer holds [`WriteLock`]; readers take
//! a [`Snapshot`] and never wait.

mod ancestry;
mod branches;
mod catalog;
mod commits;
mod expiry;
mod files;
mod gc;
mod integrity;
mod leases;
mod locks;
mod logs;
mod outbox;
mod ownership;
mod read_only;
mod remote;
mod runs;
mod snapshot;
mod staging;
mod verify;
mod versions;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tablemill_model::{Error, Result, locked};

use catalog::Queries;

pub use ancestry::Origins;
pub use branches::Branch;
pub use catalog::FORMAT_VERSION;
pub use commits::{Change, Commit, NewBuild, NewCommit, TableVersion};
pub use files::{SCRATCH, Scratch, digest_file};
pub use gc::{Collected, Collection, Needs};
pub use locks::{ReadLock, WriteLock};
pub use logs::{LogLine, RunLog};
pub use outbox::{Owed, Promise};
pub use remote::Remote;
pub use runs::RunRecord;
pub use snapshot::{Build, Entry, Snapshot};
pub use staging::Batch;
pub use verify::{BadFile, FileReport, Impact};

pub const MAIN: &str = "main";

#[derive(Debug)]
pub struct Store {
    root: PathBuf,
    data: PathBuf,
    /// Whether a copy of the store would have the same data files, and not copies of them.
    is_shared: bool,
    catalog: Mutex<catalog::Catalog>,
    findings: Mutex<integrity::Findings>,
    remote: Option<Box<dyn Remote>>,
}

impl Store {
    /// Opens the store at `root`, creating or migrating it as needed. `data` puts its files elsewhere.
    pub fn open(root: &Path, data: Option<&Path>) -> Result<Self> {
        if !Self::exists(root) {
            prepare_folder(root)?;
            catalog::create(root)?;
        }
        let mut store = Self {
            remote: None,
            catalog: Mutex::new(catalog::open(root)?),
            findings: Mutex::default(),
            data: root.join("data"),
            is_shared: data.is_some() || root.join("data").is_symlink(),
            root: root.to_owned(),
        };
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

    /// Whether it holds anything from format 2, in which all environments used one store.
    pub fn may_hold_environments(&self) -> Result<bool> {
        let has_commits =
            self.with(|catalog| catalog.value::<i64>("select 1 from commits limit 1", []))?.is_some();
        let has_files = ["functions", "stages"].iter().any(|folder| self.root.join(folder).exists());
        Ok(self.is_upgraded()? && (has_commits || has_files))
    }

    pub(crate) fn is_upgraded(&self) -> Result<bool> {
        Ok(self.with(|catalog| catalog.value("select is_upgraded from identity", []))?.unwrap_or_default())
    }

    pub fn with_remote(self, remote: Box<dyn Remote>) -> Self {
        // A reader who cannot write to the store's cache downloads into a folder of its own.
        let data = match &locked(&self.catalog).copy {
            Some(copy) if matches!(copy.obstacle, read_only::Obstacle::ReadOnly { .. }) => {
                copy.folder().join("data")
            }
            _ => self.data.clone(),
        };
        Self { remote: Some(remote), is_shared: true, data, ..self }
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
        !(name.starts_with('.') || name.ends_with(".lock") || name == "lost+found" || name == "envs")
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
