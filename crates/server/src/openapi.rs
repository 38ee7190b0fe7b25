//! The API's description, made from the operations themselves.

use axum::http::Method;
use serde_json::{Value, json};

use crate::operations::{ALL, Operation};

const EVENTS: &str = "Server-sent events, each one JSON object with a `type`: `ready`, `run_started`, `step_started`, \
    `log`, `step_finished`, `delivery`, `run_finished`, `commit` (by any process), `files_changed`, `problems`, \
    `note`, or `lagged` if the listener missed some and should read the state again.";

pub fn document() -> Value {
    let mut paths = json!({
        "/api/events": { "get": described("events", EVENTS, "text/event-stream", "string") },
        "/api/openapi.json": { "get": described("openapi", "This document.", "application/json", "object") },
    });
    for operation in ALL.iter() {
        paths[format!("/api{}", operation.path)][operation.method.as_str().to_lowercase()] = route(operation);
    }
    let text = json!({ "type": "string" });
    let kinds = ["usage", "project", "step", "check", "system", "interrupted", "internal"];
    let error = json!({
        "type": "object",
        "required": ["kind", "message"],
        "properties": {
            "kind": { "enum": kinds }, "message": text, "hint": text, "detail": text,
            "location": { "type": "object", "properties": { "file": text, "line": { "type": ["integer", "null"] } } },
        },
    });
    let errors = json!({ "type": "object", "required": ["errors"], "properties": { "errors": { "type": "array", "items": error } } });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Tablemill", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "responses": { "Failure": {
                "description": "400 for a wrong call, 401 for the token, 403 for `Host` or `Origin`, 422 for an invalid project.",
                "content": { "application/json": { "schema": errors } },
            } },
        },
    })
}

fn described(name: &str, description: &str, media: &str, kind: &str) -> Value {
    json!({
        "operationId": name,
        "description": description,
        "responses": {
            "200": { "description": "Success.", "content": { media: { "schema": { "type": kind } } } },
            "default": { "$ref": "#/components/responses/Failure" },
        },
    })
}

fn route(operation: &Operation) -> Value {
    let (media, kind) = operation.file_type.map_or(("application/json", "object"), |media| (media, "string"));
    let mut route = described(operation.name, operation.description, media, kind);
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
