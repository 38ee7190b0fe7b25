//! What a source in another system saves with its table.

use serde::{Deserialize, Serialize};
use tablemill_connect::Cursor;
use tablemill_model::external::{External, Locator};
use tablemill_model::fingerprint::Encode;
use tablemill_model::{Result, Schema, digest};

use super::saved_state::{self, Writer};
use crate::execute::Job;

#[derive(Serialize, Deserialize)]
pub(super) struct State {
    /// A digest of where the rows came from and of all the source's options. The rest holds only while it does.
    pub subject: String,
    pub cursor: Option<Cursor>,
    pub manifest: Option<String>,
    /// Set for a source with a cursor, except in store format 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tracked: Option<Tracked>,
}

/// The table that a cursor follows.
#[derive(Serialize, Deserialize)]
pub(super) struct Tracked {
    /// See [`origin`].
    pub origin: String,
    pub key: Vec<String>,
    /// Its columns in the database. The table here may have more, and wider ones.
    pub columns: Schema,
}

impl State {
    /// The state of a source that has read nothing.
    pub fn new(job: &Job, external: &External) -> Result<Self> {
        let write = job.builder.step.outputs[0].write.encode();
        let subject = digest::of_value(&(place(job, external)?, external.encode(), write));
        Ok(Self { subject, cursor: None, manifest: None, tracked: None })
    }

    /// `None` if the table is new, or another kind of step built it.
    pub fn saved(job: &Job) -> Result<Option<Self>> {
        let (Some(state), Some(_)) = (job.state.as_deref(), job.base) else { return Ok(None) };
        match serde_json::from_str(state) {
            Ok(state) => Ok(Some(state)),
            Err(_) if matches!(saved_state::writer(state), Some(Writer::Files | Writer::Load)) => Ok(None),
            Err(error) => Err(saved_state::unreadable(job, "cursor", &error)),
        }
    }
}

fn place(job: &Job, external: &External) -> Result<String> {
    job.context().workspace.config.connections.get(&external.locator.connection)?.place()
}

/// A digest of the database, and of the table or query in it. The connection's name is no part of it.
pub(super) fn origin(job: &Job, external: &External) -> Result<String> {
    let locator = Locator { connection: String::new(), ..external.locator.clone() };
    Ok(digest::of_value(&(place(job, external)?, locator.encode())))
}
