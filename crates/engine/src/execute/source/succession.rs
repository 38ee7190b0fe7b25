//! Tells files that bring new rows from files that bring old rows again, so that `@NEW` doubles none.

use std::collections::HashSet;
use std::ops::Range;

use tablemill_duck::relation::overlap;
use tablemill_model::ancestry::{Ancestry, Relation};
use tablemill_model::{Blob, Column, Contents, Kind, Limit, Result, Schema, Version};
use tablemill_store::Entry;

use super::manifest::{Manifest, identity, marks};
use super::members::{self, Changes, Member};
use super::reads_plain_files;
use crate::context::Context;
use crate::execute::Job;
use crate::execute::external::saved_state;

fn published<'a>(job: &'a Job) -> Option<&'a Entry> {
    job.builder.run.published.entries.get(job.builder.step.name())
}

/// The record of the files that the source has had, even if it now starts afresh.
fn published_manifest(job: &Job) -> Result<Manifest> {
    let state = published(job).map(|entry| job.context().store.state(&entry.build)).transpose()?.flatten();
    // Starting afresh is the way out of a damaged record.
    Ok(Manifest::parse(state.and_then(saved_state::manifest).as_deref()).unwrap_or_default())
}

/// For a source that starts afresh: the marks of all files that it has had and then lost.
pub(super) fn removed_before(job: &Job, members: &[Member]) -> Result<Vec<String>> {
    let published = published_manifest(job)?;
    Ok([members::gone(&published, members), published.removed].concat())
}

/// For a source in which a removed file is back.
pub(super) fn after_return(job: &Job) -> Option<Ancestry> {
    Some(Ancestry { parent: published(job)?.version.clone(), relation: Relation::FileReturned })
}

/// For a source that holds these files and no rows: a record of those that have left, and whether one is back.
pub(super) fn of_files_alone(job: &Job, files: &[Blob]) -> Result<(Manifest, bool)> {
    let version = published(job).map(|entry| job.context().store.version(&entry.version)).transpose()?;
    let (before, removed) =
        (version.map(|version| version.contents.blobs).unwrap_or_default(), published_manifest(job)?.removed);
    let (names, once_removed): (HashSet<_>, HashSet<_>) =
        (files.iter().map(|file| &file.name).collect(), removed.iter().collect());
    let some_returned =
        !removed.is_empty() && files.iter().flat_map(marks_of).any(|mark| once_removed.contains(&mark));
    let left = before.iter().filter(|file| !names.contains(&file.name)).flat_map(marks_of);
    let removed = members::without(left.chain(removed.iter().cloned()), files.iter().flat_map(marks_of));
    Ok((Manifest { removed, ..Manifest::default() }, some_returned))
}

fn marks_of(file: &Blob) -> impl Iterator<Item = String> {
    marks(&file.name, Some(identity(&file.name, &file.digest)))
}

/// How `now` came from `parent`, of whose files none was edited. `None` if new files took the place of removed
/// ones, so that only values can tell which rows are new.
pub(super) fn after_same_files(
    job: &Job,
    parent: &Version,
    changes: &Changes,
    earlier: &Manifest,
    now: &Contents,
    limit: &Limit,
) -> Result<Option<Ancestry>> {
    let files = changes.removed_rows(earlier);
    let mut removed: Vec<Range<u64>> = Vec::new();
    for rows in &files {
        match removed.last_mut() {
            Some(last) if last.end == rows.start => last.end = rows.end,
            _ => removed.push(rows.clone()),
        }
    }
    let sizes: Vec<u64> = files.iter().map(|rows| rows.end - rows.start).collect();
    let added = parent.rows() - sizes.iter().sum::<u64>()..now.rows();
    if !removed.is_empty() && !added.is_empty() {
        let context = job.context();
        // A lake updates a row, or compacts its files, by swapping files for others in the same partition.
        let may_be_update = changes.refills_folder && !reads_plain_files(job);
        if may_be_update || context.store.find_intact(&parent.id)?.is_none() {
            return Ok(None);
        }
        let mut old = Contents::table(parent.schema.clone(), Vec::new());
        for rows in &removed {
            old.parts.extend(context.slice(parent, rows.clone(), limit)?);
        }
        let mut compared: Vec<Column> =
            now.schema.iter().filter(|column| old.schema.find(&column.name).is_some()).cloned().collect();
        if !reads_plain_files(job) {
            // An update can also move rows to another partition.
            let folders = earlier.files[changes.removed[0]].name.rsplit('/').skip(1);
            let keys: Vec<&str> = folders.filter_map(|folder| Some(folder.split_once(':')?.0)).collect();
            compared.retain(|column| !keys.iter().any(|key| column.is_named(key)));
        }
        if repeats(context, &compared, &old, &sizes, &context.portion(now, added, limit)?, limit)? {
            return Ok(None);
        }
    }
    Ok(Some(Ancestry { parent: parent.id.clone(), relation: Relation::SameFiles { removed } }))
}

/// Whether most `added` rows are among the `old` ones, or most rows of one old file are among those added.
/// `sizes` has the number of rows in each old file.
fn repeats(
    context: &Context,
    compared: &[Column],
    old: &Contents,
    sizes: &[u64],
    added: &Contents,
    limit: &Limit,
) -> Result<bool> {
    if compared.is_empty() {
        return Ok(false);
    }
    let old_rows = context.converted(old, &Schema::new(compared.to_vec())?, |_| Default::default())?;
    let query = overlap(compared, &format!("({old_rows})"), sizes, &context.scan(&added.parts)?);
    match context.session(limit)?.count(&query).map_err(|failure| failure.error) {
        Ok(count) => Ok(count > 0),
        // An old value does not fit its column's new type, so these are other rows.
        Err(error) if error.kind == Kind::Step => limit.check().map(|()| false),
        Err(error) => Err(error),
    }
}
