//! Unity Catalog's REST API: looking up and registering tables, and credentials for their files.

use std::time::Duration;

use percent_encoding::utf8_percent_encode;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tablemill_model::{Error, Limit, Result};

use crate::failure::outside;
use crate::mask::{self, URL_RESERVED};
use crate::network::Network;
use crate::storage::is_loopback;
use crate::{Connection, Services};

const API: &str = "/api/2.1/unity-catalog";
/// Where Databricks' own clients ask for credentials.
const CREDENTIALS_API: &str = "/api/2.0/unity-catalog";

pub(crate) struct Unity {
    http: reqwest::Client,
    network: Network,
    limit: Limit,
    host: String,
    pub token: String,
}

impl Unity {
    pub fn sign_in(connection: &Connection, services: &dyn Services) -> Result<Self> {
        let host = connection.get("url")?.map_or_else(|| connection.require("host"), Ok)?;
        let host = if host.contains("://") { host } else { format!("https://{host}") };
        if !url::Url::parse(&host).is_ok_and(|url| url.scheme() == "https" || is_loopback(&url)) {
            return Err(Error::project(format!(
                "the `host` of connection `{}` must be an `https://` address",
                connection.name
            )));
        }
        let network = Network::new(services.limit())?;
        let http = reqwest::Client::builder().timeout(Duration::from_secs(60)).build().map_err(outside)?;
        let host = host.trim_end_matches('/').to_owned();
        let mut unity = Self { http, network, limit: services.limit().clone(), host, token: String::new() };
        unity.token = match (setting(connection, "token")?, setting(connection, "client_id")?) {
            (Some(token), _) => token,
            (None, Some(id)) => unity.exchange(&id, setting(connection, "client_secret")?)?,
            (None, None) => {
                return Err(connection.no_credentials("`token`; or `client_id` and `client_secret`"));
            }
        };
        mask::conceal(&unity.token);
        Ok(unity)
    }

    /// A token for a service principal.
    fn exchange(&self, id: &str, secret: Option<String>) -> Result<String> {
        let request = self.http.post(format!("{}/oidc/v1/token", self.host)).basic_auth(id, secret);
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        let reply =
            self.send(request.body("grant_type=client_credentials&scope=all-apis"))?.unwrap_or_default();
        let token = reply["access_token"].as_str().map(str::to_owned);
        token.ok_or_else(|| Error::system("authentication failed: Databricks gave no token"))
    }

    /// `None` for what does not exist.
    fn send(&self, request: RequestBuilder) -> Result<Option<Value>> {
        let mut pause = Duration::from_millis(250);
        loop {
            let attempt =
                request.try_clone().ok_or_else(|| Error::internal("a request cannot be repeated"))?;
            let (status, body) = self.network.run(async {
                let reply = attempt.send().await?;
                Ok::<_, reqwest::Error>((reply.status(), reply.bytes().await?))
            })?;
            let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
            match status {
                _ if status.is_success() => return Ok(Some(reply)),
                StatusCode::NOT_FOUND
                    if matches!(reply["error_code"].as_str(), Some("TABLE_DOES_NOT_EXIST" | "NOT_FOUND")) =>
                {
                    return Ok(None);
                }
                StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE if pause.as_secs() < 2 => {}
                _ => {
                    return Err(Error::system(format!(
                        "Databricks answered {status}: {}",
                        reply["message"].as_str().unwrap_or_default()
                    )));
                }
            }
            self.limit.sleep(pause)?;
            pause *= 2;
        }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.host)).bearer_auth(&self.token)
    }

    fn post(&self, path: &str, body: &Value) -> Result<Value> {
        let request = self.request(Method::POST, path).header("content-type", "application/json");
        self.send(request.body(body.to_string()))?
            .ok_or_else(|| Error::system(format!("`{path}` was not found")))
    }

    fn on_table(&self, method: Method, parts: &[String]) -> Result<Option<Value>> {
        self.send(self.request(
            method,
            &format!("{API}/tables/{}", utf8_percent_encode(&parts.join("."), URL_RESERVED)),
        ))
    }

    pub fn reach(&self) -> Result<()> {
        self.send(self.request(Method::GET, &format!("{API}/catalogs?max_results=1"))).map(drop)
    }

    pub fn iceberg_url(&self) -> String {
        format!("{}{API}/iceberg-rest", self.host)
    }

    pub fn find(&self, parts: &[String]) -> Result<Option<Value>> {
        self.on_table(Method::GET, parts)
    }

    pub fn unregister(&self, parts: &[String]) -> Result<()> {
        self.on_table(Method::DELETE, parts).map(drop)
    }

    pub fn register(&self, parts: &[String], location: &str, columns: Vec<Value>) -> Result<Value> {
        let table = json!({
            "catalog_name": parts[0], "schema_name": parts[1], "name": parts[2],
            "table_type": "EXTERNAL", "data_source_format": "DELTA", "storage_location": location, "columns": columns,
        });
        self.post(&format!("{API}/tables"), &table)
    }

    pub fn table_credentials(&self, table: &Value, operation: &str) -> Result<Value> {
        let request = json!({ "table_id": table["table_id"], "operation": operation });
        self.post(&format!("{CREDENTIALS_API}/temporary-table-credentials"), &request)
    }

    pub fn path_credentials(&self, location: &str) -> Result<Value> {
        let request = json!({ "url": location, "operation": "PATH_CREATE_TABLE" });
        self.post(&format!("{CREDENTIALS_API}/temporary-path-credentials"), &request)
    }
}

/// The connection's own, or else the machine's if it may use that.
fn setting(connection: &Connection, key: &str) -> Result<Option<String>> {
    let ambient = std::env::var(format!("DATABRICKS_{}", key.to_uppercase())).ok();
    Ok(connection
        .get(key)?
        .or(ambient.filter(|_| connection.identity == crate::connection::Identity::Machine)))
}
