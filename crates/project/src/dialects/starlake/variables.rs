//! Variables, from the environment, the clock, env files and `--options`, and the text that they go into.

use std::path::PathBuf;

use serde_json::Value;
use tablemill_model::recipe::var_value;
use tablemill_model::{Error, Fact, Result, Vars};

use super::settings::Yaml;
use super::{METADATA, YAML};
use crate::template::{Rendered, Style, Templates};
use crate::{Config, text_file};

const ROOT_MARK: &str = "/\u{e000}";

const CLOCK: [(&str, &str); 11] = [
    ("sl_date", "%Y%m%d"),
    ("sl_datetime", "%Y%m%d%H%M%S"),
    ("sl_year", "%Y"),
    ("sl_month", "%m"),
    ("sl_day", "%d"),
    ("sl_hour", "%H"),
    ("sl_minute", "%M"),
    ("sl_second", "%S"),
    ("sl_milli", "%3f"),
    ("sl_epoch_second", "%s"),
    ("sl_epoch_milli", "%s%3f"),
];

pub(super) struct Variables {
    root: PathBuf,
    values: Vars,
    templates: Templates,
}

impl Variables {
    /// Also gives the errors of macro files that cannot be used.
    pub fn load(config: &Config) -> Result<(Self, Vec<Error>)> {
        let root = config.root.to_string_lossy();
        let paths =
            [("SL_METADATA", METADATA), ("SL_DATASETS", "datasets"), ("SL_INCOMING", "datasets/incoming")];
        let mut values: Vars = paths
            .into_iter()
            .map(|(name, folder)| (name.to_owned(), format!("{root}/{folder}").into()))
            .collect();
        values.extend(
            std::env::vars_os().filter_map(|(name, value)| {
                Some((name.into_string().ok()?, value.into_string().ok()?.into()))
            }),
        );
        values.insert("SL_ROOT".to_owned(), root.into());
        let now = jiff::Timestamp::now();
        values.extend(CLOCK.map(|(name, format)| (name.to_owned(), now.strftime(format).to_string().into())));

        let mut values = Self::overlaid(config, values, "env")?;
        let chosen = config
            .env
            .clone()
            .filter(|name| super::has_environment(&config.root, name))
            .or_else(|| std::env::var("SL_ENV").ok());
        if let Some(name) = chosen
            .or_else(|| values.get("SL_ENV")?.as_str().map(str::to_owned))
            .filter(|name| !name.is_empty())
        {
            if !super::has_environment(&config.root, &name) {
                return Err(Error::project(format!(
                    "`SL_ENV` is `{name}`, and there is no `{METADATA}/env.{name}{YAML}`"
                ))
                .hint("add that file, or unset `SL_ENV`"));
            }
            values.insert("SL_ENV".to_owned(), name.clone().into());
            values = Self::overlaid(config, values, &format!("env.{name}"))?;
        }
        values.extend(config.vars.clone());
        let folders = [format!("{METADATA}/expectations"), format!("{METADATA}/macros")];
        let (templates, errors) = Templates::with_macros(
            config,
            &folders.each_ref().map(String::as_str),
            values.clone(),
            Style::Textual,
        )?;
        Ok((Self { root: config.root.clone(), values, templates }, errors))
    }

    /// `values` with an env file laid over them. Its own values may refer to those.
    fn overlaid(config: &Config, mut values: Vars, name: &str) -> Result<Vars> {
        let templates = Templates::new(config.root.clone(), values.clone(), Style::Textual);
        let lower = Self { root: config.root.clone(), values: values.clone(), templates };
        let file = lower.yaml(&format!("{METADATA}/{name}{YAML}"), "env")?;
        values.extend(file.values.keys().map(|key| (key.clone(), file.text(key).unwrap_or_default().into())));
        Ok(values)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name)?.as_str()
    }

    /// Jinja first, then `${name}`.
    pub fn render(&self, file: &str, source: &str) -> Result<Rendered> {
        let mut rendered = self.templates.render(file, source)?;
        let mut pieces = rendered.text.split("${");
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_once('}').and_then(|(name, rest)| Some((name, self.values.get(name)?, rest))) {
                Some((name, value, rest)) => {
                    rendered.facts.insert(Fact::Var(name.to_owned()), var_value(&self.values, name));
                    text.extend([&value.as_str().map_or_else(|| value.to_string(), str::to_owned), rest]);
                }
                None => text.extend(["${", piece]),
            }
            if text.len() > crate::template::MOST_BYTES {
                let error = Error::project("its variables make the text larger than 16 MiB");
                return Err(error.at(&tablemill_model::Location::file(file)));
            }
        }
        // Moving the project changes these, and is no reason to append again.
        let is_place =
            |name: &str| self.get(name).is_some_and(|value| value.starts_with(&*self.root.to_string_lossy()));
        rendered.facts.retain(|fact, _| !matches!(fact, Fact::Var(name) if is_place(name)));
        Ok(Rendered { text, ..rendered })
    }

    /// The settings under `root` in a file; none if there is no such file.
    pub fn yaml(&self, file: &str, root: &str) -> Result<Yaml> {
        if !self.root.join(file).is_file() {
            return Ok(Yaml { file: file.to_owned(), ..Yaml::default() });
        }
        let rendered = self.render(file, &text_file::read(&self.root, file)?)?;
        // The project's path may hold quotes or `#`, which are not meant as YAML.
        let path = self.root.to_string_lossy();
        let is_plain = path.chars().all(|letter| letter.is_alphanumeric() || "/_-.".contains(letter));
        let text = if is_plain { rendered.text } else { rendered.text.replace(&*path, ROOT_MARK) };
        let mut yaml = Yaml::parse(&text, file, root)?;
        yaml.values.values_mut().for_each(|value| restore_root(value, &path));
        Ok(Yaml { facts: rendered.facts, ..yaml })
    }
}

fn restore_root(value: &mut Value, path: &str) {
    match value {
        Value::String(text) => *text = text.replace(ROOT_MARK, path),
        Value::Array(items) => items.iter_mut().for_each(|item| restore_root(item, path)),
        Value::Object(entries) => entries.values_mut().for_each(|entry| restore_root(entry, path)),
        _ => {}
    }
}
