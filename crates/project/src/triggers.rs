//! Whether each step's `trigger` can work.

use tablemill_model::text::joined;
use tablemill_model::trigger::endless_rounds;
use tablemill_model::{Error, Graph, Problem, Step};

/// A trigger must name tables that exist, and must not be set off by its own step.
pub(crate) fn checked(steps: Vec<Step>, problems: Vec<Problem>) -> Graph {
    if steps.iter().all(|step| step.trigger.tables.as_ref().is_none_or(Vec::is_empty)) {
        return Graph::new(steps, problems);
    }
    let graph = Graph::new(steps.clone(), problems.clone());
    match mistakes(&graph) {
        found if found.is_empty() => graph,
        found => Graph::new(steps, problems.into_iter().chain(found).collect()),
    }
}

fn mistakes(graph: &Graph) -> Vec<Problem> {
    let mut problems = Vec::new();
    for round in endless_rounds(graph) {
        let names = joined(round.path.iter().map(|&step| graph.steps()[step].name()), " → ");
        let error = Error::project(format!("these steps would start each other for ever: {names}"))
            .hint("take one of the tables out of `trigger`")
            .at(&graph.steps()[round.steps[0]].origin);
        let tables = round.steps.iter().flat_map(|&step| graph.steps()[step].tables()).cloned().collect();
        problems.push(Problem { error, tables });
    }
    for step in graph.steps() {
        let Some(tables) = &step.trigger.tables else { continue };
        let unknown = tables
            .iter()
            .filter(|table| graph.producer(table).is_none() && graph.problems_of(table).next().is_none())
            .map(|table| graph.unknown_table(table).context("in `trigger`"));
        problems.extend(unknown.map(|error| Problem {
            error: error.at(&step.origin),
            tables: step.tables().cloned().collect(),
        }));
    }
    problems
}
