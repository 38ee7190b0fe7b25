//! Runs a step's checks on its new tables.

mod added;
mod downstream;

pub(crate) use added::Passed;
pub(crate) use downstream::run_downstream;
use tablemill_connect::mask;
use tablemill_duck::{Failure, Session};
use tablemill_model::expectation::Expectation;
use tablemill_model::sql_text::{identifier, identifiers};
use tablemill_model::text::{counted, joined};
use tablemill_model::{
    Check, Contents, Error, Form, Kind, Limit, Query, Result, Rule, Step, TableName, Version,
};
use tablemill_project::Inspector as _;
use tablemill_store::Snapshot;

use crate::context::Context;
use crate::expectation::{Compiler, Test};
use crate::inputs::require_form;
use crate::inspector::Inspector;

const SAMPLE_ROWS: usize = 5;

/// Which of a step's checks to run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Of {
    Inputs,
    Outputs,
    /// Those that read a table downstream.
    Downstream,
}

impl Of {
    pub fn covers(self, step: &Step, check: &Check) -> bool {
        let own = match check.input() {
            Some(_) => Self::Inputs,
            None if step.defers(check) => Self::Downstream,
            None => Self::Outputs,
        };
        own == self
    }
}

#[derive(Default)]
pub(crate) struct Outcome<'a> {
    pub warnings: Vec<Error>,
    pub failures: Vec<(&'a Check, Error)>,
}

impl Outcome<'_> {
    /// Gives the failures of `warn`; fails with those of `checks`, all together.
    pub fn into_result(self) -> Result<Vec<Error>> {
        let hint = "correct the data, or make the check a warning";
        Error::all(self.failures.into_iter().map(|(_, failure)| failure.hint(hint)))?;
        Ok(self.warnings)
    }
}

pub(crate) fn run<'a>(
    context: &Context,
    step: &'a Step,
    of: Of,
    version_of: &dyn Fn(&TableName) -> Result<Version>,
    passed: Option<&Passed>,
    limit: &Limit,
) -> Result<Outcome<'a>> {
    let mut outcome = Outcome::default();
    let is_due = |check: &&Check| of.covers(step, check);
    for output in step.outputs.iter().filter(|output| output.checks.iter().any(|check| is_due(&check))) {
        let mut session = context.session(limit)?;
        let added =
            passed.map(|passed| passed.added(context, &output.table, version_of)).transpose()?.flatten();
        for check in output.checks.iter().filter(is_due) {
            if added.as_ref().is_some_and(|added| added.pass(&mut session, check)) {
                continue;
            }
            let table = check.input().unwrap_or(&output.table);
            let checker = Checker { context, table, version: &version_of(table)?.contents, version_of };
            let failure = checker.failure(&mut session, check).map_err(|error| {
                error.context(format!("cannot run the {}", subject(check, table))).at(&check.location)
            })?;
            let Some(failure) = failure else { continue };
            let failure = failure.context(format!("{} failed", subject(check, table))).at(&check.location);
            if check.warns {
                outcome.warnings.push(mask::error(failure));
            } else {
                outcome.failures.push((check, failure));
            }
        }
    }
    Ok(outcome)
}

/// Whether the check can fail later on rows that pass it now: it reads the clock, chance or outside files.
pub(crate) fn reads_clock(context: &Context, published: &Snapshot, check: &Check) -> bool {
    let text = match &check.rule {
        Rule::Condition(condition) => format!("select ({condition}\n)"),
        Rule::Zero { query, .. } => query.clone(),
        _ => return false,
    };
    // One that does not parse fails when it is run, and so has never been published.
    let outline = Inspector::new(context, published).outline(&Query { text, ..Query::default() });
    outline.is_ok_and(|outline| outline.volatile.is_some())
}

/// How the message of a check's failure starts.
pub(crate) fn subject(check: &Check, table: &TableName) -> String {
    format!("check `{}` of `{table}`", check.text)
}

struct Checker<'a> {
    context: &'a Context<'a>,
    table: &'a TableName,
    version: &'a Contents,
    version_of: &'a dyn Fn(&TableName) -> Result<Version>,
}

