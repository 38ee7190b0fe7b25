//! Answers the project loader's questions, from the cache wherever it can.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tablemill_connect::mask::DISTINCT_LENGTH;
use tablemill_duck::Session;
use tablemill_model::{Fact, Outline, Query, Recipe, Result, Runtime, TableName, digest};
use tablemill_project::Discovery;
use tablemill_store::Snapshot;

use crate::Event;
use crate::context::Context;
use crate::observed::{Reach, Reader};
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
    /// The other files, the listings and the environment variables that the import read.
    read: Vec<(Fact, String)>,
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

    fn still_holds(&self, remembered: &Remembered) -> Result<bool> {
        for (fact, value) in &remembered.read {
            if self.context.read_value(fact)? != *value {
                return Ok(false);
            }
        }
        Ok(self.digest_of(&remembered.discovery)? == remembered.digest)
    }

    /// Imports a file, and remembers the answer under `key` if it can tell when that goes out of date.
    fn import(&self, runtime: Runtime, adapter: &str, file: &str, key: &str) -> Result<Discovery> {
        let context = self.context;
        let mut print = |text: &str| context.emit(Event::Printed { source: file, text });
        let mut worker = context.workers.take(context, runtime)?;
        worker.observe(context);
        let mut discovery: Discovery =
            worker.ask(&Request::Discover { adapter, file }, context.limit(), &mut print)?;
        let evidence = worker.evidence()?;
        drop(worker);

        let modules = discovery.found.iter().flat_map(|found| &found.modules);
        let files = modules.map(String::as_str).chain([file]).collect();
        let reader = Reader { files, packages: Vec::new(), neighbours: &Vec::new };
        let mut read = evidence.facts(context, &reader, Reach::Machine)?;
        let root = &context.workspace.config.root;
        for (fact, _) in &read {
            // A data file that is read on import shapes the code as a module does.
            if let Fact::File(path) = fact
                && !discovery.watched.contains(path)
                && !path.starts_with('/')
                && evidence.has_journaled(path)
                && root.join(path).is_file()
            {
                discovery.found.iter_mut().for_each(|found| found.modules.push(path.clone()));
            }
        }
        // The digest covers these already.
        let watched: BTreeSet<&String> = discovery.watched.iter().collect();
        read.retain(|(fact, _)| !matches!(fact, Fact::File(path) if watched.contains(path)));
        let remembered = Remembered { digest: self.digest_of(&discovery)?, discovery, read };
        let was_edited = remembered.discovery.watched.iter().any(|file| evidence.was_edited(root, file));
        if !was_edited && evidence.is_repeatable() && !remembered.shows_variable() {
            context.cache.put(key, &remembered)?;
        }
        Ok(remembered.discovery)
    }
}

impl Remembered {
    /// Whether an option holds the value of an environment variable, which must not be written to the cache.
    fn shows_variable(&self) -> bool {
        let values = self.read.iter().filter_map(|(fact, _)| match fact {
            Fact::Env(name) => std::env::var(name).ok(),
            _ => None,
        });
        values.filter(|value| value.len() >= DISTINCT_LENGTH).any(|value| {
            self.discovery
                .found
                .iter()
                .flat_map(|found| found.details.values())
                .any(|detail| holds(detail, &value))
        })
    }
}

fn holds(json: &Value, text: &str) -> bool {
    match json {
        Value::String(own) => own.contains(text),
        Value::Array(items) => items.iter().any(|item| holds(item, text)),
        Value::Object(fields) => fields.values().any(|field| holds(field, text)),
        _ => false,
    }
}

impl tablemill_project::Inspector for Inspector<'_> {
    fn outline(&self, query: &Query) -> Result<Outline> {
        let key = format!(
            "outline-2:{}",
            digest::of_value(&(&query.text, self.context.packages.version("duckdb")))
        );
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
        match context.cache.get::<Remembered>(&key) {
            Some(remembered) if self.still_holds(&remembered)? => Ok(remembered.discovery),
            _ => self.import(runtime, adapter, file, &key),
        }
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
