//! One Python transform as a step.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use serde_json::json;
use tablemill_model::continuity::{Continues, Continuity};
use tablemill_model::text::nearest_or_all;
use tablemill_model::{
    At, Check, Error, Form, Function, Input, Location, Output, Result, Rule, Runtime, Step, TableName,
};

use super::declared::{self, Transform};
use super::discovery::{ADAPTER, Discovered};
use super::registry::Registry;
use super::{profiles, unheeded};
use crate::{Loader, spark};

/// `tables` are those of its outputs. What it asks for in vain is added to `notes`.
pub(super) fn step(
    loader: &Loader,
    found: &Discovered,
    tables: &[TableName],
    registry: &mut Registry,
    notes: &mut BTreeSet<String>,
) -> Result<Step> {
    let Discovered { declared, code, origin, position } = found;
    if let Some((message, hint)) = &declared.refusal {
        return Err(Error::project(message).hint(hint));
    }
    let first = tables.first().ok_or_else(|| Error::project(format!("`{}` has no output", code.name)))?;
    let imports_spark = code.packages.iter().any(|package| package == "pyspark");
    let uses_spark = declared.on_spark && (imports_spark || !declared.only_pandas);
    let entry = json!({
        "adapter": ADAPTER, "file": origin.file, "position": position,
        "outputs": declared.outputs.iter().map(|output| &output.alias).collect::<Vec<_>>(),
    });
    let runtime = if uses_spark { Runtime::Spark } else { Runtime::Python };
    let mut step = code.step(loader, first, Function { runtime, language: "python", entry }, origin)?;
    let loaders: &[&str] = if uses_spark { &["pyspark"] } else { &["pandas", "polars", "pyarrow"] };
    step.packages.extend(loaders.iter().map(|&package| package.to_owned()));
    step.outputs = tables.iter().cloned().map(Output::new).collect();
    step.continuity = Some(continuity(declared)?);
    step.may_ask_for_itself = true;
    step.timeout = declared.seconds_allowed.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    spark::without_ansi(&mut step);
    notes.extend(declared.profiles.iter().filter_map(|profile| profiles::apply(profile, &mut step)));
    notes.extend(declared.unheeded.iter().map(|option| unheeded::note(option, origin)));

    for input in &declared.inputs {
        add_input(&mut step, declared, input, registry)?;
    }
    add_checks(&mut step, declared)?;
    for (output, declared) in step.outputs.iter_mut().zip(&declared.outputs) {
        output.deliver.extend(registry.target(declared, origin)?);
    }
    Ok(step)
}

fn continuity(declared: &Transform) -> Result<Continuity> {
    let Some(incremental) = &declared.incremental else {
        return Ok(Continuity { generation: "1".to_owned(), continues: Continues::Never });
    };
    let names = declared.inputs.iter().map(|input| &input.name);
    if let Some(name) = incremental.snapshot_inputs.iter().find(|name| !names.clone().any(|own| own == *name))
    {
        return Err(Error::project(format!("`snapshot_inputs` names `{name}`, which is no input"))
            .hint(nearest_or_all(name, names)));
    }
    let continues = match (declared.inputs.is_empty(), incremental.require_incremental) {
        (true, true) => return Err(Error::project("`require_incremental` needs at least one input")),
        (true, false) => Continues::Never,
        (false, true) => Continues::OrFails,
        (false, false) => Continues::IfPossible,
    };
    Ok(Continuity { generation: incremental.semantic_version.to_string(), continues })
}

fn add_input(
    step: &mut Step,
    transform: &Transform,
    input: &declared::Input,
    registry: &Registry,
) -> Result<()> {
    let name = &input.name;
    let alias =
        input.alias.as_ref().ok_or_else(|| Error::project(format!("the input `{name}` has no alias")))?;
    let table = registry.table(alias);
    if step.produces(&table) {
        return Err(Error::project(format!("`{table}` is both an input and an output of this transform"))
            .hint("under `@incremental`, read the output's `previous` rows"));
    }
    if let Some(branch) =
        input.branch.as_ref().filter(|branch| !["master", "main"].contains(&branch.as_str()))
    {
        return Err(Error::project(format!("the input `{name}` cannot be pinned to the branch `{branch}`"))
            .hint("leave out `branch`; all inputs come from the branch of the run"));
    }
    let is_followed = transform.incremental.as_ref().is_some_and(|own| !own.snapshot_inputs.contains(name));
    let location = step.origin.clone();
    // A source keeps its files, and parses them, only for readers that say they need it.
    if input.may_read_rows && input.may_read_files {
        let (table, location) = (table.clone(), location.clone());
        step.inputs.push(Input { alias: None, table, at: At::CURRENT, form: Form::Files, location });
    }
    step.inputs.push(Input {
        alias: Some(name.clone()),
        table,
        at: if is_followed { At::New } else { At::CURRENT },
        form: if input.may_read_rows { Form::OnDemand } else { Form::Files },
        location,
    });
    Ok(())
}

fn add_checks(step: &mut Step, declared: &Transform) -> Result<()> {
    let table_of = |parameter: &str| {
        let input = step.inputs.iter().find(|input| input.alias.as_deref() == Some(parameter));
        let output =
            || declared.outputs.iter().zip(step.tables()).find(|(output, _)| output.name == parameter);
        let table = input.map(|input| &input.table).or_else(|| output().map(|(_, table)| table));
        table.cloned().ok_or_else(|| {
            Error::project(format!("a check refers to `{parameter}`, which is no parameter of the transform"))
        })
    };
    let mut checks = Vec::new();
    for input in &declared.inputs {
        for check in &input.checks {
            checks.push((0, lowered(check, Some(table_of(&input.name)?), &table_of, &step.origin)?));
        }
    }
    for (position, output) in declared.outputs.iter().enumerate() {
        for check in &output.checks {
            checks.push((position, lowered(check, None, &table_of, &step.origin)?));
        }
    }
    let mut names = HashSet::new();
    for (position, check) in checks {
        if !names.insert(check.text.clone()) {
            return Err(Error::project(format!("two checks of this transform are called `{}`", check.text)));
        }
        if check.input().is_some() && check.tables().iter().any(|table| step.produces(table)) {
            return Err(Error::project(format!(
                "the input check `{}` cannot refer to an output",
                check.text
            )));
        }
        step.outputs[position].checks.push(check);
    }
    Ok(())
}

fn lowered(
    check: &declared::Check,
    input: Option<TableName>,
    table_of: &dyn Fn(&str) -> Result<TableName>,
    location: &Location,
) -> Result<Check> {
    let (mut expectation, mut tables) = (check.expectation.clone(), Vec::from_iter(input.clone()));
    for table in expectation.tables_mut() {
        *table = table_of(table.as_str())?;
        tables.push(table.clone());
    }
    let rule = Rule::Expect { expectation, input, tables };
    Ok(Check { text: check.name.clone(), rule, warns: check.warns, location: location.clone() })
}
