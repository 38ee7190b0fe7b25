//! A Tabsdata connection file, as the settings of a native connection. No error shows a value from it.

use std::path::Path;

use serde_json::{Map, Value, json};
use tablemill_connect::mask;
use tablemill_model::text::nearest_or_all;
use tablemill_model::{Error, Location, Result};

/// For each connector's module: the scheme of its URL or its native type, and its fields with their native
/// names. A field with none is for staging that the native connector does not need.
type Fields = &'static [(&'static str, &'static str)];
const CONNECTORS: [(&str, &str, Fields); 8] = [
    ("localfile", "file://", &[]),
    ("azureblob", "az://", &[("account_name", "account_name"), ("account_key", "account_key")]),
    (
        "s3",
        "s3://",
        &[
            ("region", "region"),
            ("access_key_id", "access_key_id"),
            ("secret_access_key", "secret_access_key"),
        ],
    ),
    ("gcs", "gs://", &[("json", "service_account_key"), ("project", "")]),
    ("postgres", "postgres", &[("uri", "url"), ("user", "user"), ("password", "password")]),
    (
        "snowflake",
        "snowflake",
        &[
            ("account", "account"),
            ("user", "user"),
            ("password", "password"),
            ("role", "role"),
            ("database", "database"),
            ("schema", "schema"),
            ("warehouse", "warehouse"),
            ("stage", ""),
        ],
    ),
    (
        "databricks",
        "databricks",
        &[
            ("host_url", "url"),
            ("token", "token"),
            ("catalog", "catalog"),
            ("schema", "schema"),
            ("volume", ""),
            ("warehouse", ""),
            ("warehouse_id", ""),
        ],
    ),
    (
        "bigquery",
        "bigquery",
        &[("json", "service_account_key"), ("project", "project"), ("dataset", "dataset"), ("staging", "")],
    ),
];

pub(crate) fn read(path: &Path, shown: &str) -> Result<Value> {
    let text = crate::text_file::read_at(path, shown)?;
    crate::yaml_limits::check(&text, shown)?;
    let settings = match serde_norway::from_str(&text) {
        Ok(document) => settings(&document),
        Err(error) => Err(Error::project(match error.location() {
            Some(place) => format!("invalid YAML on line {}", place.line()),
            None => "invalid YAML".to_owned(),
        })),
    };
    // With no line, since messages quote the line that they point at.
    settings.map(Value::from).map_err(|error| error.at(&Location::file(shown)))
}

fn settings(document: &Value) -> Result<Map<String, Value>> {
    let kind =
        document["type"].as_str().and_then(|kind| kind.strip_prefix("tabsdatak.conn.")?.split_once(':'));
    let (Some((module, class)), Some(spec), true) =
        (kind, document["spec"].as_object(), document["kind"] == "connectionDef")
    else {
        return Err(Error::project("this is no Tabsdata connection").hint(
            "it needs `kind: connectionDef`, a `type` such as `tabsdatak.conn.s3:S3DestConn`, and a `spec`",
        ));
    };
    let (_, system, fields) = CONNECTORS.iter().find(|(name, ..)| *name == module).ok_or_else(|| {
        Error::project(format!("the connector `{module}` is not supported"))
            .hint(nearest_or_all(module, CONNECTORS.map(|(name, ..)| name)))
    })?;
    let mut given = spec.clone();
    given.retain(|_, value| !value.is_null());
    let credentials = given.shift_remove("credentials").unwrap_or_default();
    given.extend(credentials["spec"].as_object().cloned().unwrap_or_default());
    let overrides = given.shift_remove("conn_cfg").unwrap_or_default();

    let mut settings = Map::from_iter([("read_only".to_owned(), class.ends_with("SrcConn").into())]);
    if system.ends_with("://") {
        let mut part = |key: &str| given.shift_remove(key).map(|value| plain(key, &value)).transpose();
        let (bucket, base) =
            (part("container")?.or(part("bucket")?), part("base_path")?.unwrap_or("/".into()));
        let url = match bucket {
            // As a path and not a URL, so that a `%` in it stays one.
            None if module == "localfile" => base,
            None => return Err(Error::project("it names no `container` or `bucket`")),
            Some(bucket) => {
                let escaped =
                    base.trim_matches('/').replace('%', "%25").replace('?', "%3F").replace('#', "%23");
                format!("{system}{bucket}/{escaped}")
            }
        };
        settings.insert("url".into(), url.into());
    } else {
        settings.insert("type".into(), (*system).into());
    }
    for (key, value) in &given {
        match fields.iter().find(|(name, _)| name == key) {
            Some((_, "")) => {}
            Some((_, native)) => drop(settings.insert((*native).to_owned(), setting(native, value))),
            None => {
                return Err(Error::project(format!("the field `{key}` is not supported"))
                    .hint(nearest_or_all(key, fields.iter().map(|(name, _)| name))));
            }
        }
    }
    if let Some(Value::String(url)) = settings.get_mut("url").filter(|_| module == "postgres")
        && let Some((_, rest)) = url.split_once("://")
    {
        // Without the name of a Python driver, as in `postgresql+psycopg://`.
        *url = format!("postgresql://{rest}");
    }
    for (key, value) in overrides.as_object().into_iter().flatten() {
        let native = key.strip_prefix("obstore.").unwrap_or(key);
        settings.insert(native.to_owned(), setting(native, value));
    }
    Ok(settings)
}

/// `text` and `str:text` are plain, `secret:text` is a secret, and `$secret:NAME` is in the environment.
fn setting(key: &str, value: &Value) -> Value {
    let Some(text) = value.as_str() else { return value.clone() };
    match text.split_once(':') {
        Some(("$secret", variable)) => json!({ "env": variable }),
        // What Tabsdata shows in place of a stored secret.
        Some(("", "secret:")) => json!({ "secret": key }),
        Some(("str", plain)) => plain.into(),
        Some(("secret", secret)) => {
            // The names of accounts and users are marked so too, and are part of ordinary words and URLs.
            if !["account_name", "user"].contains(&key) {
                mask::conceal(secret);
            }
            secret.into()
        }
        _ => text.into(),
    }
}

fn plain(key: &str, value: &Value) -> Result<String> {
    let text = setting(key, value);
    text.as_str().map(str::to_owned).ok_or_else(|| Error::project(format!("`{key}` must be plain text")))
}
