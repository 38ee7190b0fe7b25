//! What a step's code used beyond what was declared for it.

use std::collections::BTreeSet;

use tablemill_model::{Fact, Result, Runtime};

use crate::execute::Job;
use crate::observed::{EDITED, Evidence, Reach, Reader};
use crate::worker::{Observed, RLibrary};

pub(super) fn facts(job: &Job, observed: &Observed, evidence: &Evidence) -> Result<Vec<(Fact, String)>> {
    let (context, step) = (job.context(), job.builder.step);
    let mut facts: Vec<Fact> = observed.vars.iter().cloned().map(Fact::Var).collect();
    facts.extend(observed.all_vars.then_some(Fact::Vars));
    facts
        .extend(observed.modules.iter().filter(|file| **file != step.origin.file).cloned().map(Fact::Module));
    let imports = observed.packages.iter().map(String::as_str);
    facts.extend(context.packages.facts(imports.clone(), &context.cache).into_keys());
    facts.extend(
        imports.filter(|name| name.starts_with(RLibrary::PREFIX)).map(|name| Fact::Package(name.into())),
    );

    let declared_packages = context.packages.facts(step.packages.iter().map(String::as_str), &context.cache);
    facts.retain(|fact| !step.facts.contains_key(fact) && !declared_packages.contains_key(fact));
    let mut valued = Vec::new();
    for fact in facts {
        let value = match &fact {
            Fact::Module(file) if evidence.was_edited(&context.workspace.config.root, file) => {
                EDITED.to_owned()
            }
            _ => job.builder.probe(&fact)?,
        };
        valued.push((fact, value));
    }
    valued.extend(job.read_facts(evidence, &observed.modules, &observed.packages)?);
    // Spark's executors keep no journal.
    if step.runtime() == Some(Runtime::Spark) {
        for fact in Reader::of_step(step, &Vec::new).variables_named(context) {
            if !valued.iter().any(|(known, _)| *known == fact) {
                let value = context.read_value(&fact)?;
                valued.push((fact, value));
            }
        }
    }
    Ok(valued)
}

impl Job<'_> {
    /// What the table functions of a query read.
    pub fn facts_of_table_functions(&self, evidence: &[Evidence]) -> Result<Vec<(Fact, String)>> {
        let mut facts = BTreeSet::new();
        for of_worker in evidence {
            facts.extend(self.read_facts(of_worker, &[], &[])?);
        }
        Ok(facts.into_iter().collect())
    }

    /// What the step read, apart from the files that are facts of it already. `modules` and `packages` are those
    /// that it imported as it ran.
    fn read_facts(
        &self,
        evidence: &Evidence,
        modules: &[String],
        packages: &[String],
    ) -> Result<Vec<(Fact, String)>> {
        let (run, step) = (self.builder.run, self.builder.step);
        let neighbours = || {
            let others = run.scheduler.under_way_since(evidence.began()).into_iter();
            others
                .filter(|other| *other != self.builder.index)
                .map(|other| &run.graph.steps()[other])
                .collect()
        };
        let mut reader = Reader::of_step(step, &neighbours);
        reader.files.extend(modules.iter().map(String::as_str));
        reader.packages.extend(packages.iter().map(String::as_str));
        let mut facts = evidence.facts(run.context, &reader, Reach::Project)?;
        facts.retain(|(fact, _)| {
            !step.facts.contains_key(fact)
                && !matches!(fact, Fact::File(path) if reader.files.contains(&&**path))
        });
        Ok(facts)
    }
}
