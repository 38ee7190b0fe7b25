//! SQL statements that change an output before or after its write. They work on a scratch copy.

use tablemill_model::sql_text::identifier;
use tablemill_model::{Limit, Result, Statement, TableName, Version};

use crate::context::Context;
use crate::inputs::{Bound, Views};

pub(crate) struct Statements<'a> {
    pub context: &'a Context<'a>,
    pub table: &'a TableName,
    pub inputs: &'a [Bound],
    pub limit: &'a Limit,
}

impl Statements<'_> {
    /// The table as `statements` leave it. With `emptied`, they start from its columns and none of its rows.
    pub fn apply(&self, statements: &[Statement], version: &Version, emptied: bool) -> Result<Version> {
        let (context, name) = (self.context, self.table.quoted());
        // A catalog of its own, in which the copy is a table and everything else only a view.
        let (mut session, views) = (context.session(self.limit)?, Views::default());
        let catalog = identifier(&format!("scratch for {}", self.table));
        session.execute(&format!("attach ':memory:' as {catalog}; use {catalog}"))?;
        let mut run = || {
            views.prepare(&mut session, self.table.collection())?;
            session.execute(&format!(
                "create table {name} as {} {}",
                context.rows_of(version)?,
                if emptied { "limit 0" } else { "" }
            ))?;
            for bound in self.inputs.iter().filter(|bound| bound.input.table != *self.table) {
                bound.version.iter().try_for_each(|version| {
                    views.define(context, &mut session, &bound.input.table, version)
                })?;
            }
            for statement in statements {
                session.execute(&statement.text).map_err(|failure| failure.error.at(&statement.location))?;
            }
            context.write_table(&mut session, &format!("from {name}"))
        };
        let contents = run();
        session.execute(&format!("use memory; detach {catalog}"))?;
        context.keep_unless_known(contents?, None, std::slice::from_ref(version))
    }
}
