//! Keeps a project current, and lets programs and assistants work on it.
//!
//! ```text
//! files, commits, the clock ─▶ runner ─▶ one round of the engine's triggers
//! HTTP, MCP ─▶ operations ───▶ runner (runs), or the engine (everything else)
//! ```
//!
//! One thread runs steps, with workers that stay warm. Every other operation opens the project afresh,
//! so it sees the files and commits of that moment, and waits for no run.

mod access;
mod answers;
mod connections;
mod edit;
mod events;
mod http;
mod mcp;
mod openapi;
mod operations;
mod page;
mod progress;
mod requests;
mod runner;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tablemill_engine::{
    Host, Overrides, QueryLimits, QueryProcesses, Reporter, STACK_BYTES, Workspace, replace_file,
};
use tablemill_model::{Error, Limit, Result};

use crate::events::Events;
use crate::runner::Runner;

/// Tells clients on this machine where the server is. Only its user can read it.
const ADDRESS_FILE: &str = "serve.json";

/// Where the project is, and how to open it.
#[derive(Clone)]
pub struct Site {
    pub folder: PathBuf,
    pub overrides: Overrides,
    pub host: Host,
    /// Gets what runs tell, as under `run`.
    pub reporter: Arc<dyn Console>,
}

/// The terminal of whoever started the server.
pub trait Console: Reporter {
    fn errors(&self, errors: &[Error]);

    fn finished(&self, report: &tablemill_engine::RunReport);
}

pub struct ServeOptions {
    pub port: u16,
    /// How often to ask other systems for new versions; left out, as often as is cheap.
    pub poll: Option<Duration>,
    pub queries: QueryLimits,
}

#[derive(Serialize)]
pub struct Address {
    pub url: String,
    pub token: String,
    /// Opens the web page, signed in.
    pub link: String,
    pub pid: u32,
}

/// What operations work with.
struct Service {
    site: Site,
    runner: Runner,
    events: Arc<Events>,
    queries: QueryLimits,
    query_processes: QueryProcesses,
    /// Whether triggers are being answered, as opposed to requests alone.
    is_serving: bool,
}

impl Site {
    fn open(&self, limit: &Limit, reporter: Arc<dyn Reporter>) -> Result<Workspace> {
        Workspace::open(&self.folder, &self.overrides, self.host.clone(), limit.clone(), reporter)
    }
}

/// Serves until `limit` is cancelled. `ready` is given the address, and the file that holds it.
pub fn serve(
    site: Site,
    options: &ServeOptions,
    limit: &Limit,
    ready: impl FnOnce(&Address, &std::path::Path) -> Result<()>,
) -> Result<()> {
    let workspace = site.open(limit, site.reporter.clone())?;
    let store = workspace.store.root().to_owned();
    let turn = fs_err::File::create(store.join("serve.lock"))?;
    turn.file().try_lock().map_err(|_| {
        Error::usage("this project is being served already")
            .hint(format!("`{}` has the address and the process", store.join(ADDRESS_FILE).display()))
    })?;
    let listener = std::net::TcpListener::bind(("127.0.0.1", options.port)).map_err(|error| {
        Error::system(format!("cannot listen on port {}: {error}", options.port))
            .hint("`--port 0` picks a free one")
    })?;
    let (port, token) = (listener.local_addr()?.port(), access::token()?);
    // The link is printed, so it has a token of its own, which ends with this server whatever the other does.
    let (url, printed) = (format!("http://127.0.0.1:{port}"), access::new_token()?);
    let address = Address { link: format!("{url}/#token={printed}"), url, token, pid: std::process::id() };

    let runner = Runner::resuming(&workspace)?;
    let watched = runner.watch(workspace, options.poll)?;
    let service = Service::new(site, runner, options.queries, true);
    let file = store.join(ADDRESS_FILE);
    // A file that was left behind may have been given wider permissions.
    let _ = fs_err::remove_file(&file);
    replace_file(&file, &serde_json::to_vec(&address)?)?;
    let outcome = ready(&address, &file).and_then(|()| {
        service.run(Some(watched), limit, http::serve(service.clone(), listener, [address.token, printed]))
    });
    let _ = fs_err::remove_file(&file);
    outcome
}

/// Speaks MCP on standard input and output, until the client leaves.
pub fn assist(site: Site, queries: QueryLimits, limit: &Limit) -> Result<()> {
    let service = Service::new(site, Runner::default(), queries, false);
    service.run(None, limit, mcp::serve(service.clone()))
}

impl Service {
    fn new(site: Site, runner: Runner, queries: QueryLimits, is_serving: bool) -> Arc<Self> {
        let events = Arc::new(Events::new(site.reporter.clone()));
        let query_processes =
            QueryProcesses::new(site.folder.clone(), site.overrides.clone(), site.host.clone());
        Arc::new(Self { site, runner, events, queries, query_processes, is_serving })
    }

    /// Runs `front` on this thread and the runner on another, until `front` ends or `limit` is cancelled.
    fn run(
        &self,
        watched: Option<runner::Watched>,
        limit: &Limit,
        front: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .thread_stack_size(STACK_BYTES)
            .build()?;
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            let worker = thread.spawn_scoped(scope, || self.runner.work(self, watched))?;
            let cancelled = async {
                while !limit.is_cancelled() && !worker.is_finished() {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                Ok(())
            };
            let outcome = runtime.block_on(async {
                futures_util::future::select(std::pin::pin!(front), std::pin::pin!(cancelled))
                    .await
                    .factor_first()
                    .0
            });
            self.runner.stop();
            // Reading standard input cannot be interrupted, so that thread is not waited for.
            runtime.shutdown_background();
            outcome.and(
                worker.join().unwrap_or_else(|_| Err(Error::internal("the runner's thread ended early"))),
            )
        })
    }
}

/// So many random bytes, in hexadecimal.
fn random_text(bytes: usize) -> Result<String> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).map_err(Error::system)?;
    Ok(random.iter().map(|byte| format!("{byte:02x}")).collect())
}
