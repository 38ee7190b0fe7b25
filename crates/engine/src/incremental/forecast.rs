//! For a plan: whether a SQL step would be built from added rows or in full, and why.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tablemill_duck::upkeep::{Obstacle, Tables, Upkeep};
use tablemill_model::text::listed;
use tablemill_model::{Body, Fact, Query, Reason, Result, Step, Strategy, TableName, digest};
use tablemill_store::Snapshot;

use super::{growth, named, obstacle_in};
use crate::context::Context;
use crate::facts::{Versions, published_build};
use crate::inputs::Bound;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    Incremental,
    Full,
    /// It depends on whether a step before it only adds rows.
    Undecided,
}

/// What running a step will do to its tables, as far as can be told beforehand.
#[derive(Clone, Copy, PartialEq)]
enum Prospect {
    Grows,
    MayGrow,
    IsRewritten,
}

/// It is told of the steps that would run, each after those that it needs.
pub(crate) struct Forecast<'a> {
    context: &'a Context<'a>,
    published: &'a Snapshot,
    prospects: BTreeMap<TableName, Prospect>,
}

/// What a query needs, and does, when some of its tables grow.
#[derive(Serialize, Deserialize)]
struct Outlook {
    /// The signatures of the totals that its last build must have kept.
    totals: Vec<String>,
    only_grows: bool,
}

impl<'a> Forecast<'a> {
    pub fn new(context: &'a Context<'a>, published: &'a Snapshot) -> Self {
        Self { context, published, prospects: BTreeMap::new() }
    }

    /// For SQL on DuckDB, gives how much would be built. Words come with it unless `reasons` make it plain.
    pub fn of(&mut self, step: &Step, reasons: &[Reason]) -> Result<Option<(Extent, Option<String>)>> {
        let (prospect, told) = match &step.body {
            Body::Query(query) if step.outputs[0].write.strategy == Strategy::Replace => {
                let (prospect, extent, words) = self.of_query(step, query, reasons)?;
                (prospect, Some((extent, words)))
            }
            _ => (self.of_other(step, reasons)?, None),
        };
        self.prospects.extend(step.tables().map(|table| (table.clone(), prospect)));
        Ok(told)
    }

    fn of_other(&self, step: &Step, reasons: &[Reason]) -> Result<Prospect> {
        let build = published_build(step, self.published).filter(|_| !reasons.contains(&Reason::FullRefresh));
        let Some(build) = build else { return Ok(Prospect::IsRewritten) };
        let all = |strategy| step.outputs.iter().all(|output| output.write.strategy == strategy);
        Ok(match &step.body {
            Body::Source(source) => {
                let state = self.context.store.state(build)?;
                let grows = crate::execute::only_gains_files(self.context, source, state.as_deref())?;
                if grows { Prospect::Grows } else { Prospect::IsRewritten }
            }
            _ if step.continuity.is_some() => Prospect::MayGrow,
            _ if all(Strategy::Append) => Prospect::Grows,
            Body::Function(_) if all(Strategy::Replace) => Prospect::IsRewritten,
            _ => Prospect::MayGrow,
        })
    }

    fn of_query(
        &self,
        step: &Step,
        query: &Query,
        reasons: &[Reason],
    ) -> Result<(Prospect, Extent, Option<String>)> {
        let full = |why: Option<Obstacle>| {
            Ok((Prospect::IsRewritten, Extent::Full, why.map(|why| format!("a full build, since {why}"))))
        };
        let (mut coming, mut past) = (Vec::new(), Vec::new());
        for reason in reasons {
            match reason {
                Reason::Upstream(table) if step.inputs.iter().any(|input| input.table == *table) => {
                    coming.push(table)
                }
                Reason::Upstream(_) => {}
                Reason::Changed { fact: Fact::Input(_), from: Some(_), to: Some(_) } => {
                    past.push(reason.clone())
                }
                Reason::Changed { fact, .. } if fact.is_about_checks() => {}
                _ => return full(None),
            }
        }
        if let Some(obstacle) = obstacle_in(step) {
            return full(Some(obstacle));
        }
        let those = |prospect| {
            coming.iter().copied().filter(move |table| self.prospects.get(*table) == Some(&prospect))
        };
        if let Some(table) = those(Prospect::IsRewritten).next() {
            return full(Some(format!("`{table}` will be rewritten")));
        }
        let outlook = match growth(self.context, &past)? {
            Ok(growth) => {
                self.outlook(step, query, &named(step, growth.keys().chain(coming.iter().copied())))?
            }
            Err(obstacle) => Err(obstacle),
        };
        let outlook = match outlook {
            Ok(outlook) if self.has_totals(step, &outlook.totals)? => outlook,
            Ok(_) => return full(Some("its last build kept no totals to add to".into())),
            Err(obstacle) => return full(Some(obstacle)),
        };
        Ok(match those(Prospect::MayGrow).collect::<Vec<_>>() {
            unsure if !unsure.is_empty() => {
                let words = format!(
                    "incremental if rows are only added to {}, and otherwise a full build",
                    listed(unsure)
                );
                (Prospect::MayGrow, Extent::Undecided, Some(words))
            }
            _ => {
                let prospect = if outlook.only_grows { Prospect::Grows } else { Prospect::MayGrow };
                (prospect, Extent::Incremental, Some("incremental, since its inputs only gain rows".into()))
            }
        })
    }

    fn has_totals(&self, step: &Step, signatures: &[String]) -> Result<bool> {
        let kept = published_build(step, self.published).map(|build| &build.recipe.totals);
        signatures.iter().try_fold(true, |all, signature| match kept.and_then(|kept| kept.get(signature)) {
            Some(id) => Ok(all && self.context.store.find_intact(id)?.is_some()),
            None => Ok(false),
        })
    }

    fn outlook(&self, step: &Step, query: &Query, grown: &Tables) -> Result<Result<Outlook, Obstacle>> {
        let context = self.context;
        let versions = Versions { published: self.published, staged: &|_| None };
        let inputs = step.inputs.iter().map(|input| Bound::new(context, step, input, &versions, None, false));
        let Ok(inputs) = inputs.collect::<Result<Vec<_>>>() else {
            return Ok(Err("an input has no rows yet".into()));
        };
        let schemas: Vec<_> =
            inputs.iter().map(|bound| bound.version.as_ref().map(|version| &version.schema)).collect();
        let key = format!(
            "outlook-2:{}",
            digest::of_value(&(&query.text, grown, schemas, context.packages.version("duckdb")))
        );
        if let Some(outlook) = context.cache.get(&key) {
            return Ok(outlook);
        }
        let mut session = context.session(context.limit())?;
        if let Err(error) = inputs.iter().try_for_each(|bound| bound.define(context, &mut session)) {
            return context.limit().check().map(|()| Err(error.message.clone()));
        }
        let outlook = Upkeep::of(&mut session, &query.text).and_then(|upkeep| {
            upkeep.allows(grown)?;
            let kept = upkeep.groupings.iter().filter(|grouping| !grouping.is_the_result());
            let only_grows = upkeep.groupings.iter().all(|grouping| grouping.stage.reads.is_disjoint(grown));
            Ok(Outlook { totals: kept.map(|grouping| grouping.signature.clone()).collect(), only_grows })
        });
        context.limit().check()?;
        context.cache.put(&key, &outlook)?;
        Ok(outlook)
    }
}
