//! Step options, the same in every language, read from one JSON object.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::external::Target;
use crate::text::nearest_or_all;
use crate::trigger::Trigger;
use crate::{At, Check, Error, Form, Input, Location, Output, Result, Step, Strategy, TableName, Write};

const KEYS: [&str; 18] = [
    "inputs",
    "outputs",
    "checks",
    "warn",
    "write",
    "key",
    "timestamp",
    "partition",
    "add_columns",
    "close_missing",
    "validity",
    "engine",
    "always",
    "depends",
    "trigger",
    "timeout",
    "retries",
    "deliver",
];

/// A table of settings, which knows where each key was written.
pub struct Settings<'a> {
    values: &'a Map<String, Value>,
    locate: &'a dyn Fn(&str) -> Location,
}

impl<'a> Settings<'a> {
    /// Fails on a key that is not among `known`.
    pub fn new(
        values: &'a Map<String, Value>,
        known: &[&str],
        locate: &'a dyn Fn(&str) -> Location,
    ) -> Result<Self> {
        match values.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(Error::project(format!("unknown option `{key}`"))
                .hint(nearest_or_all(key, known))
                .at(&locate(key))),
            None => Ok(Self { values, locate }),
        }
    }

    pub fn location(&self, key: &str) -> Location {
        (self.locate)(key)
    }

    fn raw(&self, key: &str) -> Option<&'a Value> {
        self.values.get(key).filter(|value| !value.is_null())
    }

    pub fn invalid(&self, key: &str, example: &str) -> Error {
        Error::project(format!("invalid value for `{key}`: {}", self.values.get(key).unwrap_or(&Value::Null)))
            .hint(format!("write it like `{key} = {example}`"))
            .at(&self.location(key))
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str, example: &str) -> Result<Option<T>> {
        self.raw(key).map(|value| T::deserialize(value).map_err(|_| self.invalid(key, example))).transpose()
    }

    /// A list of texts; one text alone is a list of one.
    pub fn list(&self, key: &str, example: &str) -> Result<Vec<String>> {
        self.raw(key).map_or(Ok(Vec::new()), |value| texts(value).ok_or_else(|| self.invalid(key, example)))
    }

    /// One of `choices`.
    pub fn choice<T: DeserializeOwned>(&self, key: &str, choices: &[&str]) -> Result<Option<T>> {
        let typed = self.raw(key).and_then(Value::as_str).unwrap_or_default();
        self.get(key, "").map_err(|error| error.hint(nearest_or_all(typed, choices)))
    }

    /// Seconds, or a text such as `"90s"`, `"5m"`, `"2h"` or `"7d"`.
    pub fn duration(&self, key: &str) -> Result<Option<Duration>> {
        let Some(value) = self.raw(key) else { return Ok(None) };
        let duration = parse_duration(&value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        duration.filter(|span| !span.is_zero()).map(Some).ok_or_else(|| self.invalid(key, "\"5m\""))
    }

    /// The value of `key` for each output. A list is for all of them; a table of lists, for those it names.
    fn by_output(&self, key: &str, outputs: &[Output]) -> Result<Vec<(usize, &'a Value)>> {
        let Some(value) = self.raw(key) else { return Ok(Vec::new()) };
        // A table that has a `connection` is one target.
        let named = value
            .as_object()
            .filter(|table| key != "deliver" || !table.get("connection").is_some_and(Value::is_string));
        let Some(named) = named else {
            return Ok((0..outputs.len()).map(|position| (position, value)).collect());
        };
        let mut lists = Vec::new();
        for (name, list) in named {
            let is_named = |position: &usize| {
                let table = &outputs[*position].table;
                *table == TableName::new(name) || table.table().eq_ignore_ascii_case(name)
            };
            if !(0..outputs.len()).any(|position| is_named(&position)) {
                return Err(Error::project(format!("`{key}` names `{name}`, which is not an output"))
                    .hint(nearest_or_all(name, outputs.iter().map(|output| &output.table)))
                    .at(&self.location(key)));
            }
            lists.extend((0..outputs.len()).filter(is_named).map(|position| (position, list)));
        }
        Ok(lists)
    }

    /// Reads `checks` and `warn`.
    pub fn add_checks(&self, outputs: &mut [Output]) -> Result<()> {
        for (key, warns) in [("checks", false), ("warn", true)] {
            let location = self.location(key);
            for (position, list) in self.by_output(key, outputs)? {
                for text in texts(list).ok_or_else(|| self.invalid(key, "[\"unique(id)\"]"))? {
                    let check = Check::parse(&text, warns, &location).map_err(|error| error.at(&location))?;
                    outputs[position].checks.push(check);
                }
            }
        }
        Ok(())
    }

    /// Reads `deliver`.
    pub fn add_targets(&self, outputs: &mut [Output]) -> Result<()> {
        for (position, list) in self.by_output("deliver", outputs)? {
            for entry in list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice) {
                outputs[position].deliver.push(Target::read(entry, &self.location("deliver"))?);
            }
        }
        Ok(())
    }
}

