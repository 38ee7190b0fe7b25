//! Data files into a table, reading only those that are new or changed.

mod manifest;

use std::sync::Mutex;

use tablemill_duck::Session;
use tablemill_model::{
    Column, Contents, Error, Kind, Limit, Location, Part, Result, Schema, Shape, Source, SourceFile, Type,
    Version, locked,
};
use tablemill_read::{Columns, Reader};

use super::{Job, Yielded, source_files};
use crate::context::Context;
use manifest::{Manifest, Member, layout};
pub(crate) use manifest::{describe_changes, only_gains_files};

/// Where a source's files come from.
pub(super) trait Origin {
    /// Differs whenever the file does. `None` if that cannot be told without reading it.
    fn digest(&self, file: &SourceFile) -> Result<Option<String>>;

    /// Makes sure that the files are at their paths.
    fn obtain(&self, files: &[&SourceFile]) -> Result<()>;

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
        let only_added = source_files::keep(job, source, contents, limit)?;
        extends.take_if(|_| !only_added);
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
    let earlier = Manifest::parse(state.filter(|_| job.base.is_some()), source);
    let mut members = earlier.members(origin, source)?;
    let reader = Reader { table, options: &source.options, scratch: &|ending| context.scratch.path(ending) };
    let survey = |members: &mut [Member]| {
        let mut unread: Vec<_> =
            members.iter_mut().filter(|member| member.kept.is_none() && member.survey.is_none()).collect();
        if !unread.is_empty() {
            origin.obtain(&unread.iter().map(|member| member.file).collect::<Vec<_>>())?;
        }
        in_parallel(context, limit, &mut unread, |session, member| {
            let survey = reader.survey(session, member.file)?;
            survey.notes.iter().for_each(|note| context.print(table, note));
            member.header = survey.columns.iter().map(|(name, _)| name.to_owned()).collect();
            member.survey = Some(survey);
            Ok(())
        })
    };
    survey(&mut members)?;

    let mut columns = merged_columns(&members, &earlier.columns)?;
    let schema = reader.schema(&mut context.session(limit)?, &columns)?;
    reader.doubts(&columns).iter().for_each(|doubt| context.print(table, doubt));
    let only_grew = members.iter().filter(|member| member.kept.is_some()).count() == earlier.files.len();
    let is_ordered = job.base.is_some_and(|base| layout(&base.parts) == earlier.layout);
    let is_kept = |column: &Column| {
        schema.find(&column.name).is_none_or(|now| now.kind == column.kind || column.kind == Type::Null)
    };
    let base = job.base.filter(|base| {
        !job.distrusts_base()
            && base.schema.iter().all(is_kept)
            && columns.reads_like(&earlier.columns)
            && (only_grew || is_ordered)
    });
    if base.is_none() {
        // A wider type needs each value as its file spells it: `1.50` as text is not `1.5`.
        members.iter_mut().for_each(|member| member.kept = None);
        survey(&mut members)?;
    }
    let written = in_parallel(context, limit, &mut members, |session, member| {
        let Some(survey) = &member.survey else { return Ok(None) };
        let path = context.scratch.path(".parquet");
        let rows = reader.write(session, survey, &columns, &schema, &path)?;
        context.scratch.part(&path, rows).map(Some)
    })?;
    members
        .iter()
        .filter(|member| member.survey.is_some())
        .try_for_each(|member| origin.release(member.file))?;

    let kept = members.iter().filter(|member| member.kept.is_some()).count();
    let extends = base.filter(|base| base.schema == schema && kept > 0 && kept == earlier.files.len());
    let extends = extends.map(|base| base.id.clone());
    let parts = assemble(context, base, &schema, &members, &written, limit)?;
    let parts = context.at_least_one(parts, &schema, limit)?;
    let contents = Contents::table(schema, context.merge_small(parts, limit)?);
    reader.close(&mut columns);
    // Rows that cannot be kept leave no trace in the state, so reading the same ones again changes nothing.
    members.retain(|member| member.digest.is_some());
    let layout = layout(&contents.parts).filter(|_| (is_ordered || kept == 0) && !members.is_empty());
    let manifest = Manifest::new(source, &members, &written, columns, layout);
    Ok(Yielded {
        outputs: vec![Some((contents, extends))],
        state: Some(serde_json::to_string(&manifest)?),
        ..Yielded::default()
    })
}

fn merged_columns(members: &[Member], earlier: &Columns) -> Result<Columns> {
    let mut columns = Columns::default();
    for member in members.iter().filter(|member| member.kept.is_some()) {
        for name in &member.header {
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

/// The parts of the new version, in the members' order.
fn assemble(
    context: &Context,
    base: Option<&Version>,
    schema: &Schema,
    members: &[Member],
    written: &[Option<Part>],
    limit: &Limit,
) -> Result<Vec<Part>> {
    let mut pieces: Vec<Result<&Part, std::ops::Range<u64>>> = Vec::new();
    for (member, part) in members.iter().zip(written) {
        match (part, &member.kept, pieces.last_mut()) {
            (Some(part), ..) => pieces.push(Ok(part)),
            (None, Some(rows), Some(Err(run))) if run.end == rows.start => run.end = rows.end,
            (None, rows, _) => pieces.extend(rows.clone().map(Err)),
        }
    }
    let mut parts = Vec::new();
    for piece in pieces {
        match (piece, base) {
            (Ok(part), _) => parts.push(part.clone()),
            (Err(rows), Some(base)) if base.schema == *schema => {
                parts.extend(context.slice(base, rows, limit)?)
            }
            // Columns came or went, but no value changes, so the files need not be read again.
            (Err(rows), Some(base)) => {
                for part in context.slice(base, rows, limit)? {
                    let old = Contents::table(base.schema.clone(), vec![part]);
                    let query = context.converted(&old, schema, |_| Default::default())?;
                    parts.push(context.write_part(&mut context.session(limit)?, &query)?);
                }
            }
            (Err(_), None) => {
                return Err(Error::internal("rows were kept from a version that does not exist"));
            }
        }
    }
    Ok(parts)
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
