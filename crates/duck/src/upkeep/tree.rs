//! DuckDB's syntax tree, as JSON: from text and back, and ways through it.

use serde_json::{Value, json};
use tablemill_model::TableName;
use tablemill_model::sql_text::literal;

use super::{Obstacle, Tables, doubt};
use crate::Session;

/// The query's tree, without the places that its parts have in the text.
pub fn parse(session: &mut Session, query: &str) -> Result<Value, Obstacle> {
    let mut tree = session.syntax_tree(query).map_err(doubt)?["statements"][0]["node"].take();
    each_mut(&mut tree, &mut |node| {
        if let Value::Object(fields) = node {
            fields.retain(|key, _| !key.starts_with("query_location"));
        }
    });
    Ok(tree)
}

pub fn render(session: &mut Session, query: &Value) -> Result<String, Obstacle> {
    let statements = json!({"error": false, "statements": [{"node": query}]});
    session.text(&format!("select json_deserialize_sql({})", literal(&statements.to_string()))).map_err(doubt)
}

pub fn list(node: &Value) -> &[Value] {
    node.as_array().map_or(&[], Vec::as_slice)
}

pub fn list_mut(node: &mut Value) -> &mut [Value] {
    node.as_array_mut().map_or(&mut [], Vec::as_mut_slice)
}

pub fn text(node: &Value) -> &str {
    node.as_str().unwrap_or_default()
}

pub fn children(node: &Value) -> impl Iterator<Item = &Value> {
    node.as_object().into_iter().flat_map(|fields| fields.values()).chain(list(node))
}

pub fn children_mut(node: &mut Value) -> Vec<&mut Value> {
    match node {
        Value::Object(fields) => fields.values_mut().collect(),
        other => list_mut(other).iter_mut().collect(),
    }
}

/// `node` and every object below it, each before its own parts.
pub fn nodes(node: &Value) -> impl Iterator<Item = &Value> {
    let mut pending = vec![node];
    let all = std::iter::from_fn(move || {
        let next = pending.pop()?;
        pending.extend(children(next).filter(|child| child.is_object() || child.is_array()));
        Some(next)
    });
    all.filter(|node| node.is_object())
}

pub fn each_mut(node: &mut Value, change: &mut impl FnMut(&mut Value)) {
    change(node);
    children_mut(node).into_iter().for_each(|child| each_mut(child, change));
}

/// The table or common table expression that `node` names, if it is such a name.
pub fn table(node: &Value) -> Option<TableName> {
    let path = || list(&node["qualified_name"]["path"]).iter().map(text).collect::<Vec<_>>().join(".");
    (node["type"] == "BASE_TABLE").then(|| TableName::new(path()))
}

pub fn tables(node: &Value) -> Tables {
    nodes(node).filter_map(table).collect()
}

/// The tables, subqueries and table functions that a `from` clause joins.
pub fn sources(from: &Value) -> Vec<&Value> {
    let (mut found, mut pending) = (Vec::new(), vec![from]);
    while let Some(source) = pending.pop() {
        if source["type"] == "JOIN" {
            pending.extend([&source["right"], &source["left"]]);
        } else {
            found.push(source);
        }
    }
    found
}

/// A reference to `view`, to stand where `replaced` did and answer to its name.
pub fn view_for(view: &str, replaced: &Value) -> Value {
    json!({
        "type": "BASE_TABLE",
        "alias": known_as(replaced),
        "table_name": view,
        "qualified_name": {"path": [view]},
        "column_name_alias": list(&replaced["column_name_alias"]),
    })
}

/// The name by which a query's columns refer to a table.
pub fn known_as(table: &Value) -> &str {
    Some(text(&table["alias"])).filter(|alias| !alias.is_empty()).unwrap_or(text(&table["table_name"]))
}

pub fn column(name: &str) -> Value {
    json!({"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": "", "column_names": [name]})
}

/// The parts of a column's name, in lower case. There are none if `node` is no column.
pub fn column_path(node: &Value) -> Vec<String> {
    list(&node["column_names"]).iter().map(|part| text(part).to_ascii_lowercase()).collect()
}

pub fn integer(value: usize) -> Value {
    let literal = json!({"kind": "INTEGER", "text": value.to_string()});
    json!({"class": "CONSTANT", "type": "VALUE_CONSTANT", "alias": "", "literal": literal})
}

/// The name of the function that `node` calls, in lower case.
pub fn function(node: &Value) -> Option<String> {
    (node["class"] == "FUNCTION").then(|| text(&node["function_name"]).to_ascii_lowercase())
}

/// An expression without what has no bearing on its value: its alias, and the letter case of its columns.
pub fn essence(expression: &Value) -> Value {
    let mut essence = expression.clone();
    essence["alias"] = json!("");
    each_mut(&mut essence, &mut |node| {
        if node["class"] == "COLUMN_REF" {
            node["column_names"] = json!(column_path(node));
        }
    });
    essence
}
