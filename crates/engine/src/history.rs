//! Changing history and branches: `restore`, `branch` and `gc`, and saving a table from a script.

use std::collections::BTreeMap;
use std::time::Duration;

use tablemill_duck::Session;
use tablemill_model::text::{joined, nearest_or_all};
use tablemill_model::{At, Error, Fact, Result, TableName, VersionId, Write};
use tablemill_store::{Collected, Collection, Entry, MAIN, Needs, NewBuild, NewCommit, Snapshot, WriteLock};

use crate::context::Context;

use crate::{Event, RunReport, RunStatus, Workspace, outside, write};

pub(crate) fn validate_branch(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|character| character.is_alphanumeric() || "-_/.".contains(character));
    if !is_plain || !name.starts_with(char::is_alphanumeric) || name.eq_ignore_ascii_case("head") {
        return Err(Error::usage(format!("`{name}` cannot be the name of a branch"))
            .hint("use letters, digits, `-`, `_`, `.` and `/`"));
    }
    Ok(())
}

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Restored {
    /// `None` if the tables already were so.
    pub commit: Option<String>,
    pub tables: Vec<TableName>,
}

impl Workspace {
    /// The snapshot in which `table` is as `at` says. For one table, `HEAD~n` counts its versions on `branch`.
    pub fn snapshot_of(&self, table: &TableName, at: &str, branch: &str) -> Result<Snapshot> {
        let Ok((_, At::Back(back))) = At::split(&format!("@{at}")) else { return self.snapshot(Some(at)) };
        let head = self.snapshot(Some(branch))?;
        let Some(entry) = head.entries.get(table).filter(|_| back > 0) else { return Ok(head) };
        let history = self.store.history(entry, back.saturating_add(1))?;
        match (history.get(back as usize - 1), history.get(back as usize)) {
            // Just before the next version came, and so with the last state that this one had.
            (Some(next), Some(_)) => self.snapshot(Some(&format!("{}~1", next.commit))),
            _ => Err(Error::usage(format!("`{table}` has no version `{at}`"))
                .hint(format!("`tablemill log {table}` lists its versions"))),
        }
    }

    /// Publishes tables as they were, each with its own position; with none, all of them as at `everything`.
    pub fn restore(
        &self,
        tables: &[(TableName, String)],
        everything: Option<&str>,
        branch: &str,
    ) -> Result<Restored> {
        let turn = self.take_turn()?;
        let head = self.snapshot(Some(self.existing_branch(branch)?))?;
        let mut wanted: BTreeMap<TableName, Entry> = BTreeMap::new();
        let mut retire = Vec::new();
        if let Some(at) = everything {
            let then = self.snapshot(Some(at))?;
            retire.extend(head.live_tables().filter(|table| then.live(table).is_none()).cloned());
            wanted.extend(then.entries.into_iter().filter(|(_, entry)| !entry.retired));
        }
        for (table, at) in tables {
            let then = self.snapshot_of(table, at, branch)?;
            let build = then.entries.get(table).map(|entry| entry.build.id);
            if build.is_none() {
                self.published(&then, table)?;
            }
            // The outputs of one step share its state, so they go back together.
            wanted.extend(then.entries.into_iter().filter(|(_, entry)| Some(entry.build.id) == build));
        }
        wanted.retain(|table, entry| {
            head.live(table)
                .is_none_or(|now| (&now.version, now.build.id) != (&entry.version, entry.build.id))
        });
        for (table, entry) in &wanted {
            let damage = self.store.version(&entry.version).and_then(|version| self.store.damage(&version));
            if let Some(error) = damage.unwrap_or_else(Some) {
                return Err(error.context(format!("cannot restore `{table}`")));
            }
        }
        let tables: Vec<TableName> = wanted.keys().chain(&retire).cloned().collect();
        let message = format!("restore {}", joined(&tables, ", "));
        let commit = NewCommit {
            branch,
            message: &message,
            restore: wanted.into_iter().collect(),
            retire,
            ..NewCommit::default()
        };
        Ok(Restored {
            commit: (!tables.is_empty()).then(|| self.commit_restored(&turn, commit, &head)).transpose()?,
            tables,
        })
    }

    /// Publishes a query's rows as a table that no step builds. `define` prepares the session and gives the query.
    pub fn save_table(
        &self,
        table: &TableName,
        write: &Write,
        define: impl FnOnce(&mut Session) -> Result<String>,
    ) -> Result<String> {
        table.validate()?;
        let turn = self.take_turn()?;
        let (context, head) = (Context::new(self, self.store.scratch(&turn)?), self.snapshot(None)?);
        if head.live(table).is_some_and(|entry| entry.build.recipe != Default::default()) {
            return Err(Error::usage(format!("`{table}` is built by a step, so a script cannot save it"))
                .hint("choose another name"));
        }
        let mut session = context.session(&self.limit)?;
        let query = define(&mut session)?;
        let batch = self.store.keep(context.write_table(&mut session, &query)?, None)?;
        let base = head.live(table).map(|entry| self.store.version(&entry.version)).transpose()?;
        let target = write::Target {
            table,
            write,
            base: base.as_ref(),
            afresh: false,
            time: jiff::Timestamp::now(),
            limit: &self.limit,
        };
        let build = NewBuild {
            tables: vec![(table.clone(), write::apply(&context, &target, batch)?.id)],
            ..NewBuild::default()
        };
        self.commit_alone(
            &turn,
            NewCommit {
                branch: MAIN,
                message: &format!("save {table}"),
                builds: vec![build],
                ..NewCommit::default()
            },
        )
    }

