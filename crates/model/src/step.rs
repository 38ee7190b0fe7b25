//! The step: the one thing that every front end produces and the engine runs.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::continuity::{Continues, Continuity};
use crate::external::{External, Target};
use crate::trigger::Trigger;
use crate::{Check, Error, Facts, Form, Load, Location, Query, Result, Source, Strategy, TableName, Write};

#[derive(Clone, Debug)]
pub struct Step {
    /// Never empty. The first gives the step its name.
    pub outputs: Vec<Output>,
    pub inputs: Vec<Input>,
    pub body: Body,
    pub origin: Location,
    /// What the front end knows the result to depend on: code, files and variables.
    pub facts: Facts,
    /// The installed packages that the body uses.
    pub packages: Vec<String>,
    /// Why the step runs every time, if it does.
    pub always: Option<String>,
    pub trigger: Trigger,
    pub timeout: Option<Duration>,
    pub retries: u32,
    /// What its front end calls it, where that is not the name of its table.
    pub label: Option<String>,
    /// Whether an input that has never been built counts as a version that does not exist, and not as an error.
    pub tolerates_missing: bool,
    pub continuity: Option<Continuity>,
    /// Whether its code may ask for its own table as it runs, though that is not among its inputs.
    pub may_ask_for_itself: bool,
    /// The tables that its checks read and that are built from its own. The graph finds them.
    pub checked_downstream: Vec<TableName>,
    /// Whether it [holds an increment](Self::holds_increment) that a step downstream accumulates. The graph finds out.
    pub feeds_accumulation: bool,
}

impl Step {
    /// A step that replaces one table, and has no inputs or options yet.
    pub fn new(table: TableName, body: Body, origin: Location) -> Self {
        Self {
            outputs: vec![Output::new(table)],
            inputs: Vec::new(),
            body,
            origin,
            facts: Facts::new(),
            packages: Vec::new(),
            always: None,
            trigger: Trigger::default(),
            timeout: None,
            retries: 0,
            label: None,
            tolerates_missing: false,
            continuity: None,
            may_ask_for_itself: false,
            checked_downstream: Vec::new(),
            feeds_accumulation: false,
        }
    }

    pub fn name(&self) -> &TableName {
        &self.outputs[0].table
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableName> {
        self.outputs.iter().map(|output| &output.table)
    }

    pub fn produces(&self, table: &TableName) -> bool {
        self.tables().any(|own| own == table)
    }

    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        self.outputs.iter().flat_map(|output| &output.checks)
    }

    /// The tables of other steps that must be current first, each with the place that names it.
    pub fn needs(&self) -> impl Iterator<Item = (&TableName, &Location)> {
        let inputs = self.inputs.iter().map(|input| (&input.table, &input.location));
        let checked =
            self.checks().flat_map(|check| check.tables().iter().map(|table| (table, &check.location)));
        let checked = checked.filter(|(table, _)| !self.checked_downstream.contains(table));
        inputs.chain(checked).filter(|(table, _)| !self.produces(table))
    }

    /// Whether the check must wait until the run has built everything, because it reads a table downstream.
    pub fn defers(&self, check: &Check) -> bool {
        check.tables().iter().any(|table| self.checked_downstream.contains(table))
    }

    pub fn appends(&self) -> bool {
        self.outputs.iter().any(|output| output.write.strategy == Strategy::Append)
    }

    pub fn reads_itself(&self) -> bool {
        self.inputs.iter().any(|input| self.produces(&input.table))
    }

    /// Whether running it twice on the same data could double rows. A step with a continuity has its own rule.
    pub fn adds_to_itself(&self) -> bool {
        self.appends() || (self.reads_itself() && self.continuity.is_none())
    }

    /// Whether it would double rows if an `@NEW` input gave it some again. Writing by key is safe to repeat,
    /// unless the step builds on its own rows, as running totals do.
    pub fn appends_new_rows(&self) -> bool {
        self.continuity.is_none() && self.adds_to_itself()
    }

    /// Whether it would lack rows for good if an `@NEW` input never gave it some.
    pub fn collects_new_rows(&self) -> bool {
        self.continuity.is_none() && (self.accumulates() || self.feeds_accumulation)
    }

    /// Whether each run replaces its table with just what the latest `@NEW` rows give.
    pub fn holds_increment(&self) -> bool {
        self.continuity.is_none() && !self.accumulates() && self.followed().next().is_some()
    }

    /// The inputs that it reads with `@NEW`.
    pub fn followed(&self) -> impl Iterator<Item = &TableName> {
        self.inputs.iter().filter(|input| input.at == At::New).map(|input| &input.table)
    }

    /// Whether it may go on from its last result, by the rules of its continuity.
    pub fn continues(&self) -> bool {
        self.continuity.as_ref().is_some_and(|own| own.continues != Continues::Never)
    }

