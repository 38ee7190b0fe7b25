//! Prepares an input for a worker: converts the columns whose types it lacks, and describes the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, TimeUnit};
use tablemill_model::handover::received;
use tablemill_model::{Column, Contents, Error, Form, Limit, Result, Schema, Shape, TableName, Type, Unit};

use super::protocol::NamedFile;
use super::{Handed, r_limits};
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
        if shape == Some(Shape::Table) && form != Form::Files {
            let failed = |error: Error| error.context(format!("cannot hand over `{table}`"));
            let in_files = contents.schema.clone();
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
            files: context.paths(&contents.parts),
            blobs,
            lasting: contents.paths().all(|path| context.store.is_settled(path)),
            rows: contents.rows(),
            arrow_schema: arrow_schema(&columns)?,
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
        contents.parts = vec![
            context
                .write_part(&mut context.session(limit)?, &context.converted(contents, &columns, refusal))?,
        ];
    }
    match form {
        Form::DataFrame => {
            r_limits::fit(&mut context.session(limit)?, &columns, &context.scan(&contents.parts))
        }
        _ => Ok(columns),
    }
}

fn arrow_schema(columns: &Schema) -> Result<String> {
    let writer =
        arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &arrow_schema::Schema::new(fields(columns)));
    let bytes = writer.and_then(|writer| writer.into_inner()).map_err(Error::internal)?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

fn fields(columns: &[Column]) -> Fields {
    columns.iter().map(|column| Field::new(&column.name, arrow_type(&column.kind), true)).collect()
}

/// Categories stay text here; the worker applies their levels.
fn arrow_type(kind: &Type) -> DataType {
    let fine = |nanos: &bool| if *nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
    match kind {
        Type::Null => DataType::Null,
        Type::Boolean => DataType::Boolean,
        Type::Int { bits, signed } => match (bits, signed) {
            (8, true) => DataType::Int8,
            (16, true) => DataType::Int16,
            (32, true) => DataType::Int32,
            (_, true) => DataType::Int64,
            (8, false) => DataType::UInt8,
            (16, false) => DataType::UInt16,
            (32, false) => DataType::UInt32,
            (_, false) => DataType::UInt64,
        },
        Type::Float32 => DataType::Float32,
        Type::Float64 => DataType::Float64,
        Type::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
        Type::Text | Type::Uuid | Type::Json | Type::Category { .. } => DataType::Utf8,
        Type::Binary => DataType::Binary,
        Type::Date => DataType::Date32,
        Type::Time { nanos } => DataType::Time64(fine(nanos)),
        Type::Timestamp { nanos, zone } => DataType::Timestamp(fine(nanos), zone.as_deref().map(Into::into)),
        Type::Duration(unit) => DataType::Duration(match unit {
            Unit::Second => TimeUnit::Second,
            Unit::Milli => TimeUnit::Millisecond,
            Unit::Micro => TimeUnit::Microsecond,
            Unit::Nano => TimeUnit::Nanosecond,
        }),
        Type::Interval => arrow_type(&kind.stored()),
        Type::List(item) => DataType::List(Arc::new(Field::new("element", arrow_type(item), true))),
        Type::Struct(columns) => DataType::Struct(fields(columns)),
        Type::Map(key, value) => {
            let pair =
                vec![Field::new("key", arrow_type(key), false), Field::new("value", arrow_type(value), true)];
            DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
        }
    }
}
