//! Data files into a table, reading only those that are new or changed.

mod assemble;
mod manifest;
mod members;
mod reading;
mod succession;

use std::collections::HashMap;

use tablemill_model::ancestry::{Ancestry, Relation};
use tablemill_model::external::{Address, Layout};
use tablemill_model::fingerprint::Encode;
use tablemill_model::source::folder::{self, Role};
use tablemill_model::{
    Body, Contents, Error, Format, Kind, Limit, Location, Result, Shape, Source, SourceFile, revision,
};
use tablemill_read::{Reader, Weight};

use super::external::saved_state::{self, Writer};
use super::source_files::{self, Kept};
use super::{Job, Yielded};
use crate::context::Context;
use assemble::{assemble, keeps_types, only_grew};
use manifest::Manifest;
use members::Changes;
pub(crate) use members::{describe_changes, only_gains_files};
use reading::Reading;

/// Where a source's files come from.
pub(super) trait Origin {
    /// Differs whenever the file does. `None` if that cannot be told without reading it.
    fn digest(&self, file: &SourceFile) -> Result<Option<String>>;

    /// Makes sure that the files are at their paths.
    fn obtain(&self, files: &[&SourceFile]) -> Result<()>;

    /// The digest of an obtained file's bytes; `None` where [`Origin::digest`] is that already.
    fn content(&self, file: &SourceFile, limit: &Limit) -> Result<Option<String>>;

    /// Called when a file has been read for the last time.
    fn release(&self, file: &SourceFile) -> Result<()>;
}

/// Files on this machine.
impl Origin for Context<'_> {
    fn digest(&self, file: &SourceFile) -> Result<Option<String>> {
        self.cache.digest(&file.path, self.limit()).map(Some)
    }

    fn obtain(&self, _: &[&SourceFile]) -> Result<()> {
        Ok(())
    }

    fn content(&self, _: &SourceFile, _: &Limit) -> Result<Option<String>> {
        Ok(None)
    }

    fn release(&self, file: &SourceFile) -> Result<()> {
        source_files::require_unchanged(self, file, self.limit())
    }
}

pub(super) fn execute(job: &Job, source: &Source, limit: &Limit) -> Result<Yielded> {
    let as_files = || Yielded {
        outputs: vec![Some((
            Contents::of_blobs(Shape::Files, Vec::new()),
            job.base.map(|base| base.id.clone()),
        ))],
        ancestry: job.base.map(|base| Ancestry {
            parent: base.id.clone(),
            relation: Relation::SameFiles { removed: Vec::new() },
        }),
        ..Yielded::default()
    };
    let mut yielded = match source.data_files().next().map(|_| read_folder(job, source, limit)) {
        None => as_files(),
        // Files that are no clean table are the very reason to read them as files.
        Some(Err(error))
            if error.kind == Kind::Step && source.readers.as_files && !source.readers.as_table =>
        {
            limit.check()?;
            job.context().print(job.builder.step.name(), &format!("kept as files only: {error}"));
            as_files()
        }
        Some(outcome) => outcome?,
    };
    for (contents, extends) in yielded.outputs.iter_mut().flatten().filter(|_| source.keeps_files()) {
        match source_files::keep(job, source, contents, limit)? {
            Kept::All => {}
            Kept::SomeRemoved => *extends = None,
            Kept::SomeEdited => {
                *extends = None;
                yielded.ancestry.take_if(|ancestry| ancestry.relation != Relation::FileReturned);
            }
        }
        if contents.shape == Shape::Files {
            let (manifest, some_returned) = succession::of_files_alone(job, &contents.blobs)?;
            yielded.state = Some(serde_json::to_string(&manifest)?);
            if some_returned {
                (*extends, yielded.ancestry) = (None, succession::after_return(job));
            }
        }
    }
    Ok(yielded)
}

fn read_folder(job: &Job, source: &Source, limit: &Limit) -> Result<Yielded> {
    // A step that takes the files themselves gets those of any format.
    if source.options.format.is_none() && !source.readers.as_files {
        let is_filled = |file: &&SourceFile| file.path.metadata().is_ok_and(|metadata| metadata.len() > 0);
        let unread = source.files.iter().filter(|file| file.format == Format::Files);
        folder::require_readable(unread.filter(is_filled).map(|file| file.shown.as_str()))?;
    }
    folder::require_distinct(source.data_files().map(|file| file.shown.as_str()))?;
    require_no_links_within(source)?;
    let is_own = |state: &&str| !matches!(saved_state::writer(state), Some(Writer::External | Writer::Load));
    let mut yielded = read_rows(job, source, job.context(), job.state.as_deref().filter(is_own), limit)?;
    let is_exported = |file: &&SourceFile| {
        file.format == Format::Files && folder::role(&file.name) == Role::Data(Format::Xlsx)
    };
    if let Some(file) = source.files.iter().find(is_exported) {
        let warning =
            Error::step("passed over this workbook, since a file of the same name is taken for its export");
        yielded
            .warnings
            .push(warning.hint("if their rows differ, rename one").at(&Location::file(&file.shown)));
    }
    Ok(yielded)
}

