//! Tasks: `metadata/transform/<domain>/<task>.{sql,sql.j2,py}`, with their settings.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tablemill_model::sql_text::{literal, tokens, without_terminator};
use tablemill_model::text::listed;
use tablemill_model::{
    At, Body, Error, Fact, Form, Function, Input, Location, Query, Result, Runtime, Statement, Step,
    TableName, digest, table_refs,
};

use super::output::{Dialect, Sections};
use super::settings::Yaml;
use super::{Project, YAML, name_of};
use crate::sql::{Engine, query_step};
use crate::unit_tests::entries;
use crate::{Loader, sources, spark, text_file};

/// The first that exists is the task's body.
const BODIES: [&str; 3] = [".sql", ".sql.j2", ".py"];
/// Keys that take effect, then keys that only describe.
const KEYS: [&str; 23] = [
    "name",
    "domain",
    "table",
    "write",
    "writeStrategy",
    "sink",
    "presql",
    "postsql",
    "expectations",
    "attributes",
    "syncStrategy",
    "parseSQL",
    "connectionRef",
    "taskTimeoutMs",
    "sql",
    "python",
    "database",
    "comment",
    "tags",
    "primaryKey",
    "attributesDesc",
    "_filenamePrefix",
    "_auditTableName",
];

pub(super) struct Task {
    pub table: TableName,
    /// Its body or, where that is inline, its settings.
    pub file: String,
    /// `domain.task`.
    name: String,
    settings: Yaml,
}

pub(super) fn find(project: &Project, loader: &mut Loader) -> Result<Vec<Task>> {
    let mut tasks = Vec::new();
    for folder in project.domains("transform")? {
        let shared = match project
            .variables
            .yaml(&project.config.shown(&folder.join(format!("_config{YAML}"))), "transform")
        {
            Ok(shared) => shared,
            Err(error) => {
                loader.report(error, &[])?;
                continue;
            }
        };
        project.report_others(&shared, &["name", "comment", "default", "tasks"]);
        project.report_others(&shared.part("default"), &KEYS);
        let (files, inline) = (entries(&folder)?, shared.parts("tasks"));
        let stem = |path| {
            BODIES
                .iter()
                .chain(&[YAML])
                .find_map(|ending| name_of(path).strip_suffix(ending))
                .map(str::to_owned)
        };
        let names: BTreeSet<String> = files
            .iter()
            .filter_map(|path| stem(path))
            .chain(inline.iter().filter_map(|task| task.text("name")))
            .collect();
        for name in names.into_iter().filter(|name| !sources::is_passed_over(name)) {
            let inline = inline.iter().find(|task| task.text("name").as_ref() == Some(&name));
            match task(project, &folder, &name, inline, &shared) {
                Ok(task) => tasks.extend(task),
                Err(error) => loader.report(error, &[TableName::within(name_of(&folder), &name)])?,
            }
        }
    }
    Ok(tasks)
}

/// `None` for a Python file that is only a helper.
fn task(
    project: &Project,
    folder: &Path,
    name: &str,
    inline: Option<&Yaml>,
    shared: &Yaml,
) -> Result<Option<Task>> {
    let config = project.config;
    let own = project.variables.yaml(&config.shown(&folder.join(format!("{name}{YAML}"))), "task")?;
    let own = inline.filter(|_| own.values.is_empty()).cloned().unwrap_or(own);
    project.report_others(&own, &KEYS);
    let is_configured = !own.values.is_empty();
    let settings =
        own.over(&shared.part("default"), &["sink", "options"], &["presql", "postsql", "expectations"]);
    let script =
        settings.text("python").into_iter().flat_map(|path| [folder.join(&path), config.path(&path)]);
    let file = match BODIES
        .iter()
        .map(|ending| folder.join(format!("{name}{ending}")))
        .chain(script)
        .find(|path| path.is_file())
    {
        Some(path) => config.shown(&path),
        None if settings.get("sql").is_some() => settings.file.clone(),
        None => {
            return Err(settings
                .error(format!("the task `{name}` has no body"))
                .hint(format!("add `{name}.sql` or `{name}.py` beside it")));
        }
    };
    if file.ends_with(".py") && !is_configured && is_imported(folder, name)? {
        return Ok(None);
    }
    let domain = settings.text("domain").or(shared.text("name")).unwrap_or(name_of(folder).to_owned());
    Ok(Some(Task {
        table: TableName::within(&domain, &settings.text("table").unwrap_or(name.to_owned())),
        name: format!("{}.{name}", name_of(folder)),
        file,
        settings,
    }))
}

