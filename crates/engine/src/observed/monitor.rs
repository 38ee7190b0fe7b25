//! Hears from Linux which of the project's files are opened, by any process and through any library.
//!
//! The kernel does not say who opened a file, and says nothing of a file that was not found.

use std::collections::{HashMap, VecDeque};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use tablemill_model::locked;

use super::scope::Scope;
use super::tracker::{Activity, Opened};

/// A user may have as few as 8,192 watches in all. The folders nearest the top get them.
const MOST_FOLDERS: usize = 4000;
/// The kernel queues 16,384 events, which takes far longer than this.
const PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Monitor {
    events: OwnedFd,
    scope: Scope,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By watch, and relative to the project.
    folders: HashMap<i32, PathBuf>,
    windows: HashMap<u64, Opened>,
}

impl Monitor {
    pub fn start(scope: Scope) -> std::io::Result<Arc<Self>> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let monitor = Arc::new(Self { events, scope, state: Mutex::default() });
        monitor.watch(&mut locked(&monitor.state), Path::new(""));
        let weak = Arc::downgrade(&monitor);
        std::thread::Builder::new().spawn(move || keep_draining(&weak))?;
        Ok(monitor)
    }

    /// Starts to collect what happens, under the number `window`.
    pub fn open(&self, window: u64) {
        let mut state = locked(&self.state);
        self.drain(&mut state);
        state.windows.insert(window, Opened::default());
    }

    pub fn close(&self, window: u64) -> Opened {
        let mut state = locked(&self.state);
        self.drain(&mut state);
        state.windows.remove(&window).unwrap_or_default()
    }

    /// Watches `top` and the folders below it.
    fn watch(&self, state: &mut State, top: &Path) {
        let kinds = WatchFlags::OPEN
            | WatchFlags::CLOSE_NOWRITE
            | WatchFlags::MODIFY
            | WatchFlags::CREATE
            | WatchFlags::MOVED_TO
            | WatchFlags::ONLYDIR;
        let mut pending = VecDeque::from([top.to_owned()]);
        while let Some(folder) = pending.pop_front() {
            if state.folders.len() >= MOST_FOLDERS || self.scope.excludes(&folder) {
                continue;
            }
            let path = self.scope.root.join(&folder);
            let Ok(watch) = inotify::add_watch(&self.events, &path, kinds) else { continue };
            for entry in path.read_dir().into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push_back(folder.join(entry.file_name()));
                }
            }
            state.folders.insert(watch, folder);
        }
    }

    fn drain(&self, state: &mut State) {
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut reader = inotify::Reader::new(&self.events, &mut buffer);
        while let Ok(event) = reader.next() {
            let flags = event.events();
            if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                state.windows.values_mut().for_each(|window| window.is_incomplete = true);
                self.watch(state, Path::new(""));
            }
            if flags.contains(ReadFlags::IGNORED) {
                state.folders.remove(&event.wd());
            }
            let Some(folder) = state.folders.get(&event.wd()) else { continue };
            let path = match event.file_name() {
                Some(name) => folder.join(&*name.to_string_lossy()),
                None if folder.as_os_str().is_empty() => PathBuf::from("."),
                // The folder above reports it too.
                None => continue,
            };
            if flags.contains(ReadFlags::ISDIR) && flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) {
                self.watch(state, &path);
            }
            for window in state.windows.values_mut() {
                record(window.paths.entry(path.to_string_lossy().into_owned()).or_default(), flags);
            }
        }
    }
}

fn record(activity: &mut Activity, flags: ReadFlags) {
    activity.is_folder = flags.contains(ReadFlags::ISDIR);
    if flags.contains(ReadFlags::OPEN) {
        activity.is_opened_since_change = true;
    } else if flags.contains(ReadFlags::CLOSE_NOWRITE) {
        activity.is_read = true;
    } else {
        activity.is_changed_after_read |= activity.is_read;
        activity.is_changed = true;
        activity.is_opened_since_change = false;
    }
}

/// Keeps the kernel's queue short, for as long as the monitor is in use.
fn keep_draining(monitor: &Weak<Monitor>) {
    while let Some(monitor) = monitor.upgrade() {
        let mut watched = [PollFd::new(&monitor.events, PollFlags::IN)];
        // An interrupted wait is just a short one.
        let _ = poll(&mut watched, Some(&Timespec { tv_sec: 1, tv_nsec: 0 }));
        monitor.drain(&mut locked(&monitor.state));
        drop(monitor);
        std::thread::sleep(PAUSE);
    }
}
