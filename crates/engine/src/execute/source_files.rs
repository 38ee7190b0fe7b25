//! A source's files, stored as they are for the steps that read them so.

use std::collections::HashMap;

use tablemill_model::{Contents, Error, Limit, Location, Result, Source, SourceFile};

use super::Job;
use crate::context::Context;

/// Adds the files to `contents`, copying those that the published version lacks. Gives whether all of
/// that version's files are still there.
pub(super) fn keep(job: &Job, source: &Source, contents: &mut Contents, limit: &Limit) -> Result<bool> {
    let context = job.context();
    let mut stored: HashMap<_, _> = job
        .base
        .iter()
        .flat_map(|base| &base.blobs)
        .map(|blob| ((&blob.name, blob.digest.clone()), blob))
        .collect();
    for file in &source.files {
        contents.blobs.push(match stored.remove(&(&file.name, context.cache.digest(&file.path, limit)?)) {
            Some(blob) => blob.clone(),
            None => {
                let copy = context.scratch.path("");
                std::io::copy(
                    &mut fs_err::File::open(&file.path)?.into_parts().0,
                    &mut fs_err::File::create(&copy)?.into_parts().0,
                )?;
                require_unchanged(context, file, limit)?;
                context.scratch.blob(&file.name, &copy, limit)?
            }
        });
    }
    Ok(stored.is_empty() && job.base.is_some_and(|base| base.shape == contents.shape))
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
