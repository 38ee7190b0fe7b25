//! A `.sql` file as a step.

use tablemill_model::options::StepOptions;
use tablemill_model::sql_text::without_terminator;
use tablemill_model::{At, Body, Error, Fact, Form, Input, Location, Query, Result, Step, TableName, digest};

use crate::header::Header;
use crate::template::Templates;
use crate::{Loader, text_file};

pub(crate) fn step(loader: &Loader, templates: &Templates, table: &TableName, file: &str) -> Result<Step> {
    let header = Header::split(&text_file::read(&loader.config.root, file)?, file, "--")?;
    let locate = |key: &str| header.locate(key);
    let options = StepOptions::new(&header.values, &locate)?;
    options.refuse("outputs", "a query makes one table, which is named after its file")?;
    if options.choice::<String>("engine", &["duckdb"])?.is_some_and(|engine| engine != "duckdb") {
        return Err(options.invalid("engine", "\"duckdb\""));
    }

    let rendered = templates.render(file, &header.body)?;
    let query = Query {
        text: without_terminator(&rendered.text).to_owned(),
        file: file.to_owned(),
        lines: rendered.lines,
    };
    if query.text.is_empty() {
        return Err(Error::project("the file holds no query").hint("write a `select` in it"));
    }
    let outline = loader.inspector.outline(&query)?;

    let mut step = Step::new(table.clone(), Body::Query(query.clone()), Location::file(file));
    step.facts = rendered.facts;
    step.facts.insert(Fact::Code, digest::of_bytes(query.text.trim_start()));
    step.packages = vec!["duckdb".to_owned()];
    step.always =
        outline.volatile.or_else(|| outline.reads_catalog.then(|| "it reads the list of tables".to_owned()));
    let mut aliases = Vec::new();
    for named in options.inputs()? {
        if named.form.is_some() {
            return Err(Error::project("`as` cannot be used here: SQL takes every input as a table")
                .at(&locate("inputs")));
        }
        aliases.push(TableName::new(&named.alias));
        let location = locate("inputs");
        step.inputs.push(Input {
            alias: Some(named.alias),
            table: named.table,
            at: named.at,
            form: Form::Sql,
            location,
        });
    }
    for (table, offset) in outline.tables.into_iter().filter(|(table, _)| !aliases.contains(table)) {
        step.inputs.push(Input {
            alias: None,
            table,
            at: At::CURRENT,
            form: Form::Sql,
            location: query.locate(offset),
        });
    }
    loader.apply(&options, &mut step)?;
    Ok(step)
}
