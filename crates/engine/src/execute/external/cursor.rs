//! A source with a cursor. Its table keeps rows that the database has purged, so it is never simply replaced.
//!
//! | Since the last run | The source |
//! |---|---|
//! | nothing changed | fetches the rows from its cursor on, to upsert them |
//! | the columns, `cursor`, `key` or `types` changed | fetches all rows, and keeps the purged ones |
//! | the database, `table` or `query` changed | fetches all rows, and fails if the table has any other |

use tablemill_connect::Cursor;
use tablemill_model::external::{Address, External, Locator};
use tablemill_model::sql_text::{identifier, identifiers, without_terminator};
use tablemill_model::text::{counted, listed};
use tablemill_model::{Column, Contents, Error, Limit, Result, Schema, Shape, Type, Write};

use super::refetch::Refetch;
use super::state::{State, Tracked, origin};
use crate::context::Context;
use crate::execute::{Job, Yielded};

pub(super) fn execute(job: &Job, external: &External, column: &str, limit: &Limit) -> Result<Yielded> {
    let (context, key) = (job.context(), &job.builder.step.outputs[0].write.key);
    let (mut state, earlier) = (State::new(job, external)?, State::saved(job)?);
    let origin = origin(job, external)?;
    let tracked = earlier.as_ref().and_then(|earlier| earlier.tracked.as_ref());
    let unchanged = earlier.as_ref().filter(|earlier| earlier.subject == state.subject);

    if let (Some(earlier), Some(base)) = (unchanged, job.base) {
        let columns = tracked.map_or(&base.schema, |tracked| &tracked.columns);
        if let Some(fetched) = fetch_new(job, external, earlier, columns, limit)? {
            let Fetched { rows, mut yielded } = fetched.latest_of_each_key(context, key, column, limit)?;
            state.cursor = highest(context, &rows, column, limit)?.or(earlier.cursor.clone());
            state.tracked = Some(Tracked { origin, key: key.clone(), columns: columns.clone() });
            yielded.outputs = vec![Some((with_columns_of(context, rows, &base.schema, limit)?, None))];
            yielded.state = Some(serde_json::to_string(&state)?);
            return Ok(yielded);
        }
    }

    let fetched = fetch(job, external, None, limit)?;
    let Fetched { rows, mut yielded } = fetched.latest_of_each_key(context, key, column, limit)?;
    state.cursor = highest(context, &rows, column, limit)?;
    let columns = rows.schema.clone();
    let refetch = Refetch::new(job, external, rows, limit)?;
    let earlier_key = tracked.map_or(key, |tracked| &tracked.key);
    let is_same_origin = unchanged.is_some() || tracked.is_some_and(|tracked| tracked.origin == origin);
    let had_no_cursor = earlier.as_ref().is_some_and(|earlier| earlier.cursor.is_none() && tracked.is_none());
    let output = match job.base.filter(|base| base.shape == Shape::Table && base.rows() > 0) {
        Some(base) if is_same_origin => refetch.keeping_purged_rows(base, earlier_key)?,
        Some(base) if !had_no_cursor => (refetch.in_place_of(base, earlier_key)?, None),
        _ => (refetch.into_rows(), None),
    };
    state.tracked = Some(Tracked { origin, key: key.clone(), columns });
    yielded.outputs = vec![Some(output)];
    yielded.writes = vec![(0, Write::default())];
    yielded.state = Some(serde_json::to_string(&state)?);
    Ok(yielded)
}

struct Fetched {
    rows: Contents,
    /// All else that reading them gave.
    yielded: Yielded,
}

/// The rows as the database has them, with no regard to the table's types.
fn fetch(job: &Job, external: &External, cursor: Option<&Cursor>, limit: &Limit) -> Result<Fetched> {
    let alone = Job { state: None, base: None, inputs: Vec::new(), ..*job };
    let mut yielded = super::fetch(&alone, external, None, cursor, limit)?;
    match yielded.outputs.pop().flatten() {
        Some((rows, _)) => Ok(Fetched { rows, yielded }),
        None => Err(Error::internal("a fetch gave no table")),
    }
}

