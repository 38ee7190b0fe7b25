//! The operations as routes below `/api`, the stream of events, and the web page at every other address.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{ConnectInfo, Query, RawPathParams, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use axum::{Json, Router};
use futures_util::StreamExt;
use serde_json::{Map, Value, json};
use tablemill_model::{Error, Kind, Result};
use tokio::sync::broadcast::error::RecvError;

use crate::connections::{Bounded, Connection, Phase};
use crate::operations::{self, Operation, Reply, failure};
use crate::{Service, access, openapi, page};

/// Whatever an answer of the API holds, such as a script in a plot, no browser acts on it.
const INERT: &str = "sandbox; default-src 'none'; frame-ancestors 'none'";

type Pairs = Query<Vec<(String, String)>>;

pub(crate) async fn serve(
    service: Arc<Service>,
    listener: std::net::TcpListener,
    tokens: [String; 2],
) -> Result<()> {
    let mut router = Router::new()
        .route("/api/events", get(events))
        .route("/api/openapi.json", get(async || Json(openapi::document())));
    for operation in operations::ALL.iter() {
        let method = MethodFilter::try_from(operation.method.clone()).map_err(Error::internal)?;
        let handler = move |State(service): State<Arc<Service>>,
                            ConnectInfo(connection): ConnectInfo<Connection>,
                            path: RawPathParams,
                            query: Pairs,
                            body: Bytes| async move {
            connection.enter(Phase::Waiting);
            let outcome = async { operation.call(service, arguments(operation, &path, query, &body)?).await };
            let outcome = outcome.await;
            connection.enter(Phase::Answered);
            match outcome {
                Ok(Reply::Json(answer)) => Json(answer).into_response(),
                Ok(Reply::File { media, bytes }) => {
                    ([(header::CONTENT_TYPE, media), (header::CONTENT_DISPOSITION, "attachment")], bytes)
                        .into_response()
                }
                Err(error) => refuse(status_of(&error), error),
            }
        };
        router = router.route(&format!("/api{}", operation.path), on(method, handler));
    }
    let router =
        router.fallback(other).layer(from_fn_with_state(Arc::new(tokens), guard)).with_state(service);
    listener.set_nonblocking(true)?;
    let listener = Bounded::new(tokio::net::TcpListener::from_std(listener)?);
    Ok(axum::serve(listener, router.into_make_service_with_connect_info::<Connection>()).await?)
}

async fn other(State(service): State<Arc<Service>>, method: Method, uri: Uri) -> Response {
    let is_page = !access::is_api(uri.path()) && [Method::GET, Method::HEAD].contains(&method);
    is_page.then(|| page::file(&service.site.host, uri.path())).flatten().unwrap_or_else(|| {
        refuse(StatusCode::NOT_FOUND, Error::usage("unknown route").hint("see `/api/openapi.json`"))
    })
}

async fn guard(State(tokens): State<Arc<[String; 2]>>, request: Request, next: Next) -> Response {
    let policy = if access::is_api(request.uri().path()) { INERT } else { page::POLICY };
    let mut response = match access::refusal(request.headers(), request.uri().path(), &*tokens) {
        Some((status, error)) => refuse(status, error),
        None => next.run(request).await,
    };
    let challenge =
        (response.status() == StatusCode::UNAUTHORIZED).then_some((header::WWW_AUTHENTICATE, "Bearer"));
    let always = [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    for (name, value) in always.into_iter().chain(challenge) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn refuse(status: StatusCode, error: Error) -> Response {
    (status, Json(failure(error))).into_response()
}

fn status_of(error: &Error) -> StatusCode {
    match error.kind {
        Kind::Usage => StatusCode::BAD_REQUEST,
        Kind::Project | Kind::Step | Kind::Check => StatusCode::UNPROCESSABLE_ENTITY,
        Kind::Interrupted => StatusCode::SERVICE_UNAVAILABLE,
        Kind::System | Kind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

/// From the body, the query string and the path.
fn arguments(
    operation: &Operation,
    path: &RawPathParams,
    Query(query): Pairs,
    body: &[u8],
) -> Result<Map<String, Value>> {
    let mut arguments: Map<String, Value> = match body.is_empty() {
        true => Map::new(),
        false => serde_json::from_slice(body)
            .map_err(|error| Error::usage(format!("the body is no JSON object: {error}")))?,
    };
    for (name, text) in query.iter().map(|(name, text)| (name.as_str(), text.as_str())).chain(path) {
        let kind = &operation.schema["properties"][name]["type"];
        let is = |wanted: &str| kind == wanted || kind[0] == wanted;
        let earlier = arguments.get(name).and_then(Value::as_array).into_iter().flatten().cloned();
        let value = match serde_json::from_str(text) {
            _ if is("array") => earlier.chain([text.into()]).collect(),
            Ok(value) if !is("string") => value,
            _ => text.into(),
        };
        arguments.insert(name.to_owned(), value);
    }
    Ok(arguments)
}

async fn events(
    State(service): State<Arc<Service>>,
    ConnectInfo(connection): ConnectInfo<Connection>,
) -> impl IntoResponse {
    connection.enter(Phase::Streaming);
    let live = futures_util::stream::unfold(service.events.listen(), async |mut listener| {
        match listener.recv().await {
            Ok(event) => Some((event, listener)),
            Err(RecvError::Lagged(missed)) => {
                Some((Arc::new(json!({ "type": "lagged", "missed": missed })), listener))
            }
            Err(RecvError::Closed) => None,
        }
    });
    let all = futures_util::stream::iter([Arc::new(json!({ "type": "ready" }))]).chain(live);
    Sse::new(all.map(|event| Ok::<_, Infallible>(Event::default().data(event.to_string()))))
        .keep_alive(KeepAlive::default())
}
