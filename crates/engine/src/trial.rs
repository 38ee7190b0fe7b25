//! Running one step without publishing it: to test it on small inputs, or to look at its result.

use std::time::Instant;

use serde::Serialize;
use tablemill_duck::{Cells, sql_type};
use tablemill_model::sql_text::identifier;
use tablemill_model::text::{counted, listed};
use tablemill_model::{
    Body, Column, Contents, Error, Form, Graph, Kind, Result, Selection, Step, TableName, Type, Write,
};
use tablemill_project::unit_tests::{self, Expected, UnitTest};
use tablemill_store::{Snapshot, Store};

use crate::context::Context;
use crate::diff::{Keys, compare, keys_of};
use crate::facts::published_build;
use crate::inputs::require_form;
use crate::{Event, Reporter, Rows, RunOptions, RunReport, Workspace};

/// Floats are compared to this many significant digits, since the order of adding moves the last few.
const FLOAT_DIGITS: usize = 12;
const ROWS_SHOWN: u64 = 20;

#[derive(Clone, Debug, Serialize)]
pub struct TestReport {
    pub table: TableName,
    pub name: String,
    pub passed: bool,
    pub seconds: f64,
    pub error: Option<Error>,
    /// What the step printed.
    pub output: Vec<String>,
}

/// Keeps what is printed, and lets nothing else through.
#[derive(Default)]
struct Listener(std::sync::Mutex<Vec<String>>);

impl Reporter for Listener {
    fn event(&self, event: Event<'_>) {
        if let Event::Printed { text, .. } = event {
            tablemill_model::locked(&self.0).push(text.to_owned());
        }
    }
}

impl Workspace {
    /// Runs the unit tests that `wanted` picks, each in a store of its own.
    pub fn test(
        &self,
        wanted: &dyn Fn(&UnitTest) -> bool,
        finished: &dyn Fn(&TestReport),
    ) -> Result<Vec<TestReport>> {
        let (tests, broken): (Vec<_>, Vec<_>) =
            unit_tests::find(&self.config)?.into_iter().partition(Result::is_ok);
        Error::all(broken.into_iter().filter_map(Result::err))?;
        // One set of workers for all, so that Spark starts once.
        let workers = std::sync::Arc::<crate::worker::Pool>::default();
        let scratch = self.store.private_scratch()?;
        let mut reports = Vec::new();
        for test in tests.into_iter().flatten().filter(wanted) {
            let (started, listener) = (Instant::now(), std::sync::Arc::new(Listener::default()));
            let mut config = self.config.clone();
            config.vars.extend(test.vars.clone());
            config.only_files.clone_from(&test.incoming);
            let store = Store::open(&scratch.path(""), None)?;
            let (host, limit) = (self.host.clone(), self.limit.clone());
            let shared = Some(crate::workspace::Shared {
                workers: workers.clone(),
                cache: self.store.root().to_owned(),
                lasting: scratch.path(""),
            });
            let trial = Workspace { config, store, host, limit, reporter: listener.clone(), shared };
            let error = trial.try_out(&test).err();
            self.limit.check()?;
            let output = std::mem::take(&mut *tablemill_model::locked(&listener.0));
            let report = TestReport {
                table: test.table,
                name: test.name,
                passed: error.is_none(),
                seconds: started.elapsed().as_secs_f64(),
                error,
                output,
            };
            finished(&report);
            reports.push(report);
        }
        drop(workers);
        Ok(reports)
    }

