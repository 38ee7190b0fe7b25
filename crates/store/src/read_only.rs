//! Reading a store whose catalog cannot be written: another user's, or one on a read-only or full disk.
//!
//! SQLite needs to write beside a catalog even to read it. So such a reader works on a private copy, which
//! can also be brought up to the current format, and which takes no lock that the owner could wait for.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tablemill_model::{Error, Result, locked};
use tempfile::TempDir;

use crate::catalog::{self, FILE};
use crate::{ReadLock, Store};

const LOG: &str = "catalog.db-wal";
const LOG_HEADER_BYTES: u64 = 32;
const ATTEMPTS: usize = 100;

#[derive(Debug)]
pub(crate) enum Obstacle {
    /// The lock keeps the owner's `gc` from the files that the copy names.
    ReadOnly {
        _files: ReadLock,
    },
    DiskFull(Error),
}

#[derive(Debug)]
pub(crate) struct PrivateCopy {
    folder: TempDir,
    pub obstacle: Obstacle,
}

impl PrivateCopy {
    pub fn of(root: &Path, obstacle: Obstacle) -> Result<Self> {
        let folder = in_temporary_folder(|folder| copy_catalog(root, folder))?;
        Ok(Self { folder, obstacle })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}

/// A temporary folder that `fill` has filled. It is in memory if the usual place has no room.
pub(crate) fn in_temporary_folder(fill: impl Fn(&Path) -> Result<()>) -> Result<TempDir> {
    let attempt = |parent: PathBuf| {
        let mut builder = tempfile::Builder::new();
        builder.prefix("tablemill-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.tempdir_in(parent)?;
        fill(folder.path()).map(|()| folder)
    };
    attempt(std::env::temp_dir()).or_else(|error| attempt("/dev/shm".into()).map_err(|_| error))
}

/// A copy is whole if this is the same before and after it.
#[derive(PartialEq)]
enum Generation {
    /// The write-ahead log's header. While that stays, every page that changes in the catalog is in the log too.
    Log(Vec<u8>),
    /// With no log, the catalog's own size and time.
    Idle(u64, SystemTime),
}

fn generation(root: &Path) -> Result<Generation> {
    let mut header = Vec::new();
    if let Some(log) = open_log(root)? {
        log.take(LOG_HEADER_BYTES).read_to_end(&mut header)?;
    }
    if header.len() as u64 == LOG_HEADER_BYTES {
        return Ok(Generation::Log(header));
    }
    let about = fs_err::metadata(root.join(FILE))?;
    Ok(Generation::Idle(about.len(), about.modified()?))
}

fn open_log(root: &Path) -> Result<Option<fs_err::File>> {
    match fs_err::File::open(root.join(LOG)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

fn copy_catalog(root: &Path, to: &Path) -> Result<()> {
    for _ in 0..ATTEMPTS {
        let before = generation(root)?;
        let catalog = fs_err::File::open(root.join(FILE))?;
        std::io::copy(&mut catalog.file(), fs_err::File::create(to.join(FILE))?.file_mut())?;
        let mut copied_log = fs_err::File::create(to.join(LOG))?;
        if let Some(log) = open_log(root)? {
            std::io::copy(&mut log.file(), copied_log.file_mut())?;
        }
        if generation(root)? == before {
            return Ok(());
        }
    }
    Err(Error::system(format!("the catalog in `{}` kept changing while it was read", root.display()))
        .hint("try again"))
}

impl Store {
    pub fn is_read_only(&self) -> bool {
        locked(&self.catalog).copy.is_some()
    }

    pub(crate) fn is_on_full_disk(&self) -> bool {
        locked(&self.catalog).copy.as_ref().is_some_and(|copy| matches!(copy.obstacle, Obstacle::DiskFull(_)))
    }

    pub(crate) fn require_writable(&self) -> Result<()> {
        match locked(&self.catalog).copy.as_ref().map(|copy| &copy.obstacle) {
            None => Ok(()),
            Some(Obstacle::DiskFull(error)) => Err(error.clone()),
            Some(Obstacle::ReadOnly { .. }) => {
                Err(Error::system(format!("the store at `{}` is read-only", self.root.display()))
                    .hint("it can be queried; to change it, use an account that may write to its folder"))
            }
        }
    }

    /// Tries the catalog itself again, or takes a newer copy.
    pub(crate) fn reopen(&self) -> Result<()> {
        let mut catalog = locked(&self.catalog);
        if catalog.copy.is_some() {
            *catalog = catalog::open(&self.root)?;
        }
        Ok(())
    }
}
