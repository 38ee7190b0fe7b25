use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use tablemill_model::{At, Body, Form, Input, Location, Query, Step, TableName};

use super::*;

/// Step `n` is called `t.n`, and reads the steps in `edges[n]`.
fn graph(edges: &[Vec<usize>]) -> Graph {
    let name = |index: usize| TableName::new(format!("t.{index:03}"));
    let step = |(index, upstream): (usize, &Vec<usize>)| {
        let mut step = Step::new(name(index), Body::Query(Query::default()), Location::default());
        let input = |&other: &usize| Input {
            alias: None,
            table: name(other),
            at: At::CURRENT,
            form: Form::Sql,
            location: Location::default(),
        };
        step.inputs = upstream.iter().map(input).collect();
        step
    };
    Graph::new(edges.iter().enumerate().map(step).collect(), Vec::new())
}

#[test]
fn every_step_runs_once_after_all_that_it_needs_within_the_limits() {
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let count = random.usize(1..25);
        let earlier = |random: &mut fastrand::Rng| -> Vec<Vec<usize>> {
            (0..count).map(|step| (0..step).filter(|_| random.u8(..8) == 0).collect()).collect()
        };
        let (declared, late) = (earlier(&mut random), earlier(&mut random));
        let (graph, held, jobs) = (graph(&declared), BTreeSet::new(), random.usize(1..4));
        let scheduler = Scheduler::new(&graph, &held, jobs, 100);
        let done: Vec<_> = (0..count).map(|_| AtomicBool::new(false)).collect();
        let (running, memory, sharing) = (AtomicUsize::new(0), AtomicUsize::new(0), AtomicUsize::new(0));
        let busy = |counter: &AtomicUsize, amount: usize, most: usize| {
            assert!(counter.fetch_add(amount, SeqCst) + amount <= most, "seed {seed}");
            std::thread::yield_now();
            counter.fetch_sub(amount, SeqCst);
        };
        let asked: Vec<_> = (0..count).filter(|_| random.bool()).collect();
        scheduler.run(asked.clone(), &|step| {
            let read_late = || late[step].iter().for_each(|&other| scheduler.wait_for(step, other).unwrap());
            match step % 3 {
                0 => scheduler
                    .exclusively(step, || (busy(&sharing, 1, 1), read_late(), busy(&sharing, 1, 1)).2),
                _ => read_late(),
            }
            scheduler.reserve(step, 60);
            busy(&memory, 60, 100);
            busy(&running, 1, jobs);
            assert!(
                declared[step].iter().chain(&late[step]).all(|&other| done[other].load(SeqCst)),
                "seed {seed}"
            );
            assert!(!done[step].swap(true, SeqCst), "seed {seed}");
        });
        assert!(asked.iter().all(|&step| done[step].load(SeqCst)), "seed {seed}");
    }
}

#[test]
fn a_late_cycle_is_an_error_and_not_a_deadlock() {
    let (graph, held) = (graph(&[vec![], vec![0], vec![1]]), BTreeSet::new());
    let scheduler = Scheduler::new(&graph, &held, 1, 0);
    let errors = Mutex::new(Vec::new());
    scheduler.run([0], &|step| {
        locked(&errors).extend(scheduler.wait_for(step, 2).err().map(|error| error.to_string()))
    });
    assert_eq!(*locked(&errors), ["these tables form a cycle: t.000 -> t.002 -> t.001 -> t.000"]);
}

#[test]
fn few_steps_wait_at_a_time_however_many_read_late() {
    // Each of the first hundred steps reads one of the next hundred, and all of those read the last.
    let (graph, held) = (graph(&vec![Vec::new(); 201]), BTreeSet::new());
    for jobs in 1..4 {
        let scheduler = Scheduler::new(&graph, &held, jobs, 100);
        let (under_way, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
        scheduler.run(0..200, &|step| {
            most.fetch_max(under_way.fetch_add(1, SeqCst) + 1, SeqCst);
            if step < 200 {
                scheduler.wait_for(step, (step + 100).min(200)).unwrap();
            }
            under_way.fetch_sub(1, SeqCst);
        });
        assert!(most.load(SeqCst) <= 8 * jobs, "{most:?} with {jobs} jobs");
    }
}

#[test]
fn a_panic_ends_the_run_and_no_reader_is_built_after_it() {
    let (graph, held) = (graph(&[vec![], vec![0], vec![]]), BTreeSet::new());
    let scheduler = Scheduler::new(&graph, &held, 2, 0);
    let reader_ran = AtomicBool::new(false);
    let outcome = crate::guarded(|| {
        scheduler.run(0..3, &|step| match step {
            0 => assert_eq!(step, 9, "the reporter broke"),
            1 => reader_ran.store(true, SeqCst),
            _ => scheduler.wait_for(step, 1).unwrap(),
        });
        Ok(())
    });
    assert!(outcome.unwrap_err().message.contains("the reporter broke"));
    assert!(!reader_ran.load(SeqCst));
}
