//! Where keepers listen: a socket for each, in a folder that only this user can enter.

use std::fs::DirBuilder;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tablemill_model::digest;

use super::{Call, Notice};

/// A socket's whole path must fit in about a hundred bytes.
const MAX_FOLDER: usize = 72;
/// A keeper answers a call at once, whatever its JVM is doing.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// The folders that may serve, the best first.
fn folders() -> impl Iterator<Item = PathBuf> {
    let runtime = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    let parents = runtime.into_iter().chain([std::env::temp_dir(), "/tmp".into()]);
    parents
        .map(|parent| parent.join(format!("tablemill-{}", user())))
        .filter(|folder| folder.is_absolute() && folder.as_os_str().len() <= MAX_FOLDER)
}

fn is_private(folder: &Path) -> bool {
    let metadata = folder.symlink_metadata();
    metadata.is_ok_and(|found| found.is_dir() && found.uid() == user() && found.mode() & 0o077 == 0)
}

fn folder() -> Option<PathBuf> {
    folders().find(|folder| {
        // Whether it was made now or was there already, it is checked.
        let _ = DirBuilder::new().mode(0o700).create(folder);
        is_private(folder)
    })
}

fn prefix(project: &Path) -> String {
    digest::of_bytes(project.as_os_str().as_encoded_bytes())[..12].to_owned()
}

/// The sockets of all keepers, the most recently used first.
pub(super) fn everywhere() -> Vec<PathBuf> {
    let entries = folder().into_iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
    let mut sockets: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    sockets.sort_by_cached_key(|socket| std::cmp::Reverse(socket.metadata().and_then(|m| m.modified()).ok()));
    sockets
}

pub(super) fn of_project(project: &Path) -> impl Iterator<Item = PathBuf> {
    let prefix = prefix(project);
    everywhere().into_iter().filter(move |socket| socket.file_stem().is_some_and(|stem| *stem == *prefix))
}

/// `None` where there is no private folder. The JVM then serves only the run that started it.
pub(super) fn listen(project: &Path) -> Option<(UnixListener, PathBuf)> {
    let path = folder()?.join(format!("{}.{}", prefix(project), std::process::id()));
    let _ = std::fs::remove_file(&path);
    Some((UnixListener::bind(&path).ok()?, path))
}

pub(super) fn mark_used(socket: &Path) {
    use rustix::fs::{AtFlags, CWD, Timestamps, UTIME_NOW, utimensat};
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    let _ =
        utimensat(CWD, socket, &Timestamps { last_access: now, last_modification: now }, AtFlags::empty());
}

/// A connection that carries one JSON message a line. Any failure counts as its end.
pub(super) struct Line(BufReader<UnixStream>);

impl Line {
    pub fn new(stream: UnixStream) -> Self {
        Self(BufReader::new(stream))
    }

    /// Gives a keeper's answer, if it has one. The socket of a keeper that was killed is removed.
    pub fn call(socket: &Path, call: &Call) -> Option<(Self, Notice)> {
        let stream = UnixStream::connect(socket).inspect_err(|error| {
            if error.kind() == ErrorKind::ConnectionRefused {
                let _ = std::fs::remove_file(socket);
            }
        });
        let mut line = Self::new(stream.ok()?);
        line.send(call);
        let answer = line.receive_soon()?;
        Some((line, answer))
    }

    pub fn stream(&self) -> &UnixStream {
        self.0.get_ref()
    }

    pub fn duplicate(&self) -> std::io::Result<Self> {
        self.stream().try_clone().map(Self::new)
    }

    /// That the other end has gone shows at the next `receive`.
    pub fn send(&self, message: &impl Serialize) {
        let _ = serde_json::to_string(message).map(|text| self.stream().write_all((text + "\n").as_bytes()));
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut text = String::new();
        self.0.read_line(&mut text).ok()?;
        serde_json::from_str(&text).ok()
    }

    pub fn receive_soon<T: DeserializeOwned>(&mut self) -> Option<T> {
        let _ = self.stream().set_read_timeout(Some(PATIENCE));
        let message = self.receive();
        let _ = self.stream().set_read_timeout(None);
        message
    }

    /// Whether `receive` would not wait.
    pub fn has_news(&self) -> bool {
        !self.0.buffer().is_empty() || !self.events().is_empty()
    }

    pub fn is_closed(&self) -> bool {
        self.events().contains(PollFlags::HUP)
    }

    fn events(&self) -> PollFlags {
        let mut watched = [PollFd::new(self.stream(), PollFlags::IN)];
        let _ = poll(&mut watched, Some(&Timespec::default()));
        watched[0].revents()
    }
}
