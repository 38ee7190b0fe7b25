//! Strategies that find rows by key. Null keys match each other.
//!
//! Each builds temporary tables: `incoming` from the batch, and `matched`, the table's rows with those
//! keys and the part that each is in. From these it knows which parts to rewrite.

use std::collections::HashSet;
use std::path::PathBuf;

use tablemill_duck::Session;
use tablemill_duck::relation::{difference_in_any_order, distinguishing, row_digest, scan};
use tablemill_model::sql_text::{identifier, identifiers, literal};
use tablemill_model::text::joined;
use tablemill_model::{Column, Error, Result, Type, Write};

use super::fit::Fitted;
use super::{Splice, Target};
use crate::context::Context;

pub(super) const PART: &str = "__tablemill_part";

pub(super) struct Merge<'a> {
    pub context: &'a Context<'a>,
    pub write: &'a Write,
    pub fitted: &'a Fitted,
    pub session: Session,
    key: &'a [String],
}

impl<'a> Merge<'a> {
    pub fn new(context: &'a Context<'a>, target: &Target<'a>, fitted: &'a Fitted) -> Result<Self> {
        let write = target.write;
        let key = if write.key.is_empty() { &write.partition } else { &write.key };
        let mut session = context.session(target.limit)?;
        session.define_view("batch", &fitted.incoming)?;
        let is_float = |name: &&String| {
            fitted.own.find(name).is_some_and(|column| matches!(column.kind, Type::Float32 | Type::Float64))
        };
        if let Some(name) = write.timestamp.as_ref().filter(is_float)
            && session.count(&format!("from batch where isnan({}) limit 1", identifier(name)))? > 0
        {
            return Err(Error::step(format!(
                "the `timestamp` column `{name}` holds NaN, which sorts after every time"
            ))
            .hint("make it null in the step"));
        }
        Ok(Self { context, write, fitted, session, key })
    }

    pub fn upsert(mut self) -> Result<Splice> {
        self.one_row_per_key()?;
        if self.fitted.table.parts.is_empty() {
            return self.insert("from incoming");
        }
        self.find_matches()?;
        let stands = format!(
            "{} and ({} or {})",
            self.same_key("old", "new"),
            self.same_values(&self.fitted.own),
            self.is_outdated()
        );
        self.temporary(
            "changes",
            &format!("select new.* from incoming new anti join matched old on {stands}"),
        )?;
        self.replace("changes", "true", "from changes")
    }

    /// Also replaces partitions, which are keys that many rows share.
    pub fn delete_insert(mut self) -> Result<Splice> {
        self.session.define_view("incoming", "from batch")?;
        let order = if self.write.partition.is_empty() {
            String::new()
        } else {
            format!("order by {}", identifiers(self.key))
        };
        if self.fitted.table.parts.is_empty() {
            return self.insert(&format!("from incoming {order}"));
        }
        self.find_matches()?;
        if self.matches_are_the_batch()? {
            return Ok(Splice::default());
        }
        self.replace("incoming", "true", &format!("(from incoming {order})"))
    }

    /// Whether `matched` and `incoming` hold the very same rows. Their digests can only prove that they differ.
    fn matches_are_the_batch(&mut self) -> Result<bool> {
        let (session, columns) = (&mut self.session, &self.fitted.own);
        if session.count("from matched")? != session.count("from incoming")?
            || session.text(&row_digest(columns, "matched"))?
                != session.text(&row_digest(columns, "incoming"))?
        {
            return Ok(false);
        }
        Ok(session.count(&difference_in_any_order(columns, "matched", "incoming"))? == 0)
    }

    pub fn temporary(&mut self, name: &str, query: &str) -> Result<()> {
        Ok(self.session.execute(&format!("create temp table {name} as {query}"))?)
    }

    /// Defines `incoming` as the batch with one row for each key, or fails and shows a key that has no winner.
    pub fn one_row_per_key(&mut self) -> Result<()> {
        let key = identifiers(self.key);
        let mut rows = "batch";
        if self.write.dedupe {
            let latest =
                self.write.dedupe_by.iter().map(|name| format!("{} desc nulls last", identifier(name)));
            // Ties go by the other values, so that the same rows always give the same winner.
            let order = joined(latest.chain(self.fitted.own.names().map(identifier)), ", ");
            self.temporary(
                "latest",
                &format!("from batch qualify row_number() over (partition by {key} order by {order}) = 1"),
            )?;
            rows = "latest";
        } else if let Some(timestamp) = self.write.timestamp.as_deref().map(identifier)
            && self.has_repeated_keys(rows)?
        {
            let latest = format!("rank() over (partition by {key} order by {timestamp} desc nulls last) = 1");
            self.temporary("latest", &self.without_copies(&format!("(from batch qualify {latest})")))?;
            rows = "latest";
        }
        self.refuse_repeats(rows, &key)?;
        Ok(self.session.define_view("incoming", &format!("from {rows}"))?)
    }

    pub fn has_repeated_keys(&mut self, rows: &str) -> Result<bool> {
        let key = identifiers(self.key);
        Ok(self.session.count(&format!("select 1 from {rows} group by {key} having count(*) > 1 limit 1"))?
            > 0)
    }

    /// A query that gives each distinct row once. `select distinct` would take `-0.0` for `0.0`.
    pub fn without_copies(&self, rows: &str) -> String {
        format!("select distinct on ({}) * from {rows}", distinguishing(&self.fitted.own, "").join(", "))
    }

