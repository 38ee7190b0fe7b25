//! Reads data files into Parquet, with types that change no value.
//!
//! A file is read twice. [`Reader::survey`] looks at every value and gives [`Evidence`] of what each
//! column can be. The caller merges the evidence of all files, and of earlier versions, into
//! [`Columns`]; [`Reader::write`] then converts each file to that one schema.
//!
//! `12` and `3.5` make a float column; add `007` and it is text, with `12` still spelled `12`.

pub mod arrow;
mod avro;
mod blocks;
mod bytes;
mod delimited;
mod evidence;
mod footer;
mod header;
mod json;
mod json_values;
mod moment;
mod number;
mod row;
mod scalars;
mod scan;
mod tidy;
mod workbook;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use tablemill_duck::convert::{Refusal, convert};
use tablemill_duck::footer::Footer;
use tablemill_duck::relation::select_list;
use tablemill_duck::{Session, sql_type};
use tablemill_model::source::Home;
use tablemill_model::sql_text::{identifier, literal};
use tablemill_model::text::nearest_or_all;
use tablemill_model::{Column, Error, Format, Location, ReadOptions, Result, Schema, SourceFile, TableName};

pub use evidence::{Columns, Evidence};

/// More columns than this are taken for a mistake, such as a file with no line breaks.
pub const MAX_COLUMNS: usize = 20_000;

pub struct Reader<'a> {
    pub table: &'a TableName,
    pub options: &'a ReadOptions,
    /// Gives an unused path with the given ending, in a folder that the caller cleans up.
    pub scratch: &'a (dyn Fn(&str) -> PathBuf + Sync),
}

/// What one look through a file found.
pub struct Survey {
    pub columns: Columns,
    /// Choices that the user should hear of.
    pub notes: Vec<String>,
    rows: Rows,
    /// The `key=value` folders above the file, as SQL by column name.
    folders: IndexMap<String, String>,
    location: Location,
}

enum Rows {
    /// A query that gives each column as text, and the number of its rows.
    Texts(String, u64),
    Json(json::Records),
    Parquet(PathBuf, Footer),
}

impl Rows {
    /// For a file with nothing in it.
    fn none() -> (Columns, Rows) {
        (Columns::default(), Rows::Texts(String::new(), 0))
    }
}

