//! The sections `[store]`, `[spark]` and `[run]`.

use std::path::PathBuf;

use serde_json::{Map, Value};
use tablemill_connect::Connection;
use tablemill_model::options::Settings;
use tablemill_model::{Error, Result};

use super::Config;

const DEFAULT_CACHE_BYTES: u64 = 20_000_000_000;

#[derive(Clone, Debug, Default)]
pub struct StoreConfig {
    pub path: PathBuf,
    /// The store of commands without an environment, if `path` is an environment's own folder inside it.
    pub default_path: Option<PathBuf>,
    pub data: Option<PathBuf>,
    /// Where the files are kept, if that is an object store. The store's own data folder is then a cache.
    pub bucket: Option<Connection>,
    pub cache_bytes: u64,
    pub must_exist: bool,
}

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct SparkConfig {
    /// A Spark Connect address; without one, Spark runs on this machine.
    pub remote: Option<String>,
    pub conf: std::collections::BTreeMap<String, String>,
    /// How long this machine's JVM stays warm after a run, if the project says.
    pub idle: Option<std::time::Duration>,
}

impl Config {
    /// `is_named` tells whether the environment has a `path` of its own.
    pub(super) fn read_store(&self, is_named: bool) -> Result<StoreConfig> {
        let locate = |key: &str| self.locate(&["store", key]);
        let settings =
            Settings::new(self.section("store"), &["path", "data", "cache", "must_exist"], &locate)?;
        let folder = |key: &str| match settings.get::<String>(key, "\"/srv/shop\"")? {
            Some(url) if url.contains("://") => {
                Err(Error::project(format!("the store's `{key}` must be a folder, not a URL"))
                    .at(&locate(key)))
            }
            written => Ok(written.map(|written| self.path(&written))),
        };
        let bucket =
            self.section("store").get("data").map(|data| self.connections.holding(data, &locate("data")));
        let bucket = bucket.transpose()?.flatten();
        let written = folder("path")?.unwrap_or_else(|| self.root.join(".tablemill"));
        let (path, default_path) = match &self.env {
            Some(env) if !is_named => (written.join("envs").join(folder_name(env)), Some(written)),
            _ => (written, None),
        };
        Ok(StoreConfig {
            path,
            default_path,
            data: if bucket.is_some() { None } else { folder("data")? },
            bucket,
            cache_bytes: read_bytes(&settings, "cache")?.unwrap_or(DEFAULT_CACHE_BYTES),
            must_exist: settings.get("must_exist", "true")?.unwrap_or_default(),
        })
    }

    pub(super) fn read_spark(&self) -> Result<SparkConfig> {
        /// `spark.driver.memory = "8g"`, without quotes around the key, is nested tables to TOML.
        fn flatten(key: String, value: &Value) -> Vec<(String, String)> {
            match value {
                Value::Object(table) => {
                    table.iter().flat_map(|(name, value)| flatten(format!("{key}.{name}"), value)).collect()
                }
                value => vec![(key, value.as_str().map_or_else(|| value.to_string(), str::to_owned))],
            }
        }
        let locate = |key: &str| self.locate(&["spark", key]);
        let settings = Settings::new(self.section("spark"), &["remote", "conf", "idle"], &locate)?;
        let remote = settings.get::<String>("remote", "\"sc://cluster:15002\"")?;
        if remote.as_ref().is_some_and(|address| !address.starts_with("sc://")) {
            return Err(Error::project("`remote` must be a Spark Connect address")
                .hint("write it like `sc://cluster:15002`")
                .at(&locate("remote")));
        }
        let conf: Map<String, Value> =
            settings.get("conf", "{ \"spark.driver.memory\" = \"8g\" }")?.unwrap_or_default();
        let idle = self.section("spark").get("idle").map(|value| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            tablemill_model::options::parse_duration(&text).ok_or_else(|| {
                Error::project("`idle` must be a time")
                    .hint("write it like `\"15m\"`, or `0`")
                    .at(&locate("idle"))
            })
        });
        Ok(SparkConfig {
            remote,
            idle: idle.transpose()?,
            conf: conf.iter().flat_map(|(key, value)| flatten(key.clone(), value)).collect(),
        })
    }

    pub(super) fn read_run(&self) -> Result<(Option<usize>, Option<u64>)> {
        let locate = |key: &str| self.locate(&["run", key]);
        let settings = Settings::new(self.section("run"), &["jobs", "memory"], &locate)?;
        Ok((
            settings.get::<std::num::NonZeroUsize>("jobs", "4")?.map(usize::from),
            read_bytes(&settings, "memory")?,
        ))
    }
}

/// An environment may have any name, such as `eu/prod` or `..`.
fn folder_name(env: &str) -> String {
    let is_plain =
        !env.is_empty() && env.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter));
    if is_plain { env.to_owned() } else { tablemill_model::digest::of_bytes(env) }
}

fn read_bytes(settings: &Settings, key: &str) -> Result<Option<u64>> {
    let example = "\"8GB\"";
    let text = settings.get::<String>(key, example)?;
    text.map(|text| parse_bytes(&text).ok_or_else(|| settings.invalid(key, example))).transpose()
}

fn parse_bytes(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let unit = unit.to_ascii_lowercase();
    let power = "kmgt".find(unit.chars().next()?)? as i32 + 1;
    let base: f64 = match &unit[1..] {
        "b" => 1000.0,
        "" | "ib" => 1024.0,
        _ => return None,
    };
    Some((number.trim().parse::<f64>().ok()? * base.powi(power)) as u64).filter(|bytes| *bytes > 0)
}
