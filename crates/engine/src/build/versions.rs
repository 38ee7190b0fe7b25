//! Whether a step's result is a new version of its table. Keeping the old one stops a rerun from spreading.

use tablemill_model::ancestry::{Ancestry, Relation};
use tablemill_model::external::Address;
use tablemill_model::ordering::RowOrder;
use tablemill_model::{
    Body, Contents, Fact, Facts, Output, Reason, Result, Strategy, Version, VersionId, Write,
};

use super::Builder;
use crate::execute::Job;
use crate::same_rows::{Candidate, Comparison, are_alike};

/// What a step's body gave for one output.
pub(super) struct Fresh<'a> {
    pub contents: Contents,
    pub extends: Option<VersionId>,
    pub ancestry: Option<&'a Ancestry>,
    /// See [`Builder::is_rerun`].
    pub is_rerun: bool,
}

impl Builder<'_> {
    /// Takes a batch into the store, unless `base` or one of `others` has its rows already.
    pub(super) fn keep_batch(
        &self,
        job: &Job,
        output: &Output,
        Fresh { contents, extends, ancestry, is_rerun }: Fresh,
        base: Option<&Version>,
        others: &[Version],
    ) -> Result<VersionId> {
        let (context, limit) = (self.run.context, self.limit());
        let base = base.filter(|_| !output.renews);
        let order = self.row_order(&contents, is_rerun);
        let mut candidate = Candidate::new(context, &contents, &limit);
        let comparison = base.map(|base| candidate.compare(base, &order)).transpose()?;
        let mut known = base.filter(|_| comparison == Some(Comparison::Same) && !self.is_afresh());
        for other in others.iter().filter(|_| !output.renews && !self.is_afresh()) {
            // An append must stay one, for those who read only new rows.
            let is_eligible = match &extends {
                Some(base) => context.store.rows_shared(&other.id, base)?.is_some(),
                None => true,
            };
            if known.is_none() && is_eligible && candidate.compare(other, &order)? == Comparison::Same {
                known = Some(other);
            }
        }
        let is_alike = base.is_some_and(|base| are_alike(base, &contents));
        let id = match known {
            Some(known) => {
                context.store.discard(&contents);
                known.id.clone()
            }
            None => candidate.keep(extends)?.id,
        };
        if let Some(ancestry) = ancestry {
            if id != ancestry.parent {
                context.store.record_ancestry(&id, ancestry)?;
            }
        } else if let Some(base) = base.filter(|base| base.id != id) {
            let relation = match comparison {
                Some(Comparison::Different) => self.repair(job)?.filter(|_| is_alike),
                _ => Some(Relation::SameRows),
            };
            if let Some(relation) = relation.or(self.reads_files().then_some(Relation::Edited)) {
                self.relate(&id, base, relation)?;
            }
        }
        Ok(id)
    }

    /// The version to publish after `base`: `version`, or `base` itself if that has the same rows.
    pub(super) fn succeed(
        &self,
        job: &Job,
        output: &Output,
        write: &Write,
        base: &Version,
        version: Version,
        is_rerun: bool,
    ) -> Result<Version> {
        if output.renews || version.id == base.id {
            return Ok(version);
        }
        let order = match write.strategy {
            Strategy::Replace => self.row_order(&version, is_rerun),
            _ => RowOrder::Undefined,
        };
        let relation =
            match Candidate::new(self.run.context, &version, &self.limit()).compare(base, &order)? {
                Comparison::Same if !self.is_afresh() => return Ok(base.clone()),
                Comparison::Same | Comparison::Reordered => Some(Relation::SameRows),
                Comparison::Different => self.repair(job)?.filter(|_| are_alike(base, &version)),
            };
        if let Some(relation) = relation {
            self.relate(&version.id, base, relation)?;
        }
        Ok(version)
    }

    /// How its rows relate to those that it had, if the step runs only to mend its table, after damage or a fix in
    /// Tablemill. Damaged files cannot be compared, but the same code on the same rows gives the same rows.
    fn repair(&self, job: &Job) -> Result<Option<Relation>> {
        let is_upgrade = job.reasons.iter().any(Reason::is_an_upgrade);
        if !is_upgrade && !job.reasons.contains(&Reason::Damaged) {
            return Ok(None);
        }
        // A verdict stops at its first reason to run, so it may not have looked at the observed facts.
        let mut reasons = job.reasons.to_vec();
        for (fact, from) in self.previous().iter().flat_map(|build| &build.recipe.observed) {
            let to = self.probe(fact)?;
            if to != *from {
                reasons.push(Reason::Changed { fact: fact.clone(), from: Some(from.clone()), to: Some(to) });
            }
        }
        let mut is_remade = is_upgrade;
        for reason in &reasons {
            match reason {
                Reason::Damaged => {}
                Reason::Changed { fact: Fact::Input(_), from: Some(from), to: Some(to) }
                    if self.run.context.is_rebuild_of(from, to)? =>
                {
                    is_remade |= self.run.context.was_remade(from, to)?
                }
                _ if is_upgrade && !reason.brings_new_data() => {}
                _ => return Ok(None),
            }
        }
        Ok(Some(if is_remade { Relation::Remade } else { Relation::SameRows }))
    }

    fn relate(&self, version: &str, base: &Version, relation: Relation) -> Result<()> {
        self.run.context.store.record_ancestry(version, &Ancestry { parent: base.id.clone(), relation })
    }

    /// Whether the step ran with the code and inputs of its published build.
    pub(super) fn is_rerun(&self, declared: &Facts, observed: &[(Fact, String)]) -> bool {
        self.previous().is_some_and(|build| build.recipe.is_made_from(declared, observed))
    }

    /// Whether it is a source of plain files or of a lake's, as opposed to a database's rows.
    fn reads_files(&self) -> bool {
        let connections = &self.run.context.workspace.config.connections;
        match &self.step.body {
            Body::Source(_) => true,
            Body::External(source) => connections
                .get(&source.locator.connection)
                .is_ok_and(|connection| !connection.system.is_database()),
            _ => false,
        }
    }

    fn row_order(&self, contents: &Contents, is_rerun: bool) -> RowOrder {
        match &self.step.body {
            // A source finds each file's rows by their position, so its table must follow the order of its files.
            _ if self.reads_files() => RowOrder::Exact,
            Body::Query(query) => RowOrder::of_query(&query.text, &contents.schema),
            Body::External(source) if let Address::Query(query) = &source.locator.address => {
                RowOrder::of_query(query, &contents.schema)
            }
            // A frame that is made from the same things in another order was in no particular order.
            Body::Function(_) if is_rerun => RowOrder::Undefined,
            Body::Function(_) => RowOrder::Exact,
            Body::Source(_) | Body::External(_) | Body::Load(_) | Body::Saved => RowOrder::Undefined,
        }
    }
}
