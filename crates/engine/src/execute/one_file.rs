//! One data file, read on its own for code that names it as it runs.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tablemill_duck::Session;
use tablemill_model::{Error, Limit, Location, ReadOptions, Result, Schema, SourceFile, TableName};
use tablemill_read::{History, Reader};

use crate::context::Context;

#[derive(Deserialize)]
pub struct FileToRead {
    path: PathBuf,
    /// What messages call it.
    shown: String,
    /// They must name the format.
    options: ReadOptions,
}

/// A file's rows, as Parquet.
#[derive(Serialize)]
pub struct FileRead {
    pub path: PathBuf,
    pub schema: Schema,
    pub rows: u64,
}

impl FileToRead {
    /// Writes its rows to `to`; `None` if it is empty. Notes are printed under the name of `table`.
    pub(crate) fn read(
        &self,
        context: &Context,
        table: &TableName,
        to: &Path,
        limit: &Limit,
    ) -> Result<Option<FileRead>> {
        let format =
            self.options.format.ok_or_else(|| Error::internal("a file was asked for without its format"))?;
        let name = self.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let file = SourceFile { path: self.path.clone(), name, shown: self.shown.clone(), format };
        read(context, &mut context.session(limit)?, table, &self.options, &file, to)
    }
}

pub(super) fn read(
    context: &Context,
    session: &mut Session,
    table: &TableName,
    options: &ReadOptions,
    file: &SourceFile,
    to: &Path,
) -> Result<Option<FileRead>> {
    let reader =
        Reader { table, options, scratch: &|ending| context.scratch.path(ending), restores_index: false };
    let surveys = reader.survey(session.limit(), file)?;
    let [survey] = &surveys[..] else {
        let error = Error::step("the zip file holds more than one data file").hint("unpack it");
        return Err(error.at(&Location::file(&file.shown)));
    };
    survey.warnings.iter().for_each(|warning| context.print(table, &warning.to_string()));
    if survey.profile.columns.is_empty() {
        return Ok(None);
    }
    let history = History::of(&survey.profile);
    let schema = reader.schema(session, &history.columns)?;
    let rows = reader.write(session, survey, &history, &schema, to)?;
    Ok(Some(FileRead { path: to.to_owned(), schema, rows }))
}
