//! A source's state. It lists the files in row order, so an unchanged file's rows can be taken from the
//! published version. It also holds the evidence for each column's type.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use tablemill_model::source::folder::partition;
use tablemill_model::{Error, Part, Result, Version, digest};
use tablemill_read::{History, Profile};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub options: String,
    /// The revision of the reader that wrote it. Release 0.2.0 wrote none.
    #[serde(default)]
    pub revision: Option<String>,
    /// From 0.2.0: the parts that hold the files' rows in this order. It could publish them in another.
    #[serde(default, skip_serializing)]
    pub layout: Option<String>,
    pub files: Vec<Listed>,
    /// The [`marks`] of each file with rows that was removed and has not come back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<String>,
    /// The distinct profiles that the files have.
    #[serde(default)]
    pub profiles: Vec<Profile>,
    #[serde(flatten)]
    pub history: History,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Listed {
    pub name: String,
    pub digest: String,
    /// The digest of its bytes, where `digest` is another system's tag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    pub rows: u64,
    /// Positions among the manifest's: one, or for a zip file one for each file in it.
    #[serde(default)]
    pub profiles: Vec<usize>,
    /// For a zip file, the names of the data files in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Error>,
}

impl Listed {
    pub fn identity(&self) -> String {
        identity(&self.name, self.content.as_deref().unwrap_or(&self.digest))
    }

    /// A file without rows has none, since its return doubles nothing.
    pub fn marks(&self) -> impl Iterator<Item = String> {
        marks(&self.name, (self.rows > 0).then(|| self.identity()))
    }
}

/// What a file is known by when it comes back: its [`identity`] or, if it was corrected meanwhile, its name.
pub(super) fn marks(name: &str, identity: Option<String>) -> impl Iterator<Item = String> {
    identity.into_iter().flat_map(move |identity| [identity, digest::of_value(&name)[..16].to_owned()])
}

/// What stays the same when a file is renamed: its bytes, and the `key=value` folders above it.
pub(super) fn identity(name: &str, content: &str) -> String {
    digest::of_value(&(content, partition(name)))[..16].to_owned()
}

impl Manifest {
    pub fn parse(state: Option<&str>) -> Result<Self> {
        let Some(state) = state else { return Ok(Self::default()) };
        let unreadable = |why: &dyn std::fmt::Display| {
            Error::step(format!("the record of the files that this source has read is damaged: {why}"))
                .hint("run the source with `--full-refresh`, which reads all files and infers types afresh")
        };
        let manifest: Self = serde_json::from_str(state).map_err(|error| unreadable(&error))?;
        if manifest
            .files
            .iter()
            .flat_map(|file| &file.profiles)
            .any(|profile| *profile >= manifest.profiles.len())
        {
            return Err(unreadable(&"a file has no columns"));
        }
        Ok(manifest)
    }

    /// Gives the position of a profile, which is added if it is new. `positions` has those of the profiles so far, by their digests.
    pub fn add_profile(&mut self, profile: &Profile, positions: &mut HashMap<String, usize>) -> usize {
        let profile = profile.coarse();
        *positions.entry(digest::of_value(&profile)).or_insert_with(|| {
            self.profiles.push(profile);
            self.profiles.len() - 1
        })
    }

    /// The positions of each file's rows.
    pub fn positions(&self) -> Vec<Range<u64>> {
        let (mut positions, mut start) = (Vec::new(), 0);
        for file in &self.files {
            positions.push(start..start + file.rows);
            start += file.rows;
        }
        positions
    }

    /// Whether `version` has the rows of these files, and no others.
    pub fn describes(&self, version: &Version) -> bool {
        !self.files.is_empty() && self.files.iter().map(|file| file.rows).sum::<u64>() == version.rows()
    }

    /// Whether `version` has its rows in the order of the files.
    pub fn is_order_of(&self, version: &Version) -> bool {
        self.revision.is_some() || self.layout.as_ref() == Some(&layout(&version.parts))
    }
}

fn layout(parts: &[Part]) -> String {
    digest::of_value(&parts.iter().map(|part| part.path.rsplit('/').next()).collect::<Vec<_>>())
}
