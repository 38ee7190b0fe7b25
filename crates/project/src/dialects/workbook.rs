//! Code Workbook exports: `pipeline.py`, `pipeline.sql` and `pipeline.R`.
//!
//! Each file is its language's global code, then nodes. A node is a marker and a cell:
//!
//! ```text
//! @transform_pandas(
//!     Output(rid="ri.vector.main.execute.1"),
//!     people=Input(rid="ri.foundry.main.dataset.2")
//! )
//! def adults(people): ...
//! ```
//!
//! Nodes link by RID. The marker is not a decorator, so the text is split before anything parses it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tablemill_model::text::{joined, nearest_or_all};
use tablemill_model::{
    At, Body, Error, Fact, Form, Function, Input, Location, Query, Result, Runtime, Step, TableName, digest,
};

use crate::sources::is_passed_over;
use crate::{Loader, r, spark, text_file};

/// Of its tables, and the section of the settings that has the types of their inputs.
pub const COLLECTION: &str = "workbook";
const ADAPTER: &str = "tablemill.dialects.workbook.adapter";
const MARKER: &str = "@transform_pandas(";
const FILES: [(&str, Language); 3] =
    [("pipeline.py", Language::Python), ("pipeline.sql", Language::Sql), ("pipeline.R", Language::R)];
const IN_PYTHON: [(&str, Form); 4] =
    [("spark", Form::Spark), ("pandas", Form::Pandas), ("files", Form::Files), ("object", Form::Object)];
/// How far below the project exports are looked for.
const DEPTH: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Language {
    Python,
    Sql,
    R,
}

type Choices = &'static [(&'static str, Form)];

impl Language {
    /// The default, and what the settings may say.
    fn input_types(self) -> (Form, Choices) {
        match self {
            Language::Python => (Form::AsMade, &IN_PYTHON),
            Language::R => (Form::AsMadeForR, &Form::IN_R),
            Language::Sql => (Form::Spark, &IN_PYTHON[..1]),
        }
    }
}

/// The types that the settings may give a step's inputs, if it is a node.
pub fn input_types(step: &Step) -> Option<Choices> {
    let file = Path::new(&step.origin.file);
    let is_node = step.name().collection() == Some(COLLECTION) && !file.starts_with("tables");
    FILES
        .iter()
        .find(|(name, _)| is_node && file.ends_with(name))
        .map(|(_, language)| language.input_types().1)
}

struct Node {
    language: Language,
    origin: Location,
    rid: String,
    /// Aliases and their RIDs.
    inputs: Vec<(String, String)>,
    global: String,
    cell: String,
    cell_line: usize,
}

pub(super) fn is_export(folder: &Path) -> bool {
    let has_marker =
        |name: &str| std::fs::read_to_string(folder.join(name)).is_ok_and(|text| text.lines().any(is_marker));
    FILES.iter().any(|(name, _)| {
        folder.join(name).is_file() && (folder.join("workbook.yml").is_file() || has_marker(name))
    })
}

fn is_marker(line: &str) -> bool {
    line.trim_start_matches('\u{feff}').trim_end() == MARKER
}

pub(super) fn exports_below(root: &Path) -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(root).max_depth(DEPTH).sort_by_file_name().into_iter();
    let is_ours = |entry: &walkdir::DirEntry| {
        let (name, path) = (entry.file_name().to_string_lossy(), entry.path());
        let foreign = ["tables", "node_modules", "renv"].contains(&&*name) || is_passed_over(&name);
        let is_whole =
            || ["pyvenv.cfg", "catalog.db", crate::config::FILE].iter().any(|sign| path.join(sign).exists());
        entry.depth() == 0 || (entry.file_type().is_dir() && !foreign && !is_whole())
    };
    walk.filter_entry(is_ours)
        .flatten()
        .map(walkdir::DirEntry::into_path)
        .filter(|folder| is_export(folder))
        .collect()
}

