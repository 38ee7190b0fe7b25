//! Rewrites a query into one for the rows that it gains when its tables do.
//!
//! A filter or projection gains what it makes of its source's added rows, and a `union all` what its sides gain.
//! A join gains `added left ⋈ all right` and `earlier left ⋈ added right`, which counts each new pair once.

use serde_json::{Value, json};
use tablemill_model::TableName;

use super::size::Budget;
use super::tree::{self, list, text};
use super::{Obstacle, Stage, Tables, names};

/// The field of a `select` that says why its groups could not become totals.
pub const UNGROUPED: &str = "tablemill_obstacle";

/// The name of the view of the rows that `table` gained.
pub fn added_view(table: &TableName) -> String {
    format!("{table}@added")
}

/// The name of the view of the rows that `table` had before.
pub fn earlier_view(table: &TableName) -> String {
    format!("{table}@earlier")
}

pub fn rows(stage: &Stage, grown: &Tables) -> Result<Value, Obstacle> {
    let growth = Growth { grown, budget: Budget::for_query(&stage.tree) };
    growth.budget.allow(&stage.flat, 1)?;
    // What stops a `group by` is the more telling reason.
    let stopped = tree::nodes(&stage.flat)
        .filter(|node| node[UNGROUPED].is_string() && growth.first_in(node).is_some());
    if let Some(obstacle) =
        stopped.last().map(|node| text(&node[UNGROUPED]).to_owned()).or(stage.unsettled.clone())
    {
        return Err(obstacle);
    }
    let mut flat = stage.flat.clone();
    names::drop_collections(&mut flat, grown)?;
    let added = if stage.is_additive { growth.select(&flat)? } else { growth.query(&flat)? };
    growth.budget.allow(&added, 1)?;
    Ok(added)
}

struct Growth<'a> {
    grown: &'a Tables,
    budget: Budget,
}

impl Growth<'_> {
    fn first_in(&self, node: &Value) -> Option<TableName> {
        tree::nodes(node).filter_map(tree::table).find(|table| self.grown.contains(table))
    }

    /// Fails if `part` reads a table that grew.
    fn require_still(&self, part: &Value, place: &str) -> Result<(), Obstacle> {
        self.first_in(part).map_or(Ok(()), |table| Err(format!("it reads `{table}` {place}")))
    }

    fn query(&self, query: &Value) -> Result<Value, Obstacle> {
        let mut added = query.clone();
        if self.first_in(query).is_none() {
            // It stays, since a union's column names and types come from all of its sides.
            let nothing =
                json!({"type": "LIMIT_MODIFIER", "limit": tree::integer(0), "limit_type": "ROW_COUNT"});
            added["modifiers"] = json!([nothing]);
            return Ok(added);
        }
        if let Some(modifier) = list(&query["modifiers"]).first() {
            let used = if modifier["type"] == "ORDER_MODIFIER" { "order by" } else { "distinct" };
            return Err(format!("it uses `{used}` on rows"));
        }
        match (text(&query["type"]), text(&query["setop_type"])) {
            ("SELECT_NODE", _) => self.select(query),
            (_, "UNION" | "UNION_BY_NAME") if query["setop_all"] == true => {
                added["children"] =
                    list(&query["children"]).iter().map(|side| self.query(side)).collect::<Result<_, _>>()?;
                Ok(added)
            }
            (_, "UNION" | "UNION_BY_NAME") => Err("it uses `union` without `all`".into()),
            (_, operation) => Err(format!("it uses `{}`", operation.to_lowercase())),
        }
    }

    fn select(&self, select: &Value) -> Result<Value, Obstacle> {
        let mut rest = select.clone();
        let from = rest["from_table"].take();
        self.require_still(&rest, "in a subquery")?;
        let mut terms = self.source(&from)?;
        self.budget.allow(&rest, terms.len())?;
        for term in &mut terms {
            let from = std::mem::replace(term, rest.clone());
            term["from_table"] = from;
        }
        Ok(match <[Value; 1]>::try_from(terms) {
            Ok([only]) => only,
            Err(terms) => json!({
                "type": "SET_OPERATION_NODE",
                "modifiers": [],
                "cte_map": {"map": []},
                "setop_type": "UNION",
                "setop_all": true,
                "children": terms,
            }),
        })
    }

    /// Sources whose rows together are those that `from` gains.
    fn source(&self, from: &Value) -> Result<Vec<Value>, Obstacle> {
        let Some(table) = self.first_in(from) else { return Ok(Vec::new()) };
        match text(&from["type"]) {
            "BASE_TABLE" => Ok(vec![tree::view_for(&added_view(&table), from)]),
            "SUBQUERY" => {
                let mut added = from.clone();
                added["subquery"]["node"] = self.query(&from["subquery"]["node"])?;
                Ok(vec![added])
            }
            "JOIN" => self.join(from),
            _ => Err(format!("it reads `{table}` in a subquery")),
        }
    }

    fn join(&self, join: &Value) -> Result<Vec<Value>, Obstacle> {
        self.require_still(&join["condition"], "in a subquery")?;
        let kind = text(&join["join_type"]).to_lowercase();
        // A new row on such a side may take back a row that had no match, or match one a second time.
        let still: &[&str] = match kind.as_str() {
            "inner" => &[],
            "left" | "semi" | "anti" => &["right"],
            "right" => &["left"],
            _ => &["left", "right"],
        };
        for side in still {
            self.require_still(&join[side], &format!("on the {side} of `{kind} join`"))?;
        }
        let joined = |left: Value, right: Value| {
            let mut join = join.clone();
            (join["left"], join["right"]) = (left, right);
            join
        };
        let (lefts, rights) = (self.source(&join["left"])?, self.source(&join["right"])?);
        self.budget.allow(join, lefts.len() + rights.len())?;
        let lefts = lefts.into_iter().map(|left| joined(left, join["right"].clone()));
        let rights = rights.into_iter().map(|right| joined(self.earlier(&join["left"]), right));
        Ok(lefts.chain(rights).collect())
    }

    /// `from`, as it was before its tables grew.
    fn earlier(&self, from: &Value) -> Value {
        let mut earlier = from.clone();
        tree::each_mut(&mut earlier, &mut |node| {
            if let Some(table) = tree::table(node).filter(|table| self.grown.contains(table)) {
                *node = tree::view_for(&earlier_view(&table), node);
            }
        });
        earlier
    }
}
