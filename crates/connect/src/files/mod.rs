//! A table as plain files: one file, a folder of them, or for a source those that a pattern matches.
//!
//! A folder that we write holds `part-00000`, and one more part for each append. To replace it, the later
//! parts are removed, the last first, and then `part-00000` is swapped. So at any moment it holds one
//! whole version.

mod encode;
mod splice;

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;

pub(crate) use splice::write_parquet;
use tablemill_model::external::Layout;
use tablemill_model::source::{folder, is_gzipped, is_passed_over};
use tablemill_model::{Error, Format, Result};

use crate::delivery::{Found, Load};
use crate::storage::Put;
use crate::{Cursor, Object, Piece, Services, Storage, Table, Use};

const WILDCARDS: [char; 3] = ['*', '?', '['];

pub(crate) fn validate(path: &str, layout: Option<Layout>, used_as: Use) -> Result<()> {
    let is_root = path.is_empty() && used_as == Use::Source;
    let segments = path.strip_suffix('/').unwrap_or(path).split('/');
    if !is_root
        && segments.into_iter().any(|name| ["", ".", ".."].contains(&name) || name.contains(char::is_control))
    {
        return Err(Error::project(format!(
            "`{}` is not a path below the connection's `url`",
            path.escape_debug()
        ))
        .hint("write it like `exports/daily.parquet`, with no leading `/` and no `..`"));
    }
    match (used_as, format_of(path, layout)) {
        (Use::Source, _) => {
            glob::Pattern::new(path).map(drop).map_err(|error| Error::project(format!("`{path}`: {error}")))
        }
        _ if path.contains('*') => Err(Error::project(format!("the target `{path}` has a `*`"))),
        (_, Some(Format::Xlsx)) => {
            Err(Error::project(format!("the target `{path}` is a workbook, which is only ever read"))
                .hint("deliver a `.csv` file"))
        }
        (_, None) if layout.is_none() => Err(Error::project(format!(
            "the name `{path}` does not tell its format"
        ))
        .hint(
            "end it in .parquet, .csv, .jsonl or .avro; or add `format`, such as \"parquet\" or \"delta\"",
        )),
        (_, Some(Format::Parquet | Format::Avro)) if is_gzipped(path) => {
            Err(Error::project(format!("`{path}` is compressed already")).hint("leave out `.gz`"))
        }
        _ => Ok(()),
    }
}

fn format_of(name: &str, layout: Option<Layout>) -> Option<Format> {
    match layout {
        Some(Layout::Files(format)) => Some(format),
        Some(_) => None,
        None => Format::of_file(name).map(|(format, _)| format),
    }
}

pub(crate) struct Files<'a> {
    storage: Storage,
    path: String,
    layout: Option<Layout>,
    services: &'a dyn Services,
    /// What `list` or `inspect` saw, by its name below the folder.
    seen: HashMap<String, Object>,
    written: Option<u64>,
}

impl<'a> Files<'a> {
    pub fn new(storage: Storage, path: &str, layout: Option<Layout>, services: &'a dyn Services) -> Self {
        Self { storage, path: path.to_owned(), layout, services, seen: HashMap::new(), written: None }
    }

    /// Whether the path ends in something like `.csv`.
    fn names_a_file(&self) -> bool {
        let ending = self.path.rsplit_once('.').map_or("", |(_, ending)| ending);
        !ending.is_empty() && ending.chars().all(|letter| letter.is_ascii_alphabetic())
    }

    fn folder(&self) -> &str {
        self.path.trim_end_matches('/')
    }

    /// The objects below `folder` that a reader would take for data.
    fn below(&self, folder: &str) -> Result<HashMap<String, Object>> {
        let mut found = HashMap::new();
        let objects = self.storage.list(folder)?;
        // Some stores list each folder as an empty object.
        let folders: std::collections::HashSet<_> = objects
            .iter()
            .flat_map(|object| object.name.match_indices('/').map(|(at, _)| &object.name[..at]))
            .collect();
        for object in objects.iter().filter(|object| !folders.contains(object.name.as_str())) {
            let name = object.name[folder.len()..].trim_start_matches('/');
            if name.starts_with("_delta_log/") && folder == self.folder() {
                return Err(
                    Error::project(format!("`{folder}` is a Delta table")).hint("add `format = \"delta\"`")
                );
            }
            if !name.is_empty() && !name.split('/').any(is_passed_over) {
                found.insert(name.to_owned(), object.clone());
            }
        }
        Ok(found)
    }

    fn matching(&self) -> Result<HashMap<String, Object>> {
        if let Some(wildcard) = self.path.find(WILDCARDS) {
            let (folder, pattern) = match self.path[..wildcard].rfind('/') {
                Some(slash) => (&self.path[..slash], &self.path[slash + 1..]),
                None => ("", &*self.path),
            };
            let (exact, pattern) = (pattern, glob::Pattern::new(pattern).map_err(Error::project)?);
            let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
            let mut found = self.below(folder)?;
            // A file or a folder may really be called `sales [2026]`.
            let is_exact = |name: &str| std::path::Path::new(name).starts_with(exact);
            let has_exact = found.keys().any(|name| is_exact(name));
            found.retain(
                |name, _| if has_exact { is_exact(name) } else { pattern.matches_with(name, options) },
            );
            return Ok(found);
        }
        let is_folder = self.path.is_empty() || self.path.ends_with('/');
        match if is_folder { None } else { self.storage.0.head(&self.path)? } {
            Some((object, _)) if object.bytes > 0 => {
                Ok(HashMap::from([(self.path.rsplit('/').next().unwrap_or_default().to_owned(), object)]))
            }
            _ => self.below(self.folder()),
        }
    }

