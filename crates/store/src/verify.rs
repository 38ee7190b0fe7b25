//! Checks the whole catalog, and hashes every data file.

use std::collections::BTreeMap;
use std::fs::FileTimes;
use std::path::Path;
use std::time::SystemTime;

use tablemill_model::contents::DataFile;
use tablemill_model::{Contents, Error, Kind, Limit, Result, TableName};

use crate::catalog::{Json, Queries, RESTORE_HINT};
use crate::files::{modified, remove_file};
use crate::integrity::{Fault, RECORD_DAMAGE};
use crate::remote::{set_times, size_fault};
use crate::{Remote, Store, digest_file};

/// Each gives a description of every record that names another which does not exist, or is unusable.
const CATALOG_CHECKS: [&str; 7] = [
    "select integrity_check from pragma_integrity_check(20) where integrity_check != 'ok'",
    "select format('a row of `%s` names a row of `%s` that does not exist', \"table\", parent)
     from pragma_foreign_key_check group by \"table\", parent",
    "select format('`%s` names the version %s, which does not exist', name, version)
     from (select name, version from entries union select name, version from outbox)
     where version not in (select id from versions)",
    "select distinct format('the latest version of `%s` is marked as removed', h.name)
     from heads h join entries e on e.id = h.entry join versions v on v.id = e.version where v.removed",
    "select format('the history of `%s` is broken', name) from entries
     where origin not in (select id from entries) or prior not in (select id from entries) group by name",
    "select format('the record of version %s cannot be read', id) from versions where not json_valid(contents)",
    "select format('the record of build %d cannot be read', id) from builds
     where not (json_valid(recipe) and json_valid(warnings))",
];

#[derive(Debug, Default)]
pub struct FileReport {
    pub files: usize,
    pub bytes: u64,
    pub bad: Vec<BadFile>,
}

#[derive(Debug)]
pub struct BadFile {
    pub path: String,
    pub error: Error,
    pub impact: Impact,
}

#[derive(Debug, PartialEq)]
pub enum Impact {
    /// These published tables cannot be read.
    Tables(Vec<TableName>),
    /// Only earlier versions, or work that can be done again, have the file.
    History,
    /// The same, and the loss is settled: the table was built again, or a repair accepted it.
    Excused,
    /// The object store has the file whole.
    CachedCopy,
    /// A good copy has taken its place.
    Mended,
}

/// Fails unless a Parquet file can be decoded to its end.
type Decode<'a> = &'a dyn Fn(&Path) -> Result<()>;

impl Store {
    pub fn verify_catalog(&self) -> Vec<Error> {
        let mut errors = Vec::new();
        for sql in CATALOG_CHECKS {
            match self.with(|catalog| catalog.all(sql, [], |row| row.get::<_, String>(0))) {
                Ok(found) => {
                    errors.extend(found.iter().map(|what| {
                        Error::system(format!("the catalog is damaged: {what}")).hint(RESTORE_HINT)
                    }))
                }
                Err(error) => return vec![error],
            }
        }
        errors
    }

    /// Hashes the files of every version that `gc` has not removed. A part from store format 2 had no checksum
    /// when it was written, so it must pass `decode` too. `repair` mends what needs no step to run.
    pub fn verify_files(&self, repair: bool, limit: &Limit, decode: Decode) -> Result<FileReport> {
        let _reading = self.lock_for_reading()?;
        let sql = "select contents from versions where not removed";
        let mut all = Contents::default();
        let (mut parts, mut blobs) = (BTreeMap::new(), BTreeMap::new());
        self.with(|catalog| {
            catalog.all(sql, [], |row| {
                let Json::<Contents>(contents) = row.get(0)?;
                parts.extend(contents.parts.into_iter().map(|part| (part.path.clone(), part)));
                blobs.extend(contents.blobs.into_iter().map(|blob| (blob.path.clone(), blob)));
                Ok(())
            })
        })?;
        (all.parts, all.blobs) = (parts.into_values().collect(), blobs.into_values().collect());
        let mut report = FileReport { bytes: all.bytes(), ..FileReport::default() };
        let verifier = Verifier { store: self, repair, limit, decode };
        for file in all.files() {
            report.files += 1;
            report.bad.extend(match self.remote() {
                Some(remote) => verifier.check_object(remote, file)?,
                None => verifier.check_file(file)?,
            });
        }
        Ok(report)
    }

