//! A source's files, stored as they are for the steps that read them so.

use std::collections::HashMap;

use tablemill_model::{Blob, Contents, Error, Limit, Location, Result, Source, SourceFile};

use super::Job;
use crate::context::Context;

/// What became of the files that the published version has.
pub(super) enum Kept {
    All,
    SomeRemoved,
    SomeEdited,
}

/// Adds the files to `contents`, copying those that the published version lacks.
pub(super) fn keep(job: &Job, source: &Source, contents: &mut Contents, limit: &Limit) -> Result<Kept> {
    let context = job.context();
    let mut stored: HashMap<&String, &Blob> =
        job.base.iter().flat_map(|base| &base.blobs).map(|blob| (&blob.name, blob)).collect();
    let mut has_edits = job.base.is_none_or(|base| base.shape != contents.shape);
    for file in &source.files {
        if let Some(blob) = stored.remove(&file.name) {
            if blob.digest != context.cache.digest(&file.path, limit)? {
                has_edits = true;
            } else if !job.distrusts_base() {
                contents.blobs.push(blob.clone());
                continue;
            }
        }
        let copy = context.scratch.path("");
        std::io::copy(
            &mut fs_err::File::open(&file.path)?.into_parts().0,
            &mut fs_err::File::create(&copy)?.into_parts().0,
        )?;
        require_unchanged(context, file, limit)?;
        contents.blobs.push(context.scratch.blob(&file.name, &copy, limit)?);
    }
    Ok(if has_edits {
        Kept::SomeEdited
    } else if stored.is_empty() {
        Kept::All
    } else {
        Kept::SomeRemoved
    })
}

/// Fails if the file is no longer what the run took it for, so that half of it is never published.
pub(super) fn require_unchanged(context: &Context, file: &SourceFile, limit: &Limit) -> Result<()> {
    if context.cache.has_changed(&file.path, limit)? {
        let error =
            Error::step("the file changed while it was being read").hint("run again once it is complete");
        return Err(error.at(&Location::file(&file.shown)));
    }
    Ok(())
}
