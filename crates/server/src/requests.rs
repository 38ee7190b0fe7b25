//! Runs that were asked for. Under `serve`, each is a file in the store until it is over.

use std::path::{Path, PathBuf};

use rmcp::schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tablemill_engine::{RunOptions, RunReport, Workspace, replace_file};
use tablemill_model::ancestry::OnRewrite;
use tablemill_model::{Result, Selection};

const FOLDER: &str = "requests";

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
#[serde(default)]
pub struct Wanted {
    /// Tables (`sales.daily`) or collections (`sales`), with their upstream. `TABLE+` adds the downstream. Empty means all.
    pub tables: Vec<String>,
    /// Tables or collections to read as published.
    pub exclude: Vec<String>,
    /// Read all upstream tables as published.
    pub only: bool,
    /// Run the steps that `tables` names even if they are fresh.
    pub force: bool,
    /// Build from scratch. A named table that accumulates rows loses them.
    pub full_refresh: bool,
    /// For a named table that appends, whose `@NEW` input was rewritten: `replace`, `append` or `skip`.
    #[schemars(with = "Option<String>")]
    pub on_rewrite: Option<OnRewrite>,
    /// Publish on this branch, which delivers nothing.
    pub branch: Option<String>,
}

impl Wanted {
    pub fn options(&self) -> RunOptions {
        let Self { tables, exclude, only, force, full_refresh, on_rewrite, branch } = self.clone();
        let selection = Selection { tables, exclude, only };
        RunOptions {
            selection,
            force,
            full_refresh,
            on_rewrite,
            branch,
            keep_going: true,
            ..RunOptions::default()
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    /// The id that its run will have.
    pub run: String,
    pub wanted: Wanted,
    asked: i64,
    #[serde(skip)]
    pub waiter: Option<std::sync::mpsc::Sender<RunReport>>,
}

impl Request {
    pub fn new(wanted: Wanted) -> Result<Self> {
        let asked = jiff::Timestamp::now().as_microsecond();
        Ok(Self { run: crate::random_text(8)?, wanted, asked, waiter: None })
    }
}

pub struct Journal(PathBuf);

impl Journal {
    /// Gives the requests that an earlier server did not finish, the oldest first.
    pub fn open(workspace: &Workspace) -> Result<(Self, Vec<Request>)> {
        let journal = Self(workspace.store.root().join(FOLDER));
        fs_err::create_dir_all(&journal.0)?;
        let mut requests = Vec::new();
        for entry in fs_err::read_dir(&journal.0)? {
            let path = entry?.path();
            match journal.unfinished(workspace, &path)? {
                Some(request) => requests.push(request),
                None => fs_err::remove_file(path)?,
            }
        }
        requests.sort_by_key(|request| request.asked);
        Ok((journal, requests))
    }

    fn unfinished(&self, workspace: &Workspace, path: &Path) -> Result<Option<Request>> {
        // The draft of a request that was never accepted.
        if path.extension().is_none_or(|ending| ending != "json") {
            return Ok(None);
        }
        let request: Request = serde_json::from_slice(&fs_err::read(path)?)?;
        let is_over = workspace.store.find_run(&request.run)?.is_some_and(|run| {
            run.commit.is_some() || run.report.is_some_and(|report| report["status"] != "interrupted")
        });
        Ok((!is_over).then_some(request))
    }

    fn file(&self, run: &str) -> PathBuf {
        self.0.join(format!("{run}.json"))
    }

    pub fn add(&self, request: &Request) -> Result<()> {
        replace_file(&self.file(&request.run), &serde_json::to_vec(request)?)
    }

    /// A file that stays behind is cleared by the next server.
    pub fn remove(&self, run: &str) {
        let _ = fs_err::remove_file(self.file(run));
    }
}
