//! One worker process, with everything that it starts.

use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};
use tablemill_connect::mask;
use tablemill_model::limit::PULSE;
use tablemill_model::{Error, Limit, Result};
use tempfile::TempDir;

use crate::observed::{Journal, is_secret};

/// Moves the message pipes to descriptors 3 and 4, and joins the two output streams.
const REDIRECT: &str = r#"exec "$@" 3<&0 4>&1 1>&2 </dev/null"#;
/// Kills the worker's process group and removes its folder when our end of its input closes, however we die.
const GUARD: &str = r#"read _; kill -9 "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }"#;
/// Names a folder for a worker's temporary files. It is killed, and so cannot remove them itself.
pub(super) const TEMP: &str = "TABLEMILL_TEMP";
/// A longer line of output is shown in pieces.
const MAX_LINE: usize = 1 << 16;

/// What a JVM says as Spark starts, which no setting turns off.
const NOISE: [&str; 4] = [
    "WARNING: Using incubator modules",
    "Picked up JAVA_TOOL_OPTIONS",
    "Setting default log level to",
    "To adjust logging level use",
];

pub(crate) struct Process {
    guard: Child,
    worker: Child,
    requests: ChildStdin,
    replies: ChildStdout,
    output: ChildStderr,
    unfinished_line: Vec<u8>,
    temporary: TempDir,
    pub journal: Arc<Journal>,
}

impl Process {
    /// Starts the program of `command`, with its arguments, environment and folder.
    pub fn start(command: &Command) -> Result<Self> {
        // R does not start if its temporary folder has a space in its path.
        let parent = Some(std::env::temp_dir()).filter(|folder| !folder.to_string_lossy().contains(' '));
        let temporary = tempfile::Builder::new()
            .prefix("tablemill-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in(parent.unwrap_or_else(|| "/tmp".into()))?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", REDIRECT, "sh"]).arg(command.get_program()).args(command.get_args());
        shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.env(TEMP, temporary.path());
        // A step gets a secret by asking for it.
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_secret(&name.to_string_lossy())) {
            shell.env_remove(name);
        }
        let journal = Arc::new(Journal::create(temporary.path())?);
        command.get_current_dir().map(|folder| shell.current_dir(folder));
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Until it has a guard it has no work either, and ends when its input does.
        let mut worker = shell.process_group(0).spawn()?;
        let guard = Command::new("/bin/sh")
            .args(["-c", GUARD, "sh", &worker.id().to_string()])
            .arg(temporary.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let (Some(requests), Some(replies), Some(output)) =
            (worker.stdin.take(), worker.stdout.take(), worker.stderr.take())
        else {
            return Err(Error::internal("a worker has no pipes"));
        };
        for pipe in [requests.as_fd(), replies.as_fd(), output.as_fd()] {
            rustix::io::ioctl_fionbio(pipe, true).map_err(std::io::Error::from)?;
        }
        Ok(Self { guard, worker, requests, replies, output, unfinished_line: Vec::new(), temporary, journal })
    }

    pub fn temporary_folder(&self) -> &Path {
        self.temporary.path()
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.worker.try_wait(), Ok(None))
    }

    /// Sends one line and gives the line that answers it, passing on what is printed meanwhile.
    /// After an error the process is of no more use.
    pub fn exchange(
        &mut self,
        mut request: &[u8],
        limit: &Limit,
        print: &mut dyn FnMut(&str),
    ) -> Result<Vec<u8>> {
        let mut reply = Vec::new();
        let outcome = loop {
            // A pipe that is full, or whose reader has died, takes nothing; the reasons show below.
            request = &request[self.requests.write(request).unwrap_or(0)..];
            let closed = self.replies.read_to_end(&mut reply).is_ok();
            // After the reply, so that all that was printed before it is in the pipe.
            self.pass_output(print);
            if reply.ends_with(b"\n") {
                break Ok(reply);
            }
            if let Some(status) = self.worker.try_wait()? {
                self.pass_output(print);
                break Err(death(status));
            }
            if let Err(error) = limit.check() {
                break Err(error);
            }
            let mut pipes =
                vec![PollFd::new(&self.replies, PollFlags::IN), PollFd::new(&self.output, PollFlags::IN)];
            pipes.extend((!request.is_empty()).then(|| PollFd::new(&self.requests, PollFlags::OUT)));
            if closed {
                std::thread::sleep(PULSE / 8);
            } else {
                // An interrupted wait is just a short one.
                let _ = poll(&mut pipes, Some(&Timespec { tv_sec: 0, tv_nsec: PULSE.as_nanos() as _ }));
            }
        };
        if !self.unfinished_line.is_empty() {
            print(&String::from_utf8_lossy(&std::mem::take(&mut self.unfinished_line)));
        }
        outcome
    }

    pub fn wait_for_output_or(&self, other: BorrowedFd) {
        let mut watched = [PollFd::new(&self.output, PollFlags::IN), PollFd::new(&other, PollFlags::IN)];
        let _ = poll(&mut watched, Some(&Timespec { tv_sec: 1, tv_nsec: 0 }));
    }

    pub fn pass_output(&mut self, print: &mut dyn FnMut(&str)) {
        // Bounded, so that endless printing cannot keep the limit from being checked. It ends in `WouldBlock`.
        let _ = (&mut self.output).take(MAX_LINE as u64).read_to_end(&mut self.unfinished_line);
        let complete = match self.unfinished_line.iter().rposition(|byte| *byte == b'\n') {
            Some(last) => last + 1,
            // Each piece is masked on its own, so no secret may lie across the cut.
            None if self.unfinished_line.len() >= MAX_LINE => mask::safe_cut(&self.unfinished_line),
            None => return,
        };
        for line in String::from_utf8_lossy(&self.unfinished_line[..complete])
            .lines()
            .filter(|line| !NOISE.iter().any(|start| line.starts_with(start)))
        {
            // A progress bar redraws its line; the last state is the one to keep.
            print(line.rsplit('\r').find(|state| !state.is_empty()).unwrap_or_default());
        }
        self.unfinished_line.drain(..complete);
    }
}

fn death(status: ExitStatus) -> Error {
    let (how, hint) = match (status.signal(), status.code()) {
        (Some(9), _) => (
            "was killed by signal 9 (SIGKILL)".to_owned(),
            "it may have run out of memory; take large inputs lazily, or in batches",
        ),
        (Some(signal), _) => {
            (format!("crashed with signal {signal}"), "a native library probably failed; its output is above")
        }
        (None, code) => (
            format!("exited with code {}", code.unwrap_or_default()),
            "raise an error in place of ending the process",
        ),
    };
    Error::step(format!("the worker process {how}")).hint(hint)
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.worker), Signal::KILL);
        let _ = (self.guard.kill(), self.worker.kill(), self.worker.wait(), self.guard.wait());
    }
}
