//! Turns a project's folder into steps.
//!
//! Loading never stops at a broken file: each error becomes a [`Problem`] in the graph, so that all are
//! reported together and steps that need none of them can run. Whatever needs an engine or a worker
//! is asked of an [`Inspector`], which caches the answers.

pub mod config;
pub mod connections;
mod depends;
pub mod dialects;
pub mod functions;
mod header;
mod python;
mod r;
mod sources;
mod spark;
mod sql;
mod tables;
mod template;
mod text_file;
mod triggers;
pub mod unit_tests;
mod yaml_limits;

use tablemill_model::{
    Body, Error, Graph, Location, Outline, Problem, Query, Result, Runtime, Step, TableName,
};

pub use config::{Config, Overrides};
pub use python::Discovery;

pub trait Inspector {
    /// What a query reads.
    fn outline(&self, query: &Query) -> Result<Outline>;

    /// Has a worker read a file and describe its steps. `adapter` is the module that does so.
    fn discover(&self, runtime: Runtime, adapter: &str, file: &str) -> Result<Discovery>;

    /// What a function in a Python module gives, which must follow from its arguments alone.
    fn call(&self, module: &str, function: &str, arguments: serde_json::Value) -> Result<serde_json::Value>;

    /// The published tables that scripts saved, and no step builds.
    fn saved_tables(&self) -> Vec<TableName>;

    /// Tells the user of something that does not keep the project from running.
    fn note(&self, note: &str);

    /// The digest of a file's bytes; the path is absolute, or relative to the project.
    fn digest(&self, path: &str) -> Result<String>;
}

pub fn load(config: &Config, inspector: &dyn Inspector) -> Result<Graph> {
    let functions = functions::Functions::new(config, inspector);
    let mut loader = Loader { config, inspector, functions, steps: Vec::new(), problems: Vec::new() };
    let unclaimed = tables::load(&mut loader)?;
    dialects::load(&mut loader)?;
    sources::link(&mut loader, unclaimed)?;
    for table in inspector.saved_tables() {
        let is_broken = loader.problems.iter().any(|problem| problem.tables.contains(&table));
        if !is_broken && !loader.steps.iter().any(|step| step.produces(&table)) {
            loader.steps.push(Step::new(table, Body::Saved, Location::file("a script")));
        }
    }
    Ok(triggers::checked(loader.steps, loader.problems))
}

/// What front ends read from and add to.
struct Loader<'a> {
    config: &'a Config,
    inspector: &'a dyn Inspector,
    functions: functions::Functions<'a>,
    steps: Vec<Step>,
    problems: Vec<Problem>,
}

impl Loader<'_> {
    /// Adds a step, or the reason why `tables` have none. Fails only if the trouble is not the project's.
    fn add(&mut self, step: Result<Step>, tables: &[TableName], location: &Location) -> Result<()> {
        match step {
            Ok(step) => self.steps.push(step),
            Err(error) => self.report(error.at(location), tables)?,
        }
        Ok(())
    }

    fn report(&mut self, error: Error, tables: &[TableName]) -> Result<()> {
        use tablemill_model::Kind;
        if matches!(error.kind, Kind::System | Kind::Interrupted | Kind::Internal) {
            return Err(error);
        }
        self.problems.push(Problem { error: error.of_kind(Kind::Project), tables: tables.to_vec() });
        Ok(())
    }
}
