//! `[connections]`: which system each one reaches, and its settings. Secrets are read only on use.

mod fit;
mod setting;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tablemill_model::external::Locator;
use tablemill_model::options::Settings;
use tablemill_model::text::nearest_or_all;
use tablemill_model::{Error, Location, Result, digest};

pub use fit::Use;
use setting::Setting;
pub use setting::{is_reference, refuse_written_secrets};

use crate::{Secrets, storage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum System {
    /// A folder, a bucket or a container, with files and Delta tables in it.
    Files,
    #[serde(alias = "postgresql")]
    Postgres,
    Snowflake,
    BigQuery,
    Iceberg,
    Databricks,
}

/// Who a connection signs in as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Identity {
    /// Whoever its own settings say, and nobody else.
    #[default]
    Given,
    /// Whoever the environment, a login file or the cloud's metadata service says.
    Machine,
    Anonymous,
}

const COMMON: [&str; 4] = ["type", "rid", "identity", "read_only"];
/// Other names that these settings go by.
const ALIASES: [(&str, &str); 4] =
    [("uri", "url"), ("username", "user"), ("dbname", "database"), ("namespace", "schema")];
/// The settings that say where a connection leads, as opposed to how it gets in.
const PLACE: [&str; 9] =
    ["url", "host", "port", "database", "account", "account_name", "endpoint", "project", "schema"];

fn known_as(written: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == written).map_or(written, |(_, key)| key)
}

impl System {
    const NAMES: [&str; 6] = ["files", "postgres", "snowflake", "bigquery", "iceberg", "databricks"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Whether a source must be read to know if it changed.
    pub fn is_database(self) -> bool {
        matches!(self, System::Postgres | System::Snowflake | System::BigQuery)
    }

    fn keys(self) -> Vec<&'static str> {
        use crate::database::{bigquery, postgres, snowflake};
        use crate::lakes::{databricks, iceberg};
        match self {
            System::Files => storage::KEYS.to_vec(),
            System::Postgres => postgres::KEYS.to_vec(),
            System::Snowflake => snowflake::keys(),
            System::BigQuery => bigquery::KEYS.to_vec(),
            System::Iceberg => iceberg::KEYS.to_vec(),
            System::Databricks => databricks::KEYS.to_vec(),
        }
    }

    /// Whether `key` is one of the client library's own settings, which are passed on as they are.
    fn passes_on(self, key: &str) -> bool {
        match self {
            System::Files | System::Databricks => storage::is_option(key),
            System::Iceberg => crate::lakes::iceberg::is_property(key),
            System::Snowflake => key.starts_with("adbc."),
            System::Postgres | System::BigQuery => false,
        }
    }

    /// A connection needs at least one of these.
    fn needs(self) -> &'static [&'static str] {
        match self {
            System::Files | System::Iceberg => &["url"],
            System::Postgres | System::Databricks => &["url", "host"],
            System::Snowflake => &["account"],
            System::BigQuery => &["project"],
        }
    }
}

#[derive(Clone, Debug)]
pub struct Connection {
    pub name: String,
    pub system: System,
    /// How Foundry code names it.
    pub rid: Option<String>,
    pub read_only: bool,
    pub origin: Location,
    pub(crate) identity: Identity,
    /// The project's folder, where relative paths start.
    pub(crate) root: PathBuf,
    /// A folder below its `url` that stands in for it.
    folder: String,
    settings: IndexMap<String, Setting>,
    secrets: Secrets,
}

#[derive(Clone, Debug, Default)]
pub struct Connections {
    all: IndexMap<String, Connection>,
    pub secrets: Secrets,
}

impl Connections {
    /// Reads the section. `locate` is given a connection's name and then, for one of its settings, the key.
    pub fn read(
        section: &Map<String, Value>,
        root: &Path,
        env: Option<&str>,
        locate: &dyn Fn(&[&str]) -> Location,
    ) -> Result<Self> {
        let mut connections = Self { all: IndexMap::new(), secrets: Secrets::of(Some(root), env) };
        let errors = section.iter().filter_map(|(name, entry)| {
            let added = connections.add(name, entry, root, &|key| locate(&[name, key]));
            added.err().map(|error| error.context(format!("connection `{name}`")).at(&locate(&[name])))
        });
        Error::all(errors.collect::<Vec<_>>()).map(|()| connections)
    }

    /// Adds a connection, from settings as `tablemill.toml` has them.
    pub fn add(
        &mut self,
        name: &str,
        entry: &Value,
        root: &Path,
        locate: &dyn Fn(&str) -> Location,
    ) -> Result<()> {
        let entry = entry.as_object().ok_or_else(|| {
            Error::project("it must be a table")
                .hint(format!("write `[connections.{name}]`, then `url = \"…\"`"))
        })?;
        let (common, own): (Map<_, _>, Map<_, _>) =
            entry.clone().into_iter().partition(|(key, _)| COMMON.contains(&key.as_str()));
        let common = Settings::new(&common, &COMMON, locate)?;
        let url = own.get("url").and_then(Value::as_str).unwrap_or_default();
        let implied =
            if url.starts_with("postgres") && url.contains("://") { System::Postgres } else { System::Files };
        let system = common.choice("type", &System::NAMES)?.unwrap_or(implied);
        let mut settings = IndexMap::new();
        for (written, value) in setting::flattened(&own) {
            let key = known_as(&written);
            if !system.keys().contains(&key) && !system.passes_on(key) {
                let known = [&system.keys()[..], &COMMON].concat();
                let error = Error::project(format!("unknown option `{written}`"));
                return Err(error.hint(nearest_or_all(key, known)).at(&locate(&written)));
            }
            settings.insert(
                key.to_owned(),
                Setting::read(key, value).map_err(|error| error.at(&locate(&written)))?,
            );
        }
        if !system.needs().iter().any(|key| settings.contains_key(*key)) {
            return Err(Error::project(format!("it needs `{}`", system.needs().join("` or `"))));
        }
        let connection = Connection {
            name: name.to_owned(),
            system,
            rid: common.get("rid", "\"ri.magritte..source.1234\"")?,
            read_only: common.get("read_only", "true")?.unwrap_or_default(),
            origin: locate("url"),
            identity: common.choice("identity", &["machine", "anonymous"])?.unwrap_or_default(),
            root: root.to_owned(),
            folder: String::new(),
            settings,
            secrets: self.secrets.clone(),
        };
        if system == System::Files && !url.is_empty() {
            storage::Url::parse(url, root).map_err(|error| error.at(&locate("url")))?;
        }
        self.all.insert(name.to_owned(), connection);
        Ok(())
    }

