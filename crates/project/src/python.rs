//! A `.py` file as steps, from what a worker found on importing it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tablemill_model::options::StepOptions;
use tablemill_model::text::{did_you_mean, nearest_or_all};
use tablemill_model::{Body, Error, Fact, Form, Function, Input, Location, Result, Runtime, Step, TableName};

use crate::Loader;

const ADAPTER: &str = "tablemill._worker.native";
const CONTEXT: &str = "tablemill.Context";

/// What importing one file gave.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Discovery {
    /// One for each step, in a form that the adapter and its front end agree on.
    pub found: Vec<Found>,
    /// Every file that was read; while none changes, importing again would give the same.
    pub watched: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    pub name: String,
    pub line: usize,
    /// A digest of the function, and of what its file shares between functions.
    pub code: String,
    /// The project's other Python files that it imports.
    pub modules: Vec<String>,
    /// The installed packages that it imports, by import name.
    pub packages: Vec<String>,
    #[serde(flatten)]
    pub details: Map<String, Value>,
}

#[derive(Deserialize)]
struct Transform {
    options: Map<String, Value>,
    option_lines: BTreeMap<String, usize>,
    parameters: Vec<Parameter>,
    /// Whether it has `**kwargs`.
    takes_any: bool,
    /// Tells it from other functions of the same name in the file.
    occurrence: usize,
}

#[derive(Deserialize)]
struct Parameter {
    name: String,
    annotation: Option<String>,
    required: bool,
}

/// `collection` is `None` for a file directly under `tables/`, which can only be a helper.
pub(crate) fn load(loader: &mut Loader, file: &str, collection: Option<&str>) -> Result<()> {
    // Importing it may start Spark, which its steps can then go on using.
    let names_spark = std::fs::read(loader.config.root.join(file))
        .is_ok_and(|code| String::from_utf8_lossy(&code).contains("pyspark"));
    let found = match loader.inspector.discover(
        if names_spark { Runtime::Spark } else { Runtime::Python },
        ADAPTER,
        file,
    ) {
        Ok(discovery) => discovery.found,
        Err(error) => return loader.report(error.at(&Location::file(file)), &[]),
    };
    for found in found {
        let location = Location::line(file, found.line);
        let Some(collection) = collection else {
            let error = Error::project("this step is in no collection")
                .hint("move its file to `tables/<collection>/`");
            return loader.report(error.at(&location), &[]);
        };
        let transform = Transform::deserialize(&found.details)?;
        let table = TableName::within(collection, &found.name);
        let step = step(loader, &found, &transform, &table, &location);
        let tables = if transform.options.contains_key("outputs") { &[][..] } else { &[table] };
        loader.add(step, tables, &location)?;
    }
    Ok(())
}

impl Found {
    /// A step that runs `function`, and depends on this code.
    pub(crate) fn step(
        &self,
        loader: &Loader,
        table: &TableName,
        function: Function,
        origin: &Location,
    ) -> Result<Step> {
        let mut step = Step::new(table.clone(), Body::Function(function), origin.clone());
        step.facts.insert(Fact::Code, self.code.clone());
        for module in &self.modules {
            step.facts.insert(Fact::Module(module.clone()), loader.inspector.digest(module)?);
        }
        step.packages.clone_from(&self.packages);
        Ok(step)
    }
}

fn step(
    loader: &Loader,
    found: &Found,
    transform: &Transform,
    table: &TableName,
    origin: &Location,
) -> Result<Step> {
    let locate = |key: &str| {
        Location::line(&origin.file, transform.option_lines.get(key).copied().unwrap_or(found.line))
    };
    let options = StepOptions::new(&transform.options, &locate)?;
    options.refuse("engine", "in Python, the annotations of the inputs choose it")?;
    let inputs = inputs(&options, transform, &found.name)?;

    let is_context = |parameter: &&Parameter| parameter.annotation.as_deref() == Some(CONTEXT);
    let contexts: Vec<_> =
        transform.parameters.iter().filter(is_context).map(|parameter| &parameter.name).collect();
    let entry = serde_json::json!({
        "adapter": ADAPTER,
        "file": origin.file,
        "name": found.name,
        "occurrence": transform.occurrence,
        "contexts": contexts,
    });
    let uses_spark = found.packages.iter().any(|package| package == "pyspark")
        || inputs.iter().any(|input| input.form == Form::Spark);
    let runtime = if uses_spark { Runtime::Spark } else { Runtime::Python };
    let mut step = found.step(loader, table, Function { runtime, language: "python", entry }, origin)?;
    step.always = inputs.is_empty().then(|| "it has no inputs".to_owned());
    step.inputs = inputs;
    loader.apply(&options, &mut step)?;
    Ok(step)
}

fn inputs(options: &StepOptions, transform: &Transform, function: &str) -> Result<Vec<Input>> {
    let location = options.location("inputs");
    let names = transform.parameters.iter().map(|parameter| &parameter.name);
    let mut inputs = Vec::new();
    for named in options.inputs()? {
        let parameter = transform.parameters.iter().find(|parameter| parameter.name == named.alias);
        if parameter.is_none() && !transform.takes_any {
            let hint = if names.len() == 0 {
                "add it to the function".into()
            } else {
                nearest_or_all(&named.alias, names)
            };
            return Err(Error::project(format!("`{function}` has no parameter `{}`", named.alias))
                .hint(hint)
                .at(&location));
        }
        if named.form.is_some() {
            return Err(
                Error::project("`as` cannot be used here: in Python, annotate the parameter").at(&location)
            );
        }
        let form = match parameter.and_then(|parameter| parameter.annotation.as_deref()) {
            Some(annotation) => Form::of_annotation(annotation)
                .map_err(|error| error.context(format!("parameter `{}`", named.alias)))?,
            None => Form::Pandas,
        };
        inputs.push(named.taken_as(form, location.clone()));
    }
    let is_given = |parameter: &Parameter| {
        parameter.annotation.as_deref() == Some(CONTEXT)
            || inputs.iter().any(|input| input.alias.as_ref() == Some(&parameter.name))
    };
    if let Some(Parameter { name, .. }) =
        transform.parameters.iter().find(|parameter| parameter.required && !is_given(parameter))
    {
        let hint = match did_you_mean(name, ["ctx", "context"]) {
            Some(_) => format!("annotate it: `{name}: tm.Context`"),
            None => format!("name its table: `inputs={{\"{name}\": \"collection.table\"}}`"),
        };
        return Err(Error::project(format!("the parameter `{name}` of `{function}` has no input")).hint(hint));
    }
    Ok(inputs)
}
