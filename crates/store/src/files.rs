//! Data files: written in a scratch folder, then moved into place and synced.

use std::collections::BTreeSet;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tablemill_model::{Blob, Contents, Error, Limit, Part, Result, digest};

use crate::read_only::in_temporary_folder;
use crate::{Store, WriteLock, catalog, new_id, now};

/// Inside the data folder, so that keeping a file is a rename.
pub const SCRATCH: &str = "tmp-tablemill";

/// From this size on, files are hashed while they are being synced.
const LARGE_BYTES: u64 = 1 << 20;

/// A folder for files that are not part of the store yet. It is removed when dropped.
#[derive(Debug)]
pub struct Scratch {
    folder: tempfile::TempDir,
    data: PathBuf,
}

impl Store {
    /// The writer's scratch folder, free of what a killed writer left behind.
    pub fn scratch(&self, turn: &WriteLock) -> Result<Scratch> {
        let (parent, prefix) = (self.path(SCRATCH), self.scratch_prefix()?);
        self.clear_scratch(turn, &prefix);
        fs_err::create_dir_all(&parent)?;
        let folder = tempfile::Builder::new().prefix(&prefix).tempdir_in(parent)?;
        Ok(Scratch { folder, data: self.data.clone() })
    }

    /// How the names of this store's scratch folders start. A copy of the store may have its own beside them.
    pub fn scratch_prefix(&self) -> Result<String> {
        Ok(format!("tablemill-{}-", self.owner()?))
    }

    pub(crate) fn clear_scratch(&self, _turn: &WriteLock, prefix: &str) {
        let is_own_folder = !self.is_shared || self.remote.is_some();
        for entry in self.path(SCRATCH).read_dir().into_iter().flatten().flatten() {
            if is_own_folder || entry.file_name().to_string_lossy().starts_with(prefix) {
                // What cannot be removed now only takes space, and the next writer tries again.
                let _ = fs_err::remove_dir_all(entry.path());
            }
        }
    }

    /// A scratch folder for a reader, which must leave the store untouched.
    pub fn private_scratch(&self) -> Result<Scratch> {
        Ok(Scratch { folder: in_temporary_folder(|_| Ok(()))?, data: self.data.clone() })
    }

    /// Whether a path names one of the store's own files, and not a scratch file.
    pub fn is_settled(&self, path: &str) -> bool {
        !path.starts_with(SCRATCH) && Path::new(path).is_relative()
    }

    /// Moves the scratch files of `contents` into place, durably, and gives them their checksums.
    pub(crate) fn settle(&self, contents: &mut Contents) -> Result<()> {
        let mut shelf = Shelf::new(self)?;
        let mut new_parts = Vec::new();
        for part in contents.parts.iter_mut().filter(|part| !self.is_settled(&part.path)) {
            part.modified = Some(shelf.take(&mut part.path, ".parquet")?);
            new_parts.push(part);
        }
        for blob in contents.blobs.iter_mut().filter(|blob| !self.is_settled(&blob.path)) {
            // Libraries tell a file's format from its ending.
            let ending = Path::new(&blob.name).extension().map(|ending| format!(".{}", ending.display()));
            blob.modified = Some(shelf.take(&mut blob.path, &ending.unwrap_or_default())?);
        }
        let is_large = new_parts.iter().map(|part| part.bytes).sum::<u64>() >= LARGE_BYTES;
        let mut hash = || -> Result<()> {
            for part in &mut new_parts {
                part.digest = Some(digest_file(&self.path(&part.path), &Limit::default())?);
            }
            Ok(())
        };
        if !is_large {
            return hash().and_then(|()| shelf.make_durable());
        }
        std::thread::scope(|scope| {
            let hashing = scope.spawn(hash);
            let synced = shelf.make_durable();
            hashing.join().map_err(|_| Error::internal("hashing a data file panicked"))?.and(synced)
        })
    }

    /// Deletes the scratch files of contents that will not be kept.
    pub fn discard(&self, contents: &Contents) {
        for path in contents.paths().filter(|path| !self.is_settled(path)) {
            // The whole folder goes when the run ends; this only frees the space sooner.
            let _ = fs_err::remove_file(self.path(path));
        }
    }
}

/// The data folder that new files go into, and those that have gone into it.
struct Shelf<'a> {
    store: &'a Store,
    name: String,
    /// Says in a file's name which store wrote it, where others write too.
    signature: String,
    /// Whoever may read the catalog may read the files, whatever mode their writer gave them.
    readable: u32,
    moved: Vec<(PathBuf, String)>,
    changed_folders: BTreeSet<PathBuf>,
}

impl<'a> Shelf<'a> {
    fn new(store: &'a Store) -> Result<Self> {
        Ok(Self {
            store,
            // One folder a minute, since making a folder costs more than writing a small file.
            name: format!("{:02x}", now() / 60_000 % 256),
            signature: if store.is_shared { format!("-{}", store.owner()?) } else { String::new() },
            readable: fs_err::metadata(store.root.join(catalog::FILE))?.mode() & 0o444,
            moved: Vec::new(),
            changed_folders: BTreeSet::new(),
        })
    }

