//! The tables to the left of a call, frozen so that their rows have numbers.

use serde_json::Value;
use tablemill_duck::Session;
use tablemill_model::sql_text::{Token, identifier, tokens};
use tablemill_model::text::joined;
use tablemill_model::{Error, Result};
use tablemill_udtf::{Job, LINK};

use super::{Site, new_table};

const PUT_IN_CTE: &str = "in a `with` table, and call the function on that";

/// One temporary table for each. Rows with the same `rowid` were joined. A call that stands alone has none.
pub(super) struct Left(Vec<Item>);

#[derive(Default)]
struct Item {
    alias: String,
    /// The collection that the query may also put before the alias.
    collection: Option<String>,
    /// The columns that `using` has merged into those of an earlier table.
    merged: Vec<String>,
    columns: Vec<String>,
    table: String,
}

impl Left {
    pub fn freeze(session: &mut Session, site: &Site, with_rows: bool) -> Result<Self> {
        let Some(left) = site.call.left.as_ref().map(|left| site.part(left)) else {
            return Ok(Self(Vec::new()));
        };
        let mut items = Vec::new();
        let tree = session.syntax_tree(&format!("from {left}"))?;
        collect(&tree["statements"][0]["node"]["from_table"], &[], &mut items)?;
        let limit = if with_rows { "" } else { " limit 0" };
        let select = |list: &str| site.scoped(format!("select {list} from {left}{limit}"));
        let is_alone = items.len() == 1;
        for item in &mut items {
            let star = if is_alone { "*".to_owned() } else { format!("{}.*", identifier(&item.alias)) };
            let names = session.describe(&select(&star))?.into_iter().map(|(name, _)| name);
            item.columns = names
                .filter(|name| !item.merged.iter().any(|merged| merged.eq_ignore_ascii_case(name)))
                .collect();
            if item.columns.iter().any(|name| name.eq_ignore_ascii_case("rowid")) {
                return Err(Error::step(
                    "a table function cannot be joined to a table with a column `rowid`",
                )
                .hint(format!("rename the column {PUT_IN_CTE}")));
            }
        }
        items.retain(|item| !item.columns.is_empty());
        let together = new_table();
        if is_alone {
            session.execute(&format!("create temp table {together} as {}", select("*")))?;
            items[0].table = together;
            return Ok(Self(items));
        }
        // The join runs once, so that the tables agree on the order of its rows.
        let list = |value: &dyn Fn(&Item, &str, String) -> String, at: usize| {
            let (item, numbered): (&Item, _) = (&items[at], |position| format!("c{at}_{position}"));
            joined(
                item.columns
                    .iter()
                    .enumerate()
                    .map(|(position, name)| value(item, &identifier(name), numbered(position))),
                ", ",
            )
        };
        let read =
            |item: &Item, name: &str, number| format!("{}.{name} as {number}", identifier(&item.alias));
        let all = joined((0..items.len()).map(|at| list(&read, at)), ", ");
        session.execute(&format!("create temp table {together} as {}", select(&all)))?;
        let lists: Vec<_> =
            (0..items.len()).map(|at| list(&|_, name, number| format!("{number} as {name}"), at)).collect();
        for (item, list) in items.iter_mut().zip(lists) {
            item.table = new_table();
            session.execute(&format!("create temp table {} as select {list} from {together}", item.table))?;
        }
        session.execute(&format!("drop table {together}"))?;
        Ok(Self(items))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An expression for a row's number.
    pub fn row(&self) -> String {
        self.0.first().map_or_else(|| "0".to_owned(), |item| format!("{}.rowid", identifier(&item.alias)))
    }

    pub fn from(&self) -> String {
        if self.is_empty() { String::new() } else { format!("from {}", self.tables()) }
    }

    fn tables(&self) -> String {
        let table =
            |(position, Item { table, alias, .. }): (usize, &Item)| match (position, identifier(alias)) {
                (0, alias) => format!("{table} as {alias}"),
                (_, alias) => format!("join {table} as {alias} on {alias}.rowid = {}", self.row()),
            };
        joined(self.0.iter().enumerate().map(table), " ")
    }

    /// `sql` with `raw.orders.id` as `orders.id`, since the frozen table is in no collection.
    pub fn requalified(&self, sql: &str) -> String {
        let mut text = sql.to_owned();
        let names = |token: &Token, name: &str| token.unquoted().eq_ignore_ascii_case(name);
        for window in tokens(sql).windows(4) {
            let [collection, dot, table, next] = window else { continue };
            let is_ours = |item: &Item| {
                item.collection.as_ref().is_some_and(|own| names(collection, own))
                    && names(table, &item.alias)
            };
            if dot.is(".") && next.is(".") && self.0.iter().any(is_ours) {
                let span = collection.span.start..dot.span.end;
                text.replace_range(span.clone(), &" ".repeat(span.len()));
            }
        }
        text
    }

    /// Adds the rows that those of `end_partition` join: one for each partition, with its partition
    /// columns, and nulls elsewhere. `firsts` is SQL for the numbers of the partitions' first rows.
    pub fn add_ends(&self, session: &mut Session, site: &Site, firsts: &str) -> Result<()> {
        let path =
            |key| tokens(site.part(key)).iter().filter(|token| !token.is(".")).map(Token::unquoted).collect();
        let keys: Vec<Vec<String>> = site.call.partition.iter().map(path).collect();
        for Item { alias, columns, table, collection, .. } in &self.0 {
            let value = |name: &String| {
                let own = [Some(name), Some(alias), collection.as_ref()];
                let is_key = |key: &Vec<String>| {
                    let mut parts = key.iter().rev().zip(own);
                    key.len() <= own.len()
                        && parts.all(|(part, own)| own.is_some_and(|own| own.eq_ignore_ascii_case(part)))
                };
                if keys.iter().any(is_key) { identifier(name) } else { "null".to_owned() }
            };
            let list = joined(columns.iter().map(value), ", ");
            session.execute(&format!(
                "insert into {table} select {list} from {table} where rowid in ({firsts}) order by rowid"
            ))?;
        }
        Ok(())
    }

    /// A left join would show the added row of a partition whose `end_partition` gave nothing.
    pub fn drop_idle_ends(&self, session: &mut Session, site: &Site, job: &Job, output: &str) -> Result<()> {
        let is_outer = tokens(site.part(&site.call.join)).first().is_some_and(|token| token.is("left"));
        if let Some(Item { table, .. }) = self.0.first().filter(|_| is_outer && job.function.ends) {
            let rows = job.input_rows;
            session.execute(&format!(
                "delete from {table} where rowid >= {rows} and rowid not in (select {LINK} from {output})"
            ))?;
        }
        Ok(())
    }

    /// The query, with the call replaced by the rows of the view `output`.
    pub fn rewrite(&self, site: &Site, output: &str) -> String {
        let rows = format!("select * exclude ({LINK}) from {output}");
        let call = site.call;
        let name = call.name.rsplit('.').next().unwrap_or_default();
        let alias = if call.has_alias { String::new() } else { format!(" as {}", identifier(name)) };
        let (start, replacement) = match &call.left {
            None => (call.span.start, format!("({rows}){alias}")),
            Some(left) => {
                let words = tokens(site.part(&call.join)).into_iter().filter(|token| !token.is("lateral"));
                let join = if call.lacks_condition {
                    "cross join".into()
                } else {
                    joined(words.map(|token| token.text), " ")
                };
                (
                    left.start,
                    format!("{} {join} lateral ({rows} where {LINK} = {}){alias}", self.tables(), self.row()),
                )
            }
        };
        let lines = "\n".repeat(site.text[start..call.span.end].matches('\n').count());
        self.requalified(&format!(
            "{}{replacement}{lines}{}",
            &site.text[..start],
            &site.text[call.span.end..]
        ))
    }
}

/// The tables of a `from` clause in DuckDB's syntax tree, under the names that the query knows them by.
fn collect(node: &Value, merged: &[String], items: &mut Vec<Item>) -> Result<()> {
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    if node["type"] == "JOIN" {
        let using: Vec<_> = node["using_columns"].as_array().into_iter().flatten().filter_map(text).collect();
        let kind = node["join_type"].as_str().unwrap_or_default();
        if node["ref_type"] == "NATURAL" || !using.is_empty() && ["RIGHT", "FULL", "OUTER"].contains(&kind) {
            return Err(Error::step(
                "a table function cannot follow a natural join, or a right or full one with `using`",
            )
            .hint(format!("put the join {PUT_IN_CTE}")));
        }
        collect(&node["left"], merged, items)?;
        return if ["SEMI", "ANTI"].contains(&kind) {
            Ok(())
        } else {
            collect(&node["right"], &[merged, &using].concat(), items)
        };
    }
    const UNNAMED: &str = "unnamed_subquery";
    let unnamed = || match items.iter().filter(|item| item.alias.starts_with(UNNAMED)).count() {
        0 => UNNAMED.to_owned(),
        before => format!("{UNNAMED}{}", before + 1),
    };
    let own_name = || text(&node["table_name"]).or_else(|| text(&node["function"]["function_name"]));
    let path = node["qualified_name"]["path"].as_array().filter(|path| path.len() == 2);
    let item = Item {
        alias: text(&node["alias"]).or_else(own_name).unwrap_or_else(unnamed),
        collection: path.filter(|_| text(&node["alias"]).is_none()).and_then(|path| text(&path[0])),
        merged: merged.to_vec(),
        ..Item::default()
    };
    items.push(item);
    Ok(())
}
