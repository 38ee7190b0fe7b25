//! The six locators of `transforms.tables`, as the locators of deliveries.

use tablemill_connect::{Connection, System, Use};
use tablemill_model::external::{self, Address, Layout};
use tablemill_model::sql_text::identifier;
use tablemill_model::text::{joined, nearest_or_all};
use tablemill_model::{Error, Format, Result};

use super::declared::Locator;
use crate::Config;

const FILE_FORMATS: [(&str, Layout); 3] = [
    ("avro", Layout::Files(Format::Avro)),
    ("csv", Layout::Files(Format::Csv)),
    ("parquet", Layout::Files(Format::Parquet)),
];
const DATABRICKS_FORMATS: [(&str, Layout); 2] = [("delta", Layout::Delta), ("iceberg", Layout::Iceberg)];

impl Locator {
    /// Its class, and the kind of connection that it fits.
    fn kind(&self) -> (&'static str, System) {
        match self {
            Locator::BigQuery { .. } => ("BigQueryTable", System::BigQuery),
            Locator::Databricks { .. } => ("DatabricksTable", System::Databricks),
            Locator::Delta { .. } => ("DeltaTable", System::Files),
            Locator::Files { .. } => ("FilesTable", System::Files),
            Locator::Iceberg { .. } => ("IcebergTable", System::Iceberg),
            Locator::Snowflake { .. } => ("SnowflakeTable", System::Snowflake),
        }
    }

    /// Where it leads in the connection whose `rid` is `source`.
    pub fn within(&self, config: &Config, source: &str) -> Result<external::Locator> {
        let connection = connection(config, source)?;
        let (class, system) = self.kind();
        if connection.system != system {
            let (name, kind) = (&connection.name, connection.system.name());
            return Err(Error::project(format!(
                "`{class}` does not fit `{name}`, which is a {kind} connection"
            ))
            .hint(format!("it needs a {} connection", system.name())));
        }
        let (address, format, location) = match self {
            Locator::BigQuery { project: first, dataset: second, table }
            | Locator::Snowflake { database: first, schema: second, table } => {
                (dotted([first, second, table]), None, None)
            }
            Locator::Databricks { catalog, schema, table, format, location } => (
                dotted([catalog, schema, table]),
                Some(layout(format, &DATABRICKS_FORMATS)?),
                location.clone(),
            ),
            Locator::Delta { path } => (Address::Path(below(connection, path)?), Some(Layout::Delta), None),
            // The slash keeps a folder such as `daily.csv` from being taken for one file.
            Locator::Files { path, format } => {
                (Address::Path(below(connection, path)? + "/"), Some(layout(format, &FILE_FORMATS)?), None)
            }
            Locator::Iceberg { table, warehouse_path } => {
                let folder =
                    |root: &String| format!("{}/{}", root.trim_end_matches('/'), table.replace('.', "/"));
                (Address::Table(table.clone()), None, warehouse_path.as_ref().map(folder))
            }
        };
        if address.text().contains("${") {
            return Err(Error::project(
                "a virtual table stays in one place, so its locator cannot hold `${`",
            ));
        }
        let locator = external::Locator { connection: connection.name.clone(), address, format, location };
        connection.validate(&locator, Use::Target).map(|()| locator)
    }
}

fn connection<'a>(config: &'a Config, rid: &str) -> Result<&'a Connection> {
    let mut fitting = config.connections.iter().filter(|connection| connection.rid.as_deref() == Some(rid));
    match (fitting.next(), fitting.next()) {
        (Some(connection), None) => Ok(connection),
        (Some(first), Some(second)) => Err(Error::project(format!(
            "the connections `{}` and `{}` both have the RID `{rid}`",
            first.name, second.name
        ))),
        _ => Err(Error::project(format!("unknown source `{rid}`"))
            .hint(format!("give a connection in `tablemill.toml` the line `rid = \"{rid}\"`"))),
    }
}

fn layout(name: &str, known: &[(&str, Layout)]) -> Result<Layout> {
    known.iter().find(|(known, _)| *known == name).map(|(_, layout)| *layout).ok_or_else(|| {
        Error::project(format!("unknown format `{name}`"))
            .hint(nearest_or_all(name, known.iter().map(|(name, _)| name)))
    })
}

/// A part with a dot or a quote in it stays one part.
fn dotted(parts: [&String; 3]) -> Address {
    let part = |part: &String| if part.contains(['.', '"']) { identifier(part) } else { part.clone() };
    Address::Table(joined(parts.map(part), "."))
}

/// The path from the connection's `url`, which a whole URL must start with.
fn below(connection: &Connection, path: &str) -> Result<String> {
    if !path.contains("://") {
        return Ok(path.trim_matches('/').to_owned());
    }
    let rest = path.strip_prefix(&format!("{}/", connection.url()?));
    rest.map(|rest| rest.trim_end_matches('/').to_owned()).ok_or_else(|| {
        Error::project(format!("`{path}` is not below the `url` of connection `{}`", connection.name))
    })
}
