//! When running work must stop: on Ctrl-C, or at a step's timeout.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// How often code that waits looks at its limit.
pub const PULSE: Duration = Duration::from_millis(40);

/// Clones share one cancellation and one timeout.
#[derive(Clone, Debug, Default)]
pub struct Limit {
    cancelled: Arc<AtomicBool>,
    timeout: Option<Arc<Timeout>>,
}

#[derive(Debug)]
struct Timeout {
    start: Mutex<Instant>,
    length: Duration,
}

impl Limit {
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::SeqCst);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::SeqCst)
    }

    /// A limit that is also reached `timeout` from now.
    pub fn within(&self, timeout: Option<Duration>) -> Self {
        let timeout = timeout.map(|length| Arc::new(Timeout { start: Mutex::new(Instant::now()), length }));
        Self { cancelled: self.cancelled.clone(), timeout }
    }

    /// Leaves out of the timeout a time that was spent waiting for others.
    pub fn excuse(&mut self, waited: Duration) {
        if let Some(timeout) = &self.timeout {
            *locked(&timeout.start) += waited;
        }
    }

    /// Fails once the limit is reached.
    pub fn check(&self) -> Result<()> {
        match &self.timeout {
            _ if self.is_cancelled() => Err(Error::interrupted()),
            Some(timeout) if locked(&timeout.start).elapsed() > timeout.length => {
                Err(Error::step(format!("timed out after {} s", timeout.length.as_secs_f64()))
                    .hint("raise the step's `timeout`, or make it faster"))
            }
            _ => Ok(()),
        }
    }

    pub fn sleep(&self, time: Duration) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < time {
            self.check()?;
            std::thread::sleep(PULSE.min(time));
        }
        Ok(())
    }
}

/// Locks a mutex whose data stays sound if another thread panicked while holding it.
pub fn locked<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