    fn try_out(&self, test: &UnitTest) -> Result<()> {
        let project = Context::for_reading(self)?.load_project(&Default::default())?;
        let mut step = step_of(&project, &test.table)?;
        let is_given = |table: &TableName| test.given.iter().any(|given| given.produces(table));
        for output in &mut step.outputs {
            output.export = None;
            output.checks.retain(|check| check.tables().iter().all(is_given));
        }
        if let Some(input) =
            step.inputs.iter().find(|input| !is_given(&input.table) && !step.produces(&input.table))
        {
            let file = self.config.shown(&test.folder.join(format!("{}.csv", input.table)));
            return Err(Error::project(format!("the test has no file for the input `{}`", input.table))
                .hint(format!("add `{file}`")));
        }
        let mut fixtures = test.given.clone();
        for fixture in &mut fixtures {
            let takes_files =
                step.inputs.iter().any(|input| input.form == Form::Files && fixture.produces(&input.table));
            if let Body::Source(source) = &mut fixture.body {
                source.readers.as_files = takes_files;
            }
        }
        let expected_name = |position: usize| TableName::new(format!("tablemill_test.expected_{position}"));
        for (position, Expected { rows, .. }) in test.expected.iter().enumerate() {
            fixtures.push(rows.clone());
            fixtures.last_mut().into_iter().for_each(|rows| rows.outputs[0].table = expected_name(position));
        }
        first_error(
            self.run_graph(&RunOptions::default(), &|_, _| Ok(Graph::new(fixtures.clone(), Vec::new()))),
        )?;
        fixtures.retain(|fixture| !step.produces(fixture.name()));
        let options = RunOptions {
            force: true,
            selection: Selection {
                tables: vec![step.name().to_string()],
                only: true,
                ..Selection::default()
            },
            ..RunOptions::default()
        };
        // What a fixture saved about its files is not the step's state.
        self.forget_state(&step)?;
        first_error(self.run_graph(&options, &|_, _| {
            Ok(Graph::new([fixtures.clone(), vec![step.clone()]].concat(), Vec::new()))
        }))?;

        let (context, published) = (Context::for_reading(self)?, self.snapshot(None)?);
        refuse_unknown_files(test, &step, &project, &published)?;
        let actual = self.published(&published, &test.table)?.contents;
        require_form(&test.table, &actual, Form::Sql)?;
        for (position, expected) in test.expected.iter().enumerate() {
            let rows = self.published(&published, &expected_name(position))?.contents;
            let outcome = compare_result(
                &context,
                &actual,
                expected.projection.as_deref(),
                &rows,
                keys_of(&project, &test.table),
            );
            outcome.map_err(|error| error.at(&expected.rows.origin))?;
        }
        Ok(())
    }

    /// Publishes the step's own tables again, as if a script had saved them.
    fn forget_state(&self, step: &Step) -> Result<()> {
        let published = self.snapshot(None)?;
        let tables = step
            .tables()
            .filter_map(|table| Some((table.clone(), published.live(table)?.version.clone())))
            .collect();
        let builds = vec![tablemill_store::NewBuild { tables, ..Default::default() }];
        self.commit_alone(
            &self.take_turn()?,
            tablemill_store::NewCommit { branch: tablemill_store::MAIN, builds, ..Default::default() },
        )
        .map(drop)
    }

    /// Gives the rows that a step yields from the published tables, and publishes nothing.
    pub fn preview(&self, table: &TableName, page: &str, cells: Cells, rows: &mut dyn Rows) -> Result<()> {
        let turn = self.take_turn()?;
        let (context, published) = (Context::new(self, self.store.scratch(&turn)?), self.snapshot(None)?);
        let project = context.load_project(&published)?;
        let mut step = step_of(&project, table)?;
        for output in &mut step.outputs {
            *output = tablemill_model::Output {
                write: Write::default(),
                ..tablemill_model::Output::new(output.table.clone())
            };
        }
        let others = project.steps().iter().filter(|other| !other.produces(table)).cloned();
        let graph = Graph::new(others.chain([step]).collect(), project.problems().to_vec());
        let options = RunOptions {
            force: true,
            is_preview: true,
            selection: Selection { tables: vec![table.to_string()], only: true, ..Selection::default() },
            ..RunOptions::default()
        };
        let selected = crate::run::select(&graph, &published, &options.selection)?;
        Error::all(selected.errors.clone())?;
        let finished = crate::run::build_all(&context, &graph, &published, &selected, &options);
        Error::all(finished.iter().filter_map(|finished| finished.report.error.clone()))?;
        self.limit.check()?;
        let staged = finished
            .iter()
            .flat_map(|finished| &finished.build)
            .flat_map(|build| &build.tables)
            .find(|(name, _)| name == table);
        let version =
            staged.map_or_else(|| self.published(&published, table), |(_, id)| self.store.version(id))?;
        require_form(table, &version, Form::Sql)?;
        crate::query::stream(
            &mut context.session(&self.limit)?,
            &format!("{} {page}", context.rows_of(&version)?),
            cells,
            rows,
        )
    }

    /// The step that makes `table`.
    pub fn step(&self, table: &TableName) -> Result<Step> {
        step_of(&self.graph()?, table)
    }

    pub fn graph(&self) -> Result<Graph> {
        Context::for_reading(self)?.load_project(&self.snapshot(None)?)
    }
}

