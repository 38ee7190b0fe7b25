//! The way to a version's files, and whether they are still as they were written.
//!
//! A version records each file's size, time and checksum. A file whose size and time match is trusted, unless it
//! was found damaged before. Any other is hashed, and the table `files` keeps the outcome, so that the files of a
//! copied store are hashed once. A file from store format 2 gets its checksum there when it is first checked.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::PathBuf;

use rusqlite::params;
use tablemill_model::contents::DataFile;
use tablemill_model::text::listed;
use tablemill_model::{Blob, Contents, Error, Limit, Part, Result, TableName, Version, locked};

use crate::catalog::Queries;
use crate::files::modified;
use crate::{Store, digest_file};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    Lost,
    OtherSize,
    OtherBytes,
    /// It cannot be decoded, and had no checksum that would say more.
    Unreadable,
}

/// What this process knows of the files.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// The files that were found damaged; read from the catalog on first use.
    damaged: Option<HashSet<String>>,
    /// The time of each file that was hashed and is whole. A read-only catalog cannot keep it.
    whole: HashMap<String, i64>,
}

/// A row of the table `files`.
#[derive(Default)]
pub(crate) struct FileRecord {
    pub digest: Option<String>,
    modified: Option<i64>,
    damaged: bool,
    pub excused: bool,
}

impl Store {
    /// The local paths of parts that are about to be read. They are downloaded first if need be.
    pub fn open_parts(&self, parts: &[Part]) -> Result<Vec<PathBuf>> {
        self.open_files(parts.iter().map(Part::file).collect())
    }

    /// The same for files that are kept byte for byte.
    pub fn open_blobs(&self, blobs: &[Blob]) -> Result<Vec<PathBuf>> {
        self.open_files(blobs.iter().map(Blob::file).collect())
    }

    fn open_files(&self, mut files: Vec<DataFile>) -> Result<Vec<PathBuf>> {
        let paths = files.iter().map(|file| self.path(file.path)).collect();
        files.retain(|file| self.is_settled(file.path));
        if let Some(remote) = self.remote() {
            return self.fetch(remote, &files).map(|()| paths);
        }
        for file in files {
            if let Some(fault) = self.examine(file)? {
                return Err(self.record_damage(file, fault)?);
            }
        }
        Ok(paths)
    }

    /// What is wrong with the first file of `contents` that is lost or damaged, if any is. For files in an
    /// object store, that is only what a download or `verify` has found.
    pub fn damage(&self, contents: &Contents) -> Result<Option<Error>> {
        for file in contents.files().filter(|file| self.is_settled(file.path)) {
            let fault = match self.remote {
                Some(_) => self.was_found_damaged(file.path)?.then_some(Fault::OtherBytes),
                None => self.examine(file)?,
            };
            if let Some(fault) = fault {
                return self.record_damage(file, fault).map(Some);
            }
        }
        Ok(None)
    }

    /// The version, if all its files can be read. Earlier work is reused only through this.
    pub fn find_intact(&self, id: &str) -> Result<Option<Version>> {
        match self.find_version(id)? {
            Some(version) if self.damage(&version)?.is_none() => Ok(Some(version)),
            _ => Ok(None),
        }
    }

