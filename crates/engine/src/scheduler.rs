//! Runs each step after those that it needs, within a number of jobs and a budget of memory.
//!
//! A running step may name another that it needs after all. It then gives up its place while it waits,
//! so that one job is enough for any graph.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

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
}

#[derive(Clone, Default)]
struct Node {
    wanted: bool,
    done: bool,
    /// How many of the steps that it needs are wanted and not done.
    missing: usize,
    awaits: Option<usize>,
    reserved: u64,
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
                if self.has_room(&state)
                    && let Some(step) = state.ready.pop_front()
                {
                    state.active += 1;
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
        self.stand_aside(state, step, |state| state.nodes[other].done).nodes[step].awaits = None;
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
            work(step);
            let mut state = locked(&self.state);
            state.nodes[step].done = true;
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
            let has_room = self.has_room(&state);
            let Some(next) = state.ready.pop_front_if(|_| has_room) else { return };
            state.active += 1;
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
