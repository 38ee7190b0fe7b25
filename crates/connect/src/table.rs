//! The one interface to external tables.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tablemill_model::external::{Address, Layout, Locator};
use tablemill_model::{Error, Format, Result};

use crate::database::{bigquery, postgres, snowflake};
use crate::delivery::{Found, Load};
use crate::lakes::{databricks, delta, iceberg};
use crate::{Connection, Services, Storage, System, files};

/// A part of a source that is fetched as one file: an object, a lake's data file, a query's result.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Piece {
    pub name: String,
    /// Differs whenever the piece's rows may. A database cannot tell, and leaves it empty.
    pub tag: String,
    pub format: Format,
    /// SQL types, for the columns whose type the fetched file cannot say.
    pub types: IndexMap<String, String>,
}

impl Piece {
    pub(crate) fn parquet(name: impl Into<String>, tag: impl Into<String>) -> Self {
        Self { name: name.into(), tag: tag.into(), format: Format::Parquet, types: IndexMap::new() }
    }
}

/// Asks a database for the rows whose `column` is null, or at least `value`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub column: String,
    pub value: String,
    pub is_number: bool,
}

pub trait Table {
    /// What the table consists of now; never nothing.
    fn list(&mut self) -> Result<Vec<Piece>>;

    /// Writes pieces, as the last [`Table::list`] saw them, each to its path.
    fn fetch(&mut self, pieces: &[(Piece, PathBuf)], cursor: Option<&Cursor>) -> Result<()>;

    /// What a delivery would find.
    fn inspect(&mut self) -> Result<Found>;

    /// Follows [`Table::inspect`]. Readers see all of `load` or none of it. So does the next `inspect`,
    /// or else it finds no mark that it trusts.
    fn write(&mut self, load: &Load) -> Result<()>;

    /// The size of the object that [`Table::write`] made, where it makes one.
    fn bytes_written(&self) -> Option<u64> {
        None
    }

    /// Whether rows can be added without writing the others again.
    fn can_append(&self) -> bool {
        true
    }

    /// Removes a table that a check has made.
    fn remove(&mut self) -> Result<()>;
}

pub fn open<'a>(
    connection: &'a Connection,
    locator: &Locator,
    services: &'a dyn Services,
) -> Result<Box<dyn Table + 'a>> {
    Ok(match (connection.system, &locator.address) {
        (System::Files, Address::Path(path)) if locator.format == Some(Layout::Delta) => {
            Box::new(delta::at_path(connection, path, services)?)
        }
        (System::Files, Address::Path(path)) => Box::new(files::Files::new(
            Storage::open(connection, services.limit())?,
            path,
            locator.format,
            services,
        )),
        (System::Postgres, address) => Box::new(postgres::Postgres::open(connection, address, services)?),
        (System::Snowflake, address) => Box::new(snowflake::Snowflake::open(connection, address, services)?),
        (System::BigQuery, address) => Box::new(bigquery::BigQuery::open(connection, address, services)?),
        (System::Iceberg, Address::Table(name)) => {
            Box::new(iceberg::open(connection, name, locator, services)?)
        }
        (System::Databricks, Address::Table(name)) => databricks::open(connection, name, locator, services)?,
        _ => {
            return Err(Error::project(format!(
                "`{locator}` does not suit a {} connection",
                connection.system.name()
            )));
        }
    })
}
