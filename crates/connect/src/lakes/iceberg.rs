//! Iceberg tables in a REST or SQL catalog, through PyIceberg. The mark is a property, set in the commit.

use serde_json::json;
use tablemill_model::Result;
use tablemill_model::external::Locator;

use super::Lake;
use crate::connection::Identity;
use crate::python::Client;
use crate::rows::Receiver;
use crate::storage::Options;
use crate::{Connection, Services, names};

/// Besides these, PyIceberg's own properties are passed on.
pub(crate) const KEYS: [&str; 7] = ["url", "warehouse", "catalog", "schema", "token", "credential", "scope"];
const PROPERTIES: [&str; 11] = [
    "s3.",
    "adls.",
    "gcs.",
    "client.",
    "header.",
    "rest.",
    "auth.",
    "ssl.",
    "oauth2-",
    "prefix",
    "py-io-impl",
];

pub(crate) fn is_property(key: &str) -> bool {
    PROPERTIES.iter().any(|start| key.starts_with(start))
}

pub(crate) fn client<'a>(connection: &Connection, services: &'a dyn Services) -> Result<Client<'a>> {
    let mut properties = Options::new();
    for key in connection.keys().filter(|key| !["catalog", "schema"].contains(key)) {
        properties.insert(if key == "url" { "uri" } else { key }.to_owned(), connection.require(key)?);
    }
    // Table metadata holds paths in full, so a folder must not depend on where a reader starts.
    if let Some(warehouse) = properties.get_mut("warehouse").filter(|_| !is_rest(connection))
        && !warehouse.contains("://")
    {
        *warehouse = format!("file://{}", connection.root.join(&warehouse).display());
    }
    let name = connection.get("catalog")?.unwrap_or_else(|| "default".to_owned());
    Ok(of_catalog(&name, is_rest(connection), properties, connection.identity, services))
}

fn is_rest(connection: &Connection) -> bool {
    connection.require("url").is_ok_and(|url| url.starts_with("http"))
}

pub(super) fn of_catalog<'a>(
    name: &str,
    is_rest: bool,
    properties: Options,
    identity: Identity,
    services: &'a dyn Services,
) -> Client<'a> {
    let place =
        json!({ "catalog": name, "is_rest": is_rest, "properties": properties, "identity": identity });
    Client { services, module: "iceberg", place }
}

pub(crate) fn open<'a>(
    connection: &Connection,
    name: &str,
    locator: &Locator,
    services: &'a dyn Services,
) -> Result<Lake<'a>> {
    let parts = names::qualified(name, connection)?;
    table(client(connection, services)?, &parts, locator.location.as_deref())
}

pub(super) fn table<'a>(
    mut client: Client<'a>,
    parts: &[String],
    location: Option<&str>,
) -> Result<Lake<'a>> {
    names::check_for_paths(parts)?;
    client.place["table"] = parts.into();
    client.place["location"] = location.into();
    Ok(Lake::new(client, Receiver::Iceberg))
}
