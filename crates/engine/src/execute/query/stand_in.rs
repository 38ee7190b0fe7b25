//! SQL has no `None`, so a version that does not exist is a table without rows. It has the table's
//! present columns or, before there are any, those that the query turns out to need.

use tablemill_duck::Session;
use tablemill_model::sql_text::{TokenKind, identifier, tokens};
use tablemill_model::text::joined;
use tablemill_model::{Error, Query, Result};

use crate::execute::Job;
use crate::inputs::Bound;
use crate::udtf::{Expanded, Expander};

/// Keeps a stand-in from having no column at all.
pub(super) const PLACEHOLDER: &str = "__no_version_yet";
/// The type that fits most places.
const ANY: &str = "\"NULL\"";
/// What to try where [`ANY`] leaves a function or a comparison undecided.
const GUESSES: [&str; 4] = ["TIMESTAMP", "BIGINT", "VARCHAR", "TIMESTAMPTZ"];

/// Names, each with a type in DuckDB's spelling.
type Columns = Vec<(String, String)>;

/// Defines the `missing` inputs. Gives whether [`PLACEHOLDER`] is among the query's columns.
pub(super) fn define(
    job: &Job,
    session: &mut Session,
    query: &Query,
    missing: &[&Bound],
    expander: &Expander,
) -> Result<bool> {
    let context = job.context();
    let mut views = Vec::new();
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
            Some(current) => session.execute(&format!("{view} as {} limit 0", context.rows_of(&current)?))?,
            None => views.push(view),
        }
    }
    if views.is_empty() {
        return Ok(false);
    }
    let mut search = Search { session, query, expander, views };
    let (needed, mut result) = search.needed_columns()?;

    // Later runs see the result's own columns, and a name must mean now what it will mean then.
    result.retain(|(name, _)| name != PLACEHOLDER);
    let others = needed.iter().skip(1).filter(|(name, _)| !has(&result, name));
    let own: Columns = result.iter().chain(others).cloned().collect();
    let names = |columns: &Columns| columns.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>();
    if search.result_with(&own).is_ok_and(|again| names(&again) == names(&result)) {
        return Ok(false);
    }
    Ok(has(&search.result_with(&needed)?, PLACEHOLDER))
}

fn has(columns: &Columns, name: &str) -> bool {
    columns.iter().any(|(own, _)| own.eq_ignore_ascii_case(name))
}

struct Search<'a> {
    session: &'a mut Session,
    query: &'a Query,
    expander: &'a Expander<'a>,
    /// The start of the statement that defines each stand-in.
    views: Vec<String>,
}

impl Search<'_> {
    /// The columns of the query's result, if the stand-ins have these.
    fn result_with(&mut self, columns: &Columns) -> Result<Columns> {
        let null = |(name, kind): &(String, String)| match kind.as_str() {
            ANY => format!("null as {}", identifier(name)),
            _ => format!("null::{kind} as {}", identifier(name)),
        };
        for view in &self.views {
            let nulls = joined(columns.iter().map(null), ", ");
            self.session.execute(&format!("{view} as select {nulls} where false"))?;
        }
        let Expanded { query, .. } = self.expander.expand(self.session, self.query)?;
        self.session.describe(&query.text).map_err(|failure| failure.located(&query))
    }

    /// Columns with which the query can run, and those of its result.
    fn needed_columns(&mut self) -> Result<(Columns, Columns)> {
        let mut words: Vec<String> = tokens(&self.query.text)
            .iter()
            .filter(|token| matches!(token.kind, TokenKind::Word | TokenKind::QuotedName))
            .map(|token| token.unquoted())
            .collect();
        words.sort();
        words.dedup();
        let mut columns = vec![(PLACEHOLDER.to_owned(), ANY.to_owned())];
        // The errors that name no missing column. The first one is free of guesses.
        let mut met: Vec<Error> = Vec::new();
        loop {
            let error = match self.result_with(&columns) {
                Ok(result) => return Ok((columns, result)),
                Err(error) => error,
            };
            let mut unused = words.iter().filter(|word| !has(&columns, word));
            if let Some(name) = unused.find(|name| names_missing_column(&error, name)) {
                columns.push((name.clone(), ANY.to_owned()));
                continue;
            }
            met.push(error);
            let Some(better) = self.guess(&columns, &words, &met)? else {
                let hint =
                    "the table has no version yet; cast its columns in the query, or use `union all by name`";
                return Err(met.swap_remove(0).or_hint(Some(hint)));
            };
            columns = better;
        }
    }

    /// One more type or column, with which the query runs or at least gets to a new error. A subquery
    /// reports no missing column where its outer query has one of that name.
    fn guess(&mut self, columns: &Columns, words: &[String], met: &[Error]) -> Result<Option<Columns>> {
        let untyped = (1..columns.len()).filter(|at| columns[*at].1 == ANY);
        let typed = untyped.flat_map(|at| {
            GUESSES.map(|kind| {
                let mut changed = columns.clone();
                kind.clone_into(&mut changed[at].1);
                changed
            })
        });
        let unused = words.iter().filter(|word| !has(columns, word));
        let wider = unused.map(|word| [columns.clone(), vec![(word.clone(), ANY.to_owned())]].concat());
        let mut further = None;
        for candidate in wider.chain(typed) {
            self.session.limit().check()?;
            match self.result_with(&candidate) {
                Ok(_) => return Ok(Some(candidate)),
                Err(error) if error.message.to_lowercase().contains("ambiguous") => {}
                Err(error) if met.iter().any(|known| known.message == error.message) => {}
                Err(_) => further = further.or(Some(candidate)),
            }
        }
        Ok(further)
    }
}

/// A shortcut that relies on DuckDB's wording. If that changes, [`Search::guess`] tries each word in turn.
fn names_missing_column(error: &Error, name: &str) -> bool {
    let forms = [format!("column `{name}`"), format!("Column \"{name}\"")];
    forms.iter().any(|form| error.message.contains(form))
}
