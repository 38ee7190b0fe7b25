//! The engine's side of other systems: deliveries, checks of connections, and a store in an object store.

mod bucket;
mod cluster;
mod deliver;
mod leaks;
mod send;
mod targets;

use std::path::PathBuf;

pub(crate) use bucket::Bucket;
pub use deliver::{DeliveryReport, DeliveryStatus};
pub(crate) use deliver::{has_new_target, owed_here, publish};
pub(crate) use leaks::refuse_secrets;
use serde_json::Value;
use tablemill_connect::{Finding, Services, Table};
use tablemill_duck::Session;
use tablemill_model::external::Locator;
use tablemill_model::{Body, Limit, Result, Runtime};
pub use targets::Claimed;
pub(crate) use targets::{check_targets, send_again};

use crate::context::Context;
use crate::worker::Request;
use crate::{Event, Workspace};

/// What connectors may use, for work that stops at `limit`.
pub(crate) struct Outside<'a> {
    pub context: &'a Context<'a>,
    pub limit: &'a Limit,
}

impl Outside<'_> {
    /// Does `work` with an external table. A failure comes with advice for its cause.
    pub fn with_table<T>(
        &self,
        locator: &Locator,
        work: impl FnOnce(&mut dyn Table) -> Result<T>,
    ) -> Result<T> {
        let connection = self.context.workspace.config.connections.get(&locator.connection)?;
        let outcome =
            tablemill_connect::open(connection, locator, self).and_then(|mut table| work(&mut *table));
        outcome.map_err(|error| connection.explain(error))
    }
}

impl Services for Outside<'_> {
    fn limit(&self) -> &Limit {
        self.limit
    }

    fn scratch(&self, ending: &str) -> PathBuf {
        self.context.scratch.path(ending)
    }

    fn session(&self) -> Result<Session> {
        self.context.session(self.limit)
    }

    fn call(&self, module: &str, function: &str, arguments: Value) -> Result<Value> {
        let source = module.rsplit('.').next().unwrap_or(module);
        let mut print = |text: &str| self.context.emit(Event::Printed { source, text });
        let request = Request::Call { module, function, arguments: &arguments };
        self.context.workers.take(self.context, Runtime::Python)?.ask(&request, self.limit, &mut print)
    }

    fn search_path(&self) -> &[PathBuf] {
        &self.context.workspace.host.search_path
    }
}

impl Workspace {
    /// Tries the named connections, or all, with the sources and targets that the project has on them.
    pub fn check_connections(&self, names: &[String]) -> Result<Vec<Finding>> {
        let all = &self.config.connections;
        let named = names.iter().map(|name| all.get(name)).collect::<Result<Vec<_>>>()?;
        let context = Context::for_reading(self)?;
        let graph = context.load_project(&self.snapshot(None)?)?;
        let sources = graph.steps().iter().filter_map(|step| match &step.body {
            Body::External(external) => Some(&external.locator),
            _ => None,
        });
        let targets = graph.steps().iter().flat_map(|step| &step.outputs).flat_map(|output| &output.deliver);
        let mut findings = Vec::new();
        for connection in if named.is_empty() { all.iter().collect() } else { named } {
            let is_own = |locator: &&Locator| locator.connection == connection.name;
            let sources: Vec<_> = sources.clone().filter(is_own).collect();
            let targets: Vec<_> = targets.clone().map(|target| &target.locator).filter(is_own).collect();
            let outside = Outside { context: &context, limit: &self.limit };
            findings.extend(tablemill_connect::check(connection, &sources, &targets, &outside));
            self.limit.check()?;
        }
        Ok(findings)
    }
}

/// Maps `items`, in order, on up to `threads` threads.
fn at_once<T: Sync, R: Send + Sync>(threads: usize, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let results: Vec<_> = items.iter().map(|_| std::sync::OnceLock::new()).collect();
    let queue = std::sync::Mutex::new(items.iter().zip(&results));
    let drain = || {
        while let Some((item, result)) = { tablemill_model::locked(&queue).next() } {
            result.get_or_init(|| work(item));
        }
    };
    std::thread::scope(|scope| {
        (1..threads.min(items.len())).for_each(|_| drop(scope.spawn(drain)));
        drain();
    });
    results.into_iter().filter_map(std::sync::OnceLock::into_inner).collect()
}
