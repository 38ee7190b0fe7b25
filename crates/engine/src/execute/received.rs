//! The files that a worker wrote for one output, as contents for the store.

mod batches;

use std::path::{Path, PathBuf};

use tablemill_duck::footer::Footer;
use tablemill_model::{Column, Contents, Error, Limit, Result, Schema, Shape, TableName, Type};

use super::{Job, restore};
use crate::context::Context;
use crate::worker::{Written, extremes};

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
        // A frame without columns, or a generator that yields nothing, has the columns that the table had.
        Some(Shape::Table) if written.files.is_empty() => match job.builder.current_table(table)? {
            Some(current) => Contents::table(
                current.schema.clone(),
                context.at_least_one(Vec::new(), &current.schema, limit)?,
            ),
            None => Contents::of_blobs(Shape::Nothing, Vec::new()),
        },
        Some(Shape::Table) => {
            let contents = restore::input_types(job, table_contents(job, table, &written, limit)?, limit)?;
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

fn table_contents(job: &Job, table: &TableName, written: &Written, limit: &Limit) -> Result<Contents> {
    let context = job.context();
    let may_be_infinite = job.inputs.iter().any(|bound| extremes::carries_infinity(bound.input.form));
    let (mut files, mut empty) = (Vec::new(), Vec::new());
    for path in &written.files {
        let file = stored_file(context, path, may_be_infinite, limit)?;
        if file.rows() > 0 { files.push(file) } else { empty.push(file) }
    }
    let mut schema = batches::common_schema(&schemas(&files), &schemas(&empty))?;
    if files.is_empty() {
        if let Some(current) = job.builder.current_table(table)? {
            schema = batches::with_current_types(&schema, &written.types, &current.schema)?;
        }
        files.extend(empty.into_iter().find(|file| file.schema == schema));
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
        Some(Type::Null) => column.clone(),
        Some(kind) if kind.stored() == column.kind.stored() => column.retyped(kind.clone()),
        _ => column.clone(),
    };
    Ok(Contents::table(Schema::new(schema.iter().map(as_reported).collect())?, parts))
}

fn schemas(files: &[Contents]) -> Vec<&Schema> {
    files.iter().map(|file| &file.schema).collect()
}

/// The file as it is or, if it has types that some engine would misread, a copy without them.
fn stored_file(context: &Context, path: &Path, may_be_infinite: bool, limit: &Limit) -> Result<Contents> {
    let footer = Footer::read(path)?;
    if extremes::has_times(&footer.schema) {
        extremes::check_output(path, may_be_infinite)?;
    }
    let part = match footer.is_stored {
        true => context.scratch.part(path, footer.rows)?,
        false => context.write_part(&mut context.session(limit)?, &footer.stored_query(path))?,
    };
    Ok(Contents::table(footer.schema, vec![part]))
}
