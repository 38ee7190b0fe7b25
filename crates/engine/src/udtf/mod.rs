//! Python table functions in SQL. Each call is run before the query, and replaced in it by its rows.
//!
//! ```sql
//! from t, table(f(t.a) over (partition by k)) x      -- becomes
//! from frozen_t t, lateral (select … from output where link = t.rowid) x
//! ```
//!
//! The tables on the left are first frozen in temporary tables, whose `rowid` no `*` shows. So every
//! name keeps its meaning, and columns that are not arguments never leave DuckDB.

mod arguments;
mod left;
mod script;
mod shared;
mod workers;

use std::sync::atomic::{AtomicU64, Ordering};

use tablemill_duck::calls::{self, Call, Cte};
use tablemill_duck::convert::{Refusal, convert, decode};
use tablemill_duck::relation::{scan, select_list};
use tablemill_duck::{Failure, Session, sql_type};
use tablemill_model::text::joined;
use tablemill_model::{Column, Error, Kind, Location, Query, Result, TableFunction};
use tablemill_project::functions::{Defined, Functions};
use tablemill_udtf::{Chunks, Job, LINK, wire};
use tempfile::TempDir;

use crate::context::Context;
use crate::inspector::Inspector;
use crate::observed::Evidence;
use arguments::Bound;
use left::Left;
use workers::Crew;

pub(crate) use script::Private;
pub use script::{Answer, Clash, Script};

const TEMPORARY: &str = "temp.__tablemill_";
const ROW: &str = "__tablemill_row";
const PARTITION: &str = "__tablemill_partition";

pub(crate) struct Expander<'a> {
    pub context: &'a Context<'a>,
    /// A script's temporary functions, which hide the project's.
    pub private: &'a [TableFunction],
    /// Without it no handler runs, and each call has its columns but no rows.
    pub runs: bool,
    /// The kind of error that a wrong call is, as against a handler that fails.
    pub mistake: Kind,
    pub print: &'a (dyn Fn(&str) + Sync),
}

/// A query that DuckDB can run in the session that it was made in, with each line where it was.
pub(crate) struct Expanded {
    pub query: Query,
    /// Of what the functions read, from each worker of each call.
    pub evidence: Vec<Evidence>,
    _files: Vec<TempDir>,
}

/// A call, in the text that it was found in.
struct Site<'a> {
    text: &'a str,
    call: &'a Call,
}

impl Site<'_> {
    fn part(&self, range: &std::ops::Range<usize>) -> &str {
        &self.text[range.clone()]
    }

    /// `query`, where it sees the `with` tables that the call does.
    fn scoped(&self, query: String) -> String {
        self.within(&self.call.ctes, query)
    }

    /// `query`, where it sees these `with` tables.
    fn within(&self, ctes: &[Cte], query: String) -> String {
        let clauses =
            ctes.chunk_by(|one, next| one.clause.start == next.clause.start).filter_map(<[Cte]>::last);
        clauses.rfold(query, |inner, last| format!("{} from ({inner}\n)", self.part(&last.clause)))
    }
}

impl Expander<'_> {
    pub fn expand(&self, session: &mut Session, query: &Query) -> Result<Expanded> {
        let (mut query, mut files, nothing) = (query.clone(), Vec::new(), Default::default());
        let inspector = Inspector::new(self.context, &nothing);
        let functions = Functions::new(&self.context.workspace.config, &inspector);
        let mut evidence = Vec::new();
        while let Some(call) = calls::find(&query.text).map_err(|failure| failure.located(&query))?.first() {
            let site = Site { text: &query.text, call };
            let located = |error| Failure::at(error, call.span.start).located(&query);
            let mistaken = |error: Error| {
                located(if error.kind == Kind::Step { error.of_kind(self.mistake) } else { error })
            };
            if let Some(text) = shared::freeze_one(session, &site, self.runs).map_err(mistaken)? {
                query.text = text;
                continue;
            }
            let folder = TempDir::new_in(self.context.scratch.path("").with_file_name(""))?;
            let candidates = self.candidates(&functions, &call.name).map_err(mistaken)?;
            // The first worker starts while its rows are made ready.
            let mut crew = Crew::new(self.context, usize::from(self.runs))?;
            let left = Left::freeze(session, &site, self.runs).map_err(mistaken)?;
            let bound = Bound::new(session, &site, &left, candidates).map_err(mistaken)?;
            let mut job = bound.job(session, folder.path()).map_err(mistaken)?;
            if self.runs {
                feed(session, &site, &left, &bound, &mut job, &mut crew).map_err(mistaken)?;
            }
            let (rows, of_call) = crew.run(&job, session.limit(), self.print).map_err(located)?;
            evidence.extend(of_call);
            let output = output_view(session, &job, rows)?;
            left.drop_idle_ends(session, &site, &job, &output)?;
            query.text = left.rewrite(&site, &output);
            files.push(folder);
        }
        Ok(Expanded { query, evidence, _files: files })
    }

    /// The functions that answer to `name`, and where each is defined.
    fn candidates(
        &self,
        functions: &Functions,
        name: &str,
    ) -> Result<Vec<(TableFunction, Option<Location>)>> {
        let private = self.private.iter().filter(|function| function.answers_to(name));
        let mut candidates: Vec<_> = private.map(|function| (function.clone(), None)).collect();
        match functions.named(name) {
            Err(error) if candidates.is_empty() => return Err(error),
            found => {
                let is_hidden = |defined: &Defined| self.private.iter().any(|own| own.is(&defined.function));
                let visible = found.into_iter().flatten().filter(|defined| !is_hidden(defined));
                candidates.extend(visible.map(|defined| (defined.function, Some(defined.location))));
            }
        }
        Ok(candidates)
    }
}

