//! Reads data files into Parquet, with types that change no value.
//!
//! A file is read twice. [`Reader::survey`] looks at every value and gives [`Evidence`] of what each
//! column can be. [`Reader::infer`] merges the evidence of all files, and of earlier versions, into
//! [`Columns`]; [`Reader::write`] then converts each file to that one schema.
//!
//! `12` and `3.5` make a float column; add `007` and it is text, with `12` still spelled `12`.

pub mod arrow;
mod avro;
mod blocks;
mod bytes;
mod columns;
mod delimited;
mod evidence;
mod footer;
mod header;
mod inference;
mod json;
mod json_records;
mod json_values;
mod json_walk;
mod moment;
mod number;
mod parquet_file;
mod parser;
mod profile;
mod revisit;
mod row;
mod scalars;
mod scan;
mod strays;
mod tidy;
mod title;
mod totals;
mod unpack;
mod workbook;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use tablemill_duck::convert::{Refusal, convert};
use tablemill_duck::relation::select_list;
use tablemill_duck::{Session, sql_type};
use tablemill_model::source::Home;
use tablemill_model::sql_text::{identifier, literal};
use tablemill_model::text::nearest_or_all;
use tablemill_model::{
    Column, Error, Format, Limit, Location, ReadOptions, Result, Schema, SourceFile, TableName,
};

pub use columns::Columns;
pub use evidence::Evidence;
pub use inference::{ColumnNote, History, Inferred, Weight, Witness};
pub use profile::Profile;
use row::Origin;
use scalars::Scalars;

/// More columns than this are taken for a mistake, such as a file with no line breaks.
pub const MAX_COLUMNS: usize = 20_000;

pub struct Reader<'a> {
    pub table: &'a TableName,
    pub options: &'a ReadOptions,
    /// Gives an unused path with the given ending, in a folder that the caller cleans up.
    pub scratch: &'a (dyn Fn(&str) -> PathBuf + Sync),
    /// Whether an index that pandas only describes becomes a column. Not where a catalog states the columns.
    pub restores_index: bool,
}

/// What one look through a file found.
pub struct Survey {
    pub profile: Profile,
    /// Choices that the user should hear of.
    pub warnings: Vec<Error>,
    pub file: SourceFile,
    sheet: Option<String>,
    rows: Rows,
    /// The values of the `key=value` folders above the file.
    folders: IndexMap<String, Option<String>>,
    limit: Limit,
}

/// What the reader of one format found.
#[derive(Default)]
struct Table {
    columns: Columns,
    rows: Rows,
    warnings: Vec<Error>,
    delimiter: Option<u8>,
    sheet: Option<String>,
}

#[derive(Default)]
enum Rows {
    /// The file has nothing in it.
    #[default]
    None,
    Texts(scan::Texts),
    Json(json::Records),
    Parquet(parquet_file::ParquetFile),
}

impl Survey {
    fn origin(&self) -> Origin<'_> {
        Origin { file: &self.file, sheet: self.sheet.as_deref() }
    }

    fn place(&self, line: usize, error: Error) -> Error {
        self.origin().place(line, error)
    }
}

