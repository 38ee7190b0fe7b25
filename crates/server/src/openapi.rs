//! The API's description, made from the operations themselves.

use axum::http::Method;
use serde_json::{Value, json};

use crate::answers;
use crate::operations::{ALL, Operation};

const EVENTS: &str = "Server-sent events, each one JSON object with a `type`: `ready`, `run_started`, `step_started`, \
    `log`, `step_finished`, `delivery`, `run_finished`, `commit` (by any process), `files_changed`, `problems`, \
    `note`, or `lagged` if the listener missed some and should read the state again.";

pub fn document() -> Value {
    let mut paths = json!({
        "/api/events": { "get": described("events", EVENTS, "text/event-stream", json!({ "type": "string" })) },
        "/api/openapi.json": { "get": described("openapi", "This document.", "application/json", json!({ "type": "object" })) },
    });
    for operation in ALL.iter() {
        paths[format!("/api{}", operation.path)][operation.method.as_str().to_lowercase()] = route(operation);
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Tablemill", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "schemas": answers::types(),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "responses": { "Failure": {
                "description": "400 for a wrong call, 401 for the token, 403 for `Host` or `Origin`, 422 for an invalid project.",
                "content": { "application/json": { "schema": answers::schema(&"Errors".into()) } },
            } },
        },
    })
}

fn described(name: &str, description: &str, media: &str, schema: Value) -> Value {
    json!({
        "operationId": name,
        "description": description,
        "responses": {
            "200": { "description": "Success.", "content": { media: { "schema": schema } } },
            "default": { "$ref": "#/components/responses/Failure" },
        },
    })
}

fn route(operation: &Operation) -> Value {
    let (media, answer) = match operation.file_type {
        Some(media) => (media, json!({ "type": "string" })),
        None => ("application/json", answers::of(operation.name)),
    };
    let mut route = described(operation.name, operation.description, media, answer);
    let is_in_path = |name: &str| operation.path.contains(&format!("{{{name}}}"));
    let required = operation.schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let (parameters, fields): (Vec<_>, Vec<_>) =
        operation.arguments().partition(|(name, _)| is_in_path(name) || operation.method == Method::GET);
    let parameters = parameters.into_iter().map(|(name, schema)| {
        let place = if is_in_path(name) { "path" } else { "query" };
        json!({ "name": name, "in": place, "required": required.contains(&name.as_str().into()), "schema": schema })
    });
    route["parameters"] = parameters.collect();
    if !fields.is_empty() {
        let schema = json!({
            "type": "object",
            "properties": fields.into_iter().map(|(name, schema)| (name, schema.clone())).collect::<Value>(),
            "required": required.iter().filter(|name| !name.as_str().is_some_and(is_in_path)).collect::<Vec<_>>(),
            "additionalProperties": false,
        });
        route["requestBody"] = json!({ "content": { "application/json": { "schema": schema } } });
    }
    route
}
