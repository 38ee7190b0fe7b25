//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use tablemill_engine::RunOptions;
use tablemill_model::Selection;
use tablemill_model::ancestry::OnRewrite;

use crate::commands::connections::ConnectionCommand;
use crate::commands::deliveries::DeliveriesCommand;
use crate::commands::secret::SecretCommand;
use crate::commands::serve::{QueryArgs, ServeArgs};
use crate::commands::store::StoreCommand;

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
    /// Keep the project current as files, commits and schedules come, and answer an HTTP API
    Serve(ServeArgs),
    /// Give an assistant tools for the project, over MCP on standard input and output
    Mcp(QueryArgs),
    /// End the warm Spark processes that runs have left in the background
    Stop,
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
        /// A table, or one version of it, such as `sales.daily@HEAD~1`
        table: String,
        /// How many rows to show
        #[arg(long, short = 'n', default_value_t = 10)]
        rows: u64,
        #[command(flatten)]
        at: At,
    },
    /// List runs; or show one run with what it printed, or one table's versions
    Log {
        /// A table; the start of a run's or a commit's id; or a branch or `HEAD~n`, for the run of that commit
        subject: Option<String>,
        /// How many to list
        #[arg(long, short = 'n', default_value_t = 20)]
        limit: u32,
        #[command(flatten)]
        at: At,
    },
    /// Draw how the tables depend on each other
    Graph {
        #[command(flatten)]
        selection: SelectionArgs,
        #[arg(long, value_enum, default_value_t)]
        format: GraphFormat,
    },
    /// Compare two versions of a table, or all tables of two commits or branches
    ///
    /// `diff TABLE` shows its last change. `diff dev` compares `main` with `dev`. `diff TABLE FROM TO` and
    /// `diff FROM TO` take commits, branches or `HEAD~n`; so does `TABLE@FROM`.
    Diff {
        #[arg(value_name = "TABLE|VERSION", num_args = 0..=3)]
        subjects: Vec<String>,
        /// The columns that identify a row [default: the step's key, or its unique check]
        #[arg(long, value_delimiter = ',', value_name = "COLUMN")]
        key: Vec<String>,
        /// How many differing rows to show
        #[arg(long, short = 'n', default_value_t = 10)]
        rows: u64,
    },
    /// Publish earlier versions again, as a new commit
    ///
    /// `restore TABLE@HEAD~1` and `restore TABLE --to COMMIT` restore one table; `restore COMMIT`, all of them.
    Restore {
        #[arg(value_name = "TABLE|COMMIT")]
        subjects: Vec<String>,
        /// The commit, branch or `HEAD~n` to go back to
        #[arg(long, alias = "at", value_name = "VERSION")]
        to: Option<String>,
        /// The branch to publish on
        #[arg(long, default_value = "main")]
        branch: String,
    },
    /// List branches, or create or delete one
    Branch {
        name: Option<String>,
        /// The commit or branch to start from [default: main]
        #[arg(long, requires = "name", conflicts_with = "delete", value_name = "COMMIT")]
        from: Option<String>,
        #[arg(long, short, requires = "name")]
        delete: bool,
    },
    /// Free the files of versions that are no longer in use
    Gc {
        /// Keep every version that was current within this time, such as `12h` or `30d`
        #[arg(long, aliases = ["retention", "older-than"], default_value = "7d", value_name = "TIME", value_parser = duration)]
        keep: std::time::Duration,
        /// Only say what would be freed
        #[arg(long)]
        dry_run: bool,
    },
    /// Check the catalog, every data file and every target
    Verify {
        /// Build damaged tables again where that is possible, and send lost targets again
        #[arg(long)]
        repair: bool,
    },
    /// Manage the store
    #[command(subcommand)]
    Store(StoreCommand),
    /// Run unit tests: each step on small input files, against an expected file
    Test(TestArgs),
    /// Run Python in the project, with the dialects importable
    #[command(disable_help_flag = true)]
    Python {
        /// A script and its arguments, or any of Python's own, such as `-m pytest`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<std::ffi::OsString>,
    },
    #[command(flatten)]
    Starlake(crate::commands::starlake::Command),
    /// Check and list connections to other systems
    #[command(subcommand, alias = "connections")]
    Connection(ConnectionCommand),
    /// Keep secrets for connections and steps, outside the project
    #[command(subcommand, alias = "secrets")]
    Secret(SecretCommand),
    /// List, retry or drop what is still owed to other systems
    Deliveries {
        #[command(subcommand)]
        command: Option<DeliveriesCommand>,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct At {
    /// Read the tables as they were at this commit, or as they are on this branch
    #[arg(long, visible_alias = "branch", value_name = "COMMIT")]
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
    /// Say what the named table does where it could double or miss rows: replace, append or skip
    #[arg(long, value_name = "CHOICE", conflicts_with = "full_refresh")]
    pub on_rewrite: Option<OnRewrite>,
    /// Publish what succeeds even if some steps fail
    #[arg(long)]
    pub keep_going: bool,
    /// Publish, and leave the deliveries for a later run
    #[arg(long)]
    pub no_deliver: bool,
    /// How many steps may run at once [default: the number of cores]
    #[arg(long, short)]
    pub jobs: Option<std::num::NonZeroUsize>,
    /// Publish on this branch, which starts from `main` if it is new, and leave `main` alone
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
}

#[derive(Args)]
pub struct TestArgs {
    /// Tables or collections whose tests to run [default: all]
    #[arg(value_name = "TABLE")]
    pub tables: Vec<String>,
    /// Only the cases of this name
    #[arg(long, visible_alias = "test", value_name = "NAME")]
    pub case: Option<String>,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    #[command(flatten)]
    pub starlake: crate::commands::starlake::TestFilter,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum RowFormat {
    #[default]
    Table,
    Csv,
    /// One array of objects
    Json,
    /// One object a line
    Jsonl,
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
            on_rewrite: self.on_rewrite,
            keep_going: self.keep_going,
            no_deliver: self.no_deliver,
            jobs: self.jobs,
            branch: self.branch.clone(),
            ..self.selection.options()
        }
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn duration(text: &str) -> Result<std::time::Duration, &'static str> {
    tablemill_model::options::parse_duration(text).ok_or("write it like `30m`, `12h` or `7d`")
}
