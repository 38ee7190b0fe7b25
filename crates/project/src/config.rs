//! `tablemill.toml`, with an environment and `--var` laid over it.

mod root;
mod sections;

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use tablemill_connect::{Connection, Connections, is_reference};
use tablemill_model::options::Settings;
use tablemill_model::text::nearest_or_all;
use tablemill_model::{Error, Location, Result, Vars};

use crate::text_file;
use root::{canonical, root_above};
pub use sections::{SparkConfig, StoreConfig};

pub const FILE: &str = "tablemill.toml";

const SECTIONS: [&str; 9] =
    ["vars", "sources", "connections", "collections", "store", "run", "spark", "aliases", "workbook"];

/// What a command says beside the file.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub env: Option<String>,
    /// From the command line. Each is read as the type of the variable that it replaces.
    pub var_texts: Vec<(String, String)>,
    pub vars: Vars,
    pub only_files: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// Absolute.
    pub root: PathBuf,
    pub vars: Vars,
    pub store: StoreConfig,
    pub connections: Connections,
    /// How many steps may run at once.
    pub jobs: Option<usize>,
    /// How many bytes steps may use together.
    pub memory: Option<u64>,
    pub spark: SparkConfig,
    /// If not empty, the only files that loads may read.
    pub only_files: Vec<PathBuf>,
    pub env: Option<String>,
    /// The name of each collection's connection.
    collections: Vec<(String, String)>,
    text: String,
    sections: Map<String, Value>,
}

impl Config {
    /// Reads the project that holds `folder`.
    pub fn load(folder: &Path, overrides: &Overrides) -> Result<Self> {
        let start = canonical(folder)?;
        let root = root_above(&start).ok_or_else(|| {
            Error::usage(format!("no `{FILE}` in `{}` or above it", start.display()))
                .hint("start a project with `tablemill init`, or pick one with `-C DIR`")
        })?;
        Self::read(root, overrides)
    }

    /// For a script, which needs no project: outside one, `folder` serves as an empty one.
    pub fn load_or_empty(folder: &Path, overrides: &Overrides) -> Result<Self> {
        let start = canonical(folder)?;
        match root_above(&start) {
            Some(root) => Self::read(root, overrides),
            None => Self::parse(start, String::new(), &Overrides::default()),
        }
    }

    fn read(root: PathBuf, overrides: &Overrides) -> Result<Self> {
        let text = if root.join(FILE).exists() { text_file::read(&root, FILE)? } else { String::new() };
        Self::parse(root, text, overrides)
    }

    /// The settings of the project at `root`, were `text` in its file.
    pub fn parse(root: PathBuf, text: String, overrides: &Overrides) -> Result<Self> {
        let mut sections = text_file::parse_toml(&text, FILE)?;
        let environments = sections.shift_remove("env").unwrap_or_else(|| Map::new().into());
        let env = overrides.env.clone();
        let names_store = env.as_ref().is_some_and(|env| environments[env]["store"].get("path").is_some());
        let mut config = Self { root, text, sections, env, ..Self::default() };
        config.check_sections(&config.sections, &[])?;
        config.lay_environment(&environments)?;
        config.vars = config.section("vars").clone();
        config.vars.extend(overrides.vars.clone());
        for (name, text) in &overrides.var_texts {
            let value = typed_like(config.vars.get(name), name, text)?;
            config.vars.insert(name.clone(), value);
        }
        let locate = |path: &[&str]| config.locate(&[&["connections"], path].concat());
        config.connections =
            Connections::read(config.section("connections"), &config.root, config.env.as_deref(), &locate)?;
        config.read_collections()?;
        config.store = config.read_store(names_store)?;
        config.spark = config.read_spark()?;
        config.only_files.clone_from(&overrides.only_files);
        (config.jobs, config.memory) = config.read_run()?;
        Ok(config)
    }

    /// A top-level table; empty if the file lacks it.
    pub fn section(&self, name: &str) -> &Map<String, Value> {
        static EMPTY: std::sync::LazyLock<Map<String, Value>> = std::sync::LazyLock::new(Map::new);
        self.sections.get(name).and_then(Value::as_object).unwrap_or(&EMPTY)
    }

    pub fn locate(&self, path: &[&str]) -> Location {
        text_file::locate(&self.text, FILE, path)
    }

    /// A path as written in the file: relative to the project, or to the home folder after `~/`.
    pub fn path(&self, written: &str) -> PathBuf {
        match (written.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => self.root.join(written),
        }
    }

