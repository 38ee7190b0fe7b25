//! An expectation as SQL, once the table's columns are known.

use tablemill_duck::sql_type;
use tablemill_model::expectation::{Comparison, Expectation, Literal, Measure, Operand};
use tablemill_model::handover::received;
use tablemill_model::sql_text::{identifier, literal};
use tablemill_model::text::joined;
use tablemill_model::{Column, Error, Form, Kind, Result, Schema, TableName, Type, Version};

use crate::context::Context;
use crate::inputs::require_form;

/// A condition that is never null.
pub(crate) enum Test {
    EachRow(String),
    /// With a query for what to show when it fails.
    Table {
        holds: String,
        evidence: String,
    },
}

impl Test {
    fn without(offenders: String) -> Self {
        Test::Table { holds: format!("not exists ({offenders})"), evidence: offenders }
    }

    fn known(problem: Option<String>) -> Self {
        let evidence = format!("select {} as problem", literal(problem.as_deref().unwrap_or("it holds")));
        Test::Table { holds: problem.is_none().to_string(), evidence }
    }
}

pub(crate) struct Compiler<'a> {
    pub context: &'a Context<'a>,
    pub schema: &'a Schema,
    /// What follows `from` to read the table.
    pub rows: &'a str,
    pub version_of: &'a dyn Fn(&TableName) -> Result<Version>,
}

