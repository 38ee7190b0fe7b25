//! Runs the stages of a query in turn, each over what the earlier ones left.

use tablemill_duck::Session;
use tablemill_duck::upkeep::{Grouping, Obstacle, Tables, Upkeep, added_view, earlier_view};
use tablemill_model::recipe::Totals;
use tablemill_model::sql_text::identifier;
use tablemill_model::{Contents, Error, Result, TableName, Version, VersionId};

use super::Growth;
use crate::context::Context;
use crate::execute::{Job, Yielded};

pub(super) struct Refresh<'a> {
    job: &'a Job<'a>,
    context: &'a Context<'a>,
    upkeep: &'a Upkeep,
    session: &'a mut Session,
    totals: Totals,
    /// The inputs and totals that only gained rows.
    grown: Tables,
    /// The totals that changed otherwise.
    rewritten: Tables,
}

impl<'a> Refresh<'a> {
    pub fn new(job: &'a Job<'a>, upkeep: &'a Upkeep, session: &'a mut Session) -> Self {
        let (totals, grown, rewritten) = Default::default();
        Self { job, context: job.context(), upkeep, session, totals, grown, rewritten }
    }

    /// Builds the table from all rows, and keeps its totals for the next time.
    pub fn in_full(mut self) -> Result<Yielded> {
        for grouping in &self.upkeep.groupings {
            self.replace(grouping, &grouping.whole)?;
        }
        let contents = self.whole_result()?;
        Ok(Yielded { outputs: vec![Some((contents, None))], totals: self.totals, ..Yielded::default() })
    }

    /// Builds the table from its last version and added rows.
    pub fn with_added(mut self, growth: &Growth) -> Result<Result<Yielded, Obstacle>> {
        let (Some(base), Some(previous)) = (self.job.base, self.job.builder.previous()) else {
            return Ok(Err("it has no earlier version to add to".into()));
        };
        let kept = |grouping: &Grouping| match previous.recipe.totals.get(&grouping.signature) {
            _ if grouping.is_the_result() => Ok(Some(base.clone())),
            Some(id) => self.context.store.find_intact(id),
            None => Ok(None),
        };
        let Some(kept) = self.upkeep.groupings.iter().map(kept).collect::<Result<Option<Vec<_>>>>()? else {
            return Ok(Err("its last build kept no totals to add to".into()));
        };
        self.define_growth(growth)?;
        let inputs = self.grown.clone();
        for (grouping, kept) in self.upkeep.groupings.iter().zip(kept) {
            let reads = &grouping.stage.reads;
            if !reads.is_disjoint(&inputs) {
                self.add_to(grouping, &kept)?;
            } else if reads.is_disjoint(&self.grown) && reads.is_disjoint(&self.rewritten) {
                self.publish(grouping, &kept)?;
            } else {
                self.replace(grouping, &grouping.whole)?;
            }
        }
        let output = match self.extended_result(base)? {
            Some(contents) => (contents, Some(base.id.clone())),
            None if self.upkeep.result.reads.is_disjoint(&inputs) => (self.whole_result()?, None),
            None => return Ok(Err("its added rows are stored in other types than its earlier ones".into())),
        };
        Ok(Ok(Yielded {
            outputs: vec![Some(output)],
            totals: self.totals,
            is_maintained: true,
            ..Yielded::default()
        }))
    }

    fn define_growth(&mut self, growth: &Growth) -> Result<()> {
        let (context, limit) = (self.context, self.session.limit().clone());
        for bound in &self.job.inputs {
            let (Some(&before), Some(version)) = (growth.get(&bound.input.table), &bound.version) else {
                continue;
            };
            let [earlier, added] =
                context.cut_at(version, before, &limit)?.map(|rows| context.rows_of(&rows));
            self.has_grown(&bound.input.name_in_query(), &earlier?, &added?)?;
        }
        Ok(())
    }

    fn has_grown(&mut self, name: &TableName, earlier: &str, added: &str) -> Result<()> {
        self.session.define_view(&earlier_view(name), earlier)?;
        self.session.define_view(&added_view(name), added)?;
        self.grown.insert(name.clone());
        Ok(())
    }

    fn add_to(&mut self, grouping: &Grouping, kept: &Version) -> Result<()> {
        let earlier = self.restored(grouping, kept)?;
        let (query, table) = (
            grouping.added(self.session, &self.grown).map_err(Error::step)?,
            format!("{}@new", grouping.name),
        );
        self.session.execute(&format!("create temp table {} as {query}", identifier(&table)))?;
        let added = format!("from {}", identifier(&table));
        let both = format!("{earlier} union all {added}");
        if self.session.count(&grouping.overlap(&earlier, &added))? > 0 {
            return self.replace(grouping, &grouping.combined(&both));
        }
        // With only new groups, the totals grow like any table, and so may the result.
        self.has_grown(&grouping.name, &grouping.view(&earlier), &grouping.view(&added))?;
        if grouping.is_the_result() {
            return self.define(grouping, &both);
        }
        let contents = match self.extend(kept, &added)? {
            Some(contents) => contents,
            None => self.context.write_table(self.session, &both)?,
        };
        self.keep(grouping, contents, Some(kept.id.clone()))
    }

    fn replace(&mut self, grouping: &Grouping, totals: &str) -> Result<()> {
        self.rewritten.insert(grouping.name.clone());
        if grouping.is_the_result() {
            return self.define(grouping, totals);
        }
        let contents = self.context.write_table(self.session, totals)?;
        self.keep(grouping, contents, None)
    }

    fn keep(&mut self, grouping: &Grouping, contents: Contents, extends: Option<VersionId>) -> Result<()> {
        self.publish(grouping, &self.context.store.keep(contents, extends)?)
    }

    /// Makes `version` the totals that later stages and later builds read.
    fn publish(&mut self, grouping: &Grouping, version: &Version) -> Result<()> {
        if !grouping.is_the_result() {
            self.totals.insert(grouping.signature.clone(), version.id.clone());
        }
        self.define(grouping, &self.restored(grouping, version)?)
    }

    fn define(&mut self, grouping: &Grouping, totals: &str) -> Result<()> {
        Ok(self.session.define_view(grouping.name.as_str(), &grouping.view(totals))?)
    }

    fn restored(&self, grouping: &Grouping, version: &Version) -> Result<String> {
        Ok(grouping.restored(&self.context.rows_of(version)?, &version.schema))
    }

    fn whole_result(&mut self) -> Result<Contents> {
        let query = self.upkeep.result.whole(self.session).map_err(Error::step)?;
        self.context.write_table(self.session, &query)
    }

    /// `base` and the rows that the result gains, if it loses none.
    fn extended_result(&mut self, base: &Version) -> Result<Option<Contents>> {
        let result = &self.upkeep.result;
        if !result.reads.is_disjoint(&self.rewritten) || !result.only_grows(&self.grown) {
            return Ok(None);
        }
        let query = result.added(self.session, &self.grown).map_err(Error::step)?;
        self.extend(base, &query)
    }

    /// Gives nothing if the added rows are stored in other types, as when a sum outgrows 64 bits.
    fn extend(&mut self, earlier: &Contents, added: &str) -> Result<Option<Contents>> {
        let added = self.context.write_table(self.session, added)?;
        (added.schema == earlier.schema)
            .then(|| self.context.extended(earlier, added.parts, self.session.limit()))
            .transpose()
    }
}
