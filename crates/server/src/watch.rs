//! Which files have changed, and which are still being written.
//!
//! Events only say when to look. What has changed is decided from the files, so a lost event costs time.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use notify::event::{AccessKind, CreateKind, ModifyKind};
use notify::{Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tablemill_engine::Unsettled;
use tablemill_model::{Error, Result, locked};

/// How long a written file counts as open, where no event says that it was closed.
const OPEN_FOR: Duration = Duration::from_secs(if cfg!(target_os = "linux") { 30 } else { 1 });
/// The same for an empty one, which may be a link that nobody has open.
const CREATED_FOR: Duration = Duration::from_secs(1);
/// A file that is removed or renamed is often about to be replaced.
const REPLACED_WITHIN: Duration = Duration::from_millis(50);

#[derive(Default)]
struct Seen {
    /// The files that are being written, each with when to stop assuming so.
    open: HashMap<PathBuf, Instant>,
    /// Those that changed since the round began.
    touched: HashSet<PathBuf>,
    /// When to look at the project.
    due: Option<Instant>,
    /// Whether a file may have been opened with no event.
    is_unsure: bool,
}

pub struct Watch {
    root: PathBuf,
    store: PathBuf,
    watcher: RecommendedWatcher,
    folders: HashMap<PathBuf, RecursiveMode>,
    seen: Arc<Mutex<Seen>>,
}

impl Seen {
    fn note(&mut self, event: Event, now: Instant) {
        let mut wait = Some(Duration::ZERO);
        self.is_unsure |= event.need_rescan();
        for path in event.paths {
            let open_for = match event.kind {
                EventKind::Create(CreateKind::File) => Some(CREATED_FOR),
                EventKind::Modify(ModifyKind::Data(_)) => Some(OPEN_FOR),
                EventKind::Modify(ModifyKind::Metadata(_)) => continue,
                EventKind::Access(AccessKind::Close(_)) => None,
                EventKind::Modify(ModifyKind::Name(_)) if path.is_file() => {
                    // It may have been renamed while it is open.
                    self.is_unsure |= !self.open.is_empty();
                    None
                }
                _ => {
                    (self.is_unsure, wait) = (self.is_unsure || path.is_dir(), Some(REPLACED_WITHIN));
                    None
                }
            };
            match open_for {
                Some(time) => (_, wait) = (self.open.insert(path.clone(), now + time), None),
                None if matches!(event.kind, EventKind::Modify(_)) && !path.exists() => {
                    self.is_unsure |= self.open.remove(&path).is_some();
                }
                None => drop(self.open.remove(&path)),
            }
            self.touched.insert(path);
        }
        self.due = self.due.into_iter().chain(wait.map(|wait| now + wait)).min();
    }
}

impl Watch {
    /// `wake` is called when [`Watch::due`] may have come nearer.
    pub fn new(root: &Path, store: &Path, wake: impl Fn() + Send + 'static) -> Result<Self> {
        let seen = Arc::new(Mutex::new(Seen::default()));
        let (shared, own) = (seen.clone(), store.to_owned());
        let handler = move |event: notify::Result<Event>| {
            let event =
                event.unwrap_or_else(|_| Event::new(EventKind::Other).set_flag(notify::event::Flag::Rescan));
            if event.paths.is_empty() || !event.paths.iter().all(|path| path.starts_with(&own)) {
                locked(&shared).note(event, Instant::now());
                wake();
            }
        };
        let kinds =
            notify::Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let watcher = RecommendedWatcher::new(handler, kinds).map_err(unwatchable)?;
        Ok(Self { root: root.to_owned(), store: store.to_owned(), watcher, folders: HashMap::new(), seen })
    }

    /// Watches the project and `paths`. Gives whether that takes in a folder that was not watched.
    pub fn cover(&mut self, paths: &BTreeSet<PathBuf>) -> Result<bool> {
        let is_own = |folder: &PathBuf| {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            let is_foreign =
                name.starts_with('.') || name == "node_modules" || folder.join("pyvenv.cfg").exists();
            folder.is_dir() && !is_foreign && *folder != self.store
        };
        let tops = fs_err::read_dir(&self.root)?.flatten().map(|entry| entry.path()).filter(is_own);
        let mut wanted: HashMap<_, _> = tops.map(|folder| (folder, RecursiveMode::Recursive)).collect();
        let inside: Vec<PathBuf> = wanted.keys().cloned().collect();
        for path in paths.iter().filter(|path| !inside.iter().any(|folder| path.starts_with(folder))) {
            if path.is_dir() && !self.store.starts_with(path) {
                wanted.insert(path.clone(), RecursiveMode::Recursive);
            } else if let Some(folder) = path.parent().filter(|folder| folder.is_dir()) {
                wanted.entry(folder.to_owned()).or_insert(RecursiveMode::NonRecursive);
            }
        }
        wanted.insert(self.root.clone(), RecursiveMode::NonRecursive);
        // The system forgets a folder that is removed, though another may take its name.
        let alive: HashSet<PathBuf> = self
            .watcher
            .watched_paths()
            .map_err(unwatchable)?
            .iter()
            .map(|watched| watched.path.clone())
            .collect();
        self.folders.retain(|folder, mode| {
            let stays = wanted.get(folder) == Some(mode) && alive.contains(folder);
            let _ = (!stays).then(|| self.watcher.unwatch(folder));
            stays
        });
        wanted.retain(|folder, _| !self.folders.contains_key(folder));
        for (folder, mode) in &wanted {
            self.watcher.watch(folder, *mode).map_err(unwatchable)?;
            self.folders.insert(folder.clone(), *mode);
            locked(&self.seen).is_unsure = true;
        }
        Ok(!wanted.is_empty())
    }

    /// When a change calls for a look at the project.
    pub fn due(&self) -> Option<Instant> {
        let seen = locked(&self.seen);
        seen.due.into_iter().chain(seen.open.values().copied()).min()
    }

    /// Starts a round. If it `is_unsure`, or no event explains it, the system is asked which files are open.
    pub fn begin(&self, mut is_unsure: bool) -> Unsettled {
        let (mut seen, now) = (locked(&self.seen), Instant::now());
        is_unsure |= seen.due.take().is_none() | std::mem::take(&mut seen.is_unsure);
        is_unsure |= seen.open.extract_if(|_, until| *until <= now).count() > 0;
        seen.touched = HashSet::new();
        let (seen, scanned) = (self.seen.clone(), OnceLock::new());
        Arc::new(move |paths: &[PathBuf]| {
            let is_changing = {
                let seen = locked(&seen);
                holds_any(paths.iter().cloned(), seen.open.keys().chain(&seen.touched))
            };
            // The system names files by where links lead.
            let resolved = paths.iter().filter_map(|path| path.canonicalize().ok());
            is_changing || (is_unsure && holds_any(resolved, scanned.get_or_init(open_for_writing).iter()))
        })
    }
}

fn holds_any<'a>(paths: impl Iterator<Item = PathBuf>, files: impl Iterator<Item = &'a PathBuf>) -> bool {
    let paths: HashSet<PathBuf> = paths.collect();
    files.flat_map(|file| file.ancestors()).any(|path| paths.contains(path))
}

/// The files that this user's processes have open for writing, where the system tells.
fn open_for_writing() -> Vec<PathBuf> {
    let entries = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten();
    let is_process = |entry: &std::fs::DirEntry| entry.file_name().to_string_lossy().parse::<u32>().is_ok();
    let descriptors =
        entries("/proc".into()).filter(is_process).flat_map(|process| entries(process.path().join("fd")));
    descriptors
        .filter(|link| link.metadata().is_ok_and(|link| link.permissions().mode() & 0o200 != 0))
        .filter_map(|link| link.path().read_link().ok())
        .collect()
}

fn unwatchable(error: notify::Error) -> Error {
    Error::system(format!("cannot watch for changes: {error}"))
}
