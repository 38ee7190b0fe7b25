//! Workers that stay warm from one step to the next.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use serde::de::DeserializeOwned;
use tablemill_connect::mask;
use tablemill_model::{Error, Limit, Result, Runtime, digest, locked};

use super::jvm::LEASE_MARK;
use super::process::Process;
use super::r_expression::r_expression;
use super::r_library::startup_digest;
use super::runtimes::command;
use super::{Reply, Request};
use crate::context::Context;
use crate::observed::{Entry, Evidence, Tracker, Use, Window};

/// In bytes, for a line of an error.
const MAX_MESSAGE: usize = 4000;

#[derive(Default)]
pub(crate) struct Pool {
    idle: Mutex<HashMap<Runtime, Vec<Warm>>>,
    started: AtomicU64,
    /// How many workers hold a step that waits for another's table.
    waiting: AtomicUsize,
    tracker: Tracker,
    /// Loaded while there was nothing to do, for the next operation that needs one.
    pub spare_database: Mutex<Option<tablemill_duck::Database>>,
}

/// A process, and all that it keeps from one step to the next.
struct Warm {
    serial: u64,
    process: Process,
    /// A digest of the packages, settings and environment variables that it started with.
    environment: String,
    /// The files of code that it cannot load again.
    kept: Vec<Entry>,
}

/// A worker in use. It returns to the pool when dropped, unless it has died or is in the middle of a step.
pub(crate) struct Worker<'a> {
    pool: &'a Pool,
    runtime: Runtime,
    warm: Option<Warm>,
    window: Option<Window<'a>>,
    is_busy: bool,
}

impl Pool {
    pub fn take(&self, context: &Context, runtime: Runtime) -> Result<Worker<'_>> {
        let environment = environment(context, runtime)?;
        let mut all = locked(&self.idle);
        let idle = all.entry(runtime).or_default();
        // A pool may outlast an upgrade or an edit, and a worker keeps what it has imported.
        let mut found = None;
        while let Some(mut warm) = idle.pop() {
            if warm.is_good(&environment, &context.workspace.config.root) {
                found = Some(warm);
                break;
            }
        }
        drop(all);
        let warm = match found {
            Some(warm) => warm,
            None => {
                let serial = self.started.fetch_add(1, Ordering::Relaxed);
                let process = Process::start(&command(context, runtime, serial)?)?;
                self.tracker.register(&process.journal);
                Warm { serial, process, environment, kept: Vec::new() }
            }
        };
        Ok(Worker { pool: self, runtime, warm: Some(warm), window: None, is_busy: false })
    }

    pub fn waiting(&self) -> usize {
        self.waiting.load(Ordering::SeqCst)
    }

    /// Ends the workers that have a JVM, which then goes back to its keeper.
    pub fn release_spark(&self) {
        for idle in locked(&self.idle).values_mut() {
            idle.retain(|warm| !warm.process.temporary_folder().join(LEASE_MARK).exists());
        }
    }
}

impl Warm {
    fn is_good(&mut self, environment: &str, root: &Path) -> bool {
        self.environment == environment
            && self.process.is_alive()
            && !self.kept.iter().any(|file| file.has_changed(root))
    }
}

fn environment(context: &Context, runtime: Runtime) -> Result<String> {
    let config = &context.workspace.config;
    let mut variables = Vec::new();
    for (name, value) in std::env::vars_os() {
        variables
            .extend_from_slice(&[name.as_encoded_bytes(), b"=", value.as_encoded_bytes(), b"\0"].concat());
    }
    let startup = if runtime.is_r() { Some(startup_digest(context)?) } else { None };
    let variables = digest::of_bytes(variables);
    Ok(digest::of_value(&(context.packages.digest(), &config.spark, config.memory, variables, startup)))
}

/// Masks first, since a secret that the cut splits would no longer be recognised.
fn shortened(error: &Error) -> Error {
    let shorten = |text: &str| {
        let text = mask::text(text);
        text[..text.floor_char_boundary(MAX_MESSAGE)].to_owned()
    };
    let mut diagnostic = (**error).clone();
    if diagnostic.message.len() > MAX_MESSAGE {
        diagnostic.message = shorten(&diagnostic.message);
    }
    if let Some(detail) = diagnostic.detail.as_mut().filter(|detail| detail.len() > 4 * MAX_MESSAGE) {
        *detail = mask::text(detail).lines().take(100).map(shorten).collect::<Vec<_>>().join("\n");
    }
    diagnostic.into()
}

impl Worker<'_> {
    /// Starts to gather evidence of what the next request reads.
    pub fn observe(&mut self, context: &Context) {
        self.window = Some(self.pool.tracker.open(context));
    }

    /// What has been read since [`Worker::observe`].
    pub fn evidence(&mut self) -> Result<Evidence> {
        self.take_journal()?;
        self.window.take().ok_or_else(|| Error::internal("a worker was not observed"))?.close()
    }

    fn take_journal(&mut self) -> Result<()> {
        let Some(warm) = &mut self.warm else { return Ok(()) };
        for entry in self.pool.tracker.take(&warm.process.journal)? {
            if entry.kind == Use::Keep {
                warm.kept.push(entry);
            } else if let Some(window) = &mut self.window {
                window.entries.push(entry);
            }
        }
        Ok(())
    }

    pub fn exchange<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        limit: &Limit,
        print: &mut dyn FnMut(&str),
    ) -> Result<Reply<T>> {
        let mut line = match self.runtime.is_r() {
            true => r_expression(&serde_json::to_value(request)?).into_bytes(),
            false => serde_json::to_vec(request)?,
        };
        line.push(b'\n');
        self.is_busy = true;
        let warm = self.warm.as_mut().ok_or_else(|| Error::internal("a worker was used after its end"))?;
        let mut reply = serde_json::from_slice(&warm.process.exchange(&line, limit, print)?)?;
        if let Reply::Failed(error) = &mut reply {
            *error = shortened(error);
        }
        // A worker whose JVM has died says so, and is of no more use.
        self.is_busy = matches!(reply, Reply::Need { .. } | Reply::Ask(_) | Reply::Broken(_));
        Ok(reply)
    }

    /// For a request that needs no tables.
    pub fn ask<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        limit: &Limit,
        print: &mut dyn FnMut(&str),
    ) -> Result<T> {
        self.exchange(request, limit, print)?.answer()
    }

    /// Runs `wait`. A runtime that all steps share is lent out meanwhile, since the awaited step may need it.
    pub fn while_waiting<T>(&mut self, wait: impl FnOnce() -> T) -> Result<T> {
        if !self.runtime.is_shared() {
            self.pool.waiting.fetch_add(1, Ordering::SeqCst);
            let outcome = wait();
            self.pool.waiting.fetch_sub(1, Ordering::SeqCst);
            return Ok(outcome);
        }
        self.take_journal()?;
        let serial = self.warm.as_ref().map(|warm| warm.serial);
        self.release();
        let outcome = wait();
        let mut idle = locked(&self.pool.idle);
        self.warm = idle.entry(self.runtime).or_default().pop_if(|warm| Some(warm.serial) == serial);
        match self.warm {
            Some(_) => Ok(outcome),
            None => Err(Error::step("its worker process ended while building a table that it reads")),
        }
    }

    fn release(&mut self) {
        locked(&self.pool.idle).entry(self.runtime).or_default().extend(self.warm.take());
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        // Even the journal of a step that failed explains what the kernel saw.
        if self.take_journal().is_ok() && !self.is_busy {
            self.release();
        }
    }
}
