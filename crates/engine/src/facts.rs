//! The present values of the facts that steps depend on.

use tablemill_model::recipe::{ABSENT, var_value};
use tablemill_model::{At, Body, Fact, Facts, Input, Result, Runtime, Step, TableName, VersionId, digest};
use tablemill_store::Snapshot;

use crate::context::Context;
use crate::execute::external;
use crate::worker::RLibrary;

/// The versions that a step would read.
pub(crate) struct Versions<'a> {
    pub published: &'a Snapshot,
    /// What this run has made of a table, if anything.
    pub staged: &'a dyn Fn(&TableName) -> Option<VersionId>,
}

impl Versions<'_> {
    pub fn current(&self, table: &TableName) -> Option<VersionId> {
        (self.staged)(table).or_else(|| self.published.live(table).map(|entry| entry.version.clone()))
    }

    /// A version staged by this run counts as the head, so the published one is then one back.
    pub fn at(&self, context: &Context, table: &TableName, back: u32) -> Result<Option<VersionId>> {
        let entry = self.published.entries.get(table);
        let staged = (self.staged)(table).filter(|staged| entry.is_none_or(|entry| entry.version != *staged));
        match (back.checked_sub(u32::from(staged.is_some())), entry) {
            (None, _) => Ok(staged),
            (Some(0), entry) => Ok(entry.map(|entry| entry.version.clone())),
            (Some(back), Some(entry)) => {
                let history = context.store.history(entry, back.saturating_add(1))?;
                Ok(history.into_iter().nth(back as usize).map(|version| version.version))
            }
            (Some(_), None) => Ok(None),
        }
    }

    pub fn of_input(&self, context: &Context, input: &Input) -> Result<Option<VersionId>> {
        self.at(context, &input.table, if let At::Back(back) = input.at { back } else { 0 })
    }
}

impl Context<'_> {
    /// Everything that `step` is known to depend on before it runs.
    pub fn declared_facts(&self, step: &Step, versions: &Versions) -> Result<Facts> {
        let in_r = step.runtime().is_some_and(Runtime::is_r);
        let loaders =
            step.inputs.iter().filter(|_| !in_r).flat_map(|input| input.form.packages().iter().copied());
        let mut facts =
            self.packages.facts(step.packages.iter().map(String::as_str).chain(loaders), &self.cache);
        facts.extend(step.facts.clone());
        facts.extend(step.continuity.as_ref().map(|own| (Fact::Generation, own.generation.clone())));

        let outputs: Vec<_> = step
            .outputs
            .iter()
            .map(|output| (&output.table, &output.write, &output.before, &output.after))
            .collect();
        let named = step.inputs.iter().filter(|input| input.alias.is_some());
        let bindings: Vec<_> =
            named.map(|input| (&input.alias, &input.table, input.at, input.form)).collect();
        let (files, reading) = match &step.body {
            Body::Source(source) => {
                (source.files_used().collect(), Some((&source.options, source.keeps_files())))
            }
            Body::Load(load) => {
                (load.files.iter().map(|(file, _)| file).collect(), Some((&load.options, false)))
            }
            _ => (Vec::new(), None),
        };
        if reading.is_some() {
            let digests =
                files.iter().map(|file| Ok((&file.name, self.cache.digest(&file.path, self.limit())?)));
            facts.insert(Fact::Data, digest::of_value(&digests.collect::<Result<Vec<_>>>()?));
        }
        if let Body::External(source) = &step.body {
            facts.insert(Fact::Data, external::fingerprint(self, source)?);
            facts.insert(Fact::Code, digest::of_value(source));
        }
        // Spark's other settings change how fast a result comes, and not what it is.
        let on_spark = step.runtime().is_some_and(Runtime::is_shared);
        let spark: Vec<_> = self
            .workspace
            .config
            .spark
            .conf
            .iter()
            .filter(|(key, _)| on_spark && key.starts_with("spark.sql."))
            .collect();
        facts.insert(Fact::Options, digest::of_value(&(outputs, bindings, reading, spark)));

        for input in &step.inputs {
            let fact = match input.at {
                At::Back(back @ 1..) => Fact::History(input.table.clone(), back),
                _ if step.produces(&input.table) => continue,
                _ => Fact::Input(input.table.clone()),
            };
            // A step's own history is no reason to run it; the fact only tells `gc` what to keep.
            let version = if step.produces(&input.table) { None } else { versions.of_input(self, input)? };
            facts.insert(fact, version.unwrap_or_else(|| ABSENT.to_owned()));
        }
        if step.checks().next().is_some() {
            let checks: Vec<_> = step.outputs.iter().map(|output| &output.checks).collect();
            facts.insert(Fact::Checks, digest::of_value(&checks));
        }
        for table in step.checks().flat_map(|check| check.tables()).filter(|table| !step.produces(table)) {
            facts.insert(
                Fact::Checked(table.clone()),
                versions.current(table).unwrap_or_else(|| ABSENT.to_owned()),
            );
        }
        Ok(facts)
    }

    /// The value of a fact that a step observed. A late input must have been brought up to date first.
    pub fn observed_value(&self, fact: &Fact, versions: &Versions) -> Result<String> {
        let vars = &self.workspace.config.vars;
        Ok(match fact {
            Fact::Var(name) => var_value(vars, name),
            Fact::Vars => digest::of_value(&vars.iter().collect::<std::collections::BTreeMap<_, _>>()),
            Fact::Module(path) | Fact::File(path) => self.cache.digest(path, self.limit())?,
            Fact::Package(name) if let Some(package) = name.strip_prefix(RLibrary::PREFIX) => {
                self.r_library.version(self, package)?
            }
            Fact::Package(name) => self.packages.version(name).unwrap_or(ABSENT).to_owned(),
            Fact::Input(table) => versions.current(table).unwrap_or_else(|| ABSENT.to_owned()),
            _ => ABSENT.to_owned(),
        })
    }
}

/// The build that all of a step's tables come from; `None` if any of them has never been built.
pub(crate) fn published_build<'a>(
    step: &Step,
    published: &'a Snapshot,
) -> Option<&'a tablemill_store::Build> {
    let first = &published.entries.get(step.name())?.build;
    step.tables()
        .all(|table| published.entries.get(table).is_some_and(|entry| entry.build.id == first.id))
        .then_some(first)
}
