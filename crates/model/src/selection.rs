//! Which steps a command is about.

use std::collections::{BTreeSet, HashMap};

use crate::text::did_you_mean;
use crate::{Error, Graph, Result, TableName};

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default)]
pub struct Selection {
    /// `TABLE`, `TABLE+` (with its downstream), a collection, or `PREFIX*`. Empty means every table.
    pub tables: Vec<String>,
    /// In the same forms. These are read as published.
    pub exclude: Vec<String>,
    /// Whether upstream tables are read as published, in place of being brought up to date.
    pub only: bool,
}

#[derive(Debug, Default)]
pub struct Selected {
    pub steps: BTreeSet<usize>,
    /// The steps that were asked for by their own name.
    pub named: BTreeSet<usize>,
    /// The steps that must not run, even if another asks for their table as it runs.
    pub held: BTreeSet<usize>,
    /// Those of `held` that the project's errors keep from running.
    pub broken: BTreeSet<usize>,
    /// The project's errors that these steps run into.
    pub errors: Vec<Error>,
}

/// For each table, the steps that asked for it while they last ran.
pub type LateReaders = HashMap<TableName, Vec<usize>>;

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.tables.is_empty() && self.exclude.is_empty()
    }

    pub fn resolve(&self, graph: &Graph, late: &LateReaders) -> Result<Selected> {
        let all = 0..graph.steps().len();
        let (asked, mut wanted_tables) = match self.tables.is_empty() {
            true => (all.clone().collect(), BTreeSet::new()),
            false => expand(&self.tables, graph, late)?,
        };
        let (excluded, excluded_tables) = expand(&self.exclude, graph, late)?;
        // A check that reads a table downstream needs that table to be current too.
        let upstream = |step: usize| {
            let checked =
                graph.steps()[step].checked_downstream.iter().filter_map(|table| graph.producer(table));
            let needed = graph.upstream(step).iter().copied().chain(checked);
            needed.filter(|step| !self.only && !excluded.contains(step)).collect()
        };
        let steps = reach(&asked - &excluded, upstream);
        for step in steps.iter().map(|&step| &graph.steps()[step]) {
            wanted_tables.extend(step.tables().cloned());
            wanted_tables.extend(step.needs().filter(|_| !self.only).map(|(table, _)| table.clone()));
        }
        let is_needed = |table: &TableName| {
            !excluded_tables.contains(table) && (self.tables.is_empty() || wanted_tables.contains(table))
        };
        let is_unknown =
            |table: &TableName| graph.producer(table).is_none() && graph.problems_of(table).next().is_none();
        let may_need_any = self.tables.is_empty() || wanted_tables.iter().any(is_unknown);
        let errors = graph.problems().iter().filter(|problem| match problem.tables.is_empty() {
            true => may_need_any,
            false => problem.tables.iter().any(is_needed),
        });
        let name = |pattern: &String| graph.producer(&TableName::new(pattern.trim_matches('+')));
        let errors: Vec<Error> = errors.map(|problem| problem.error.clone()).collect();

        let held =
            if self.only { all.clone().filter(|step| !steps.contains(step)).collect() } else { excluded };
        let faulty: BTreeSet<&TableName> =
            graph.problems().iter().flat_map(|problem| &problem.tables).collect();
        let is_faulty = |step: &usize| {
            let step = &graph.steps()[*step];
            let lacks_step = |table: &TableName| {
                graph.producer(table).is_none() && !self.only && !excluded_tables.contains(table)
            };
            step.tables().any(|table| faulty.contains(table))
                || step.needs().any(|(table, _)| lacks_step(table))
        };
        let free = |step: &usize| !held.contains(step);
        let downstream = |step: usize| graph.downstream(step).iter().copied().filter(free).collect();
        let broken = reach(all.filter(free).filter(is_faulty).collect(), downstream);
        Ok(Selected {
            errors,
            named: self.tables.iter().filter_map(name).collect(),
            held: &held | &broken,
            broken,
            steps,
        })
    }
}

/// The steps that the patterns match, and the tables, those of broken files included.
fn expand(
    patterns: &[String],
    graph: &Graph,
    late: &LateReaders,
) -> Result<(BTreeSet<usize>, BTreeSet<TableName>)> {
    let (mut steps, mut tables) = (BTreeSet::new(), BTreeSet::new());
    for pattern in patterns {
        let name = pattern.trim_matches('+');
        let broken = graph.problems().iter().flat_map(|problem| &problem.tables);
        let matched: BTreeSet<_> =
            graph.tables().chain(broken).filter(|table| matches(name, table)).collect();
        if matched.is_empty() {
            let unknown = Error::usage(format!("unknown table `{name}`"))
                .or_hint(did_you_mean(name, graph.tables()))
                .or_hint(Some("`tablemill ls` lists the tables"));
            Error::all(graph.unattributed_problems().cloned().chain([unknown]))?;
        }
        let downstream = |step: usize| {
            let late = graph.steps()[step].tables().filter_map(|table| late.get(table)).flatten();
            graph.downstream(step).iter().chain(late).copied().filter(|_| pattern.ends_with('+')).collect()
        };
        steps.extend(reach(matched.iter().filter_map(|table| graph.producer(table)).collect(), downstream));
        tables.extend(matched.into_iter().cloned());
    }
    tables.extend(steps.iter().flat_map(|&step| graph.steps()[step].tables()).cloned());
    Ok((steps, tables))
}

fn matches(pattern: &str, table: &TableName) -> bool {
    let same =
        |text: Option<&str>, pattern: &str| text.is_some_and(|text| text.eq_ignore_ascii_case(pattern));
    match pattern.strip_suffix('*') {
        Some(prefix) => same(table.as_str().get(..prefix.len()), prefix),
        None => same(Some(table.as_str()), pattern) || same(table.collection(), pattern),
    }
}

fn reach(mut found: BTreeSet<usize>, next: impl Fn(usize) -> Vec<usize>) -> BTreeSet<usize> {
    let mut pending: Vec<usize> = found.iter().copied().collect();
    while let Some(step) = pending.pop() {
        pending.extend(next(step).into_iter().filter(|&neighbour| found.insert(neighbour)));
    }
    found
}