pub(super) fn load(loader: &mut Loader) -> Result<()> {
    let mut nodes = Vec::new();
    for folder in exports_below(&loader.config.root) {
        for (name, language) in FILES.into_iter().filter(|(name, _)| folder.join(name).is_file()) {
            let file = loader.config.shown(&folder.join(name));
            match text_file::read(&loader.config.root, &file).and_then(|text| split(&text, &file, language)) {
                Ok(found) => nodes.extend(found),
                Err(error) => loader.report(error, &[])?,
            }
        }
    }
    let names = names(&nodes);
    let mut unaliased: Vec<(&str, &str, &Location)> = Vec::new();
    let mut blocked = Vec::new();
    let known: Vec<TableName> = loader.steps.iter().flat_map(Step::tables).cloned().collect();
    // A node that was created and never written has no table.
    for node in nodes.iter().filter(|node| !node.cell.trim().is_empty()) {
        let table = &names[&*node.rid];
        let is_unaliased = |rid: &str| {
            !names.contains_key(rid)
                && loader.config.aliased(rid).as_str() == rid
                && !known.contains(&TableName::new(rid))
        };
        let missing: Vec<_> = node.inputs.iter().filter(|(_, rid)| is_unaliased(rid)).collect();
        if missing.is_empty() {
            let step = step(loader, node, &names);
            loader.add(step, std::slice::from_ref(table), &node.origin)?;
            continue;
        }
        blocked.push(table.clone());
        for (alias, rid) in missing {
            unaliased.extend((!unaliased.iter().any(|(known, ..)| known == rid)).then_some((
                &**rid,
                &**alias,
                &node.origin,
            )));
        }
    }
    if let Some((.., location)) = unaliased.first() {
        let lines = unaliased.iter().map(|(rid, alias, _)| format!("\"{rid}\" = \"raw.{alias}\""));
        let error = Error::project("the workbook imports datasets that have no alias")
            .detail(format!("[aliases]\n{}", joined(lines, "\n")))
            .hint("paste these lines into `tablemill.toml`, and give each table a file, such as `tables/raw/<name>.csv`");
        loader.report(error.at(location), &blocked)?;
    }
    check_settings(loader, &nodes, &names)
}

fn split(text: &str, file: &str, language: Language) -> Result<Vec<Node>> {
    let (mut nodes, mut global) = (Vec::<Node>::new(), String::new());
    let mut lines = text.lines().zip(1..);
    while let Some((line, number)) = lines.next() {
        if !is_marker(line) {
            nodes.last_mut().map_or(&mut global, |node| &mut node.cell).extend([line, "\n"]);
            continue;
        }
        let origin = Location::line(file, number);
        let mut node = Node {
            language,
            origin,
            rid: String::new(),
            inputs: Vec::new(),
            global: global.clone(),
            cell: String::new(),
            cell_line: 0,
        };
        for (line, number) in lines.by_ref().take_while(|(line, _)| !line.starts_with(')')) {
            let (call, rid) = line
                .trim()
                .split_once('(')
                .map_or(("", None), |(call, rest)| (call, rest.split(['"', '\'']).nth(1)));
            match (call.split_once('='), rid) {
                (None, Some(rid)) if call == "Output" && node.rid.is_empty() => node.rid = rid.to_owned(),
                (Some((alias, call)), Some(rid)) if call.trim() == "Input" => {
                    node.inputs.push((alias.trim().to_owned(), rid.to_owned()))
                }
                _ => {
                    let message = if call == "Output" {
                        "a node has one output"
                    } else {
                        "cannot read this line of the node's marker"
                    };
                    return Err(Error::project(message)
                        .hint("a marker has `Output(rid=\"…\")`, then `name=Input(rid=\"…\")` lines")
                        .at(&Location::line(file, number)));
                }
            }
            node.cell_line = number + 2;
        }
        if node.rid.is_empty() {
            return Err(Error::project("the node's marker has no `Output`").at(&node.origin));
        }
        nodes.push(node);
    }
    Ok(nodes)
}

impl Node {
    /// The first function at the top level of the cell.
    fn function(&self) -> Option<&str> {
        let is_name = |name: &&str| {
            !name.is_empty()
                && name.chars().all(|character| character.is_alphanumeric() || "_.".contains(character))
        };
        self.cell.lines().find_map(|line| match self.language {
            Language::Python => Some(line.strip_prefix("def ")?.split('(').next()?.trim()),
            Language::R => {
                let (name, value) =
                    line.split_once("<-").filter(|(name, _)| !name.contains('=')).or(line.split_once('='))?;
                Some(name.trim_end()).filter(is_name).filter(|_| value.trim_start().starts_with("function"))
            }
            Language::Sql => None,
        })
    }
}