    /// Whether a published table, on any branch, has this file.
    pub fn is_published(&self, path: &str) -> Result<bool> {
        Ok(!self.tables_with(path)?.is_empty())
    }
}

struct Verifier<'a> {
    store: &'a Store,
    repair: bool,
    limit: &'a Limit,
    decode: Decode<'a>,
}

impl Verifier<'_> {
    fn check_file(&self, file: DataFile) -> Result<Option<BadFile>> {
        let path = self.store.path(file.path);
        match self.hash(file, &path)? {
            Ok(digest) => {
                let time = modified(&fs_err::metadata(&path)?);
                if file.modified != Some(time) || self.store.was_found_damaged(file.path)? {
                    self.store.record_whole(file.path, &digest, time);
                }
                Ok(None)
            }
            Err(fault) => self.record(file, fault).map(Some),
        }
    }

    fn check_object(&self, remote: &dyn Remote, file: DataFile) -> Result<Option<BadFile>> {
        let (store, cached) = (self.store, self.store.path(file.path));
        let scratch = store.private_scratch()?;
        let draft = scratch.path("");
        let object = match size_fault(remote, file)? {
            Some(fault) => Err(fault),
            None => {
                remote.download(&[(file.path, file.bytes, draft.clone())])?;
                self.hash(file, &draft)?
            }
        };
        let bad = |error, impact| Ok(Some(BadFile { path: file.path.to_owned(), error, impact }));
        if let Ok(digest) = &object
            && (file.digest.is_none() || store.was_found_damaged(file.path)?)
        {
            store.record_whole(file.path, digest, 0);
        }
        match (object, self.hash(file, &cached)?) {
            (Ok(_), Ok(_) | Err(Fault::Lost)) => Ok(None),
            (Ok(_), Err(_)) => {
                let error = Error::system(format!("the cached copy `{}` is damaged", cached.display()));
                if self.repair {
                    return remove_file(&cached).and(bad(error, Impact::Mended));
                }
                // With another time, the next read hashes it, and downloads it again.
                set_times(&cached, FileTimes::new().set_modified(SystemTime::now()));
                bad(error.hint("`tablemill verify --repair` drops it"), Impact::CachedCopy)
            }
            (Err(fault), Ok(digest)) if self.repair => {
                remote.upload(&[(cached.clone(), file.path.to_owned())])?;
                store.record_whole(file.path, &digest, modified(&fs_err::metadata(&cached)?));
                bad(store.describe_damage(file.path, fault, &store.tables_with(file.path)?), Impact::Mended)
            }
            (Err(fault), _) => self.record(file, fault).map(Some),
        }
    }

    /// The checksum of the bytes at `path`, if they are those of `file`.
    fn hash(&self, file: DataFile, path: &Path) -> Result<Result<String, Fault>> {
        match fs_err::metadata(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Err(Fault::Lost)),
            Err(error) => return Err(error.into()),
            Ok(about) if about.len() != file.bytes => return Ok(Err(Fault::OtherSize)),
            Ok(_) => {}
        }
        let (actual, record) = (digest_file(path, self.limit)?, self.store.file_record(file.path)?);
        if file.digest.or(record.digest.as_deref()).is_some_and(|expected| expected != actual) {
            return Ok(Err(Fault::OtherBytes));
        }
        if file.digest.is_none()
            && let Err(error) = (self.decode)(path)
        {
            return if error.kind == Kind::Interrupted { Err(error) } else { Ok(Err(Fault::Unreadable)) };
        }
        Ok(Ok(actual))
    }

    fn record(&self, file: DataFile, fault: Fault) -> Result<BadFile> {
        let store = self.store;
        let error = store.record_damage(file, fault)?;
        let tables = store.tables_with(file.path)?;
        if !store.is_read_only() {
            // A read only tries to record damage. This finding may be the only one, so it waits for its turn.
            let row = store.damage_row(file, fault, self.repair || !tables.is_empty());
            store.durably(|catalog| catalog.run(RECORD_DAMAGE, row))?;
        }
        let impact = if !tables.is_empty() {
            Impact::Tables(tables)
        } else if store.file_record(file.path)?.excused {
            Impact::Excused
        } else {
            Impact::History
        };
        Ok(BadFile { path: file.path.to_owned(), error, impact })
    }
}
