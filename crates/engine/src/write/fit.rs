//! Whether a table can take a batch, and the schema that they then share.

use tablemill_model::text::listed;
use tablemill_model::{Column, Contents, Error, Result, Schema, Strategy, Type, Write};

use crate::context::Context;

pub(super) struct Fitted {
    /// The table so far, in the shared schema. It has no parts if it is new.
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
    write: &Write,
    base: Option<&Contents>,
    batch: &Contents,
) -> Result<Fitted> {
    let added = if write.strategy == Strategy::Scd2 {
        super::scd2::validity(write, base, &batch.schema)?
    } else {
        Vec::new()
    };
    let own = match base {
        None => batch.schema.clone(),
        Some(base) => {
            let columns =
                base.schema.iter().filter(|column| !added.iter().any(|added| added.is_named(&column.name)));
            shared_schema(&Schema::new(columns.cloned().collect())?, &batch.schema, write)?
        }
    };
    let schema = Schema::new(own.iter().cloned().chain(added).collect())?;
    let stored = |schema: &Schema| schema.map_types(Type::stored);
    let refusal = |column: &Column| {
        (
            format!("the table's {} cannot hold exactly", column.kind),
            "cast it in the step, or start the table afresh with `--full-refresh`".to_owned(),
        )
    };
    let mut parts = base.map(|base| base.parts.clone()).unwrap_or_default();
    if let Some(base) = base.filter(|base| stored(&base.schema) != stored(&schema)) {
        let mut session = context.session(context.limit())?;
        for part in &mut parts {
            let old = Contents::table(base.schema.clone(), vec![part.clone()]);
            *part = context.write_part(&mut session, &context.converted(&old, &schema, refusal)?)?;
        }
    }
    let needs_no_check = |(new, old): (&Column, &Column)| {
        new == old || (new.name == old.name && is_open_text(&new.kind) && old.kind.stored() == Type::Text)
    };
    Ok(Fitted {
        table: Contents::table(schema, parts),
        incoming: context.converted(batch, &own, refusal)?,
        is_as_stored: own.len() == batch.schema.len()
            && own.iter().zip(batch.schema.iter()).all(needs_no_check),
        own,
    })
}

fn is_open_text(kind: &Type) -> bool {
    matches!(kind, Type::Text | Type::Category { ordered: false, .. })
}

fn shared_schema(table: &Schema, batch: &Schema, write: &Write) -> Result<Schema> {
    let mismatch = |message: String, hint: &str| {
        Error::step(format!("the new rows do not fit the table: {message}"))
            .detail(format!("table:    {table}\nnew rows: {batch}"))
            .hint(hint)
    };
    let afresh = "or start the table afresh by naming it with `--full-refresh`";
    let mut columns = Vec::new();
    for column in table.iter() {
        let Some(new) = batch.find(&column.name) else {
            return Err(mismatch(
                format!("they lack `{}`", column.name),
                &format!("add the column, as null if need be, {afresh}"),
            ));
        };
        let kind = accepted(&column.kind, &new.kind).ok_or_else(|| {
            mismatch(
                format!("`{}` is {} in them and {} in the table", column.name, new.kind, column.kind),
                &format!("cast it, {afresh}"),
            )
        })?;
        columns.push(column.retyped(kind));
    }
    let extra: Vec<&Column> = batch.iter().filter(|column| table.find(&column.name).is_none()).collect();
    if !extra.is_empty() && !write.add_columns {
        let names = listed(extra.iter().map(|column| &column.name));
        return Err(mismatch(
            format!("the table lacks {names}"),
            "set `add_columns = true` to add new columns",
        ));
    }
    Schema::new(columns.into_iter().chain(extra.into_iter().cloned()).collect())
}

/// The type that a column has after taking values of type `new`, if it can. Each value is still checked.
fn accepted(column: &Type, new: &Type) -> Option<Type> {
    use Type::*;
    let inner = |column: &Type, new: &Type| accepted(column, new).map(Box::new);
    Some(match (column, new) {
        (Null, kind) | (kind, Null) => kind.clone(),
        (Category { levels, ordered: false }, Category { levels: more, .. })
            if !levels.is_empty() && !more.is_empty() =>
        {
            let levels: indexmap::IndexSet<&String> = levels.iter().chain(more).collect();
            Category { levels: levels.into_iter().cloned().collect(), ordered: false }
        }
        (Category { ordered: false, .. }, _) if new.stored() == Text => {
            Category { levels: Vec::new(), ordered: false }
        }
        (List(column), List(new)) => List(inner(column, new)?),
        (Map(key, value), Map(new_key, new_value)) => Map(inner(key, new_key)?, inner(value, new_value)?),
        (Struct(fields), Struct(new))
            if new.iter().all(|new| fields.iter().any(|field| field.is_named(&new.name))) =>
        {
            let field = |field: &Column| {
                let new = new.iter().find(|new| new.is_named(&field.name)).map_or(&Null, |new| &new.kind);
                Some(field.retyped(accepted(&field.kind, new)?))
            };
            Struct(fields.iter().map(field).collect::<Option<_>>()?)
        }
        (Timestamp { zone, .. }, Timestamp { zone: new, .. }) if zone.is_some() == new.is_some() => {
            column.clone()
        }
        (Time { .. }, Time { .. }) | (Duration(_) | Interval, Duration(_) | Interval) => column.clone(),
        _ if column == new
            || (column.is_number() && new.is_number())
            || (column.stored() == Text && new.stored() == Text) =>
        {
            column.clone()
        }
        _ => return None,
    })
}
