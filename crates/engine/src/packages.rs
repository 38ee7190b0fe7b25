//! The versions of installed Python packages, read from their metadata without importing anything.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use tablemill_model::{Fact, Facts, digest};

use crate::cache::Cache;

pub(crate) struct Packages {
    search_path: Vec<PathBuf>,
    /// By normalized name: the version, and the metadata folder.
    installed: OnceLock<BTreeMap<String, (String, PathBuf)>>,
    index: OnceLock<Index>,
}

#[derive(Default, Serialize, Deserialize)]
struct Index {
    /// The distributions that provide each import name.
    providers: BTreeMap<String, BTreeSet<String>>,
    requirements: BTreeMap<String, Vec<String>>,
}

impl Packages {
    pub fn new(search_path: &[PathBuf]) -> Self {
        Self { search_path: search_path.to_vec(), installed: OnceLock::new(), index: OnceLock::new() }
    }

    fn installed(&self) -> &BTreeMap<String, (String, PathBuf)> {
        self.installed.get_or_init(|| {
            // In reverse, so that the first on the path wins, as it does for an import.
            let entries =
                self.search_path.iter().rev().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
            let distribution = |entry: std::fs::DirEntry| {
                let name = entry.file_name().into_string().ok()?;
                let mut parts =
                    name.strip_suffix(".dist-info").or(name.strip_suffix(".egg-info"))?.split('-');
                Some((normalized(parts.next()?), (parts.next()?.to_owned(), entry.path())))
            };
            entries.filter_map(distribution).collect()
        })
    }

    /// Changes whenever anything is installed or removed.
    pub fn digest(&self) -> String {
        digest::of_value(&format!("{:?}", (self.installed(), &self.search_path)))
    }

    pub fn version(&self, distribution: &str) -> Option<&str> {
        self.installed().get(distribution).map(|(version, _)| version.as_str())
    }

    /// The versions of the distributions behind these import names, and of all that they require.
    pub fn facts<'a>(&self, imports: impl IntoIterator<Item = &'a str>, cache: &Cache) -> Facts {
        let mut pending: Vec<&str> = Vec::new();
        for import in imports.into_iter().filter(|import| *import != "tablemill") {
            pending.extend(self.index(cache).providers.get(import).into_iter().flatten().map(String::as_str));
        }
        let mut facts = Facts::new();
        while let Some(name) = pending.pop() {
            let Some(version) = self.version(name) else { continue };
            if facts.insert(Fact::Package(name.to_owned()), version.to_owned()).is_none() {
                pending.extend(
                    self.index(cache).requirements.get(name).into_iter().flatten().map(String::as_str),
                );
            }
        }
        facts
    }

    fn index(&self, cache: &Cache) -> &Index {
        self.index.get_or_init(|| {
            let key = format!("packages:{}", self.digest());
            cache.get(&key).unwrap_or_else(|| {
                let mut index = Index::default();
                for (name, (_, folder)) in self.installed() {
                    for import in imports_of(folder).into_iter().chain([name.replace('-', "_")]) {
                        index.providers.entry(import).or_default().insert(name.clone());
                    }
                    index.requirements.insert(name.clone(), requirements_of(folder));
                }
                let _ = cache.put(&key, &index);
                index
            })
        })
    }
}

fn normalized(name: &str) -> String {
    name.to_ascii_lowercase().replace(['_', '.'], "-")
}

fn read(folder: &Path, file: &str) -> String {
    std::fs::read_to_string(folder.join(file)).unwrap_or_default()
}

fn imports_of(folder: &Path) -> BTreeSet<String> {
    let listed = read(folder, "top_level.txt");
    let files = if listed.is_empty() { read(folder, "RECORD") } else { listed };
    let top_levels = files.lines().filter_map(|line| line.split(['/', '.', ',']).next());
    top_levels
        .filter(|name| !name.is_empty() && !name.contains('-') && *name != "__pycache__")
        .map(str::to_owned)
        .collect()
}

fn requirements_of(folder: &Path) -> Vec<String> {
    let metadata = read(folder, "METADATA");
    let required = metadata
        .lines()
        .filter_map(|line| line.strip_prefix("Requires-Dist: "))
        .filter(|line| !line.contains("extra =="));
    let is_name = |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
    required.filter_map(|line| line.split(|character| !is_name(character)).next()).map(normalized).collect()
}