    /// Whether its tables hold rows that its inputs alone cannot give again.
    pub fn accumulates(&self) -> bool {
        self.outputs.iter().any(|output| output.write.strategy.accumulates())
            || self.reads_itself()
            || matches!(self.body, Body::Load(_) | Body::Saved)
            || self.continuity.as_ref().is_some_and(|own| match own.continues {
                Continues::Never => false,
                // Any rewrite of a `@NEW` input starts it over, so it must be able to bear that.
                Continues::IfPossible => self.inputs.iter().all(|input| input.at != At::New),
                Continues::OrFails => true,
            })
    }

    pub fn runtime(&self) -> Option<Runtime> {
        if let Body::Function(function) = &self.body { Some(function.runtime) } else { None }
    }

    pub fn language(&self) -> &'static str {
        match &self.body {
            Body::Source(_) | Body::External(_) | Body::Load(_) => "source",
            Body::Saved => "saved",
            Body::Query(_) => "sql",
            Body::Function(function) => function.language,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Output {
    pub table: TableName,
    pub write: Write,
    pub checks: Vec<Check>,
    /// Statements that change the table before the batch is written to it, and after.
    pub before: Vec<Statement>,
    pub after: Vec<Statement>,
    /// A file outside the store that is kept equal to the published table.
    pub export: Option<Export>,
    pub deliver: Vec<Target>,
    /// Whether each batch makes a new version, and so a delivery, though its rows are the same.
    pub renews: bool,
}

impl Output {
    pub fn new(table: TableName) -> Self {
        Self {
            table,
            write: Write::default(),
            checks: Vec::new(),
            before: Vec::new(),
            after: Vec::new(),
            export: None,
            deliver: Vec::new(),
            renews: false,
        }
    }
}

/// SQL for DuckDB that may change the output's own table, and read the step's inputs.
#[derive(Clone, Debug, Serialize)]
pub struct Statement {
    pub text: String,
    #[serde(skip)]
    pub location: Location,
}

#[derive(Clone, Debug, Serialize)]
pub struct Export {
    pub path: std::path::PathBuf,
    /// The options of DuckDB's `COPY`, such as `format csv, header true`.
    pub options: String,
}

#[derive(Clone, Debug)]
pub struct Input {
    /// The parameter, or the name in a query. `None` where a query uses the table's own name.
    pub alias: Option<String>,
    pub table: TableName,
    pub at: At,
    pub form: Form,
    pub location: Location,
}

impl Input {
    pub fn name_in_query(&self) -> TableName {
        self.alias.as_ref().map_or_else(|| self.table.clone(), TableName::new)
    }
}

/// Which of a table's rows an input holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum At {
    /// So many versions before the current one.
    Back(u32),
    /// The rows added since the step last ran.
    New,
}

impl At {
    pub const CURRENT: At = At::Back(0);

    /// Splits `raw.orders@HEAD~1` into its table and its position.
    pub fn split(reference: &str) -> Result<(TableName, At)> {
        let Some((table, position)) = reference.rsplit_once('@') else {
            return Ok((TableName::new(reference), At::CURRENT));
        };
        let at = match position.to_ascii_uppercase().as_str() {
            "NEW" => Some(At::New),
            "HEAD" => Some(At::CURRENT),
            other => other.strip_prefix("HEAD~").and_then(|back| back.parse().ok()).map(At::Back),
        };
        at.map(|at| (TableName::new(table), at)).ok_or_else(|| {
            Error::project(format!("unknown version `@{position}` of `{table}`"))
                .hint("use `@HEAD`, `@HEAD~1` (or further back) or `@NEW`")
        })
    }
}

impl fmt::Display for At {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            At::Back(0) => Ok(()),
            At::Back(back) => write!(f, "@HEAD~{back}"),
            At::New => f.write_str("@NEW"),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Body {
    Source(Source),
    External(External),
    /// Files that are each read once, and then left to pile up or go.
    Load(Load),
    /// A table that a script saved. Nothing builds it, and it is never stale.
    Saved,
    /// SQL on DuckDB.
    Query(Query),
    /// Code that a worker process runs.
    Function(Function),
}

#[derive(Clone, Debug)]
pub struct Function {
    pub runtime: Runtime,
    /// What the user wrote it in, for display.
    pub language: &'static str,
    /// What the worker needs to find and call the code. Its `adapter` names the module that does so;
    /// the rest is between that module and the front end.
    pub entry: serde_json::Value,
}

/// The kind of worker process that runs a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Runtime {
    Python,
    /// Python, with a Spark session that starts when it is first used.
    Spark,
    R,
    /// R, with a SparkR session.
    SparkR,
}

impl Runtime {
    /// Whether all steps of a run take turns in one worker, because it is costly to start.
    pub fn is_shared(self) -> bool {
        matches!(self, Runtime::Spark | Runtime::SparkR)
    }

    pub fn is_r(self) -> bool {
        matches!(self, Runtime::R | Runtime::SparkR)
    }
}
