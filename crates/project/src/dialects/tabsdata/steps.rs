//! One Tabsdata function as a step.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tablemill_connect::{Connection, System, Use};
use tablemill_model::external::{Address, Locator, Target};
use tablemill_model::options::Settings;
use tablemill_model::span::{Point, Span};
use tablemill_model::text::counted;
use tablemill_model::trigger::Trigger;
use tablemill_model::{
    At, Body, Error, Fact, Form, Input, Location, Output, Result, Runtime, Step, Strategy, TableName, digest,
};

use super::{ADAPTER, Function};
use crate::Loader;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    Publisher,
    Transformer,
    Subscriber,
}

#[derive(Deserialize)]
pub(super) struct Declared {
    pub kind: Role,
    inputs: Vec<String>,
    outputs: Vec<String>,
    trigger: Value,
    connector: Option<Connector>,
    parameters: Vec<Parameter>,
}

#[derive(Deserialize)]
struct Connector {
    class: String,
    /// A system's name or, for files, the scheme of its URLs.
    system: String,
    slots: Vec<Slot>,
}

#[derive(Deserialize)]
struct Slot {
    #[serde(default)]
    append: bool,
    #[serde(default)]
    add_columns: bool,
    /// As in an entry of `deliver`.
    #[serde(flatten)]
    place: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Parameter {
    Frame,
    Frames,
    /// Not annotated.
    Plain,
    /// Not annotated, and with a default.
    Optional,
    /// `*frames`.
    Rest,
    Context,
}

/// What one argument is made from.
struct Argument {
    name: String,
    /// The versions to ask for, where the input itself is not the one.
    span: Option<String>,
    /// Whether it is a list, unless its annotation says otherwise.
    is_plural: bool,
}

impl Declared {
    /// A subscriber's are named after it: `export`, `export_2`, and so on.
    pub fn tables(&self, collection: &str, function: &str) -> Vec<TableName> {
        let slots =
            self.connector.as_ref().filter(|_| self.kind == Role::Subscriber).map_or(0, |to| to.slots.len());
        let own = (1..=slots)
            .map(|slot| if slot == 1 { function.to_owned() } else { format!("{function}_{slot}") });
        self.outputs.iter().cloned().chain(own).map(|name| TableName::within(collection, &name)).collect()
    }
}

pub(super) fn step(loader: &Loader, collection: &str, function: &Function) -> Result<Step> {
    let Function { found, declared, origin } = function;
    declared.outputs.iter().try_for_each(|name| require_name(name))?;
    let tables = declared.tables(collection, &found.name);
    let body = tablemill_model::Function { runtime: Runtime::Python, language: "python", entry: Value::Null };
    let mut step = found.step(loader, &tables[0], body, origin)?;
    step.outputs = tables.into_iter().map(Output::new).collect();
    step.tolerates_missing = true;
    step.trigger = trigger(&declared.trigger, collection, origin)?;
    let mut arguments = Vec::new();
    for reference in &declared.inputs {
        arguments.push(add_input(&mut step, reference, collection)?);
    }

    let mut connection_name = None;
    if let Some(connector) = &declared.connector {
        let connection = connection(loader, collection, connector)?;
        connection_name = Some(&connection.name);
        for (position, slot) in connector.slots.iter().enumerate() {
            let mut place = slot.place.clone();
            place.insert("connection".into(), connection.name.clone().into());
            if declared.kind == Role::Subscriber {
                deliver(&mut step.outputs[position], slot, place, connection, origin)?;
                continue;
            }
            let locator = Locator::deserialize(place)?;
            connection.validate(&locator, Use::Source)?;
            let is_plural = matches!(locator.address, Address::Path(_));
            arguments.push(Argument { name: locator.to_string(), span: None, is_plural });
        }
    }
    step.always = (declared.kind == Role::Publisher).then(|| "it is a publisher".to_owned());

    let slots = bind(&declared.parameters, &arguments, &found.name)?;
    let context = declared.parameters.last() == Some(&Parameter::Context);
    // What the decorator is given may come from outside the file, as from a variable of the environment.
    step.facts.insert(Fact::Code, digest::of_value(&(&found.code, &slots, found.details.get("connector"))));
    if let Body::Function(body) = &mut step.body {
        body.entry = json!({
            "adapter": ADAPTER, "file": origin.file, "name": found.name, "collection": collection,
            "connection": connection_name, "slots": slots, "context": context,
        });
    }
    Ok(step)
}

fn require_name(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    match is_plain && name.len() <= 64 && name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        true => Ok(()),
        false => Err(Error::project(format!("`{name}` is not the name of a Tabsdata table"))
            .hint("use up to 64 letters, digits and `_`, a letter first; an output is in its function's own collection")),
    }
}