    fn format(&self) -> Result<Format> {
        format_of(&self.path, self.layout)
            .ok_or_else(|| Error::project(format!("`{}` has no `format`", self.path)))
    }

    fn part(&self, number: usize) -> Result<String> {
        Ok(format!("part-{number:05}.{}", self.format()?.extension()))
    }

    fn marked(&self, name: &str) -> Result<Found> {
        Ok(match self.storage.0.head(name)? {
            None => Found::Absent,
            Some((_, None)) => Found::Foreign,
            Some((_, Some(mark))) => Found::Marked { mark, rows: None },
        })
    }

    /// Whether the files that `inspect` saw are the parts of one table, with none missing or edited.
    fn has_whole_parts(&self) -> Result<bool> {
        for number in 0..self.seen.len() {
            let Some(object) = self.part(number).ok().and_then(|name| self.seen.get(&name)) else {
                return Ok(false);
            };
            if self.storage.0.can_be_edited() && self.marked(&object.name)?.version().is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Removes what `inspect` saw, but for `spared`.
    fn clear(&self, spared: &str) -> Result<()> {
        let mut names: Vec<_> =
            self.seen.values().map(|object| &object.name).filter(|name| *name != spared).collect();
        names.sort_by_key(|name| (name.len(), *name));
        names.into_iter().rev().try_for_each(|name| self.storage.delete(name))
    }
}

struct Counting<'a> {
    sink: &'a mut (dyn Write + Send),
    bytes: &'a mut u64,
}

impl Write for Counting<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.sink.write(bytes).inspect(|taken| *self.bytes += *taken as u64)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.sink.flush()
    }
}

impl Table for Files<'_> {
    fn list(&mut self) -> Result<Vec<Piece>> {
        self.seen = self.matching()?;
        let mut names: Vec<&str> = self.seen.keys().map(String::as_str).collect();
        names.sort_unstable();
        let formats: Vec<Option<Format>> = match self.layout {
            Some(_) => names.iter().map(|name| format_of(name, self.layout)).collect(),
            None => {
                let if_read = |format| (format != Format::Files).then_some(format);
                folder::formats(&names).into_iter().map(if_read).collect()
            }
        };
        let piece = |(name, format): (&&str, Option<Format>)| {
            Some(Piece { format: format?, ..Piece::parquet(*name, &self.seen[*name].tag) })
        };
        let pieces: Vec<_> = names.iter().zip(formats).filter_map(piece).collect();
        if pieces.is_empty() {
            return Err(Error::step(format!("no data file matches `{}`", self.path)).hint(
                "the path starts at the connection's `url`; `format` says what files with other endings are",
            ));
        } else if self.layout.is_none() {
            folder::require_readable(names.into_iter().filter(|name| self.seen[*name].bytes > 0))?;
        }
        folder::require_distinct(pieces.iter().map(|piece| piece.name.as_str()))?;
        Ok(pieces)
    }

    fn fetch(&mut self, pieces: &[(Piece, PathBuf)], _: Option<&Cursor>) -> Result<()> {
        let object =
            |(piece, path): &(Piece, PathBuf)| Some((self.seen.get(&piece.name)?.clone(), path.clone()));
        let objects: Option<Vec<_>> = pieces.iter().map(object).collect();
        self.storage.download(&objects.ok_or_else(|| Error::internal("a file was fetched and never listed"))?)
    }

    fn inspect(&mut self) -> Result<Found> {
        if self.names_a_file() {
            return self.marked(&self.path);
        }
        self.seen = self.below(self.folder())?;
        // Files of other kinds are no part of the table, so even `overwrite` leaves them. Hive's have no ending.
        self.seen.retain(|name, _| {
            Format::of_file(name).is_some_and(|(format, _)| format != Format::Xlsx)
                || std::path::Path::new(name).extension().is_none()
        });
        let Some(last) = self.seen.len().checked_sub(1) else { return Ok(Found::Absent) };
        if self.has_whole_parts()? {
            return self.marked(&format!("{}/{}", self.folder(), self.part(last)?));
        }
        // A part has gone or was edited, or the format has changed, or someone else has put a file here.
        let (mut marks, mut has_foreign) = (Vec::new(), false);
        for object in self.seen.values() {
            match self.marked(&object.name)? {
                Found::Marked { mark, .. } => marks.push(mark),
                found => has_foreign |= found.has_foreign(),
            }
        }
        Ok(Found::Mixed { marks, has_foreign })
    }

    fn write(&mut self, load: &Load) -> Result<()> {
        let name = match self.names_a_file() {
            true => self.path.clone(),
            false => {
                format!("{}/{}", self.folder(), self.part(if load.append { self.seen.len() } else { 0 })?)
            }
        };
        let (format, mut written) = (self.format()?, 0);
        self.storage.0.put(Put {
            name: &name,
            mark: &load.mark,
            bytes: load.rows.bytes()?,
            fill: &mut |sink| {
                let sink = &mut Counting { sink, bytes: &mut written };
                encode::encode(&load.rows, format, is_gzipped(&name), sink, self.services)
            },
            before_showing: &|| if load.append { Ok(()) } else { self.clear(&name) },
        })?;
        self.written = Some(written);
        Ok(())
    }

    fn bytes_written(&self) -> Option<u64> {
        self.written
    }

    fn can_append(&self) -> bool {
        !self.names_a_file()
    }

    fn remove(&mut self) -> Result<()> {
        self.storage.delete(&self.path)
    }
}
