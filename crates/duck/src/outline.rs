//! What a query reads, taken from DuckDB's own syntax tree.

use serde::Deserialize;
use serde_json::Value;
use tablemill_model::sql_text::{literal, tokens};
use tablemill_model::{Error, Format, Outline, Result, TableName};

use crate::failure::Class;
use crate::pivot::Pinned;
use crate::volatility::{self, Influence};
use crate::{Failure, Session, calls};

impl Session {
    /// Fails unless `query` is one statement that only reads.
    pub fn outline(&mut self, query: &str) -> Result<Outline, Failure> {
        let calls = calls::find(query)?;
        let query = &calls::disguised(query, &calls);
        let mut tree = self.syntax_tree(query);
        let mut pinned = Pinned::unchanged(query);
        if tree.as_ref().is_err_and(|failure| failure.class == Class::NotImplemented) {
            pinned = Pinned::new(query);
            tree = self.syntax_tree(&pinned.text).map_err(|_| not_one_query(0));
        }
        let tree = tree?;
        let [statement] = tree["statements"].as_array().map_or(&[][..], Vec::as_slice) else {
            return Err(not_one_query(
                tokens(query).iter().find(|token| token.is(";")).map_or(0, |token| token.span.end),
            ));
        };
        let mut reader = Reader { pinned: &pinned, outline: Outline::default(), ctes: Vec::new() };
        reader.visit(statement)?;
        reader.outline.tables.sort_by_key(|(_, offset)| *offset);
        reader.outline.calls = calls.into_iter().map(|call| (call.name, call.span.start)).collect();
        Ok(reader.outline)
    }

    pub fn syntax_tree(&mut self, query: &str) -> Result<Value, Failure> {
        let json =
            self.text(&format!("select json_serialize_sql({}, skip_null := true)::varchar", literal(query)))?;
        // DuckDB has a depth limit of its own, far above serde's.
        let mut deserializer = serde_json::Deserializer::from_str(&json);
        deserializer.disable_recursion_limit();
        let tree = Value::deserialize(&mut deserializer).map_err(Error::internal)?;
        if tree["error"] == true { Err(Failure::parse(&json)) } else { Ok(tree) }
    }
}

fn not_one_query(offset: usize) -> Failure {
    let error = Error::step("expected one query, and nothing else")
        .hint("write a single `select`, with `with` for its steps; Tablemill creates and updates the tables");
    Failure::at(error, offset)
}

struct Reader<'a> {
    pinned: &'a Pinned,
    outline: Outline,
    /// The common table expressions in scope, which hide tables of the same name.
    ctes: Vec<TableName>,
}

impl Reader<'_> {
    fn visit(&mut self, node: &Value) -> Result<(), Failure> {
        let Value::Object(fields) = node else {
            return node.as_array().into_iter().flatten().try_for_each(|item| self.visit(item));
        };
        let outer = self.ctes.len();
        for cte in node["cte_map"]["map"].as_array().into_iter().flatten() {
            self.visit(&cte["value"])?;
            self.ctes.extend(cte["key"].as_str().map(TableName::new));
        }
        self.ctes.extend(node["cte_name"].as_str().map(TableName::new));
        self.note(node)?;
        fields.iter().filter(|(key, _)| *key != "cte_map").try_for_each(|(_, child)| self.visit(child))?;
        self.ctes.truncate(outer);
        Ok(())
    }

    fn note(&mut self, node: &Value) -> Result<(), Failure> {
        let offset = node["query_location"].as_u64().and_then(|at| self.pinned.original_offset(at as usize));
        let offset = offset.unwrap_or_default();
        if node["sample"].is_object() && node["sample"]["repeatable"] != true {
            self.volatile("it takes a random sample".into());
        }
        match node["type"].as_str().unwrap_or_default() {
            "BASE_TABLE" => return self.table(&strings(&node["qualified_name"]["path"]), offset),
            "TABLE_FUNCTION" => return self.table_function(&node["function"], offset),
            "SHOW_REF" if !node["query"].is_object() => self.outline.reads_catalog = true,
            "FUNCTION" => self.function(node),
            "COLUMN_REF" => {
                if let [name] = strings(&node["column_names"])[..] {
                    self.bare_name(name);
                }
            }
            "INSERT_QUERY_NODE" | "UPDATE_QUERY_NODE" | "DELETE_QUERY_NODE" | "MERGE_QUERY_NODE"
            | "COPY_QUERY_NODE" => {
                return Err(not_one_query(offset));
            }
            _ => {}
        }
        Ok(())
    }

    fn function(&mut self, call: &Value) {
        let name = call["function_name"].as_str().unwrap_or_default().to_ascii_lowercase();
        let path = strings(&call["qualified_name"]["path"]);
        // In `current_date.year()`, the qualifier is the first argument.
        if let [qualifier, _] = path[..] {
            self.bare_name(qualifier);
        }
        let arguments = call["arguments"].as_array().map_or(0, Vec::len);
        self.influence(&name, volatility::of_function(&name, arguments));
    }

    fn bare_name(&mut self, name: &str) {
        if volatility::is_clock_keyword(name) {
            self.volatile(format!("`{name}` reads the clock"));
        }
    }

    fn influence(&mut self, function: &str, influence: Option<Influence>) {
        let what = match influence {
            None => return,
            Some(Influence::Catalog) => {
                self.outline.reads_catalog = true;
                return;
            }
            Some(Influence::Clock) => "reads the clock",
            Some(Influence::Chance) => "is random",
            Some(Influence::Machine) => "depends on where and how the query runs",
            Some(Influence::Outside) => "reads from outside the project's tables",
        };
        self.volatile(format!("`{function}()` {what}"));
    }

    fn table(&mut self, path: &[&str], offset: usize) -> Result<(), Failure> {
        let table = TableName::new(path.join("."));
        match path {
            [_] if self.ctes.contains(&table) => {}
            [file] if Format::of_file(file).is_some() || file.contains('*') => {
                self.volatile(format!("it reads the file `{file}`"));
            }
            [_] if table.collection().is_some() => {
                let error = Error::step(format!("`\"{table}\"` is one name, not a collection and a table"))
                    .hint(format!("write `{}`", table.quoted()));
                return Err(Failure::at(error, offset));
            }
            [schema, _] if ["information_schema", "pg_catalog"].contains(&&*schema.to_ascii_lowercase()) => {
                self.outline.reads_catalog = true;
            }
            _ if self.outline.tables.iter().any(|(known, _)| *known == table) => {}
            _ => self.outline.tables.push((table, offset)),
        }
        Ok(())
    }

    fn table_function(&mut self, call: &Value, offset: usize) -> Result<(), Failure> {
        let name = call["function_name"].as_str().unwrap_or_default().to_ascii_lowercase();
        let first = &call["arguments"][0]["expression"];
        let named = match first["literal"]["text"].as_str() {
            Some(text) => text.split('.').collect(),
            None if name == "query_table" => Vec::new(),
            None => strings(&first["column_names"]),
        };
        let takes_table = volatility::TAKE_A_TABLE.contains(&name.as_str());
        if takes_table && !named.is_empty() {
            return self.table(&named, offset);
        }
        if takes_table || name == "query" || name == "json_execute_serialized_sql" {
            let error = Error::step(format!("the tables that `{name}()` reads cannot be known in advance"))
                .hint("name them in the query; Jinja can repeat text for you");
            return Err(Failure::at(error, offset));
        }
        self.influence(&name, volatility::of_table_function(&name));
        Ok(())
    }

    fn volatile(&mut self, why: String) {
        self.outline.volatile.get_or_insert(why);
    }
}

fn strings(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}
