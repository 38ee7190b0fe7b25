//! A connection's URL and settings, as `object_store` takes them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use percent_encoding::percent_decode_str;
use tablemill_model::{Error, Result};

use crate::Connection;
use crate::connection::Identity;

/// By the names that `object_store` prefers.
pub(crate) type Options = BTreeMap<String, String>;

/// The usual settings, for suggestions. Any other that `object_store` knows works too.
pub(crate) const KEYS: [&str; 17] = [
    "url",
    "endpoint",
    "allow_http",
    "region",
    "access_key_id",
    "secret_access_key",
    "session_token",
    "account_name",
    "account_key",
    "sas_token",
    "connection_string",
    "client_id",
    "client_secret",
    "tenant_id",
    "federated_token_file",
    "service_account_key",
    "service_account_path",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Provider {
    S3,
    Azure,
    Google,
}

pub(crate) enum Url {
    Local(PathBuf),
    Cloud(Provider, url::Url),
}

impl Url {
    /// A folder that is not absolute starts at `root`.
    pub fn parse(text: &str, root: &Path) -> Result<Self> {
        let invalid = |why: &str| {
            Error::project(format!("the `url` {why}")).hint(
                "write it like `s3://bucket/folder`, `az://container`, `gs://bucket` or `file:///folder`",
            )
        };
        let provider = match text.split_once("://") {
            None => return Ok(Url::Local(root.join(text))),
            Some(("file", "")) => return Ok(Url::Local("/".into())),
            Some(("file", path)) => {
                return Ok(Url::Local(root.join(&*percent_decode_str(path).decode_utf8_lossy())));
            }
            Some(("s3" | "s3a", _)) => Provider::S3,
            Some(("az" | "azure" | "abfs" | "abfss", _)) => Provider::Azure,
            Some(("gs", _)) => Provider::Google,
            Some((scheme, _)) => {
                return Err(invalid(&format!("starts with `{scheme}://`, which is no object store")));
            }
        };
        match url::Url::parse(text) {
            Ok(url) if url.query().is_some() || url.fragment().is_some() => {
                Err(invalid("has a `?` or a `#`"))
            }
            Ok(url) if url.host_str().is_some() => Ok(Url::Cloud(provider, url)),
            _ => Err(invalid("names no bucket")),
        }
    }
}

impl Provider {
    pub(super) fn name_of(self, key: &str) -> Option<String> {
        match self {
            Provider::S3 => key.parse::<AmazonS3ConfigKey>().ok().map(|key| key.as_ref().to_owned()),
            Provider::Azure => key.parse::<AzureConfigKey>().ok().map(|key| key.as_ref().to_owned()),
            Provider::Google if key == "endpoint" => self.name_of("base_url"),
            Provider::Google => key.parse::<GoogleConfigKey>().ok().map(|key| key.as_ref().to_owned()),
        }
    }

    /// Each set of settings that is enough to sign in. With less, the library would turn to the machine's identity.
    fn ways_in(self) -> &'static [&'static [&'static str]] {
        match self {
            Provider::S3 => {
                &[&["access_key_id", "secret_access_key"], &["role_arn", "web_identity_token_file"]]
            }
            Provider::Azure => &[
                &["account_key"],
                &["sas_token"],
                &["client_id", "client_secret", "tenant_id"],
                &["client_id", "federated_token_file", "tenant_id"],
                &["bearer_token"],
                &["use_azure_cli"],
                &["use_emulator"],
            ],
            Provider::Google => &[
                &["service_account_key"],
                &["service_account_path"],
                &["application_credentials"],
                &["bearer_token"],
            ],
        }
    }

    /// The settings that this machine's environment has for the provider.
    fn ambient(self) -> Options {
        let prefixes: &[&str] = match self {
            Provider::S3 => &["aws_"],
            Provider::Azure => &["azure_", "identity_endpoint"],
            Provider::Google => &["google_"],
        };
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            let name = name.to_str()?.to_ascii_lowercase();
            prefixes.iter().find(|prefix| name.starts_with(**prefix))?;
            Some((self.name_of(&name)?, value.into_string().ok()?))
        });
        variables.collect()
    }
}

pub(crate) fn is_option(key: &str) -> bool {
    [Provider::S3, Provider::Azure, Provider::Google].iter().any(|provider| provider.name_of(key).is_some())
}

/// The settings that `provider` knows, but for `excluded`. Those of other providers are left unread, since
/// an environment may move a connection to another one, and cannot take settings away.
pub(crate) fn options_of(connection: &Connection, provider: Provider, excluded: &[&str]) -> Result<Options> {
    let mut options = Options::new();
    if provider == Provider::Azure {
        let text = connection.get("connection_string")?.unwrap_or_default();
        let fields = text.split(';').filter_map(|field| field.split_once('='));
        options.extend(fields.filter_map(|(field, value)| {
            let key = match field {
                "AccountName" => "account_name",
                "AccountKey" => "account_key",
                "BlobEndpoint" => "endpoint",
                "SharedAccessSignature" => "sas_token",
                "UseDevelopmentStorage" => "use_emulator",
                _ => return None,
            };
            Some((provider.name_of(key)?, value.to_owned()))
        }));
    }
    for key in connection.keys().filter(|key| !excluded.contains(key)) {
        let Some(name) = provider.name_of(key) else { continue };
        let value = connection.require(key)?;
        let is_path = name.ends_with("_file")
            || ["google_service_account", "google_application_credentials"].contains(&&*name);
        options.insert(
            name,
            if is_path { connection.root.join(value).to_string_lossy().into_owned() } else { value },
        );
    }
    let endpoint = provider.name_of("endpoint").and_then(|name| url::Url::parse(options.get(&name)?).ok());
    if let Some(endpoint) = endpoint.filter(|endpoint| endpoint.scheme() == "http") {
        if !is_loopback(&endpoint) && !options.contains_key("allow_http") {
            return Err(Error::project(format!(
                "the `endpoint` of connection `{}` is not encrypted",
                connection.name
            ))
            .hint("use `https://`, or add `allow_http = true`")
            .at(&connection.origin));
        }
        options.entry("allow_http".to_owned()).or_insert_with(|| "true".to_owned());
    }
    Ok(options)
}

pub(crate) fn is_loopback(url: &url::Url) -> bool {
    matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

/// The options with which a connection signs in as whom it says, and as nobody else.
pub(super) fn signed_in(connection: &Connection, provider: Provider) -> Result<Options> {
    let mut options = options_of(connection, provider, &[])?;
    let has = |key: &&str| {
        provider.name_of(key).and_then(|name| options.get(&name)).is_some_and(|value| value != "false")
    };
    match connection.identity {
        Identity::Machine => options = provider.ambient().into_iter().chain(options).collect(),
        Identity::Anonymous => {
            options.extend(provider.name_of("skip_signature").map(|name| (name, "true".into())))
        }
        Identity::Given
            if has(&"skip_signature") || provider.ways_in().iter().any(|way| way.iter().all(has)) => {}
        Identity::Given => {
            let ways = provider.ways_in().iter().take(3).map(|way| format!("`{}`", way.join("` and `")));
            return Err(connection.no_credentials(&tablemill_model::text::joined(ways, "; or ")));
        }
    }
    if provider == Provider::S3 && !options.contains_key("aws_default_region") {
        // Without one, `deltalake` would ask the metadata service.
        options.entry("aws_region".to_owned()).or_insert_with(|| "us-east-1".to_owned());
    }
    Ok(options)
}
