//! Looking into one step, and choosing the types of a workbook node's inputs.

use axum::http::Method;
use rmcp::schemars::JsonSchema;
use serde::Deserialize;
use tablemill_engine::StepDetail;
use tablemill_engine::connect::mask;
use tablemill_model::text::nearest_or_all;
use tablemill_model::{Error, Form, Kind, Result, TableName};
use tablemill_project::dialects::workbook;

use super::{Call, OneTable, Operation, Reply};
use crate::{edit, page};

pub fn all() -> Vec<Operation> {
    vec![
        Operation::new(
            "describe_step",
            (Method::GET, "/steps/{table}"),
            "Describes the step that builds a table: its `origin`, its `inputs` with their types, its `checks` with \
             some failing rows, the names of its `plots`, and its latest `attempts`.",
            |call, OneTable { table }| call.open()?.step_detail(&TableName::new(table)),
        )
        .no_tool(),
        Operation::replying(
            "read_plot",
            (Method::GET, "/steps/{table}/plots/{plot}"),
            "Gives one of the images that a step drew.",
            plot,
        )
        .giving("image/*"),
        Operation::new(
            "set_input_type",
            (Method::PUT, "/steps/{table}/inputs/{input}"),
            "Saves the type in which a workbook node takes an input to `tablemill.toml`, whose comments are kept. \
             Gives what `describe_step` does.",
            set_input_type,
        )
        .no_tool(),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Plot {
    table: String,
    /// Such as `plot-01.png`.
    plot: String,
}

fn plot(call: &Call, Plot { table, plot }: Plot) -> Result<Reply> {
    let bytes = call.open()?.plot(&TableName::new(table), &plot)?;
    let bytes =
        String::from_utf8(bytes).map_or_else(|binary| binary.into_bytes(), |text| mask::text(&text).into());
    Ok(Reply::File { media: page::media_type(&plot), bytes })
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct InputType {
    /// Such as `workbook.fitted`.
    table: String,
    /// The input's `parameter`.
    input: String,
    /// The `name` of one of the input's `choices`, such as `pandas`.
    r#type: String,
}

fn set_input_type(call: &Call, InputType { table, input, r#type }: InputType) -> Result<StepDetail> {
    let mut workspace = call.open()?;
    let step = workspace.step_detail(&TableName::new(&table))?;
    if !step.types_are_settings {
        return Err(Error::usage(format!("`{table}` is not a workbook node"))
            .hint(format!("its code chooses its inputs' types, in `{}`", step.origin.file)));
    }
    let parameters = step.inputs.iter().filter_map(|input| input.parameter.as_deref());
    let position =
        step.inputs.iter().position(|known| known.parameter.as_ref() == Some(&input)).ok_or_else(|| {
            Error::usage(format!("`{table}` has no input `{input}`")).hint(nearest_or_all(&input, parameters))
        })?;
    let choices: Vec<_> =
        step.inputs[position].choices.iter().map(|choice| (choice.name, choice.form)).collect();
    let form = Form::choose(&r#type, &choices).map_err(|error| error.of_kind(Kind::Usage))?;
    let (config, key) = (workspace.config.clone(), [workbook::COLLECTION, step.name.table(), &input]);
    edit::set(&config, &call.service.site.overrides, key, &r#type, |changed| {
        workspace.config = changed;
        let changed = workspace.step_detail(&step.name)?;
        match changed.inputs.get(position).is_some_and(|input| input.form == form) {
            true => Ok(changed),
            false => {
                Err(Error::usage(format!("the environment's own settings choose the type of `{input}`")))
            }
        }
    })
}
