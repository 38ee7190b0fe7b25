//! Gathers the evidence of what one request read: its worker's journal, what the kernel saw meanwhile, and
//! which of that other workers have owned up to.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;

use tablemill_model::{Result, locked};

use super::journal::{Entry, Journal};
use super::monitor::Monitor;
use super::scope::Scope;
use crate::Event;
use crate::context::Context;

/// What the kernel saw happen to one file or folder.
#[derive(Clone, Copy, Default)]
pub(super) struct Activity {
    pub is_folder: bool,
    /// Whether it was open for reading alone.
    pub is_read: bool,
    pub is_changed: bool,
    pub is_changed_after_read: bool,
    pub is_opened_since_change: bool,
}

#[derive(Default)]
pub(super) struct Opened {
    pub paths: HashMap<String, Activity>,
    /// Whether the kernel dropped events.
    pub is_incomplete: bool,
}

pub(crate) struct Evidence {
    pub(super) began: Instant,
    pub(super) entries: Vec<Entry>,
    pub(super) opened: Opened,
    /// Those of the opened paths that are in the journals of other workers.
    pub(super) claimed_by_others: HashSet<String>,
}

/// One for all the workers of a pool.
#[derive(Default)]
pub(crate) struct Tracker {
    monitor: OnceLock<Option<Arc<Monitor>>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    journals: Vec<Weak<Journal>>,
    /// The paths that were taken out of journals, and when.
    taken: HashMap<String, Instant>,
    windows_opened: u64,
    windows_open: usize,
}

/// The time during which one request runs.
pub(crate) struct Window<'a> {
    tracker: &'a Tracker,
    number: u64,
    began: Instant,
    /// Those taken from the worker's journal so far.
    pub entries: Vec<Entry>,
}

impl Tracker {
    pub fn register(&self, journal: &Arc<Journal>) {
        let journals = &mut locked(&self.state).journals;
        journals.retain(|known| known.strong_count() > 0);
        journals.push(Arc::downgrade(journal));
    }

    pub fn open(&self, context: &Context) -> Window<'_> {
        let monitor = self.monitor.get_or_init(|| match Monitor::start(Scope::new(context.workspace)) {
            Ok(monitor) => Some(monitor),
            Err(error) => {
                context.emit(Event::Note(&format!(
                    "files that steps read through other programs or uncommon libraries are not seen: {error}; \
                     raise `fs.inotify.max_user_instances`, or name them in `depends`"
                )));
                None
            }
        });
        let mut state = locked(&self.state);
        state.windows_opened += 1;
        state.windows_open += 1;
        let number = state.windows_opened;
        drop(state);
        let began = Instant::now();
        if let Some(monitor) = monitor {
            monitor.open(number);
        }
        Window { tracker: self, number, began, entries: Vec::new() }
    }

    /// Empties a journal. Its paths still explain what the kernel saw, for the windows that are open.
    pub fn take(&self, journal: &Journal) -> Result<Vec<Entry>> {
        let mut state = locked(&self.state);
        let (entries, now) = (journal.take()?, Instant::now());
        if state.windows_open > 0 {
            let paths = entries.iter().filter(|entry| entry.is_about_path());
            state.taken.extend(paths.map(|entry| (entry.subject.clone(), now)));
        }
        Ok(entries)
    }

    fn stop_collecting(&self, window: u64) -> Opened {
        match self.monitor.get() {
            Some(Some(monitor)) => monitor.close(window),
            _ => Opened::default(),
        }
    }
}

impl Window<'_> {
    /// The worker's journal must have been taken.
    pub fn close(mut self) -> Result<Evidence> {
        let opened = self.tracker.stop_collecting(self.number);
        let entries = std::mem::take(&mut self.entries);
        let own: HashSet<&String> = entries.iter().map(|entry| &entry.subject).collect();
        let unknown: HashSet<&String> = opened.paths.keys().filter(|path| !own.contains(path)).collect();
        let mut claimed_by_others = HashSet::new();
        if !unknown.is_empty() {
            let state = locked(&self.tracker.state);
            let was_taken = |path: &&&String| state.taken.get(**path).is_some_and(|at| *at >= self.began);
            claimed_by_others.extend(unknown.iter().filter(was_taken).map(|path| (*path).clone()));
            for journal in state.journals.iter().filter_map(Weak::upgrade) {
                journal.peek(|entries| {
                    let paths =
                        entries.iter().filter(|entry| entry.is_about_path()).map(|entry| &entry.subject);
                    claimed_by_others.extend(paths.filter(|path| unknown.contains(path)).cloned());
                })?;
            }
        }
        Ok(Evidence { began: self.began, entries, opened, claimed_by_others })
    }
}

impl Drop for Window<'_> {
    fn drop(&mut self) {
        self.tracker.stop_collecting(self.number);
        let mut state = locked(&self.tracker.state);
        state.windows_open -= 1;
        if state.windows_open == 0 {
            state.taken.clear();
        }
    }
}
