//! Runs each step after those that it needs, within a number of jobs and a budget of memory.
//!
//! A running step may name another that it needs after all. It then gives up its place while it waits,
//! so that one job is enough for any graph. It keeps its process, so while many steps wait, only the steps
//! that they need are started.

use std::any::Any;
use std::collections::{BTreeSet, HashSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tablemill_model::{Graph, Result, locked};

pub(crate) struct Scheduler<'a> {
    graph: &'a Graph,
    /// Steps that are never run, and count as done.
    held: &'a BTreeSet<usize>,
    jobs: usize,
    memory: u64,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    nodes: Vec<Node>,
    ready: VecDeque<usize>,
    active: usize,
    /// Those of the active steps that take only half a job.
    light: BTreeSet<usize>,
    unfinished: usize,
    reserved: u64,
    /// The steps that hold the one shared runtime. Each but the last is waiting for the next.
    exclusive: Vec<usize>,
    /// The steps that wait for another, in the order in which they began to.
    waiting: Vec<usize>,
    /// The first panic. No work is done after it, and [`Scheduler::run`] passes it on.
    panic: Option<Box<dyn Any + Send>>,
}

#[derive(Clone, Default)]
struct Node {
    wanted: bool,
    done: bool,
    /// How many of the steps that it needs are wanted and not done.
    missing: usize,
    awaits: Option<usize>,
    reserved: u64,
    has_started: bool,
    ended: Option<Instant>,
}

impl<'a> Scheduler<'a> {
    pub fn new(graph: &'a Graph, held: &'a BTreeSet<usize>, jobs: usize, memory: u64) -> Self {
        let state = State { nodes: vec![Node::default(); graph.steps().len()], ..State::default() };
        Self { graph, held, jobs, memory, state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Calls `work` once for each of `steps`, and for each step that they need. They must form no cycle.
    pub fn run(&self, steps: impl IntoIterator<Item = usize>, work: &(dyn Fn(usize) + Sync)) {
        std::thread::scope(|scope| {
            let mut state = locked(&self.state);
            self.want(&mut state, steps.into_iter().collect());
            while state.unfinished > 0 {
                if let Some(step) = self.start_next(&mut state) {
                    let thread = std::thread::Builder::new().stack_size(crate::STACK_BYTES);
                    if thread.spawn_scoped(scope, move || self.work_from(step, work)).is_err() {
                        drop(state);
                        self.work_from(step, work);
                        state = locked(&self.state);
                    }
                } else {
                    state = self.wait(state);
                }
            }
        });
        if let Some(panic) = locked(&self.state).panic.take() {
            resume_unwind(panic);
        }
    }

    pub fn is_done(&self, step: usize) -> bool {
        locked(&self.state).nodes[step].done || self.held.contains(&step)
    }

    /// The steps that have been under way at some time since `time`.
    pub fn under_way_since(&self, time: Instant) -> Vec<usize> {
        let nodes = &locked(&self.state).nodes;
        let overlaps = |node: &Node| node.has_started && node.ended.is_none_or(|ended| ended >= time);
        (0..nodes.len()).filter(|step| overlaps(&nodes[*step])).collect()
    }

    /// Lets `step` wait until `other` is done, and schedules `other` if need be. Fails if that is a cycle.
    pub fn wait_for(&self, step: usize, other: usize) -> Result<()> {
        let mut state = locked(&self.state);
        if state.nodes[other].done || self.held.contains(&other) {
            return Ok(());
        }
        if let Some(mut cycle) = self.path(&state, other, step) {
            cycle.rotate_right(1);
            return Err(self.graph.cycle_error(&cycle));
        }
        self.want(&mut state, vec![other]);
        state.nodes[step].awaits = Some(other);
        state.waiting.push(step);
        let mut state = self.stand_aside(state, step, |state| state.nodes[other].done);
        state.nodes[step].awaits = None;
        state.waiting.retain(|waiting| *waiting != step);
        self.changed.notify_all();
        Ok(())
    }

    /// Waits until `bytes` fit in the budget. A step that needs more than all of it runs alone.
    pub fn reserve(&self, step: usize, bytes: u64) {
        let mut state = locked(&self.state);
        state.reserved -= std::mem::take(&mut state.nodes[step].reserved);
        while state.reserved > 0 && state.reserved.saturating_add(bytes) > self.memory {
            state = self.wait(state);
        }
        state.nodes[step].reserved = bytes.min(self.memory);
        state.reserved += state.nodes[step].reserved;
    }

    /// Gives back half of the job of a step that will mostly wait for the disk, and for no other step.
    pub fn lighten(&self, step: usize) {
        locked(&self.state).light.insert(step);
        self.changed.notify_all();
    }

    /// Runs `work` with the one shared runtime, which a waiting step lends only to the steps that it waits for.
    pub fn exclusively<T>(&self, step: usize, work: impl FnOnce() -> T) -> T {
        let is_free = |state: &State| {
            state.exclusive.last().is_none_or(|&holder| self.path(state, holder, step).is_some())
        };
        let mut state = locked(&self.state);
        if !is_free(&state) {
            state = self.stand_aside(state, step, is_free);
        }
        state.exclusive.push(step);
        drop(state);
        let outcome = work();
        locked(&self.state).exclusive.retain(|holder| *holder != step);
        self.changed.notify_all();
        outcome
    }

    /// Gives a job to the next step that may start, if there is one.
    fn start_next(&self, state: &mut State) -> Option<usize> {
        if !self.has_room(state) || state.ready.is_empty() {
            return None;
        }
        let held_back: u64 = state.waiting.iter().map(|step| state.nodes[*step].reserved).sum();
        let mut position = 0;
        if state.waiting.len() >= 2 * self.jobs || held_back > self.memory / 2 {
            let needed = self.needed_first(state);
            position = state.ready.iter().position(|step| needed.contains(step))?;
        }
        let step = state.ready.remove(position)?;
        state.active += 1;
        state.nodes[step].has_started = true;
        Some(step)
    }

    /// The unfinished steps that the latest waiting steps need. Those of earlier ones might all wait in turn.
    /// What is needed may want the shared runtime, so the needs of its holders are among them.
    fn needed_first(&self, state: &State) -> HashSet<usize> {
        let latest = state.waiting.iter().rev().take(self.jobs);
        let mut pending: Vec<usize> = latest.chain(&state.exclusive).copied().collect();
        let mut needed = HashSet::new();
        while let Some(step) = pending.pop() {
            for &next in self.graph.upstream(step).iter().chain(&state.nodes[step].awaits) {
                if !state.nodes[next].done && !self.held.contains(&next) && needed.insert(next) {
                    pending.push(next);
                }
            }
        }
        needed
    }

    /// Whether a whole job is free.
    fn has_room(&self, state: &State) -> bool {
        state.active - state.light.len() / 2 < self.jobs
    }

    fn wait<'s>(&self, state: MutexGuard<'s, State>) -> MutexGuard<'s, State> {
        self.changed.wait(state).unwrap_or_else(PoisonError::into_inner)
    }

