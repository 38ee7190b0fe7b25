//! Changes to a project's files. Nothing outside the project is read or written, through links either.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde_json::Value;
use tablemill_engine::replace_file;
use tablemill_model::{Error, Result, locked};
use tablemill_project::config::FILE;
use tablemill_project::{Config, Overrides};
use toml_edit::{DocumentMut, Item, Table, TableLike};

/// Two changes to the settings at once would lose one.
static EDITING: Mutex<()> = Mutex::new(());

/// Where `relative` leads once links are followed. It need not exist.
fn inside(config: &Config, relative: &str) -> Result<PathBuf> {
    let outside = || {
        Error::usage(format!("`{}` is not a path inside the project", relative.escape_debug()))
            .hint("write it like `tables/sales/daily.sql`, with no `..`, no hidden folder and no link that leads out")
    };
    if relative
        .split('/')
        .any(|name| name.is_empty() || name.starts_with('.') || name.contains(char::is_control))
    {
        return Err(outside());
    }
    let (root, store) = (fs_err::canonicalize(&config.root)?, fs_err::canonicalize(&config.store.path)?);
    let mut path = root.clone();
    for name in relative.split('/') {
        path.push(name);
        if path.is_symlink() {
            path = path.canonicalize().map_err(|_| outside())?;
        }
    }
    let is_hidden = |below: &Path| below.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    match path.strip_prefix(&root) {
        Ok(below) if !is_hidden(below) && !path.starts_with(store) => Ok(path),
        _ => Err(outside()),
    }
}

fn code_file(config: &Config, relative: &str) -> Result<PathBuf> {
    let path = inside(config, relative)?;
    match path
        .extension()
        .is_some_and(|ending| ["sql", "py", "r"].iter().any(|code| ending.eq_ignore_ascii_case(code)))
    {
        true => Ok(path),
        false => Err(Error::usage(format!("`{relative}` is not a `.sql`, `.py` or `.R` file"))),
    }
}

pub fn read_code(config: &Config, relative: &str) -> Result<String> {
    let path = code_file(config, relative)?;
    if !path.is_file() {
        return Err(Error::usage(format!("there is no file `{relative}`")));
    }
    Ok(fs_err::read_to_string(path)?)
}

pub fn write_code(config: &Config, relative: &str, code: &str) -> Result<()> {
    write(&code_file(config, relative)?, code)
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs_err::create_dir_all(path.with_file_name(""))?;
    // So that a new file has the permissions that an editor would give it.
    fs_err::OpenOptions::new().create(true).append(true).open(path)?;
    replace_file(path, text.as_bytes())
}

/// Changes the settings, and keeps the file's comments. They are written only if they are valid, and `verify` agrees.
fn change_settings<T>(
    config: &Config,
    overrides: &Overrides,
    change: impl FnOnce(&mut DocumentMut) -> Result<()>,
    verify: impl FnOnce(Config) -> Result<T>,
) -> Result<T> {
    let (_editing, path) = (locked(&EDITING), inside(config, FILE)?);
    let old = if path.exists() { fs_err::read_to_string(&path)? } else { String::new() };
    let (mark, old) = old.split_at(if old.starts_with('\u{feff}') { 3 } else { 0 });
    let mut document: DocumentMut = old
        .replace("\r\n", "\n")
        .parse()
        .map_err(|_| Error::project(format!("`{FILE}` is not valid TOML")))?;
    change(&mut document)?;
    let text = document.to_string();
    let verified = Config::parse(config.root.clone(), text.clone(), overrides)
        .and_then(verify)
        .map_err(|error| error.context("nothing was changed"))?;
    write(&path, &format!("{mark}{}", if old.contains("\r\n") { text.replace('\n', "\r\n") } else { text }))?;
    Ok(verified)
}

/// The table `key` of `parent`, which is added if it is missing.
fn table_in<'a>(parent: &'a mut dyn TableLike, key: &str) -> Result<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut headless = Table::new();
        headless.set_implicit(true);
        parent.insert(key, headless.into());
    }
    let table = parent.get_mut(key).and_then(Item::as_table_like_mut);
    table.ok_or_else(|| Error::project(format!("`{key}` in `{FILE}` is not a table")))
}

/// Sets `[section.name]` for each entry.
pub fn configure(config: &Config, overrides: &Overrides, entries: &[(&str, String, Value)]) -> Result<()> {
    let change = |document: &mut DocumentMut| {
        for (section, name, settings) in entries {
            let section = table_in(document.as_table_mut(), section)?;
            let mut table = toml(settings)?.as_inline_table().cloned().unwrap_or_default().into_table();
            if let Some(Item::Table(old)) = section.get(name) {
                *table.decor_mut() = old.decor().clone();
                table.set_position(old.position());
            }
            section.insert(name, table.into());
        }
        Ok(())
    };
    change_settings(config, overrides, change, |_| Ok(()))
}

/// Sets one text in `[section.name]`, and leaves the rest of that table as it is.
pub fn set<T>(
    config: &Config,
    overrides: &Overrides,
    [section, name, key]: [&str; 3],
    text: &str,
    verify: impl FnOnce(Config) -> Result<T>,
) -> Result<T> {
    let change = |document: &mut DocumentMut| {
        // A new section goes last, and so below the comments that end the file.
        let ending = document.trailing().as_str().unwrap_or_default().trim_end().to_owned();
        let is_last = !document.contains_key(section) && !ending.is_empty();
        let table = table_in(table_in(document.as_table_mut(), section)?, name)?;
        match table.get_mut(key).and_then(Item::as_value_mut) {
            Some(value) => *value.decor_mut() = std::mem::replace(value, text.into()).decor().clone(),
            None => drop(table.insert(key, text.into())),
        }
        if is_last && let Some(table) = document[section][name].as_table_mut() {
            table.decor_mut().set_prefix(format!("{ending}\n\n"));
            document.set_trailing("");
        }
        Ok(())
    };
    change_settings(config, overrides, change, verify)
}

fn toml(value: &Value) -> Result<toml_edit::Value> {
    Ok(match value {
        Value::String(text) => text.into(),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.to_string().into(), Into::into),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| Ok((key, toml(value)?))).collect::<Result<_>>()?
        }
        Value::Null | Value::Array(_) => return Err(Error::usage("a setting cannot be null or a list")),
    })
}
