//! Runs callers' queries in processes of their own, which are killed when they pass a limit.
//!
//! DuckDB's own limits are not enough. A single value, such as `repeat('x', 2000000000)`, is made outside
//! the memory that DuckDB counts, and it cannot be interrupted. A process is kept for the next query.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use tablemill_model::{Error, Limit, Result, locked};

use super::answer::{FOLDER_VARIABLE, Message, Request, Wanted};
use super::{NO_LIMITS, QueryLimits, QueryResult};
use crate::{Host, Overrides};

/// How often the memory of a running query is measured.
const PULSE: Duration = Duration::from_millis(5);
/// What a process takes beside its query: Python, DuckDB's code, and the answer as it is sent.
const OVERHEAD_BYTES: u64 = 150_000_000;
/// How long a query that is past its time is given to stop by itself, which keeps its process.
const GRACE: Duration = Duration::from_millis(300);

/// The processes that answer queries on one project.
pub struct QueryProcesses {
    project: PathBuf,
    overrides: Overrides,
    host: Host,
    idle: Mutex<Vec<Process>>,
}

/// One query on the published tables.
pub struct ConfinedQuery {
    pub sql: String,
    /// A commit or a branch, in place of the head of `main`.
    pub at: Option<String>,
    pub limits: QueryLimits,
}

impl QueryProcesses {
    pub fn new(project: PathBuf, overrides: Overrides, host: Host) -> Self {
        Self { project, overrides, host, idle: Mutex::default() }
    }

    /// As many of the query's rows as its limits allow. Cancelling `limit` stops it.
    pub fn rows(&self, query: ConfinedQuery, limit: &Limit) -> Result<QueryResult> {
        Ok(self.ask(query, Wanted::Rows, limit)?.rows)
    }

    /// All rows of the query, for a spreadsheet.
    pub fn csv(&self, query: ConfinedQuery, limit: &Limit) -> Result<String> {
        let mut csv = self.ask(query, Wanted::Csv, limit)?.csv;
        // Without this mark, Excel reads the file in the machine's old encoding.
        if !csv.is_ascii() {
            csv.insert(0, '\u{feff}');
        }
        Ok(csv)
    }

    fn ask(&self, query: ConfinedQuery, wanted: Wanted, limit: &Limit) -> Result<Answer> {
        let ConfinedQuery { sql, at, limits } = query;
        let request = Request {
            project: self.project.clone().into(),
            duckdb: self.host.duckdb.clone().map(PathBuf::into_os_string),
            env: self.overrides.env.clone(),
            var_texts: self.overrides.var_texts.clone(),
            sql,
            at,
            limits,
            wanted,
        };
        let mut process = match self.take_idle() {
            Some(process) => process,
            None => Process::start(&self.host)?,
        };
        let outcome = process.exchange(&request, limit)?;
        // Memory that a process has kept would count against the next query.
        if process.memory() < OVERHEAD_BYTES + limits.memory / 4 {
            locked(&self.idle).push(process);
        }
        outcome
    }

    fn take_idle(&self) -> Option<Process> {
        let mut idle = locked(&self.idle);
        idle.retain_mut(|process| matches!(process.child.try_wait(), Ok(None)));
        idle.pop()
    }
}

#[derive(Default)]
struct Answer {
    rows: QueryResult,
    csv: String,
}

/// Dropping it kills it, and removes its files.
struct Process {
    child: Child,
    requests: ChildStdin,
    messages: Receiver<String>,
    _folder: tempfile::TempDir,
}

impl Process {
    fn start(host: &Host) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("tablemill-").tempdir()?;
        let mut child = crate::worker::python(&host.python, &host.search_path, "tablemill._queries")
            .env("TMPDIR", folder.path())
            .env(FOLDER_VARIABLE, folder.path())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let (Some(requests), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
            return Err(Error::internal("a query's process has no pipes"));
        };
        let (sender, messages) = sync_channel(1);
        std::thread::Builder::new().spawn(move || {
            for line in BufReader::new(output).lines().map_while(std::io::Result::ok) {
                if sender.send(line).is_err() {
                    return;
                }
            }
        })?;
        Ok(Self { child, requests, messages, _folder: folder })
    }

    /// The inner result is the query's own. After an outer error, the process cannot be used again.
    fn exchange(&mut self, request: &Request, limit: &Limit) -> Result<Result<Answer>> {
        self.requests.write_all((serde_json::to_string(request)? + "\n").as_bytes())?;
        let (mut answer, mut started) = (Answer::default(), None);
        loop {
            match self.messages.recv_timeout(PULSE) {
                // Whatever starts with Python may print a line of its own first.
                Ok(line) => match serde_json::from_str(&line) {
                    Ok(Message::Started) => started = Some(Instant::now()),
                    Ok(Message::Rows(rows)) => answer.rows = rows,
                    Ok(Message::Csv(piece)) => answer.csv.push_str(&piece),
                    Ok(Message::Ended(outcome)) => return Ok(outcome.map(|()| answer)),
                    Err(_) if started.is_none() => {}
                    Err(error) => return Err(Error::internal(error)),
                },
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    let status = self.child.wait()?;
                    return Err(Error::system(format!("the query's process ended early ({status})")));
                }
            }
            limit.check()?;
            self.check(request.limits, started)?;
        }
    }

    fn check(&self, limits: QueryLimits, started: Option<Instant>) -> Result<()> {
        if started.is_some_and(|started| started.elapsed() > limits.time + GRACE) {
            let message = format!("the query timed out after {} s", limits.time.as_secs_f64());
            return Err(Error::usage(message).hint(NO_LIMITS));
        }
        // DuckDB itself runs somewhat past its limit before it spills to disk.
        if self.memory() > OVERHEAD_BYTES + limits.memory + limits.memory / 4 {
            let message = format!("the query needs more than {} MB of memory", limits.memory / 1_000_000);
            return Err(Error::usage(message).hint(NO_LIMITS));
        }
        Ok(())
    }

    /// Its resident memory, in bytes.
    fn memory(&self) -> u64 {
        let pid = self.child.id();
        // On Linux, `sysinfo` would raise this process's limit on descriptors, and keep some open.
        if cfg!(target_os = "linux") {
            let status = fs_err::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
            let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap_or_default();
            return line.trim().trim_end_matches(" kB").parse().unwrap_or(0) * 1024;
        }
        let Ok(mut system) = sysinfo::System::new() else { return 0 };
        let pid = sysinfo::Pid::from_u32(pid);
        system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), true);
        system.process(pid).map_or(0, sysinfo::Process::memory)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