    /// Frees the step's job and memory until `ready` holds and a job is free again.
    fn stand_aside<'s>(
        &self,
        mut state: MutexGuard<'s, State>,
        step: usize,
        ready: impl Fn(&State) -> bool,
    ) -> MutexGuard<'s, State> {
        state.active -= 1;
        state.reserved -= state.nodes[step].reserved;
        self.changed.notify_all();
        while !(ready(&state) && self.has_room(&state)) {
            state = self.wait(state);
        }
        state.active += 1;
        state.reserved += state.nodes[step].reserved;
        state
    }

    fn want(&self, state: &mut State, mut pending: Vec<usize>) {
        let mut added = Vec::new();
        while let Some(step) = pending.pop() {
            if !self.held.contains(&step) && !std::mem::replace(&mut state.nodes[step].wanted, true) {
                pending.extend(self.graph.upstream(step));
                added.push(step);
            }
        }
        added.sort_unstable();
        state.unfinished += added.len();
        for step in added {
            let is_missing = |other: &&usize| state.nodes[**other].wanted && !state.nodes[**other].done;
            state.nodes[step].missing = self.graph.upstream(step).iter().filter(is_missing).count();
            if state.nodes[step].missing == 0 {
                state.ready.push_back(step);
            }
        }
    }

    /// Runs `step`, then whichever is ready, so that a run of quick steps needs few threads.
    fn work_from(&self, mut step: usize, work: &(dyn Fn(usize) + Sync)) {
        loop {
            let has_panicked = locked(&self.state).panic.is_some();
            let outcome = if has_panicked { Ok(()) } else { catch_unwind(AssertUnwindSafe(|| work(step))) };
            let mut state = locked(&self.state);
            if let Err(panic) = outcome {
                state.panic.get_or_insert(panic);
            }
            state.nodes[step].done = true;
            state.nodes[step].ended = Some(Instant::now());
            state.unfinished -= 1;
            state.reserved -= std::mem::take(&mut state.nodes[step].reserved);
            state.exclusive.retain(|holder| *holder != step);
            for &next in self.graph.downstream(step) {
                if state.nodes[next].wanted {
                    state.nodes[next].missing -= 1;
                    if state.nodes[next].missing == 0 {
                        state.ready.push_back(next);
                    }
                }
            }
            state.active -= 1;
            state.light.remove(&step);
            self.changed.notify_all();
            let Some(next) = self.start_next(&mut state) else { return };
            step = next;
        }
    }

    /// The unfinished steps through which `from` waits for `to`, both included.
    fn path(&self, state: &State, from: usize, to: usize) -> Option<Vec<usize>> {
        let mut reached_from = std::collections::HashMap::from([(from, from)]);
        let mut pending = vec![from];
        while let Some(step) = pending.pop() {
            if step == to {
                let back =
                    std::iter::successors(Some(to), |step| (*step != from).then(|| reached_from[step]));
                return Some(back.collect::<Vec<_>>().into_iter().rev().collect());
            }
            for &next in self.graph.upstream(step).iter().chain(&state.nodes[step].awaits) {
                if !state.nodes[next].done && !self.held.contains(&next) && !reached_from.contains_key(&next)
                {
                    reached_from.insert(next, step);
                    pending.push(next);
                }
            }
        }
        None
    }
}

#[cfg(test)]
#[path = "scheduler_tests.rs"]
mod tests;
