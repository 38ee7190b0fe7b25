//! Secrets by name: from the environment, or from files that only their user can read.
//!
//! ```text
//! ~/.config/tablemill/secrets/NAME                          for every project
//! ~/.config/tablemill/secrets/project-DIGEST/NAME           for one
//! ~/.config/tablemill/secrets/project-DIGEST/env-prod/NAME  for one of its environments
//! ```

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tablemill_model::text::did_you_mean;
use tablemill_model::{Error, Result, digest};

use crate::mask;

const VARIABLE_PREFIX: &str = "TABLEMILL_SECRET_";

#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// From the widest to the narrowest, which wins.
    folders: Vec<PathBuf>,
}

impl Secrets {
    /// The secrets of the project at `root`, or those that all projects share.
    pub fn of(root: Option<&Path>, env: Option<&str>) -> Self {
        let home = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|home| home.is_absolute());
        let home = home.or_else(|| Some(std::env::home_dir()?.join(".config")));
        let mut folders = Vec::from_iter(home.map(|home| home.join("tablemill/secrets")));
        let project =
            root.map(|root| format!("project-{}", digest::of_bytes(root.as_os_str().as_encoded_bytes())));
        let env = env
            .filter(|_| root.is_some())
            .map(|env| format!("env-{}", utf8_percent_encode(env, NON_ALPHANUMERIC)));
        for name in project.into_iter().chain(env) {
            folders.extend(folders.last().map(|parent| parent.join(name)));
        }
        Self { folders }
    }

    /// Every secret, by its name in lower case. All are masked from now on.
    pub fn all(&self) -> Result<BTreeMap<String, String>> {
        let mut found = BTreeMap::new();
        for folder in self.folders.iter().filter(|folder| folder.is_dir()) {
            for entry in fs_err::read_dir(folder)? {
                let entry = entry?;
                if let Ok(name) = normal(&entry.file_name().to_string_lossy())
                    && entry.path().is_file()
                {
                    found.insert(name, fs_err::read_to_string(entry.path())?);
                }
            }
        }
        found.extend(std::env::vars_os().filter_map(|(name, value)| {
            let name = normal(name.to_str()?.strip_prefix(VARIABLE_PREFIX)?).ok()?;
            Some((name, value.into_string().ok().filter(|value| !value.is_empty())?))
        }));
        found.values().for_each(|value| mask::conceal(value));
        Ok(found)
    }

    pub fn get(&self, name: &str) -> Result<String> {
        let (name, mut all) = (normal(name)?, self.all()?);
        all.remove(&name).ok_or_else(|| {
            let variable = format!("{VARIABLE_PREFIX}{}", name.to_uppercase());
            let ways = format!("run `tablemill secret set {name}`, or set `{variable}`");
            let hint =
                did_you_mean(&name, all.keys()).map_or(ways.clone(), |slip| format!("{slip} If not, {ways}"));
            Error::system(format!("the secret `{name}` is not set")).hint(hint)
        })
    }

    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        let path = self.file(name)?;
        if value.is_empty() {
            return Err(Error::usage("the secret is empty").hint("type it at the prompt, or pipe it in"));
        }
        for folder in &self.folders {
            fs_err::create_dir_all(folder)?;
            fs_err::set_permissions(folder, Permissions::from_mode(0o700))?;
        }
        // A temporary file is its user's alone from the start.
        let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
        file.write_all(value.as_bytes())?;
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop).map_err(|failure| failure.error)?)
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.file(name)?;
        if !path.exists() {
            return Err(Error::usage(format!("no secret `{name}` was set here"))
                .hint("give the `--env` or `--global` that `secret set` was given"));
        }
        Ok(fs_err::remove_file(path)?)
    }

    fn file(&self, name: &str) -> Result<PathBuf> {
        let homeless = || Error::system("there is no home folder for secrets").hint("set `XDG_CONFIG_HOME`");
        Ok(self.folders.last().ok_or_else(homeless)?.join(normal(name)?))
    }
}

/// A name that suits both a file and an environment variable.
pub(crate) fn normal(name: &str) -> Result<String> {
    let name = name.to_ascii_lowercase().replace('-', "_");
    if name.is_empty() || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_') {
        // It is not shown, since it may be the secret itself, typed in the wrong place.
        return Err(Error::usage("a secret's name has only letters, digits, `_` and `-`"));
    }
    Ok(name)
}
