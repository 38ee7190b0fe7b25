//! Data files into a table, reading only those that are new or changed.

mod assemble;
mod manifest;
mod members;

use std::sync::Mutex;

use tablemill_duck::Session;
use tablemill_model::ancestry::{Ancestry, Relation};
use tablemill_model::fingerprint::Encode;
use tablemill_model::{
    Column, Contents, Error, Kind, Limit, Location, Result, Shape, Source, SourceFile, Type, locked, revision,
};
use tablemill_read::{Columns, Reader};

use super::source_files::{self, Kept};
use super::{Job, Yielded};
use crate::context::Context;
use assemble::{Piece, assemble, only_grew};
use manifest::{Listed, Manifest};
use members::{Changes, Member};
pub(crate) use members::{describe_changes, only_gains_files};

/// Where a source's files come from.
pub(super) trait Origin {
    /// Differs whenever the file does. `None` if that cannot be told without reading it.
    fn digest(&self, file: &SourceFile) -> Result<Option<String>>;

    /// Makes sure that the files are at their paths.
    fn obtain(&self, files: &[&SourceFile]) -> Result<()>;

    /// The digest of an obtained file's bytes; `None` where [`Origin::digest`] is that already.
    fn content(&self, file: &SourceFile, limit: &Limit) -> Result<Option<String>> {
        tablemill_store::digest_file(&file.path, limit).map(Some)
    }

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
    let mut yielded = match source
        .data_files()
        .next()
        .map(|_| read_rows(job, source, job.context(), job.state.as_deref(), limit))
    {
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
            Kept::SomeEdited => (*extends, yielded.ancestry) = (None, None),
        }
    }
    Ok(yielded)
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
    let earlier = Manifest::parse(state.filter(|_| job.base.is_some()))?;
    let mut members = members::matched(origin, source, &earlier, limit)?;
    let changes = Changes::between(&earlier, &members);
    let (options, revision) = (source.options.fingerprint(), revision::of(job.builder.step));
    // The published version, if it has the rows of the listed files, read with the same options.
    let parent = job.base.filter(|base| earlier.options == options && earlier.describes(base));
    let trusted = parent.filter(|_| !job.distrusts_base() && earlier.revision == revision);
    if parent.is_some() && changes.edited == 0 {
        members.sort_by_key(|member| member.known.unwrap_or(usize::MAX));
    }
    if trusted.is_none() {
        members.iter_mut().for_each(|member| member.is_kept = false);
    }

    let reader = Reader { table, options: &source.options, scratch: &|ending| context.scratch.path(ending) };
    let survey = |members: &mut [Member]| {
        members::obtain(origin, members, |member| !member.is_kept)?;
        let mut unread: Vec<_> =
            members.iter_mut().filter(|member| !member.is_kept && member.survey.is_none()).collect();
        in_parallel(context, limit, &mut unread, |session, member| {
            let survey = reader.survey(session, member.file)?;
            survey.notes.iter().for_each(|note| context.print(table, note));
            member.survey = Some(survey);
            Ok(())
        })
    };
    survey(&mut members)?;

    let remembered = if earlier.options == options { earlier.columns.clone() } else { Columns::default() };
    let mut columns = merged_columns(&members, &earlier, &remembered)?;
    let schema = reader.schema(&mut context.session(limit)?, &columns)?;
    reader.doubts(&columns).iter().for_each(|doubt| context.print(table, doubt));
    let trusted = trusted.filter(|_| columns.reads_like(&remembered));
    let is_kept = |column: &Column| {
        schema.find(&column.name).is_none_or(|now| now.kind == column.kind || column.kind == Type::Null)
    };
    if trusted.is_none_or(|base| !base.schema.iter().all(is_kept)) {
        // A wider type needs each value as its file spells it: `1.50` as text is not `1.5`.
        members.iter_mut().for_each(|member| member.is_kept = false);
        survey(&mut members)?;
    }
    let positions = earlier.positions();
    let pieces =
        in_parallel(context, limit, &mut members, |session, member| match (&member.survey, member.known) {
            (Some(survey), _) => {
                let path = context.scratch.path(".parquet");
                let rows = reader.write(session, survey, &columns, &schema, &path)?;
                Ok(Piece::Written(vec![context.scratch.part(&path, rows)?]))
            }
            (None, Some(known)) => Ok(Piece::Kept(positions[known].clone())),
            (None, None) => Err(Error::internal("a new file was not read")),
        })?;
    for member in members.iter().filter(|member| member.is_obtained) {
        origin.release(member.file)?;
    }

    let (mut files, mut headers) = (Vec::new(), indexmap::IndexSet::new());
    let mut has_same_files = changes.edited == 0;
    for (member, piece) in members.iter().zip(&pieces) {
        // Rows that cannot be kept leave no trace in the state, so reading the same ones again changes nothing.
        let Some(digest) = member.digest.clone() else {
            has_same_files = false;
            continue;
        };
        has_same_files &= member.known.is_none_or(|known| earlier.files[known].rows == piece.rows());
        let header = match (&member.survey, member.known) {
            (None, Some(known)) => earlier.headers[earlier.files[known].header].clone(),
            (survey, _) => {
                survey.iter().flat_map(|s| s.columns.iter()).map(|(name, _)| name.to_owned()).collect()
            }
        };
        let (name, content) = (member.file.name.clone(), member.content.clone());
        files.push(Listed {
            name,
            digest,
            content,
            rows: piece.rows(),
            header: headers.insert_full(header).0,
        });
    }
    let parent = parent.filter(|base| has_same_files && (changes.only_adds() || earlier.is_order_of(base)));
    let ancestry =
        parent.map(|base| Ancestry { parent: base.id.clone(), relation: changes.relation(&earlier) });
    let is_append = ancestry.is_some() && changes.only_adds() && !changes.has_returned_files();
    let extends = trusted.filter(|base| is_append && only_grew(&base.schema, &schema));
    let contents = assemble(context, trusted, schema, pieces, limit)?;
    reader.close(&mut columns);
    let (headers, removed) = (headers.into_iter().collect(), changes.all_removed(&earlier));
    let manifest = Manifest { options, revision, layout: None, files, removed, headers, columns };
    Ok(Yielded {
        outputs: vec![Some((contents, extends.map(|base| base.id.clone())))],
        state: Some(serde_json::to_string(&manifest)?),
        ancestry,
        ..Yielded::default()
    })
}