impl Fetched {
    /// Keeps only the latest row of a key that repeats, as fetching its rows in separate runs would.
    /// Rows whose order is not clear all stay, and are refused later.
    fn latest_of_each_key(
        mut self,
        context: &Context,
        key: &[String],
        column: &str,
        limit: &Limit,
    ) -> Result<Self> {
        key.iter().try_for_each(|name| self.rows.schema.require(name).map(drop))?;
        // The database may sort text in another order.
        if self.rows.schema.require(column)?.kind == Type::Text {
            return Ok(self);
        }
        let (names, cursor, rows) = (identifiers(key), identifier(column), context.scan(&self.rows.parts)?);
        let mut session = context.session(limit)?;
        if session.count(&format!("select 1 from {rows} group by {names} having count(*) > 1 limit 1"))? == 0
        {
            return Ok(self);
        }
        let is_latest = format!("{cursor} is null or {cursor} = max({cursor}) over (partition by {names})");
        let latest = context.write_part(&mut session, &format!("from {rows} qualify {is_latest}"))?;
        let message = format!(
            "the key {} repeats in the database, so only its row with the highest `{column}` is kept: {} left out",
            listed(key),
            counted(self.rows.rows() - latest.rows, "row")
        );
        self.yielded.warnings.push(
            Error::step(message).hint("to keep them all, set `key` to columns that tell all rows apart"),
        );
        self.rows.parts = vec![latest];
        Ok(self)
    }
}

/// The rows from the cursor on. `None` if the database no longer has `columns`: the rows before the cursor may
/// have changed with them.
fn fetch_new(
    job: &Job,
    external: &External,
    earlier: &State,
    columns: &Schema,
    limit: &Limit,
) -> Result<Option<Fetched>> {
    match fetch(job, external, earlier.cursor.as_ref(), limit) {
        Ok(fetched) if are_same_columns(columns, &fetched.rows.schema) => Ok(Some(fetched)),
        Ok(_) => Ok(None),
        // The database refuses the cursor's value if its column has got another type.
        Err(error) => match fetch(job, &without_rows(external), None, limit) {
            Ok(empty) if !are_same_columns(columns, &empty.rows.schema) => Ok(None),
            _ => Err(error),
        },
    }
}

/// A source with the same columns and no rows.
fn without_rows(external: &External) -> External {
    let relation = match &external.locator.address {
        Address::Query(query) => format!("({}\n) as probe", without_terminator(query)),
        Address::Table(name) | Address::Path(name) => name.clone(),
    };
    let address = Address::Query(format!("select * from {relation} where 1 = 0"));
    External { locator: Locator { address, ..external.locator.clone() }, ..external.clone() }
}

fn are_same_columns(a: &Schema, b: &Schema) -> bool {
    // A `numeric` with no declared digits arrives with those that the fetched values need, and 18 to spare.
    let follows_values = |kind: &Type| matches!(kind, Type::Decimal { precision, scale } if *precision == 38 || precision - scale >= 18);
    let is_kept = |old: &Column| {
        b.find(&old.name).is_some_and(|new| {
            new.kind == old.kind || (follows_values(&old.kind) && follows_values(&new.kind))
        })
    };
    a.len() == b.len() && a.iter().all(is_kept)
}

/// `rows`, with null in the table's columns that only purged rows have.
fn with_columns_of(context: &Context, rows: Contents, table: &Schema, limit: &Limit) -> Result<Contents> {
    let lacking = table.iter().filter(|column| rows.schema.find(&column.name).is_none());
    let schema = Schema::new(rows.schema.iter().chain(lacking).cloned().collect())?;
    if schema == rows.schema {
        return Ok(rows);
    }
    let query = context.converted(&rows, &schema, |_| Default::default())?;
    Ok(Contents::table(schema, vec![context.write_part(&mut context.session(limit)?, &query)?]))
}

fn highest(context: &Context, batch: &Contents, column: &str, limit: &Limit) -> Result<Option<Cursor>> {
    let kind = &batch.schema.require(column)?.kind;
    if !kind.is_number() && !matches!(kind, Type::Date | Type::Timestamp { .. } | Type::Text) {
        let error = Error::step(format!("the cursor `{column}` has the type {kind}"));
        return Err(error.hint("choose a column of numbers, dates, timestamps or texts"));
    }
    let name = identifier(column);
    // No later row could be past NaN or infinity.
    let is_finite = match kind {
        Type::Float32 | Type::Float64 | Type::Date | Type::Timestamp { nanos: false, .. } => {
            format!("isfinite({name})")
        }
        _ => "true".to_owned(),
    };
    // The short spelling of a 32-bit float, such as 0.7, may lie past its value.
    let exact = if *kind == Type::Float32 { "::double" } else { "" };
    let query =
        format!("select max({name}){exact}::varchar from {} where {is_finite}", context.scan(&batch.parts)?);
    let value = context.session(limit)?.text(&query)?;
    // Not every database takes an offset without its minutes.
    let minutes = if matches!(kind, Type::Timestamp { zone: Some(_), .. }) { ":00" } else { "" };
    Ok((!value.is_empty()).then(|| Cursor {
        column: column.to_owned(),
        value: value + minutes,
        is_number: kind.is_number(),
    }))
}
