//! A source's state. It lists the files in row order, so an unchanged file's rows can be taken from the
//! published version. It also holds the evidence for each column's type.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use tablemill_model::fingerprint::Encode;
use tablemill_model::text::counted;
use tablemill_model::{Part, Result, Source, SourceFile, digest};
use tablemill_read::{Columns, Survey};

use super::Origin;
use crate::context::Context;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    options: String,
    /// The parts that hold the files' rows in this order. If the same rows were already published in
    /// another order, the version has other parts, and cannot be cut up by file.
    pub layout: Option<String>,
    pub files: Vec<Listed>,
    /// The distinct lists of column names that the files have.
    headers: Vec<Vec<String>>,
    pub columns: Columns,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Listed {
    name: String,
    digest: String,
    rows: u64,
    header: usize,
}

/// One of the source's files, and how its rows are got.
pub(super) struct Member<'a> {
    pub file: &'a SourceFile,
    pub digest: Option<String>,
    pub header: Vec<String>,
    /// Where its rows are in the published version, if it is unchanged.
    pub kept: Option<std::ops::Range<u64>>,
    pub survey: Option<Survey>,
}

impl Manifest {
    pub fn new(
        source: &Source,
        members: &[Member],
        written: &[Option<Part>],
        columns: Columns,
        layout: Option<String>,
    ) -> Self {
        let mut headers = indexmap::IndexSet::new();
        let list = |(member, part): (&Member, &Option<Part>)| Listed {
            name: member.file.name.clone(),
            digest: member.digest.clone().unwrap_or_default(),
            rows: part
                .as_ref()
                .map(|part| part.rows)
                .or(member.kept.as_ref().map(|rows| rows.end - rows.start))
                .unwrap_or_default(),
            header: headers.insert_full(member.header.clone()).0,
        };
        let files = members.iter().zip(written).map(list).collect();
        Self {
            options: source.options.fingerprint(),
            layout,
            files,
            headers: headers.into_iter().collect(),
            columns,
        }
    }

    pub fn parse(state: Option<&str>, source: &Source) -> Self {
        let manifest = state.and_then(|state| serde_json::from_str::<Self>(state).ok());
        manifest.filter(|manifest| manifest.options == source.options.fingerprint()).unwrap_or_default()
    }

    /// The source's files: the unchanged ones in their published order, then the others by name.
    pub fn members<'a>(&self, origin: &dyn Origin, source: &'a Source) -> Result<Vec<Member<'a>>> {
        let mut start = 0;
        let mut listed = HashMap::new();
        for file in &self.files {
            listed.insert(
                (&file.name, file.digest.clone()),
                (start..start + file.rows, &self.headers[file.header]),
            );
            start += file.rows;
        }
        let mut members = Vec::new();
        for file in source.data_files() {
            let digest = origin.digest(file)?;
            let (kept, header) =
                digest.clone().and_then(|digest| listed.remove(&(&file.name, digest))).unzip();
            members.push(Member {
                file,
                digest,
                header: header.cloned().unwrap_or_default(),
                kept,
                survey: None,
            });
        }
        if listed.is_empty() {
            members.sort_by_key(|member| {
                member.kept.as_ref().map_or((u64::MAX, 0), |rows| (rows.start, rows.end))
            });
        }
        Ok(members)
    }
}

/// For a plan: how the files differ from those last read.
pub(crate) fn describe_changes(context: &Context, source: &Source, state: Option<&str>) -> Result<String> {
    let manifest = Manifest::parse(state, source);
    let members = manifest.members(context, source)?;
    let unread = members.iter().filter(|member| member.kept.is_none());
    let edited = unread
        .clone()
        .filter(|member| manifest.files.iter().any(|file| file.name == member.file.name))
        .count();
    let added = unread.count() - edited;
    let removed = manifest.files.len() + added - members.len();
    let changes = [(added, "added"), (edited, "changed"), (removed, "removed")]
        .into_iter()
        .filter(|(count, _)| *count > 0);
    let changes = changes.filter(|_| !manifest.files.is_empty());
    Ok(tablemill_model::text::joined(
        changes.map(|(count, verb)| format!("{} {verb}", counted(count as u64, "file"))),
        ", ",
    ))
}

/// For a plan: whether every file that was last read is still there, unchanged.
pub(crate) fn only_gains_files(context: &Context, source: &Source, state: Option<&str>) -> Result<bool> {
    let manifest = Manifest::parse(state, source);
    let kept = manifest.members(context, source)?.iter().filter(|member| member.kept.is_some()).count();
    Ok(kept > 0 && kept == manifest.files.len())
}

pub(super) fn layout(parts: &[Part]) -> Option<String> {
    Some(digest::of_value(&parts.iter().map(|part| part.path.rsplit('/').next()).collect::<Vec<_>>()))
}
