//! Files that are each read once. The step's state lists those that it has read, by name and content.

use std::collections::BTreeSet;

use tablemill_duck::relation::decoded;
use tablemill_model::sql_text::literal;
use tablemill_model::{Contents, Limit, Load, Result};
use tablemill_read::Reader;

use super::{Job, Yielded, source_files};

pub(super) fn execute(job: &Job, load: &Load, limit: &Limit) -> Result<Yielded> {
    let (context, step) = (job.context(), job.builder.step);
    let mut read: BTreeSet<(String, String)> =
        job.state.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
    let reader = Reader {
        table: step.name(),
        options: &load.options,
        scratch: &|ending| context.scratch.path(ending),
    };
    let mut session = context.session(limit)?;
    let mut batches =
        vec![format!("(select ''::varchar as {}, 0 as {} where false)", Load::FILE, Load::ARRIVAL)];
    for file in &load.files {
        if !read.insert((file.name.clone(), context.cache.digest(&file.path, limit)?)) {
            continue;
        }
        let survey = reader.survey(&mut session, file)?;
        if !survey.columns.is_empty() {
            let (schema, path) =
                (reader.schema(&mut session, &survey.columns)?, context.scratch.path(".parquet"));
            let part = context
                .scratch
                .part(&path, reader.write(&mut session, &survey, &survey.columns, &schema, &path)?)?;
            let rows = decoded(&schema, &context.scan(&[part]));
            batches.push(format!(
                "(select *, {} as {}, {} as {} from ({rows}))",
                literal(&file.shown),
                Load::FILE,
                batches.len(),
                Load::ARRIVAL
            ));
        }
        source_files::require_unchanged(context, file, limit)?;
    }
    let mut yielded = Yielded { state: Some(serde_json::to_string(&read)?), ..Yielded::default() };
    session.execute(&format!("create temp view {} as {}", Load::ROWS, union_by_name(&batches)))?;
    for query in &load.queries {
        // With no new files, a table that exists is left alone, and one that does not is made empty.
        if batches.len() == 1 && job.base.is_some() {
            yielded.outputs.push(None);
            continue;
        }
        let path = context.scratch.path(".parquet");
        let written = session.write_query(query, &path)?;
        yielded.outputs.push(Some((
            Contents::table(written.schema, vec![context.scratch.part(&path, written.rows)?]),
            None,
        )));
    }
    Ok(yielded)
}

/// As a balanced tree, since a chain of thousands is deeper than DuckDB allows.
fn union_by_name(queries: &[String]) -> String {
    match queries.split_at(queries.len() / 2) {
        ([], one) => one.concat(),
        (left, right) => format!("({} union all by name {})", union_by_name(left), union_by_name(right)),
    }
}
