//! Runs network requests from ordinary threads, until they end or a limit is reached.

use tablemill_model::limit::PULSE;
use tablemill_model::{Error, Limit, Result};
use tokio::runtime::{Builder, Runtime};

use crate::failure::outside;

pub(crate) struct Network {
    runtime: Runtime,
    limit: Limit,
}

impl Network {
    pub fn new(limit: &Limit) -> Result<Self> {
        #[expect(
            deprecated,
            reason = "the other provider, which has post-quantum key exchange, is a large C build"
        )]
        let provider = rustls::crypto::ring::default_provider();
        // It fails only if a provider has been chosen already.
        let _ = provider.install_default();
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(4);
        Ok(Self {
            runtime: Builder::new_multi_thread().worker_threads(threads).enable_all().build()?,
            limit: limit.clone(),
        })
    }

    /// Waits for `work`, and gives whatever it gave.
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.runtime.block_on(async {
            let mut work = std::pin::pin!(work);
            loop {
                self.limit.check()?;
                if let Ok(outcome) = tokio::time::timeout(PULSE, &mut work).await {
                    return Ok::<_, Error>(outcome);
                }
            }
        })
    }

    pub fn run<T, E: std::error::Error>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T> {
        self.wait(work)?.map_err(outside)
    }
}
