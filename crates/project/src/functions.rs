//! Finds a table function by its name: a class marked `@tm.udtf` in any Python file of the project, or one
//! that a script left in the store.
//!
//! Nothing is looked for until a query calls one, and only files that spell out its name are imported.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Deserialize;
use tablemill_model::text::did_you_mean;
use tablemill_model::{Error, Fact, Facts, Location, Result, Runtime, Step, TableFunction, digest};

use crate::{Config, Inspector};

const ADAPTER: &str = "tablemill._udtf.native";
const STORED: &str = "functions";

/// A function, and what the result of calling it depends on.
#[derive(Clone)]
pub struct Defined {
    pub function: TableFunction,
    pub location: Location,
    facts: Facts,
}

#[derive(Deserialize)]
struct Marked {
    /// Under each of its names.
    functions: Vec<TableFunction>,
}

pub struct Functions<'a> {
    config: &'a Config,
    inspector: &'a dyn Inspector,
    /// The files that use `tm.udtf`, each with its text as [`squashed`].
    files: OnceCell<Vec<(String, String)>>,
    stored: OnceCell<Result<Vec<Defined>>>,
}

impl<'a> Functions<'a> {
    pub fn new(config: &'a Config, inspector: &'a dyn Inspector) -> Self {
        Self { config, inspector, files: OnceCell::new(), stored: OnceCell::new() }
    }

    /// All that answer to `name`, of which there is at least one.
    pub fn named(&self, name: &str) -> Result<Vec<Defined>> {
        let last = squashed(name.rsplit('.').next().unwrap_or(name));
        let mut found = self.stored()?.to_vec();
        for (file, _) in self.files().iter().filter(|(_, text)| text.contains(&last)) {
            found.extend(self.marked_in(file)?);
        }
        found.retain(|defined| defined.function.answers_to(name));
        if found.is_empty() { Err(self.unknown(name)) } else { Ok(found) }
    }

    /// Has `step` run again whenever the function that it calls as `name` changes.
    pub(crate) fn depend_on(&self, name: &str, step: &mut Step) -> Result<()> {
        for Defined { function, facts, .. } in self.named(name)? {
            for (fact, value) in facts {
                // Two classes of one file each have a digest of their own.
                let known = step.facts.entry(fact).or_default();
                *known = digest::of_value(&(&known, value));
            }
            step.packages.extend(function.packages);
        }
        Ok(())
    }

    /// Those that scripts left in the store.
    pub fn stored(&self) -> Result<&[Defined]> {
        let read = |path: &PathBuf| {
            let (file, bytes) = (self.config.shown(path), fs_err::read(path)?);
            let function = serde_json::from_slice(&bytes).map_err(|error| {
                let error = Error::project(format!("a stored function is unreadable: {error}"));
                error.hint("delete the file, and register the function again").at(&Location::file(&file))
            })?;
            let facts = Facts::from([(Fact::Module(file.clone()), self.inspector.digest(&file)?)]);
            Ok(Defined { function, location: Location::file(file), facts })
        };
        let all = self.stored.get_or_init(|| {
            let entries = self.config.store.path.join(STORED).read_dir().into_iter().flatten().flatten();
            let paths: BTreeSet<_> = entries.map(|entry| entry.path()).collect();
            paths
                .iter()
                .filter(|path| path.extension().is_some_and(|ending| ending == "json"))
                .map(read)
                .collect()
        });
        all.as_deref().map_err(Error::clone)
    }

    fn marked_in(&self, file: &str) -> Result<Vec<Defined>> {
        let discovery = self.inspector.discover(Runtime::Python, ADAPTER, file);
        let mut defined = Vec::new();
        for found in discovery.map_err(|error| error.at(&Location::file(file)))?.found {
            let mut facts = Facts::from([(Fact::Module(file.to_owned()), found.code.clone())]);
            for module in &found.modules {
                facts.insert(Fact::Module(module.clone()), self.inspector.digest(module)?);
            }
            defined.extend(Marked::deserialize(&found.details)?.functions.into_iter().map(|function| {
                Defined {
                    function: TableFunction { packages: found.packages.clone(), ..function },
                    location: Location::line(file, found.line),
                    facts: facts.clone(),
                }
            }));
        }
        Ok(defined)
    }

    fn unknown(&self, name: &str) -> Error {
        let marked = self.files().iter().flat_map(|(file, _)| self.marked_in(file)).flatten();
        let known = marked.chain(self.stored().unwrap_or_default().to_vec());
        Error::step(format!("unknown table function `{name}`"))
            .or_hint(did_you_mean(name, known.map(|defined| defined.function.name)))
            .or_hint(Some("mark its class with `@tm.udtf`; DuckDB's own functions need no `table(…)`"))
    }

    fn files(&self) -> &[(String, String)] {
        self.files.get_or_init(|| {
            let is_foreign = |entry: &walkdir::DirEntry| {
                let (name, path) = (entry.file_name().to_string_lossy(), entry.path());
                let marks = ["pyvenv.cfg", "conda-meta", "tablemill.toml"];
                name.starts_with('.')
                    || entry.file_type().is_dir()
                        && (["node_modules", "site-packages", "__pycache__"].contains(&&*name)
                            || path == self.config.store.path
                            || marks.iter().any(|mark| path.join(mark).exists()))
            };
            let walk = walkdir::WalkDir::new(&self.config.root).follow_links(true).sort_by_file_name();
            let entries = walk.into_iter().filter_entry(|entry| entry.depth() == 0 || !is_foreign(entry));
            let code = entries
                .flatten()
                .filter(|entry| entry.path().extension().is_some_and(|ending| ending == "py"));
            let marking = |entry: walkdir::DirEntry| {
                let text = String::from_utf8_lossy(&std::fs::read(entry.path()).ok()?).into_owned();
                uses_marker(&text).then(|| (self.config.shown(entry.path()), squashed(&text)))
            };
            code.filter_map(marking).collect()
        })
    }
}

/// The file in which the store keeps `function`, and no other.
pub fn stored_path(config: &Config, function: &TableFunction) -> PathBuf {
    let readable = function.name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let identity = digest::of_bytes(function.signature().to_ascii_lowercase());
    config.store.path.join(STORED).join(format!("{readable:.64}-{identity:.12}.json"))
}

/// So that `split_words` is found in `class SplitWords`.
fn squashed(text: &str) -> String {
    text.to_lowercase().replace('_', "")
}

/// Whether Python code uses Tablemill's `udtf`. A script that uses another library's must not be imported.
fn uses_marker(code: &str) -> bool {
    let matches = |pattern: &str| regex_lite::Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(code));
    if !code.contains("udtf") {
        return false;
    }
    let aliases =
        code.split("import tablemill as ").skip(1).filter_map(|rest| rest.split_whitespace().next());
    let mut names = aliases.chain(["tablemill"]);
    names.any(|name| matches(&format!(r"(?m)^[^#\n]*\b{}\.udtf\b", regex_lite::escape(name))))
        || matches(r"(?m)^from tablemill import (\([^)]*|[^\n]*)\budtf\b")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_decorator_makes_a_file_one_to_import() {
        assert!(uses_marker("import tablemill as t\n@t.udtf\nclass A: ..."));
        assert!(uses_marker("from tablemill import (\n  transform,\n  udtf,\n)"));
        assert!(!uses_marker("import tablemill as tm\nfrom other import udtf\nsession.udtf.register(A)"));
        assert!(!uses_marker("import tablemill as tm\n# like tm.udtf"));
    }
}
