//! Table formats that list their data files and commit atomically: Delta and Iceberg.
//!
//! Each data file, together with the deletes that apply to it, is one piece. So a table that has grown is
//! read only where it is new, and one that was updated only where it changed.

pub(crate) mod databricks;
pub(crate) mod delta;
pub(crate) mod iceberg;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};
use tablemill_model::{Result, digest};
use tablemill_read::arrow;

use crate::delivery::{Found, Load};
use crate::python::Client;
use crate::rows::Receiver;
use crate::{Cursor, Piece, Table};
use tablemill_model::source::folder::partition;

pub(crate) struct Lake<'a> {
    client: Client<'a>,
    receiver: Receiver,
    /// The version or snapshot that `list` saw, and its data files by the names of their pieces.
    version: Value,
    files: HashMap<String, Option<String>>,
}

#[derive(Deserialize)]
struct Listing {
    version: Value,
    /// The table's identity and its columns.
    shape: String,
    /// Each data file's path, and whatever else decides its rows.
    files: BTreeMap<String, String>,
}

impl<'a> Lake<'a> {
    fn new(client: Client<'a>, receiver: Receiver) -> Self {
        Self { client, receiver, version: Value::Null, files: HashMap::new() }
    }
}

/// A name whose folders tell the file's partition, as in `day:1/…`. A folder `day=1` would be taken for a column.
fn piece_name(path: Option<&str>) -> String {
    let folders =
        path.map(partition).unwrap_or_default().into_iter().map(|folder| folder.replace('=', ":") + "/");
    folders.chain([digest::of_value(&path)]).collect()
}

impl Table for Lake<'_> {
    fn list(&mut self) -> Result<Vec<Piece>> {
        let Listing { version, shape, files } = self.client.call("list_files", json!({}))?;
        let mut files: Vec<_> = files.into_iter().map(|(path, state)| (Some(path), state)).collect();
        // A table without files still has columns.
        files.extend(files.is_empty().then(|| (None, String::new())));
        let piece = |(path, state): &(Option<String>, String)| {
            Piece::parquet(piece_name(path.as_deref()), digest::of_value(&(&shape, state)))
        };
        let pieces: Vec<_> = files.iter().map(piece).collect();
        self.files = pieces.iter().zip(files).map(|(piece, (path, _))| (piece.name.clone(), path)).collect();
        self.version = version;
        Ok(pieces)
    }

    fn fetch(&mut self, pieces: &[(Piece, PathBuf)], _: Option<&Cursor>) -> Result<()> {
        let files: Vec<_> = pieces.iter().map(|(piece, to)| (self.files.get(&piece.name), to)).collect();
        self.client.call("fetch", json!({ "version": self.version, "files": files }))
    }

    fn inspect(&mut self) -> Result<Found> {
        self.client.inspect()
    }

    fn write(&mut self, load: &Load) -> Result<()> {
        let rows = load.rows.files_for(self.receiver, self.client.services)?;
        let schema = arrow::hexadecimal(&rows.schema)?;
        self.client.call(
            "write",
            json!({ "files": rows.files, "schema": schema, "append": load.append, "mark": load.mark }),
        )
    }

    fn remove(&mut self) -> Result<()> {
        self.client.call("remove", json!({}))
    }
}
