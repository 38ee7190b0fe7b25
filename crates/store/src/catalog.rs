//! Opening the catalog, and bringing its format up to date.

use std::path::Path;
use std::time::Duration;

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, ToSql};
use tablemill_model::{Error, Result, locked};

use crate::Store;

pub(crate) const FILE: &str = "catalog.db";

/// Applied in order. A released migration is never edited; a change of format adds one.
const MIGRATIONS: [&str; 3] = [
    include_str!("migrations/001.sql"),
    include_str!("migrations/002.sql"),
    include_str!("migrations/003.sql"),
];

pub const FORMAT_VERSION: usize = MIGRATIONS.len();

pub(crate) fn open(root: &Path) -> Result<Connection> {
    let path = root.join(FILE);
    let failed = |error: rusqlite::Error| Error::system(format!("cannot open `{}`: {error}", path.display()));
    let mut catalog = Connection::open(&path).map_err(failed)?;
    catalog.busy_timeout(Duration::from_secs(60)).map_err(failed)?;
    let found = format_of(&catalog).map_err(failed)?;
    if found > FORMAT_VERSION {
        return Err(Error::project(format!(
            "the store at `{}` has format {found}, and this Tablemill reads up to {FORMAT_VERSION}",
            root.display()
        ))
        .hint("upgrade with `pip install --upgrade tablemill`"));
    }
    if found < FORMAT_VERSION {
        // SQLite does not wait for its turn to change the journal mode.
        let turn = fs_err::File::create(root.join("migrate.lock"))?;
        turn.file().lock()?;
        migrate(&mut catalog, &MIGRATIONS).map_err(failed)?;
    }
    catalog.execute_batch("pragma foreign_keys = on; pragma synchronous = normal").map_err(failed)?;
    Ok(catalog)
}

fn format_of(catalog: &Connection) -> rusqlite::Result<usize> {
    catalog.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).map(|format| format as usize)
}

fn migrate(catalog: &mut Connection, migrations: &[&str]) -> rusqlite::Result<()> {
    catalog.pragma_update(None, "journal_mode", "wal")?;
    let transaction = catalog.transaction()?;
    for migration in migrations.iter().skip(format_of(&transaction)?) {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", migrations.len() as u32)?;
    transaction.commit()
}

impl Store {
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&mut locked(&self.catalog)).map_err(|error| {
            Error::system(format!("the catalog in `{}` failed: {error}", self.root.display()))
        })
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
