//! Steps in the order that they depend on each other, and what is wrong with that order.

use std::collections::{BTreeSet, HashMap};

use crate::text::{did_you_mean, joined};
use crate::{Check, Error, Step, TableName};

/// Something that keeps part of a project from running.
#[derive(Clone, Debug)]
pub struct Problem {
    pub error: Error,
    /// The tables that cannot be built because of it. Empty for a file too broken to name its tables.
    pub tables: Vec<TableName>,
}

/// Steps are known by their position, which follows their names.
#[derive(Debug, Default)]
pub struct Graph {
    steps: Vec<Step>,
    producers: HashMap<TableName, usize>,
    upstream: Vec<Vec<usize>>,
    downstream: Vec<Vec<usize>>,
    problems: Vec<Problem>,
}

impl Graph {
    /// Links the steps. Unknown inputs, cycles and tables with two steps join the given problems.
    pub fn new(mut steps: Vec<Step>, problems: Vec<Problem>) -> Self {
        steps.sort_by(|a, b| (a.name(), &a.origin).cmp(&(b.name(), &b.origin)));
        let unlinked = vec![Vec::new(); steps.len()];
        let mut graph =
            Self { steps, problems, upstream: unlinked.clone(), downstream: unlinked, ..Self::default() };
        graph.assign_producers();
        graph.link();
        if !graph.cycles().is_empty() {
            graph.defer_checks();
            graph.report_cycles();
        }
        graph.link_increments();
        graph
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    pub fn producer(&self, table: &TableName) -> Option<usize> {
        self.producers.get(table).copied()
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableName> + Clone {
        self.steps.iter().flat_map(|step| &step.outputs).map(|output| &output.table)
    }

    pub fn upstream(&self, step: usize) -> &[usize] {
        &self.upstream[step]
    }

    pub fn downstream(&self, step: usize) -> &[usize] {
        &self.downstream[step]
    }

    /// The errors that keep `table` from being built.
    pub fn problems_of<'a>(&'a self, table: &'a TableName) -> impl Iterator<Item = &'a Error> {
        self.problems.iter().filter(|problem| problem.tables.contains(table)).map(|problem| &problem.error)
    }

    /// The errors of files whose tables are unknown: any of them may hold a table that seems missing.
    pub fn unattributed_problems(&self) -> impl Iterator<Item = &Error> {
        self.problems.iter().filter(|problem| problem.tables.is_empty()).map(|problem| &problem.error)
    }

    pub fn unknown_table(&self, table: &TableName) -> Error {
        let suggestion = did_you_mean(table.as_str(), self.tables());
        let hint =
            suggestion.unwrap_or_else(|| "a table comes from a file in `tables/` or from `[sources]`".into());
        Error::project(format!("unknown table `{table}`")).hint(hint)
    }

    /// Every step, each after those that it needs. The steps of a cycle come in any order.
    pub fn order(&self) -> Vec<usize> {
        self.order_from(0..self.steps.len(), |step| self.upstream[step].clone())
    }

    /// The steps that `roots` reach by `edges`, each after those that it leads to.
    pub fn order_from(
        &self,
        roots: impl Iterator<Item = usize>,
        edges: impl Fn(usize) -> Vec<usize>,
    ) -> Vec<usize> {
        let mut order = Vec::new();
        self.walk(roots, edges, |step| order.push(step), |_| {});
        order
    }

    /// For a step that replaces its table: the steps downstream that accumulate its rows, and those in between,
    /// each after those that it needs.
    pub fn takers(&self, step: usize) -> Vec<usize> {
        let readers = |at: usize| {
            let passes_on = !self.steps[at].accumulates();
            let reads = |reader: &usize| {
                passes_on
                    && self.steps[*reader].inputs.iter().any(|input| self.steps[at].produces(&input.table))
            };
            self.downstream[at].iter().copied().filter(reads).collect::<Vec<_>>()
        };
        let mut takers = Vec::new();
        for at in self.order_from([step].into_iter(), readers) {
            if at != step
                && (self.steps[at].accumulates() || readers(at).iter().any(|reader| takers.contains(reader)))
            {
                takers.push(at);
            }
        }
        takers.reverse();
        takers
    }

    /// Nothing tells a step that appends whether an increment is new, or one that it has had, so that is refused.
    fn link_increments(&mut self) {
        for index in 0..self.steps.len() {
            let takers = if self.steps[index].holds_increment() { self.takers(index) } else { Vec::new() };
            self.steps[index].feeds_accumulation = !takers.is_empty();
            let step = &self.steps[index];
            let Some(taker) = takers.iter().map(|&at| &self.steps[at]).find(|taker| taker.appends_new_rows())
            else {
                continue;
            };
            let (table, taker) = (step.name(), taker.name());
            let error = Error::project(format!("`{table}` holds only its latest `@NEW` rows, and `{taker}` adds them to its own"))
                .detail("it would get rows twice after a refresh or an edit, and miss those of a run that left it out")
                .hint(format!("give `{table}` the option `write = \"append\"`, and have `{taker}` read its input with `@NEW`"));
            self.problems
                .push(Problem { error: error.at(&step.origin), tables: step.tables().cloned().collect() });
        }
    }

    fn assign_producers(&mut self) {
        for (index, step) in self.steps.iter().enumerate() {
            for table in step.tables() {
                let error =
                    match (table.validate(), self.producers.get(table)) {
                        (_, Some(&first)) => Some(Error::project(format!("two steps make `{table}`")).hint(
                            format!("the other is at {}; rename or remove one", self.steps[first].origin),
                        )),
                        (validity, None) => validity.err(),
                    };
                self.producers.entry(table.clone()).or_insert(index);
                let problem =
                    |error: Error| Problem { error: error.at(&step.origin), tables: vec![table.clone()] };
                self.problems.extend(error.map(problem));
            }
        }
    }

    fn link(&mut self) {
        let broken: BTreeSet<TableName> =
            self.problems.iter().flat_map(|problem| problem.tables.clone()).collect();
        for (index, step) in self.steps.iter().enumerate() {
            let mut seen = BTreeSet::new();
            for (table, location) in step.needs().filter(|(table, _)| seen.insert(*table)) {
                match self.producer(table) {
                    Some(producer) if self.upstream[index].contains(&producer) => {}
                    Some(producer) => {
                        self.upstream[index].push(producer);
                        self.downstream[producer].push(index);
                    }
                    None if broken.contains(table) => {}
                    None => {
                        let error = self.unknown_table(table).at(location);
                        self.problems.push(Problem { error, tables: step.tables().cloned().collect() });
                    }
                }
            }
        }
    }

    /// Unlinks the checks that would close a cycle. They run once the tables that they read are built.
    fn defer_checks(&mut self) {
        for index in 0..self.steps.len() {
            for other in self.upstream[index].clone() {
                let (step, producer) = (&self.steps[index], &self.steps[other]);
                let before = step.checks().filter(|check| check.input().is_some()).flat_map(Check::tables);
                let inputs = step.inputs.iter().map(|input| &input.table);
                if inputs.chain(before).any(|table| producer.produces(table))
                    || !self.depends_on(other, index)
                {
                    continue;
                }
                let checked = step.checks().flat_map(Check::tables).filter(|table| producer.produces(table));
                let checked: Vec<TableName> = checked.cloned().collect();
                self.steps[index].checked_downstream.extend(checked);
                self.upstream[index].retain(|step| *step != other);
                self.downstream[other].retain(|step| *step != index);
            }
        }
    }

    fn depends_on(&self, step: usize, other: usize) -> bool {
        self.order_from([step].into_iter(), |step| self.upstream[step].clone()).contains(&other)
    }

    fn cycles(&self) -> Vec<Vec<usize>> {
        let mut cycles = Vec::new();
        self.walk(
            0..self.steps.len(),
            |step| self.upstream[step].clone(),
            |_| {},
            |cycle| cycles.push(cycle.to_vec()),
        );
        cycles
    }

    fn report_cycles(&mut self) {
        for cycle in self.cycles() {
            let (first, next) = (&self.steps[cycle[0]], &self.steps[cycle[1 % cycle.len()]]);
            let location =
                first.needs().find(|(table, _)| next.produces(table)).map_or(&first.origin, |(_, at)| at);
            let error = self.cycle_error(&cycle).at(location);
            let tables = cycle.iter().flat_map(|&step| self.steps[step].tables()).cloned().collect();
            self.problems.push(Problem { error, tables });
        }
    }

    /// The error for steps of which each reads the next, and the last the first.
    pub fn cycle_error(&self, cycle: &[usize]) -> Error {
        let names = cycle.iter().chain(cycle.first()).map(|&step| self.steps[step].name());
        Error::project(format!("these tables form a cycle: {}", joined(names, " -> ")))
            .hint("each one reads the next; remove one of those reads")
    }

    /// Depth first, without recursion, since a chain may be thousands long.
    fn walk(
        &self,
        roots: impl Iterator<Item = usize>,
        edges: impl Fn(usize) -> Vec<usize>,
        mut finished: impl FnMut(usize),
        mut cycle: impl FnMut(&[usize]),
    ) {
        let mut done = vec![false; self.steps.len()];
        let mut depth_on_path = vec![None; self.steps.len()];
        let mut path = Vec::new();
        let mut untaken = vec![roots.collect::<Vec<_>>().into_iter()];
        while let Some(choices) = untaken.last_mut() {
            match choices.next() {
                Some(next) if done[next] => {}
                Some(next) if let Some(depth) = depth_on_path[next] => cycle(&path[depth..]),
                Some(next) => {
                    depth_on_path[next] = Some(path.len());
                    path.push(next);
                    untaken.push(edges(next).into_iter());
                }
                None => {
                    untaken.pop();
                    if let Some(step) = path.pop() {
                        done[step] = true;
                        finished(step);
                    }
                }
            }
        }
    }
}
