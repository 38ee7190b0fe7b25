//! Parts a grouped `select` into what is computed from rows, and what is computed from their totals.
//!
//! The totals keep the items that hold no aggregate just as they were written, so DuckDB gives every name
//! in them, in `where` and in `group by` the meaning that it had.

use std::collections::HashSet;

use serde_json::{Value, json};
use tablemill_model::TableName;

use super::Obstacle;
use super::calls::Calls;
use super::grouping::{self, Role};
use super::scope::{Scope, alias};
use super::tree::{self, essence, list, text};

pub struct Layout {
    /// The `select` for the totals.
    pub totals: Value,
    /// One for each of its columns.
    pub roles: Vec<Role>,
    /// For each average: the columns of its sum and its count. They are read after the other columns.
    pub averages: Vec<(usize, usize)>,
    /// The original `select`, in terms of those columns.
    rest: Value,
}

impl Layout {
    /// `source` holds the names, in lower case, of the columns that the `select` reads from.
    pub fn of(select: &Value, calls: &Calls, source: &HashSet<String>) -> Result<Self, Obstacle> {
        let groups = list(&select["group_expressions"]);
        if !matches!(list(&select["group_sets"]), [] | [_]) {
            return Err("it uses `rollup`, `cube` or `grouping sets`".into());
        }
        let mut parts = Parts {
            calls,
            scope: Scope::of(select, source),
            is_by_all: select["aggregate_handling"] == "FORCE_AGGREGATES",
            columns: Vec::new(),
            averages: Vec::new(),
        };
        parts.require_plain(select)?;
        let early = parts.take_early_items();
        parts.require_groups()?;
        let grouped_by =
            groups.iter().map(|group| parts.take_key(group, &early)).collect::<Result<Vec<_>, _>>()?;

        let mut rest = select.clone();
        for (item, early) in tree::list_mut(&mut rest["select_list"]).iter_mut().zip(&early) {
            match early {
                Some(position) => *item = tree::column(&grouping::column_name(*position)),
                None => parts.redirect(item)?,
            }
        }
        for clause in ["having", "qualify"] {
            rest.get_mut(clause).map_or(Ok(()), |clause| parts.redirect(clause))?;
        }
        for modifier in tree::list_mut(&mut rest["modifiers"]) {
            parts.redirect_modifier(modifier)?;
        }

        let (columns, roles): (Vec<_>, Vec<_>) = parts.columns.into_iter().unzip();
        // With `having` alone, the totals would be a plain `select`, with a row for each row.
        if groups.is_empty() && !parts.is_by_all && !roles.iter().any(|role| matches!(role, Role::Total(_))) {
            return Err("it makes one group, and has no aggregate".into());
        }
        let mut totals = select.clone();
        (totals["select_list"], totals["group_expressions"]) = (json!(columns), json!(grouped_by));
        totals["modifiers"] = json!([]);
        remove(&mut totals, &["having", "qualify"]);
        Ok(Self { totals, roles, averages: parts.averages, rest })
    }

    /// For each column of the totals, the column of the result that is equal to it, if the result has them all.
    pub fn in_result(&self) -> Option<Vec<usize>> {
        let keeps_groups =
            list(&self.rest["modifiers"]).iter().all(|modifier| modifier["type"] == "ORDER_MODIFIER")
                && !self.rest["having"].is_object()
                && !self.rest["qualify"].is_object();
        let shown = |position| {
            let name = [grouping::column_name(position)];
            list(&self.rest["select_list"]).iter().position(|item| tree::column_path(item) == name)
        };
        (0..self.roles.len()).map(shown).collect::<Option<_>>().filter(|_| keeps_groups)
    }

    /// Whether the result of `select` holds its totals, whether or not its source has columns named like its items.
    pub fn is_surely_in_result(select: &Value, calls: &Calls) -> bool {
        let aliases = list(&select["select_list"]).iter().filter_map(alias).collect();
        let holds = |source| Self::of(select, calls, source).is_ok_and(|layout| layout.in_result().is_some());
        select["type"] == "SELECT_NODE" && [HashSet::new(), aliases].iter().all(holds)
    }

    /// The `select` that makes the original's columns, which have these `names`, from the view of the totals.
    pub fn reading(self, totals: &TableName, names: Vec<String>) -> Value {
        let mut select = self.rest;
        for (item, name) in tree::list_mut(&mut select["select_list"]).iter_mut().zip(names) {
            item["alias"] = json!(name);
        }
        let having = select["having"].take();
        remove(&mut select, &["having", "where_clause", "sample"]);
        if having.is_object() {
            select["where_clause"] = having;
        }
        select["from_table"] = tree::view_for(totals.as_str(), &Value::Null);
        (select["group_expressions"], select["group_sets"]) = (json!([]), json!([]));
        select["aggregate_handling"] = json!("STANDARD_HANDLING");
        select
    }
}

