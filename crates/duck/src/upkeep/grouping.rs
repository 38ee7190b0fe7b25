//! The totals of one `group by`, and the SQL that adds to them and reads them.

use tablemill_model::sql_text::{identifier, identifiers};
use tablemill_model::text::joined;
use tablemill_model::{Schema, TableName, Type, digest};

use super::layout::Layout;
use super::{Obstacle, Stage, Tables, doubt};
use crate::{Session, sql_type};

/// The aggregate that makes one total of several. `None` for a function whose totals do not add up.
pub fn combiner(function: &str) -> Option<&'static str> {
    match function {
        "sum" | "count" | "count_star" | "count_if" | "countif" | "avg" | "mean" => Some("sum"),
        _ => ["min", "max", "bool_and", "bool_or"].into_iter().find(|own| *own == function),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Key,
    /// It follows from the keys.
    Dependent,
    /// An aggregate, with its [`combiner`].
    Total(&'static str),
}

pub fn column_name(position: usize) -> String {
    format!("total@{position}")
}

pub fn average_name(position: usize) -> String {
    format!("average@{position}")
}

pub struct Grouping {
    /// The view that later stages read it by.
    pub name: TableName,
    pub stage: Stage,
    /// The same only for totals that mean the same.
    pub signature: String,
    /// The query for all of the totals.
    pub whole: String,
    /// Each column's role, and its type in DuckDB's spelling.
    columns: Vec<(Role, String)>,
    averages: Vec<String>,
    in_result: Option<Vec<usize>>,
}

impl Grouping {
    /// Also defines its view, so that later stages can be described.
    pub(super) fn new(
        session: &mut Session,
        name: TableName,
        stage: Stage,
        layout: &Layout,
        is_outermost: bool,
    ) -> Result<Self, Obstacle> {
        let whole = named(&stage.whole(session)?, layout.roles.len());
        let kinds = session.describe(&whole).map_err(doubt)?.into_iter().map(|(_, kind)| kind);
        let columns: Vec<_> = layout.roles.iter().copied().zip(kinds).collect();
        // Equal values of these types can differ in the type that they hold.
        if columns.iter().any(|(_, kind)| kind.contains("VARIANT") || kind.contains("UNION(")) {
            return Err("its groups hold a `variant` or a `union`".into());
        }
        let averages = layout.averages.iter().enumerate().map(|(position, &(sum, count))| {
            let average = average(&quoted(sum), &columns[sum].1, &quoted(count))?;
            Ok(format!(", {average} as {}", identifier(&average_name(position))))
        });
        let grouping = Self {
            signature: digest::of_value(&(&name, &whole)),
            averages: averages.collect::<Result<_, Obstacle>>()?,
            in_result: layout.in_result().filter(|_| is_outermost),
            name,
            stage,
            whole,
            columns,
        };
        session.define_view(grouping.name.as_str(), &grouping.view(&grouping.whole)).map_err(doubt)?;
        Ok(grouping)
    }

    /// Whether the step's own result holds the totals, so that none need to be kept beside it.
    pub fn is_the_result(&self) -> bool {
        self.in_result.is_some()
    }

    /// The totals in their own types, from `rows`: the kept ones, or those of the result that [holds them](Self::is_the_result).
    pub fn restored(&self, rows: &str, schema: &Schema) -> String {
        let list = self.columns.iter().enumerate().map(|(position, (_, kind))| {
            let stored = self.in_result.as_ref().map_or(position, |in_result| in_result[position]);
            let stored =
                schema.get(stored).map_or_else(|| quoted(position), |column| identifier(&column.name));
            format!("cast(kept.{stored} as {kind}) as {}", quoted(position))
        });
        format!("select {} from ({rows}) as kept", joined(list, ", "))
    }

    /// The totals of the rows that `grown` gained.
    pub fn added(&self, session: &mut Session, grown: &Tables) -> Result<String, Obstacle> {
        Ok(self.combined(&named(&self.stage.added(session, grown)?, self.columns.len())))
    }

    /// One row for each group, from `totals` that may have several.
    pub fn combined(&self, totals: &str) -> String {
        let list = self.columns.iter().enumerate().map(|(position, (role, kind))| {
            let column = quoted(position);
            match role {
                Role::Key => column,
                Role::Dependent => format!("first({column}) as {column}"),
                Role::Total(combiner) => format!("cast({combiner}({column}) as {kind}) as {column}"),
            }
        });
        format!("select {} from ({totals}) group by ({})", joined(list, ", "), joined(self.keys(), ", "))
    }

    /// A query that has a row if the two have a group in common.
    pub fn overlap(&self, earlier: &str, added: &str) -> String {
        let same = self.keys().map(|key| format!("earlier.{key} is not distinct from added.{key}"));
        let same = joined(same.chain(["true".to_owned()]), " and ");
        format!("select 1 from ({earlier}) as earlier semi join ({added}) as added on {same} limit 1")
    }

    /// What later stages read of `totals`.
    pub fn view(&self, totals: &str) -> String {
        format!("select *{} from ({totals})", self.averages.concat())
    }

    fn keys(&self) -> impl Iterator<Item = String> {
        (0..self.columns.len()).filter(|position| self.columns[*position].0 == Role::Key).map(quoted)
    }
}

fn quoted(position: usize) -> String {
    identifier(&column_name(position))
}

fn named(totals: &str, columns: usize) -> String {
    format!("select * from ({totals}) as totals({})", identifiers((0..columns).map(column_name)))
}

/// Dividing in SQL would round twice, and make 43.419999999999995 of 43.42, so DuckDB's own `avg` finishes it.
fn average(sum: &str, kind: &str, count: &str) -> Result<String, Obstacle> {
    let unscaled = match sql_type::parse(kind, &Type::INT64) {
        Ok(Type::Float64) => return Ok(format!("{sum} / {count}")),
        Ok(Type::Int { .. }) => sum.to_owned(),
        Ok(Type::Decimal { scale, .. }) => format!("{sum} * 1{}", "0".repeat(scale.into())),
        _ => return Err("it takes an average of other than numbers".into()),
    };
    let state = format!("{{'count': {count}::ubigint, 'value': ({unscaled})::hugeint}}");
    Ok(format!("finalize(to_aggregate_state({state}, 'avg', ['{kind}']))"))
}
