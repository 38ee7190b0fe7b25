//! Files outside the store that are kept equal to a published table.
//!
//! The catalog notes which version each was written from, so one that a failure or a crash left behind
//! is written by the next run.

use tablemill_duck::relation::path_literal;
use tablemill_model::{Error, Export, Graph, Result, Shape, Version};

use crate::context::Context;

pub(crate) fn write_all(context: &Context, graph: &Graph) -> Result<()> {
    let outputs: Vec<_> = graph
        .steps()
        .iter()
        .flat_map(|step| &step.outputs)
        .filter(|output| output.export.is_some())
        .collect();
    if outputs.is_empty() {
        return Ok(());
    }
    let published = context.workspace.snapshot(None)?;
    let failures = outputs.into_iter().filter_map(|output| {
        let (export, entry) = output.export.as_ref().zip(published.live(&output.table))?;
        let written =
            context.store.version(&entry.version).and_then(|version| write(context, export, &version));
        written.err().map(|error| error.context(format!("cannot write `{}` to its file", output.table)))
    });
    Error::all(failures)
}

fn write(context: &Context, export: &Export, version: &Version) -> Result<()> {
    let target = format!("{} ({})", context.workspace.config.shown(&export.path), export.options);
    if version.shape != Shape::Table
        || (export.path.exists() && context.store.exported(&target)?.as_ref() == Some(&version.id))
    {
        return Ok(());
    }
    let folder = export.path.parent().unwrap_or(&export.path);
    fs_err::create_dir_all(folder)?;
    // Written aside and renamed, so that nobody reads half of it.
    let aside = tempfile::Builder::new().prefix(".tablemill").tempdir_in(folder)?;
    let draft = aside.path().join("draft");
    context.session(context.limit())?.execute(&format!(
        "copy ({}) to {} ({})",
        context.rows_of(version)?,
        path_literal(&draft),
        export.options
    ))?;
    // Synced before it is recorded, or a power cut could leave a torn file that counts as current.
    fs_err::File::open(&draft)?.sync_all()?;
    fs_err::rename(draft, &export.path)?;
    fs_err::File::open(folder)?.sync_all()?;
    context.store.note_export(&target, &version.id)
}
