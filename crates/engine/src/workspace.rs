//! A project together with its store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tablemill_duck::{Database, Settings};
use tablemill_model::{Error, Limit, Result};
use tablemill_project::{Config, Overrides};
use tablemill_store::{MAIN, Snapshot, Store, WriteLock};

use crate::outside::Bucket;
use crate::{Event, Reporter};

/// The Python installation that Tablemill runs in.
#[derive(Clone, Debug, Default)]
pub struct Host {
    pub python: PathBuf,
    /// `sys.path`, which workers inherit.
    pub search_path: Vec<PathBuf>,
    /// DuckDB's shared library.
    pub duckdb: Option<PathBuf>,
}

impl Host {
    /// The folder of an installed package.
    pub fn package(&self, name: &str) -> Option<PathBuf> {
        self.search_path
            .iter()
            .map(|folder| folder.join(name))
            .find(|folder| folder.join("__init__.py").is_file())
    }
}

pub struct Workspace {
    pub config: Config,
    pub store: Store,
    pub(crate) host: Host,
    pub(crate) limit: Limit,
    pub(crate) reporter: Arc<dyn Reporter>,
    pub(crate) shared: Option<Shared>,
}

/// What short-lived workspaces have in common: those of unit tests, or of a server.
pub(crate) struct Shared {
    pub workers: Arc<crate::worker::Pool>,
    /// The folder of the project's own cache.
    pub cache: PathBuf,
    /// A scratch path that lasts as long as the workers.
    pub lasting: PathBuf,
}

/// Workers that stay warm from one workspace to the next, for runs that come one at a time.
pub struct Warm {
    workers: Arc<crate::worker::Pool>,
    files: tempfile::TempDir,
}

impl Warm {
    pub fn new() -> Result<Self> {
        Ok(Self { workers: Arc::default(), files: tempfile::Builder::new().prefix("tablemill-").tempdir()? })
    }

    /// Loads DuckDB for the next run, since that takes longer than a small step. If it fails, that run says why.
    pub fn restock(&self, host: &Host) {
        let mut spare = tablemill_model::locked(&self.workers.spare_database);
        if spare.is_none() {
            let (library, folder) = (host.duckdb.clone(), self.files.path());
            let database = Database::new(Settings {
                library,
                project: folder.into(),
                spill: folder.join("spill"),
                memory: 1 << 30,
            });
            drop(database.session(&Limit::default()));
            *spare = Some(database);
        }
    }
}

impl Workspace {
    pub fn with(self, warm: &Warm) -> Self {
        let (cache, lasting) = (self.store.root().to_owned(), warm.files.path().join("workers"));
        Self { shared: Some(Shared { workers: warm.workers.clone(), cache, lasting }), ..self }
    }

    /// Whether its store is one that a unit test has to itself.
    pub(crate) fn is_trial(&self) -> bool {
        self.shared.as_ref().is_some_and(|shared| shared.cache != self.store.root())
    }

    /// Opens the project that holds `folder`. Cancelling `limit` stops whatever it is doing.
    pub fn open(
        folder: &Path,
        overrides: &Overrides,
        host: Host,
        limit: Limit,
        reporter: Arc<dyn Reporter>,
    ) -> Result<Self> {
        Self::configured(Config::load(folder, overrides)?, host, limit, reporter)
    }

    pub(crate) fn configured(
        config: Config,
        host: Host,
        limit: Limit,
        reporter: Arc<dyn Reporter>,
    ) -> Result<Self> {
        let place = &config.store;
        refuse_empty_environment(&config)?;
        if place.must_exist && !Store::exists(&place.path) {
            return Err(Error::project(format!("there is no store at `{}`", place.path.display()))
                .hint("mount or restore it; to start a new one there, run once without `must_exist`")
                .at(&config.locate(&["must_exist"])));
        }
        config.connections.conceal_all();
        let mut store = Store::open(&place.path, place.data.as_deref())?;
        if let Some(connection) = &place.bucket {
            let bucket = Bucket::new(connection.below(&store.id()?), &limit);
            store = store.with_remote(Box::new(bucket));
        }
        Ok(Self { config, store, host, limit, reporter, shared: None })
    }

    /// Waits until no other command is changing the store.
    pub(crate) fn take_turn(&self) -> Result<WriteLock> {
        self.store.lock(&self.limit, || self.reporter.event(Event::Note("waiting for another run to finish")))
    }

    /// What a run on `branch` starts from: its head or, for a new one, that of `main`.
    pub(crate) fn branch_head(&self, branch: &str) -> Result<Snapshot> {
        crate::history::validate_branch(branch)?;
        self.store.head(branch)?.map_or_else(|| self.snapshot(None), Ok)
    }

    /// The published tables: at the head of a branch, or at a commit, given by the start of its id.
    /// `HEAD` is `main`, and `~2` after any of these goes two commits back.
    pub fn snapshot(&self, at: Option<&str>) -> Result<Snapshot> {
        let name = at.filter(|name| !name.eq_ignore_ascii_case("head")).unwrap_or(MAIN);
        if let Some((start, back)) = name.rsplit_once('~')
            && let Ok(back) = if back.is_empty() { Ok(1) } else { back.parse() }
        {
            let mut commit = self.snapshot(Some(start))?.commit;
            for _ in 0..back {
                let Some(id) = &commit else { break };
                commit = self.store.find_commits(id)?.pop().and_then(|commit| commit.parent);
            }
            return self.store.snapshot_at(
                &commit.ok_or_else(|| Error::usage(format!("`{name}` is before the first commit")))?,
            );
        }
        if let Some(head) = self.store.head(name)? {
            return Ok(head);
        }
        match &self.store.find_commits(name)?[..] {
            [commit] => self.store.snapshot_at(&commit.id),
            [] => Err(Error::usage(format!("no commit or branch is called `{name}`"))
                .hint("`tablemill log` lists commits")),
            _ => Err(Error::usage(format!("more than one commit starts with `{name}`"))
                .hint("give more of its id")),
        }
    }
}

/// In store format 2, environments shared one store. A new and empty one would take its place without a word.
fn refuse_empty_environment(config: &Config) -> Result<()> {
    let (Some(env), Some(default)) = (&config.env, &config.store.default_path) else { return Ok(()) };
    if Store::exists(&config.store.path) {
        return Ok(());
    }
    // The default store may have been given a new path, to leave the old one to another environment.
    for shared in [default, &config.root.join(".tablemill")] {
        if Store::exists(shared) && Store::open(shared, None)?.may_hold_environments()? {
            return Err(store_is_elsewhere(config, env, shared));
        }
    }
    Ok(())
}

fn store_is_elsewhere(config: &Config, env: &str, shared: &Path) -> Error {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let is_bare = env.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
    let key = if is_bare { env.to_owned() } else { quoted(env) };
    let (old, new) = (config.shown(shared), config.shown(&config.store.path));
    Error::project(format!("the environment `{env}` has no store yet, and its tables may be in `{old}`"))
        .detail(format!(
            "That store is from Tablemill 0.2, in which environments shared one. To keep using it, add to `tablemill.toml`:\n\
             [env.{key}.store]\npath = {}",
            quoted(&old)
        ))
        .hint(format!(
            "then give commands without `--env` another store, with `path` under `[store]`; \
             or, to start `{env}` empty, write {} as its path",
            quoted(&new)
        ))
}
