//! The one thread that runs steps: first for requests, in order, and then for triggers.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::Serialize;
use tablemill_engine::connect::mask;
use tablemill_engine::{
    Circumstances, Failing, Round, RunOptions, RunReport, RunStatus, Triggers, Warm, Workspace, guarded,
};
use tablemill_model::{Error, Limit, Result, locked};
use tablemill_store::{MAIN, Store};

use crate::Service;
use crate::requests::{Journal, Request, Wanted};
use crate::watch::Watch;

/// How often to look for commits by other processes, which is one row of the catalog.
const GLANCE: Duration = Duration::from_millis(100);
/// How soon to look again at a file that is being written.
const PATIENCE: Duration = Duration::from_millis(500);
const POLLS: std::ops::RangeInclusive<Duration> = Duration::from_secs(5)..=Duration::from_secs(60);
/// Polling takes one part in so many of the time, within `POLLS`.
const POLL_SHARE: u32 = 250;
const MAX_QUEUED: usize = 1000;
const MAX_UNSTARTED: usize = 100;

#[derive(Default)]
pub struct Runner {
    state: Arc<(Mutex<State>, Condvar)>,
    journal: Option<Journal>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Request>,
    current: Option<(String, Limit)>,
    /// The latest requests that ended before their run began, and so are not in the store.
    unstarted: VecDeque<(String, RunReport)>,
    problems: Vec<Error>,
    failing: Vec<Failing>,
    rounds: u64,
    is_woken: bool,
    is_stopped: bool,
}

#[derive(Serialize)]
pub struct Activity {
    /// The run that is under way, or that will be if the present round finds work.
    pub running: Option<String>,
    pub queued: Vec<String>,
    pub failing: Vec<Failing>,
    pub problems: Vec<Error>,
    /// How often the project has been looked at.
    pub rounds: u64,
}

/// What triggers are answered from.
pub struct Watched {
    watch: Watch,
    store: Store,
    triggers: Triggers,
    poll: Option<Duration>,
    next_poll: Instant,
    /// When the last round asked for another.
    next: Option<Instant>,
    /// The commit that the last round saw.
    head: Option<String>,
    /// The commit that listeners were last told of.
    told: Option<String>,
    is_waiting: bool,
}

impl Runner {
    /// With the requests that an earlier server left.
    pub fn resuming(workspace: &Workspace) -> Result<Self> {
        let (journal, requests) = Journal::open(workspace)?;
        let state = State { queue: requests.into(), ..State::default() };
        Ok(Self { state: Arc::new((Mutex::new(state), Condvar::new())), journal: Some(journal) })
    }

