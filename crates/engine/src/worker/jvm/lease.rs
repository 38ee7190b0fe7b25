//! A worker's hold on a JVM.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, channel};

use tablemill_model::{Error, Result, locked};

use super::sockets::{self, Line, PATIENCE};
use super::{Activity, Call, Gateway, Notice, Order, order};
use crate::worker::process::TEMP;
use crate::worker::runtimes::python;

/// A worker that has a lease leaves a file of this name in its temporary folder.
pub(in crate::worker) const MARK: &str = "spark-lease";

pub struct Lease {
    pub gateway: Gateway,
    line: Line,
    flushed: Mutex<Receiver<()>>,
}

impl Lease {
    /// Takes the project's warm JVM if it is free and up to date, and otherwise starts one.
    /// What the JVM prints goes to this process's standard error.
    pub fn take(order: &Order) -> Result<Self> {
        if let Some(folder) = std::env::var_os(TEMP) {
            fs_err::write(std::path::Path::new(&folder).join(MARK), "")?;
        }
        let identity = order.identity();
        let call = Call::Lease { identity: identity.clone() };
        let warm = sockets::of_project(&order.project).find_map(|socket| match Line::call(&socket, &call)? {
            (line, Notice::Granted) => Self::when_ready(line).ok(),
            _ => None,
        });
        warm.map_or_else(|| Self::when_ready(start_keeper(order, &identity)?), Ok)
    }

    fn when_ready(mut line: Line) -> Result<Self> {
        let gateway = loop {
            match line.receive() {
                Some(Notice::Ready(gateway)) => break gateway,
                Some(Notice::Printed(text)) => print(&text),
                Some(Notice::Failed(error)) => return Err(error),
                _ => return Err(Error::step("Spark was stopped while it was starting").hint("run again")),
            }
        };
        let ((sender, flushed), sending) = (channel(), line.duplicate()?);
        std::thread::spawn(move || {
            while let Some(notice) = line.receive() {
                match notice {
                    Notice::Printed(text) => print(&text),
                    _ => drop(sender.send(())),
                }
            }
        });
        Ok(Self { gateway, line: sending, flushed: Mutex::new(flushed) })
    }

    /// From now on the JVM may have jobs, and must not outlive this process.
    pub fn work(&self) {
        self.line.send(&Activity::Working);
    }

    /// Returns once all that the JVM has printed is passed on.
    pub fn rest(&self) {
        self.line.send(&Activity::Resting);
        let _ = locked(&self.flushed).recv_timeout(PATIENCE);
    }
}

fn print(text: &str) {
    let _ = std::io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// The order goes through the line, since settings may hold passwords and anyone can read arguments.
fn start_keeper(order: &Order, identity: &str) -> Result<Line> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut keeper = python(&order.python, &order.search_path, "tablemill._spark.keeper")
        .env_clear()
        .envs(order::environment())
        .current_dir("/")
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    std::thread::spawn(move || keeper.wait());
    let line = Line::new(ours);
    line.send(&(order, identity));
    Ok(line)
}