impl Reader<'_> {
    pub fn survey(&self, session: &mut Session, file: &SourceFile) -> Result<Survey> {
        let location = Location::file(&file.shown);
        let mut notes = Vec::new();
        let surveyed = match file.format {
            Format::Csv | Format::Tsv => delimited::survey(self, session.limit(), file, &mut notes),
            Format::Xlsx => workbook::survey(self, session.limit(), file, &mut notes),
            Format::Json => json::survey(self, session.limit(), file),
            Format::Parquet | Format::Avro => self.survey_parquet(session, file),
            Format::Files => Err(Error::internal("a file that holds no rows was surveyed")),
        };
        let (mut columns, rows) = surveyed.map_err(|error| error.at(&location))?;
        if self.options.all_text {
            columns.take_as_text();
        } else if self.options.only_plain {
            columns.keep_only_plain();
        }
        let mut folders = IndexMap::new();
        for (key, value) in file.name.rsplit('/').skip(1).filter_map(|folder| folder.split_once('=')) {
            if columns.find(key).is_none() {
                let value = Some(value).filter(|value| *value != "__HIVE_DEFAULT_PARTITION__");
                value.into_iter().for_each(|value| columns.entry(key).see_text(value, self.options));
                columns.entry(key);
                let sql =
                    value.map_or("null::varchar".into(), |value| format!("url_decode({})", literal(value)));
                folders.insert(key.to_owned(), sql);
            }
        }
        Ok(Survey { columns, notes, rows, folders, location })
    }

    fn survey_parquet(&self, session: &Session, file: &SourceFile) -> Result<(Columns, Rows)> {
        let path = self.unzipped(file, session.limit())?;
        let path =
            if file.format == Format::Avro { avro::as_parquet(self, &path, session.limit())? } else { path };
        let footer = Footer::read(&path)?;
        let mut columns = Columns::default();
        for column in footer.schema.iter() {
            *columns.entry(&column.name) = Evidence::Typed(column.kind.clone());
        }
        Ok((columns, Rows::Parquet(path, footer)))
    }

    /// The table's schema: what the evidence allows, except where `types` says otherwise.
    pub fn schema(&self, session: &mut Session, columns: &Columns) -> Result<Schema> {
        let inferred = columns.iter().map(|(name, evidence)| Column::new(name, evidence.kind()));
        let mut schema: Vec<Column> = inferred.collect();
        for (name, spelling) in &self.options.types {
            let Some(column) = schema.iter_mut().find(|column| column.is_named(name)) else {
                let hint = nearest_or_all(name, columns.iter().map(|(name, _)| name));
                return Err(Error::step(format!("`types` names the unknown column `{name}`")).hint(hint));
            };
            let described = session.describe(&format!("select cast(null as {spelling})"));
            let described =
                described.map_err(|failure| failure.error.context(format!("the type of `{name}`")))?;
            column.kind = sql_type::parse(&described[0].1, &sql_type::WIDEST)?;
        }
        Schema::new(schema)
    }

    /// Writes the surveyed file to `path` in `schema`, which came from `columns`. Gives the number of rows.
    pub fn write(
        &self,
        session: &mut Session,
        survey: &Survey,
        columns: &Columns,
        schema: &Schema,
        path: &Path,
    ) -> Result<u64> {
        let rows = match &survey.rows {
            _ if survey.columns.is_empty() => "(select 1 where false)".to_owned(),
            Rows::Parquet(file, footer) if footer.is_stored && footer.schema == *schema => {
                // A file that was fetched or unzipped into the scratch folder is a copy already.
                if file.parent() != path.parent() || std::fs::hard_link(file, path).is_err() {
                    bytes::copy_file(file, path, session.limit())?;
                }
                return Ok(footer.rows);
            }
            Rows::Parquet(file, footer) => format!("({})", footer.stored_query(file)),
            Rows::Texts(query, _) => format!("({query})"),
            Rows::Json(records) => {
                records.relation(&survey.columns, columns).map_err(|error| error.at(&survey.location))?
            }
        };
        let list = select_list(schema, |_, column| {
            let null = format!("null::{}", sql_type::name(&column.kind.stored()));
            let Some((name, own)) = survey.columns.find(&column.name) else { return null };
            let value = survey.folders.get(name).cloned().unwrap_or_else(|| identifier(name));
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
        let written = session.write_stored(&format!("select {list} from {rows}"), path);
        match (written.map_err(|failure| json::explained(failure.error).at(&survey.location))?, &survey.rows)
        {
            (written, Rows::Texts(_, seen)) if written != *seen => {
                let error = Error::step(format!("the file had {seen} rows, and then {written}"));
                Err(error.hint("run again once it is complete").at(&survey.location))
            }
            (written, _) => Ok(written),
        }
    }

    /// Makes text final, so that a later file which settles a doubt does not narrow the column.
    pub fn close(&self, columns: &mut Columns) {
        columns.close(&|name| !self.is_declared(name));
    }

    fn is_declared(&self, column: &str) -> bool {
        self.options.types.keys().any(|key| key.eq_ignore_ascii_case(column))
    }

    /// What the user should know about columns that stayed text for want of a way to tell.
    pub fn doubts(&self, columns: &Columns) -> Vec<String> {
        let undeclared = columns.iter().filter(|(name, _)| !self.is_declared(name));
        let doubts = undeclared.filter_map(|(name, evidence)| Some((name, evidence.doubt(name)?)));
        let note = |(name, doubt): (&str, scalars::Doubt)| {
            let advice = match &doubt.lines[..] {
                [one, other] => self.settle_either(one, other),
                lines => self.settle(&lines.concat()),
            };
            format!("column `{name}` stays text, since {}; {advice}", doubt.reason)
        };
        doubts.map(note).collect()
    }

    /// A line of options, and where it goes.
    fn place(&self, line: &str) -> String {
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
