//! The background process that owns a JVM between runs.

use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tablemill_model::{Error, Limit, Result};

use super::sockets::{self, Line};
use super::{Activity, Call, Gateway, Notice, Order, Stopped};
use crate::worker::process::Process;
use crate::worker::runtimes::{PYTHON_WORKER, python};
use crate::worker::{Reply, Request};

/// Each holds several hundred megabytes, so the least recently used make room.
const MOST_KEPT: usize = 3;
/// Bounds whatever a JVM leaks with each run.
const MOST_LEASES: usize = 100;
const TIME_TO_CLEAR: Duration = Duration::from_secs(20);
const TIME_TO_ANSWER: Duration = Duration::from_secs(5);
const LOOK_AROUND: Duration = Duration::from_secs(1);

/// The life of a keeper. Its standard input is the line to the worker that started it.
pub fn keep() -> Result<()> {
    // Out of that worker's process group, and away from its terminal.
    rustix::process::setsid().map_err(std::io::Error::from)?;
    let mut first = Line::new(UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?));
    let (order, identity): (Order, String) = first.receive().ok_or_else(Error::interrupted)?;
    let (limit, (leases, waiting)) = (Limit::default(), channel());
    let mut socket = None;
    if let Some((listener, path)) = order.may_last().then(|| sockets::listen(&order.project)).flatten() {
        let lessee = first.duplicate()?;
        let door =
            Door { order: order.clone(), identity, lessee, leases: Some(leases), limit: limit.clone() };
        std::thread::spawn(move || door.answer(&listener));
        socket = Some(path);
    }
    let keeper = Keeper { project_id: order.project_id(), order, socket: socket.as_deref(), waiting, limit };
    let outcome = keeper.run(&mut first).inspect_err(|error| first.send(&Notice::Failed(error.clone())));
    socket.map(std::fs::remove_file);
    outcome
}

/// Answers calls, on a thread of its own.
struct Door {
    order: Order,
    identity: String,
    /// The worker that has the JVM, or had it last.
    lessee: Line,
    /// Dropped to have the keeper end.
    leases: Option<Sender<Line>>,
    limit: Limit,
}

impl Door {
    fn answer(mut self, listener: &UnixListener) {
        let mut awaiting_the_end = Vec::new();
        for mut line in listener.incoming().map_while(|stream| stream.ok()).map(Line::new) {
            let Some(call) = line.receive_soon() else { continue };
            let in_use = !self.lessee.is_closed();
            match call {
                Call::Stop => {
                    line.send(&Notice::Stopping(Stopped { project: self.order.project.clone(), in_use }));
                    awaiting_the_end.push(line);
                    self.close(in_use);
                }
                _ if in_use => {}
                Call::Lease { identity } if identity == self.identity => self.grant(line),
                Call::Lease { .. } | Call::MakeRoom => self.close(false),
            }
        }
    }

    fn grant(&mut self, line: Line) {
        if let (Some(leases), Ok(lessee)) = (&self.leases, line.duplicate()) {
            line.send(&Notice::Granted);
            self.lessee = lessee;
            let _ = leases.send(line);
        }
    }

    fn close(&mut self, in_use: bool) {
        self.leases = None;
        if !in_use {
            self.limit.cancel();
        }
    }
}

struct Keeper<'a> {
    order: Order,
    project_id: Option<(u64, u64)>,
    /// `None` for a JVM that serves one run.
    socket: Option<&'a Path>,
    waiting: Receiver<Line>,
    limit: Limit,
}

impl Keeper<'_> {
    /// Fails only if the JVM does not start. One that fails later just ends, and the next run starts another.
    fn run(&self, first: &mut Line) -> Result<()> {
        let mut command = python(&self.order.python, &self.order.search_path, PYTHON_WORKER);
        let mut jvm = Jvm(Process::start(command.current_dir(&self.order.project))?);
        let (conf, mut print) = (json!({ "conf": self.order.conf }), printer(first));
        let gateway: Gateway = jvm.ask("launch", &conf, &self.limit, &mut print)?;
        drop(print);
        let mut is_sound = jvm.lend(first, &gateway);
        for _ in 1..MOST_LEASES {
            let Some(mut lessee) = is_sound.then(|| self.next_lessee(&mut jvm)).flatten() else { break };
            is_sound =
                jvm.confirms("answers", &self.limit, TIME_TO_ANSWER) && jvm.lend(&mut lessee, &gateway);
        }
        Ok(())
    }

    /// Clears the JVM of the last run, and waits for the next. `None` when it is time to end.
    fn next_lessee(&self, jvm: &mut Jvm) -> Option<Line> {
        let socket = self.socket?;
        sockets::mark_used(socket);
        for other in sockets::everywhere().iter().skip(MOST_KEPT).filter(|other| *other != socket) {
            Line::call(other, &Call::MakeRoom);
        }
        let since = Instant::now();
        let mut is_wanted = jvm.confirms("clear", &self.limit, TIME_TO_CLEAR);
        while is_wanted {
            match self.waiting.recv_timeout(LOOK_AROUND) {
                Err(RecvTimeoutError::Timeout) => {}
                outcome => return outcome.ok(),
            }
            is_wanted = since.elapsed() < self.order.idle
                && self.order.project_id() == self.project_id
                && socket.exists()
                && jvm.0.is_alive();
        }
        None
    }
}

fn printer(lessee: &Line) -> impl FnMut(&str) + '_ {
    |text| lessee.send(&Notice::Printed(text.to_owned()))
}

/// The Python worker that started the JVM, and speaks to it.
struct Jvm(Process);

impl Jvm {
    fn ask<T: DeserializeOwned>(
        &mut self,
        function: &str,
        arguments: &Value,
        limit: &Limit,
        print: &mut dyn FnMut(&str),
    ) -> Result<T> {
        let request = Request::Call { module: "tablemill._spark.jvm", function, arguments };
        let line = serde_json::to_string(&request)? + "\n";
        serde_json::from_slice::<Reply<T>>(&self.0.exchange(line.as_bytes(), limit, print)?)?.answer()
    }

    fn confirms(&mut self, function: &str, limit: &Limit, time: Duration) -> bool {
        self.ask(function, &json!({}), &limit.within(Some(time)), &mut |_| {}).unwrap_or(false)
    }

    /// Passes on what the JVM prints until the lease ends. Gives whether that was between steps.
    fn lend(&mut self, lessee: &mut Line, gateway: &Gateway) -> bool {
        lessee.send(&Notice::Ready(gateway.clone()));
        let mut is_resting = true;
        while self.0.is_alive() {
            let has_news = lessee.has_news();
            self.0.pass_output(&mut printer(lessee));
            if !has_news {
                self.0.wait_for_output_or(lessee.stream().as_fd());
                continue;
            }
            let Some(activity) = lessee.receive() else { return is_resting };
            is_resting = matches!(activity, Activity::Resting);
            if is_resting {
                lessee.send(&Notice::Flushed);
            }
        }
        self.0.pass_output(&mut printer(lessee));
        false
    }
}

impl Drop for Jvm {
    /// Its process group is killed in any case. This waits for it too, so that `stop` can.
    fn drop(&mut self) {
        self.confirms("end", &Limit::default(), Duration::from_secs(2));
    }
}
