//! Puts each common table expression in the place of its name.

use serde_json::{Value, json};
use tablemill_model::TableName;

use super::Obstacle;
use super::tree::{self, list, text};

/// One that is read twice is copied twice, so a chain of them can grow without bound.
const MOST_NODES: usize = 50_000;

pub fn inlined(query: &Value) -> Result<Value, Obstacle> {
    let mut flat = query.clone();
    Inliner { scope: Vec::new(), copied: 0 }.visit(&mut flat)?;
    Ok(flat)
}

/// A `with` query in such a place can name outer columns. Where it is used, other columns may have those names.
pub fn has_dependent_with(query: &Value) -> bool {
    let has_with = |part: &Value| tree::nodes(part).any(|node| !list(&node["cte_map"]["map"]).is_empty());
    tree::nodes(query).any(|node| {
        (node["class"] == "SUBQUERY" && has_with(&node["subquery"]))
            || (node["type"] == "JOIN" && has_with(&node["right"]))
    })
}

struct Inliner {
    /// The innermost last. A recursive one has no definition while it is being defined.
    scope: Vec<(TableName, Option<Value>)>,
    copied: usize,
}

impl Inliner {
    fn visit(&mut self, node: &mut Value) -> Result<(), Obstacle> {
        if let Some(name) = tree::table(node) {
            return self.replace(&name, node);
        }
        let outer = self.scope.len();
        let ctes = node.pointer_mut("/cte_map/map").and_then(Value::as_array_mut).map(std::mem::take);
        for mut cte in ctes.unwrap_or_default() {
            self.visit(&mut cte["value"])?;
            self.scope.push((TableName::new(text(&cte["key"])), Some(cte["value"].take())));
        }
        self.scope.extend(node["cte_name"].as_str().map(|name| (TableName::new(name), None)));
        tree::children_mut(node).into_iter().try_for_each(|child| self.visit(child))?;
        self.scope.truncate(outer);
        Ok(())
    }

    fn replace(&mut self, name: &TableName, reference: &mut Value) -> Result<(), Obstacle> {
        let known = self.scope.iter().rev().find(|(known, _)| known == name);
        let is_bare = list(&reference["qualified_name"]["path"]).len() == 1;
        let Some((_, Some(cte))) = known.filter(|_| is_bare) else { return Ok(()) };
        self.copied += tree::nodes(cte).count();
        if self.copied > MOST_NODES {
            return Err("its `with` queries are read too many times over".into());
        }
        let renamed = list(&reference["column_name_alias"]);
        let columns: Vec<_> =
            renamed.iter().chain(list(&cte["aliases"]).iter().skip(renamed.len())).collect();
        let mut subquery = json!({
            "type": "SUBQUERY",
            "alias": tree::known_as(reference),
            "subquery": {"node": cte["query_node"]},
            "column_name_alias": columns,
        });
        if reference["sample"].is_object() {
            subquery["sample"] = reference["sample"].take();
        }
        *reference = subquery;
        Ok(())
    }
}