    /// A commit that no step made.
    pub(crate) fn commit_alone(&self, turn: &WriteLock, commit: NewCommit) -> Result<String> {
        self.as_run(turn, commit.branch, |run, report| {
            report.commit = Some(self.store.commit(turn, &NewCommit { run: Some(run), ..commit })?);
            Ok(())
        })
    }

    /// Publishes what `commit` restores, and delivers it.
    fn commit_restored(&self, turn: &WriteLock, commit: NewCommit, head: &Snapshot) -> Result<String> {
        let context = Context::new(self, self.store.scratch(turn)?);
        let (graph, branch) = (context.load_project(head)?, commit.branch);
        let tables: Vec<_> = commit.restore.iter().map(|(table, _)| table.clone()).collect();
        self.as_run(turn, branch, |run, report| {
            let commit = NewCommit { run: Some(run), ..commit };
            report.commit = outside::publish(
                &context,
                &graph,
                turn,
                commit,
                tables.iter(),
                head,
                jiff::Timestamp::now(),
            )?;
            if branch == MAIN {
                report.deliver(&context, &graph, turn, true);
            }
            Ok(())
        })
    }

    /// Records `work`, which makes a commit, as a run, so that `log` shows it. Gives the commit's id.
    fn as_run(
        &self,
        turn: &WriteLock,
        branch: &str,
        work: impl FnOnce(&str, &mut RunReport) -> Result<()>,
    ) -> Result<String> {
        let (run, _) = self.store.start_run(turn, branch)?;
        let mut report = RunReport { run: Some(run.clone()), ..RunReport::default() };
        work(&run, &mut report)?;
        self.store.finish_run(&run, &report)?;
        let id = report.commit.unwrap_or_default();
        match report.status {
            RunStatus::Succeeded => Ok(id),
            _ => Err(Error::system(format!("commit {id} is published, and not all of it was delivered"))
                .hint("the next run tries again, as does `tablemill deliveries retry`")),
        }
    }

    fn existing_branch<'a>(&self, name: &'a str) -> Result<&'a str> {
        let branches = self.store.branches()?;
        let names = branches.iter().map(|branch| &branch.name);
        match names.clone().any(|known| known == name) {
            true => Ok(name),
            false => {
                Err(Error::usage(format!("there is no branch `{name}`")).hint(nearest_or_all(name, names)))
            }
        }
    }

    pub fn create_branch(&self, name: &str, from: Option<&str>) -> Result<()> {
        validate_branch(name)?;
        let turn = self.take_turn()?;
        if self.existing_branch(name).is_ok() {
            return Err(Error::usage(format!("the branch `{name}` already exists")));
        }
        let from = self.snapshot(from)?;
        from.entries.values().try_for_each(|entry| self.store.version(&entry.version).map(drop))?;
        self.store.create_branch(&turn, name, &from)
    }

    pub fn delete_branch(&self, name: &str) -> Result<()> {
        if name == MAIN {
            return Err(Error::usage("`main` cannot be deleted"));
        }
        self.store.delete_branch(&self.take_turn()?, self.existing_branch(name)?)
    }

    /// Frees the versions that have been out of use for longer than `retention`.
    pub fn collect(&self, retention: Duration, dry_run: bool) -> Result<Collected> {
        let abandoned = self.abandoned_tables(retention)?;
        self.store.collect(&Collection {
            retention,
            dry_run,
            limit: &self.limit,
            note: &|text| self.reporter.event(Event::Note(text)),
            needs: &|| Ok(Needs { versions: self.versions_read()?, abandoned: abandoned.clone() }),
        })
    }

    /// The tables that have had staged work for longer than `retention`, and no longer have a step.
    fn abandoned_tables(&self, retention: Duration) -> Result<Vec<TableName>> {
        let mut tables = self.store.long_pending(retention)?;
        if tables.is_empty() {
            return Ok(tables);
        }
        let published = self.snapshot(None)?;
        // `gc` must work though the project does not load. A step may then only seem to be gone.
        match Context::for_reading(self).and_then(|context| context.load_project(&published)) {
            Ok(graph) if graph.problems().is_empty() => {
                tables.retain(|table| graph.producer(table).is_none())
            }
            _ => tables.clear(),
        }
        Ok(tables)
    }

    /// The earlier versions that steps will read, or compare with, when they next run.
    fn versions_read(&self) -> Result<Vec<VersionId>> {
        let mut read = Vec::new();
        for branch in self.store.branches()? {
            let published = self.snapshot(Some(&branch.name))?;
            for (own, entry) in &published.entries {
                let recipe = &entry.build.recipe;
                let observed = recipe.observed.iter().map(|(fact, value)| (fact, value));
                for (fact, value) in recipe.declared.iter().chain(observed) {
                    match fact {
                        Fact::Input(table) if table != own && !entry.retired => read.push(value.clone()),
                        Fact::History(table, back) if let Some(input) = published.entries.get(table) => {
                            // The later ones too, since each is that far back after a few more runs.
                            let history = self.store.history(input, back.saturating_add(1))?;
                            read.extend(history.into_iter().map(|version| version.version));
                        }
                        _ => {}
                    }
                }
            }
        }
        Ok(read)
    }
}