fn texts(value: &Value) -> Option<Vec<String>> {
    match value {
        Value::String(one) => Some(vec![one.clone()]),
        list => serde_json::from_value(list.clone()).ok(),
    }
}

pub fn parse_duration(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let seconds = match unit {
        "ms" => 0.001,
        "" | "s" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        "d" => 86400.0,
        _ => return None,
    };
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * seconds).ok()
}

/// An entry of `inputs`.
#[derive(Clone, Debug)]
pub struct NamedInput {
    pub alias: String,
    pub table: TableName,
    pub at: At,
    /// The `as` of `{ table = "a.b", as = "arrow" }`.
    pub form: Option<String>,
}

impl NamedInput {
    pub fn taken_as(self, form: Form, location: Location) -> Input {
        Input { alias: Some(self.alias), table: self.table, at: self.at, form, location }
    }
}

/// The options of one step.
pub struct StepOptions<'a>(Settings<'a>);

impl<'a> std::ops::Deref for StepOptions<'a> {
    type Target = Settings<'a>;

    fn deref(&self) -> &Settings<'a> {
        &self.0
    }
}

impl<'a> StepOptions<'a> {
    pub fn new(values: &'a Map<String, Value>, locate: &'a dyn Fn(&str) -> Location) -> Result<Self> {
        Settings::new(values, &KEYS, locate).map(Self)
    }

    /// Fails if `key`, which the step's language has no use for, is given.
    pub fn refuse(&self, key: &str, why: &str) -> Result<()> {
        match self.raw(key) {
            Some(_) => {
                Err(Error::project(format!("`{key}` cannot be used here: {why}")).at(&self.location(key)))
            }
            None => Ok(()),
        }
    }

    pub fn inputs(&self) -> Result<Vec<NamedInput>> {
        #[derive(serde::Deserialize)]
        #[serde(untagged, deny_unknown_fields)]
        enum Entry {
            Table(String),
            Typed { table: String, r#as: Option<String> },
        }
        let entries: Option<indexmap::IndexMap<String, Entry>> =
            self.get("inputs", "{ orders = \"raw.orders\" }")?;
        let named = entries.into_iter().flatten().map(|(alias, entry)| {
            let (reference, form) = match entry {
                Entry::Table(table) => (table, None),
                Entry::Typed { table, r#as } => (table, r#as),
            };
            let (table, at) = At::split(&reference).map_err(|error| error.at(&self.location("inputs")))?;
            Ok(NamedInput { alias, table, at, form })
        });
        named.collect()
    }

    /// Applies every option but `inputs`, `depends` and `engine`, which need the front end's knowledge.
    pub fn apply(&self, step: &mut Step) -> Result<()> {
        let names = self.list("outputs", "[\"valid\", \"rejected\"]")?;
        if !names.is_empty() {
            let collection = step.name().collection().map(str::to_owned);
            let qualified = |name: &String| match &collection {
                Some(collection) if !name.contains(['.', '/']) => TableName::within(collection, name),
                _ => TableName::new(name),
            };
            step.outputs = names.iter().map(qualified).map(Output::new).collect();
        }
        let write = self.write()?;
        if let Some(input) = step.inputs.iter().find(|input| input.at == At::New && write.close_missing) {
            let message = format!(
                "`close_missing` would close every key that is not among the new rows of `{}`",
                input.table
            );
            return Err(Error::project(message)
                .hint("read the table without `@NEW`, or remove `close_missing`")
                .at(&self.location("close_missing")));
        }
        step.outputs.iter_mut().for_each(|output| output.write = write.clone());
        self.add_checks(&mut step.outputs)?;
        self.add_targets(&mut step.outputs)?;
        if let Some(always) = self.get::<bool>("always", "true")? {
            step.always = always.then(|| "it sets `always`".to_owned());
        }
        step.trigger = Trigger::read(self)?;
        step.timeout = self.duration("timeout")?;
        step.retries = self.get("retries", "2")?.unwrap_or_default();
        Ok(())
    }

    fn write(&self) -> Result<Write> {
        let write = Write {
            strategy: self.choice("write", &Strategy::NAMES)?.unwrap_or_default(),
            key: self.list("key", "[\"id\"]")?,
            timestamp: self.get("timestamp", "\"updated_at\"")?,
            partition: self.list("partition", "[\"day\"]")?,
            add_columns: self.get("add_columns", "true")?.unwrap_or_default(),
            close_missing: self.get("close_missing", "true")?.unwrap_or_default(),
            validity: self.get("validity", "[\"valid_from\", \"valid_to\"]")?,
            ..Write::default()
        };
        write.mistake().map_or(Ok(()), |mistake| Err(Error::project(mistake).at(&self.location("write"))))?;
        Ok(write)
    }
}
