//! SQL on DuckDB.

use tablemill_duck::Session;
use tablemill_model::sql_text::{TokenKind, identifier, tokens};
use tablemill_model::text::{joined, nearest_or_all};
use tablemill_model::{Contents, Error, Kind, Limit, Query, Result};

use super::{Job, Yielded};
use crate::inputs::Bound;
use crate::udtf::{Expanded, Expander};

/// The one column of a stand-in whose own columns are unknown.
const PLACEHOLDER: &str = "__no_version_yet";

pub(super) fn execute(job: &Job, query: &Query, limit: &Limit) -> Result<Yielded> {
    let context = job.context();
    let mut session = context.session(limit)?;
    for bound in &job.inputs {
        bound.define(context, &mut session).map_err(|error| error.at(&bound.input.location))?;
    }
    let missing: Vec<&Bound> = job.inputs.iter().filter(|bound| bound.version.is_none()).collect();
    let print = &|text: &str| context.print(job.builder.step.name(), text);
    let expander = |runs| Expander { context, private: &[], runs, mistake: Kind::Step, print };
    let has_placeholder =
        !missing.is_empty() && add_stand_ins(job, &mut session, query, &missing, &expander(false))?;
    let expanded = expander(true).expand(&mut session, query).map_err(|error| with_suggestion(job, error))?;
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
    Ok(Yielded { outputs: vec![Some((contents, None))], ..Yielded::default() })
}

/// DuckDB names no candidates for a column that is qualified by its table.
fn with_suggestion(job: &Job, error: Error) -> Error {
    let name = error.message.strip_prefix("unknown column `").map(|name| name.trim_end_matches('`'));
    let known = job.inputs.iter().flat_map(|bound| &bound.version).flat_map(|version| version.schema.names());
    let hint = name.map(|name| nearest_or_all(name, known));
    error.or_hint(hint)
}

/// SQL has no `None`, so a version that does not exist is a table without rows. It has the table's
/// present columns or, before there are any, those that the query turns out to need. Gives whether
/// the placeholder is among the query's columns.
fn add_stand_ins(
    job: &Job,
    session: &mut Session,
    query: &Query,
    missing: &[&Bound],
    expander: &Expander,
) -> Result<bool> {
    let context = job.context();
    let mut unknown = Vec::new();
    for bound in missing {
        let table = &bound.input.table;
        let view = match (&bound.input.alias, table.collection()) {
            (Some(alias), _) => format!("create or replace temp view {}", identifier(alias)),
            (None, collection) => {
                context.views.prepare(session, collection)?;
                format!("create or replace view {}", table.quoted())
            }
        };
        match job.builder.current_table(table)? {
            Some(current) => session.execute(&format!("{view} as {} limit 0", context.rows_of(&current)))?,
            None => unknown.push(view),
        }
    }
    let mut columns = vec![PLACEHOLDER.to_owned()];
    let tokens = tokens(&query.text);
    loop {
        let nulls = joined(columns.iter().map(|name| format!("null as {}", identifier(name))), ", ");
        for view in &unknown {
            session.execute(&format!("{view} as select {nulls} where false"))?;
        }
        let described = expander.expand(session, query).and_then(|Expanded { query, .. }| {
            session.describe(&query.text).map_err(|failure| failure.located(&query))
        });
        let error = match described {
            Ok(described) => return Ok(described.iter().any(|(name, _)| name == PLACEHOLDER)),
            Err(error) => error,
        };
        let is_new = |name: &String| !columns.contains(name);
        let words = tokens
            .iter()
            .filter(|token| matches!(token.kind, TokenKind::Word | TokenKind::QuotedName))
            .map(|token| token.unquoted());
        match words.filter(is_new).find(|name| names_missing_column(&error, name)) {
            Some(name) if !unknown.is_empty() => columns.push(name),
            _ => {
                let hint =
                    "the table has no version yet; name its columns in the query, or use `union all by name`";
                return Err(error.or_hint((!unknown.is_empty()).then_some(hint)));
            }
        }
    }
}

fn names_missing_column(error: &Error, name: &str) -> bool {
    let forms = [format!("column `{name}`"), format!("Column \"{name}\"")];
    forms.iter().any(|form| error.message.contains(form))
}
