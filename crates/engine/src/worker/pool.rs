//! Workers that stay warm from one step to the next.

use std::collections::HashMap;

use std::sync::Mutex;

use serde::de::DeserializeOwned;
use tablemill_model::{Error, Limit, Result, Runtime, digest, locked};

use super::jvm::LEASE_MARK;
use super::process::Process;
use super::r_expression::r_expression;
use super::runtimes::command;
use super::{Reply, Request};
use crate::context::Context;

#[derive(Default)]
pub(crate) struct Pool {
    idle: Mutex<HashMap<Runtime, Vec<(u64, Process)>>>,
    started: std::sync::atomic::AtomicU64,
    /// A digest of the packages and settings that the workers started with.
    environment: Mutex<String>,
    /// Loaded while there was nothing to do, for the next operation that needs one.
    pub spare_database: Mutex<Option<tablemill_duck::Database>>,
}

/// A worker in use. It returns to the pool when dropped, unless it has died or is in the middle of a step.
pub(crate) struct Worker<'a> {
    pool: &'a Pool,
    runtime: Runtime,
    serial: u64,
    process: Option<Process>,
    is_busy: bool,
}

impl Pool {
    pub fn take(&self, context: &Context, runtime: Runtime) -> Result<Worker<'_>> {
        let config = &context.workspace.config;
        let environment = digest::of_value(&(context.packages.digest(), &config.spark, config.memory));
        let mut all = locked(&self.idle);
        // A pool may outlast an upgrade or an edit, and a worker keeps what it has imported.
        if std::mem::replace(&mut *locked(&self.environment), environment.clone()) != environment {
            all.clear();
        }
        let waiting = all.entry(runtime).or_default();
        waiting.retain_mut(|(_, process)| process.is_alive());
        let idle = waiting.pop();
        drop(all);
        let (serial, process) = match idle {
            Some(idle) => idle,
            None => {
                let serial = self.started.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
                (serial, Process::start(&command(context, runtime, serial)?)?)
            }
        };
        Ok(Worker { pool: self, runtime, serial, process: Some(process), is_busy: false })
    }

    /// Ends the workers that have a JVM, which then goes back to its keeper.
    pub fn release_spark(&self) {
        for waiting in locked(&self.idle).values_mut() {
            waiting.retain(|(_, process)| !process.temporary_folder().join(LEASE_MARK).exists());
        }
    }
}

impl Worker<'_> {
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
        let process =
            self.process.as_mut().ok_or_else(|| Error::internal("a worker was used after its end"))?;
        let reply = serde_json::from_slice(&process.exchange(&line, limit, print)?)?;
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
            return Ok(wait());
        }
        self.release();
        let outcome = wait();
        let mut idle = locked(&self.pool.idle);
        self.process = idle
            .entry(self.runtime)
            .or_default()
            .pop_if(|(serial, _)| *serial == self.serial)
            .map(|(_, process)| process);
        match self.process {
            Some(_) => Ok(outcome),
            None => Err(Error::step("its worker process ended while building a table that it reads")),
        }
    }

    fn release(&mut self) {
        let process = self.process.take().map(|process| (self.serial, process));
        locked(&self.pool.idle).entry(self.runtime).or_default().extend(process);
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        if !self.is_busy {
            self.release();
        }
    }
}
