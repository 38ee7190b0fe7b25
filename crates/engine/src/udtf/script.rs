//! What a script keeps from one query to the next: its temporary functions and tables, and warm workers.

use std::collections::HashMap;
use std::io::{ErrorKind, Write as _};
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use tablemill_duck::convert::{Refusal, encode};
use tablemill_duck::sql_type;
use tablemill_model::text::joined;
use tablemill_model::{
    Column, Contents, Error, Limit, Recipe, Result, Runtime, Strategy, TableFunction, TableName, Write,
    locked,
};
use tablemill_project::Config;
use tablemill_project::functions::{Functions, stored_path};
use tablemill_store::{MAIN, NewCommit, Scratch};
use tablemill_udtf::RecordBatch;
use tempfile::TempDir;

use super::arguments::{typed_columns, wired};
use crate::context::Context;
use crate::execute::one_file::{FileRead, FileToRead};
use crate::inspector::Inspector;
use crate::query::{Prepared, prepare};
use crate::worker::Pool;
use crate::workspace::Shared;
use crate::{Host, Overrides, Reporter, Workspace};

/// What only one script's queries see. Each hides the project's of the same name.
#[derive(Clone, Default)]
pub(crate) struct Private {
    pub functions: Vec<TableFunction>,
    pub tables: HashMap<TableName, Contents>,
}

/// What to do when a function or a table of that name exists.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clash {
    Fail,
    Keep,
    Replace,
    Append,
}

/// A query's rows, in their wire types.
pub struct Answer {
    pub columns: Vec<Column>,
    pub batches: Vec<RecordBatch>,
}

pub struct Script {
    config: Config,
    overrides: Overrides,
    host: Host,
    reporter: Arc<dyn Reporter>,
    private: Mutex<Private>,
    workers: Arc<Pool>,
    scratch: Scratch,
    /// A step's reads must be declared and its writes staged, so a script inside one gets an empty folder
    /// in place of the project.
    inside_step: Option<TempDir>,
}

