//! Whether each step's `trigger` can work.

use tablemill_model::text::joined;
use tablemill_model::trigger::endless_round;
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
    for (index, step) in graph.steps().iter().enumerate() {
        let Some(tables) = &step.trigger.tables else { continue };
        let unknown = tables
            .iter()
            .filter(|table| graph.producer(table).is_none() && graph.problems_of(table).next().is_none())
            .map(|table| graph.unknown_table(table).context("in `trigger`"));
        let endless = endless_round(graph, index).map(|path| {
            let names =
                [index].into_iter().chain(path.into_iter().rev()).map(|step| graph.steps()[step].name());
            Error::project(format!("these steps would start each other for ever: {}", joined(names, " → ")))
                .hint("take one of the tables out of `trigger`")
        });
        problems.extend(unknown.chain(endless).map(|error| Problem {
            error: error.at(&step.origin),
            tables: step.tables().cloned().collect(),
        }));
    }
    problems
}
