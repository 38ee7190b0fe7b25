//! Whether a table can take a batch, and the schema that they then share.
//!
//! A column keeps its type while the batch's values fit that exactly, and is widened once one does not.

use tablemill_duck::convert::{Refusal, convert};
use tablemill_duck::relation::select_list;
use tablemill_duck::sql_type;
use tablemill_model::sql_text::identifier;
use tablemill_model::text::listed;
use tablemill_model::widen::widen_as_needed;
use tablemill_model::{Column, Contents, Error, Limit, Part, Result, Schema, Strategy, Type, Write};

use super::{Target, scd2};
use crate::context::Context;

const OTHER_NAME: &str = "give it another name and set `add_columns = true`";

pub(super) struct Fitted {
    /// The table so far, in the shared schema. It has no parts if it has no rows.
    pub table: Contents,
    /// The columns that batches bring: all but those that the strategy adds.
    pub own: Schema,
    /// A query for the batch's rows in `own`.
    pub incoming: String,
    /// Whether the batch's files can be parts of the table as they are.
    pub is_as_stored: bool,
}

pub(super) fn fit(
    context: &Context,
    target: &Target,
    base: Option<&Contents>,
    batch: &Contents,
) -> Result<Fitted> {
    let (write, limit) = (target.write, target.limit);
    if batch.rows() > 0 {
        require_columns(write, base, &batch.schema)?;
    }
    // The columns of a table without rows are only a guess, which its first rows replace.
    let base = base.filter(|base| base.rows() > 0 || batch.rows() == 0);
    let (from, to) = write.validity_columns();
    let is_own = |column: &&Column| {
        write.strategy != Strategy::Scd2 || !(column.is_named(from) || column.is_named(to))
    };
    let (mut old, mut new) = (base.cloned(), batch.clone());
    let own = match &mut old {
        None => batch.schema.clone(),
        Some(old) => {
            let mut columns: Vec<Column> = old.schema.iter().filter(is_own).cloned().collect();
            if batch.rows() > 0 {
                require_same_columns(write, &Schema::new(columns.clone())?, &batch.schema)?;
                for column in &mut columns {
                    column.kind = shared_type(context, &column.name, old, &mut new, limit)?;
                }
            }
            if write.add_columns {
                columns
                    .extend(batch.schema.iter().filter(|new| old.schema.find(&new.name).is_none()).cloned());
            }
            Schema::new(columns)?
        }
    };
    let mut columns = own.to_vec();
    if write.strategy == Strategy::Scd2 {
        columns.extend(scd2::validity(write, base, &own)?);
    }
    let schema = Schema::new(columns)?;
    let parts = match &old {
        Some(old) if old.rows() > 0 => converted_parts(context, old, &schema, limit)?,
        _ => Vec::new(),
    };
    let needs_no_check = |(new, old): (&Column, &Column)| {
        new == old || (new.name == old.name && is_open_text(&new.kind) && old.kind.stored() == Type::Text)
    };
    Ok(Fitted {
        table: Contents::table(schema, parts),
        incoming: incoming(context, &new, &own)?,
        is_as_stored: own.len() == batch.schema.len()
            && own.iter().zip(batch.schema.iter()).all(needs_no_check),
        own,
    })
}

fn is_open_text(kind: &Type) -> bool {
    matches!(kind, Type::Text | Type::Category { ordered: false, .. })
}

/// A query for the batch's rows in the columns `own`.
fn incoming(context: &Context, batch: &Contents, own: &Schema) -> Result<String> {
    if batch.rows() == 0 {
        let nulls = select_list(own, |_, column| format!("null::{}", sql_type::name(&column.kind.stored())));
        return Ok(format!("select {nulls} where false"));
    }
    context.converted(batch, own, |column| {
        (
            format!("the table's {} cannot hold exactly", column.kind),
            format!("round or cast it in the step, or {OTHER_NAME}"),
        )
    })
}

/// The parts of `table` in `schema`. They are written again only if that changes how a value is stored.
pub(super) fn converted_parts(
    context: &Context,
    table: &Contents,
    schema: &Schema,
    limit: &Limit,
) -> Result<Vec<Part>> {
    // Durations of all units are stored as integers.
    let layout = |schema: &Schema| {
        schema.map_types(|kind| {
            kind.map_leaves(&|leaf| if let Type::Duration(_) = leaf { leaf.clone() } else { leaf.stored() })
        })
    };
    if layout(&table.schema) == layout(schema) {
        return Ok(table.parts.clone());
    }
    let refusal = |column: &Column| {
        (
            format!(
                "the table must keep, and the {} that the new rows need cannot hold exactly",
                column.kind
            ),
            format!(
                "cast the column in the step to a type that holds both, such as a decimal, or {OTHER_NAME}"
            ),
        )
    };
    let mut session = context.session(limit)?;
    let convert = |part: &Part| {
        let old = Contents::table(table.schema.clone(), vec![part.clone()]);
        context.write_part(&mut session, &context.converted(&old, schema, refusal)?)
    };
    table.parts.iter().map(convert).collect()
}

