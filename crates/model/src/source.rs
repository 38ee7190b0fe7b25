//! Data files that make a table, and the options for reading them.

pub mod folder;

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Csv,
    Tsv,
    /// One array of objects, or objects one after another.
    #[serde(alias = "jsonl", alias = "ndjson")]
    Json,
    Parquet,
    Avro,
    /// A spreadsheet. The reader names the way out for those that are not `.xlsx`.
    Xlsx,
    /// Not rows: the file is kept as it is.
    Files,
}

impl Format {
    /// The format that a file's name tells, and the name without that ending.
    pub fn of_file(name: &str) -> Option<(Format, &str)> {
        let name = if is_gzipped(name) { &name[..name.len() - ".gz".len()] } else { name };
        let (stem, extension) = name.rsplit_once('.')?;
        let format = match extension.to_ascii_lowercase().as_str() {
            "csv" => Format::Csv,
            "tsv" => Format::Tsv,
            "json" | "jsonl" | "ndjson" => Format::Json,
            "parquet" => Format::Parquet,
            "avro" => Format::Avro,
            "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Format::Xlsx,
            _ => return None,
        };
        Some((format, stem))
    }

    pub fn extension(self) -> &'static str {
        ["csv", "tsv", "jsonl", "parquet", "avro", "xlsx", "bin"][self as usize]
    }
}

/// Whether a name is that of a hidden, temporary or marker file, such as `.DS_Store`, `~$a.csv` or `_SUCCESS`.
pub fn is_passed_over(name: &str) -> bool {
    name.starts_with(['.', '~']) || (name.starts_with('_') && !name.contains('='))
}

pub fn is_gzipped(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".gz")
}

/// How a file is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Gzip,
    Bzip2,
    Zstd,
    Zip,
}

impl Packing {
    /// The packing that a file's name tells, and the name without that ending.
    pub fn of_file(name: &str) -> Option<(Packing, &str)> {
        let (inner, ending) = name.rsplit_once('.')?;
        let packing = match ending.to_ascii_lowercase().as_str() {
            "gz" => Packing::Gzip,
            "bz2" => Packing::Bzip2,
            "zst" | "zstd" => Packing::Zstd,
            "zip" => Packing::Zip,
            _ => return None,
        };
        Some((packing, inner))
    }
}

/// Which rows get the value of a cell that spans several.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Merged {
    Repeat,
    First,
}

/// Where reading options are written, for the messages that ask for one.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Home {
    /// Under `[sources]` in the project's settings.
    #[default]
    Project,
    /// Under `[sources]` in this file.
    Toml(String),
    /// In this file, under this key.
    Yaml(String, String),
    /// In this argument of the user's code, which has its own names for some.
    Code(String, IndexMap<String, String>),
}

/// What a `[sources]` entry settles that the files themselves leave open.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadOptions {
    pub format: Option<Format>,
    pub delimiter: Option<char>,
    pub header: Option<bool>,
    /// Lines above the header.
    pub skip: Option<usize>,
    pub encoding: Option<String>,
    /// The decimal mark: `.` or `,`.
    pub decimal: Option<char>,
    pub date_format: Option<String>,
    pub timestamp_format: Option<String>,
    /// Spellings of null, besides an empty field.
    pub nulls: Vec<String>,
    /// SQL types by column, in place of inferred ones.
    pub types: IndexMap<String, String>,
    /// Whether every plain column is text, for a caller that has its own rules.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub all_text: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merged: Option<Merged>,
    /// Whether words right below the header are units, and no data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub units: Option<bool>,
    /// Whether a total and notes at the end are no data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub footer: Option<bool>,
    /// The character around fields that hold the delimiter; empty for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quote: Option<String>,
    /// Whether dates, and numbers such as `$1,200`, stay text, for code that was written to parse them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_plain: bool,
    /// Whether a row of text that equals the header is no data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeated_header: Option<bool>,
    /// Whether a new file may lack some columns and bring others.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub union_by_name: bool,
    #[serde(skip_serializing)]
    pub home: Home,
}

impl ReadOptions {
    pub const KEYS: [&str; 17] = [
        "format",
        "delimiter",
        "quote",
        "header",
        "skip",
        "encoding",
        "decimal",
        "date_format",
        "timestamp_format",
        "nulls",
        "types",
        "sheet",
        "merged",
        "units",
        "footer",
        "repeated_header",
        "union_by_name",
    ];
}

#[derive(Clone, Debug, PartialEq)]
pub struct SourceFile {
    pub path: PathBuf,
    /// The path below the source's folder. It identifies the file from one version to the next.
    pub name: String,
    /// The path as messages show it.
    pub shown: String,
    pub format: Format,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// In name order; never empty. Those of a table's format are its rows.
    pub files: Vec<SourceFile>,
    pub options: ReadOptions,
    pub readers: Readers,
}

/// How the steps that read a source take it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Readers {
    pub as_table: bool,
    pub as_files: bool,
}

impl Source {
    pub fn data_files(&self) -> impl Iterator<Item = &SourceFile> {
        self.files.iter().filter(|file| file.format != Format::Files)
    }

    /// Whether the files themselves are stored, beside or in place of their rows.
    pub fn keeps_files(&self) -> bool {
        self.readers.as_files || self.data_files().next().is_none()
    }

    /// The files that the stored version depends on, or that would make it fail.
    pub fn files_used(&self) -> impl Iterator<Item = &SourceFile> {
        let all = self.keeps_files();
        let may_hold_rows = |file: &SourceFile| folder::role(&file.name) != folder::Role::NoRows;
        self.files.iter().filter(move |file| all || file.format != Format::Files || may_hold_rows(file))
    }
}

/// Files that arrive in a folder. Those not read before make a batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    /// In the order in which they count as having arrived, each with how its rows are written. May be empty.
    pub files: Vec<(SourceFile, crate::Write)>,
    /// The columns that are used. A file with none of them is not one of this table's.
    pub columns: Vec<String>,
    pub options: ReadOptions,
    /// For each output, a query over [`Load::ROWS`].
    pub queries: Vec<String>,
}

impl Load {
    /// The new files' rows, with one more column that names each row's file.
    pub const ROWS: &str = "incoming";
    pub const FILE: &str = "__file";
}