/// `table` or `collection/table`.
fn table(reference: &str, own: &str) -> Result<TableName> {
    let (collection, name) = reference.split_once('/').unwrap_or((own, reference));
    match [collection, name].iter().any(|part| part.is_empty() || part.contains(['/', '@', '.'])) {
        true => Err(Error::project(format!("`{reference}` does not name a table"))
            .hint("write it like `hr/employees`")),
        false => Ok(TableName::within(collection, name)),
    }
}

fn trigger(written: &Value, collection: &str, origin: &Location) -> Result<Trigger> {
    let (options, locate) =
        (Map::from_iter([("trigger".to_owned(), written.clone())]), |_: &str| origin.clone());
    let mut trigger = Trigger::read(&Settings::new(&options, &["trigger"], &locate)?)?;
    for name in trigger.tables.iter_mut().flatten() {
        *name = table(name.as_str(), collection)?;
    }
    Ok(trigger)
}

fn add_input(step: &mut Step, reference: &str, collection: &str) -> Result<Argument> {
    let (name, versions) = reference.split_once('@').unwrap_or((reference, "HEAD"));
    let (table, span) = (table(name, collection)?, Span::parse(versions)?);
    let back = match &span {
        Span::List(points) if let [Point::Head(back)] = points[..] => Some(back),
        _ => None,
    };
    if back.is_none() {
        step.facts.insert(Fact::History(table.clone(), span.depth()), "kept".to_owned());
    }
    if !step.inputs.iter().any(|input| input.alias.as_deref() == Some(reference)) {
        let (alias, at) = (Some(reference.to_owned()), At::Back(back.unwrap_or_default()));
        step.inputs.push(Input { alias, table, at, form: Form::PolarsLazy, location: step.origin.clone() });
    }
    Ok(Argument {
        name: reference.to_owned(),
        span: back.is_none().then(|| versions.to_owned()),
        is_plural: !span.is_single(),
    })
}

fn connection<'a>(loader: &'a Loader, collection: &str, connector: &Connector) -> Result<&'a Connection> {
    let connection = loader.config.collection_connection(collection)?.ok_or_else(|| {
        Error::project(format!("the collection `{collection}` has no connection")).hint(format!(
            "add `[collections.{collection}]` to `tablemill.toml`, with `connection = \"NAME\"`"
        ))
    })?;
    let system = match connection.system {
        // A URL that cannot be read yet fails where it is used.
        System::Files => {
            connection.url().ok().map(|url| match url.split_once("://").map(|(scheme, _)| scheme) {
                None | Some("file") => "file",
                Some("s3" | "s3a") => "s3",
                Some("gs") => "gs",
                Some(_) => "az",
            })
        }
        other => Some(other.name()),
    };
    match system.filter(|system| *system != connector.system) {
        None => Ok(connection),
        Some(system) => Err(Error::project(format!(
            "`{}` does not suit `{}`, the connection of `{collection}`, which is of the kind `{system}`",
            connector.class, connection.name
        ))),
    }
}

fn deliver(
    output: &mut Output,
    slot: &Slot,
    mut place: Map<String, Value>,
    to: &Connection,
    origin: &Location,
) -> Result<()> {
    // Appending must never cost the rows of a table that someone else made.
    place.insert("overwrite".into(), (!slot.append).into());
    if to.system == System::Databricks {
        place.insert("format".into(), "iceberg".into());
    }
    output.deliver.push(Target::read(&place.into(), origin)?);
    output.renews = !slot.append;
    if slot.append {
        (output.write.strategy, output.write.add_columns) = (Strategy::Append, slot.add_columns);
    }
    Ok(())
}

/// Matches arguments to parameters, by position.
fn bind(parameters: &[Parameter], arguments: &[Argument], function: &str) -> Result<Vec<Value>> {
    let parameters = parameters.strip_suffix(&[Parameter::Context]).unwrap_or(parameters);
    if parameters.contains(&Parameter::Context) {
        return Err(Error::project(format!("the context must be the last parameter of `{function}`")));
    }
    let required =
        parameters.iter().filter(|kind| !matches!(kind, Parameter::Optional | Parameter::Rest)).count();
    if arguments.len() < required
        || (arguments.len() > parameters.len() && !parameters.contains(&Parameter::Rest))
    {
        let (takes, given) = (counted(required as u64, "frame"), arguments.len());
        return Err(Error::project(format!("`{function}` takes {takes}, and is given {given}")).hint(
            "give it one parameter for each input, path or query, in order; a last one may be a `TrxCtx`",
        ));
    }
    let slot = |(position, argument): (usize, &Argument)| {
        let is_list = match parameters.get(position) {
            Some(Parameter::Frames) => true,
            Some(Parameter::Frame) => false,
            _ => argument.is_plural,
        };
        json!({ "name": argument.name, "span": argument.span, "is_list": is_list })
    };
    Ok(arguments.iter().enumerate().map(slot).collect())
}
