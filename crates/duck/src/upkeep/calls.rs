//! Which of a query's functions look past their own row, and what else may differ from run to run.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;
use tablemill_model::sql_text::identifier;

use super::tree::{self, list, text};
use super::{Obstacle, grouping};
use crate::Session;
use crate::volatility::TAKE_A_TABLE;

#[derive(Default)]
pub struct Calls {
    aggregates: HashSet<String>,
    /// Those that make several rows of one.
    unnesting: HashSet<String>,
}

impl Calls {
    /// Asks DuckDB, since a list here would miss its macros and whatever a later release adds. It refuses
    /// both kinds in a `where`, and the refusals are compared with those of `sum` and `unnest`.
    pub fn in_query(session: &mut Session, query: &Value) -> Result<Self, Obstacle> {
        let mut refusal = |name: &str, arguments: usize| {
            let call = format!("{}({})", identifier(name), vec!["null"; arguments].join(", "));
            session
                .execute(&format!("describe select 1 where {call}"))
                .err()
                .map(|failure| failure.error.message.clone())
        };
        let mut called = BTreeSet::new();
        for node in tree::nodes(query).filter(|node| node["is_operator"] != true) {
            let Some(name) = tree::function(node) else { continue };
            let arguments = list(&node["arguments"]).len();
            // A qualifier is a schema in `main.geomean(x)`, and the first argument in `x.geomean()`.
            if list(&node["qualified_name"]["path"]).len() > 1 {
                called.insert((name.clone(), arguments + 1));
            }
            called.insert((name, arguments));
        }
        for source in tree::nodes(query).filter(|node| node["type"] == "TABLE_FUNCTION") {
            let name = tree::function(&source["function"]).unwrap_or_default();
            if TAKE_A_TABLE.contains(&name.as_str()) {
                return Err(format!("it calls `{name}()`"));
            }
        }
        let (mut calls, mut known) = (Self::default(), None);
        for (name, arguments) in called {
            if grouping::combiner(&name).is_some() {
                calls.aggregates.insert(name);
            } else if let refused @ Some(_) = refusal(&name, arguments) {
                let (aggregate, unnest) =
                    known.get_or_insert_with(|| (refusal("sum", 1), refusal("unnest", 1)));
                calls.aggregates.extend((refused == *aggregate).then(|| name.clone()));
                calls.unnesting.extend((refused == *unnest).then_some(name));
            }
        }
        Ok(calls)
    }

    pub fn is_aggregate(&self, node: &Value) -> bool {
        tree::function(node).is_some_and(|name| self.aggregates.contains(&name))
    }

    pub fn is_unnesting(&self, node: &Value) -> bool {
        tree::function(node).is_some_and(|name| self.unnesting.contains(&name))
    }

    /// Whether a `select` gives groups. An aggregate in one of its subqueries may be its own, so that counts too.
    pub fn groups(&self, select: &Value) -> bool {
        let mut parts =
            ["select_list", "modifiers", "qualify"].into_iter().flat_map(|part| tree::nodes(&select[part]));
        !list(&select["group_sets"]).is_empty()
            || select["aggregate_handling"] != "STANDARD_HANDLING"
            || select["having"].is_object()
            || parts.any(|node| self.is_aggregate(node))
    }

    /// Rows from two runs belong together only if nothing in the query breaks ties or depends on the order of rows.
    pub fn unsettled(&self, query: &Value) -> Option<Obstacle> {
        tree::nodes(query).find_map(|node| {
            let used = match (text(&node["type"]), text(&node["ref_type"])) {
                _ if node["class"] == "WINDOW" => "a window function".to_owned(),
                _ if node["sample"].is_object() => "a sample".to_owned(),
                _ if self.is_aggregate(node) => {
                    format!("`{}()`", tree::function(node).filter(|name| grouping::combiner(name).is_none())?)
                }
                (kind, _) if kind.starts_with("LIMIT") => "`limit`".to_owned(),
                ("DISTINCT_MODIFIER", _) if !list(&node["distinct_on_targets"]).is_empty() => {
                    "`distinct on`".to_owned()
                }
                ("RECURSIVE_CTE_NODE", _) => "`with recursive`".to_owned(),
                ("PIVOT", _) => "`pivot` or `unpivot`".to_owned(),
                ("JOIN", "REGULAR" | "CROSS" | "NATURAL") => return None,
                ("JOIN", kind) => format!("`{} join`", kind.to_lowercase()),
                _ => return None,
            };
            Some(format!("it uses {used}"))
        })
    }
}