/// Each node's table, by RID. A SQL node has the name that its readers call it, or else one from its RID.
fn names(nodes: &[Node]) -> HashMap<&str, TableName> {
    let tail = |node: &Node| {
        node.rid
            .rsplit('.')
            .next()
            .unwrap_or_default()
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .take(8)
            .collect::<String>()
    };
    let own = |node: &Node| {
        let alias = nodes
            .iter()
            .flat_map(|reader| &reader.inputs)
            .find(|(_, rid)| *rid == node.rid)
            .map(|(alias, _)| alias.as_str());
        node.function().or(alias).map_or_else(|| format!("node_{}", tail(node)), str::to_owned)
    };
    let mut names: HashMap<&str, TableName> = HashMap::new();
    for node in nodes {
        // Two workbooks may each have a node of one name.
        let choices = [
            own(node),
            format!("{}_{}", own(node), tail(node)),
            format!("{}_{}", own(node), &digest::of_bytes(&node.rid)[..8]),
        ];
        let free = choices
            .map(|name| TableName::within(COLLECTION, &name))
            .into_iter()
            .find(|name| !names.values().any(|taken| taken == name));
        if let Some(name) = free {
            names.entry(&node.rid).or_insert(name);
        }
    }
    names
}

fn step(loader: &Loader, node: &Node, names: &HashMap<&str, TableName>) -> Result<Step> {
    let (table, file) = (&names[&*node.rid], &node.origin.file);
    let (default, choices) = node.language.input_types();
    let mut inputs = Vec::new();
    for (alias, rid) in &node.inputs {
        let chosen = loader.config.section(COLLECTION).get(table.table()).and_then(|types| types.get(alias));
        let form =
            chosen.map_or(Ok(default), |name| Form::choose(name.as_str().unwrap_or_default(), choices));
        let form =
            form.map_err(|error| error.at(&loader.config.locate(&[COLLECTION, table.table(), alias])))?;
        if form == Form::Files && names.contains_key(&**rid) && !rid.contains(".dataset.") {
            return Err(Error::project(format!(
                "`{alias}` is not saved as a dataset, so `{table}` cannot take it as files"
            ))
            .hint("save that node in the workbook and export again, or choose another input type"));
        }
        let table = names.get(&**rid).cloned().unwrap_or_else(|| loader.config.aliased(rid));
        inputs.push(Input {
            alias: Some(alias.clone()),
            table,
            at: At::CURRENT,
            form,
            location: node.origin.clone(),
        });
    }

    let mut step = if node.language == Language::Sql {
        let query = Query {
            text: node.cell.clone(),
            file: file.clone(),
            lines: (node.cell_line..).take(node.cell.lines().count() + 1).collect(),
        };
        spark::query_step(table, &query, inputs)
    } else {
        let name = node.function().ok_or_else(|| Error::project("the node's cell defines no function"))?;
        let saved = node.rid.contains(".dataset.");
        let entry = json!({
            "adapter": ADAPTER, "r_adapter": "dialects/workbook/adapter.R", "file": file, "name": name, "saved": saved,
            "global": node.global, "code": node.cell, "line": node.cell_line,
        });
        let code = format!("{}{}", node.global, node.cell);
        let function = match node.language {
            Language::R => r::function(&inputs, &code, entry),
            _ => Function { runtime: Runtime::Spark, language: "python", entry },
        };
        let mut step = Step::new(table.clone(), Body::Function(function), node.origin.clone());
        step.facts.insert(Fact::Code, digest::of_value(&(node.global.trim(), node.cell.trim(), saved)));
        step.inputs = inputs;
        step
    };
    step.origin = node.origin.clone();
    spark::without_ansi(&mut step);
    Ok(step)
}

/// Reports the entries of `[workbook]` that name no edge, which would otherwise do nothing.
fn check_settings(loader: &mut Loader, nodes: &[Node], names: &HashMap<&str, TableName>) -> Result<()> {
    let config = loader.config;
    for (name, types) in config.section(COLLECTION) {
        let node = nodes.iter().find(|node| names[&*node.rid].table() == name);
        let error = match (node, types) {
            (None, _) => Error::project(format!("no workbook node is called `{name}`"))
                .hint(nearest_or_all(name, names.values().map(TableName::table))),
            (Some(node), Value::Object(types)) => {
                let aliases = node.inputs.iter().map(|(alias, _)| alias);
                let Some(alias) = types.keys().find(|alias| !aliases.clone().any(|known| known == *alias))
                else {
                    continue;
                };
                Error::project(format!("the node `{name}` has no input `{alias}`"))
                    .hint(nearest_or_all(alias, aliases))
            }
            _ => Error::project(format!("`{name}` must be a table"))
                .hint(format!("write `{name} = {{ input = \"pandas\" }}`")),
        };
        loader
            .report(error.at(&config.locate(&[COLLECTION, name])), &[TableName::within(COLLECTION, name)])?;
    }
    Ok(())
}
