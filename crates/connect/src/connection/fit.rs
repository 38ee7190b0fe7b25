//! Whether a locator makes sense for its connection. This needs no secret and no network.

use tablemill_model::external::{Address, Layout, Locator};
use tablemill_model::{Error, Result};

use super::{Connection, System};
use crate::{files, names};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Source,
    Target,
}

impl Connection {
    pub fn validate(&self, locator: &Locator, used_as: Use) -> Result<()> {
        let (name, system) = (&self.name, self.system);
        let misfit =
            |what: &str| Error::project(format!("`{name}` is a {} connection, which {what}", system.name()));
        if self.read_only && used_as == Use::Target {
            return Err(Error::project(format!(
                "connection `{name}` is `read_only`, so it takes no deliveries"
            )));
        }
        let formats: &[Layout] = match system {
            System::Databricks => &[Layout::Delta, Layout::Iceberg],
            System::Iceberg => &[Layout::Iceberg],
            _ => &[],
        };
        match (&locator.address, locator.format) {
            (Address::Path(_), Some(Layout::Iceberg)) if system == System::Files => {
                return Err(
                    misfit("has no Iceberg catalog").hint("use a connection with `type = \"iceberg\"`")
                );
            }
            (Address::Path(path), format) if system == System::Files => {
                files::validate(path, format, used_as)?
            }
            _ if system == System::Files => return Err(misfit("takes a `path`")),
            (Address::Path(_), _) => return Err(misfit("takes a `table`, not a `path`")),
            (Address::Query(_), _) if !system.is_database() => {
                return Err(misfit("takes a `table`, not a `query`"));
            }
            (_, Some(format)) if !formats.contains(&format) => return Err(misfit("has no such `format`")),
            (Address::Table(table), _) => drop(names::parse(table, system)?),
            (Address::Query(_), _) => {}
        }
        let is_external_delta = system == System::Databricks && locator.format != Some(Layout::Iceberg);
        match (&locator.location, is_external_delta) {
            (None, true) if used_as == Use::Target => {
                Err(Error::project("a Databricks Delta table needs a `location`")
                    .hint("give the folder for its files, or `format = \"iceberg\"` for a managed table"))
            }
            (Some(_), false) if system != System::Iceberg => {
                Err(misfit("decides this table's `location` itself"))
            }
            _ => Ok(()),
        }
    }
}
