//! Data files: written in a scratch folder, then moved into place and synced.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use tablemill_model::{Blob, Contents, Error, Limit, Part, Result, digest};

use crate::{Store, WriteLock, new_id, now};

/// Inside the data folder, so that keeping a file is a rename.
pub const SCRATCH: &str = "tmp-tablemill";

/// A folder for files that are not part of the store yet. It is removed when dropped.
#[derive(Debug)]
pub struct Scratch {
    folder: tempfile::TempDir,
    data: PathBuf,
}

impl Store {
    /// The writer's scratch folder, free of what a killed writer left behind.
    pub fn scratch(&self, _turn: &WriteLock) -> Result<Scratch> {
        let parent = self.path(SCRATCH);
        // What cannot be removed now only takes space, and the next writer tries again.
        let _ = fs_err::remove_dir_all(&parent);
        fs_err::create_dir_all(&parent)?;
        self.scratch_in(&parent)
    }

    /// A scratch folder for a reader, which must leave the store untouched.
    pub fn private_scratch(&self) -> Result<Scratch> {
        self.scratch_in(&std::env::temp_dir())
    }

    fn scratch_in(&self, parent: &Path) -> Result<Scratch> {
        let folder = tempfile::Builder::new().prefix("tablemill-").tempdir_in(parent)?;
        Ok(Scratch { folder, data: self.data.clone() })
    }

    /// Whether a path names one of the store's own files, and not a scratch file.
    pub fn is_settled(&self, path: &str) -> bool {
        !path.starts_with(SCRATCH) && Path::new(path).is_relative()
    }

    /// Moves the scratch files of `contents` into place, durably.
    pub(crate) fn settle(&self, contents: &mut Contents) -> Result<()> {
        let (mut folders, mut moved) = (BTreeSet::new(), Vec::new());
        // One folder a minute, since making a folder costs more than writing a small file.
        let shelf = format!("{:02x}", now() / 60_000 % 256);
        let parts = contents.parts.iter_mut().map(|part| (&mut part.path, ".parquet".to_owned()));
        // Libraries tell a file's format from its ending.
        let ending = |name: &str| {
            Path::new(name).extension().map(|ending| format!(".{}", ending.display())).unwrap_or_default()
        };
        for (path, ending) in
            parts.chain(contents.blobs.iter_mut().map(|blob| (&mut blob.path, ending(&blob.name))))
        {
            if self.is_settled(path) {
                continue;
            }
            let id = id_of(Path::new(path)).map_or_else(new_id, str::to_owned);
            let folder = self.path(&shelf);
            if !folder.exists() {
                fs_err::create_dir_all(&folder)?;
                folders.insert(self.data.clone());
            }
            let settled = format!("{shelf}/{id}{ending}");
            fs_err::rename(self.path(path), self.path(&settled))?;
            moved.push((self.path(&settled), settled.clone()));
            *path = settled;
            folders.insert(folder);
        }
        self.remote.iter().try_for_each(|remote| remote.upload(&moved))?;
        // After the moves, so that a journalling file system writes them along with the first file.
        let mut unsynced = moved.iter().map(|(file, _)| file).chain(&folders);
        unsynced.try_for_each(|path| Ok(fs_err::File::open(path)?.sync_all()?))
    }

    /// Deletes the scratch files of contents that will not be kept.
    pub fn discard(&self, contents: &Contents) {
        for path in contents.paths().filter(|path| !self.is_settled(path)) {
            // The whole folder goes when the run ends; this only frees the space sooner.
            let _ = fs_err::remove_file(self.path(path));
        }
    }
}

impl Scratch {
    /// A path that nothing has yet. A part keeps this name in the store.
    pub fn path(&self, ending: &str) -> PathBuf {
        self.folder.path().join(new_id() + ending)
    }

    pub fn part(&self, path: &Path, rows: u64) -> Result<Part> {
        Ok(Part { path: self.relative(path)?, rows, bytes: fs_err::metadata(path)?.len() })
    }

    /// Takes over a file in this folder.
    pub fn blob(&self, name: &str, path: &Path, limit: &Limit) -> Result<Blob> {
        // Renamed, since its own name may be anything, even that of a file which the store has.
        let (given, path) = (path, &self.path(""));
        fs_err::rename(given, path)?;
        let (bytes, digest) = (fs_err::metadata(path)?.len(), digest_file(path, limit)?);
        Ok(Blob { name: name.to_owned(), path: self.relative(path)?, bytes, digest })
    }

    /// A reader's scratch is outside the data folder, and its paths stay absolute.
    fn relative(&self, path: &Path) -> Result<String> {
        let text = path.strip_prefix(&self.data).unwrap_or(path).to_str();
        text.map(str::to_owned)
            .ok_or_else(|| Error::system(format!("the path `{}` is not UTF-8", path.display())))
    }
}

/// The id in the name of a file that the store named.
pub(crate) fn id_of(path: &Path) -> Option<&str> {
    let stem = path.file_name()?.to_str()?.split('.').next()?;
    (stem.len() == 16 && stem.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(stem)
}

pub fn digest_file(path: &Path, limit: &Limit) -> Result<String> {
    let mut file = fs_err::File::open(path)?;
    let mut hasher = blake3::Hasher::new();
    loop {
        limit.check()?;
        let before = hasher.count();
        if hasher.update_reader(file.by_ref().take(32 << 20))?.count() == before {
            return Ok(digest::of_hash(hasher.finalize()));
        }
    }
}
