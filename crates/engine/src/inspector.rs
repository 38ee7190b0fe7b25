//! Answers the project loader's questions, from the cache wherever it can.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tablemill_duck::Session;
use tablemill_model::{Outline, Query, Recipe, Result, Runtime, TableName, digest};
use tablemill_project::Discovery;
use tablemill_store::Snapshot;

use crate::Event;
use crate::context::Context;
use crate::worker::Request;

pub(crate) struct Inspector<'a> {
    context: &'a Context<'a>,
    published: &'a Snapshot,
    session: RefCell<Option<Session>>,
    environment: OnceCell<String>,
}

#[derive(Serialize, Deserialize)]
struct Remembered {
    discovery: Discovery,
    /// Of the environment and the watched files, when it was found.
    digest: String,
}

impl<'a> Inspector<'a> {
    pub fn new(context: &'a Context<'a>, published: &'a Snapshot) -> Self {
        Self { context, published, session: RefCell::new(None), environment: OnceCell::new() }
    }

    fn environment(&self) -> &str {
        self.environment.get_or_init(|| self.context.packages.digest())
    }

    fn digest_of(&self, discovery: &Discovery) -> Result<String> {
        let environment = self.environment();
        let files: BTreeSet<&String> = discovery.watched.iter().collect();
        let digests = files.into_iter().map(|file| self.context.cache.digest(file, self.context.limit()));
        Ok(digest::of_value(&(environment, digests.collect::<Result<Vec<_>>>()?)))
    }
}

impl tablemill_project::Inspector for Inspector<'_> {
    fn outline(&self, query: &Query) -> Result<Outline> {
        let key =
            format!("outline:{}", digest::of_value(&(&query.text, self.context.packages.version("duckdb"))));
        if let Some(outline) = self.context.cache.get(&key) {
            return Ok(outline);
        }
        let mut session = self.session.borrow_mut();
        let session = match &mut *session {
            Some(session) => session,
            none => none.insert(self.context.session(self.context.limit())?),
        };
        let outline = session.outline(&query.text).map_err(|failure| failure.located(query))?;
        self.context.cache.put(&key, &outline)?;
        Ok(outline)
    }

    fn discover(&self, runtime: Runtime, adapter: &str, file: &str) -> Result<Discovery> {
        let context = self.context;
        // Taken first, so that an edit during the import leaves the answer out of date.
        self.digest(file)?;
        let key = format!("discovery:{adapter}:{file}");
        if let Some(Remembered { discovery, digest }) = context.cache.get(&key)
            && self.digest_of(&discovery)? == digest
        {
            return Ok(discovery);
        }
        let mut print = |text: &str| context.emit(Event::Printed { source: file, text });
        let mut worker = context.workers.take(context, runtime)?;
        let discovery: Discovery =
            worker.ask(&Request::Discover { adapter, file }, context.limit(), &mut print)?;
        let remembered = Remembered { digest: self.digest_of(&discovery)?, discovery };
        context.cache.put(&key, &remembered)?;
        Ok(remembered.discovery)
    }

    fn call(&self, module: &str, function: &str, arguments: Value) -> Result<Value> {
        let context = self.context;
        let key = format!("call:{}", digest::of_value(&(module, function, &arguments, self.environment())));
        if let Some(answer) = context.cache.get(&key) {
            return Ok(answer);
        }
        let request = Request::Call { module, function, arguments: &arguments };
        let answer =
            context.workers.take(context, Runtime::Python)?.ask(&request, context.limit(), &mut |_| {})?;
        context.cache.put(&key, &answer)?;
        Ok(answer)
    }

    fn saved_tables(&self) -> Vec<TableName> {
        let is_saved = |table: &&TableName| {
            self.published.live(table).is_some_and(|entry| entry.build.recipe == Recipe::default())
        };
        self.published.live_tables().filter(is_saved).cloned().collect()
    }

    fn note(&self, note: &str) {
        self.context.emit(Event::Note(note));
    }

    fn digest(&self, path: &str) -> Result<String> {
        self.context.cache.digest(path, self.context.limit())
    }
}