impl Script {
    pub fn open(
        folder: &Path,
        overrides: &Overrides,
        host: Host,
        reporter: Arc<dyn Reporter>,
        is_in_step: bool,
    ) -> Result<Self> {
        let inside_step = is_in_step.then(TempDir::new).transpose()?;
        let (folder, overrides) = match &inside_step {
            Some(empty) => {
                fs_err::write(empty.path().join("tablemill.toml"), "")?;
                (empty.path(), Overrides::default())
            }
            None => (folder, overrides.clone()),
        };
        let Workspace { config, store, host, reporter, .. } = Workspace::configured(
            Config::load_or_empty(folder, &overrides)?,
            host,
            Limit::default(),
            reporter,
        )?;
        let (private, workers, scratch) = (Mutex::default(), Arc::default(), store.private_scratch()?);
        Ok(Self { config, overrides, host, reporter, private, workers, scratch, inside_step })
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Each operation has its own, so that it sees the files as they are, and one Ctrl-C stops only it.
    fn workspace(&self, limit: Limit) -> Result<Workspace> {
        let (host, reporter) = (self.host.clone(), self.reporter.clone());
        let config = Config::load_or_empty(&self.config.root, &self.overrides)?;
        let mut workspace = Workspace::configured(config, host, limit, reporter)?;
        workspace.shared = Some(Shared {
            workers: self.workers.clone(),
            cache: workspace.store.root().to_owned(),
            lasting: self.scratch.path(""),
        });
        Ok(workspace)
    }

    /// The temporary functions that answer to `name`, then the stored ones.
    pub fn functions(&self, name: &str, limit: Limit) -> Result<Vec<TableFunction>> {
        let (workspace, nothing) = (self.workspace(limit)?, Default::default());
        let context = Context::for_reading(&workspace)?;
        let inspector = Inspector::new(&context, &nothing);
        let stored = Functions::new(&self.config, &inspector).stored()?.to_vec();
        let temporary = locked(&self.private).functions.clone();
        let all = temporary.into_iter().chain(stored.into_iter().map(|defined| defined.function));
        Ok(all.filter(|function| function.answers_to(name)).collect())
    }

    /// Gives whether it was added. A `lasting` function goes to the store, where steps can call it too.
    pub fn add_function(&self, function: TableFunction, lasting: bool, clash: Clash) -> Result<bool> {
        let taken = || match clash {
            Clash::Keep => Ok(false),
            _ => Err(Error::usage(format!("the table function `{}` already exists", function.signature()))),
        };
        let (path, mut private) = (stored_path(&self.config, &function), locked(&self.private));
        if clash != Clash::Replace && (path.exists() || private.functions.iter().any(|own| own.is(&function)))
        {
            return taken();
        }
        if lasting {
            self.refuse_in_step("store a function")?;
            let folder = path.parent().unwrap_or(&self.config.store.path);
            fs_err::create_dir_all(folder)?;
            // Whole or not at all; and of two scripts that race, one is told that it lost.
            let mut file = tempfile::Builder::new().permissions(readable_by_umask()).tempfile_in(folder)?;
            file.write_all(&serde_json::to_vec_pretty(&function)?)?;
            file.as_file().sync_all()?;
            match if clash == Clash::Replace { file.persist(&path) } else { file.persist_noclobber(&path) } {
                Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => return taken(),
                outcome => outcome.map_err(Error::system)?,
            };
        }
        private.functions.retain(|own| !own.is(&function));
        private.functions.extend((!lasting).then_some(function));
        // A call will follow, and its worker can start meanwhile.
        let workspace = self.workspace(Limit::default())?;
        self.workers.take(&Context::for_reading(&workspace)?, Runtime::Python)?;
        Ok(true)
    }

    /// Removes the temporary function or, if there is none, the stored one.
    pub fn drop_function(&self, function: &TableFunction) -> Result<()> {
        if locked(&self.private).functions.extract_if(.., |own| own.is(function)).count() == 0 {
            self.refuse_in_step("drop a stored function")?;
            fs_err::remove_file(stored_path(&self.config, function))?;
        }
        Ok(())
    }

    /// The columns of a query, with no handler run.
    pub fn describe(&self, sql: &str, limit: Limit) -> Result<Vec<Column>> {
        self.with_query(sql, false, limit, |_, prepared| typed_columns(prepared.describe()?))
    }

    pub fn query(&self, sql: &str, limit: Limit) -> Result<Answer> {
        self.with_query(sql, true, limit, |_, prepared| {
            let columns = typed_columns(prepared.describe()?)?;
            let value = |(position, Column { name, kind }): (usize, &Column)| {
                let which = "Python cannot hold".to_owned();
                let refusal = Refusal { column: name, which, hint: "cast it, for example to `varchar`" };
                wired(&encode(&format!("c{position}::{}", sql_type::name(kind)), kind), kind, &refusal)
            };
            let values = joined(columns.iter().enumerate().map(value), ", ");
            let names = joined((0..columns.len()).map(|position| format!("c{position}")), ", ");
            let mut batches = Vec::new();
            let query = format!("select {values} from ({}\n) as result({names})", prepared.text());
            prepared.session.each_batch(&query, |batch| {
                batches.push(batch.clone());
                Ok(())
            })?;
            Ok(Answer { columns, batches })
        })
    }

    /// The rows of a data file that is meant for `table`, kept until the script ends.
    pub fn read_file(&self, table: &TableName, file: &FileToRead, limit: Limit) -> Result<Option<FileRead>> {
        let workspace = self.workspace(limit)?;
        file.read(&Context::for_reading(&workspace)?, table, &self.scratch.path(".parquet"), &workspace.limit)
    }

    /// Whether `table` is temporary; `None` if there is no such table.
    pub fn is_temporary(&self, table: &TableName) -> Result<Option<bool>> {
        if locked(&self.private).tables.contains_key(table) {
            return Ok(Some(true));
        }
        Ok(self.workspace(Limit::default())?.snapshot(None)?.live(table).map(|_| false))
    }

    /// Saves a query's rows: in one commit or, unless `lasting`, for this script alone.
    pub fn save_table(
        &self,
        table: &TableName,
        sql: &str,
        lasting: bool,
        clash: Clash,
        limit: Limit,
    ) -> Result<()> {
        table.validate()?;
        // A temporary table may hide one of the project's; the name then means the temporary one.
        let existing = self
            .is_temporary(table)?
            .filter(|&is_temporary| is_temporary || lasting || clash == Clash::Append);
        let lasting = existing.map_or(lasting, |is_temporary| !is_temporary);
        let sql = match (existing, clash) {
            (Some(_), Clash::Keep) => return Ok(()),
            (Some(_), Clash::Fail) => {
                return Err(Error::usage(format!("the table `{table}` already exists")));
            }
            (Some(true), Clash::Append) => &format!("from {} union all by name ({sql}\n)", table.quoted()),
            _ => sql,
        };
        self.with_query(sql, true, limit, |context, prepared| {
            let (path, text) = (self.scratch.path(".parquet"), prepared.text().to_owned());
            let written = prepared.session.write_query(&text, &path)?;
            let contents = Contents::table(written.schema, vec![self.scratch.part(&path, written.rows)?]);
            if !lasting {
                locked(&self.private).tables.insert(table.clone(), contents);
                return Ok(());
            }
            self.refuse_in_step("save a table")?;
            let strategy = if clash == Clash::Append { Strategy::Append } else { Strategy::Replace };
            let write = Write { strategy, ..Write::default() };
            context.workspace.save_table(table, &write, |_| context.rows_of(&contents))?;
            Ok(fs_err::remove_file(path)?)
        })
    }

    /// Removes a temporary table, or retires one that a script saved.
    pub fn drop_table(&self, table: &TableName, limit: Limit) -> Result<()> {
        if locked(&self.private).tables.remove(table).is_some() {
            return Ok(());
        }
        self.refuse_in_step("drop a table")?;
        let workspace = self.workspace(limit)?;
        let (turn, head) = (workspace.take_turn()?, workspace.snapshot(None)?);
        workspace.published(&head, table)?;
        if head.live(table).is_some_and(|entry| entry.build.recipe != Recipe::default()) {
            return Err(Error::usage(format!("`{table}` is built by a step, so a script cannot drop it"))
                .hint("remove the step to retire its table"));
        }
        let message = &format!("drop {table}");
        let commit = NewCommit { branch: MAIN, message, retire: vec![table.clone()], ..NewCommit::default() };
        workspace.commit_alone(&turn, commit).map(drop)
    }

    fn with_query<T>(
        &self,
        sql: &str,
        runs: bool,
        limit: Limit,
        work: impl FnOnce(&Context, &mut Prepared) -> Result<T>,
    ) -> Result<T> {
        let workspace = self.workspace(limit)?;
        let _reading = workspace.store.lock_for_reading()?;
        let (context, private) = (Context::for_reading(&workspace)?, locked(&self.private).clone());
        let prepared = prepare(&context, &workspace.snapshot(None)?, sql, &private, runs).map_err(|error| {
            let is_hidden = self.inside_step.is_some() && error.message.starts_with("unknown table ");
            let hint = "a session inside a step has only its own tables and functions; name the table in the \
                        step's `inputs`, or call the function from a SQL step";
            if is_hidden { error.hint(hint) } else { error }
        });
        work(&context, &mut prepared?)
    }

    fn refuse_in_step(&self, action: &str) -> Result<()> {
        let refusal = || {
            Error::usage(format!("a step cannot {action}"))
                .hint("do it in a script, under `tablemill python`")
        };
        if self.inside_step.is_some() { Err(refusal()) } else { Ok(()) }
    }
}

/// A temporary file is otherwise private to its maker, unlike the rest of the store.
fn readable_by_umask() -> std::fs::Permissions {
    std::os::unix::fs::PermissionsExt::from_mode(0o666)
}