/// A name for a temporary table or view.
fn new_table() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    format!("{TEMPORARY}{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

/// Writes the job's chunks, and takes on the workers that they can keep busy.
fn feed(
    session: &mut Session,
    site: &Site,
    left: &Left,
    bound: &Bound,
    job: &mut Job,
    crew: &mut Crew,
) -> Result<()> {
    let (call, function) = (site.call, &job.function);
    job.input_rows = session.count(&format!("select 1 {}", left.from()))?;
    let is_partitioned = !call.partition.is_empty();
    let is_spread = !is_partitioned && call.order.is_none() && function.independent && !function.ends;
    crew.grow(if is_spread || is_partitioned { job.input_rows } else { 1 })?;
    let (mut sorted, mut firsts) = (sorted_input(site, left, bound), "0".to_owned());
    if function.ends && is_partitioned {
        let table = new_table();
        session.execute(&format!("create temp table {table} as {sorted}"))?;
        (sorted, firsts) = (format!("from {table}"), format!("select {PARTITION} from {table}"));
    }
    let mut chunks = Chunks::new(&job.folder, job.input_rows, function.feeding, is_spread);
    session.each_batch(&bound.converted(&sorted), |batch| chunks.push(batch))?;
    job.chunks = chunks.finish()?;
    if function.ends { left.add_ends(session, site, &firsts) } else { Ok(()) }
}

/// A query for each input row's number, its partition and its arguments, in the order of the calls.
/// A partition's id is the number of its first row, so partitions come in the order that they first appear.
fn sorted_input(site: &Site, left: &Left, bound: &Bound) -> String {
    let (call, row) = (site.call, left.row());
    let keys = left.requalified(&joined(call.partition.iter().map(|key| site.part(key)), ", "));
    let partition =
        if keys.is_empty() { "0".into() } else { format!("min({row}) over (partition by {keys})") };
    let order = match call.order.as_ref().map(|order| left.requalified(site.part(order))) {
        Some(order) => format!("order by {PARTITION}, {order}, {ROW}"),
        None if keys.is_empty() => String::new(),
        None => format!("order by {PARTITION}, {ROW}"),
    };
    let values = joined(bound.expressions.iter().map(|value| format!(", {value}")), "");
    site.scoped(format!(
        "select {row}::bigint as {ROW}, ({partition})::bigint as {PARTITION}{values} {} {order}",
        left.from()
    ))
}

/// Gives the name of a view of the links and the handler's columns.
fn output_view(session: &mut Session, job: &Job, rows: u64) -> Result<String> {
    let stored = if rows == 0 {
        let null =
            |_: &str, column: &Column| format!("null::{}", sql_type::name(&wire(&column.kind).stored()));
        format!("(select null::bigint as {LINK}, {} where false)", select_list(&job.columns, null))
    } else {
        // Taken for the larger side, the output streams through the join and keeps its order.
        let claimed = rows.max(job.input_rows.saturating_mul(1024));
        scan(
            (0..job.chunks.len()).map(|chunk| job.output(chunk)),
            &format!(", explicit_cardinality = {claimed}"),
        )
    };
    let list = select_list(&job.columns, |quoted, Column { name, kind }| {
        let which = format!("`{}` gave, but {kind} cannot hold", job.function.name);
        let refusal = Refusal { column: name, which, hint: "declare another type for the column" };
        decode(&convert(quoted, &wire(kind), kind, &refusal), kind, name)
    });
    let view = new_table();
    session.execute(&format!("create temp view {view} as select {LINK}, {list} from {stored}"))?;
    Ok(view)
}
