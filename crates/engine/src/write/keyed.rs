//! Strategies that find rows by key. Null keys match each other.
//!
//! Each builds temporary tables: `incoming` from the batch, and `matched`, the table's rows with those
//! keys and the part that each is in. From these it knows which parts to rewrite.

use tablemill_duck::Session;
use tablemill_duck::relation::{distinguishing, row_digest, scan};
use tablemill_model::sql_text::{identifier, identifiers, literal};
use tablemill_model::text::joined;
use tablemill_model::{Column, Error, Result, Type, Write};

use super::Splice;
use super::fit::Fitted;
use crate::context::Context;

const PART: &str = "__tablemill_part";

pub(super) struct Merge<'a> {
    context: &'a Context<'a>,
    pub write: &'a Write,
    pub fitted: &'a Fitted,
    pub session: Session,
    key: &'a [String],
}

impl<'a> Merge<'a> {
    pub fn new(context: &'a Context<'a>, write: &'a Write, fitted: &'a Fitted) -> Result<Self> {
        let key = if write.key.is_empty() { &write.partition } else { &write.key };
        let mut session = context.session(context.limit())?;
        session.define_view("batch", &fitted.incoming)?;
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
            self.not_later()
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
        let digest = |session: &mut Session, rows| session.text(&row_digest(&self.fitted.own, rows));
        let session = &mut self.session;
        if session.count("from matched")? == session.count("from incoming")?
            && digest(session, "matched")? == digest(session, "incoming")?
        {
            return Ok(Splice::default());
        }
        self.replace("incoming", "true", &format!("(from incoming {order})"))
    }

    pub fn temporary(&mut self, name: &str, query: &str) -> Result<()> {
        Ok(self.session.execute(&format!("create temp table {name} as {query}"))?)
    }

    /// Defines `incoming` as the batch with one row for each key, or fails and shows a key that has no winner.
    pub fn one_row_per_key(&mut self) -> Result<()> {
        let key = identifiers(self.key);
        let repeated = |rows: &str| {
            format!("select {key}, count(*) as {PART} from {rows} group by {key} having count(*) > 1")
        };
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
            && self.session.count(&format!("{} limit 1", repeated(rows)))? > 0
        {
            let latest = format!("rank() over (partition by {key} order by {timestamp} desc nulls last) = 1");
            self.temporary("latest", &format!("select distinct * from batch qualify {latest}"))?;
            rows = "latest";
        }
        let mut sample = self.session.sample(&format!("{} order by {key} limit 5", repeated(rows)))?;
        if let Some(first) = sample.rows.first() {
            let values = self
                .key
                .iter()
                .zip(first)
                .map(|(name, value)| format!("{name} = {}", value.as_deref().unwrap_or("null")));
            let (tie, hint) = match &self.write.timestamp {
                Some(timestamp) => (format!(" with the same `{timestamp}`"), "keep one of them in the step"),
                None => {
                    (String::new(), "keep one of them in the step, or set `timestamp` to say which row wins")
                }
            };
            let message = format!("the key {} is repeated in the new rows{tie}", joined(values, ", "));
            sample.columns.splice(self.key.len().., ["rows".to_owned()]);
            return Err(Error::step(message).sample(sample).hint(hint));
        }
        Ok(self.session.define_view("incoming", &format!("from {rows}"))?)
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

    /// Whether the timestamp keeps the row `new` from replacing `old`. Null is earlier than any time.
    pub fn not_later(&self) -> String {
        self.write.timestamp.as_deref().map(identifier).map_or("false".to_owned(), |timestamp| {
            format!("(new.{timestamp} is null or coalesce(new.{timestamp} <= old.{timestamp}, false))")
        })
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
        Ok(Splice { removed: Vec::new(), added: self.context.write_parts(&mut self.session, rows)? })
    }

    /// Removes the rows of `matched` that pass `removable` and have a key in the table `keys`, and adds `rows`.
    pub fn replace(&mut self, keys: &str, removable: &str, rows: &str) -> Result<Splice> {
        let removed = format!("{} and {removable}", self.same_key("old", "new"));
        let touched = self.session.texts(&format!(
            "select distinct old.{PART} from matched old semi join {keys} new on {removed}"
        ))?;
        let touched: Vec<std::path::PathBuf> =
            touched.into_iter().flatten().flatten().map(Into::into).collect();
        if touched.is_empty() {
            return self.insert(rows);
        }
        let paths = self.context.store.open_parts(&self.fitted.table.parts)?;
        let positions: Vec<usize> =
            (0..paths.len()).filter(|position| touched.contains(&paths[*position])).collect();
        if !touched.iter().all(|path| paths.contains(path)) {
            return Err(Error::internal("DuckDB named a part that the table does not have"));
        }
        // By position, since one file may be a part twice.
        let old = scan(positions.iter().map(|position| &paths[*position]), "");
        let survivors = format!("select old.* from {old} old anti join {keys} new on {removed}");
        Ok(Splice { removed: positions, ..self.insert(&format!("{survivors} union all by name {rows}"))? })
    }

    pub fn without_part(rows: &str) -> String {
        format!("(select * exclude ({PART}) from {rows})")
    }
}
