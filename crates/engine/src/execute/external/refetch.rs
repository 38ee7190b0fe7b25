//! All rows of a source with a cursor, fetched again, and how they meet the rows that its table has.
//!
//! A row of the table is *purged* if no fetched row has its key.

use tablemill_duck::convert::{Refusal, convert};
use tablemill_duck::relation::distinguishing;
use tablemill_model::external::External;
use tablemill_model::sql_text::{identifier, identifiers};
use tablemill_model::text::{counted, joined, listed};
use tablemill_model::widen::widen;
use tablemill_model::{Column, Contents, Error, Limit, Result, Schema, Type, Version, VersionId};

use crate::context::Context;
use crate::execute::Job;
use crate::write::{converts_exactly, widened};

const POSITION: &str = "__tablemill_position";

pub(super) struct Refetch<'a> {
    job: &'a Job<'a>,
    external: &'a External,
    fetched: Contents,
    limit: &'a Limit,
}

impl<'a> Refetch<'a> {
    /// Fails if the source's key repeats, since a later upsert would put one row in place of several.
    pub fn new(
        job: &'a Job<'a>,
        external: &'a External,
        fetched: Contents,
        limit: &'a Limit,
    ) -> Result<Self> {
        let refetch = Self { job, external, fetched, limit };
        refetch.require_unique_key(&refetch.fetched, "the fetched rows")?;
        Ok(refetch)
    }

    pub fn into_rows(self) -> Contents {
        self.fetched
    }

    /// For rows from somewhere else. They replace `base` if that loses none of its rows, which `key` identifies.
    pub fn in_place_of(self, base: &Version, key: &[String]) -> Result<Contents> {
        let lost = self.context().session(self.limit)?.count(&self.purged(base, key)?)?;
        if lost == 0 {
            return Ok(self.fetched);
        }
        let message = format!(
            "the table was not built from `{}` as that is now set, which lacks {} of it",
            self.external.locator,
            counted(lost, "row")
        );
        Err(Error::step(message)
            .hint(format!("undo the change to the source or its connection, {}", self.or_afresh())))
    }

    /// For rows from the same place. Gives them with the purged rows of `base`, and `base` if that only grew.
    pub fn keeping_purged_rows(
        self,
        base: &Version,
        key: &[String],
    ) -> Result<(Contents, Option<VersionId>)> {
        let context = self.context();
        let mut session = context.session(self.limit)?;
        let purged = context.write_part(&mut session, &self.purged(base, key)?)?;
        let purged = Contents::table(base.schema.clone(), vec![purged]);
        let mut table = self.fetched.clone();
        if purged.rows() > 0 {
            if !self.can_match(base, key) {
                let message =
                    format!("the key {} is gone, so purged rows cannot be told from others", listed(key));
                return Err(Error::step(message).hint(format!("bring the key back, {}", self.or_afresh())));
            }
            if let Some(name) = key.iter().find(|name| self.may_be_respelled(base, name)) {
                let message = format!(
                    "the key `{name}` is no longer text, so {} that the database seems to have purged may be spelled otherwise there",
                    counted(purged.rows(), "row")
                );
                return Err(Error::step(message).hint(format!("bring its type back, {}", self.or_afresh())));
            }
            table = self.with_purged(&purged)?;
            self.require_unique_key(&table, "the fetched rows and those that the database has purged")?;
        }
        match self.in_order_of(base, &table)? {
            Some(grown) => Ok((grown, Some(base.id.clone()))),
            None => Ok((table, None)),
        }
    }

    fn context(&self) -> &'a Context<'a> {
        self.job.context()
    }

    fn or_afresh(&self) -> String {
        format!("or drop those rows with `tablemill run {} --full-refresh`", self.job.builder.step.name())
    }

    fn require_unique_key(&self, rows: &Contents, which: &str) -> Result<()> {
        let (context, key) = (self.context(), &self.job.builder.step.outputs[0].write.key);
        key.iter().try_for_each(|name| rows.schema.require(name).map(drop))?;
        let (rows, names) = (context.scan(&rows.parts)?, identifiers(key));
        let repeated =
            format!("select {names} from {rows} group by {names} having count(*) > 1 order by all limit 5");
        let sample = context.session(self.limit)?.sample(&repeated)?;
        if sample.rows.is_empty() {
            return Ok(());
        }
        Err(Error::step(format!("the key {} is repeated in {which}", listed(key)))
            .sample(sample)
            .hint("set `key` to columns that tell all rows apart"))
    }

    /// Whether a column was text and is no longer, as when `A0EE…` becomes the UUID `a0ee…`.
    fn may_be_respelled(&self, base: &Version, name: &str) -> bool {
        let is_text = |schema: &Schema| schema.find(name).is_some_and(|column| column.kind == Type::Text);
        is_text(&base.schema) && !is_text(&self.fetched.schema)
    }

    fn can_match(&self, base: &Version, key: &[String]) -> bool {
        key.iter().all(|name| base.schema.find(name).is_some() && self.fetched.schema.find(name).is_some())
    }