    /// Moves a scratch file here and changes `path` to match. Gives the file's time.
    fn take(&mut self, path: &mut String, ending: &str) -> Result<i64> {
        let folder = self.store.path(&self.name);
        if !folder.exists() {
            fs_err::create_dir_all(&folder)?;
            self.changed_folders.insert(self.store.data.clone());
        }
        let id = FileName::parse(path).map_or_else(new_id, |name| name.id.to_owned());
        let settled = format!("{}/{id}{}{ending}", self.name, self.signature);
        let file = self.store.path(&settled);
        fs_err::rename(self.store.path(path), &file)?;
        let about = fs_err::metadata(&file)?;
        if about.mode() & self.readable != self.readable {
            // Some file systems have no modes.
            let _ = fs_err::set_permissions(&file, PermissionsExt::from_mode(about.mode() | self.readable));
        }
        path.clone_from(&settled);
        self.moved.push((file, settled));
        self.changed_folders.insert(folder);
        Ok(modified(&about))
    }

    /// Comes after all moves, so that a journalling file system writes them along with the first file.
    fn make_durable(&self) -> Result<()> {
        if let Some(remote) = &self.store.remote {
            remote.upload(&self.moved)?;
        }
        for path in self.moved.iter().map(|(file, _)| file).chain(&self.changed_folders) {
            fs_err::File::open(path)?.sync_all()?;
        }
        Ok(())
    }
}

impl Scratch {
    /// A path that nothing has yet. A part keeps this name in the store.
    pub fn path(&self, ending: &str) -> PathBuf {
        self.folder.path().join(new_id() + ending)
    }

    pub fn part(&self, path: &Path, rows: u64) -> Result<Part> {
        Ok(Part {
            path: self.relative(path)?,
            rows,
            bytes: fs_err::metadata(path)?.len(),
            digest: None,
            modified: None,
        })
    }

    /// Takes over a file in this folder.
    pub fn blob(&self, name: &str, path: &Path, limit: &Limit) -> Result<Blob> {
        // Renamed, since its own name may be anything, even that of a file which the store has.
        let (given, path) = (path, &self.path(""));
        fs_err::rename(given, path)?;
        let (bytes, digest) = (fs_err::metadata(path)?.len(), digest_file(path, limit)?);
        Ok(Blob { name: name.to_owned(), path: self.relative(path)?, bytes, digest, modified: None })
    }

    /// A reader's scratch is outside the data folder, and its paths stay absolute.
    fn relative(&self, path: &Path) -> Result<String> {
        let text = path.strip_prefix(&self.data).unwrap_or(path).to_str();
        text.map(str::to_owned)
            .ok_or_else(|| Error::system(format!("the path `{}` is not UTF-8", path.display())))
    }
}

/// The name of a file that the store named: `ID.parquet` or, in a shared place, `ID-OWNER.parquet`.
pub(crate) struct FileName<'a> {
    id: &'a str,
    /// Empty if the name has none.
    pub owner: &'a str,
}

impl<'a> FileName<'a> {
    pub fn parse(path: &'a str) -> Option<Self> {
        let stem = path.rsplit('/').next()?.split('.').next()?;
        let (id, owner) = stem.split_once('-').unwrap_or((stem, ""));
        let is_hexadecimal = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
        (id.len() == 16 && is_hexadecimal(id) && is_hexadecimal(owner)).then_some(Self { id, owner })
    }
}

/// A file's time, in nanoseconds since 1970.
pub(crate) fn modified(about: &std::fs::Metadata) -> i64 {
    about.mtime().saturating_mul(1_000_000_000).saturating_add(about.mtime_nsec())
}

/// A data file as a listing shows it.
pub(crate) struct Listed {
    pub name: String,
    pub about: std::fs::Metadata,
}

impl Store {
    /// The files in the data folder that a store named.
    pub(crate) fn local_files(&self) -> Result<Vec<Listed>> {
        let mut files = Vec::new();
        for shelf in self.data.read_dir().into_iter().flatten().flatten() {
            if shelf.file_name().len() != 2 {
                continue;
            }
            for file in shelf.path().read_dir().into_iter().flatten() {
                let file = file?;
                let name = format!("{}/{}", shelf.file_name().display(), file.file_name().display());
                // Another store may be deleting its own files meanwhile.
                if let (Some(_), Ok(about)) = (FileName::parse(&name), file.metadata()) {
                    files.push(Listed { name, about });
                }
            }
        }
        Ok(files)
    }
}

/// Succeeds too if there is no such file.
pub(crate) fn remove_file(path: &Path) -> Result<()> {
    match fs_err::remove_file(path) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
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
