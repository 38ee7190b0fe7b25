//! One setting of a connection: its value, or where to find it.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};
use tablemill_model::{Error, Result};

use crate::{Secrets, mask, secrets};

#[derive(Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Setting {
    #[serde(skip)]
    Text(String),
    Secret(String),
    Env(String),
    File(PathBuf),
}

impl std::fmt::Debug for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("…")
    }
}

/// Whether a value is `{ secret = … }`, `{ env = … }` or `{ file = … }`.
pub fn is_reference(value: &Value) -> bool {
    value
        .as_object()
        .is_some_and(|table| ["secret", "env", "file"].iter().any(|key| table.contains_key(*key)))
}

/// TOML reads `s3.region = "…"` as a table inside a table.
pub(super) fn flattened(table: &Map<String, Value>) -> Vec<(String, &Value)> {
    let mut entries = Vec::new();
    for (key, value) in table {
        match value.as_object().filter(|_| !is_reference(value) && !is_confidential(key)) {
            Some(inner) => {
                entries.extend(
                    flattened(inner).into_iter().map(|(name, value)| (format!("{key}.{name}"), value)),
                );
            }
            None => entries.push((key.clone(), value)),
        }
    }
    entries
}

fn is_confidential(key: &str) -> bool {
    let key = key.to_ascii_lowercase().replace('-', "_");
    let signs = [
        "password",
        "passphrase",
        "secret",
        "token",
        "key",
        "credential",
        "authorization",
        "connection_string",
    ];
    let harmless = ["_id", "_file", "_path", "_type", "_url", "_uri"];
    signs.iter().any(|sign| key.contains(sign)) && !harmless.iter().any(|ending| key.ends_with(ending))
}

/// Fails if a secret is written out in these settings, and not referred to.
pub fn refuse_written_secrets(settings: &Map<String, Value>) -> Result<()> {
    let has_secret = |url: url::Url| {
        url.password().is_some() || url.query_pairs().any(|(name, _)| name == "sig" || is_confidential(&name))
    };
    let written =
        flattened(settings).into_iter().filter(|(_, value)| !is_reference(value)).find(|(key, value)| {
            is_confidential(key)
                || value.as_str().is_some_and(|text| url::Url::parse(text).is_ok_and(has_secret))
        });
    written.map_or(Ok(()), |(key, _)| {
        Err(Error::usage(format!("`{key}` holds a secret, so it must be given by reference"))
            .hint(r#"write {"env": "VARIABLE"}, {"file": "PATH"} or {"secret": "NAME"} in its place"#))
    })
}

impl Setting {
    pub fn read(key: &str, value: &Value) -> Result<Self> {
        let setting = match value {
            Value::String(text) => Some(Setting::Text(text.clone())),
            Value::Bool(_) | Value::Number(_) => Some(Setting::Text(value.to_string())),
            reference => Setting::deserialize(reference).ok(),
        };
        if let Some(Setting::Secret(name)) = &setting {
            secrets::normal(name).map_err(|error| error.of_kind(tablemill_model::Kind::Project))?;
        }
        setting.ok_or_else(|| {
            Error::project(format!("invalid value for `{key}`"))
                .hint("write a text, `{ secret = \"NAME\" }`, `{ env = \"NAME\" }` or `{ file = \"PATH\" }`")
        })
    }

    /// The value. From now on it is masked, if it is a secret or has one in it.
    pub fn value(&self, key: &str, secrets: &Secrets, root: &Path) -> Result<String> {
        let value = match self {
            Setting::Text(text) => text.clone(),
            Setting::Secret(name) => secrets.get(name)?,
            Setting::Env(name) => {
                std::env::var(name).ok().filter(|value| !value.is_empty()).ok_or_else(|| {
                    Error::system(format!("the environment variable `{name}` is not set"))
                        .hint("export it first")
                })?
            }
            Setting::File(path) => {
                let text = fs_err::read_to_string(root.join(path))?;
                text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned()
            }
        };
        if is_confidential(key) {
            mask::conceal(&value);
        } else if let Ok(url) = url::Url::parse(&value) {
            url.password().into_iter().for_each(mask::conceal);
            let hidden = url.query_pairs().filter(|(name, _)| name == "sig" || is_confidential(name));
            hidden.for_each(|(_, value)| mask::conceal(&value));
        } else if key == "url" && value.contains("://") {
            // Where its password is cannot be told.
            mask::conceal(&value);
        }
        Ok(value)
    }
}