    /// A path as messages show it.
    pub fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().into_owned()
    }

    fn check_sections(&self, sections: &Map<String, Value>, within: &[&str]) -> Result<()> {
        for (name, value) in sections {
            let error = match name.as_str() {
                name if !SECTIONS.contains(&name) => Error::project(format!("unknown section `{name}`"))
                    .hint(nearest_or_all(name, SECTIONS.iter().chain(&["env"]))),
                _ if value.is_object() => continue,
                _ => Error::project(format!("`{name}` must be a table"))
                    .hint(format!("start it with a line `[{name}]`")),
            };
            return Err(error.at(&self.locate(&[within, &[name]].concat())));
        }
        Ok(())
    }

    fn lay_environment(&mut self, environments: &Value) -> Result<()> {
        let malformed =
            || Error::project("`env` must hold tables").hint("write `[env.prod]`").at(&self.locate(&["env"]));
        let environments = environments.as_object().ok_or_else(malformed)?;
        for (name, overlay) in environments {
            self.check_sections(overlay.as_object().ok_or_else(malformed)?, &["env", name])?;
        }
        let Some(name) = &self.env else { return Ok(()) };
        if !environments.contains_key(name) && crate::dialects::has_environment(&self.root, name) {
            return Ok(());
        }
        let overlay = environments.get(name).and_then(Value::as_object).ok_or_else(|| {
            Error::usage(format!("unknown environment `{name}`")).hint(match environments.is_empty() {
                true => format!("define it as `[env.{name}]` in `{FILE}`"),
                false => nearest_or_all(name, environments.keys()),
            })
        })?;
        lay_over(&mut self.sections, overlay);
        Ok(())
    }

    /// Where the functions of a collection read or write, if they leave that to it.
    pub fn collection_connection(&self, collection: &str) -> Result<Option<&Connection>> {
        let found = self.collections.iter().find(|(name, _)| name.eq_ignore_ascii_case(collection));
        found.map(|(_, connection)| self.connections.get(connection)).transpose()
    }

    /// A `connection` that names a YAML file defines one, which is called after the collection.
    fn read_collections(&mut self) -> Result<()> {
        for (name, entry) in self.section("collections").clone() {
            let locate = |key: &str| self.locate(&["collections", &name, key]);
            let (origin, entry) = (locate("connection"), entry.as_object().cloned().unwrap_or_default());
            let lacking =
                || Error::project(format!("the collection `{name}` needs a `connection`")).at(&origin);
            let connection =
                Settings::new(&entry, &["connection"], &locate)?.get::<String>("connection", "\"lake\"")?;
            let mut connection = connection.ok_or_else(lacking)?;
            if connection.ends_with(".yaml") || connection.ends_with(".yml") {
                if self.connections.get(&name).is_ok() {
                    let error = Error::project(format!("two connections are called `{name}`"));
                    return Err(error.hint("one from a file has the name of its collection").at(&origin));
                }
                let settings = crate::dialects::read_connection(&self.path(&connection), &connection)?;
                let file = Location::file(std::mem::replace(&mut connection, name.clone()));
                self.connections
                    .add(&name, &settings, &self.root, &|_| file.clone())
                    .map_err(|error| error.at(&file))?;
            }
            self.connections.get(&connection).map_err(|error| error.at(&origin))?;
            self.collections.push((name, connection));
        }
        Ok(())
    }

    /// The table that `[aliases]` gives for a path or a resource identifier, or else the table of that name.
    pub fn aliased(&self, name: &str) -> tablemill_model::TableName {
        tablemill_model::TableName::new(
            self.section("aliases").get(name).and_then(Value::as_str).unwrap_or(name),
        )
    }
}

/// Tables merge key by key; anything else, a reference to a secret included, is replaced.
fn lay_over(base: &mut Map<String, Value>, overlay: &Map<String, Value>) {
    for (key, value) in overlay {
        match (base.get_mut(key), value) {
            (Some(Value::Object(base)), Value::Object(overlay)) if !is_reference(value) => {
                lay_over(base, overlay)
            }
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

fn typed_like(default: Option<&Value>, name: &str, text: &str) -> Result<Value> {
    let Some(default) = default.filter(|default| !default.is_string()) else { return Ok(text.into()) };
    let parsed = text_file::parse_toml(&format!("value = {text}"), FILE)
        .ok()
        .and_then(|mut table| table.shift_remove("value"));
    parsed.filter(|value| std::mem::discriminant(value) == std::mem::discriminant(default)).ok_or_else(|| {
        Error::usage(format!("`--var {name}={text}` is not of the variable's type"))
            .hint(format!("write it like `{default}`"))
    })
}
