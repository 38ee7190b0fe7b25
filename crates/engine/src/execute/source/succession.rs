//! Tells files that bring new rows from files that bring old rows again, so that `@NEW` doubles none.

use std::ops::Range;

use tablemill_model::ancestry::{Ancestry, Relation};
use tablemill_model::{Contents, Kind, Limit, Result, Version, VersionId};

use super::manifest::Manifest;
use super::members::{self, Member};
use super::reads_plain_files;
use crate::execute::Job;
use crate::execute::external::saved_state;

fn published_version<'a>(job: &'a Job) -> Option<&'a VersionId> {
    job.builder.run.published.entries.get(job.builder.step.name()).map(|entry| &entry.version)
}

/// For a source that starts afresh: the marks of all files that it has had and then lost.
pub(super) fn removed_before(job: &Job, members: &[Member]) -> Result<Vec<String>> {
    let Some(entry) = job.builder.run.published.entries.get(job.builder.step.name()) else {
        return Ok(Vec::new());
    };
    let state = job.context().store.state(&entry.build)?.and_then(saved_state::manifest);
    // Starting afresh is the way out of a damaged record.
    let published = Manifest::parse(state.as_deref()).unwrap_or_default();
    Ok([members::gone(&published, members), published.removed].concat())
}

/// For a source in which a removed file is back.
pub(super) fn after_return(job: &Job) -> Option<Ancestry> {
    Some(Ancestry { parent: published_version(job)?.clone(), relation: Relation::FileReturned })
}

/// How `now` came from `parent`, whose files it has but for those with the `removed` rows. `None` if the new
/// files took the place of those, so that only values can tell which rows are new.
pub(super) fn after_same_files(
    job: &Job,
    parent: &Version,
    removed: Vec<Range<u64>>,
    now: &Contents,
    limit: &Limit,
) -> Result<Option<Ancestry>> {
    let gone: u64 = removed.iter().map(|rows| rows.end - rows.start).sum();
    let added = parent.rows() - gone..now.rows();
    // A lake updates a row, or compacts its files, by swapping files for others.
    let is_swap = gone > 0
        && !added.is_empty()
        && (!reads_plain_files(job) || 2 * count_repeated(job, parent, &removed, now, added, limit)? > gone);
    Ok((!is_swap).then(|| Ancestry { parent: parent.id.clone(), relation: Relation::SameFiles { removed } }))
}

/// How many of the `added` rows of `now` are among the `removed` rows of `parent`.
fn count_repeated(
    job: &Job,
    parent: &Version,
    removed: &[Range<u64>],
    now: &Contents,
    added: Range<u64>,
    limit: &Limit,
) -> Result<u64> {
    let context = job.context();
    let added = context.portion(now, added, limit)?;
    // Any of them may be, if the old rows are lost.
    if context.store.find_intact(&parent.id)?.is_none() {
        return Ok(added.rows());
    }
    let mut parts = Vec::new();
    for rows in removed {
        parts.extend(context.slice(parent, rows.clone(), limit)?);
    }
    let query = context.rows_beyond(&Contents::table(parent.schema.clone(), parts), &added)?;
    match context.session(limit)?.count(&query).map_err(|failure| failure.error) {
        Ok(beyond) => Ok(added.rows() - beyond),
        // An old value does not fit its column's new type, so these are other rows.
        Err(error) if error.kind == Kind::Step => limit.check().map(|()| 0),
        Err(error) => Err(error),
    }
}
