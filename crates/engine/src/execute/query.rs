//! SQL on DuckDB.

mod stand_in;

use tablemill_model::text::nearest_or_all;
use tablemill_model::{Contents, Error, Kind, Limit, Query, Result};

use self::stand_in::PLACEHOLDER;
use super::{Job, Yielded};
use crate::incremental;
use crate::inputs::Bound;
use crate::udtf::Expander;

pub(super) fn execute(job: &Job, query: &Query, limit: &Limit) -> Result<Yielded> {
    let context = job.context();
    let mut session = context.session(limit)?;
    for bound in &job.inputs {
        bound.define(context, &mut session).map_err(|error| error.at(&bound.input.location))?;
    }
    if let Some(yielded) = incremental::execute(job, query, &mut session)? {
        return Ok(yielded);
    }
    let missing: Vec<&Bound> = job.inputs.iter().filter(|bound| bound.version.is_none()).collect();
    let print = &|text: &str| context.print(job.builder.step.name(), text);
    let expander = |runs| Expander { context, private: &[], runs, mistake: Kind::Step, print };
    let has_placeholder =
        !missing.is_empty() && stand_in::define(job, &mut session, query, &missing, &expander(false))?;
    let expanded = expander(true).expand(&mut session, query).map_err(|error| with_suggestion(job, error))?;
    let observed = job.facts_of_table_functions(&expanded.evidence)?;
    let query = &expanded.query;
    let text = match has_placeholder {
        true => format!("select * exclude ({PLACEHOLDER}) from ({}\n)", query.text),
        false => query.text.clone(),
    };
    let path = context.scratch.path(".parquet");
    let written = session.write_query(&text, &path).map_err(|failure| {
        with_suggestion(job, if text == query.text { failure.located(query) } else { failure.error })
    })?;
    let contents = Contents::table(written.schema, vec![context.scratch.part(&path, written.rows)?]);
    Ok(Yielded { outputs: vec![Some((contents, None))], observed, ..Yielded::default() })
}

/// DuckDB names no candidates for a column that is qualified by its table.
fn with_suggestion(job: &Job, error: Error) -> Error {
    let name = error.message.strip_prefix("unknown column `").map(|name| name.trim_end_matches('`'));
    let known = job.inputs.iter().flat_map(|bound| &bound.version).flat_map(|version| version.schema.names());
    let hint = name.map(|name| nearest_or_all(name, known));
    error.or_hint(hint)
}
