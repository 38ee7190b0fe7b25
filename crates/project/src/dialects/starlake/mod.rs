//! Starlake projects: tasks and loads under `metadata/`, as ordinary steps.

mod attributes;
mod loads;
mod output;
mod settings;
mod tasks;
mod tests_folder;
mod variables;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tablemill_model::text::{joined, listed};
use tablemill_model::{Body, Error, Graph, Location, Result, Step, TableName};

use crate::Loader;
use crate::unit_tests::entries;
use settings::Yaml;
use variables::Variables;

pub(crate) use tests_folder::unit_tests;

pub const REJECTED: &str = "audit.rejected";
const METADATA: &str = "metadata";
const YAML: &str = ".sl.yml";

pub fn is_project(folder: &Path) -> bool {
    ["transform", "load", "application.sl.yml"].iter().any(|sign| folder.join(METADATA).join(sign).exists())
}

pub(super) fn has_environment(root: &Path, name: &str) -> bool {
    root.join(METADATA).join(format!("env.{name}{YAML}")).is_file()
}

/// The table of the task `domain.task`, which may have been given another name.
pub fn task_table(graph: &Graph, name: &str) -> Option<TableName> {
    let is_named = |step: &&Step| step.label.as_ref().is_some_and(|label| label.eq_ignore_ascii_case(name));
    graph.steps().iter().find(is_named).map(|step| step.name().clone())
}

pub fn is_about_loads(error: &Error) -> bool {
    error
        .location
        .as_ref()
        .is_none_or(|location| !location.file.starts_with(&format!("{METADATA}/transform/")))
}

/// The SQL that a task runs, with its variables filled in.
pub fn compiled(step: &Step) -> Result<String> {
    let query = match &step.body {
        Body::Query(query) => Some(query.text.as_str()),
        Body::Function(function) => function.entry["as_written"].as_str(),
        _ => None,
    };
    let query = query.ok_or_else(|| Error::usage(format!("`{}` is not a SQL task", step.name())))?.trim();
    let output = &step.outputs[0];
    let by = [&output.write.key, &output.write.partition].into_iter().find(|columns| !columns.is_empty());
    let by = by.map(|columns| format!(" by ({})", columns.join(", "))).unwrap_or_default();
    let main = format!(
        "-- Creates {0}, or is written to it as {1}{by}\n{query}",
        output.table,
        output.write.strategy.name()
    );
    let statements = |title: &str, statements: &[tablemill_model::Statement]| {
        statements.iter().map(|statement| format!("-- {title}\n{}", statement.text.trim())).collect()
    };
    Ok(joined(
        [statements("presql", &output.before), vec![main], statements("postsql", &output.after)].concat(),
        ";\n\n",
    ) + ";\n")
}

/// What all tasks and loads of a project share.
struct Project<'a> {
    config: &'a crate::Config,
    inspector: &'a dyn crate::Inspector,
    variables: Variables,
    application: Yaml,
    /// Remarks, each with the files that it is about.
    remarks: RefCell<BTreeMap<String, Vec<String>>>,
}

pub(super) fn load(loader: &mut Loader) -> Result<()> {
    if !is_project(&loader.config.root) {
        return Ok(());
    }
    let project = match Project::open(loader) {
        Ok(project) => project,
        Err(error) => return loader.report(error, &[]),
    };
    let (loads, tasks) = (loads::find(&project, loader)?, tasks::find(&project, loader)?);
    let tables: Vec<TableName> = loads
        .iter()
        .map(|load| load.table.clone())
        .chain(tasks.iter().map(|task| task.table.clone()))
        .collect();
    loads::add(&project, loader, &loads)?;
    for task in &tasks {
        let step = task.step(&project, loader, &tables);
        loader.add(step, std::slice::from_ref(&task.table), &Location::file(&task.file))?;
    }
    for (remark, mut files) in project.remarks.take() {
        files.dedup();
        let more = files.split_off(files.len().min(3)).len();
        loader.inspector.note(&format!(
            "{remark}: {}{}",
            listed(files),
            if more > 0 { format!(" and {more} more") } else { String::new() }
        ));
    }
    Ok(())
}

impl<'a> Project<'a> {
    fn open(loader: &Loader<'a>) -> Result<Self> {
        let (config, inspector) = (loader.config, loader.inspector);
        let (variables, broken_macros) = Variables::load(config)?;
        broken_macros
            .iter()
            .for_each(|error| inspector.note(&format!("these macros cannot be used: {error}")));
        let application = variables.yaml(&format!("{METADATA}/application{YAML}"), "application")?;
        Ok(Self { config, inspector, variables, application, remarks: RefCell::default() })
    }

    fn remark(&self, remark: String, file: &str) {
        self.remarks.borrow_mut().entry(remark).or_default().push(file.to_owned());
    }

    /// Reports the keys of `settings` that are not among those which take effect, or need none.
    fn report_others(&self, settings: &Yaml, honoured: &[&str]) {
        for key in settings.keys().filter(|key| !honoured.contains(key)) {
            self.remark(format!("`{key}` is not applied"), &settings.file);
        }
    }

    /// The folders in `metadata/<kind>`, each a domain.
    fn domains(&self, kind: &str) -> Result<Vec<PathBuf>> {
        let folder = self.config.root.join(METADATA).join(kind);
        let all = if folder.is_dir() { entries(&folder)? } else { Vec::new() };
        Ok(all
            .into_iter()
            .filter(|path| path.is_dir() && !crate::sources::is_passed_over(name_of(path)))
            .collect())
    }
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