/// Whether another script in the folder imports this one, which itself leaves no result.
fn is_imported(folder: &Path, name: &str) -> Result<bool> {
    let code = |path: &Path| std::fs::read_to_string(path).unwrap_or_default();
    let imports = |line: &str| matches!(line.split_whitespace().collect::<Vec<_>>()[..], ["import" | "from", module, ..] if module == name);
    let scripts = entries(folder)?.into_iter().filter(|path| name_of(path).ends_with(".py"));
    Ok(!code(&folder.join(format!("{name}.py"))).contains("SL_THIS")
        && scripts.into_iter().any(|path| code(&path).lines().any(imports)))
}

impl Task {
    /// `tables` are all those of the project, for names that leave out their domain.
    pub fn step(&self, project: &Project, loader: &Loader, tables: &[TableName]) -> Result<Step> {
        let settings = &self.settings;

        let attributes = settings.parts("attributes");
        attributes.iter().for_each(|attribute| {
            project.report_others(
                attribute,
                &["name", "type", "array", "comment", "required", "attributes", "foreignKey", "tags"],
            )
        });
        if settings.flag("parseSQL") == Some(false) {
            return Err(settings
                .error("`parseSQL: false` is not supported")
                .hint("make the task a query, with other statements as presql or postsql"));
        }
        let dialect = project.dialect(settings, "transformConnectionRef")?;
        let (mut step, statements) = match self.file.ends_with(".py") {
            true => (self.script(project, tables)?, Default::default()),
            false => self.query(project, loader, dialect, tables)?,
        };
        spark::without_ansi(&mut step);
        let mut write = project.write(settings, None)?;
        let sync = settings.upper("syncStrategy").unwrap_or("ADD".into());
        let is_typed =
            !attributes.is_empty() && attributes.iter().all(|attribute| attribute.get("type").is_some());
        write.add_columns = write.strategy.accumulates() && is_typed && sync != "NONE";
        if write.add_columns && sync == "ALL" {
            project
                .remark("`syncStrategy: ALL` adds columns, and never drops one".to_owned(), &settings.file);
        }
        step.outputs[0].write = write;
        step.label = Some(self.name.clone());
        step.timeout =
            settings.text("taskTimeoutMs").and_then(|text| text.parse().ok()).map(Duration::from_millis);
        project.complete(&mut step, settings, &settings.part("sink"), dialect, statements)?;
        Ok(step)
    }

    fn script(&self, project: &Project, tables: &[TableName]) -> Result<Step> {
        let vars = &project.config.vars;
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let arguments: Vec<String> =
            vars.iter().flat_map(|(key, value)| [format!("--{key}"), text(value)]).collect();
        let unique = tables
            .iter()
            .filter(|table| matches!(with_domain(&TableName::new(table.table()), tables), Ok(Some(_))));
        let short_names: Map<String, Value> =
            unique.map(|table| (table.table().to_lowercase(), json!(table))).collect();
        let entry = json!({ "adapter": "tablemill.dialects.starlake.script", "file": self.file, "arguments": arguments, "short_names": short_names });
        let mut step = Step::new(
            self.table.clone(),
            Body::Function(Function { runtime: Runtime::Spark, language: "python", entry }),
            Location::file(&self.file),
        );
        step.facts.extend([
            (Fact::Code, project.inspector.digest(&self.file)?),
            (Fact::Vars, digest::of_value(&arguments)),
        ]);
        step.packages = vec!["pyspark".to_owned()];
        step.may_ask_for_itself = true;
        Ok(step)
    }

