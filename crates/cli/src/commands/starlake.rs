//! Starlake's verbs: `transform`, `load`, and its flags for `test`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand, ValueEnum};
use tablemill_engine::{Overrides, RunOptions};
use tablemill_model::{Body, Error, Graph, Result, Selection, Step, TableName};
use tablemill_project::dialects::starlake;
use tablemill_project::unit_tests::UnitTest;

use super::sql::Printer;
use super::{Call, SUCCEEDED, run};
use crate::arguments::RowFormat;

#[derive(Subcommand)]
pub enum Command {
    /// Run a Starlake task, whether or not it is stale
    Transform(Transform),
    /// Load the new files of a Starlake project into its tables
    Load(Load),
}

#[derive(Args)]
pub struct Transform {
    /// The task, as `domain.task`
    #[arg(long)]
    name: String,
    #[command(flatten)]
    options: Options,
    /// Run the tasks that it reads first
    #[arg(long)]
    recursive: bool,
    /// Print the result in place of writing it
    #[arg(long, value_name = "FORMAT", conflicts_with_all = ["recursive", "compile"])]
    interactive: Option<Interactive>,
    /// With `--interactive`: how many rows to print
    #[arg(long = "pageSize", requires = "interactive", value_name = "ROWS")]
    page_size: Option<u32>,
    /// With `--pageSize`: which page, from 1
    #[arg(long = "pageNumber", requires = "page_size", value_name = "N")]
    page_number: Option<std::num::NonZeroU32>,
    /// Print the SQL that would run
    #[arg(long)]
    compile: bool,
    /// Empty the table first
    #[arg(long, num_args = 0..=1, default_value = "false", default_missing_value = "true", action = clap::ArgAction::Set)]
    truncate: bool,
    /// Publish on this branch
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

#[derive(Args)]
pub struct Load {
    #[arg(long, value_delimiter = ',', value_name = "DOMAIN")]
    domains: Vec<String>,
    #[arg(long, value_delimiter = ',', value_name = "TABLE")]
    tables: Vec<String>,
    /// Load these files, in place of those in the incoming folders
    #[arg(long, value_delimiter = ',', value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
    /// Publish on this branch
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

#[derive(Args)]
struct Options {
    /// Variables, which a Python task gets as `--key value`; may be repeated
    #[arg(long, value_name = "KEY=VALUE,…")]
    options: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Interactive {
    Csv,
    /// One object a line
    Json,
    JsonArray,
    Table,
}

#[derive(Args)]
#[command(next_help_heading = "Starlake")]
pub struct TestFilter {
    /// Only the tests of loads
    #[arg(long)]
    load: bool,
    /// Only the tests of tasks
    #[arg(long)]
    transform: bool,
    #[arg(long)]
    domain: Option<String>,
    #[arg(long)]
    table: Option<String>,
}

impl TestFilter {
    pub fn allows(&self, test: &UnitTest) -> bool {
        let is = |wanted: &Option<String>, name: &str| {
            wanted.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(name))
        };
        (self.load == self.transform || self.load != test.incoming.is_empty())
            && is(&self.domain, test.table.collection().unwrap_or_default())
            && is(&self.table, test.table.table())
    }
}

/// Where a Starlake project expects its test report.
pub fn report_path(root: &Path) -> Option<PathBuf> {
    starlake::is_project(root).then(|| root.join("test-reports/junit.xml"))
}

impl Command {
    pub(super) fn add_overrides(&self, overrides: &mut Overrides) -> Result<()> {
        let (Command::Transform(Transform { options, .. }) | Command::Load(Load { options, .. })) = self;
        let mut pairs: Vec<(String, String)> = Vec::new();
        for piece in options.options.iter().flat_map(|list| list.split(',')).filter(|piece| !piece.is_empty())
        {
            match (piece.split_once('='), pairs.last_mut()) {
                (Some((key, value)), _) => pairs.push((key.trim().to_owned(), value.to_owned())),
                // A comma inside a value.
                (None, Some((_, value))) => value.extend([",", piece]),
                (None, None) => {
                    return Err(Error::usage(format!("`--options {piece}` has no value"))
                        .hint("write `--options key=value`"));
                }
            }
        }
        overrides.var_texts.extend(pairs);
        if let Command::Load(load) = self {
            let found = |file: &PathBuf| {
                file.canonicalize()
                    .map_err(|error| Error::usage(format!("cannot open `{}`: {error}", file.display())))
            };
            overrides.only_files = load.files.iter().map(found).collect::<Result<_>>()?;
        }
        Ok(())
    }

