//! Answers that are slow to get and safe to lose: file digests, query outlines, imported steps.
//!
//! They live in one file beside the catalog, which is replaced whole, so readers may write it too.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tablemill_model::recipe::ABSENT;
use tablemill_model::{Error, Limit, Location, Result, locked};
use tablemill_store::digest_file;

const FILE: &str = "cache.json";
const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// What changes whenever a file does: size, inode, and the times of its last write and last change.
type Stamp = (u64, u64, i64, i64, i64, i64);

#[derive(Default, Serialize, Deserialize)]
struct Saved {
    release: String,
    digests: HashMap<String, (Stamp, String)>,
    answers: HashMap<String, Box<RawValue>>,
}

#[derive(Default)]
struct State {
    saved: Saved,
    changed: bool,
    answers_used: HashSet<String>,
    /// What each file held when this operation first looked. Text is far quicker to hash than a path.
    first_seen: HashMap<OsString, String>,
    /// When the engine last had each file open.
    read: HashMap<PathBuf, Instant>,
}

pub(crate) struct Cache {
    state: LazyLock<Mutex<State>, Box<dyn FnOnce() -> Mutex<State> + Send>>,
    store: PathBuf,
    project: PathBuf,
}

impl Cache {
    pub fn new(store: &Path, project: &Path) -> Self {
        let file = store.join(FILE);
        let read = move || {
            let saved =
                std::fs::read(file).ok().and_then(|bytes| serde_json::from_slice::<Saved>(&bytes).ok());
            Mutex::new(State {
                saved: saved.filter(|saved| saved.release == RELEASE).unwrap_or_default(),
                ..State::default()
            })
        };
        Self { state: LazyLock::new(Box::new(read)), store: store.to_owned(), project: project.to_owned() }
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let mut state = locked(&self.state);
        state.answers_used.insert(key.to_owned());
        serde_json::from_str(state.saved.answers.get(key)?.get()).ok()
    }

    pub fn put(&self, key: &str, answer: &impl Serialize) -> Result<()> {
        let mut state = locked(&self.state);
        state.saved.answers.insert(key.to_owned(), serde_json::value::to_raw_value(answer)?);
        state.answers_used.insert(key.to_owned());
        state.changed = true;
        Ok(())
    }

    /// The digest that a file had when this operation first looked, so that all its steps agree.
    pub fn digest(&self, path: impl AsRef<Path>, limit: &Limit) -> Result<String> {
        let path = self.project.join(path).into_os_string();
        if let Some(digest) = locked(&self.state).first_seen.get(&path) {
            return Ok(digest.clone());
        }
        let digest = self.digest_now(Path::new(&path), limit)?;
        Ok(locked(&self.state).first_seen.entry(path).or_insert(digest).clone())
    }

    /// Whether a file has changed since [`Cache::digest`] was first asked about it.
    pub fn has_changed(&self, path: impl AsRef<Path>, limit: &Limit) -> Result<bool> {
        Ok(self.digest(&path, limit)? != self.digest_now(&self.project.join(path), limit)?)
    }

    /// Records that the engine opens a file, so that no running step is taken for its reader.
    pub fn note_read(&self, path: &Path) {
        locked(&self.state).read.insert(path.to_owned(), Instant::now());
    }

    pub fn has_read_since(&self, path: &Path, time: Instant) -> bool {
        locked(&self.state).read.get(path).is_some_and(|read| *read >= time)
    }

    /// `path` is absolute.
    pub fn digest_now(&self, path: &Path, limit: &Limit) -> Result<String> {
        let Some(metadata) = path.metadata().ok().filter(|metadata| metadata.is_file()) else {
            return Ok(ABSENT.into());
        };
        let stamp = (
            metadata.len(),
            metadata.ino(),
            metadata.mtime(),
            metadata.mtime_nsec(),
            metadata.ctime(),
            metadata.ctime_nsec(),
        );
        if let Some(key) = path.to_str()
            && let Some((known, digest)) = locked(&self.state).saved.digests.get(key)
            && *known == stamp
        {
            return Ok(digest.clone());
        }
        // A second write within one tick of the file system's clock would leave the stamp as it is.
        let tick = Duration::from_millis(if metadata.ctime_nsec() == 0 { 2000 } else { 20 });
        let changed =
            UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        let settled = SystemTime::now() > changed + tick;
        self.note_read(path);
        let digest = digest_file(path, limit).map_err(|error| match error.kind {
            tablemill_model::Kind::System => {
                let shown = path.strip_prefix(&self.project).unwrap_or(path).to_string_lossy();
                Error::step(&error.message).at(&Location::file(shown))
            }
            _ => error,
        })?;
        self.note_read(path);
        if settled && let Some(key) = path.to_str() {
            let mut state = locked(&self.state);
            state.saved.digests.insert(key.to_owned(), (stamp, digest.clone()));
            state.changed = true;
        }
        Ok(digest)
    }

    /// Failing to save only makes the next operation slower, so it is not reported.
    pub fn save(&self) {
        let Some(state) = LazyLock::get(&self.state) else { return };
        let State { saved, changed: changed @ true, answers_used, first_seen, .. } = &mut *locked(state)
        else {
            return;
        };
        *changed = false;
        saved.release = RELEASE.to_owned();
        saved.digests.retain(|path, _| first_seen.contains_key(OsStr::new(path)) || Path::new(path).exists());
        // Other environments and variables have answers of their own, so unused ones may stay for a while.
        if saved.answers.len() > 1000 + 3 * answers_used.len() {
            saved.answers.retain(|key, _| answers_used.contains(key));
        }
        if let (Ok(bytes), Ok(file)) =
            (serde_json::to_vec(saved), tempfile::NamedTempFile::new_in(&self.store))
        {
            let _ = std::fs::write(&file, bytes).map(|()| file.persist(self.store.join(FILE)));
        }
    }
}
