//! Saved state that is not what a source expects.
//!
//! Store format 2 did not record which kind of source built a table. So one kind may be handed another's state,
//! which means nothing to it and is no damage.

use serde_json::Value;
use tablemill_model::Error;

use super::state::State;
use crate::execute::Job;

/// The kinds of source that save state.
pub(crate) enum Writer {
    Files,
    External,
    Load,
}

/// The kind of source that saves state of this shape, if any does.
pub(crate) fn writer(state: &str) -> Option<Writer> {
    match serde_json::from_str(state).ok()? {
        Value::Array(files) if files.iter().all(Value::is_array) => Some(Writer::Load),
        Value::Object(fields) if fields.contains_key("subject") => Some(Writer::External),
        Value::Object(fields) if fields.contains_key("files") && fields.contains_key("columns") => {
            Some(Writer::Files)
        }
        _ => None,
    }
}

/// The record of the files that were read, in the state of a local or an external source.
pub(crate) fn manifest(state: String) -> Option<String> {
    match writer(&state)? {
        Writer::Files => Some(state),
        Writer::External => serde_json::from_str::<State>(&state).ok()?.manifest,
        Writer::Load => None,
    }
}

/// Going on as if nothing had been saved would drop or double rows.
pub(crate) fn unreadable(job: &Job, what: &str, cause: &serde_json::Error) -> Error {
    let table = job.builder.step.name();
    Error::step(format!("the saved {what} cannot be read: {cause}")).hint(format!(
        "go back to an earlier version with `tablemill restore`, \
         or start the table afresh with `tablemill run {table} --full-refresh`"
    ))
}