impl Checker<'_> {
    fn failure(&self, session: &mut Session, check: &Check) -> Result<Option<Error>> {
        require_form(self.table, self.version, Form::Sql)?;
        let rows = format!("({}) as {}", self.context.rows_of(self.version)?, identifier(self.table.table()));
        let tests = |columns: &[String], test: &str, joint: &str| {
            let tests = columns
                .iter()
                .map(|name| Ok(format!("{} {test}", identifier(&self.version.schema.require(name)?.name))));
            Ok::<_, Error>(joined(tests.collect::<Result<Vec<_>>>()?, joint))
        };
        let (failing, order) = match &check.rule {
            Rule::MinRows(least) => {
                let rows = self.version.rows();
                return Ok((rows < *least)
                    .then(|| Error::new(Kind::Check, format!("it has {}", counted(rows, "row")))));
            }
            Rule::NotNull(columns) => {
                (format!("from {rows} where {}", tests(columns, "is null", " or ")?), String::new())
            }
            Rule::Unique(columns) => {
                let (key, has_key) = (identifiers(columns), tests(columns, "is not null", " or ")?);
                // Grouping the key alone is far cheaper than ranking whole rows, and usually finds nothing.
                if session.count(&format!(
                    "select 1 from {rows} where {has_key} group by {key} having count(*) > 1 limit 1"
                ))? == 0
                {
                    return Ok(None);
                }
                (
                    format!("from {rows} where {has_key} qualify count(*) over (partition by {key}) > 1"),
                    format!("order by {key}"),
                )
            }
            Rule::References { column, table, target } => {
                let other = (self.version_of)(table)?;
                require_form(table, &other, Form::Sql)?;
                let target = identifier(
                    &other
                        .schema
                        .require(target)
                        .map_err(|error| error.context(format!("in `{table}`")))?
                        .name,
                );
                let known = format!(
                    "select {target} from ({}) where {target} is not null",
                    self.context.rows_of(&other)?
                );
                let has_value = tests(std::slice::from_ref(column), "is not null", "")?;
                (
                    format!("from {rows} where {has_value} and {} not in ({known})", identifier(column)),
                    String::new(),
                )
            }
            Rule::Zero { query, tables } => {
                for table in tables.iter().chain([self.table]) {
                    self.context.views.define(self.context, session, table, &(self.version_of)(table)?)?;
                }
                let sample = session.sample(&format!("from ({query}\n) limit {SAMPLE_ROWS}"))?;
                let is_zero =
                    |row: &Vec<Option<String>>| row[0].as_ref().is_some_and(|first| first.parse() == Ok(0.0));
                let passes = matches!(&sample.rows[..], [row] if is_zero(row));
                return Ok((!passes).then(|| {
                    Error::new(Kind::Check, "its query did not give one row with 0").sample(sample)
                }));
            }
            Rule::Expect { expectation, .. } => return self.disappointment(session, expectation, &rows),
            Rule::Condition(condition) => {
                let failing = format!("from {rows} where not ({condition}\n)");
                if let Some((table, _)) = session.outline(&format!("select ({condition}\n)"))?.tables.first()
                {
                    return Err(Error::step(format!(
                        "it reads `{table}`, and a condition sees only its own row"
                    ))
                    .hint("use `references`, or join the table in the step"));
                }
                (failing, String::new())
            }
        };
        Ok(self.count_and_sample(session, &failing, &order)?)
    }

    fn disappointment(
        &self,
        session: &mut Session,
        expectation: &Expectation,
        rows: &str,
    ) -> Result<Option<Error>> {
        // One part at a time, so that the failure shows that part's own evidence.
        if let Expectation::All(parts) = expectation {
            let mut failures = parts.iter().map(|part| self.disappointment(session, part, rows));
            return failures.find_map(Result::transpose).transpose();
        }
        let Self { context, version, version_of, .. } = *self;
        match (Compiler { context, schema: &version.schema, rows, version_of }).test(expectation)? {
            Test::EachRow(holds) => {
                Ok(self.count_and_sample(session, &format!("from {rows} where not ({holds})"), "")?)
            }
            Test::Table { holds, .. } if session.count(&format!("select 1 where {holds}"))? > 0 => Ok(None),
            Test::Table { evidence, .. } => {
                let sample =
                    session.sample(&format!("from ({evidence}) order by all limit {SAMPLE_ROWS}"))?;
                Ok(Some(Error::new(Kind::Check, "the table is not as expected").sample(sample)))
            }
        }
    }

    fn count_and_sample(
        &self,
        session: &mut Session,
        failing: &str,
        order: &str,
    ) -> Result<Option<Error>, Failure> {
        let count = session.count(failing)?;
        if count == 0 {
            return Ok(None);
        }
        let sample = session.sample(&format!("{failing} {order} limit {SAMPLE_ROWS}"))?;
        let message =
            format!("{} of {}", counted(count, "row"), tablemill_model::text::grouped(self.version.rows()));
        Ok(Some(Error::new(Kind::Check, message).sample(sample)))
    }
}
