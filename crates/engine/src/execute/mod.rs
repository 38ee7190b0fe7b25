//! Runs a step's body, and gives what it yielded as files in the scratch folder.

pub(crate) mod external;
mod function;
mod load;
pub(crate) mod one_file;
mod query;
pub(crate) mod questions;
mod received;
mod restore;
mod source;
mod source_files;

use tablemill_model::ancestry::Ancestry;
use tablemill_model::recipe::Totals;
use tablemill_model::{Body, Contents, Error, Fact, Limit, Reason, Result, Version, VersionId, Write};

use crate::build::Builder;
use crate::context::Context;
use crate::inputs::Bound;

pub(crate) use source::{describe_changes, only_gains_files};

/// A step, and all that it is given.
pub(crate) struct Job<'a> {
    pub builder: &'a Builder<'a>,
    /// Why it runs.
    pub reasons: &'a [Reason],
    pub inputs: Vec<Bound>,
    /// What the step saved when it last ran.
    pub state: Option<String>,
    /// For a step with a continuity: whether it goes on from its last result.
    pub continues: bool,
    /// The version that its first output continues from, unless it starts afresh.
    pub base: Option<&'a Version>,
}

impl Job<'_> {
    /// Whether the rows of `base` must not be taken over: its files are damaged, or an earlier revision made them.
    pub fn distrusts_base(&self) -> bool {
        self.reasons
            .iter()
            .any(|reason| matches!(reason, Reason::Damaged | Reason::Changed { fact: Fact::Revision, .. }))
    }

    pub fn context(&self) -> &Context<'_> {
        self.builder.run.context
    }
}

#[derive(Default)]
pub(crate) struct Yielded {
    /// For each output: its contents and the version that they extend, or `None` to leave it unchanged.
    pub outputs: Vec<Option<(Contents, Option<VersionId>)>>,
    pub writes: Vec<(usize, Write)>,
    pub plots: Option<Contents>,
    /// Whether the step asked for something that its fingerprint does not cover, so that it cannot be reused.
    pub has_asked: bool,
    pub observed: Vec<(Fact, String)>,
    pub state: Option<String>,
    pub totals: Totals,
    /// Whether a query made its output from added rows alone.
    pub is_maintained: bool,
    /// For a source: how its rows relate to those of the version before.
    pub ancestry: Option<Ancestry>,
    /// They are shown with the table until its step next runs.
    pub warnings: Vec<Error>,
    /// The inputs for which the step asked whether it got the whole table.
    pub asked_whole: Vec<String>,
}

pub(crate) fn execute(job: &Job, limit: Limit) -> Result<Yielded> {
    match &job.builder.step.body {
        Body::Source(source) => source::execute(job, source, &limit),
        Body::Load(files) => load::execute(job, files, &limit),
        Body::Saved => Ok(Yielded { outputs: vec![None], ..Yielded::default() }),
        Body::External(source) => external::execute(job, source, &limit),
        Body::Query(query) => query::execute(job, query, &limit),
        Body::Function(function) => function::execute(job, function, limit),
    }
}
