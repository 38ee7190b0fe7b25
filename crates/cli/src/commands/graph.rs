//! `graph`: as a tree for the terminal, or for Mermaid or Graphviz.

use std::collections::HashMap;

use serde::Serialize;
use tablemill_engine::RunOptions;
use tablemill_model::{Error, Result, TableName};

use super::Call;
use crate::arguments::GraphFormat;

#[derive(Serialize)]
struct Drawing {
    /// Each after those that it reads.
    nodes: Vec<Node>,
    edges: Vec<Edge>,
}

#[derive(Serialize)]
struct Node {
    name: TableName,
    language: &'static str,
}

#[derive(Serialize)]
struct Edge {
    from: TableName,
    to: TableName,
}

pub fn graph(call: &Call, options: &RunOptions, format: GraphFormat) -> Result<()> {
    let plan = call.workspace.plan(options)?;
    Error::all(plan.errors)?;
    let tables = plan.steps.iter().flat_map(|step| step.outputs.iter().map(move |table| (step, table)));
    let nodes: Vec<Node> =
        tables.clone().map(|(step, table)| Node { name: table.clone(), language: step.language }).collect();
    let drawn: HashMap<&TableName, &TableName> = tables.clone().map(|(_, table)| (table, table)).collect();
    let mut edges = Vec::new();
    for (step, table) in tables {
        edges.extend(
            step.inputs
                .iter()
                .filter_map(|input| drawn.get(input))
                .map(|from| Edge { from: (*from).clone(), to: table.clone() }),
        );
    }
    call.report(&Drawing { nodes, edges }, |drawing| match format {
        GraphFormat::Terminal => drawing.tree(),
        GraphFormat::Mermaid => drawing.mermaid(),
        GraphFormat::Dot => drawing.dot(),
    })
}

impl Drawing {
    fn links(&self) -> impl Iterator<Item = (usize, usize)> {
        let positions: HashMap<_, _> =
            self.nodes.iter().enumerate().map(|(position, node)| (&node.name, position)).collect();
        self.edges.iter().map(move |edge| (positions[&edge.from], positions[&edge.to]))
    }

    /// Each table is followed by those that read it. One that several feed is unfolded the first time only.
    fn tree(&self) -> String {
        let (mut readers, mut is_root) = (vec![Vec::new(); self.nodes.len()], vec![true; self.nodes.len()]);
        for (from, to) in self.links() {
            readers[from].push(to);
            is_root[to] = false;
        }
        let (mut text, mut drawn) = (String::new(), vec![false; self.nodes.len()]);
        let mut pending: Vec<_> = (0..self.nodes.len())
            .rev()
            .filter(|node| is_root[*node])
            .map(|node| (node, String::new(), ""))
            .collect();
        while let Some((node, indent, branch)) = pending.pop() {
            let Node { name, language } = &self.nodes[node];
            if std::mem::replace(&mut drawn[node], true) {
                text += &format!("{indent}{branch}{name} (see above)\n");
                continue;
            }
            text += &format!("{indent}{branch}{name} ({language})\n");
            let indent = indent
                + if branch.is_empty() {
                    ""
                } else if branch.starts_with('└') {
                    "   "
                } else {
                    "│  "
                };
            let below = readers[node].iter().rev().enumerate();
            pending.extend(below.map(|(from_last, &reader)| {
                (reader, indent.clone(), if from_last == 0 { "└─ " } else { "├─ " })
            }));
        }
        text
    }

    fn mermaid(&self) -> String {
        let escaped = |character: char| match character.is_alphanumeric() || "._-/ ".contains(character) {
            true => character.to_string(),
            false => format!("#{};", character as u32),
        };
        let label = |node: &Node| node.name.as_str().chars().map(escaped).collect::<String>();
        let nodes = self
            .nodes
            .iter()
            .enumerate()
            .map(|(position, node)| format!("    t{position}[\"{}\"]\n", label(node)));
        let edges = self.links().map(|(from, to)| format!("    t{from} --> t{to}\n"));
        format!("flowchart LR\n{}", nodes.chain(edges).collect::<String>())
    }

    fn dot(&self) -> String {
        let quoted =
            |name: &TableName| format!("\"{}\"", name.as_str().replace('\\', "\\\\").replace('"', "\\\""));
        let nodes = self.nodes.iter().map(|node| format!("    {};\n", quoted(&node.name)));
        let edges =
            self.edges.iter().map(|edge| format!("    {} -> {};\n", quoted(&edge.from), quoted(&edge.to)));
        format!(
            "digraph tablemill {{\n    rankdir=LR;\n    node [shape=box];\n{}}}\n",
            nodes.chain(edges).collect::<String>()
        )
    }
}
