//! Files that are each read once. The step's state lists those that it has read, by name and content.

use std::collections::BTreeSet;

use tablemill_duck::Session;
use tablemill_duck::relation::decoded;
use tablemill_model::sql_text::literal;
use tablemill_model::text::listed;
use tablemill_model::{Error, Limit, Load, Location, Result, SourceFile, Strategy, Write};

use super::external::saved_state::{self, Writer};
use super::one_file::{self, FileRead};
use super::{Job, Yielded, source_files};
use crate::write;

pub(super) fn execute(job: &Job, load: &Load, limit: &Limit) -> Result<Yielded> {
    let context = job.context();
    let known = files_read(job)?;
    let is_first = known.is_none();
    let mut read = known.unwrap_or_default();
    let mut session = context.session(limit)?;
    let mut arrived: Vec<(String, &Write)> = Vec::new();
    for (file, write) in &load.files {
        if read.insert((file.name.clone(), context.cache.digest(&file.path, limit)?)) {
            arrived.extend(rows_of(job, &mut session, load, file)?.map(|rows| (rows, write)));
        }
    }
    if is_first && job.base.is_some_and(|base| base.rows() > 0) && would_append(&arrived) {
        let table = job.builder.step.name();
        return Err(Error::step("the table has rows from another step, so its files may be in it already")
            .hint(format!(
                "to keep those rows, run it once with no files in its folder; \
                 to load it afresh, use `tablemill run {table} --full-refresh`"
            )));
    }
    let mut yielded = Yielded { state: Some(serde_json::to_string(&read)?), ..Yielded::default() };
    // With no new files, a table that exists is left alone, and one that does not is made empty.
    if arrived.is_empty() && !is_first && job.base.is_some() {
        yielded.outputs.resize(load.queries.len(), None);
        return Ok(yielded);
    }
    let mut batch = |files: &[(String, &Write)], query: &str| {
        let none = format!("(select ''::varchar as {} where false)", Load::FILE);
        let queries: Vec<&str> = [&*none].into_iter().chain(files.iter().map(|(rows, _)| &**rows)).collect();
        session.define_view(Load::ROWS, &union_by_name(&queries))?;
        context.write_table(&mut session, query)
    };

    // A later file's row wins over an earlier one's, so files with keys are written one after another.
    let together = |a: &(String, &Write), b: &(String, &Write)| {
        a.1 == b.1 && matches!(a.1.strategy, Strategy::Append | Strategy::Replace)
    };
    let first = match &arrived.chunk_by(together).collect::<Vec<_>>()[..] {
        [] if job.base.is_some() => None,
        [] | [_] => {
            yielded.writes.extend(arrived.first().map(|(_, write)| (0, (*write).clone())));
            Some((batch(&arrived, &load.queries[0])?, None))
        }
        groups => {
            let mut version = job.base.cloned();
            for files in groups {
                let (table, time) = (job.builder.step.name(), job.builder.run.started);
                let target = write::Target {
                    table,
                    write: files[0].1,
                    base: version.as_ref(),
                    afresh: false,
                    time,
                    limit,
                };
                version = Some(write::apply(
                    context,
                    &target,
                    context.store.keep(batch(files, &load.queries[0])?, None)?,
                )?);
            }
            yielded.writes.push((0, Write::default()));
            let version = version.ok_or_else(|| Error::internal("files were loaded into no version"))?;
            let grew =
                job.base.map(|base| context.store.rows_shared(&version.id, &base.id)).transpose()?.flatten();
            Some((version.contents, grew.and(job.base).map(|base| base.id.clone())))
        }
    };
    yielded.outputs.push(first);
    for query in &load.queries[1..] {
        yielded.outputs.push(Some((batch(&arrived, query)?, None)));
    }
    Ok(yielded)
}

/// The name and digest of each file that the table has. `None` if no load has written it.
fn files_read(job: &Job) -> Result<Option<BTreeSet<(String, String)>>> {
    let Some(state) = job.state.as_deref() else { return Ok(None) };
    match serde_json::from_str(state) {
        Ok(files) => Ok(Some(files)),
        Err(_) if matches!(saved_state::writer(state), Some(Writer::Files | Writer::External)) => Ok(None),
        Err(error) => Err(saved_state::unreadable(job, "list of the files that were loaded", &error)),
    }
}

/// Whether a file is appended to the table's rows, and no later one replaces them all.
fn would_append(arrived: &[(String, &Write)]) -> bool {
    let has = |strategy| arrived.iter().any(|(_, write)| write.strategy == strategy);
    has(Strategy::Append) && !has(Strategy::Replace)
}

/// A query for one file's rows; `None` if the file is empty.
fn rows_of(job: &Job, session: &mut Session, load: &Load, file: &SourceFile) -> Result<Option<String>> {
    let (context, table) = (job.context(), job.builder.step.name());
    let path = context.scratch.path(".parquet");
    let Some(FileRead { schema, rows, .. }) =
        one_file::read(context, session, table, &load.options, file, &path)?
    else {
        return Ok(None);
    };
    let unused: Vec<&str> = schema
        .names()
        .filter(|name| !load.columns.iter().any(|used| used.eq_ignore_ascii_case(name)))
        .collect();
    if unused.len() == schema.len() {
        let error = Error::step(format!("the file has none of the table's columns, but {}", listed(unused)));
        return Err(error
            .hint("check its separator, and whether it has a header")
            .at(&Location::file(&file.shown)));
    } else if !unused.is_empty() {
        context.print(
            table,
            &format!("`{}`: not loaded, since the table has no such columns: {}", file.shown, listed(unused)),
        );
    }
    let part = context.scratch.part(&path, rows)?;
    source_files::require_unchanged(context, file, session.limit())?;
    let rows = decoded(&schema, &context.scan(&[part])?);
    Ok(Some(format!("(select *, {} as {} from ({rows}))", literal(&file.shown), Load::FILE)))
}

/// As a balanced tree, since a chain of thousands is deeper than DuckDB allows.
fn union_by_name(queries: &[&str]) -> String {
    match queries.split_at(queries.len() / 2) {
        ([], one) => one.concat(),
        (left, right) => format!("({} union all by name {})", union_by_name(left), union_by_name(right)),
    }
}
