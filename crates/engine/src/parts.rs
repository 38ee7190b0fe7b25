//! A table's Parquet parts: reading, writing, slicing and merging them.

use std::ops::Range;

use tablemill_duck::convert::{Refusal, convert};
use tablemill_duck::footer::rows_in;
use tablemill_duck::relation::{self, select_list};
use tablemill_duck::{Session, sql_type};
use tablemill_model::sql_text::identifier;
use tablemill_model::{Column, Contents, Error, Limit, Part, Result, Schema};

use crate::context::Context;

/// Small parts are merged once there are this many of a like size.
const MERGE_AT: usize = 8;
/// DuckDB takes quadratic time to copy many files in order, so more than this many are merged in rounds.
const MERGE_AT_MOST: usize = 200;
const SMALL_ROWS: u64 = 250_000;
const SMALL_BYTES: u64 = 16 << 20;

impl Context<'_> {
    /// A table expression over parts, in their stored types.
    pub fn scan(&self, parts: &[Part]) -> Result<String> {
        Ok(relation::scan(self.store.open_parts(parts)?, ""))
    }

    /// Writes a query that gives stored types, keeping its order.
    pub fn write_part(&self, session: &mut Session, query: &str) -> Result<Part> {
        let path = self.scratch.path(".parquet");
        let rows = session.write_stored(query, &path)?;
        self.scratch.part(&path, rows)
    }

    /// Writes the result of any query as a table.
    pub fn write_table(&self, session: &mut Session, query: &str) -> Result<Contents> {
        let path = self.scratch.path(".parquet");
        let written = session.write_query(query, &path)?;
        Ok(Contents::table(written.schema, vec![self.scratch.part(&path, written.rows)?]))
    }

    /// Writes a query that gives stored types as parts small enough to rewrite singly, in any order.
    pub fn write_parts(&self, session: &mut Session, query: &str) -> Result<Vec<Part>> {
        let folder = self.scratch.path("");
        session.write_split(query, &folder)?;
        let mut paths = folder
            .read_dir()
            .into_iter()
            .flatten()
            .map(|entry| Ok(entry?.path()))
            .collect::<Result<Vec<_>>>()?;
        paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
        paths.iter().map(|path| self.scratch.part(path, rows_in(path)?)).collect()
    }

    /// The parts that hold rows or, failing those, one empty part, which tells readers the columns.
    pub fn at_least_one(&self, mut parts: Vec<Part>, schema: &Schema, limit: &Limit) -> Result<Vec<Part>> {
        if parts.iter().any(|part| part.rows > 0) {
            parts.retain(|part| part.rows > 0);
        } else if parts.is_empty() {
            let nulls =
                select_list(schema, |_, column| format!("null::{}", sql_type::name(&column.kind.stored())));
            parts.push(self.write_part(&mut self.session(limit)?, &format!("select {nulls} where false"))?);
        } else {
            parts.truncate(1);
        }
        Ok(parts)
    }

    /// Parts that hold just these rows. Only a part that the range cuts through is written again.
    pub fn slice(&self, contents: &Contents, rows: Range<u64>, limit: &Limit) -> Result<Vec<Part>> {
        let (mut parts, mut start) = (Vec::new(), 0);
        for part in &contents.parts {
            let (from, to) = (rows.start.max(start), rows.end.min(start + part.rows));
            if from < to && to - from == part.rows {
                parts.push(part.clone());
            } else if from < to {
                let query = format!(
                    "from {} limit {} offset {}",
                    self.scan(std::slice::from_ref(part))?,
                    to - from,
                    from - start
                );
                parts.push(self.write_part(&mut self.session(limit)?, &query)?);
            }
            start += part.rows;
        }
        Ok(parts)
    }

    /// Just these rows, as a table that can be read even if there are none.
    pub fn portion(&self, table: &Contents, rows: Range<u64>, limit: &Limit) -> Result<Contents> {
        let parts = self.at_least_one(self.slice(table, rows, limit)?, &table.schema, limit)?;
        Ok(Contents::table(table.schema.clone(), parts))
    }

    /// A table's first `rows`, and the others.
    pub fn cut_at(&self, table: &Contents, rows: u64, limit: &Limit) -> Result<[Contents; 2]> {
        Ok([self.portion(table, 0..rows, limit)?, self.portion(table, rows..table.rows(), limit)?])
    }

    /// The number of rows in version `earlier`, if `later` only adds rows to it, and has the same columns.
    pub fn rows_kept(&self, earlier: &str, later: &str) -> Result<Option<u64>> {
        let Some(rows) = self.store.rows_shared(later, earlier)? else { return Ok(None) };
        let schema =
            |id| Ok::<_, Error>(self.store.version_record(id)?.map(|version| version.contents.schema));
        Ok((schema(earlier)? == schema(later)?).then_some(rows))
    }

    /// `earlier` with the rows of `added`, which has the same columns, after its own.
    pub fn extended(&self, earlier: &Contents, added: Vec<Part>, limit: &Limit) -> Result<Contents> {
        let parts = self.at_least_one([earlier.parts.clone(), added].concat(), &earlier.schema, limit)?;
        Ok(Contents::table(earlier.schema.clone(), self.merge_small(parts, limit)?))
    }

    /// Merges small parts at the end, keeping the rows in order. A part joins only those that together
    /// outweigh it, so each row is rewritten a few times however long the table keeps growing.
    pub fn merge_small(&self, mut parts: Vec<Part>, limit: &Limit) -> Result<Vec<Part>> {
        let small =
            parts.iter().rev().take_while(|part| part.rows < SMALL_ROWS && part.bytes < SMALL_BYTES).count();
        let (mut after, mut count) = (0, 0);
        for (part, taken) in parts.iter().rev().take(small).zip(1..) {
            if part.rows * 4 <= after {
                count = taken;
            }
            after += part.rows;
        }
        if count < MERGE_AT {
            return Ok(parts);
        }
        let mut session = self.session(limit)?;
        let mut tail = parts.split_off(parts.len() - count).into_iter().peekable();
        while tail.peek().is_some() {
            let (mut group, mut rows, mut bytes) = (Vec::new(), 0, 0);
            while let Some(part) = tail
                .next_if(|_| group.len() < MERGE_AT_MOST && rows < 4 * SMALL_ROWS && bytes < 4 * SMALL_BYTES)
            {
                (rows, bytes) = (rows + part.rows, bytes + part.bytes);
                group.push(part);
            }
            parts.push(self.write_part(&mut session, &format!("from {}", self.scan(&group)?))?);
        }
        if count > MERGE_AT_MOST { self.merge_small(parts, limit) } else { Ok(parts) }
    }

    /// A query that gives the rows of `contents` in the stored types of `schema`. Columns match by name, and
    /// those that `contents` lacks are null. `refusal` words the error for a value that would change.
    pub fn converted(
        &self,
        contents: &Contents,
        schema: &Schema,
        refusal: impl Fn(&Column) -> (String, String),
    ) -> Result<String> {
        let list = select_list(schema, |_, column| {
            let (value, kind) = match contents.schema.find(&column.name) {
                Some(old) => (identifier(&old.name), &old.kind),
                None => return format!("null::{}", sql_type::name(&column.kind.stored())),
            };
            let (which, hint) = refusal(column);
            convert(&value, kind, &column.kind, &Refusal { column: &column.name, which, hint: &hint })
        });
        Ok(format!("select {list} from {}", self.scan(&contents.parts)?))
    }
}