/// Fails for a link, such as `latest.csv`, to a file that is read anyway.
fn require_no_links_within(source: &Source) -> Result<()> {
    if !source.data_files().any(|file| file.path.is_symlink()) {
        return Ok(());
    }
    let mut read = HashMap::new();
    for file in source.data_files() {
        if let Some(other) = read.insert(fs_err::canonicalize(&file.path)?, &file.shown) {
            return Err(
                folder::read_twice(other, &file.shown).hint("start the link's name with `_`, or remove it")
            );
        }
    }
    Ok(())
}

/// Whether the files alone say what the columns are, and no database or catalog does.
pub(super) fn reads_plain_files(job: &Job) -> bool {
    let Body::External(external) = &job.builder.step.body else { return true };
    matches!(external.locator.address, Address::Path(_))
        && matches!(external.locator.format, None | Some(Layout::Files(_)))
}

/// `state` is the one that it last gave.
pub(super) fn read_rows(
    job: &Job,
    source: &Source,
    origin: &dyn Origin,
    state: Option<&str>,
    limit: &Limit,
) -> Result<Yielded> {
    let (context, table) = (job.context(), job.builder.step.name());
    let state = state.filter(|_| job.base.is_some());
    let mut earlier = Manifest::parse(state)?;
    let members = members::matched(origin, source, &earlier, limit)?;
    if state.is_none() {
        earlier.removed = succession::removed_before(job, &members)?;
    }
    let (options, revision) = (source.options.fingerprint(), revision::of(job.builder.step));
    let weight = if earlier.options != options {
        Weight::OtherOptions
    } else if earlier.revision != revision {
        Weight::OlderReader
    } else {
        Weight::Binding
    };
    // The published version, if it has the rows of the listed files, read with the same options.
    let parent = job.base.filter(|base| weight != Weight::OtherOptions && earlier.describes(base));
    let mut trusted = parent.filter(|_| weight == Weight::Binding && !job.distrusts_base());

    let scratch = |ending: &str| context.scratch.path(ending);
    let reader =
        Reader { table, options: &source.options, scratch: &scratch, restores_index: reads_plain_files(job) };
    let mut reading = Reading { context, limit, origin, reader, earlier: &earlier, members };
    if trusted.is_none() {
        reading.read_all_again()?;
    }
    // With one stray value mended, any other file may hold the next.
    let has_lost_notes = reading.standing_notes().len() < earlier.history.notes.len();
    reading.survey(|member| !member.is_kept || has_lost_notes)?;
    let changes = Changes::between(&earlier, &reading.members);
    if parent.is_some() && changes.edited == 0 {
        reading.members.sort_by_key(|member| member.known.unwrap_or(usize::MAX));
    }
    reading.require_no_unpacked_copies()?;
    if reads_plain_files(job) && !source.options.union_by_name {
        reading.require_like_columns()?;
    }
    let (mut inferred, mut schema) = reading.infer(weight)?;
    trusted = trusted.filter(|_| reading.reads_alike(&inferred.history));
    let can_keep_rows = trusted.is_some_and(|base| keeps_types(&base.schema, &schema));
    if !can_keep_rows && reading.members.iter().any(|member| member.is_kept) {
        // Another type needs each value as its file spells it: `1.50` as a decimal is not `1.5`.
        reading.read_all_again()?;
        (inferred, schema) = reading.infer(weight)?;
    }
    let pieces = reading.write(&inferred.history, &schema)?;

    let has_same_files = changes.edited == 0 && reading.has_same_counts(&pieces);
    let parent = parent.filter(|base| has_same_files && (changes.only_adds() || earlier.is_order_of(base)));
    let is_append = parent.is_some() && changes.only_adds() && !changes.some_returned;
    let extends = trusted.filter(|base| is_append && only_grew(&base.schema, &schema));

    let warnings = inferred.warnings().chain(reading.file_warnings()).collect();
    let (removed, history) = (members::gone(&earlier, &reading.members), inferred.history);
    let mut manifest = Manifest { options, revision, removed, history, ..Manifest::default() };
    reading.record(&pieces, &mut manifest);
    let contents = assemble(context, trusted, schema, pieces, limit)?;
    let ancestry = match parent {
        _ if changes.some_returned => succession::after_return(job),
        Some(parent) => succession::after_same_files(job, parent, &changes, &earlier, &contents, limit)?,
        None => None,
    };
    Ok(Yielded {
        outputs: vec![Some((contents, extends.map(|base| base.id.clone())))],
        state: Some(serde_json::to_string(&manifest)?),
        ancestry,
        warnings,
        ..Yielded::default()
    })
}
