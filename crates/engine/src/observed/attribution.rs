//! Decides whether a file that was opened while a step ran, and is not in its journal, was opened by that step.
//!
//! When nothing else explains it, it was: a needless rerun is better than a stale table.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use tablemill_model::{Body, Fact, Step};

use super::journal::Use;
use super::scope::{is_of_machine, is_secret};
use super::tracker::Evidence;
use crate::context::Context;

/// The packages whose reads are all in the journal.
const JOURNALED: [&str; 8] =
    ["tablemill", "pandas", "numpy", "polars", "pyarrow", "duckdb", "R:base", "R:arrow"];

/// The code that a worker ran.
pub(crate) struct Reader<'a> {
    /// The project's files that hold it.
    pub files: Vec<&'a str>,
    pub packages: Vec<&'a str>,
    /// Gives the steps that ran at the same time.
    pub neighbours: &'a dyn Fn() -> Vec<&'a Step>,
}

impl<'a> Reader<'a> {
    pub fn of_step(step: &'a Step, neighbours: &'a dyn Fn() -> Vec<&'a Step>) -> Self {
        Self {
            files: code_files(step),
            packages: step.packages.iter().map(String::as_str).collect(),
            neighbours,
        }
    }

    /// The environment variables that Python code reads by a name that it spells out.
    pub fn variables_named(&self, context: &Context) -> Vec<Fact> {
        let code = text_of(context, &self.files);
        let mut facts = Vec::new();
        for opening in ["environ[", "environ.get(", "getenv("] {
            for rest in code.split(opening).skip(1) {
                let quoted = rest.trim_start().strip_prefix(['"', '\'']);
                if let Some((name, _)) = quoted.and_then(|quoted| quoted.split_once(['"', '\'']))
                    && !is_of_machine(name)
                    && !is_secret(name)
                {
                    facts.push(Fact::Env(name.to_owned()));
                }
            }
        }
        facts
    }
}

pub(super) struct Attribution<'a, 'r> {
    context: &'a Context<'a>,
    evidence: &'a Evidence,
    reader: &'a Reader<'r>,
    has_children: bool,
    code: OnceCell<String>,
    neighbours: OnceCell<Neighbours>,
}

/// What the engine and the other steps are known to read.
#[derive(Default)]
struct Neighbours {
    code: String,
    source_files: HashSet<PathBuf>,
    connection_folders: Vec<PathBuf>,
    /// To find a table function, the engine lists every folder.
    lists_folders: bool,
}

impl<'a, 'r> Attribution<'a, 'r> {
    pub fn new(context: &'a Context<'a>, evidence: &'a Evidence, reader: &'a Reader<'r>) -> Self {
        let has_children = evidence.started_programs();
        Self { context, evidence, reader, has_children, code: OnceCell::new(), neighbours: OnceCell::new() }
    }

    pub fn has_read(&self, file: &str) -> bool {
        let (path, is_claimed) = (Path::new(file), self.evidence.claimed_by_others.contains(file));
        let ending = path.extension().unwrap_or_default().to_string_lossy();
        if ["py", "pyc", "R", "r"].contains(&&*ending) {
            // The worker's own imports are known, so only a program that it started can have read other code.
            return self.has_children && !is_claimed;
        }
        if names(self.code(), path) || self.is_below_named_folder(path) {
            return true;
        }
        let (neighbours, absolute) = (self.neighbours(), self.root().join(path));
        let is_explained = is_claimed
            || neighbours.source_files.contains(&absolute)
            || neighbours.connection_folders.iter().any(|folder| absolute.starts_with(folder))
            || self.context.cache.has_read_since(&absolute, self.evidence.began)
            || names(&neighbours.code, path);
        // Two steps may read one file at once, so an explanation does not clear a step that could have done so unseen.
        let has_other_packages = self.reader.packages.iter().any(|package| !JOURNALED.contains(package));
        let knows_format = !ending.is_empty() && self.code().contains(&format!(".{ending}"));
        !is_explained || self.has_children || (has_other_packages && knows_format)
    }

    /// `has_read_in_it` tells whether the step read one of the folder's files.
    pub fn has_listed(&self, folder: &str, has_read_in_it: bool) -> bool {
        let path = Path::new(folder);
        if self.is_below_named_folder(path) {
            return true;
        }
        let is_explained =
            self.evidence.claimed_by_others.contains(folder) || self.neighbours().lists_folders;
        // Many programs open folders in passing, so here it takes a sign that the step meant this one.
        let is_named = if folder == "." { self.code().contains("*.") } else { names(self.code(), path) };
        let is_meant = is_named || has_read_in_it;
        match is_explained {
            true => is_meant && self.has_children,
            false => is_meant || self.has_children,
        }
    }

    fn is_below_named_folder(&self, path: &Path) -> bool {
        self.evidence.entries.iter().any(|entry| entry.kind == Use::Name && path.starts_with(&entry.subject))
    }

    fn root(&self) -> &Path {
        &self.context.workspace.config.root
    }

    fn code(&self) -> &str {
        self.code.get_or_init(|| text_of(self.context, &self.reader.files))
    }

    fn neighbours(&self) -> &Neighbours {
        self.neighbours.get_or_init(|| {
            let connections = self.context.workspace.config.connections.iter();
            let folders = connections.filter_map(|connection| connection.local_folder());
            let connection_folders = folders.filter(|folder| !self.root().starts_with(folder)).collect();
            let mut found = Neighbours { connection_folders, ..Neighbours::default() };
            let mut code = Vec::new();
            for step in (self.reader.neighbours)() {
                match &step.body {
                    Body::Source(source) => {
                        found
                            .source_files
                            .extend(source.files.iter().map(|file| self.root().join(&file.path)));
                    }
                    Body::Load(load) => {
                        found
                            .source_files
                            .extend(load.files.iter().map(|(file, _)| self.root().join(&file.path)));
                    }
                    Body::Query(query) => {
                        found.code += &query.text;
                        found.lists_folders |= step.facts.keys().any(|fact| matches!(fact, Fact::Module(_)));
                        code.extend(code_files(step).into_iter().skip(1));
                    }
                    Body::Function(_) => code.extend(code_files(step)),
                    Body::External(_) | Body::Saved => {}
                }
            }
            code.sort_unstable();
            code.dedup();
            found.code += &text_of(self.context, &code);
            found
        })
    }
}

/// The step's own file comes first.
fn code_files(step: &Step) -> Vec<&str> {
    let modules = step.facts.keys().filter_map(|fact| match fact {
        Fact::Module(path) => Some(path.as_str()),
        _ => None,
    });
    [step.origin.file.as_str()].into_iter().chain(modules).collect()
}

fn text_of(context: &Context, files: &[&str]) -> String {
    let mut text = String::new();
    for file in files.iter().filter(|file| is_code(file)) {
        let path = context.workspace.config.root.join(file);
        context.cache.note_read(&path);
        text += &String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default());
    }
    text
}

fn is_code(file: &str) -> bool {
    [".py", ".R", ".r", ".sql"].iter().any(|ending| file.ends_with(ending))
}

/// Whether `code` has the last part of `path` in a text of its own, or as a part of a longer path.
fn names(code: &str, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_edge = |character: char| "\"'`/".contains(character);
    !name.is_empty()
        && code
            .match_indices(&*name)
            .any(|(at, _)| code[..at].ends_with(is_edge) && code[at + name.len()..].starts_with(is_edge))
}
