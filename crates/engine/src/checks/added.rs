//! Checks a table that only grew by its added rows, where the earlier ones have passed already.

use tablemill_duck::Session;
use tablemill_model::sql_text::identifier;
use tablemill_model::text::joined;
use tablemill_model::{Check, Contents, Fact, Facts, Kind, Result, Rule, TableName, Version};
use tablemill_store::{Build, Snapshot};

use super::Checker;
use crate::context::Context;

/// A published build that had the same checks, and passed them all.
pub(crate) struct Passed<'a> {
    facts: &'a Facts,
    published: &'a Snapshot,
}

pub(super) struct Added<'a> {
    passed: &'a Passed<'a>,
    context: &'a Context<'a>,
    table: &'a TableName,
    version_of: &'a dyn Fn(&TableName) -> Result<Version>,
    earlier: Contents,
    added: Contents,
}

impl<'a> Passed<'a> {
    pub fn of(build: &'a Build, declared: &Facts, published: &'a Snapshot) -> Option<Self> {
        let facts = &build.recipe.declared;
        (build.warnings.iter().all(|warning| warning.kind != Kind::Check)
            && facts.get(&Fact::Checks) == declared.get(&Fact::Checks))
        .then_some(Self { facts, published })
    }

    /// How `table` grew, if it did nothing else.
    pub(super) fn added(
        &'a self,
        context: &'a Context<'a>,
        table: &'a TableName,
        version_of: &'a dyn Fn(&TableName) -> Result<Version>,
    ) -> Result<Option<Added<'a>>> {
        let version = version_of(table)?;
        let kept =
            self.published.entries.get(table).map(|entry| context.rows_kept(&entry.version, &version.id));
        let Some(kept) = kept.transpose()?.flatten().filter(|rows| *rows > 0) else { return Ok(None) };
        let [earlier, added] = context.cut_at(&version, kept, context.limit())?;
        Ok(Some(Added { passed: self, context, table, version_of, earlier, added }))
    }
}

impl Added<'_> {
    /// Whether the added rows show that the table passes. Any failure is for the check of all rows to describe.
    pub fn pass(&self, session: &mut Session, check: &Check) -> bool {
        let Self { context, table, version_of, .. } = *self;
        let checker = Checker { context, table, version: &self.added, version_of };
        self.suffices(session, &check.rule).unwrap_or(false)
            && matches!(checker.failure(session, check), Ok(None))
    }

    /// Whether the earlier rows still pass, and no added row fails together with one of them.
    fn suffices(&self, session: &mut Session, rule: &Rule) -> Result<bool> {
        Ok(match rule {
            Rule::NotNull(_) => true,
            Rule::Condition(condition) => {
                session.outline(&format!("select ({condition}\n)"))?.volatile.is_none()
            }
            Rule::References { table, .. } => match self.passed.facts.get(&Fact::Checked(table.clone())) {
                Some(then) => self.context.rows_kept(then, &(self.version_of)(table)?.id)?.is_some(),
                None => false,
            },
            Rule::Unique(columns) => {
                // With `=`, DuckDB skips the row groups whose bounds rule the added keys out.
                let equal = if columns.len() == 1 { "=" } else { "is not distinct from" };
                let same =
                    columns.iter().map(|name| format!("earlier.{0} {equal} added.{0}", identifier(name)));
                let (earlier, added) =
                    (self.context.rows_of(&self.earlier)?, self.context.rows_of(&self.added)?);
                let same = joined(same, " and ");
                session.count(&format!(
                    "select 1 from ({earlier}) as earlier semi join ({added}) as added on {same} limit 1"
                ))? == 0
            }
            _ => false,
        })
    }
}
