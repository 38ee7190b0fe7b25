//! Prepares an input for a worker: converts the columns whose types it lacks, and describes the rest.

use std::collections::BTreeMap;

use tablemill_model::handover::received;
use tablemill_model::{Column, Contents, Error, Form, Limit, Result, Schema, Shape, TableName, Type};

use super::protocol::NamedFile;
use super::{Handed, extremes, r_limits};
use crate::context::Context;
use crate::inputs::{Bound, require_form};

pub(crate) fn handed(context: &Context, bound: &Bound, limit: &Limit) -> Result<Handed> {
    let input = &bound.input;
    let handed = Handed::new(context, &input.table, bound.contents(context, limit)?, input.form, limit)?;
    Ok(Handed { alias: input.alias.clone(), whole: !bound.is_increment(), ..handed })
}

impl Handed {
    pub(crate) fn new(
        context: &Context,
        table: &TableName,
        contents: Option<Contents>,
        form: Form,
        limit: &Limit,
    ) -> Result<Self> {
        let form = contents.as_ref().map_or(form, |contents| form.resolve(contents));
        let shape = contents
            .as_ref()
            .map(|contents| require_form(table, contents, form).map(|()| contents.shape))
            .transpose()?;
        let mut contents = contents.unwrap_or_default();
        let (mut columns, mut integers) = (Schema::default(), BTreeMap::new());
        let exchange = if form == Form::Spark { context.exchange()? } else { None };
        if shape == Some(Shape::Table) && form != Form::Files {
            let failed = |error: Error| error.context(format!("cannot hand over `{table}`"));
            let in_files = contents.schema.clone();
            // A cluster reads the store's object store itself, so its inputs are not fetched to look at them.
            if exchange.is_none() {
                extremes::check_input(context, &contents, form, limit).map_err(failed)?;
            }
            columns = convert(context, &mut contents, form, limit).map_err(failed)?;
            for (column, original) in columns
                .iter()
                .zip(in_files.iter())
                .filter(|(column, _)| form == Form::DataFrame && column.kind.is_number())
            {
                match original.kind {
                    Type::Int { .. } => integers.insert(column.name.clone(), original.kind.to_string()),
                    Type::Decimal { scale: 0, .. } => {
                        integers.insert(column.name.clone(), Type::INT64.to_string())
                    }
                    _ => None,
                };
            }
        }
        context.store.open_blobs(&contents.blobs)?;
        let urls = exchange.map(|exchange| exchange.offer(&contents.parts)).transpose()?;
        let file =
            |name: String, path: &str, bytes: u64| NamedFile { name, path: context.store.path(path), bytes };
        let blobs = match form {
            Form::Files if contents.blobs.is_empty() && contents.shape == Shape::Table => {
                let parts = contents.parts.iter().enumerate();
                parts
                    .map(|(position, part)| {
                        file(format!("part-{position:05}.parquet"), &part.path, part.bytes)
                    })
                    .collect()
            }
            _ => contents.blobs.iter().map(|blob| file(blob.name.clone(), &blob.path, blob.bytes)).collect(),
        };
        Ok(Self {
            alias: None,
            table: table.clone(),
            form,
            shape,
            whole: true,
            files: if urls.is_some() { Vec::new() } else { context.store.open_parts(&contents.parts)? },
            urls,
            blobs,
            lasting: contents.paths().all(|path| context.store.is_settled(path)),
            rows: contents.rows(),
            arrow_schema: tablemill_read::arrow::hexadecimal(&columns)?,
            columns,
            integers,
        })
    }
}

/// Gives the types that the receiver gets. The parts are written again if it could not cast them itself.
fn convert(context: &Context, contents: &mut Contents, form: Form, limit: &Limit) -> Result<Schema> {
    let columns = contents.schema.map_types(|kind| received(kind, form));
    let needs_rewriting = |(new, old): (&Column, &Column)| match (&new.kind, &old.kind) {
        (_, Type::Int { signed: true, .. } | Type::Int { bits: ..64, .. } | Type::Float32 | Type::Null)
            if form == Form::DataFrame =>
        {
            false
        }
        // Both are stored as whole numbers, but of different units.
        (new, old) if new.contains(&|kind| matches!(kind, Type::Duration(_))) => new != old,
        (new, old) => new.stored() != old.stored(),
    };
    if columns.iter().zip(contents.schema.iter()).any(needs_rewriting) {
        let refusal = |column: &Column| {
            let which = format!("{} cannot hold exactly as {}", form.receiver(), column.kind);
            (which, "cast the column, for example to text, in a SQL step before this one".to_owned())
        };
        contents.parts =
            vec![context.write_part(
                &mut context.session(limit)?,
                &context.converted(contents, &columns, refusal)?,
            )?];
    }
    match form {
        Form::DataFrame => {
            r_limits::fit(&mut context.session(limit)?, &columns, &context.scan(&contents.parts)?)
        }
        _ => Ok(columns),
    }
}
