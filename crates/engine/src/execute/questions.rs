//! What a running step may ask for besides tables: older versions, outside data, secrets, and its run.

use serde::Deserialize;
use serde_json::{Value, json};
use tablemill_connect::Fetch;
use tablemill_model::span::Span;
use tablemill_model::{Error, Kind, Limit, Result, Shape};

use super::Job;
use super::one_file::FileToRead;
use crate::outside::Outside;
use crate::worker::Handed;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Question {
    /// Versions of the input with this alias.
    Versions {
        input: String,
        span: String,
    },
    Fetch(Fetch),
    Read(Box<FileToRead>),
    Run,
    Secret(String),
}

pub(super) fn answer(job: &Job, question: &Question, limit: &Limit) -> Result<Value> {
    let context = job.context();
    match question {
        Question::Versions { input, span } => {
            Ok(serde_json::to_value(versions(job, input, &Span::parse(span)?, limit)?)?)
        }
        Question::Fetch(asked) => {
            let connection = context.workspace.config.connections.get(&asked.locator.connection)?;
            match tablemill_connect::fetch(connection, asked, &Outside { context, limit }) {
                Ok(fetched) => {
                    if let (Some(gate), Some(folder)) = (&context.gate, connection.local_folder())
                        && (gate.unsettled)(
                            &fetched.files.iter().map(|(name, ..)| folder.join(name)).collect::<Vec<_>>(),
                        )
                    {
                        let error =
                            Error::step(format!("a file at `{}` is still being written", asked.locator));
                        return Err(error.hint("the step is tried again by itself"));
                    }
                    Ok(serde_json::to_value(fetched)?)
                }
                Err(error) if error.kind == Kind::Interrupted => Err(error),
                Err(error) => Err(connection
                    .explain(error)
                    .of_kind(Kind::Step)
                    .context(format!("cannot read `{}`", asked.locator))),
            }
        }
        Question::Read(file) => {
            let to = context.scratch.path(".parquet");
            Ok(serde_json::to_value(file.read(context, job.builder.step.name(), &to, limit)?)?)
        }
        Question::Secret(name) => Ok(context.workspace.config.connections.secrets.get(name)?.into()),
        Question::Run => {
            let (id, began) = context.run.get().cloned().unwrap_or_default();
            Ok(json!({ "id": id, "milliseconds": began.as_millisecond() }))
        }
    }
}

fn versions(job: &Job, alias: &str, span: &Span, limit: &Limit) -> Result<Vec<Handed>> {
    let context = job.context();
    let bound = job.inputs.iter().find(|bound| bound.input.alias.as_deref() == Some(alias));
    let bound = bound.ok_or_else(|| Error::step(format!("the step has no input `{alias}`")))?;
    let (table, form) = (&bound.input.table, bound.input.form);
    let mut history = Vec::new();
    if let Some(current) = &bound.version {
        if let Some(entry) = job.builder.run.published.entries.get(table) {
            let published = context.store.history(entry, span.depth().saturating_add(1))?;
            history.extend(published.into_iter().rev().map(|version| version.version));
        }
        history.extend((history.last() != Some(&current.id)).then(|| current.id.clone()));
    }
    let read = job.builder.previous().and_then(|build| build.recipe.version_read(table));
    let mut handed = Vec::new();
    for id in span.choose(&history, read).map_err(|error| error.context(format!("`{table}`")))? {
        let version = id.map(|id| context.store.version(id)).transpose();
        let version =
            version.map_err(|error| error.of_kind(Kind::Step).context(format!("cannot read `{table}`")))?;
        let contents =
            version.map(|version| version.contents).filter(|contents| contents.shape != Shape::Nothing);
        if contents.is_some() || span.is_padded() {
            handed.push(Handed::new(context, table, contents, form, limit)?);
        }
    }
    Ok(handed)
}
