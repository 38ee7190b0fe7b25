//! What a name can mean in one grouped `select`: a column that it reads, a table, or one of its own items.

use std::collections::HashSet;

use serde_json::Value;

use super::Obstacle;
use super::tree::{self, list, text};

/// All names are in lower case.
pub struct Scope<'a> {
    pub items: &'a [Value],
    /// The columns that the `select` reads from.
    pub columns: &'a HashSet<String>,
    /// The tables that it reads, and their collections.
    qualifiers: HashSet<String>,
    /// Whether a join has `using`, after which `k` and `right.k` may differ.
    merges_columns: bool,
}

impl<'a> Scope<'a> {
    pub fn of(select: &'a Value, columns: &'a HashSet<String>) -> Self {
        let from = &select["from_table"];
        let mut qualifiers = HashSet::from(["memory".to_owned()]);
        for source in tree::sources(from) {
            let path = list(&source["qualified_name"]["path"]).iter().map(text);
            let names = path.chain([text(&source["alias"]), text(&source["function"]["function_name"])]);
            qualifiers.extend(names.map(str::to_ascii_lowercase));
        }
        let merges = |node: &Value| !list(&node["using_columns"]).is_empty() || node["ref_type"] == "NATURAL";
        Self {
            items: list(&select["select_list"]),
            columns,
            qualifiers,
            merges_columns: tree::nodes(from).any(merges),
        }
    }

    /// The item that a column's name stands for, where that is not a column or a table of the source.
    pub fn aliased(&self, expression: &Value) -> Option<usize> {
        let name = tree::column_path(expression).into_iter().next()?;
        if self.columns.contains(&name) || self.qualifiers.contains(&name) {
            return None;
        }
        self.items.iter().position(|item| alias(item).as_ref() == Some(&name))
    }

    /// Fails for a name that may mean either an item or a whole row of a table.
    pub fn require_no_row(&self, expression: &Value) -> Result<(), Obstacle> {
        if let [name] = &tree::column_path(expression)[..]
            && self.qualifiers.contains(name)
            && !self.columns.contains(name)
            && self.items.iter().any(|item| alias(item).as_ref() == Some(name))
        {
            return Err(format!("`{name}` names both a table that it reads and a column that it makes"));
        }
        Ok(())
    }

    /// Whether an entry of `order by` or `distinct on` picks items as they are. There, an item's name comes
    /// before any column's.
    pub fn picks_items(&self, entry: &Value) -> Result<bool, Obstacle> {
        let is_empty = |key: &str| list(&entry[key]).is_empty();
        match (text(&entry["class"]), &tree::column_path(entry)[..]) {
            ("POSITIONAL_REFERENCE", _) => Ok(true),
            // This is `order by all`.
            ("STAR", _) => Ok(entry["columns"] == true
                && !entry["expr"].is_object()
                && text(&entry["relation_name"]).is_empty()
                && ["exclude_list", "qualified_exclude_list", "replace_list"].into_iter().all(is_empty)),
            (_, [name]) => Ok(self.item_named(name)?.is_some()),
            _ => Ok(false),
        }
    }

    /// Fails unless `column`, which is no key, surely means an item. Once the `select` reads totals in place of its
    /// tables, any other name would be unknown, or would be taken for a column of an outer query.
    pub fn require_item(&self, column: &Value) -> Result<(), Obstacle> {
        let path = tree::column_path(column);
        let name = &path[0];
        let is_sure = match self.item_named(name)? {
            None => false,
            Some(_) if path.len() > 1 => self.aliased(column).is_some(),
            Some(item) => match &tree::column_path(item)[..] {
                // The item `t.k` has the value of the column `k`, unless `t` is a struct or a join merged `k`.
                [qualifier, .., last] if last == name && self.columns.contains(name) => {
                    !self.merges_columns && !self.columns.contains(qualifier)
                }
                _ => true,
            },
        };
        if !is_sure {
            return Err(format!(
                "it uses `{}` after grouping, and does not group by it in that spelling",
                path.join(".")
            ));
        }
        Ok(())
    }

    fn item_named(&self, name: &str) -> Result<Option<&'a Value>, Obstacle> {
        let is_named =
            |item: &&Value| alias(item).or_else(|| tree::column_path(item).pop()).as_deref() == Some(name);
        let mut named = self.items.iter().filter(is_named);
        let first = named.next();
        if named.next().is_some() {
            return Err("two of its columns have the same name".into());
        }
        Ok(first)
    }
}

pub fn alias(item: &Value) -> Option<String> {
    Some(text(&item["alias"]).to_ascii_lowercase()).filter(|alias| !alias.is_empty())
}