fn merged_columns(members: &[Member], manifest: &Manifest, earlier: &Columns) -> Result<Columns> {
    let mut columns = Columns::default();
    for known in members.iter().filter(|member| member.is_kept).filter_map(|member| member.known) {
        for name in &manifest.headers[manifest.files[known].header] {
            *columns.entry(name) =
                earlier.find(name).map(|(_, evidence)| evidence.clone()).unwrap_or_default();
        }
    }
    for (member, survey) in members.iter().filter_map(|member| Some((member, member.survey.as_ref()?))) {
        columns.merge(&survey.columns).map_err(|error| error.at(&Location::file(&member.file.shown)))?;
    }
    if columns.is_empty() && earlier.is_empty() {
        let error = Error::step("the file is empty, so the table's columns are unknown")
            .hint("give it a header, or one record");
        return Err(error.at(&Location::file(&members[0].file.shown)));
    }
    if columns.is_empty() {
        return Ok(earlier.clone());
    }
    columns.carry_over(earlier);
    Ok(columns)
}

/// Maps `items` in order, on as many threads as there are jobs, each with a session of its own.
fn in_parallel<T: Send, R: Send>(
    context: &Context,
    limit: &Limit,
    items: &mut [T],
    work: impl Fn(&mut Session, &mut T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut results: Vec<Option<Result<R>>> = items.iter().map(|_| None).collect();
    let helpers = context.jobs.min(items.len()).saturating_sub(1);
    let queue = Mutex::new(items.iter_mut().zip(&mut results));
    let drain = || -> Result<()> {
        let mut session = context.session(limit)?;
        while let Some((item, result)) = { locked(&queue).next() } {
            if result.insert(crate::guarded(|| work(&mut session, item))).is_err() {
                locked(&queue).by_ref().for_each(drop);
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        (0..helpers).for_each(|_| drop(scope.spawn(drain)));
        drain()
    })?;
    results.into_iter().flatten().collect()
}
