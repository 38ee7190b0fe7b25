//! Databricks, through Unity Catalog: external Delta tables and managed Iceberg tables.
//!
//! The catalog lends credentials for each table's files. A new Delta table is written first and registered
//! after; until it is, it counts as holding no known version, so a retry does both again.

mod columns;
mod unity;

use std::path::PathBuf;

use serde_json::Value;
use tablemill_model::external::{Layout, Locator};
use tablemill_model::{Error, Result};
pub(crate) use unity::Unity;

use super::{Lake, delta, iceberg};
use crate::connection::Identity;
use crate::delivery::{Found, Load};
use crate::rows::Receiver;
use crate::storage::{self, Options, Url};
use crate::{Connection, Cursor, Piece, Services, Table, mask, names};

/// Besides these, settings of the object store are passed on.
pub(crate) const KEYS: [&str; 9] =
    ["host", "url", "token", "client_id", "client_secret", "catalog", "schema", "region", "endpoint"];

/// Where a reply has each credential, and the option that takes it.
const LENT: [(&str, &str); 5] = [
    ("/aws_temp_credentials/access_key_id", "aws_access_key_id"),
    ("/aws_temp_credentials/secret_access_key", "aws_secret_access_key"),
    ("/aws_temp_credentials/session_token", "aws_session_token"),
    ("/azure_user_delegation_sas/sas_token", "azure_storage_sas_key"),
    ("/gcp_oauth_token/oauth_token", "google_bearer_token"),
];

pub(crate) fn open<'a>(
    connection: &'a Connection,
    name: &str,
    locator: &Locator,
    services: &'a dyn Services,
) -> Result<Box<dyn Table + 'a>> {
    let parts = names::qualified(name, connection)?;
    let unity = Unity::sign_in(connection, services)?;
    let registered = if locator.format == Some(Layout::Iceberg) { None } else { unity.find(&parts)? };
    let is_iceberg = registered.as_ref().is_some_and(|table| table["data_source_format"] == "ICEBERG");
    if locator.format != Some(Layout::Iceberg) && !(is_iceberg && locator.location.is_none()) {
        let location = locator.location.clone();
        return Ok(Box::new(ExternalDelta {
            connection,
            services,
            unity,
            parts,
            registered,
            location,
            lake: None,
        }));
    }
    let mut properties = Options::from([
        ("uri".to_owned(), unity.iceberg_url()),
        ("warehouse".to_owned(), parts[0].clone()),
        ("token".to_owned(), unity.token.clone()),
    ]);
    for key in ["region", "endpoint"] {
        properties.extend(connection.get(key)?.map(|value| (format!("s3.{key}"), value)));
    }
    let client = iceberg::of_catalog(&parts[0], true, properties, Identity::Given, services);
    Ok(Box::new(iceberg::table(client, &parts[1..], None)?))
}

struct ExternalDelta<'a> {
    connection: &'a Connection,
    services: &'a dyn Services,
    unity: Unity,
    parts: Vec<String>,
    /// What the catalog says of it.
    registered: Option<Value>,
    location: Option<String>,
    lake: Option<Lake<'a>>,
}

impl<'a> ExternalDelta<'a> {
    fn missing(&self) -> Error {
        Error::system(format!("the table `{}` does not exist", self.parts.join(".")))
    }

    fn location(&self) -> Result<&str> {
        let registered = self.registered.as_ref().map(|table| table["storage_location"].as_str());
        let no_files =
            || Error::project(format!("`{}` is not a table with files of its own", self.parts.join(".")));
        registered.map_or_else(
            || self.location.as_deref().ok_or_else(|| self.missing()),
            |location| location.ok_or_else(no_files),
        )
    }

    /// Borrows credentials for `operation`, and opens the table with them.
    fn connect(&mut self, operation: &str) -> Result<&mut Lake<'a>> {
        let location = self.location()?;
        let Url::Cloud(provider, _) = Url::parse(location, &self.connection.root)? else {
            return Err(Error::project(format!("the location `{location}` is not in an object store")));
        };
        let reply = match &self.registered {
            Some(table) => self.unity.table_credentials(table, operation)?,
            None => self.unity.path_credentials(location)?,
        };
        let lent = LENT
            .iter()
            .filter_map(|(at, option)| Some((option.to_string(), reply.pointer(at)?.as_str()?.to_owned())));
        let lent: Options = lent.filter(|(_, value)| !value.is_empty()).collect();
        if lent.is_empty() {
            return Err(Error::system(format!("Databricks lent no credentials for `{location}`"))
                .hint("turn on external data access for the metastore"));
        }
        lent.values().for_each(|value| mask::conceal(value));
        let mut options = storage::options_of(self.connection, provider, &KEYS[..7])?;
        options.extend(lent);
        Ok(self.lake.insert(delta::at_url(location, &options, self.services)))
    }

    fn lake(&mut self) -> Result<&mut Lake<'a>> {
        self.lake.as_mut().ok_or_else(|| Error::internal("a table was used before it was opened"))
    }
}

impl Table for ExternalDelta<'_> {
    fn list(&mut self) -> Result<Vec<Piece>> {
        self.registered.as_ref().ok_or_else(|| self.missing())?;
        self.connect("READ")?.list()
    }

    fn fetch(&mut self, pieces: &[(Piece, PathBuf)], cursor: Option<&Cursor>) -> Result<()> {
        self.lake()?.fetch(pieces, cursor)
    }

    fn inspect(&mut self) -> Result<Found> {
        if let Some(table) = &self.registered {
            let (actual, wanted) =
                (self.location()?.trim_end_matches('/'), self.location.as_deref().unwrap_or_default());
            if table["table_type"] != "EXTERNAL"
                || table["data_source_format"] != "DELTA"
                || actual != wanted.trim_end_matches('/')
            {
                return Err(Error::project(format!(
                    "it exists, and is not an external Delta table at `{wanted}`"
                ))
                .hint("deliver to another name, or drop the table in Databricks first"));
            }
        }
        Ok(match self.connect("READ_WRITE")?.inspect()? {
            Found::Marked { mark, rows } if self.registered.is_none() => {
                Found::Marked { mark: crate::mark::unsure(&mark), rows }
            }
            found => found,
        })
    }

    fn write(&mut self, load: &Load) -> Result<()> {
        self.lake()?.write(load)?;
        if self.registered.is_none() {
            let columns = columns::described(&load.rows.schema_for(Receiver::Delta));
            self.registered = Some(self.unity.register(&self.parts, self.location()?, columns)?);
        }
        Ok(())
    }

    fn remove(&mut self) -> Result<()> {
        self.connect("READ_WRITE")?.remove()?;
        self.unity.unregister(&self.parts)
    }
}
