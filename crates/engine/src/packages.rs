//! The versions of installed Python packages, read from their metadata without importing anything.
//!
//! A package from an index is known by its version. One that was built from local code can change under the
//! same version, so it is also known by a digest of its files.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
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
    digest: OnceLock<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Index {
    /// The distributions that provide each import name.
    providers: BTreeMap<String, BTreeSet<String>>,
    requirements: BTreeMap<String, Vec<String>>,
    /// For each distribution that no index provided, a digest of its files.
    local_builds: BTreeMap<String, String>,
}

impl Packages {
    pub fn new(search_path: &[PathBuf]) -> Self {
        Self {
            search_path: search_path.to_vec(),
            installed: OnceLock::new(),
            index: OnceLock::new(),
            digest: OnceLock::new(),
        }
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

    /// Changes whenever anything is installed, installed again or removed.
    pub fn digest(&self) -> String {
        let compute = || {
            let stamp = |folder: &PathBuf| {
                let found = folder.join("RECORD").metadata().or_else(|_| folder.metadata()).ok()?;
                Some((found.ino(), found.len(), found.ctime(), found.ctime_nsec()))
            };
            let stamps: Vec<_> = self.installed().values().map(|(_, folder)| stamp(folder)).collect();
            digest::of_bytes(format!("{:?}", (self.installed(), stamps, &self.search_path)))
        };
        self.digest.get_or_init(compute).clone()
    }

    /// The version, with the digest of a local build.
    pub fn build(&self, distribution: &str, cache: &Cache) -> Option<String> {
        let version = self.version(distribution)?;
        Some(match self.index(cache).local_builds.get(distribution) {
            Some(files) => local_version(version, files),
            None => version.to_owned(),
        })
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
            let Some(version) = self.build(name, cache) else { continue };
            if facts.insert(Fact::Package(name.to_owned()), version).is_none() {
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
                    if let Some(files) = local_build(folder) {
                        index.local_builds.insert(name.clone(), files);
                    }
                }
                let _ = cache.put(&key, &index);
                index
            })
        })
    }
}

/// How a package that was built from local code is shown and compared.
pub(crate) fn local_version(version: &str, digest: &str) -> String {
    format!("{version} (build {digest:.12})")
}

/// A digest of the hashes that the installer recorded, unless the distribution came from an index.
fn local_build(folder: &Path) -> Option<String> {
    // Installers write `direct_url.json` for all but an index (PEP 610). Conda's is that of its own build machine.
    let installer = read(folder, "INSTALLER");
    let is_direct = folder.join("direct_url.json").exists() && installer.trim() != "conda";
    if !is_direct && !installer.is_empty() {
        return None;
    }
    // Scripts, bytecode and metadata hold paths and times, which differ between two installations of one build.
    let is_code = |line: &&str| {
        let path = line.split(',').next().unwrap_or_default();
        !path.starts_with("..") && !path.ends_with(".pyc") && !path.contains(".dist-info/")
    };
    let record = read(folder, "RECORD");
    let files: BTreeSet<&str> = record.lines().filter(is_code).filter(|line| line.contains('=')).collect();
    (!files.is_empty()).then(|| digest::of_value(&files))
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
