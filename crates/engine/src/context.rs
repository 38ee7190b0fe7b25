//! What one operation works with. DuckDB and workers start on first use and end with it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use tablemill_connect::mask;
use tablemill_duck::{Database, Session, Settings};
use tablemill_model::{Contents, Graph, Limit, Result, TableName, VersionId, locked};
use tablemill_store::{LogLine, RunLog, Scratch, Snapshot, Store};

use crate::cache::Cache;
use crate::inputs::Views;
use crate::packages::Packages;
use crate::worker::{Pool, RLibrary};
use crate::{Event, Workspace};

pub(crate) struct Context<'a> {
    pub workspace: &'a Workspace,
    pub store: &'a Store,
    pub cache: Cache,
    pub packages: Packages,
    pub r_library: RLibrary,
    pub workers: Arc<Pool>,
    /// A path for the files of workers themselves, which lasts as long as they do.
    pub worker_files: PathBuf,
    pub views: Views,
    pub jobs: usize,
    pub memory: u64,
    pub log: Mutex<Option<RunLog>>,
    /// The id of the run, and when it began.
    pub run: OnceLock<(String, jiff::Timestamp)>,
    /// Where triggers decide which steps start.
    pub gate: Option<crate::triggers::Gate>,
    /// Read at once, since every step's files are checked, and one query for each would take far longer.
    pub head_contents: OnceLock<Result<HashMap<VersionId, Contents>>>,
    settings: Settings,
    database: OnceLock<Database>,
    /// Last, so that it is removed after the workers and the database have let go of it.
    pub scratch: Scratch,
}

impl<'a> Context<'a> {
    pub fn new(workspace: &'a Workspace, scratch: Scratch) -> Self {
        let Workspace { config, store, host, shared, .. } = workspace;
        let memory = config.memory.unwrap_or_else(|| machine_memory() / 10 * 7);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let settings = Settings {
            library: host.duckdb.clone(),
            project: config.root.clone(),
            spill: scratch.path(".spill"),
            memory,
        };
        Self {
            workspace,
            store,
            cache: Cache::new(shared.as_ref().map_or(store.root(), |shared| &shared.cache), &config.root),
            packages: Packages::new(&host.search_path),
            r_library: RLibrary::default(),
            workers: shared.as_ref().map(|shared| shared.workers.clone()).unwrap_or_default(),
            worker_files: shared.as_ref().map_or_else(|| scratch.path(""), |shared| shared.lasting.clone()),
            views: Views::default(),
            jobs: config.jobs.unwrap_or(cores),
            memory,
            log: Mutex::new(None),
            run: OnceLock::new(),
            gate: None,
            head_contents: OnceLock::new(),
            settings,
            database: OnceLock::new(),
            scratch,
        }
    }

    /// For an operation that changes nothing in the store.
    pub fn for_reading(workspace: &'a Workspace) -> Result<Self> {
        Ok(Self::new(workspace, workspace.store.private_scratch()?))
    }

    pub fn limit(&self) -> &Limit {
        &self.workspace.limit
    }

    pub fn session(&self, limit: &Limit) -> Result<Session> {
        let spare = || locked(&self.workers.spare_database).take()?.adopt(self.settings.clone()).ok();
        self.database
            .get_or_init(|| spare().unwrap_or_else(|| Database::new(self.settings.clone())))
            .session(limit)
    }

    /// `published` supplies the tables that scripts saved.
    pub fn load_project(&self, published: &Snapshot) -> Result<Graph> {
        let graph = tablemill_project::load(
            &self.workspace.config,
            &crate::inspector::Inspector::new(self, published),
        );
        // Others can then look at the project during a long run without importing it again.
        self.cache.save();
        graph
    }

    pub fn emit(&self, event: Event<'_>) {
        match event {
            Event::Printed { source, text } => {
                self.workspace.reporter.event(Event::Printed { source, text: &mask::text(text) })
            }
            other => self.workspace.reporter.event(other),
        }
    }

    /// Shows a line that a step printed, and keeps it with the run.
    pub fn print(&self, step: &TableName, text: &str) {
        self.emit(Event::Printed { source: step.as_str(), text });
        if let Some(log) = locked(&self.log).as_mut() {
            // On a full disk the step's own files fail too, and that is the error to show.
            let _ = log.add(&LogLine { step: step.clone(), text: mask::text(text) });
        }
    }

    pub fn scratch_folder(&self) -> Result<PathBuf> {
        let folder = self.scratch.path("");
        fs_err::create_dir(&folder)?;
        Ok(folder)
    }
}

impl Drop for Context<'_> {
    fn drop(&mut self) {
        self.cache.save();
        // A server's workers outlast the run, and the Python workers of Spark would keep its modules.
        if !self.workspace.is_trial() {
            self.workers.release_spark();
        }
    }
}

/// The smallest of the machine's memory, its container's, and the process's own limit.
fn machine_memory() -> u64 {
    let limits = sysinfo::System::new().map(|mut system| {
        system.refresh_memory();
        [Some(system.total_memory()), system.cgroup_limits().map(|limits| limits.total_memory)]
    });
    // Some gigabytes of an address space are reserved and never used.
    let process = rustix::process::getrlimit(rustix::process::Resource::As).current;
    let process = process.map(|bytes| bytes.saturating_sub(3_000_000_000).max(bytes / 3));
    limits
        .unwrap_or_default()
        .into_iter()
        .chain([process])
        .flatten()
        .filter(|bytes| *bytes > 0)
        .min()
        .unwrap_or(4 << 30)
}