    pub fn watch(&self, workspace: Workspace, poll: Option<Duration>) -> Result<Watched> {
        let state = self.state.clone();
        let wake = move || {
            locked(&state.0).is_woken = true;
            state.1.notify_one();
        };
        let mut watch = Watch::new(&workspace.config.root, workspace.store.root(), wake)?;
        watch.cover(&Default::default())?;
        let head = workspace.snapshot(None)?.commit;
        Ok(Watched {
            watch,
            store: workspace.store,
            triggers: Triggers::default(),
            poll,
            next_poll: Instant::now(),
            next: None,
            told: head.clone(),
            head,
            is_waiting: false,
        })
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut locked(&self.state.0));
        self.state.1.notify_one();
        outcome
    }

    /// Queues a run. Gives its id, and where its report will arrive.
    pub fn request(&self, wanted: Wanted) -> Result<(String, Receiver<RunReport>)> {
        if self.change(|state| state.queue.len()) >= MAX_QUEUED {
            return Err(Error::usage(format!("{MAX_QUEUED} runs are waiting already")));
        }
        let (mut request, (waiter, report)) = (Request::new(wanted)?, channel());
        self.journal.iter().try_for_each(|journal| journal.add(&request))?;
        let run = request.run.clone();
        request.waiter = Some(waiter);
        self.change(|state| state.queue.push_back(request));
        Ok((run, report))
    }

    /// Gives whether the run was waiting or under way.
    pub fn cancel(&self, run: &str) -> bool {
        let (waiting, is_current) = self.change(|state| {
            let current = state.current.as_ref().filter(|(current, _)| current == run);
            let is_current = current.inspect(|(_, limit)| limit.cancel()).is_some();
            let position = state.queue.iter().position(|request| request.run == run);
            (position.and_then(|position| state.queue.remove(position)), is_current)
        });
        let report = RunReport { status: RunStatus::Interrupted, ..RunReport::default() };
        waiting.map(|request| self.conclude(request, report)).is_some() || is_current
    }

    pub fn stop(&self) {
        self.change(|state| {
            state.is_stopped = true;
            state.queue.clear();
            state.current.iter().for_each(|(_, limit)| limit.cancel());
        });
    }

    pub fn activity(&self) -> Activity {
        let state = locked(&self.state.0);
        Activity {
            running: state.current.as_ref().map(|(run, _)| run.clone()),
            queued: state.queue.iter().map(|request| request.run.clone()).collect(),
            failing: state.failing.clone(),
            problems: state.problems.clone(),
            rounds: state.rounds,
        }
    }

    pub fn unstarted(&self, run: &str) -> Option<RunReport> {
        locked(&self.state.0).unstarted.iter().find(|(id, _)| id == run).map(|(_, report)| report.clone())
    }

    fn conclude(&self, request: Request, report: RunReport) {
        let is_stopped = self.change(|state| {
            if report.run.is_none() {
                state.unstarted.truncate(MAX_UNSTARTED - 1);
                state.unstarted.push_front((request.run.clone(), report.clone()));
            }
            state.current.take_if(|(run, _)| *run == request.run);
            state.is_stopped
        });
        // What a shutdown interrupts is left for the next server.
        self.journal.iter().filter(|_| !is_stopped).for_each(|journal| journal.remove(&request.run));
        if let Some(waiter) = request.waiter {
            let _ = waiter.send(report);
        }
    }

    /// Works until [`Runner::stop`].
    pub(crate) fn work(&self, service: &Service, mut watched: Option<Watched>) -> Result<()> {
        let warm = Warm::new()?;
        // Requests and triggers take turns, so that neither can starve the other.
        let mut was_request = false;
        loop {
            let wait = watched.as_mut().map_or(GLANCE, |watched| watched.wait(service));
            if wait == GLANCE {
                warm.restock(&service.site.host);
            }
            let mut state = locked(&self.state.0);
            if state.is_stopped {
                return Ok(());
            }
            let request = if was_request && wait.is_zero() { None } else { state.queue.pop_front() };
            if request.is_none() && !wait.is_zero() {
                if !std::mem::take(&mut state.is_woken) {
                    drop(self.state.1.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner));
                }
                continue;
            }
            let run =
                request.as_ref().map_or_else(|| crate::random_text(8), |request| Ok(request.run.clone()))?;
            let limit = Limit::default();
            state.current = Some((run.clone(), limit.clone()));
            drop(state);
            service.events.announce(&run);
            was_request = request.is_some();
            let open = || Ok(service.site.open(&limit, service.events.clone())?.with(&warm));
            if let Some(request) = request {
                let options = RunOptions { id: Some(run), ..request.wanted.options() };
                let report = guarded(|| Ok(open()?.run(&options))).unwrap_or_else(RunReport::of_error);
                service.events.finished(&report);
                self.conclude(request, report);
            } else if let Some(watched) = &mut watched {
                let problems = watched.round(service, run, open);
                let is_news = self.change(|state| {
                    (state.current, state.failing, state.rounds) =
                        (None, watched.triggers.failing(), state.rounds + 1);
                    !limit.is_cancelled()
                        && std::mem::replace(&mut state.problems, problems.clone()) != problems
                });
                if is_news {
                    service.events.problems(&problems);
                }
            }
        }
    }
}

impl Watched {
    /// How long until a round is called for, or until the next glance.
    fn wait(&mut self, service: &Service) -> Duration {
        // A catalog that cannot be read fails the next poll, which says why.
        let main =
            self.store.branches().ok().and_then(|all| all.into_iter().find(|branch| branch.name == MAIN));
        let head = main.map_or_else(|| self.head.clone(), |main| main.commit);
        if head != self.told {
            service.events.send(|| serde_json::json!({ "type": "commit", "commit": head }));
            self.told.clone_from(&head);
        }
        if head != self.head {
            return Duration::ZERO;
        }
        let due = [self.watch.due(), self.next].into_iter().flatten().fold(self.next_poll, Instant::min);
        due.saturating_duration_since(Instant::now()).min(GLANCE)
    }

    /// Gives what is wrong with the project.
    fn round(&mut self, service: &Service, run: String, open: impl Fn() -> Result<Workspace>) -> Vec<Error> {
        let started = Instant::now();
        let polls = started >= self.next_poll;
        if self.watch.due().is_some_and(|due| due <= started) {
            service.events.send(|| serde_json::json!({ "type": "files_changed" }));
        }
        let circumstances =
            Circumstances { run, polls, unsettled: self.watch.begin(polls || self.is_waiting) };
        let outcome = guarded(|| self.triggers.round(&open()?, circumstances));
        let is_whole = outcome.is_ok();
        let mut round = outcome.unwrap_or_else(|error| Round {
            problems: mask::error(error).into_list(),
            head: self.told.clone(),
            ..Round::default()
        });
        round.report.iter().for_each(|report| service.events.finished(report));
        if polls {
            let cost = if round.report.is_none() { started.elapsed() } else { Duration::ZERO };
            let fair = (cost * POLL_SHARE).clamp(*POLLS.start(), *POLLS.end());
            self.next_poll = Instant::now() + self.poll.unwrap_or(fair);
        }
        let mut soon = round.is_waiting.then(|| Instant::now() + PATIENCE);
        match if is_whole { self.watch.cover(&round.paths) } else { Ok(false) } {
            // Something may have changed there before it was watched.
            Ok(true) => soon = Some(started),
            Ok(false) => {}
            Err(error) => round.problems.push(error.hint("changes there are found by polling")),
        }
        (self.head, self.is_waiting) = (round.head, round.is_waiting);
        self.next = round.next.into_iter().chain(soon).min();
        round.problems
    }
}