    /// Checks the file on this machine, and hashes it only if its time gives a reason to.
    pub(crate) fn examine(&self, file: DataFile) -> Result<Option<Fault>> {
        let path = self.path(file.path);
        let about = match fs_err::metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Some(Fault::Lost)),
            outcome => outcome?,
        };
        if about.len() != file.bytes {
            return Ok(Some(Fault::OtherSize));
        }
        let time = Some(modified(&about));
        // With an object store, a finding of damage is about the object, and not about this cached copy.
        let is_original = self.remote.is_none();
        let is_suspect = is_original && self.was_found_damaged(file.path)?;
        if !is_suspect
            && (file.modified == time || locked(&self.findings).whole.get(file.path) == time.as_ref())
        {
            return Ok(None);
        }
        let record = self.file_record(file.path)?;
        let expected = file.digest.or(record.digest.as_deref());
        match expected {
            _ if record.modified == time && !record.damaged => return Ok(None),
            None if record.modified == time => return Ok(Some(Fault::Unreadable)),
            None if self.is_read_only() => return Ok(None),
            _ => {}
        }
        let actual = digest_file(&path, &Limit::default())?;
        if expected.is_some_and(|expected| expected != actual) {
            return Ok(Some(Fault::OtherBytes));
        }
        if is_original || !record.damaged {
            self.record_whole(file.path, &actual, modified(&about));
        }
        Ok(None)
    }

    pub(crate) fn was_found_damaged(&self, path: &str) -> Result<bool> {
        let mut findings = locked(&self.findings);
        if findings.damaged.is_none() {
            let sql = "select path from files where damaged";
            findings.damaged =
                Some(self.with(|catalog| catalog.all(sql, [], |row| row.get(0)))?.into_iter().collect());
        }
        Ok(findings.damaged.as_ref().is_some_and(|damaged| damaged.contains(path)))
    }

    pub(crate) fn file_record(&self, path: &str) -> Result<FileRecord> {
        let sql = "select digest, modified, damaged, excused from files where path = ?";
        let read = |row: &rusqlite::Row| {
            Ok(FileRecord {
                digest: row.get(0)?,
                modified: row.get(1)?,
                damaged: row.get(2)?,
                excused: row.get(3)?,
            })
        };
        Ok(self.with(|catalog| catalog.first(sql, [path], read))?.unwrap_or_default())
    }

    pub(crate) fn record_whole(&self, path: &str, digest: &str, modified: i64) {
        let sql = "insert or replace into files (path, digest, modified, damaged) values (?, ?, ?, 0)";
        self.remember(sql, params![path, digest, modified]);
        let mut findings = locked(&self.findings);
        findings.whole.insert(path.to_owned(), modified);
        if let Some(damaged) = &mut findings.damaged {
            damaged.remove(path);
        }
    }

    /// Has later reads distrust the file, and gives the error for it.
    pub(crate) fn record_damage(&self, file: DataFile, fault: Fault) -> Result<Error> {
        let tables = self.tables_with(file.path)?;
        self.remember(RECORD_DAMAGE, self.damage_row(file, fault, !tables.is_empty()));
        if let Some(damaged) = &mut locked(&self.findings).damaged {
            damaged.insert(file.path.to_owned());
        }
        Ok(self.describe_damage(file.path, fault, &tables))
    }

    /// The parameters of [`RECORD_DAMAGE`].
    pub(crate) fn damage_row<'a>(
        &self,
        file: DataFile<'a>,
        fault: Fault,
        excused: bool,
    ) -> (&'a str, bool, i64, bool) {
        let is_unreadable = fault == Fault::Unreadable;
        let about = self.path(file.path).metadata().ok().filter(|_| is_unreadable);
        (file.path, is_unreadable, about.map_or(0, |about| modified(&about)), excused)
    }

    /// The tables whose latest version, on any branch, has this file.
    pub(crate) fn tables_with(&self, path: &str) -> Result<Vec<TableName>> {
        let sql = "select distinct h.name from heads h join entries e on e.id = h.entry
                   join versions v on v.id = e.version where instr(v.contents, ?) order by 1";
        self.with(|catalog| catalog.all(sql, [path], |row| Ok(TableName::new(row.get::<_, String>(0)?))))
    }

    pub(crate) fn describe_damage(&self, path: &str, fault: Fault, tables: &[TableName]) -> Error {
        let state = match fault {
            Fault::Lost => "is lost",
            Fault::OtherSize => "is damaged: it has another size than it was written with",
            Fault::OtherBytes if self.remote.is_some() => "is lost or damaged",
            Fault::OtherBytes => "is damaged: it does not match its checksum",
            Fault::Unreadable => "is damaged: it cannot be decoded",
        };
        let file = match self.remote {
            Some(_) => format!("`{path}` in the object store"),
            None => format!("`{}`", self.path(path).display()),
        };
        let put_back = "put the file back from a backup, and run `tablemill verify`";
        if tables.is_empty() {
            return Error::system(format!("the data file {file}, which no published table has, {state}"))
                .hint(put_back);
        }
        Error::system(format!("the data file {file} of {} {state}", listed(tables))).hint(format!(
            "`tablemill run` builds the table again, unless it accumulates rows; or {put_back}"
        ))
    }
}

/// A checksum that was taken from a file which cannot be decoded is dropped, so that the true file is accepted.
pub(crate) const RECORD_DAMAGE: &str = "
    insert into files (path, modified, damaged, excused) values (?1, ?3, 1, ?4)
    on conflict do update set digest = iif(?2, null, digest), modified = ?3, damaged = 1, excused = excused or ?4";