    fn query(
        &self,
        project: &Project,
        loader: &Loader,
        dialect: Dialect,
        tables: &[TableName],
    ) -> Result<(Step, Sections)> {
        let source = match self.settings.text("sql").filter(|_| self.file == self.settings.file) {
            Some(inline) => inline,
            None => text_file::read(&project.config.root, &self.file)?,
        };
        let rendered = project.variables.render(&self.file, &source)?;
        let [before, main, after] = sections(&with_frozen_clock(project, &rendered.text));
        let mut query = Query { text: main, file: self.file.clone(), lines: rendered.lines };
        let engine = if dialect == Dialect::SPARK { Engine::Spark } else { Engine::Duckdb };
        if engine == Engine::Duckdb && dialect != Dialect::DUCKDB {
            project.remark(format!("translated from {} SQL, to run on DuckDB", dialect.0), &self.file);
            query.text = project.for_duckdb(&query.text, dialect)?.join(";\n");
            query.lines = vec![1; query.text.lines().count()];
        }
        let named: Vec<TableName> = match engine {
            Engine::Spark => table_refs::find(&query.text).into_iter().map(|found| found.table).collect(),
            Engine::Duckdb => query_step(loader, &self.table, query.clone(), engine, Vec::new())?
                .inputs
                .into_iter()
                .map(|input| input.table)
                .collect(),
        };
        let mut aliases = Vec::new();
        for name in named.into_iter().collect::<BTreeSet<_>>() {
            let input = |table| Input {
                alias: Some(name.to_string()),
                table,
                at: At::CURRENT,
                form: Form::Sql,
                location: Location::file(&self.file),
            };
            aliases.extend(with_domain(&name, tables)?.map(input));
        }
        let mut step = query_step(loader, &self.table, query, engine, aliases)?;
        step.facts.extend(rendered.facts);
        let statements = |text: String| {
            (!without_terminator(&text).is_empty())
                .then(|| Statement { text, location: Location::file(&self.file) })
                .into_iter()
                .collect()
        };
        Ok((step, (statements(before), statements(after))))
    }
}

/// The one table that a name without a domain stands for.
fn with_domain(name: &TableName, tables: &[TableName]) -> Result<Option<TableName>> {
    match &tables.iter().filter(|table| TableName::new(table.table()) == *name).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [table] => Ok(Some((*table).clone())),
        several => Err(Error::project(format!("`{name}` could be any of {}", listed(several)))
            .hint("write it with its domain")),
    }
}

/// The presql, the query and the postsql of a file, each with the others' lines blank.
fn sections(text: &str) -> [String; 3] {
    let (mut sections, mut current) = ([const { String::new() }; 3], 1);
    for line in text.lines() {
        let mark = line.trim().strip_prefix("--").map(str::trim);
        match ["SL_PRESQL", "SL_SQL", "SL_POSTSQL"]
            .iter()
            .position(|name| mark.is_some_and(|mark| mark.eq_ignore_ascii_case(name)))
        {
            Some(section) => current = section,
            None => sections[current].push_str(line),
        }
        sections.iter_mut().for_each(|section| section.push('\n'));
    }
    sections
}

/// Unit tests set the clock through two variables.
fn with_frozen_clock(project: &Project, sql: &str) -> String {
    let (mut frozen, tokens) = (sql.to_owned(), tokens(sql));
    for (at, token) in tokens.iter().enumerate().rev() {
        let kind = ["date", "timestamp"]
            .into_iter()
            .find(|kind| token.is(&format!("current_{kind}")))
            .or(token.is("now").then_some("timestamp"));
        let is_call = tokens.get(at + 1..at + 3).is_some_and(|next| next[0].is("(") && next[1].is(")"));
        let value = kind.filter(|_| is_call || !token.is("now")).and_then(|kind| {
            Some((kind, project.variables.get(&format!("SL_CURRENT_{}", kind.to_uppercase()))?))
        });
        if let Some((kind, value)) = value {
            frozen.replace_range(
                token.span.start..tokens[if is_call { at + 2 } else { at }].span.end,
                &format!("cast({} as {kind})", literal(value)),
            );
        }
    }
    frozen
}