impl Compiler<'_> {
    pub fn test(&self, expectation: &Expectation) -> Result<Test> {
        match self.attempt(expectation) {
            // A column that is missing fails only the part that names it.
            Err(error) if error.kind == Kind::Check => Ok(Test::known(Some(error.message.clone()))),
            outcome => outcome,
        }
    }

    fn attempt(&self, expectation: &Expectation) -> Result<Test> {
        let name = |column: &str| self.column(column).map(|(sql, _)| sql);
        let null_passes = |condition: String| Test::EachRow(format!("coalesce({condition}, true)"));
        Ok(match expectation {
            Expectation::Constant(holds) => Test::EachRow(holds.to_string()),
            Expectation::All(parts) => self.combine(parts, " and ", true)?,
            Expectation::Any(parts) => self.combine(parts, " or ", false)?,
            Expectation::Not(inner) => match self.test(inner)? {
                Test::EachRow(holds) => Test::EachRow(format!("not ({holds})")),
                Test::Table { holds, evidence } => Test::Table { holds: format!("not ({holds})"), evidence },
            },
            Expectation::Compare { left, comparison, right, by } => {
                self.compare(left, *comparison, right, by)?
            }
            Expectation::IsNull(column) => Test::EachRow(format!("{} is null", name(column)?)),
            Expectation::NotNull(column) => Test::EachRow(format!("{} is not null", name(column)?)),
            Expectation::Matches { column, pattern } => {
                null_passes(format!("regexp_matches({}::varchar, {})", name(column)?, literal(pattern)))
            }
            Expectation::IsIn { column, values } => Test::EachRow(self.is_in(self.column(column)?, values)),
            Expectation::Contains { column, value } => {
                null_passes(format!("list_contains({}, {})", name(column)?, constant(value)))
            }
            Expectation::References { column, table, target } => {
                let other = self.other(table)?;
                let target = other.schema.require(target);
                let target =
                    identifier(&target.map_err(|error| error.context(format!("in `{table}`")))?.name);
                let (column, rows) = (name(column)?, self.context.rows_of(&other)?);
                Test::EachRow(format!(
                    "{column} is null or {column} in (select {target} from ({rows}) where {target} is not null)"
                ))
            }
            Expectation::Columns { listed, form, allows_missing, allows_others } => {
                Test::known(self.misfit(listed, *form, *allows_missing, *allows_others))
            }
        })
    }

    /// A column, or a field of one such as `address.city`: its SQL and its type.
    fn column(&self, name: &str) -> Result<(String, &Type)> {
        if let Some(column) = self.schema.find(name) {
            return Ok((identifier(&column.name), &column.kind));
        }
        let field = name.rsplit_once('.').and_then(|(outer, inner)| {
            let (outer, Type::Struct(fields)) = self.column(outer).ok()? else { return None };
            let field = fields.iter().find(|field| field.is_named(inner))?;
            Some((format!("{outer}[{}]", literal(&field.name)), &field.kind))
        });
        field.ok_or_else(|| Error::new(Kind::Check, format!("there is no column `{name}`")))
    }

    fn other(&self, table: &TableName) -> Result<Version> {
        let version = (self.version_of)(table)?;
        require_form(table, &version, Form::Sql).map(|()| version)
    }

    fn combine(&self, parts: &[Expectation], joint: &str, if_none: bool) -> Result<Test> {
        let (mut of_rows, mut of_table) = (Vec::new(), Vec::new());
        for part in parts {
            match self.test(part)? {
                Test::EachRow(holds) => of_rows.push(format!("({holds})")),
                Test::Table { holds, .. } => of_table.push(format!("({holds})")),
            }
        }
        let each_row = if of_rows.is_empty() { if_none.to_string() } else { of_rows.join(joint) };
        if of_table.is_empty() {
            return Ok(Test::EachRow(each_row));
        }
        if !of_rows.is_empty() {
            of_table.push(format!("not exists (from {} where not ({each_row}))", self.rows));
        }
        let shown = of_table.iter().zip(1..).map(|(holds, number)| format!("{holds} as part_{number}"));
        Ok(Test::Table { evidence: format!("select {}", joined(shown, ", ")), holds: of_table.join(joint) })
    }

    fn compare(
        &self,
        left: &Operand,
        comparison: Comparison,
        right: &Operand,
        by: &[String],
    ) -> Result<Test> {
        let (measured, expected) = (self.operand(left, right)?, self.operand(right, left)?);
        let holds = format!("coalesce({measured} {} {expected}, true)", comparison.symbol());
        if !matches!(left, Operand::Measure(..) | Operand::Count(_)) {
            return Ok(Test::EachRow(holds));
        }
        let keys = by.iter().map(|name| Ok(self.column(name)?.0));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let shown = joined(keys.iter().cloned().chain([format!("{measured} as \"(found)\"")]), ", ");
        let groups = if keys.is_empty() { "()".to_owned() } else { keys.join(", ") };
        Ok(Test::without(format!("select {shown} from {} group by {groups} having not {holds}", self.rows)))
    }

    fn operand(&self, operand: &Operand, against: &Operand) -> Result<String> {
        Ok(match operand {
            Operand::Column(name) => match against {
                Operand::Value(value) => {
                    self.column(name).map(|(sql, kind)| comparable(&sql, kind, value))?
                }
                _ => self.column(name)?.0,
            },
            Operand::Size(name) => format!("len({})", self.column(name)?.0),
            Operand::Value(value) => constant(value),
            Operand::Count(None) => "count(*)".to_owned(),
            Operand::Count(Some(table)) => self.other(table)?.rows().to_string(),
            Operand::Measure(measure, name) => {
                let column = self.column(name)?.0;
                match measure {
                    Measure::Nulls => format!("(count(*) - count({column}))"),
                    Measure::NullShare => format!("((count(*) - count({column})) / greatest(count(*), 1))"),
                    Measure::Distinct => format!("count(distinct {column})"),
                    Measure::Sum => format!("sum({column})"),
                    Measure::Min => format!("min({column})"),
                    Measure::Max => format!("max({column})"),
                }
            }
        })
    }

    fn is_in(&self, (name, kind): (String, &Type), values: &[Literal]) -> String {
        let allows_null = values.contains(&None);
        let listed = joined(values.iter().filter(|value| value.is_some()).map(constant), ", ");
        let among = |item: &str, kind: &Type| match values.iter().find(|value| value.is_some()) {
            Some(first) => format!(
                "coalesce({} in ({listed}), {item} is null and {allows_null})",
                comparable(item, kind, first)
            ),
            None => format!("({item} is null and {allows_null})"),
        };
        match kind {
            Type::List(item) => format!(
                "coalesce(len(list_filter({name}, lambda item: not {})) = 0, {allows_null})",
                among("item", item)
            ),
            kind => among(&name, kind),
        }
    }

    fn misfit(
        &self,
        listed: &[(String, Option<Type>)],
        form: Form,
        allows_missing: bool,
        allows_others: bool,
    ) -> Option<String> {
        let wrong = listed.iter().find_map(|(name, wanted)| match (self.column(name), wanted) {
            (Err(error), _) => (!allows_missing).then(|| error.message.clone()),
            (Ok((_, kind)), Some(wanted)) if received(kind, form).stored() != wanted.stored() => {
                Some(format!("`{name}` has the type {kind}, not {wanted}"))
            }
            _ => None,
        });
        let is_other =
            |column: &&Column| !allows_others && !listed.iter().any(|(name, _)| column.is_named(name));
        wrong.or_else(|| {
            self.schema.iter().find(is_other).map(|other| format!("`{}` is not listed", other.name))
        })
    }
}

/// Text is left without a type, so that it is read as whatever it is compared with.
fn constant(value: &Literal) -> String {
    match value {
        None => "null".to_owned(),
        Some((text, Type::Text)) => literal(text),
        Some((text, kind)) => format!("{}::{}", literal(text), sql_type::name(kind)),
    }
}

/// Text that is compared with another type is read as that, and is null where it cannot be.
fn comparable(item: &str, kind: &Type, value: &Literal) -> String {
    match (kind, value) {
        (Type::Text, Some((_, other))) if other.is_number() => format!("try_cast({item} as double)"),
        (Type::Text, Some((_, other))) => format!("try_cast({item} as {})", sql_type::name(other)),
        _ => item.to_owned(),
    }
}