    /// Fails, and shows the key, if two of `rows` agree in the columns `by`.
    pub fn refuse_repeats(&mut self, rows: &str, by: &str) -> Result<()> {
        let key = identifiers(self.key);
        let repeated =
            format!("select {key}, count(*) as {PART} from {rows} group by {by} having count(*) > 1");
        let mut sample = self.session.sample(&format!("{repeated} order by {key} limit 5"))?;
        let Some(first) = sample.rows.first() else { return Ok(()) };
        let (tie, hint) = match &self.write.timestamp {
            Some(timestamp) => (format!(" with the same `{timestamp}`"), "keep one of them in the step"),
            None => (String::new(), "keep one of them in the step, or set `timestamp` to say which row wins"),
        };
        let message = format!("the key {} is repeated in the new rows{tie}", self.shown_key(first));
        sample.columns.splice(self.key.len().., ["rows".to_owned()]);
        Err(Error::step(message).sample(sample).hint(hint))
    }

    /// `a = 1, b = null`, from a row that starts with the key's columns.
    pub fn shown_key(&self, row: &[Option<String>]) -> String {
        let pair = |(name, value): (&String, &Option<String>)| {
            format!("{name} = {}", value.as_deref().unwrap_or("null"))
        };
        joined(self.key.iter().zip(row).map(pair), ", ")
    }

    pub fn same_key(&self, a: &str, b: &str) -> String {
        joined(
            self.key
                .iter()
                .map(|name| identifier(name))
                .map(|name| format!("{a}.{name} is not distinct from {b}.{name}")),
            " and ",
        )
    }

    /// Whether the rows `old` and `new` agree in these columns.
    pub fn same_values(&self, columns: &[Column]) -> String {
        let pairs = distinguishing(columns, "old.").into_iter().zip(distinguishing(columns, "new."));
        joined(
            pairs.map(|(old, new)| format!("{old} is not distinct from {new}")).chain(["true".to_owned()]),
            " and ",
        )
    }

    /// Whether the timestamp keeps the row `new` from replacing `old`.
    pub fn is_outdated(&self) -> String {
        match self.write.timestamp.as_deref().map(identifier) {
            None => "false".to_owned(),
            Some(timestamp) if self.write.only_if_later => {
                format!("(new.{timestamp} is null or coalesce(new.{timestamp} <= old.{timestamp}, false))")
            }
            Some(timestamp) => format!("coalesce(new.{timestamp} < old.{timestamp}, false)"),
        }
    }

    /// The table's rows so far, each with the path of its part.
    pub fn table_rows(&self) -> Result<String> {
        Ok(scan(self.context.store.open_parts(&self.fitted.table.parts)?, &format!(", filename = '{PART}'")))
    }

    /// Defines `matched`: the rows that have an incoming key.
    pub fn find_matches(&mut self) -> Result<()> {
        let (rows, same_key) = (self.table_rows()?, self.same_key("old", "new"));
        let bounds = self.key_bounds()?;
        let by_key = format!(
            "select old.* from (from {rows} where {bounds}) old semi join incoming new on {same_key}"
        );
        self.temporary("matched", &by_key)
    }

    /// A filter that every incoming key passes, by which DuckDB skips parts without reading them.
    fn key_bounds(&mut self) -> Result<String> {
        let mut filters = vec!["true".to_owned()];
        for column in
            self.fitted.own.iter().filter(|column| self.key.iter().any(|name| column.is_named(name)))
        {
            if !matches!(
                column.kind.stored(),
                Type::Int { .. } | Type::Decimal { .. } | Type::Text | Type::Date | Type::Timestamp { .. }
            ) {
                continue;
            }
            let name = identifier(&column.name);
            let query = format!(
                "select min({name})::varchar, max({name})::varchar from incoming having count({name}) = count(*)"
            );
            if let Some([Some(least), Some(most)]) = self.session.texts(&query)?.first().map(Vec::as_slice)
                && !least.contains('\0')
                && !most.contains('\0')
            {
                filters.push(format!("{name} between {} and {}", literal(least), literal(most)));
            }
        }
        Ok(filters.join(" and "))
    }

    pub fn insert(&mut self, rows: &str) -> Result<Splice> {
        Ok(Splice { removed: HashSet::new(), added: self.context.write_parts(&mut self.session, rows)? })
    }

    /// Removes the rows of `matched` that pass `removable` and have a key in the table `keys`, and adds `rows`.
    pub fn replace(&mut self, keys: &str, removable: &str, rows: &str) -> Result<Splice> {
        let removed = format!("{} and {removable}", self.same_key("old", "new"));
        let touched = self.session.texts(&format!(
            "select distinct old.{PART} from matched old semi join {keys} new on {removed}"
        ))?;
        let touched: HashSet<PathBuf> = touched.into_iter().flatten().flatten().map(Into::into).collect();
        if touched.is_empty() {
            return self.insert(rows);
        }
        let paths = self.context.store.open_parts(&self.fitted.table.parts)?;
        let positions: Vec<usize> =
            (0..paths.len()).filter(|position| touched.contains(&paths[*position])).collect();
        if positions.iter().map(|position| &paths[*position]).collect::<HashSet<_>>().len() != touched.len() {
            return Err(Error::internal("DuckDB named a part that the table does not have"));
        }
        // By position, since one file may be a part twice.
        let old = scan(positions.iter().map(|position| &paths[*position]), "");
        let survivors = format!("select old.* from {old} old anti join {keys} new on {removed}");
        let added = self.insert(&format!("{survivors} union all by name {rows}"))?.added;
        Ok(Splice { removed: positions.into_iter().collect(), added })
    }
}
