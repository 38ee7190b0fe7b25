//! Turns a project's folder into steps.
//!
//! Loading never stops at a broken file: each error becomes a [`Problem`] in the graph, so that all are
//! reported together and steps that need none of them can run. Whatever needs an engine or a worker
//! is asked of an [`Inspector`], which caches the answers.

pub mod config;
mod depends;
mod header;
mod python;
mod sources;
mod sql;
mod tables;
mod template;
mod text_file;

use tablemill_model::{Error, Graph, Location, Outline, Problem, Query, Result, Step, TableName};

pub use config::{Config, Overrides};
pub use python::Discovery;

pub trait Inspector {
    /// What a query reads.
    fn outline(&self, query: &Query) -> Result<Outline>;

    /// Imports a Python file in a worker, with the named adapter module, and describes its steps.
    fn discover(&self, adapter: &str, file: &str) -> Result<Discovery>;

    /// The digest of a file's bytes; the path is absolute, or relative to the project.
    fn digest(&self, path: &str) -> Result<String>;
}

pub fn load(config: &Config, inspector: &dyn Inspector) -> Result<Graph> {
    let mut loader = Loader { config, inspector, steps: Vec::new(), problems: Vec::new() };
    tables::load(&mut loader)?;
    Ok(Graph::new(loader.steps, loader.problems))
}

/// What front ends read from and add to.
struct Loader<'a> {
    config: &'a Config,
    inspector: &'a dyn Inspector,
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
