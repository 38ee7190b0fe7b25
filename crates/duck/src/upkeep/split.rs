//! Takes each `group by` out of a query, and leaves a `select` from its totals in its place.

use std::collections::HashSet;

use serde_json::{Value, json};
use tablemill_model::TableName;

use super::added::UNGROUPED;
use super::calls::Calls;
use super::layout::Layout;
use super::tree::{self, text};
use super::{Grouping, Obstacle, Stage, Tables, doubt};
use crate::Session;

/// Each one is described with all the `with` queries before it, so the cost grows with the square of their number.
const MOST_GROUPINGS: usize = 64;

pub fn split(session: &mut Session, calls: &Calls, query: &mut Value) -> Result<Vec<Grouping>, Obstacle> {
    let grouped = tree::nodes(query).filter(|node| node["type"] == "SELECT_NODE" && calls.groups(node));
    if grouped.count() > MOST_GROUPINGS {
        return Err(format!("it groups more than {MOST_GROUPINGS} times"));
    }
    let mut splitter = Splitter { session, calls, scope: Vec::new(), groupings: Vec::new() };
    splitter.query(query, true)?;
    Ok(splitter.groupings)
}

struct Splitter<'a> {
    session: &'a mut Session,
    calls: &'a Calls,
    /// The common table expressions that can be named here.
    scope: Vec<Value>,
    groupings: Vec<Grouping>,
}

impl Splitter<'_> {
    /// Subqueries in expressions are left whole, since they may be run for each row.
    fn query(&mut self, query: &mut Value, is_outermost: bool) -> Result<(), Obstacle> {
        let outer = self.scope.len();
        for cte in query.pointer_mut("/cte_map/map").map(tree::list_mut).unwrap_or_default() {
            self.query(&mut cte["value"]["query_node"], false)?;
            self.scope.push(cte.clone());
        }
        for side in query.get_mut("children").map(tree::list_mut).unwrap_or_default() {
            self.query(side, false)?;
        }
        if query["type"] == "SELECT_NODE" {
            self.source(&mut query["from_table"])?;
            if self.calls.groups(query)
                && let Err(obstacle) = self.take_totals(query, is_outermost)
            {
                query[UNGROUPED] = json!(obstacle);
            }
        }
        self.scope.truncate(outer);
        Ok(())
    }

    fn source(&mut self, from: &mut Value) -> Result<(), Obstacle> {
        match text(&from["type"]) {
            "SUBQUERY" => self.query(&mut from["subquery"]["node"], false),
            "JOIN" => ["left", "right"].into_iter().try_for_each(|side| self.source(&mut from[side])),
            _ => Ok(()),
        }
    }

    fn take_totals(&mut self, select: &mut Value, is_outermost: bool) -> Result<(), Obstacle> {
        let mut names = HashSet::new();
        if !self.scope.iter().all(|cte| names.insert(TableName::new(text(&cte["key"])))) {
            return Err("two of its `with` queries have the same name".into());
        }
        let mut source = tree::parse(self.session, "select *")?;
        source["from_table"] = select["from_table"].clone();
        let columns = self.columns_of(&source)?.into_iter().map(|name| name.to_ascii_lowercase()).collect();
        let layout = Layout::of(select, self.calls, &columns)?;
        let stage = Stage::new(self.standing_alone(&layout.totals), self.calls, true)?;
        self.require_use(&stage)?;
        let names = self.columns_of(select)?;
        let name = TableName::new(format!("totals@{}", self.groupings.len()));
        let grouping = Grouping::new(self.session, name, stage, &layout, is_outermost)?;
        *select = layout.reading(&grouping.name, names);
        self.groupings.push(grouping);
        Ok(())
    }

    /// Totals are worth keeping only if some input can add to them.
    fn require_use(&self, stage: &Stage) -> Result<(), Obstacle> {
        let mut outcome = Err("it groups totals".to_owned());
        for table in
            stage.reads.iter().filter(|table| self.groupings.iter().all(|known| known.name != **table))
        {
            outcome =
                outcome.or_else(|_| super::added::rows(stage, &Tables::from([table.clone()])).map(drop));
        }
        outcome
    }

    fn standing_alone(&self, query: &Value) -> Value {
        let mut query = query.clone();
        query["cte_map"] = json!({"map": self.scope});
        query
    }

    fn columns_of(&mut self, query: &Value) -> Result<Vec<String>, Obstacle> {
        let query = self.standing_alone(query);
        let text = tree::render(self.session, &query)?;
        Ok(self.session.describe(&text).map_err(doubt)?.into_iter().map(|(name, _)| name).collect())
    }
}