    /// A query for the purged rows of `base`. Without `key` on both sides, rows match by all shared columns.
    fn purged(&self, base: &Version, key: &[String]) -> Result<String> {
        let by_key = self.can_match(base, key);
        let mut matches = Vec::new();
        for old in base.schema.iter().filter(|old| !by_key || key.iter().any(|name| old.is_named(name))) {
            if let Some(new) = self.fetched.schema.find(&old.name) {
                matches.push(is_same_value(old, new));
            }
        }
        let (old, new) = (self.context().scan(&base.parts)?, self.context().scan(&self.fetched.parts)?);
        let condition = if matches.is_empty() { "false".to_owned() } else { matches.join(" and ") };
        let query = format!("select old.* from {old} old anti join {new} new on {condition}");
        if by_key || self.fetched.rows() >= base.rows() {
            return Ok(query);
        }
        // Rows may agree in the shared columns, but fewer rows cannot stand for them all.
        Ok(format!("from {old}"))
    }

    /// The purged rows and then the fetched ones. A column that the database has dropped stays, if a purged row
    /// has a value in it.
    fn with_purged(&self, purged: &Contents) -> Result<Contents> {
        let context = self.context();
        let mut session = context.session(self.limit)?;
        let mut columns = Vec::new();
        for new in self.fetched.schema.iter() {
            columns.push(match purged.schema.find(&new.name) {
                Some(old) => new.retyped(self.type_for(purged, old, &new.kind)?),
                None => new.clone(),
            });
        }
        for old in purged.schema.iter().filter(|old| self.fetched.schema.find(&old.name).is_none()) {
            let values =
                format!("from {} where {} is not null", context.scan(&purged.parts)?, identifier(&old.name));
            if session.count(&values)? > 0 {
                columns.push(old.clone());
            }
        }
        let schema = Schema::new(columns)?;
        let refusal = |column: &Column| {
            let which =
                format!("{} cannot hold exactly, and purged rows are kept with the others", column.kind);
            (which, self.hint_for_type(&column.name))
        };
        let mut parts = Vec::new();
        for rows in [purged, &self.fetched] {
            parts.push(context.write_part(&mut session, &context.converted(rows, &schema, refusal)?)?);
        }
        let parts = context.at_least_one(parts, &schema, self.limit)?;
        Ok(Contents::table(schema, parts))
    }

    /// The type of a column that holds the `old` values of purged rows, and fetched ones of type `new`.
    fn type_for(&self, purged: &Contents, old: &Column, new: &Type) -> Result<Type> {
        if let Some(kind) = widened(self.context(), new, purged, old, self.limit)? {
            return Ok(kind);
        }
        // The zone in which the database converted its own rows is not known, so the user must ask for this.
        let is_moment = |kind: &Type| matches!(kind, Type::Date | Type::Timestamp { .. });
        let is_asked = self.external.options.types.keys().any(|name| old.is_named(name));
        let guesses_zone = is_moment(&old.kind) && is_moment(new) && !is_asked;
        if !guesses_zone && converts_exactly(self.context(), purged, old, new, self.limit)? {
            return Ok(new.clone());
        }
        let message = format!(
            "`{}` is {new} in the database, and {} in {} that it has purged",
            old.name,
            old.kind,
            counted(purged.rows(), "row")
        );
        Err(Error::step(message).hint(self.hint_for_type(&old.name)))
    }

    fn hint_for_type(&self, column: &str) -> String {
        format!("give `{column}` a type that holds both in the source's `types`, {}", self.or_afresh())
    }

    /// `table` with the rows of `base` first and in their order, if it has them all with the values they had.
    fn in_order_of(&self, base: &Version, table: &Contents) -> Result<Option<Contents>> {
        let context = self.context();
        let mut shared = Vec::new();
        for old in base.schema.iter() {
            match table.schema.find(&old.name) {
                Some(new)
                    if widen(&old.kind, &new.kind).is_some()
                        && converts_exactly(context, base, old, &new.kind, self.limit)? =>
                {
                    shared.push(new.clone());
                }
                _ => return Ok(None),
            }
        }
        let shared = Schema::new(shared)?;
        let old = context.converted(base, &shared, |_| Default::default())?;
        let new = context.scan(&table.parts)?;
        let pairs = distinguishing(&shared, "old.").into_iter().zip(distinguishing(&shared, "new."));
        let same = joined(pairs.map(|(old, new)| format!("{old} is not distinct from {new}")), " and ");
        let mut session = context.session(self.limit)?;
        session.execute(&format!(
            "create temp table positioned as select new.*, old.{POSITION} from {new} new
             left join (select *, row_number() over () as {POSITION} from ({old})) old on {same}"
        ))?;
        // Each row on either side must have met one row of the other at most.
        let met = format!("select {POSITION} from positioned where {POSITION} is not null");
        if session.count("from positioned")? != table.rows()
            || session.count(&met)? != base.rows()
            || session.count(&format!("select distinct * from ({met})"))? != base.rows()
        {
            return Ok(None);
        }
        let ordered = format!("select * exclude ({POSITION}) from positioned order by {POSITION} nulls last");
        Ok(Some(Contents::table(table.schema.clone(), vec![context.write_part(&mut session, &ordered)?])))
    }
}

/// Whether the rows `old` and `new` agree in a column whose type may have changed.
fn is_same_value(old: &Column, new: &Column) -> String {
    let kind = widen(&old.kind, &new.kind).unwrap_or(Type::Text);
    let which = format!("cannot be compared with the other rows' values as {kind}");
    let refusal = Refusal { column: &old.name, which, hint: "give the column its earlier type in `types`" };
    let value = |row: &str, column: &Column| {
        convert(&format!("{row}.{}", identifier(&column.name)), &column.kind, &kind, &refusal)
    };
    format!("{} is not distinct from {}", value("old", old), value("new", new))
}
