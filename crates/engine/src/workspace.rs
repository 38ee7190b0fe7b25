//! A project together with its store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tablemill_model::{Error, Limit, Result};
use tablemill_project::{Config, Overrides};
use tablemill_store::{MAIN, Snapshot, Store};

use crate::Reporter;

/// The Python installation that Tablemill runs in.
#[derive(Clone, Debug, Default)]
pub struct Host {
    pub python: PathBuf,
    /// `sys.path`, which workers inherit.
    pub search_path: Vec<PathBuf>,
    /// DuckDB's shared library.
    pub duckdb: Option<PathBuf>,
}

pub struct Workspace {
    pub config: Config,
    pub store: Store,
    pub(crate) host: Host,
    pub(crate) limit: Limit,
    pub(crate) reporter: Arc<dyn Reporter>,
}

impl Workspace {
    /// Opens the project that holds `folder`. Cancelling `limit` stops whatever it is doing.
    pub fn open(
        folder: &Path,
        overrides: &Overrides,
        host: Host,
        limit: Limit,
        reporter: Arc<dyn Reporter>,
    ) -> Result<Self> {
        let config = Config::load(folder, overrides)?;
        let place = &config.store;
        if place.must_exist && !Store::exists(&place.path) {
            return Err(Error::project(format!("there is no store at `{}`", place.path.display()))
                .hint("mount or restore it; to start a new one there, run once without `must_exist`")
                .at(&config.locate(&["must_exist"])));
        }
        let store = Store::open(&place.path, place.data.as_deref())?;
        Ok(Self { config, store, host, limit, reporter })
    }

    /// The published tables: at a commit, given by the start of its id, or at the head of a branch.
    pub fn snapshot(&self, at: Option<&str>) -> Result<Snapshot> {
        let name = at.unwrap_or(MAIN);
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
