//! An `.R` file as a step: the function that has the file's name.

use serde::Deserialize;
use tablemill_model::options::StepOptions;
use tablemill_model::text::nearest_or_all;
use tablemill_model::{
    Body, Error, Fact, Form, Function, Input, Location, Result, Runtime, Step, TableName, digest,
};

use crate::header::Header;
use crate::{Loader, text_file};

const ADAPTER: &str = "native";
const CONTEXT: &str = "ctx";

/// A function at the top level of a file, as R's parser sees it.
#[derive(Deserialize)]
struct Definition {
    parameters: Vec<String>,
    required: Vec<String>,
}

/// `None` for a helper: a file with no options, and no function of its own name.
pub(crate) fn step(loader: &Loader, table: &TableName, file: &str) -> Result<Option<Step>> {
    let header = Header::split(&text_file::read(&loader.config.root, file)?, file, "#")?;
    let stem = table.table();
    if header.values.is_empty() && !header.body.contains(stem) {
        return Ok(None);
    }
    let functions = loader.inspector.discover(Runtime::R, ADAPTER, file)?.found;
    let found = match (functions.iter().rfind(|found| found.name == stem), &functions[..]) {
        (Some(found), _) => found,
        _ if header.values.is_empty() => return Ok(None),
        (None, [only]) => only,
        (None, _) => {
            return Err(Error::project(format!("the file defines no function `{stem}`"))
                .hint(format!("write `{stem} <- function(…)`")));
        }
    };
    let origin = Location::line(file, found.line);
    let locate = |key: &str| header.locate(key);
    let options = StepOptions::new(&header.values, &locate)?;
    options.refuse("engine", "in R, each input's `as` chooses it")?;
    let definition = Definition::deserialize(&found.details)?;
    let inputs = inputs(&options, &definition, &found.name).map_err(|error| error.at(&origin))?;

    let entry = serde_json::json!({ "file": file, "name": found.name, "code": header.body, "line": 1 });
    let mut step = Step::new(table.clone(), Body::Function(function(&inputs, &header.body, entry)), origin);
    step.facts.insert(Fact::Code, digest::of_bytes(header.body.trim()));
    step.always = inputs.is_empty().then(|| "it has no inputs".to_owned());
    step.inputs = inputs;
    loader.apply(&options, &mut step)?;
    Ok(Some(step))
}

/// R code for a worker, which has Spark if the code or its inputs call for it.
pub(crate) fn function(inputs: &[Input], code: &str, mut entry: serde_json::Value) -> Function {
    let uses_spark = inputs.iter().any(|input| input.form == Form::Spark)
        || ["SparkR", "spark.df", "\"spark\""].iter().any(|sign| code.contains(sign));
    entry["spark"] = uses_spark.into();
    Function { runtime: if uses_spark { Runtime::SparkR } else { Runtime::R }, language: "r", entry }
}

fn inputs(options: &StepOptions, definition: &Definition, function: &str) -> Result<Vec<Input>> {
    let location = options.location("inputs");
    let mut inputs = Vec::new();
    for named in options.inputs()? {
        if !definition.parameters.iter().any(|parameter| *parameter == named.alias || parameter == "...") {
            let hint = (!definition.parameters.is_empty())
                .then(|| nearest_or_all(&named.alias, &definition.parameters));
            return Err(Error::project(format!("`{function}` has no parameter `{}`", named.alias))
                .or_hint(hint)
                .at(&location));
        }
        let form = named.form.as_deref().map_or(Ok(Form::DataFrame), |name| Form::choose(name, &Form::IN_R));
        let form = form.map_err(|error| error.at(&location))?;
        inputs.push(named.taken_as(form, location.clone()));
    }
    let is_given =
        |name: &&String| *name == CONTEXT || inputs.iter().any(|input| input.alias.as_ref() == Some(name));
    match definition.required.iter().find(|name| !is_given(name)) {
        Some(name) => Err(Error::project(format!("the parameter `{name}` of `{function}` has no input"))
            .hint(format!(
                "name its table at the top of the file: `#| inputs = {{ {name} = \"collection.table\" }}`"
            ))),
        None => Ok(inputs),
    }
}
