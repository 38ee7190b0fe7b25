//! Stands in for the monitor on systems that do not tell which files are opened.

use std::sync::Arc;

use super::scope::Scope;
use super::tracker::Opened;

pub(super) struct Monitor;

impl Monitor {
    pub fn start(_: Scope) -> std::io::Result<Arc<Self>> {
        Ok(Arc::new(Self))
    }

    pub fn open(&self, _: u64) {}

    pub fn close(&self, _: u64) -> Opened {
        Opened::default()
    }
}