fn step_of(graph: &Graph, table: &TableName) -> Result<Step> {
    // An input that the project lacks does not matter where a file stands for it.
    let Some(index) = graph.producer(table) else {
        Error::all(graph.problems_of(table).chain(graph.unattributed_problems()).cloned())?;
        return Err(graph.unknown_table(table).of_kind(Kind::Usage));
    };
    Ok(graph.steps()[index].clone())
}

/// A misnamed file would leave the step without its earlier version, or a check without its table.
fn refuse_unknown_files(test: &UnitTest, step: &Step, project: &Graph, published: &Snapshot) -> Result<()> {
    if test.allows_unknown_tables {
        return Ok(());
    }
    let mut read: Vec<&TableName> = step.needs().map(|(table, _)| table).collect();
    if let Some(build) = published_build(step, published) {
        read.extend(build.recipe.late_inputs());
    }
    for given in &test.given {
        let table = given.name();
        let is_known = project.producer(table).is_some() || project.problems_of(table).next().is_some();
        if !is_known && !read.contains(&table) {
            return Err(project
                .unknown_table(table)
                .context("the test has a file that nothing reads")
                .at(&given.origin));
        }
    }
    Ok(())
}

fn first_error(report: RunReport) -> Result<()> {
    Error::all(report.errors.into_iter().chain(report.steps.into_iter().filter_map(|step| step.error)))
}

/// Fails unless `actual` has the columns and rows of `expected`, whose plain values are all text.
fn compare_result(
    context: &Context,
    actual: &Contents,
    projection: Option<&str>,
    expected: &Contents,
    keys: Vec<Vec<String>>,
) -> Result<()> {
    let mut session = context.session(context.limit())?;
    let mut stored = |query: &str| context.write_table(&mut session, query);
    let actual = match projection {
        Some(list) => &stored(&format!("select {list}\n from ({})", context.rows_of(actual)?))?,
        None => actual,
    };
    let absent = |from: &Contents, other: &Contents| {
        listed(from.schema.names().filter(|name| other.schema.find(name).is_none()))
    };
    let columns = [("lacks", absent(expected, actual)), ("also has", absent(actual, expected))];
    if let Some((how, names)) = columns.iter().find(|(_, names)| !names.is_empty()) {
        return Err(Error::new(Kind::Check, format!("the result {how} {names}"))
            .detail(format!("result: {}", actual.schema)));
    }
    // Both sides become the text that the result's type gives; what is not of that type stays as written.
    let text = |value: &str, kind: &Type| match kind {
        Type::Float32 | Type::Float64 => format!("printf('%.{FLOAT_DIGITS}g', {value}::varchar::double + 0)"),
        _ => format!("{value}::varchar"),
    };
    let as_expected = |name: &str, column: &Column| {
        let cast = format!("try_cast({name} as {})", sql_type::name(&column.kind));
        let unrounded = match column.kind {
            Type::Int { .. } | Type::Decimal { .. } => {
                format!("{cast}::varchar::double = try_cast({name} as double)")
            }
            Type::Date => format!("{cast} = try_cast({name} as timestamp)"),
            _ => format!("{cast} is not null"),
        };
        format!("if({unrounded}, {}, {name}::varchar)", text(&cast, &column.kind))
    };
    let list = |value: &dyn Fn(&str, &Column) -> String| {
        tablemill_model::text::joined(
            actual.schema.iter().map(|column| {
                format!("{} as {}", value(&identifier(&column.name), column), identifier(&column.name))
            }),
            ", ",
        )
    };
    let wanted = stored(&format!("select {} from ({})", list(&as_expected), context.rows_of(expected)?))?;
    let got = stored(&format!(
        "select {} from ({})",
        list(&|name, column| text(name, &column.kind)),
        context.rows_of(actual)?
    ))?;
    let diff = compare(context, Some(&wanted), Some(&got), Keys::Guessed(keys), ROWS_SHOWN)?;
    if diff.is_empty() {
        return Ok(());
    }
    let counts = [(diff.removed, "missing"), (diff.added, "unexpected"), (diff.changed, "different")];
    let counts = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, how)| format!("{} {how}", counted(*count, "row")));
    Err(Error::new(Kind::Check, tablemill_model::text::joined(counts, ", "))
        .sample(diff.sample)
        .hint("`-` rows were expected, and `+` rows came"))
}
