//! From arguments to an exit code.

pub mod connections;
pub mod deliveries;
mod graph;
mod history;
mod init;
mod log;
mod python;
mod run;
pub mod secret;
pub mod serve;
mod sql;
pub mod starlake;
mod stop;
pub mod store;
mod tables;
mod test;

use std::ffi::OsString;
use std::sync::Arc;

use clap::{CommandFactory, Parser};
use tablemill_engine::{Event, Host, Overrides, Reporter, RunReport, Workspace, guarded};
use tablemill_model::text::did_you_mean;
use tablemill_model::{Error, Kind, Limit, Result};

use crate::arguments::{Cli, Command, RowFormat};
use crate::diagnostic::{Level, render};
use crate::output::{self, err, out};
use crate::progress::Progress;

const SUCCEEDED: i32 = 0;
const FAILED: i32 = 1;
const INVALID: i32 = 2;
pub const INTERRUPTED: i32 = 130;

/// What every command that works on a project is given.
struct Call<'a> {
    workspace: &'a Workspace,
    progress: &'a Progress,
    json: bool,
}

pub fn main(arguments: Vec<OsString>, host: Host, limit: Limit) -> i32 {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(error) => return error.print().map_or(FAILED, |()| error.exit_code()),
    };
    let progress = Arc::new(Progress::to_stderr(&cli.folder));
    let outcome = guarded(|| dispatch(&cli, host, limit, &progress));
    progress.finish();
    outcome.map_err(tablemill_engine::connect::mask::error).unwrap_or_else(|error| {
        if error.message.is_empty() {
            return SUCCEEDED;
        }
        err(&render(&error, &progress.root(), Level::Error));
        let _ = match cli.command {
            _ if !cli.json => Ok(()),
            Command::Run(_) | Command::Starlake(_) => output::json(&RunReport::of_error(error.clone())),
            // Rows may have been written already.
            Command::Sql { .. } => Ok(()),
            _ => output::json(&serde_json::json!({ "errors": error.clone().into_list() })),
        };
        exit_code(&error)
    })
}

fn exit_code(error: &Error) -> i32 {
    match error.kind {
        Kind::Usage | Kind::Project => INVALID,
        Kind::Interrupted => INTERRUPTED,
        _ => FAILED,
    }
}

fn dispatch(cli: &Cli, host: Host, limit: Limit, progress: &Arc<Progress>) -> Result<i32> {
    let env = cli.env.clone().or_else(|| std::env::var("TABLEMILL_ENV").ok().filter(|name| !name.is_empty()));
    let mut overrides = Overrides { env, var_texts: cli.vars.clone(), ..Overrides::default() };
    if let Command::Starlake(command) = &cli.command {
        command.add_overrides(&mut overrides)?;
    }
    let (python_host, serving) = (host.clone(), limit.clone());
    let site = || serve::site(cli, &overrides, &python_host, progress);
    let on_project = |command: &dyn Fn(&Call) -> Result<i32>| {
        let workspace = Workspace::open(&cli.folder, &overrides, host, limit, progress.clone())?;
        progress.set_root(&workspace.config.root);
        note_misspelt_vars(cli, &workspace, progress);
        command(&Call { workspace: &workspace, progress, json: cli.json })
    };
    let done = |outcome: Result<()>| outcome.map(|()| SUCCEEDED);
    match &cli.command {
        Command::Init { target } => done(init::init(&cli.folder, target.as_deref(), cli.json)),
        Command::Run(arguments) => on_project(&|call| run::run(call, &arguments.options())),
        Command::Plan(arguments) => on_project(&|call| run::plan(call, &arguments.options())),
        Command::Serve(arguments) => done(serve::serve(site()?, arguments, &serving, cli.json)),
        Command::Mcp(arguments) => done(serve::mcp(site()?, arguments, &serving)),
        Command::Stop => done(stop::stop(&serving, cli.json)),
        Command::Sql { query, format, at } => {
            let format = if cli.json { RowFormat::Json } else { *format };
            on_project(&|call| done(sql::sql(call, query, format, at.at.as_deref())))
        }
        Command::Ls { all, at } => on_project(&|call| done(tables::ls(call, *all, at.at.as_deref()))),
        Command::Show { table, rows, at } => {
            on_project(&|call| done(tables::show(call, table, *rows, at.at.as_deref())))
        }
        Command::Log { subject, limit, at } => {
            on_project(&|call| done(log::log(call, subject.as_deref(), *limit, at.at.as_deref())))
        }
        Command::Diff { subjects, key, rows } => {
            on_project(&|call| done(history::diff(call, subjects, key, *rows)))
        }
        Command::Restore { subjects, to, branch } => {
            on_project(&|call| done(history::restore(call, subjects, to.as_deref(), branch)))
        }
        Command::Branch { name, from, delete } => {
            on_project(&|call| done(history::branch(call, name.as_deref(), from.as_deref(), *delete)))
        }
        Command::Gc { keep, dry_run } => on_project(&|call| done(history::gc(call, *keep, *dry_run))),
        Command::Verify { repair } => on_project(&|call| store::verify(call, *repair)),
        Command::Store(command) => on_project(&|call| store::store(call, command)),
        Command::Test(arguments) => on_project(&|call| test::test(call, arguments)),
        Command::Python { arguments } => python::python(&cli.folder, &overrides, &python_host, arguments),
        Command::Starlake(command) => on_project(&|call| command.run(call)),
        Command::Graph { selection, format } => {
            on_project(&|call| done(graph::graph(call, &selection.options(), *format)))
        }
        Command::Connection(command) => on_project(&|call| connections::connection(call, command)),
        Command::Secret(command) => done(secret::secret(&cli.folder, &overrides, command, cli.json)),
        Command::Deliveries { command } => on_project(&|call| deliveries::deliveries(call, command.as_ref())),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "tablemill", &mut script);
            done(out(&String::from_utf8_lossy(&script)))
        }
    }
}

/// A variable need not be declared, so a slip in its name would otherwise pass without a word.
fn note_misspelt_vars(cli: &Cli, workspace: &Workspace, progress: &Progress) {
    let declared = workspace.config.section("vars");
    // Any short name is near some other.
    for (name, _) in cli.vars.iter().filter(|(name, _)| name.len() > 2 && !declared.contains_key(name)) {
        if let Some(hint) = did_you_mean(name, declared.keys()) {
            progress.event(Event::Note(&format!("`[vars]` has no `{name}`; {hint}")));
        }
    }
}

impl Call<'_> {
    /// Writes `value` as JSON if that was asked for, and otherwise as `text` gives it.
    fn report<T: serde::Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        if self.json { output::json(value) } else { out(&text(value)) }
    }

    fn show_errors(&self, errors: &[Error]) {
        err(&errors
            .iter()
            .map(|error| render(error, &self.progress.root(), Level::Error))
            .collect::<String>());
    }
}

/// For text on standard output, which has no colour.
fn plain(text: &str) -> String {
    console::strip_ansi_codes(text).into_owned()
}
