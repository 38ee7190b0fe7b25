//! Opening the catalog, and bringing its format up to date.

use std::path::Path;
use std::time::Duration;

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Params, Row, ToSql};
use rustix::fs::{Access, AtFlags, CWD, accessat};
use tablemill_model::{Error, Result, locked};

use crate::Store;
use crate::locks::{ReadLock, lock_file};
use crate::read_only::{Obstacle, PrivateCopy};

pub(crate) const FILE: &str = "catalog.db";
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
/// The smallest page of SQLite.
const LEAST_BYTES: u64 = 512;

/// Applied in order. A released migration is never edited; a change of format adds one.
const MIGRATIONS: [&str; 3] = [
    include_str!("migrations/001.sql"),
    include_str!("migrations/002.sql"),
    include_str!("migrations/003.sql"),
];

pub const FORMAT_VERSION: usize = MIGRATIONS.len();

#[derive(Debug)]
pub(crate) struct Catalog {
    connection: Connection,
    /// What the connection reads, where the catalog itself cannot be written.
    pub copy: Option<PrivateCopy>,
}

/// Writes a new catalog aside and renames it, so that an empty one in its place is always damage.
pub(crate) fn create(root: &Path) -> Result<()> {
    let turn = lock_file(&root.join("migrate.lock"))?;
    turn.file().lock()?;
    if Store::exists(root) {
        return Ok(());
    }
    let draft = root.join(format!(".{FILE}.new"));
    fs_err::write(&draft, "")?;
    let write = || {
        let mut connection = Connection::open(&draft)?;
        connection.execute_batch("pragma journal_mode = off; pragma synchronous = off")?;
        migrate(&mut connection, &MIGRATIONS)?;
        connection.pragma_update(None, "journal_mode", "wal")
    };
    write().map_err(|error| failure(format!("cannot create a catalog in `{}`", root.display()), &error))?;
    fs_err::File::open(&draft)?.sync_all()?;
    Ok(fs_err::rename(draft, root.join(FILE))?)
}

pub(crate) fn open(root: &Path) -> Result<Catalog> {
    let path = root.join(FILE);
    // Before SQLite sees it, since that would delete the write-ahead log of an empty database.
    if fs_err::metadata(&path)?.len() < LEAST_BYTES {
        return Err(emptied(root));
    }
    let is_writable = |path: &Path| accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS).is_ok();
    let obstacle = if is_writable(root) && is_writable(&path) {
        match connect(root, root) {
            Ok(connection) => return Ok(Catalog { connection, copy: None }),
            Err(error) if is_disk_full(&error) => Obstacle::DiskFull(error),
            Err(error) => return Err(error),
        }
    } else {
        Obstacle::ReadOnly { _files: ReadLock::take(root)? }
    };
    let copy = PrivateCopy::of(root, obstacle)?;
    let connection = connect(copy.folder(), root)?;
    connection.pragma_update(None, "query_only", true).map_err(Error::system)?;
    Ok(Catalog { connection, copy: Some(copy) })
}

/// Opens the catalog in `folder`, which is that of the store at `root` or a copy of it.
fn connect(folder: &Path, root: &Path) -> Result<Connection> {
    let failed = |error| failure(format!("cannot open `{}`", root.join(FILE).display()), &error);
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut catalog = Connection::open_with_flags(folder.join(FILE), flags).map_err(failed)?;
    catalog.busy_timeout(PATIENCE).map_err(failed)?;
    let found = format_of(&catalog).map_err(failed)?;
    if found == 0 {
        return Err(emptied(root));
    }
    if found > FORMAT_VERSION {
        return Err(Error::project(format!(
            "the store at `{}` has format {found}, and this Tablemill reads up to {FORMAT_VERSION}",
            root.display()
        ))
        .hint("upgrade with `pip install --upgrade tablemill`"));
    }
    if found < FORMAT_VERSION {
        let turn = lock_file(&folder.join("migrate.lock"))?;
        turn.file().lock()?;
        migrate(&mut catalog, &MIGRATIONS).map_err(failed)?;
    }
    catalog.execute_batch("pragma foreign_keys = on; pragma synchronous = normal").map_err(failed)?;
    Ok(catalog)
}