impl Reader<'_> {
    /// Gives one survey or, for a zip file, one for each data file in it.
    pub fn survey(&self, limit: &Limit, file: &SourceFile) -> Result<Vec<Survey>> {
        let mut surveys = Vec::new();
        for file in
            unpack::files_in(self, file, limit).map_err(|error| error.at(&Location::file(&file.shown)))?
        {
            let location = Location::file(&file.shown);
            surveys.push(self.survey_unpacked(limit, file).map_err(|error| error.at(&location))?);
        }
        Ok(surveys)
    }

    fn survey_unpacked(&self, limit: &Limit, file: SourceFile) -> Result<Survey> {
        let Table { mut columns, rows, warnings, delimiter, sheet } = match file.format {
            Format::Csv | Format::Tsv => delimited::survey(self, limit, &file),
            Format::Xlsx => workbook::survey(self, limit, &file),
            Format::Json => json::survey(self, limit, &file),
            Format::Parquet | Format::Avro => parquet_file::survey(self, limit, &file),
            Format::Files => Err(Error::internal("a file that holds no rows was surveyed")),
        }?;
        if self.options.all_text {
            columns.take_as_text();
        } else if self.options.only_plain {
            columns =
                columns.map_leaves(|own| if own.is_plain() { *own } else { Scalars::remembered_text(false) });
        }
        let mut folders = IndexMap::new();
        for (key, value) in file.name.rsplit('/').skip(1).filter_map(|folder| folder.split_once('=')) {
            if columns.find(key).is_none() {
                let evidence = columns.entry(key);
                let value = Some(value).filter(|value| *value != "__HIVE_DEFAULT_PARTITION__");
                if let Some(value) = value {
                    evidence.see_text(value, self.options);
                }
                folders.insert(key.to_owned(), value.map(str::to_owned));
            }
        }
        let syntax =
            delimiter.map_or(file.format.extension().to_owned(), |delimiter| char::from(delimiter).into());
        let profile = Profile { syntax, columns };
        let mut survey = Survey { profile, warnings, file, sheet, rows, folders, limit: limit.clone() };
        if !self.follows_platform() {
            survey.find_versions(self)?;
        }
        Ok(survey)
    }

    /// Whether the caller has rules of its own for what a file's rows are.
    fn follows_platform(&self) -> bool {
        self.options.all_text || self.options.only_plain
    }

    /// The table's schema: what the evidence allows, except where `types` says otherwise.
    pub fn schema(&self, session: &mut Session, columns: &Columns) -> Result<Schema> {
        let inferred = columns.iter().map(|(name, evidence)| Column::new(name, evidence.kind()));
        let mut schema: Vec<Column> = inferred.collect();
        for (name, spelling) in &self.options.types {
            let Some(column) = schema.iter_mut().find(|column| column.is_named(name)) else {
                let hint = nearest_or_all(name, columns.names());
                return Err(Error::step(format!("`types` names the unknown column `{name}`")).hint(hint));
            };
            let described = session.describe(&format!("select cast(null as {spelling})"));
            let described =
                described.map_err(|failure| failure.error.context(format!("the type of `{name}`")))?;
            column.kind = sql_type::parse(&described[0].1, &sql_type::WIDEST)?;
        }
        Schema::new(schema)
    }

    /// Writes the surveyed file to `path` in `schema`, which came from `history`. Gives the number of rows.
    pub fn write(
        &self,
        session: &mut Session,
        survey: &Survey,
        history: &History,
        schema: &Schema,
        path: &Path,
    ) -> Result<u64> {
        let (columns, settled) = (&history.columns, history.proofs.settle(&survey.profile));
        let location = Location::file(&survey.file.shown);
        let rows = match &survey.rows {
            Rows::Parquet(file) if file.is_stored_as(schema) => return file.copy_to(path, session.limit()),
            Rows::Parquet(file) => format!("({})", file.query()),
            Rows::Texts(texts) => format!("({})", texts.query),
            Rows::Json(records) if records.has_columns => {
                let mut own = Columns::default();
                for (name, evidence) in settled.iter().filter(|(name, _)| !survey.folders.contains_key(*name))
                {
                    *own.entry(name) = evidence.clone();
                }
                records.relation(&own, columns).map_err(|error| error.at(&location))?
            }
            Rows::None | Rows::Json(_) => "(select 1 where false)".to_owned(),
        };
        let list = select_list(schema, |_, column| {
            let null = format!("null::{}", sql_type::name(&column.kind.stored()));
            let Some((name, own)) = settled.find(&column.name) else { return null };
            let value = match survey.folders.get(name) {
                Some(Some(value)) => format!("url_decode({})", literal(value)),
                Some(None) => return null,
                None => identifier(name),
            };
            let refusal = Refusal {
                column: &column.name,
                which: format!("is not exactly of type {}", column.kind),
                hint: "correct the value, or give the column another type with `types` under `[sources]`",
            };
            match (own, columns.find(&column.name)) {
                (Evidence::Typed(kind), _) => convert(&value, kind, &column.kind, &refusal),
                (Evidence::Nothing, _) | (_, None) => null,
                (_, Some((_, merged))) => merged.read_as(&value, own, &column.kind, self.options, &refusal),
            }
        });
        let written = session.write_stored_as(&format!("select {list} from {rows}"), schema, path);
        let written = written.map_err(|failure| json::explained(failure.error).at(&location))?;
        match &survey.rows {
            Rows::Texts(texts) if written != texts.rows => {
                let error = Error::step(format!("the file had {} rows, and then {written}", texts.rows));
                Err(error.hint("run again once it is complete").at(&location))
            }
            _ => Ok(written),
        }
    }

    fn is_declared(&self, column: &str) -> bool {
        self.options.types.keys().any(|key| key.eq_ignore_ascii_case(column))
    }

    /// A line of options, and where it goes.
    pub fn place(&self, line: &str) -> String {
        let section = format!("`[sources.\"{}\"]`", self.table);
        match &self.options.home {
            Home::Project => format!("`{line}` under {section} in `tablemill.toml`"),
            Home::Toml(file) => format!("`{line}` under {section} in `{file}`"),
            Home::Code(argument, names) => {
                let (key, value) = line.split_once(' ').unwrap_or_default();
                format!("`{} {value}` in `{argument}`", names.get(key).map_or(key, String::as_str))
            }
            Home::Yaml(file, key) => format!("`{}` under `{key}` in `{file}`", line.replacen(" =", ":", 1)),
        }
    }

    /// A hint that names the line that settles something.
    fn settle(&self, line: &str) -> String {
        format!("to settle it, put {}", self.place(line))
    }

    fn settle_either(&self, line: &str, other: &str) -> String {
        format!("{}, or `{other}`", self.settle(line))
    }

    /// For rows that the option `key` says are no data.
    fn settle_rows(&self, key: &str) -> String {
        format!("to leave it out, put {}; with `false`, it is data", self.place(&format!("{key} = true")))
    }
}
