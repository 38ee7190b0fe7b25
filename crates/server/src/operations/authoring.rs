//! The guide, connections, and the files of steps.

use axum::http::Method;
use rmcp::schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tablemill_engine::RunOptions;
use tablemill_model::text::nearest_or_all;
use tablemill_model::{Error, Result};

use super::{Call, Nothing, Operation};
use crate::edit;

const GUIDE: [(&str, &str); 4] = [
    ("start", include_str!("../guide/start.md")),
    ("steps", include_str!("../guide/steps.md")),
    ("connections", include_str!("../guide/connections.md")),
    ("tabsdata", include_str!("../guide/tabsdata.md")),
];

pub fn all() -> Vec<Operation> {
    vec![
        Operation::new(
            "read_guide",
            (Method::GET, "/guide"),
            "Gives the `text` of a short guide, with templates to copy. Read it before writing a connection or a step.",
            guide,
        ),
        Operation::new(
            "list_connections",
            (Method::GET, "/connections"),
            "Lists `connections` with their type and URL, the `collections` that use them, and the names of the \
             stored `secrets`. No secret's value is given.",
            connections,
        ),
        Operation::new(
            "add_connection",
            (Method::PUT, "/connections/{name}"),
            "Adds a connection to `tablemill.toml`, or replaces it, and can give it to a collection. Never read a \
             secret or pass its value: refer to it as {\"env\": \"VARIABLE\"}, {\"file\": \"PATH\"} or {\"secret\": \
             \"NAME\"}, and Tablemill reads it itself. Gives what `list_connections` does.",
            add_connection,
        ),
        Operation::new(
            "check_connection",
            (Method::POST, "/connections/{name}/check"),
            "Signs in to a connection, reads its sources, and writes and removes a small probe beside its targets. \
             Gives `connected`, and `findings` with the cause of each failure.",
            check,
        ),
        Operation::new(
            "read_step",
            (Method::GET, "/steps"),
            "Gives the `code` of one of the project's SQL, Python or R files.",
            |call, File { path }| {
                Ok(json!({ "code": edit::read_code(&call.open()?.config, &path)?, "path": path }))
            },
        ),
        Operation::new(
            "write_step",
            (Method::PUT, "/steps"),
            "Creates or replaces one SQL, Python or R file in the project, which registers the steps in it. It runs \
             no step itself. Gives the file's `steps`, and the project's `errors`, which should be empty.",
            write_step,
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Topic {
    /// `start` (the default), `steps`, `connections` or `tabsdata`.
    topic: Option<String>,
}

fn guide(_: &Call, Topic { topic }: Topic) -> Result<Value> {
    let (topic, topics) = (topic.as_deref().unwrap_or(GUIDE[0].0), GUIDE.map(|(name, _)| name));
    match GUIDE.iter().find(|(name, _)| *name == topic) {
        Some((_, text)) => Ok(json!({ "topic": topic, "text": text, "topics": topics })),
        None => Err(Error::usage(format!("unknown topic `{topic}`")).hint(nearest_or_all(topic, topics))),
    }
}

fn connections(call: &Call, Nothing {}: Nothing) -> Result<Value> {
    let config = call.open()?.config;
    let connections = config.connections.iter().map(|connection| {
        // What a reference stands for is not the caller's to see.
        let url = config.section("connections").get(&connection.name).and_then(|entry| entry.get("url"));
        let url = url.cloned().or_else(|| connection.url().ok().map(Value::from));
        json!({ "name": connection.name, "type": connection.system, "url": url, "read_only": connection.read_only })
    });
    Ok(json!({
        "connections": connections.collect::<Vec<_>>(),
        "collections": config.section("collections"),
        "secrets": config.connections.secrets.all()?.keys().collect::<Vec<_>>(),
    }))
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct NewConnection {
    /// Letters, digits, `_` and `-`.
    name: String,
    /// As in the guide's templates, such as {"url": "az://container/folder", "account_name": "acme", "account_key": {"env": "AZURE_KEY"}}.
    settings: Option<Map<String, Value>>,
    /// In place of `settings`: the path of a Tabsdata connection file (YAML), which Tablemill reads itself. `name` is then also the collection.
    file: Option<String>,
    /// The collection whose Tabsdata publishers or subscribers are to use it.
    collection: Option<String>,
}

fn add_connection(
    call: &Call,
    NewConnection { name, settings, file, collection }: NewConnection,
) -> Result<Value> {
    if name.is_empty() || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter))
    {
        return Err(Error::usage("a connection's name has only letters, digits, `_` and `-`"));
    }
    let bound = |collection: String, to: &str| ("collections", collection, json!({ "connection": to }));
    let entries = match (settings, file) {
        (Some(settings), None) => {
            tablemill_engine::connect::refuse_written_secrets(&settings)?;
            let collection = collection.map(|collection| bound(collection, &name));
            [("connections", name, settings.into())].into_iter().chain(collection).collect()
        }
        (None, Some(file)) if collection.is_none_or(|collection| collection == name) => {
            vec![bound(name, &file)]
        }
        (None, Some(_)) => {
            return Err(Error::usage("a connection from a `file` has the name of its collection"));
        }
        _ => return Err(Error::usage("give either `settings` or `file`")),
    };
    edit::configure(&call.open()?.config, &call.service.site.overrides, &entries)?;
    connections(call, Nothing {})
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Named {
    /// The connection.
    name: String,
}

fn check(call: &Call, Named { name }: Named) -> Result<Value> {
    let findings = call.open()?.check_connections(std::slice::from_ref(&name))?;
    Ok(json!({ "name": name, "connected": findings.iter().all(|finding| finding.ok), "findings": findings }))
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct File {
    /// Relative to the project, such as `tables/sales/daily.sql`.
    path: String,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct NewFile {
    /// Relative to the project. Steps are in `tables/<collection>/`, as in `tables/exports/write_files.py`.
    path: String,
    /// The whole file.
    code: String,
}

fn write_step(call: &Call, NewFile { path, code }: NewFile) -> Result<Value> {
    edit::write_code(&call.open()?.config, &path, &code)?;
    let mut plan = call.open()?.plan(&RunOptions::default())?;
    plan.steps.retain(|step| step.origin.file == path);
    Ok(json!({ "path": path, "steps": plan.steps, "errors": plan.errors }))
}
