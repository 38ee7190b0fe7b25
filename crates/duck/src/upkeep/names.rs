//! Keeps each name in a query meaning what it did, once the query is rewritten.

use serde_json::{Value, json};
use tablemill_model::TableName;

use super::tree::{self, list, text};
use super::{Obstacle, Tables};

/// Parts of the names that rewriting brings in, or that DuckDB numbers by their place in the query.
const GENERATED: [&str; 6] = ["total@", "totals@", "average@", "@added", "@earlier", "unnamed_subquery"];
/// DuckDB's own catalogs and default schema, which may stand before a table's name.
const CATALOGS: [&str; 4] = ["main", "memory", "system", "temp"];

/// Fails if the query may use a name that rewriting gives another meaning.
pub fn require_no_generated(query: &str) -> Result<(), Obstacle> {
    let query = query.to_ascii_lowercase();
    match GENERATED.iter().find(|name| query.contains(**name)) {
        Some(name) => Err(format!("it uses a name with `{name}` in it")),
        None => Ok(()),
    }
}

/// Turns `raw.orders.id` into `orders.id` for each of `grown`, since the views that stand in for them are in no
/// collection. That is safe only in the `select` that reads the table, where no nearer `orders` can be meant.
pub fn drop_collections(query: &mut Value, grown: &Tables) -> Result<(), Obstacle> {
    let collections = tree::tables(query).iter().filter_map(TableName::collection).map(lower).collect();
    Shortener { grown, collections }.visit(query, &[])
}

/// Something that a `from` clause reads.
struct Relation {
    /// The name that columns are qualified with, in lower case.
    name: String,
    table: Option<TableName>,
    has_alias: bool,
}

fn relations(from: &Value) -> Vec<Relation> {
    let relation = |source: &Value| Relation {
        name: lower(tree::known_as(source)),
        table: tree::table(source),
        has_alias: !text(&source["alias"]).is_empty(),
    };
    tree::sources(from).into_iter().map(relation).collect()
}

struct Shortener<'a> {
    grown: &'a Tables,
    /// Those of all the tables in the query, in lower case.
    collections: Vec<String>,
}

impl Shortener<'_> {
    /// `scope` is what the nearest `select` around `node` reads.
    fn visit(&self, node: &mut Value, scope: &[Relation]) -> Result<(), Obstacle> {
        if node["type"] == "SELECT_NODE" {
            let own = relations(&node["from_table"]);
            self.require_distinct(&own)?;
            return self.visit_children(node, &own);
        }
        if node["type"] == "SET_OPERATION_NODE" {
            return self.visit_children(node, &[]);
        }
        match text(&node["class"]) {
            // A lambda's parameter may have the table's name.
            "LAMBDA" => return self.visit_children(node, &[]),
            "COLUMN_REF" => self.shorten(node, scope)?,
            "FUNCTION" => self.require_unqualified(list(&node["qualified_name"]["path"]))?,
            "STAR" => {
                for name in ["qualified_exclude_list", "rename_list"].map(|key| &node[key]) {
                    for name in tree::nodes(name) {
                        self.require_unqualified(&[name["schema"].clone(), name["table"].clone()])?;
                    }
                }
            }
            _ => {}
        }
        self.visit_children(node, scope)
    }

    fn visit_children(&self, node: &mut Value, scope: &[Relation]) -> Result<(), Obstacle> {
        tree::children_mut(node).into_iter().try_for_each(|child| self.visit(child, scope))
    }

    fn require_distinct(&self, scope: &[Relation]) -> Result<(), Obstacle> {
        for relation in scope {
            let grew = relation.table.as_ref().is_some_and(|table| self.grown.contains(table));
            if grew && scope.iter().filter(|other| other.name == relation.name).count() > 1 {
                return Err(format!("it joins two tables that are both called `{}`", relation.name));
            }
        }
        Ok(())
    }

    /// The table that grew, if `path` has its name after a collection or a catalog.
    fn qualified_in(&self, path: &[String]) -> Option<&TableName> {
        path.windows(2).find_map(|pair| {
            let in_catalog = |table: &&TableName| {
                CATALOGS.contains(&pair[0].as_str()) && table.table().eq_ignore_ascii_case(&pair[1])
            };
            self.grown
                .get(&TableName::within(&pair[0], &pair[1]))
                .or_else(|| self.grown.iter().find(in_catalog))
        })
    }

    fn require_unqualified(&self, path: &[Value]) -> Result<(), Obstacle> {
        let path: Vec<_> = path.iter().map(|part| lower(text(part))).collect();
        self.qualified_in(&path).map_or(Ok(()), |table| Err(needs_alias(table)))
    }

    fn shorten(&self, column: &mut Value, scope: &[Relation]) -> Result<(), Obstacle> {
        let path = tree::column_path(column);
        let Some(table) = self.qualified_in(&path) else { return Ok(()) };
        let [collection, name, _, ..] = &path[..] else { return Err(needs_alias(table)) };
        let is_read_here = TableName::within(collection, name) == *table
            && scope.iter().any(|relation| !relation.has_alias && relation.table.as_ref() == Some(table));
        let has_rival = scope.iter().any(|relation| relation.name == *collection)
            || self.collections.contains(name)
            || CATALOGS.contains(&name.as_str());
        if !is_read_here || has_rival {
            return Err(needs_alias(table));
        }
        column["column_names"] = json!(list(&column["column_names"])[1..]);
        Ok(())
    }
}

fn needs_alias(table: &TableName) -> Obstacle {
    format!("it names columns through `{table}` where only an alias would be beyond doubt")
}

fn lower(name: &str) -> String {
    name.to_ascii_lowercase()
}
