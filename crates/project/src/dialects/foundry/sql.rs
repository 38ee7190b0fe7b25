//! SQL transforms: ``CREATE TABLE `alias` [USING format] [TBLPROPERTIES (…)] AS query``, on Spark.

use std::collections::BTreeSet;
use std::path::PathBuf;

use tablemill_model::sql_text::{TokenKind, spark_tokens};
use tablemill_model::text::line_at;
use tablemill_model::{Error, Fact, Query, Result, Step, digest};

use super::registry::Registry;
use super::{layout, profiles};
use crate::sources::files_below;
use crate::{Config, spark, text_file};

pub(super) fn files(config: &Config, parts: &[PathBuf]) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for part in parts.iter().filter(|part| layout::has_sql(part)) {
        files.extend(files_below(&part.join(layout::SQL))?);
    }
    files.retain(|file| file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("sql")));
    Ok(files.iter().map(|file| config.shown(file)).collect())
}

pub(super) fn step(
    config: &Config,
    file: &str,
    registry: &Registry,
    notes: &mut BTreeSet<String>,
) -> Result<Step> {
    let text = text_file::read(&config.root, file)?;
    let (alias, start) = header(&text).ok_or_else(|| {
        Error::project("this is not a SQL transform")
            .hint("write it like: CREATE TABLE `/path/name` AS SELECT …")
    })?;
    let lines = (line_at(&text, start)..).take(text.lines().count() + 1).collect();
    let query = Query { text: text[start..].to_owned(), file: file.to_owned(), lines };
    let mut step = spark::query_step(&registry.table(&alias), &query, Vec::new());
    step.inputs.iter_mut().for_each(|input| input.table = registry.table(input.table.as_str()));
    if step.inputs.iter().any(|input| step.produces(&input.table)) {
        return Err(Error::project(format!("`{alias}` is both an input and the output of this transform")));
    }
    spark::without_ansi(&mut step);
    let clauses = spark_tokens(&text[..start]);
    if clauses.windows(2).any(|clause| clause[0].is("using") && !clause[1].is("parquet")) {
        notes.insert(format!("{file}: `USING` has no effect, since the store keeps every table its own way"));
    }
    step.facts.insert(Fact::Code, digest::of_bytes(text.trim()));
    for property in
        clauses.windows(3).filter(|property| property[0].text.contains("foundry_transform_profile"))
    {
        let names = property[2].text.trim_matches(['\'', '"']).split(',');
        notes.extend(names.filter_map(|profile| profiles::apply(profile.trim(), &mut step)));
    }
    Ok(step)
}

/// The output's alias, and where the query starts.
fn header(text: &str) -> Option<(String, usize)> {
    let tokens = spark_tokens(text);
    let [create, table, alias, rest @ ..] = &tokens[..] else { return None };
    let mut rest = rest;
    loop {
        rest = match rest {
            [using, _, after @ ..] if using.is("using") => after,
            [word, open, after @ ..] if (word.is("tblproperties") || word.is("options")) && open.is("(") => {
                &after[after.iter().position(|token| token.is(")"))? + 1..]
            }
            [word, query, ..] if word.is("as") => {
                let is_sound =
                    create.is("create") && table.is("table") && alias.kind == TokenKind::QuotedName;
                return is_sound.then(|| (alias.unquoted(), query.span.start));
            }
            _ => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_query_starts_after_the_clauses() {
        let text = "-- as\nCREATE TABLE `/a as/b` USING CSV TBLPROPERTIES (x = ') as') AS SELECT 1 as n";
        assert_eq!(header(text), Some(("/a as/b".to_owned(), text.find("SELECT").unwrap())));
        for wrong in [
            "select 1 as n",
            "create table a as select 1",
            "create table `/a` as",
            "create table `/a` x as y",
        ] {
            assert_eq!(header(wrong), None, "{wrong}");
        }
    }
}
