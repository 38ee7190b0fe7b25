//! One in-memory database, loaded when it is first needed.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use adbc_core::options::{AdbcVersion, OptionDatabase};
use adbc_core::{CancelHandle, Connection, Database as _, Driver};
use adbc_driver_manager::{ManagedDatabase, ManagedDriver};
use tablemill_model::limit::PULSE;
use tablemill_model::{Error, Limit, Result, locked};

use crate::Session;

#[derive(Clone, Debug)]
pub struct Settings {
    /// The shared library of the `duckdb` wheel, if that is installed.
    pub library: Option<PathBuf>,
    /// Where relative paths in queries start.
    pub project: PathBuf,
    /// Where work larger than `memory` goes.
    pub spill: PathBuf,
    pub memory: u64,
}

/// A session's limit, and the means to stop its query.
pub(crate) type Watched = (Limit, Box<dyn CancelHandle>);

pub struct Database {
    settings: Settings,
    loaded: OnceLock<Result<ManagedDatabase>>,
    sessions: Arc<Mutex<Vec<Weak<Watched>>>>,
    /// Holds a link to the project, where DuckDB cannot be given its own path.
    alias: OnceLock<Result<tempfile::TempDir>>,
}

impl Database {
    pub fn new(settings: Settings) -> Self {
        Self { settings, loaded: OnceLock::new(), sessions: Arc::default(), alias: OnceLock::new() }
    }

    /// Gives a database that was loaded ahead of time, and never used, the settings of its user.
    pub fn adopt(self, settings: Settings) -> Result<Self> {
        let (spill, memory) = (crate::relation::path_literal(&settings.spill), settings.memory >> 10);
        self.session(&Limit::default())?
            .execute(&format!("set temp_directory = {spill}; set memory_limit = '{memory}KiB'"))?;
        Ok(Self { settings, alias: OnceLock::new(), ..self })
    }

    /// A connection whose queries stop when `limit` is reached.
    pub fn session(&self, limit: &Limit) -> Result<Session> {
        let database = self.loaded.get_or_init(|| self.load()).as_ref().map_err(Error::clone)?;
        let connection = database.new_connection().map_err(|error| Error::system(error.message))?;
        let watched = Arc::new((limit.clone(), connection.get_cancel_handle()));
        locked(&self.sessions).push(Arc::downgrade(&watched));
        let mut session = Session::new(connection, watched);
        let project = crate::relation::path_literal(&self.search_path()?);
        session.execute(&format!("set errors_as_json = true; set file_search_path = {project}"))?;
        Ok(session)
    }

    /// DuckDB takes a comma for the end of one path and the start of another.
    fn search_path(&self) -> Result<PathBuf> {
        let project = &self.settings.project;
        if !project.to_string_lossy().contains(',') {
            return Ok(project.clone());
        }
        let alias = self.alias.get_or_init(|| {
            let folder = tempfile::tempdir()?;
            std::os::unix::fs::symlink(project, folder.path().join("project"))?;
            Ok(folder)
        });
        Ok(alias.as_ref().map_err(Error::clone)?.path().join("project"))
    }

    fn load(&self) -> Result<ManagedDatabase> {
        let install = "install it with `pip install --upgrade duckdb`";
        let library = self.settings.library.as_ref();
        let library =
            library.ok_or_else(|| Error::system("the `duckdb` package is missing").hint(install))?;
        let failed = |error: adbc_core::error::Error| {
            Error::system(format!("cannot load DuckDB: {}", error.message)).hint(install)
        };
        let options = [
            ("autoinstall_known_extensions", "false".to_owned()),
            ("memory_limit", format!("{}KiB", self.settings.memory >> 10)),
            ("temp_directory", self.settings.spill.to_string_lossy().into_owned()),
        ];
        let database =
            ManagedDriver::load_dynamic_from_filename(library, Some(b"duckdb_adbc_init"), AdbcVersion::V110)
                .and_then(|mut driver| {
                    driver.new_database_with_opts(
                        options.map(|(key, value)| (OptionDatabase::Other(key.into()), value.into())),
                    )
                })
                .map_err(failed)?;
        let connection = database.new_connection().map_err(failed)?;
        let watched = Arc::new((Limit::default(), connection.get_cancel_handle()));
        // Both would otherwise follow the machine's locale.
        Session::new(connection, watched)
            .execute("set global TimeZone = 'UTC'; set global Calendar = 'gregorian'")?;
        let sessions = Arc::downgrade(&self.sessions);
        std::thread::Builder::new().spawn(move || watch(&sessions))?;
        Ok(database)
    }
}

/// Cancels again on every pulse, since a cancel that arrives between two queries is forgotten.
fn watch(sessions: &Weak<Mutex<Vec<Weak<Watched>>>>) {
    while let Some(sessions) = sessions.upgrade() {
        locked(&sessions).retain(|session| {
            let Some(session) = session.upgrade() else { return false };
            if session.0.check().is_err() {
                let _ = session.1.try_cancel();
            }
            true
        });
        drop(sessions);
        std::thread::sleep(PULSE);
    }
}
