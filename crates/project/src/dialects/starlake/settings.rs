//! A YAML mapping, with the file that it came from.

use serde_json::{Map, Value};
use tablemill_model::{Error, Facts, Location, Result};

#[derive(Clone, Debug, Default)]
pub(super) struct Yaml {
    pub values: Map<String, Value>,
    pub file: String,
    /// The variables that went into it.
    pub facts: Facts,
}

impl Yaml {
    /// The mapping under the file's root key. Older projects leave that key out.
    pub fn parse(text: &str, file: &str, root: &str) -> Result<Self> {
        let failed = |error: serde_norway::Error| {
            let location =
                Location { file: file.to_owned(), line: error.location().map(|place| place.line()) };
            let line = location.line.and_then(|line| text.lines().nth(line.saturating_sub(1)));
            let has_tab = line.is_some_and(|line| line.trim_start_matches(' ').starts_with('\t'));
            Error::project(format!(
                "invalid YAML: {}",
                error.to_string().split(" at line ").next().unwrap_or_default()
            ))
            .or_hint(has_tab.then_some("indent with spaces, not tabs"))
            .or_hint(crate::text_file::hidden_cause(text, location.line))
            .at(&location)
        };
        crate::yaml_limits::check(text, file)?;
        let mut document: serde_norway::Value = serde_norway::from_str(text).map_err(failed)?;
        document.apply_merge().map_err(failed)?;
        let mut values = match serde_json::to_value(document) {
            Ok(Value::Object(values)) => values,
            Ok(Value::Null) => Map::new(),
            _ => {
                return Err(Error::project(format!("expected `{root}:` with settings under it"))
                    .at(&Location::file(file)));
            }
        };
        values.shift_remove("version");
        match values.get(root) {
            Some(Value::Object(inner)) => values = inner.clone(),
            Some(Value::Null) => values.clear(),
            _ => {}
        }
        Ok(Self { values, file: file.to_owned(), facts: Facts::new() })
    }

    fn with(&self, values: &Map<String, Value>) -> Self {
        Self { values: values.clone(), file: self.file.clone(), facts: self.facts.clone() }
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.values.get(key).filter(|value| !value.is_null())
    }

    /// The keys that say anything.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let is_set = |value: &Value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty());
        self.values.iter().filter(move |(_, value)| is_set(value)).map(|(key, _)| key.as_str())
    }

    /// A plain value as text; `None` if it is absent or empty.
    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key).map(plain).filter(|text| !text.is_empty())
    }

    pub fn upper(&self, key: &str) -> Option<String> {
        self.text(key).map(|text| text.to_ascii_uppercase())
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.text(key).map(|text| text.eq_ignore_ascii_case("true"))
    }

    fn list(&self, key: &str) -> &[Value] {
        self.get(key).map_or(&[], |value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
    }

    pub fn texts(&self, key: &str) -> Vec<String> {
        self.list(key).iter().map(plain).collect()
    }

    pub fn part(&self, key: &str) -> Yaml {
        self.with(self.get(key).and_then(Value::as_object).unwrap_or(&Map::new()))
    }

    pub fn parts(&self, key: &str) -> Vec<Yaml> {
        self.list(key).iter().filter_map(Value::as_object).map(|values| self.with(values)).collect()
    }

    /// These settings over `defaults`: `merged` mappings key by key, `joined` lists end to end.
    pub fn over(mut self, defaults: &Yaml, merged: &[&str], joined: &[&str]) -> Yaml {
        for (key, default) in &defaults.values {
            let value = match self.get(key) {
                None => default.clone(),
                Some(_) if merged.contains(&&**key) => {
                    self.part(key).over(&defaults.part(key), merged, &[]).values.into()
                }
                Some(_) if joined.contains(&&**key) => [defaults.list(key), self.list(key)].concat().into(),
                Some(_) => continue,
            };
            self.values.insert(key.clone(), value);
        }
        self.facts.extend(defaults.facts.clone());
        self
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::project(message).at(&Location::file(&self.file))
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