/// Fails unless the batch has the columns that the options name, and its `timestamp` can order rows.
fn require_columns(write: &Write, base: Option<&Contents>, batch: &Schema) -> Result<()> {
    for name in write.key.iter().chain(&write.partition).chain(&write.timestamp) {
        batch.require(name).map_err(|error| error.context(format!("cannot {}", write.strategy.name())))?;
    }
    if write.strategy == Strategy::Scd2 {
        scd2::refuse_validity_columns(write, batch)?;
    }
    let Some(name) = write.timestamp.as_ref().filter(|_| !write.only_if_later) else { return Ok(()) };
    let is_text =
        |schema: &Schema| schema.find(name).is_some_and(|column| column.kind.stored() == Type::Text);
    let parsed = format!("`strptime({}, '%m/%d/%Y')`", identifier(name));
    let hint = if base.is_some_and(|base| base.rows() > 0 && is_text(&base.schema)) {
        format!(
            "keep it, add a column such as {parsed}, name that in `timestamp`, and set `add_columns = true`"
        )
    } else if is_text(batch) {
        format!("make it a date, a timestamp or a number in the step, for example with {parsed}")
    } else {
        return Ok(());
    };
    Err(Error::step(format!("the `timestamp` column `{name}` is text, which does not sort by time"))
        .hint(hint))
}

fn mismatch(table: &Schema, batch: &Schema, message: &str) -> Error {
    Error::step(format!("the new rows do not fit the table: {message}"))
        .detail(format!("table:    {table}\nnew rows: {batch}"))
}

fn require_same_columns(write: &Write, table: &Schema, batch: &Schema) -> Result<()> {
    if let Some(name) = table.names().find(|name| batch.find(name).is_none()) {
        return Err(mismatch(table, batch, &format!("they lack `{name}`"))
            .hint("add the column, as null if need be, or start the table afresh by naming it with `--full-refresh`"));
    }
    let extra: Vec<&str> = batch.names().filter(|name| table.find(name).is_none()).collect();
    if !extra.is_empty() && !write.add_columns {
        return Err(mismatch(table, batch, &format!("the table lacks {}", listed(extra)))
            .hint("set `add_columns = true` to add new columns"));
    }
    Ok(())
}

/// The type of a column that both have. If their types have nothing in common and one side holds only nulls,
/// that side's column becomes one of type null.
fn shared_type(
    context: &Context,
    name: &str,
    table: &mut Contents,
    batch: &mut Contents,
    limit: &Limit,
) -> Result<Type> {
    let (old, new) = (table.schema.require(name)?.kind.clone(), batch.schema.require(name)?.clone());
    if let Some(kind) = widened(context, &old, batch, &new, limit)? {
        return Ok(kind);
    }
    for (side, other) in [(&mut *batch, &old), (&mut *table, &new.kind)] {
        let values =
            format!("from {} where {} is not null limit 1", context.scan(&side.parts)?, identifier(name));
        if context.session(limit)?.count(&values)? == 0 {
            let as_null = |column: &Column| {
                if column.is_named(name) { column.retyped(Type::Null) } else { column.clone() }
            };
            side.schema = Schema::new(side.schema.iter().map(as_null).collect())?;
            return Ok(other.clone());
        }
    }
    let message = format!("`{name}` is {} in them and {old} in the table", new.kind);
    Err(mismatch(&table.schema, &batch.schema, &message)
        .hint(format!("cast it in the step, or {OTHER_NAME}")))
}

/// `kind`, widened as far as the values in a column of `rows` need. `None` if the types have nothing in common.
pub(crate) fn widened(
    context: &Context,
    kind: &Type,
    rows: &Contents,
    column: &Column,
    limit: &Limit,
) -> Result<Option<Type>> {
    let mut failure = None;
    let widened = widen_as_needed(kind, &column.kind, |narrower| {
        converts_exactly(context, rows, column, narrower, limit).unwrap_or_else(|error| {
            failure = Some(error);
            false
        })
    });
    failure.map_or(Ok(widened), Err)
}

/// Whether every value in a column of `rows` has an exact counterpart in `kind`.
pub(crate) fn converts_exactly(
    context: &Context,
    rows: &Contents,
    column: &Column,
    kind: &Type,
    limit: &Limit,
) -> Result<bool> {
    const INEXACT: &str = "does not convert exactly";
    let name = identifier(&column.name);
    let converted =
        convert(&name, &column.kind, kind, &Refusal { column: "", which: INEXACT.to_owned(), hint: "" });
    if converted == name {
        return Ok(true);
    }
    // The hash makes DuckDB compute every value.
    let query = format!("select max(hash({converted}))::varchar from {}", context.scan(&rows.parts)?);
    match context.session(limit)?.text(&query) {
        Ok(_) => Ok(true),
        Err(failure) if failure.error.message.contains(INEXACT) => Ok(false),
        Err(failure) => Err(failure.into()),
    }
}