pub(crate) const RESTORE_HINT: &str =
    "restore `catalog.db` from a backup; or, to start an empty store, move the store's folder away";

fn emptied(root: &Path) -> Error {
    Error::system(format!("the catalog `{}` is damaged: it is empty", root.join(FILE).display()))
        .hint(RESTORE_HINT)
}

fn failure(doing: String, error: &rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            Error::system(format!("{doing}: it is damaged ({error})")).hint(RESTORE_HINT)
        }
        _ => Error::system(format!("{doing}: {error}")),
    }
}

/// SQLite reports a full disk in any of these words, depending on which of its files could not grow.
pub(crate) fn is_disk_full(error: &Error) -> bool {
    let signs =
        ["disk is full", "disk I/O error", "unable to open database", "No space left", "quota exceeded"];
    signs.iter().any(|sign| error.message.contains(sign))
}

fn format_of(catalog: &Connection) -> rusqlite::Result<usize> {
    catalog.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).map(|format| format as usize)
}

fn migrate(catalog: &mut Connection, migrations: &[&str]) -> rusqlite::Result<()> {
    let transaction = catalog.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
    for migration in migrations.iter().skip(format_of(&transaction)?) {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", migrations.len() as u32)?;
    transaction.commit()
}

impl Store {
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&mut locked(&self.catalog).connection)
            .map_err(|error| failure(format!("the catalog in `{}` failed", self.root.display()), &error))
    }

    /// One transaction, which a power cut may undo unless a durable one follows.
    pub(crate) fn atomically<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.with(|catalog| {
            let transaction = catalog.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
            let outcome = work(&transaction)?;
            transaction.commit().map(|()| outcome)
        })
    }

    /// Saves what can be worked out again. It never waits for a writer, and failing is no error.
    pub(crate) fn remember(&self, sql: &str, params: impl Params) {
        let _ = self.with(|catalog| {
            catalog.busy_timeout(Duration::ZERO)?;
            let outcome = catalog.run(sql, params);
            catalog.busy_timeout(PATIENCE).and(outcome)
        });
    }
}

/// Statements that are prepared once for each connection.
pub(crate) trait Queries {
    fn run(&self, sql: &str, params: impl Params) -> rusqlite::Result<usize>;
    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>>;
    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Option<T>>;

    /// The first column of the first row; `None` for no row and for null.
    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> rusqlite::Result<Option<T>> {
        Ok(self.first(sql, params, |row| row.get::<_, Option<T>>(0))?.flatten())
    }
}

impl Queries for Connection {
    fn run(&self, sql: &str, params: impl Params) -> rusqlite::Result<usize> {
        self.prepare_cached(sql)?.execute(params)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>> {
        self.prepare_cached(sql)?.query_map(params, read)?.collect()
    }

    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Option<T>> {
        self.prepare_cached(sql)?.query_row(params, read).optional()
    }
}

/// A value kept in a column as JSON.
pub(crate) struct Json<T>(pub T);

impl<T: serde::Serialize> ToSql for Json<T> {
    fn to_sql(&self, target: Assign) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?.to_sql(target)
    }
}

impl<T: serde::de::DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Json).map_err(|error| FromSqlError::Other(error.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_migration_applies_once_and_a_failed_one_not_at_all() {
        let mut catalog = Connection::open_in_memory().unwrap();
        let steps = ["create table t (a); insert into t values (1)", "insert into t values (2)", "nonsense"];
        migrate(&mut catalog, &steps[..1]).unwrap();
        assert!(migrate(&mut catalog, &steps).is_err());
        assert_eq!(format_of(&catalog).unwrap(), 1);
        migrate(&mut catalog, &steps[..2]).unwrap();
        assert_eq!(catalog.all("select a from t", [], |row| row.get::<_, i64>(0)).unwrap(), [1, 2]);
    }
}
