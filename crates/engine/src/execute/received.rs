//! The files that a worker wrote for one output, as contents for the store.

use std::path::{Path, PathBuf};

use tablemill_duck::footer::Footer;
use tablemill_model::widen::widen;
use tablemill_model::{Column, Contents, Error, Limit, Result, Schema, Shape, TableName, Type};

use super::{Job, restore};
use crate::context::Context;
use crate::worker::Written;

/// A category with more levels than this keeps its values, and not its list of levels.
const MAX_LEVELS: usize = 10_000;

/// `None` where the step left the output unchanged.
pub(super) fn contents(
    job: &Job,
    table: &TableName,
    mut written: Written,
    folder: &Path,
    limit: &Limit,
) -> Result<Option<Contents>> {
    let context = job.context();
    if written.files.iter().any(|path| !path.exists())
        && let Some(exchange) = context.exchange()?
    {
        let local =
            |path: &PathBuf| if path.exists() { Ok(vec![path.clone()]) } else { exchange.collect(path) };
        written.files = written.files.iter().map(local).collect::<Result<Vec<_>>>()?.concat();
    }
    Ok(Some(match written.shape {
        None => return Ok(None),
        // A generator that yields nothing has no rows, and the columns that the table had.
        Some(Shape::Table) if written.files.is_empty() => match job.builder.current_table(table)? {
            Some(current) => Contents::table(
                current.schema.clone(),
                context.at_least_one(Vec::new(), &current.schema, limit)?,
            ),
            None => Contents::of_blobs(Shape::Nothing, Vec::new()),
        },
        Some(Shape::Table) => {
            let contents = restore::input_types(job, table_contents(context, &written, limit)?, limit)?;
            Contents { made_as: written.made_as, ..contents }
        }
        Some(shape) => folder_contents(context, folder, shape, limit)?,
    }))
}

/// Every file in a scratch folder, under its path there.
pub(super) fn folder_contents(
    context: &Context,
    folder: &Path,
    shape: Shape,
    limit: &Limit,
) -> Result<Contents> {
    let mut blobs = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let entry = entry.map_err(Error::system)?;
        let name = entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_string_lossy();
        if entry.file_type().is_file() {
            blobs.push(context.scratch.blob(&name, entry.path(), limit)?);
        } else if !entry.file_type().is_dir() {
            return Err(Error::step(format!("`{name}` is a link or a device, which cannot be stored"))
                .hint("write a copy of it"));
        }
    }
    Ok(Contents::of_blobs(shape, blobs))
}

fn table_contents(context: &Context, written: &Written, limit: &Limit) -> Result<Contents> {
    let files =
        written.files.iter().map(|path| stored_file(context, path, limit)).collect::<Result<Vec<_>>>()?;
    let mut schema = files[0].schema.clone();
    for file in &files[1..] {
        schema = common_schema(&schema, &file.schema)?;
    }
    let mut parts = Vec::new();
    for file in files {
        if file.schema == schema {
            parts.extend(file.parts);
        } else {
            let refusal = |column: &Column| {
                (
                    format!("does not fit the {} of other batches", column.kind),
                    "give all batches the same types".to_owned(),
                )
            };
            parts.push(
                context
                    .write_part(&mut context.session(limit)?, &context.converted(&file, &schema, refusal)?)?,
            );
        }
    }
    let parts = context.merge_small(context.at_least_one(parts, &schema, limit)?, limit)?;
    let as_reported = |column: &Column| match written.types.get(&column.name) {
        Some(Type::Category { levels, ordered: false }) if levels.len() > MAX_LEVELS => {
            column.retyped(Type::Category { levels: Vec::new(), ordered: false })
        }
        Some(kind) if kind.stored() == column.kind.stored() => column.retyped(kind.clone()),
        _ => column.clone(),
    };
    Ok(Contents::table(Schema::new(schema.iter().map(as_reported).collect())?, parts))
}

/// The file as it is or, if it has types that some engine would misread, a copy without them.
fn stored_file(context: &Context, path: &Path, limit: &Limit) -> Result<Contents> {
    let footer = Footer::read(path)?;
    let part = match footer.is_stored {
        true => context.scratch.part(path, footer.rows)?,
        false => context.write_part(&mut context.session(limit)?, &footer.stored_query(path))?,
    };
    Ok(Contents::table(footer.schema, vec![part]))
}

fn common_schema(a: &Schema, b: &Schema) -> Result<Schema> {
    let common = |column: &Column| Some(column.retyped(widen(&column.kind, &b.find(&column.name)?.kind)?));
    match a.iter().map(common).collect::<Option<Vec<_>>>().filter(|_| a.len() == b.len()) {
        Some(columns) => Schema::new(columns),
        None => Err(Error::step("its batches do not have the same columns")
            .detail(format!("earlier: {a}\nlater:   {b}"))
            .hint("give every batch the same column names and types")),
    }
}