fn remove(node: &mut Value, keys: &[&str]) {
    node.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, _| !keys.contains(&key.as_str())));
}

struct Parts<'a> {
    calls: &'a Calls,
    scope: Scope<'a>,
    is_by_all: bool,
    columns: Vec<(Value, Role)>,
    averages: Vec<(usize, usize)>,
}

impl Parts<'_> {
    fn require_plain(&self, select: &Value) -> Result<(), Obstacle> {
        let mut aliases = HashSet::new();
        if !self.scope.items.iter().filter_map(alias).all(|alias| aliases.insert(alias)) {
            return Err("two of its columns have the same name".into());
        }
        let parts = ["select_list", "group_expressions", "having", "qualify"];
        for node in parts.into_iter().flat_map(|part| tree::nodes(&select[part])) {
            self.require_one_value(node)?;
            self.scope.require_no_row(node)?;
        }
        Ok(())
    }

    fn require_one_value(&self, node: &Value) -> Result<(), Obstacle> {
        if matches!(text(&node["class"]), "STAR" | "POSITIONAL_REFERENCE") || self.calls.is_unnesting(node) {
            return Err("it groups with `*`, `#` or `unnest` among its columns".into());
        }
        Ok(())
    }

    /// `group by all` leaves the rows as they are when it finds neither an aggregate nor a column to group by.
    fn require_groups(&self) -> Result<(), Obstacle> {
        let is_key = |item: &Value| {
            let names_column =
                |node| tree::column_path(node).last().is_some_and(|name| self.scope.columns.contains(name));
            tree::nodes(item).any(names_column)
                && !tree::nodes(item).any(|node| matches!(text(&node["class"]), "SUBQUERY" | "LAMBDA"))
        };
        let aggregates =
            self.scope.items.iter().flat_map(tree::nodes).any(|node| self.calls.is_aggregate(node));
        if self.is_by_all && !aggregates && !self.columns.iter().any(|(item, _)| is_key(item)) {
            return Err("its `group by all` may have no column to group by".into());
        }
        Ok(())
    }

    /// For each item that can be computed before the aggregates: its column of the totals.
    fn take_early_items(&mut self) -> Vec<Option<usize>> {
        let mut early: Vec<Option<usize>> = Vec::new();
        for item in self.scope.items {
            let is_late = tree::nodes(item).any(|node| {
                self.calls.is_aggregate(node)
                    || node["class"] == "WINDOW"
                    || self
                        .scope
                        .aliased(node)
                        .is_some_and(|position| early.get(position).is_none_or(Option::is_none))
            });
            early.push((!is_late).then(|| {
                self.columns.push((item.clone(), if self.is_by_all { Role::Key } else { Role::Dependent }));
                self.columns.len() - 1
            }));
        }
        early
    }

    /// Makes sure that a `group by` expression is a key of the totals. Gives it as their `group by` must have it.
    fn take_key(&mut self, group: &Value, early: &[Option<usize>]) -> Result<Value, Obstacle> {
        let number = text(&group["literal"]["text"])
            .parse::<usize>()
            .ok()
            .filter(|_| group["literal"]["kind"] == "INTEGER");
        let is_bare = tree::column_path(group).len() == 1;
        let item =
            number.and_then(|number| number.checked_sub(1)).or(self.scope.aliased(group).filter(|_| is_bare));
        let position = match item {
            Some(item) => {
                early.get(item).copied().flatten().ok_or("it groups by a column that it does not have")?
            }
            None => self.column_for(group, Role::Key),
        };
        self.columns[position].1 = Role::Key;
        Ok(if number.is_some() { tree::integer(position + 1) } else { group.clone() })
    }

    fn find(&self, expression: &Value) -> Option<usize> {
        let wanted = essence(expression);
        self.columns
            .iter()
            .position(|(known, _)| known["class"] == wanted["class"] && essence(known) == wanted)
    }

    fn column_for(&mut self, expression: &Value, role: Role) -> usize {
        self.find(expression).unwrap_or_else(|| {
            let mut column = expression.clone();
            column["alias"] = json!("");
            self.columns.push((column, role));
            self.columns.len() - 1
        })
    }

    fn redirect_modifier(&mut self, modifier: &mut Value) -> Result<(), Obstacle> {
        let entries: Vec<&mut Value> = match text(&modifier["type"]) {
            "ORDER_MODIFIER" => tree::list_mut(&mut modifier["orders"])
                .iter_mut()
                .map(|order| &mut order["expression"])
                .collect(),
            "DISTINCT_MODIFIER" => tree::children_mut(&mut modifier["distinct_on_targets"]),
            _ => return self.redirect(modifier),
        };
        for entry in entries {
            if !self.scope.picks_items(entry)? {
                self.redirect(entry)?;
            }
        }
        Ok(())
    }

    /// Has a part of the query that comes after grouping read the columns of the totals.
    fn redirect(&mut self, node: &mut Value) -> Result<(), Obstacle> {
        self.require_one_value(node)?;
        self.scope.require_no_row(node)?;
        // In `day.year()` the column is no node of its own, so it could not be redirected.
        if list(&node["qualified_name"]["path"]).len() > 1
            && !self.calls.is_aggregate(node)
            && self.key_for(node)?.is_none()
        {
            return Err("it calls a function with a qualifier among its aggregates".into());
        }
        let name = match text(&node["class"]) {
            "SUBQUERY" | "LAMBDA" => return Err("it has a subquery or a lambda among its aggregates".into()),
            _ if self.calls.is_aggregate(node) => self.take_aggregate(node)?,
            class
                if !class.is_empty()
                    && let Some(position) = self.key_for(node)? =>
            {
                grouping::column_name(position)
            }
            "COLUMN_REF" => return self.scope.require_item(node),
            _ => return tree::children_mut(node).into_iter().try_for_each(|child| self.redirect(child)),
        };
        let alias = node["alias"].take();
        *node = tree::column(&name);
        node["alias"] = alias;
        Ok(())
    }

    /// The key that has the value of `expression`. Fails for a name that may mean either a column or an item.
    fn key_for(&self, expression: &Value) -> Result<Option<usize>, Obstacle> {
        let is_key = |role: &Role| matches!(role, Role::Key | Role::Dependent);
        let keys = || self.columns.iter().filter(|(_, role)| is_key(role)).map(|(key, _)| key);
        let path = tree::column_path(expression);
        if let [name, ..] = &path[..]
            && self.scope.columns.contains(name)
            && self.scope.items.iter().any(|item| {
                alias(item).as_ref() == Some(name) && tree::column_path(item).last() != Some(name)
            })
            && (self.is_by_all
                || keys().flat_map(tree::nodes).any(|key| tree::column_path(key).contains(name)))
        {
            return Err(format!("`{name}` names both a column that it reads and one that it makes"));
        }
        // With `group by all`, DuckDB may group by any column that it meets here.
        let is_comparable = !path.is_empty()
            || !self.is_by_all && tree::nodes(expression).any(|node| node["class"] == "COLUMN_REF");
        let Some(position) =
            self.find(expression).filter(|position| is_comparable && is_key(&self.columns[*position].1))
        else {
            return Ok(None);
        };
        // Its own columns must be beyond doubt too.
        for column in tree::nodes(expression).skip(1).filter(|node| node["class"] == "COLUMN_REF") {
            self.key_for(column)?;
        }
        Ok(Some(position))
    }

    /// Gives the name of the column that has the aggregate's value.
    fn take_aggregate(&mut self, call: &Value) -> Result<String, Obstacle> {
        let name = tree::function(call).unwrap_or_default();
        let combiner = grouping::combiner(&name).ok_or_else(|| format!("it uses `{name}()`"))?;
        if call["distinct"] == true {
            return Err(format!("it uses `{name}(distinct …)`"));
        }
        if list(&call["arguments"]).len() > 1
            || list(&call["qualified_name"]["path"]).len() > 1
            || !list(&call["order_bys"]["orders"]).is_empty()
            || call["export_state"] == true
        {
            return Err(format!("it calls `{name}()` in other than its plain form"));
        }
        if !matches!(name.as_str(), "avg" | "mean") {
            return Ok(grouping::column_name(self.column_for(call, Role::Total(combiner))));
        }
        let [sum, count] = ["sum", "count"].map(|function| {
            let mut call = call.clone();
            (call["function_name"], call["qualified_name"]) = (json!(function), json!({"path": [function]}));
            self.column_for(&call, Role::Total(combiner))
        });
        self.averages.push((sum, count));
        Ok(grouping::average_name(self.averages.len() - 1))
    }
}
