//! The present values of the facts that steps depend on.

use tablemill_model::fingerprint::Encode;
use tablemill_model::recipe::ABSENT;
use tablemill_model::{
    At, Body, Fact, Facts, Input, Result, Runtime, Step, TableName, VersionId, digest, revision,
};
use tablemill_store::Snapshot;

use crate::context::Context;
use crate::execute::external;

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

        facts.extend(revision::of(step).map(|revision| (Fact::Revision, revision)));

        let files: Option<Vec<_>> = match &step.body {
            Body::Source(source) => Some(source.files_used().collect()),
            Body::Load(load) => Some(load.files.iter().map(|(file, _)| file).collect()),
            _ => None,
        };
        if let Some(files) = files {
            let digests =
                files.iter().map(|file| Ok((&file.name, self.cache.digest(&file.path, self.limit())?)));
            facts.insert(Fact::Data, digest::of_value(&digests.collect::<Result<Vec<_>>>()?));
        }
        if let Body::External(source) = &step.body {
            facts.insert(Fact::Data, external::fingerprint(self, source)?);
            facts.insert(Fact::Code, source.fingerprint());
        }
        facts.insert(Fact::Options, self.options_digest(step));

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
            let checks: Vec<_> = step.outputs.iter().map(|output| output.checks.encode()).collect();
            facts.insert(Fact::Checks, digest::of_value(&checks));
        }
        let checked = step.checks().filter(|check| !step.defers(check)).flat_map(|check| check.tables());
        for table in checked.filter(|table| !step.produces(table)) {
            facts.insert(
                Fact::Checked(table.clone()),
                versions.current(table).unwrap_or_else(|| ABSENT.to_owned()),
            );
        }
        Ok(facts)
    }

    /// The value of [`Fact::Options`].
    pub fn options_digest(&self, step: &Step) -> String {
        let named = step.inputs.iter().filter(|input| input.alias.is_some());
        let bindings: Vec<_> = named.map(Input::encode).collect();
        let reading = match &step.body {
            Body::Source(source) => Some((source.options.encode(), source.keeps_files())),
            Body::Load(load) => Some((load.options.encode(), false)),
            _ => None,
        };
        // Spark's other settings change how fast a result comes, and not what it is.
        let on_spark = step.runtime().is_some_and(Runtime::is_shared);
        let settings = self.workspace.config.spark.conf.iter();
        let spark: Vec<_> = settings.filter(|(key, _)| on_spark && key.starts_with("spark.sql.")).collect();
        digest::of_value(&(step.outputs.encode(), bindings, reading, spark))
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
