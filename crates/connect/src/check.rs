//! Proves what a connection can do: signs in, reads each source, and delivers a table beside each target.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;
use tablemill_duck::footer::Footer;
use tablemill_model::external::{Address, Layout, Locator};
use tablemill_model::sql_text::identifier;
use tablemill_model::text::joined;
use tablemill_model::{Error, Result};

use crate::failure::Cause;
use crate::lakes::{databricks, iceberg};
use crate::{
    Connection, Mark, Ownership, Rows, Services, Shipment, Storage, System, Table, deliver, names, open,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub connection: String,
    pub access: Access,
    /// The source that was read, or the place that was written to.
    pub subject: String,
    pub ok: bool,
    pub cause: Option<Cause>,
    pub error: Option<Error>,
}

/// `sources` and `targets` are those that the project has on this connection.
pub fn check(
    connection: &Connection,
    sources: &[&Locator],
    targets: &[&Locator],
    services: &dyn Services,
) -> Vec<Finding> {
    let finding = |access, subject: &str, outcome: Result<()>| Finding {
        connection: connection.name.clone(),
        access,
        subject: subject.to_owned(),
        ok: outcome.is_ok(),
        cause: outcome.as_ref().err().map(Cause::of),
        error: outcome.err().map(|error| connection.explain(error)),
    };
    let places = places(connection, targets);
    // A folder that does not exist yet is made by the first write.
    let writes = || {
        places
            .iter()
            .map(|(place, trial)| finding(Access::Write, place, try_writing(connection, trial, services)))
    };
    let early: Option<Vec<_>> = (connection.system == System::Files).then(|| writes().collect());
    let mut findings = vec![finding(Access::Read, "", reach(connection, services))];
    if findings[0].ok {
        let read = |source: &Locator| open(connection, source, services)?.list().map(drop);
        findings
            .extend(sources.iter().map(|source| finding(Access::Read, &source.to_string(), read(source))));
        findings.extend(early.unwrap_or_else(|| writes().collect()));
    }
    findings
}

fn reach(connection: &Connection, services: &dyn Services) -> Result<()> {
    match connection.system {
        System::Files => Storage::open(connection, services.limit())?.0.reach(),
        System::Iceberg => iceberg::client(connection, services)?.call("reach", json!({})),
        System::Databricks => databricks::Unity::sign_in(connection, services)?.reach(),
        System::Postgres | System::Snowflake | System::BigQuery => {
            let query = locator(connection, Address::Query("select 1 as one".to_owned()));
            open(connection, &query, services)?.list().map(drop)
        }
    }
}

fn locator(connection: &Connection, address: Address) -> Locator {
    Locator { connection: connection.name.clone(), address, format: None, location: None }
}

/// Each folder or schema that has a target or else the default one, and an unused name in it.
fn places(connection: &Connection, targets: &[&Locator]) -> indexmap::IndexMap<String, Locator> {
    let name = format!("tablemill_check_{}", names::unique());
    let default = match connection.system {
        System::Files => locator(connection, Address::Path(name.clone())),
        System::Databricks => {
            Locator { format: Some(Layout::Iceberg), ..locator(connection, Address::Table(name.clone())) }
        }
        _ => locator(connection, Address::Table(name.clone())),
    };
    let beside = |target: &&Locator| match &target.address {
        Address::Path(path) => {
            let fixed = path.split("${").next().unwrap_or_default().trim_end_matches('/');
            let folder = fixed.rfind('/').map_or("", |slash| &fixed[..=slash]);
            // Readers of the folder pass over a name that starts with `_`.
            let hidden =
                |ending: &str| locator(connection, Address::Path(format!("{folder}_{name}{ending}")));
            match target.format {
                Some(Layout::Delta) => (
                    format!("{folder} (Delta)").trim().to_owned(),
                    Locator { format: target.format, ..hidden("") },
                ),
                _ => (folder.to_owned(), hidden(".parquet")),
            }
        }
        Address::Table(table) | Address::Query(table) => {
            let parts = names::parse(table, connection.system).unwrap_or_default();
            let schema = &parts[..parts.len().saturating_sub(1)];
            let address =
                Address::Table(joined(schema.iter().chain([&name]).map(|part| identifier(part)), "."));
            let sibling = |location: &String| {
                Some(format!("{}/{name}", location.trim_end_matches('/').rsplit_once('/')?.0))
            };
            let location = target.location.as_ref().and_then(sibling);
            (schema.join("."), Locator { address, location, ..(*target).clone() })
        }
    };
    match targets {
        _ if connection.read_only => indexmap::IndexMap::new(),
        [] => [beside(&&default)].into(),
        _ => targets.iter().map(beside).collect(),
    }
}

/// One row.
struct Trial(Rows);

impl Shipment for Trial {
    fn version(&self) -> &str {
        "check"
    }

    fn total(&self) -> u64 {
        1
    }

    fn owner(&self) -> &str {
        "check"
    }

    fn ownership(&self, _: &Mark) -> Result<Ownership> {
        Ok(Ownership::Own)
    }

    fn shared_with(&self, _: &str) -> Result<Option<u64>> {
        Ok(None)
    }

    fn rows(&self, _: u64) -> Result<Rows> {
        Ok(self.0.clone())
    }
}

fn try_writing(connection: &Connection, place: &Locator, services: &dyn Services) -> Result<()> {
    let path = services.scratch(".parquet");
    let schema = services.session()?.write_query("select 1 as one", &path)?.schema;
    let mut table = open(connection, place, services).map_err(|error| match error.kind {
        tablemill_model::Kind::Project => {
            error.hint("give the connection a default place for tables, or `read_only = true`")
        }
        _ => error,
    })?;
    deliver(&mut *table, &Trial(Rows { schema, files: vec![path] }), false)?;
    let read = read_back(&mut *table, services);
    table.remove().and(read)
}

fn read_back(table: &mut dyn Table, services: &dyn Services) -> Result<()> {
    let pieces: Vec<(_, PathBuf)> =
        table.list()?.into_iter().map(|piece| (piece, services.scratch(".parquet"))).collect();
    table.fetch(&pieces, None)?;
    match pieces.iter().map(|(_, path)| Ok(Footer::read(path)?.rows)).sum::<Result<u64>>()? {
        1 => Ok(()),
        rows => Err(Error::system(format!("one row was written, and {rows} were read back"))),
    }
}
