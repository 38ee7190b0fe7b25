//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use tablemill_engine::RunOptions;
use tablemill_model::Selection;

/// A build system for tables: SQL, Python and R steps, run only when stale, published in one commit.
#[derive(Parser)]
#[command(name = "tablemill", bin_name = "tablemill", version, arg_required_else_help = true)]
pub struct Cli {
    /// Work in the project that holds this folder
    #[arg(
        short = 'C',
        long = "project",
        value_name = "DIR",
        global = true,
        default_value = ".",
        hide_default_value = true
    )]
    pub folder: PathBuf,
    /// Lay `[env.NAME]` over the project's settings [default: $TABLEMILL_ENV]
    #[arg(long, value_name = "NAME", global = true)]
    pub env: Option<String>,
    /// Set a variable; may be repeated
    #[arg(long = "var", value_name = "KEY=VALUE", global = true, value_parser = assignment)]
    pub vars: Vec<(String, String)>,
    /// Report as JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a small working project
    Init {
        /// Where to write it [default: here]
        #[arg(value_name = "DIR")]
        target: Option<PathBuf>,
    },
    /// Build what is stale, and publish it in one commit
    Run(RunArgs),
    /// Say what `run` would do and why, and validate the project
    Plan(RunArgs),
    /// Query the published tables
    Sql {
        /// A query in DuckDB's SQL, or `-` to read it from standard input
        #[arg(allow_hyphen_values = true)]
        query: String,
        #[arg(long, value_enum, default_value_t)]
        format: RowFormat,
        #[command(flatten)]
        at: At,
    },
    /// List the tables
    Ls {
        /// Also list retired tables
        #[arg(long, short)]
        all: bool,
        #[command(flatten)]
        at: At,
    },
    /// Describe one table: its step, columns, versions and first rows
    Show {
        table: String,
        /// How many rows to show
        #[arg(long, short = 'n', default_value_t = 10)]
        rows: u64,
        #[command(flatten)]
        at: At,
    },
    /// List runs; or show one run with what it printed, or one table's versions
    Log {
        /// A table, or the start of a run's or a commit's id
        subject: Option<String>,
        /// How many to list
        #[arg(long, short = 'n', default_value_t = 20)]
        limit: u32,
    },
    /// Draw how the tables depend on each other
    Graph {
        #[command(flatten)]
        selection: SelectionArgs,
        #[arg(long, value_enum, default_value_t)]
        format: GraphFormat,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct At {
    /// Read the tables as they were at this commit
    #[arg(long, value_name = "COMMIT")]
    pub at: Option<String>,
}

#[derive(Args)]
pub struct SelectionArgs {
    /// Tables or collections, with their upstream; `TABLE+` adds its downstream [default: all]
    #[arg(value_name = "TABLE")]
    pub tables: Vec<String>,
    /// Read upstream tables as published, and do not build them
    #[arg(long)]
    pub only: bool,
    /// Leave out a table, and read it as published; may be repeated
    #[arg(long, value_name = "TABLE")]
    pub exclude: Vec<String>,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub selection: SelectionArgs,
    /// Run the steps as if for the first time; a table that accumulates rows must be named
    #[arg(long)]
    pub full_refresh: bool,
    /// Publish what succeeds even if some steps fail
    #[arg(long)]
    pub keep_going: bool,
    /// How many steps may run at once [default: the number of cores]
    #[arg(long, short)]
    pub jobs: Option<std::num::NonZeroUsize>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum RowFormat {
    #[default]
    Table,
    Csv,
    /// One array of objects
    Json,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum GraphFormat {
    #[default]
    #[value(alias = "text")]
    Terminal,
    Mermaid,
    Dot,
}

impl SelectionArgs {
    pub fn options(&self) -> RunOptions {
        let selection =
            Selection { tables: self.tables.clone(), exclude: self.exclude.clone(), only: self.only };
        RunOptions { selection, ..RunOptions::default() }
    }
}

impl RunArgs {
    pub fn options(&self) -> RunOptions {
        RunOptions {
            full_refresh: self.full_refresh,
            keep_going: self.keep_going,
            jobs: self.jobs,
            ..self.selection.options()
        }
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
