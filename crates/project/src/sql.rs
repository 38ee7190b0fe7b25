//! A `.sql` file as a step.

use tablemill_model::options::StepOptions;
use tablemill_model::sql_text::{tokens, without_layout};
use tablemill_model::{At, Body, Error, Fact, Form, Input, Location, Query, Result, Step, TableName, digest};

use crate::header::Header;
use crate::template::Templates;
use crate::{Loader, text_file};

pub(crate) fn step(loader: &Loader, templates: &Templates, table: &TableName, file: &str) -> Result<Step> {
    let header = Header::split(&text_file::read(&loader.config.root, file)?, file, "--")?;
    let locate = |key: &str| header.locate(key);
    let options = StepOptions::new(&header.values, &locate)?;
    options.refuse("outputs", "a query makes one table, which is named after its file")?;
    let engine = options.choice("engine", &["duckdb", "spark"])?.unwrap_or_default();

    let rendered = match engine {
        Engine::Duckdb => templates.render(file, &header.body)?,
        Engine::Spark => templates.render_for_spark(file, &header.body)?,
    };
    let mut aliases = Vec::new();
    for named in options.inputs()? {
        if named.form.is_some() {
            return Err(Error::project("`as` cannot be used here: SQL takes every input as a table")
                .at(&locate("inputs")));
        }
        aliases.push(named.taken_as(Form::Sql, locate("inputs")));
    }
    let query = Query { text: rendered.text, file: file.to_owned(), lines: rendered.lines };
    let mut step = query_step(loader, table, query, engine, aliases)?;
    step.facts.extend(rendered.facts);
    loader.apply(&options, &mut step)?;
    Ok(step)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Engine {
    #[default]
    Duckdb,
    Spark,
}

/// A step that runs `query`. Its inputs are `aliases`, and the other tables that the query names.
pub(crate) fn query_step(
    loader: &Loader,
    table: &TableName,
    mut query: Query,
    engine: Engine,
    aliases: Vec<Input>,
) -> Result<Step> {
    let words = tokens(&query.text);
    let Some(last) = words.iter().rposition(|token| !token.is(";")) else {
        return Err(Error::project("the file holds no query").hint("write a `select` in it"));
    };
    if engine == Engine::Spark {
        return Ok(crate::spark::query_step(table, &query, aliases));
    }
    let code = digest::of_bytes(without_layout(&words[..=last]));
    query.text.truncate(words[last].span.end);
    let outline = loader.inspector.outline(&query)?;
    let mut step = Step::new(table.clone(), Body::Query(query.clone()), Location::file(&query.file));
    step.facts.insert(Fact::Code, code);
    step.packages = vec!["duckdb".to_owned()];
    for (name, offset) in &outline.calls {
        loader.functions.depend_on(name, &mut step).map_err(|error| error.at(&query.locate(*offset)))?;
    }
    step.always = outline.outside_influence();
    let is_alias = |table: &TableName| {
        aliases.iter().flat_map(|input| &input.alias).any(|alias| TableName::new(alias) == *table)
    };
    for (table, offset) in outline.tables.into_iter().filter(|(table, _)| !is_alias(table)) {
        step.inputs.push(Input {
            alias: None,
            table,
            at: At::CURRENT,
            form: Form::Sql,
            location: query.locate(offset),
        });
    }
    step.inputs.splice(..0, aliases);
    Ok(step)
}