    pub fn get(&self, name: &str) -> Result<&Connection> {
        self.all.get(name).ok_or_else(|| {
            Error::project(format!("unknown connection `{name}`")).hint(match self.all.is_empty() {
                true => format!("define it as `[connections.{name}]` in `tablemill.toml`"),
                false => nearest_or_all(name, self.all.keys()),
            })
        })
    }

    /// The place that `[store] data` names, unless that is a plain folder: `{ connection = …, path = … }`, or a
    /// URL at or below that of a connection.
    pub fn holding(&self, data: &Value, origin: &Location) -> Result<Option<Connection>> {
        let (connection, folder) = match data {
            Value::Object(entry) => {
                let locate = |_: &str| origin.clone();
                let locator = Locator::read(&Settings::new(entry, &["connection", "path"], &locate)?)?;
                let connection = self.get(&locator.connection).map_err(|error| error.at(origin))?;
                connection.validate(&locator, Use::Source).map_err(|error| error.at(origin))?;
                (connection, locator.address.text().to_owned())
            }
            Value::String(url) if url.contains("://") => {
                let url = format!("{}/", url.trim_end_matches('/'));
                let below = |connection: &Connection| {
                    let own = connection.url().ok().filter(|_| connection.system == System::Files)?;
                    Some(url.strip_prefix(&own)?.strip_prefix('/')?.to_owned())
                };
                let holders = self.iter().filter_map(|connection| Some((connection, below(connection)?)));
                holders.min_by_key(|(_, folder)| folder.len()).ok_or_else(|| {
                    Error::project("no connection leads to the store's `data`")
                        .hint(format!(
                            "add one under `[connections]`, with credentials and `url = \"{url}\"`"
                        ))
                        .at(origin)
                })?
            }
            _ => return Ok(None),
        };
        Ok(Some(connection.below(&folder)))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Connection> {
        self.all.values()
    }

    /// Masks every secret that the project can reach, since its code may print one that is never used.
    pub fn conceal_all(&self) {
        // What cannot be read cannot leak, and fails where it is needed.
        let _ = self.secrets.all();
        for connection in self.iter() {
            connection.keys().for_each(|key| drop(connection.get(key)));
        }
    }
}

impl Connection {
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.settings.keys().map(String::as_str)
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.settings.contains_key(key)
    }

    pub(crate) fn get(&self, key: &str) -> Result<Option<String>> {
        let value = self.settings.get(key).map(|setting| setting.value(key, &self.secrets, &self.root));
        value.transpose().map_err(|error| error.context(format!("`{key}` of connection `{}`", self.name)))
    }

    pub(crate) fn require(&self, key: &str) -> Result<String> {
        let missing = || Error::project(format!("connection `{}` needs `{key}`", self.name)).at(&self.origin);
        self.get(key)?.ok_or_else(missing)
    }

    /// The same connection, leading to a folder below its `url`.
    pub fn below(&self, folder: &str) -> Connection {
        let folder = format!("{}/{folder}", self.folder).trim_matches('/').to_owned();
        Connection { folder, ..self.clone() }
    }

    /// With no slash at its end.
    pub fn url(&self) -> Result<String> {
        let trimmed = |url: String| url.strip_suffix('/').map(str::to_owned).unwrap_or(url);
        Ok(trimmed(format!("{}/{}", trimmed(self.require("url")?), self.folder)))
    }

    /// The folder that it leads to, if that is on this machine.
    pub fn local_folder(&self) -> Option<PathBuf> {
        match storage::Url::parse(&self.url().ok()?, &self.root) {
            Ok(storage::Url::Local(folder)) if self.system == System::Files => Some(folder),
            _ => None,
        }
    }

    /// The error for a connection that has none of the `ways` to sign in.
    pub(crate) fn no_credentials(&self, ways: &str) -> Error {
        Error::project(format!("connection `{}` has no credentials", self.name))
            .hint(format!("give it {ways}; or `identity = \"machine\"` to sign in as this machine"))
            .at(&self.origin)
    }

    /// Changes when the connection leads somewhere else, and not when only its credentials do.
    pub fn place(&self) -> Result<String> {
        let mut values = PLACE.iter().map(|key| self.get(key)).collect::<Result<Vec<_>>>()?;
        if let Some(Ok(mut url)) = values[0].as_deref().map(url::Url::parse) {
            let named: Vec<_> =
                url.query_pairs().into_owned().filter(|(key, _)| PLACE.contains(&known_as(key))).collect();
            let _ = (url.set_password(None), url.set_username(""));
            url.query_pairs_mut().clear().extend_pairs(named);
            values[0] = Some(url.into());
        }
        Ok(digest::of_value(&values))
    }
}
