//! The inside of a query process: it reads one request a line, and writes one message a line.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::channel;

use serde::{Deserialize, Serialize};
use tablemill_connect::mask;
use tablemill_model::{Error, Limit, Result};

use super::{QueryLimits, QueryResult};
use crate::{Event, Host, Overrides, Reporter, STACK_BYTES, Workspace, guarded};

/// Names the process's temporary folder, which nothing else uses.
pub(super) const FOLDER_VARIABLE: &str = "TABLEMILL_QUERY_FOLDER";
/// An error may quote a value of any size.
const MESSAGE_BYTES: usize = 100_000;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Wanted {
    Rows,
    Csv,
}

/// Paths are `OsString`s, since they need not be UTF-8.
#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub project: OsString,
    pub duckdb: Option<OsString>,
    pub env: Option<String>,
    pub var_texts: Vec<(String, String)>,
    pub sql: String,
    pub at: Option<String>,
    pub limits: QueryLimits,
    pub wanted: Wanted,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    /// The time limit counts from here, so that starting the process is no part of it.
    Started,
    Rows(QueryResult),
    /// The next piece of the file.
    Csv(String),
    Ended(Result<()>),
}

struct Quiet;

impl Reporter for Quiet {
    fn event(&self, _: Event<'_>) {}
}

/// Answers requests until standard input closes, as it does however the server ends. It then ends the process.
pub fn answer_queries() -> Result<()> {
    let (sender, requests) = channel::<String>();
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        for line in requests {
            let outcome = guarded(|| answer(serde_json::from_str(&line)?));
            if send(&Message::Ended(outcome.map_err(shortened))).is_err() {
                return;
            }
        }
    })?;
    for line in std::io::stdin().lines().map_while(std::io::Result::ok) {
        if sender.send(line).is_err() {
            break;
        }
    }
    if let Some(folder) = std::env::var_os(FOLDER_VARIABLE) {
        let _ = fs_err::remove_dir_all(folder);
    }
    // A signal does not wait for a query that is still running, as an orderly exit might.
    rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL)
        .map_err(Error::system)
}

fn answer(request: Request) -> Result<()> {
    let Request { project, duckdb, env, var_texts, sql, at, limits, wanted } = request;
    let overrides = Overrides { env, var_texts, ..Overrides::default() };
    let host = Host { duckdb: duckdb.map(PathBuf::from), ..Host::default() };
    let workspace =
        Workspace::open(Path::new(&project), &overrides, host, Limit::default(), Arc::new(Quiet))?;
    send(&Message::Started)?;
    match wanted {
        Wanted::Rows => send(&Message::Rows(workspace.confined_query(&sql, at.as_deref(), limits)?)),
        Wanted::Csv => {
            workspace.confined_csv(&sql, at.as_deref(), limits, |piece| send(&Message::Csv(piece)))
        }
    }
}

fn send(message: &Message) -> Result<()> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    serde_json::to_writer(&mut out, message)?;
    out.write_all(b"\n")?;
    Ok(out.flush()?)
}

/// It is masked first, since a secret that is cut in two could not be recognised.
fn shortened(error: Error) -> Error {
    let error = mask::error(error);
    let long = match &error.detail {
        Some(detail) => error.message.len() + detail.len(),
        None => error.message.len(),
    };
    if long <= MESSAGE_BYTES {
        return error;
    }
    let start: String = error.message.chars().take(MESSAGE_BYTES / 4).collect();
    Error::new(error.kind, format!("{start}…"))
}