    pub(super) fn run(&self, call: &Call) -> Result<i32> {
        let graph = call.workspace.graph()?;
        match self {
            Command::Transform(transform) => transform.run(call, &graph),
            Command::Load(load) => load.run(call, &graph),
        }
    }
}

fn only(tables: impl Iterator<Item = String>, branch: &Option<String>) -> RunOptions {
    let selection = Selection { tables: tables.collect(), only: true, ..Selection::default() };
    RunOptions { selection, branch: branch.clone(), ..RunOptions::default() }
}

fn is_task(step: &Step) -> bool {
    matches!(step.body, Body::Query(_) | Body::Function(_))
}

impl Transform {
    fn run(&self, call: &Call, graph: &Graph) -> Result<i32> {
        let table = starlake::task_table(graph, &self.name).unwrap_or_else(|| TableName::new(&self.name));
        let Some(index) = graph.producer(&table) else {
            return run::run(call, &only([self.name.clone()].into_iter(), &None));
        };
        let step = &graph.steps()[index];
        if self.compile {
            let compiled = starlake::compiled(step)?;
            return call
                .report(&serde_json::json!({ "name": table, "sql": compiled }), |_| compiled.clone())
                .map(|()| SUCCEEDED);
        }
        if let Some(format) = self.interactive {
            let mut printer = Printer::new(match format {
                Interactive::Csv => RowFormat::Csv,
                Interactive::Json => RowFormat::Jsonl,
                Interactive::JsonArray => RowFormat::Json,
                Interactive::Table => RowFormat::Table,
            });
            let skipped = |size: u32| {
                u64::from(size) * u64::from(self.page_number.map_or(0, |number| number.get() - 1))
            };
            let page = self
                .page_size
                .map(|size| format!("limit {size} offset {}", skipped(size)))
                .unwrap_or_default();
            call.workspace.preview(&table, &page, printer.cells(), &mut printer)?;
            return printer.finish().map(|()| SUCCEEDED);
        }
        // A plan also knows the tables that scripts asked for when they last ran.
        let plan =
            call.workspace.plan(&RunOptions { branch: self.branch.clone(), ..RunOptions::default() })?;
        let upstream = |step: usize| {
            let planned = plan.steps.iter().find(|planned| planned.name == *graph.steps()[step].name());
            let inputs = planned
                .into_iter()
                .flat_map(|planned| &planned.inputs)
                .filter_map(|table| graph.producer(table));
            inputs.filter(|&other| self.recursive && is_task(&graph.steps()[other])).collect()
        };
        let tasks = graph
            .order_from([index].into_iter(), upstream)
            .into_iter()
            .map(|step| graph.steps()[step].name().to_string());
        let mut options = RunOptions { force: true, ..only(tasks, &self.branch) };
        options.truncate = self.truncate.then(|| table.clone());
        if self.recursive {
            // Not `only`, so that a task which a script names as it runs is built too.
            options.selection.only = false;
            options.selection.exclude = graph
                .steps()
                .iter()
                .filter(|step| matches!(step.body, Body::Load(_)))
                .map(|step| step.name().to_string())
                .collect();
        }
        run::run(call, &options)
    }
}

impl Load {
    fn run(&self, call: &Call, graph: &Graph) -> Result<i32> {
        let is = |wanted: &[String], names: &[&str]| {
            wanted.is_empty()
                || wanted.iter().any(|wanted| names.iter().any(|name| wanted.eq_ignore_ascii_case(name)))
        };
        let is_wanted = |table: &TableName| {
            is(&self.domains, &[table.collection().unwrap_or_default()])
                && is(&self.tables, &[table.table(), table.as_str()])
        };
        let loads = graph.steps().iter().filter_map(|step| {
            if let Body::Load(load) = &step.body { Some((step.name(), load)) } else { None }
        });
        let loads: Vec<_> = loads.filter(|(table, _)| is_wanted(table)).collect();
        let broken = graph.problems().iter().filter(|problem| {
            starlake::is_about_loads(&problem.error) && problem.tables.first().is_none_or(is_wanted)
        });
        Error::all(broken.map(|problem| problem.error.clone()))?;
        let taken = |path: &&PathBuf| {
            loads.iter().any(|(_, load)| load.files.iter().any(|(file, _)| file.path == **path))
        };
        if let Some(path) = call.workspace.config.only_files.iter().find(|path| !taken(path)) {
            return Err(Error::usage(format!("`{}` matches the pattern of no chosen table", path.display())));
        }
        if loads.is_empty() {
            return Err(Error::usage("no table to load has these names")
                .hint("tables are defined in `metadata/load/<domain>/<table>.sl.yml`"));
        }
        let mut options = only(loads.iter().map(|(table, _)| table.to_string()), &self.branch);
        options.selection.tables.push(starlake::REJECTED.to_owned());
        run::run(call, &options)
    }
}
