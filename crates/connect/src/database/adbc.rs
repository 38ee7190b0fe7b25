//! A connection through an ADBC driver, which comes in a Python package of its own.

use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, channel};

use adbc_core::options::{AdbcVersion, OptionDatabase, OptionStatement};
use adbc_core::{Connection, Database, Driver, Optionable, Statement};
use adbc_driver_manager::{ManagedConnection, ManagedDriver, ManagedStatement};
use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::SchemaRef;
use tablemill_model::limit::PULSE;
use tablemill_model::{Error, Limit, Result};
use tablemill_read::arrow;

use crate::Services;
use crate::failure::{install_hint, outside};

pub(super) struct Adbc {
    connection: ManagedConnection,
    limit: Limit,
}

fn failed(error: adbc_core::error::Error) -> Error {
    let message = error.message.split(". Query was:").next().unwrap_or_default().split("\nQuery was:").next();
    Error::system(message.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" "))
}

impl Adbc {
    /// `extra` is the part of Tablemill that installs `package`.
    pub fn open(
        package: &str,
        extra: &str,
        options: Vec<(String, String)>,
        services: &dyn Services,
    ) -> Result<Self> {
        let mut places =
            services.search_path().iter().map(|folder| folder.join(package).join(format!("lib{package}.so")));
        let missing =
            || Error::system(format!("the `{package}` package is missing")).hint(install_hint(extra));
        let library = places.find(|library| library.exists()).ok_or_else(missing)?;
        let mut driver = load(&library)?;
        let options = options.into_iter().map(|(key, value)| (OptionDatabase::Other(key), value.into()));
        let connection =
            driver.new_database_with_opts(options).and_then(|database| database.new_connection());
        Ok(Self { connection: connection.map_err(failed)?, limit: services.limit().clone() })
    }

    /// Does `work` with a statement, and cancels that when the limit is reached.
    fn with<T>(&mut self, work: impl FnOnce(&mut ManagedStatement) -> Result<T>) -> Result<T> {
        self.limit.check()?;
        let mut statement = self.connection.new_statement().map_err(failed)?;
        let (handle, limit, (working, ended)) =
            (self.connection.get_cancel_handle(), &self.limit, channel::<()>());
        let outcome = std::thread::scope(|scope| {
            scope.spawn(move || {
                while ended.recv_timeout(PULSE) == Err(RecvTimeoutError::Timeout) {
                    let _ = limit.check().map_err(|_| handle.try_cancel());
                }
            });
            let _working = working;
            work(&mut statement)
        });
        outcome.or_else(|error| self.limit.check().and(Err(error)))
    }

    pub fn execute(&mut self, sql: &str) -> Result<()> {
        self.with(|statement| {
            statement.set_sql_query(sql).and_then(|()| statement.execute_update()).map(drop).map_err(failed)
        })
    }

    fn read<T>(
        &mut self,
        sql: &str,
        read: impl FnOnce(Box<dyn RecordBatchReader + Send>) -> Result<T>,
    ) -> Result<T> {
        self.with(|statement| {
            read(statement.set_sql_query(sql).and_then(|()| statement.execute()).map_err(failed)?)
        })
    }

    /// The columns of a table or a subquery.
    pub fn describe(&mut self, relation: &str) -> Result<SchemaRef> {
        self.read(&format!("select * from {relation} limit 0"), |mut batches| {
            batches.try_for_each(|batch| batch.map(drop)).map_err(outside)?;
            Ok(batches.schema())
        })
    }

    /// The rows of a small result whose columns are all text.
    pub fn texts(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        let batches =
            self.read(sql, |batches| batches.collect::<Result<Vec<RecordBatch>, _>>().map_err(outside))?;
        let cell = |column: &arrow_array::ArrayRef, row| {
            Some(column.as_string_opt::<i32>().filter(|_| column.is_valid(row))?.value(row).to_owned())
        };
        let rows = batches.iter().flat_map(|batch| {
            (0..batch.num_rows())
                .map(move |row| batch.columns().iter().map(|column| cell(column, row)).collect())
        });
        Ok(rows.collect())
    }

    pub fn count(&mut self, table: &str) -> Result<u64> {
        let rows = self.texts(&format!("select cast(count(*) as varchar) from {table}"))?;
        rows.concat().into_iter().flatten().collect::<String>().parse().map_err(Error::internal)
    }

    /// Streams a result into a Parquet file.
    pub fn save(&mut self, sql: &str, path: &Path) -> Result<()> {
        let limit = self.limit.clone();
        self.read(sql, |batches| arrow::write_parquet(batches, path, &limit))
    }

    /// Adds rows to a table that exists.
    pub fn ingest(
        &mut self,
        schema: &str,
        table: &str,
        batches: Box<dyn RecordBatchReader + Send>,
    ) -> Result<()> {
        self.with(|statement| {
            let options = [
                (OptionStatement::TargetTable, table),
                (OptionStatement::TargetDbSchema, schema),
                (OptionStatement::IngestMode, "adbc.ingest.mode.append"),
            ];
            let set =
                options.into_iter().try_for_each(|(key, value)| statement.set_option(key, value.into()));
            set.and_then(|()| statement.bind_stream(batches))
                .and_then(|()| statement.execute_update())
                .map(drop)
                .map_err(failed)
        })
    }
}

/// Each driver is loaded once and stays, since one that is written in Go cannot be unloaded.
fn load(library: &Path) -> Result<ManagedDriver> {
    static LOADED: std::sync::Mutex<Vec<(std::path::PathBuf, ManagedDriver)>> =
        std::sync::Mutex::new(Vec::new());
    let mut loaded = tablemill_model::locked(&LOADED);
    if let Some((_, driver)) = loaded.iter().find(|(path, _)| path == library) {
        return Ok(driver.clone());
    }
    let driver =
        ManagedDriver::load_dynamic_from_filename(library, None, AdbcVersion::V110).map_err(failed)?;
    loaded.push((library.to_owned(), driver.clone()));
    Ok(driver)
}
