//! `secret`: keeps, lists and forgets secrets.

use std::io::{IsTerminal, Read};
use std::path::Path;

use clap::Subcommand;
use serde_json::json;
use tablemill_engine::Overrides;
use tablemill_engine::connect::Secrets;
use tablemill_model::{Error, Kind, Result};
use tablemill_project::Config;

use crate::output::{self, err, out};

#[derive(Subcommand)]
pub enum SecretCommand {
    /// Keep a secret, typed at a prompt or read from standard input
    Set {
        name: String,
        /// For every project, and not for this one alone
        #[arg(long)]
        global: bool,
    },
    /// List the names of the secrets
    #[command(alias = "list")]
    Ls,
    /// Forget a secret
    #[command(alias = "remove")]
    Rm {
        name: String,
        /// The one for every project
        #[arg(long)]
        global: bool,
    },
}

/// Works outside a project too, on the secrets that all projects share.
pub(super) fn secret(
    folder: &Path,
    overrides: &Overrides,
    command: &SecretCommand,
    as_json: bool,
) -> Result<()> {
    let is_global =
        matches!(command, SecretCommand::Set { global: true, .. } | SecretCommand::Rm { global: true, .. });
    let (secrets, scope) = match (!is_global).then(|| Config::load(folder, overrides)) {
        Some(Ok(config)) => {
            let scope =
                config.env.map_or("this project".to_owned(), |env| format!("`--env {env}` of this project"));
            (config.connections.secrets, scope)
        }
        Some(Err(error)) if error.kind != Kind::Usage || overrides.env.is_some() || !folder.is_dir() => {
            return Err(error);
        }
        _ => (Secrets::of(None, None), "every project".to_owned()),
    };
    let (name, done) = match command {
        SecretCommand::Ls if as_json => return output::json(&secrets.all()?.keys().collect::<Vec<_>>()),
        SecretCommand::Ls => {
            return out(&secrets.all()?.keys().map(|name| format!("{name}\n")).collect::<String>());
        }
        SecretCommand::Set { name, .. } => (name, secrets.set(name, &read_secret()?).map(|()| "Kept")?),
        SecretCommand::Rm { name, .. } => (name, secrets.remove(name).map(|()| "Forgot")?),
    };
    err(&format!("{done} the secret `{name}`, for {scope}\n"));
    if as_json { output::json(&json!({ "name": name })) } else { Ok(()) }
}

fn read_secret() -> Result<String> {
    if std::io::stdin().is_terminal() {
        err("Secret (not shown): ");
        return Ok(console::Term::stderr().read_secure_line()?);
    }
    let mut text = String::new();
    std::io::stdin()
        .read_to_string(&mut text)
        .map_err(|error| Error::usage(format!("cannot read the secret: {error}")))?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}
