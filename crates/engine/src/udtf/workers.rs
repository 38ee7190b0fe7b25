//! The workers of one call. All are told of all its chunks, and each takes the next that is unclaimed.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};

use tablemill_model::limit::PULSE;
use tablemill_model::{Error, Limit, Result, Runtime};
use tablemill_udtf::Job;

use crate::context::Context;
use crate::observed::Evidence;
use crate::worker::Request;

/// How many workers all calls have beyond their first, so that steps which run at once share the cores.
static EXTRA: AtomicUsize = AtomicUsize::new(0);

type Print<'a> = &'a mut dyn FnMut(&str);
type Ask<'a> = Box<dyn FnOnce(&Request, &Limit, Print) -> Result<(u64, Evidence)> + Send + 'a>;

pub(super) struct Crew<'a> {
    context: &'a Context<'a>,
    workers: Vec<Ask<'a>>,
    extra: usize,
}

impl<'a> Crew<'a> {
    pub fn new(context: &'a Context<'a>, workers: usize) -> Result<Self> {
        let mut crew = Self { context, workers: Vec::new(), extra: 0 };
        (0..workers).try_for_each(|_| crew.hire())?;
        Ok(crew)
    }

    /// Takes on workers for the cores that are free, up to `most` in all.
    pub fn grow(&mut self, most: u64) -> Result<()> {
        let jobs = self.context.jobs;
        let one_more = |extra: usize| (extra + 1 < jobs).then_some(extra + 1);
        while (self.workers.len() as u64) < most
            && EXTRA.try_update(Ordering::SeqCst, Ordering::SeqCst, one_more).is_ok()
        {
            self.extra += 1;
            self.hire()?;
        }
        Ok(())
    }

    fn hire(&mut self) -> Result<()> {
        let context = self.context;
        let mut worker = context.workers.take(context, Runtime::Python)?;
        self.workers.push(Box::new(move |request, limit, print| {
            worker.observe(context);
            Ok((worker.ask(request, limit, print)?, worker.evidence()?))
        }));
        Ok(())
    }

    /// Gives the number of rows that came out, and the evidence of what each worker read. The first failure, or
    /// `limit`, stops all workers.
    pub fn run(
        mut self,
        job: &Job,
        limit: &Limit,
        print: &(dyn Fn(&str) + Sync),
    ) -> Result<(u64, Vec<Evidence>)> {
        self.workers.truncate(job.chunks.len());
        let arguments = &serde_json::json!({ "job": job, "store": self.context.workspace.config.store.path });
        let halt = &Limit::default();
        std::thread::scope(|scope| {
            let (sender, receiver) = channel();
            let count = self.workers.len();
            for ask in self.workers.drain(..) {
                let sender = sender.clone();
                scope.spawn(move || {
                    let request =
                        Request::Call { module: "tablemill._udtf.handler", function: "work", arguments };
                    sender.send(ask(&request, halt, &mut |text| print(text))).is_ok()
                });
            }
            drop(sender);
            let next = |_| loop {
                match receiver.recv_timeout(PULSE) {
                    Ok(outcome) => return outcome,
                    Err(RecvTimeoutError::Timeout) => limit.check()?,
                    Err(RecvTimeoutError::Disconnected) => {
                        return Err(Error::internal("a worker's thread ended"));
                    }
                }
            };
            let outcomes: Result<(Vec<u64>, Vec<Evidence>)> = (0..count).map(next).collect();
            halt.cancel();
            outcomes.map(|(rows, evidence)| (rows.iter().sum(), evidence))
        })
    }
}

impl Drop for Crew<'_> {
    fn drop(&mut self) {
        EXTRA.fetch_sub(self.extra, Ordering::SeqCst);
    }
}
