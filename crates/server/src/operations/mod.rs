//! What can be asked of a project. Each operation is one HTTP route and, most of them, one MCP tool.

mod authoring;
mod reading;
mod running;
mod steps;
mod tables;

use std::sync::{Arc, LazyLock};

use axum::http::Method;
use rmcp::schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tablemill_engine::connect::mask;
use tablemill_engine::{Event, Reporter, Workspace, guarded};
use tablemill_model::options::Settings;
use tablemill_model::{Error, Kind, Limit, Location, Result};
use tokio::sync::Semaphore;

use crate::Service;

/// Each query has its own limit on memory, so only a few run at once.
static QUERIES: Semaphore = Semaphore::const_new(4);

pub static ALL: LazyLock<Vec<Operation>> = LazyLock::new(|| {
    [reading::all(), tables::all(), steps::all(), running::all(), authoring::all()]
        .into_iter()
        .flatten()
        .collect()
});

type Handler = Box<dyn Fn(&Call, Value) -> Result<Reply> + Send + Sync>;

pub enum Reply {
    Json(Value),
    /// Whoever makes one masks the secrets in it.
    File {
        media: &'static str,
        bytes: Vec<u8>,
    },
}

pub struct Operation {
    pub name: &'static str,
    pub method: Method,
    /// Below `/api`. Each `{name}` in it is an argument.
    pub path: &'static str,
    pub description: &'static str,
    /// Of its arguments.
    pub schema: Map<String, Value>,
    pub is_tool: bool,
    pub is_read_only: bool,
    /// Whether it may take the memory of a query.
    pub is_query: bool,
    /// What it gives, where that is not JSON.
    pub file_type: Option<&'static str>,
    handler: Handler,
}

/// One use of an operation.
struct Call<'a> {
    service: &'a Service,
    /// Cancelled when the caller leaves.
    limit: Limit,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct OneTable {
    /// Such as `sales.daily`.
    table: String,
}

struct Quiet;

impl Reporter for Quiet {
    fn event(&self, _: Event<'_>) {}
}

impl Call<'_> {
    fn open(&self) -> Result<Workspace> {
        self.service.site.open(&self.limit, Arc::new(Quiet))
    }
}

struct CancelOnDrop(Limit);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Operation {
    fn new<A: DeserializeOwned + JsonSchema + 'static, R: Serialize + 'static>(
        name: &'static str,
        route: (Method, &'static str),
        description: &'static str,
        handler: fn(&Call, A) -> Result<R>,
    ) -> Self {
        Self::replying(name, route, description, move |call, arguments| {
            Ok(Reply::Json(masked(serde_json::to_value(handler(call, arguments)?)?)))
        })
    }

    fn replying<A: DeserializeOwned + JsonSchema>(
        name: &'static str,
        (method, path): (Method, &'static str),
        description: &'static str,
        handler: impl Fn(&Call, A) -> Result<Reply> + Send + Sync + 'static,
    ) -> Self {
        let settings = SchemaSettings::draft2020_12().with(|settings| {
            (settings.inline_subschemas, settings.meta_schema) = (true, None);
        });
        let mut schema =
            settings.into_generator().into_root_schema_for::<A>().as_object().cloned().unwrap_or_default();
        schema.shift_remove("title");
        schema.entry("properties").or_insert_with(|| Map::new().into());
        schema.insert("additionalProperties".into(), false.into());
        let handler = Box::new(move |call: &Call, arguments: Value| {
            let arguments = A::deserialize(arguments)
                .map_err(|error| Error::usage(format!("invalid arguments: {error}")))?;
            handler(call, arguments)
        });
        Self {
            name,
            is_read_only: method == Method::GET,
            method,
            path,
            description,
            schema,
            is_tool: true,
            is_query: false,
            file_type: None,
            handler,
        }
    }

    fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    fn query(self) -> Self {
        Self { is_query: true, ..self.read_only() }
    }

    fn giving(self, file_type: &'static str) -> Self {
        Self { file_type: Some(file_type), ..self.no_tool() }
    }

    /// Keeps it from assistants, who do better with few tools.
    fn no_tool(self) -> Self {
        Self { is_tool: false, ..self }
    }

    /// Each argument's name and schema.
    pub fn arguments(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.schema["properties"].as_object().into_iter().flatten()
    }

    /// Dropping the future stops the work. No secret is left in the answer.
    pub(crate) async fn call(
        &'static self,
        service: Arc<Service>,
        arguments: Map<String, Value>,
    ) -> Result<Reply> {
        let known: Vec<&str> = self.arguments().map(|(name, _)| name.as_str()).collect();
        Settings::new(&arguments, &known, &|_| Location::default())
            .map(drop)
            .map_err(|error| Error::new(Kind::Usage, &error.message).or_hint(error.hint.clone()))?;
        let _turn = if self.is_query { QUERIES.acquire().await.ok() } else { None };
        let guard = CancelOnDrop(Limit::default());
        let limit = guard.0.clone();
        let work = move || {
            let outcome = guarded(|| (self.handler)(&Call { service: &service, limit }, arguments.into()));
            outcome.map_err(mask::error)
        };
        tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
    }
}

pub fn masked(value: Value) -> Value {
    match value {
        Value::String(text) => mask::text(&text).into(),
        Value::Array(items) => items.into_iter().map(masked).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, masked(value))).collect(),
        other => other,
    }
}

/// The answer to a call that failed.
pub fn failure(error: Error) -> Value {
    serde_json::json!({ "errors": error.into_list() })
}
