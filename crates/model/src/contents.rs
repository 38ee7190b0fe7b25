//! What one version of a table holds. Paths are relative to the store's data folder.

use serde::{Deserialize, Serialize};

use crate::{Form, Schema};

pub type VersionId = String;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// Rows, in `parts`. A source that a step reads as files also has those, in `blobs`.
    #[default]
    Table,
    /// Files of any kind, in `blobs`.
    Files,
    /// One serialized value, in `blobs`.
    Object,
    /// The step returned `None`.
    Nothing,
}

/// One Parquet file. All parts of a version have its columns, in its order, in their stored types.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
    /// The checksum, set when the store takes the file in. Store format 2 recorded none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The file's time at that moment, in nanoseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modified: Option<i64>,
}

/// A file that is kept byte for byte.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub name: String,
    pub path: String,
    pub bytes: u64,
    pub digest: String,
    /// The file's time when the store took it in, in nanoseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modified: Option<i64>,
}

/// What is recorded of the file of a part or a blob.
#[derive(Clone, Copy, Debug)]
pub struct DataFile<'a> {
    pub path: &'a str,
    pub bytes: u64,
    pub digest: Option<&'a str>,
    pub modified: Option<i64>,
}

impl Part {
    pub fn file(&self) -> DataFile<'_> {
        DataFile {
            path: &self.path,
            bytes: self.bytes,
            digest: self.digest.as_deref(),
            modified: self.modified,
        }
    }
}

impl Blob {
    pub fn file(&self) -> DataFile<'_> {
        DataFile { path: &self.path, bytes: self.bytes, digest: Some(&self.digest), modified: self.modified }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    pub shape: Shape,
    pub schema: Schema,
    /// In row order. A table has at least one, which may hold no rows.
    pub parts: Vec<Part>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blobs: Vec<Blob>,
    /// The type that its step returned, where readers may ask for it as it was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_as: Option<Form>,
}

impl Contents {
    pub fn table(schema: Schema, parts: Vec<Part>) -> Self {
        Self { shape: Shape::Table, schema, parts, ..Self::default() }
    }

    pub fn of_blobs(shape: Shape, blobs: Vec<Blob>) -> Self {
        Self { shape, blobs, ..Self::default() }
    }

    pub fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.rows).sum()
    }

    pub fn bytes(&self) -> u64 {
        let blobs = self.blobs.iter().map(|blob| blob.bytes);
        self.parts.iter().map(|part| part.bytes).chain(blobs).sum()
    }

    pub fn files(&self) -> impl Iterator<Item = DataFile<'_>> {
        self.parts.iter().map(Part::file).chain(self.blobs.iter().map(Blob::file))
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files().map(|file| file.path)
    }
}

/// Contents that the store has taken in. They never change.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub id: VersionId,
    pub contents: Contents,
    /// The version whose rows are this one's first rows, in the same order. Appends are tracked by
    /// row position and not by file, so merging small files does not disturb them.
    pub extends: Option<VersionId>,
}

impl std::ops::Deref for Version {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        &self.contents
    }
}
