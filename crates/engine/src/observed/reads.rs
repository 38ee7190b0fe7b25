//! Turns the evidence of what a request read into facts.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::Instant;

use tablemill_connect::mask;
use tablemill_model::recipe::ABSENT;
use tablemill_model::{Fact, Result};

use super::attribution::{Attribution, Reader};
use super::journal::{Entry, Use};
use super::scope::{Scope, is_of_machine, is_secret};
use super::tracker::{Activity, Evidence};
use crate::context::Context;

/// The value of a file or folder that changed after it was read. Nothing ever has it, so the step stays stale.
pub(crate) const EDITED: &str = "edited while running";

/// How much counts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    /// For a step, whose recipe must mean the same on any machine.
    Project,
    /// For the cache: also files outside the project, and the machine's variables.
    Machine,
}

/// What a read is worth, now that the request has ended.
enum Outcome {
    /// What is there is what was read.
    Current,
    Edited,
    /// The request made it, and so does not depend on it.
    Own,
}

impl Evidence {
    pub fn began(&self) -> Instant {
        self.began
    }

    pub(super) fn started_programs(&self) -> bool {
        self.entries.iter().any(|entry| entry.kind == Use::Child)
    }

    /// Whether its facts are all that it depends on. That is not so if it asked a program, a server or the clock.
    pub fn is_repeatable(&self) -> bool {
        !self.entries.iter().any(|entry| matches!(entry.kind, Use::Child | Use::Volatile))
    }

    /// Whether a file has changed since the worker turned to it.
    pub fn was_edited(&self, root: &Path, file: &str) -> bool {
        let entry = self.entries.iter().find(|entry| entry.is_about_path() && entry.subject == file);
        entry.is_some_and(|entry| entry.has_changed(root))
    }

    /// Whether the worker itself said that it read the file.
    pub fn has_journaled(&self, file: &str) -> bool {
        self.entries.iter().any(|entry| entry.kind == Use::Read && entry.subject == file)
    }

    /// The files, listings and environment variables that the request depends on, with their values.
    pub fn facts(&self, context: &Context, reader: &Reader, reach: Reach) -> Result<Vec<(Fact, String)>> {
        let scope = Scope::new(context.workspace);
        let mut outcomes = self.journaled(&scope.root);
        self.add_unjournaled(&mut outcomes, &Attribution::new(context, self, reader), &scope.root);
        if self.opened.is_incomplete {
            outcomes.insert(Fact::Listing(".".to_owned()), Outcome::Edited);
        }

        let mut facts = Vec::new();
        for (fact, outcome) in outcomes {
            let counts = match &fact {
                Fact::Env(name) => !is_secret(name) && (reach == Reach::Machine || !is_of_machine(name)),
                Fact::File(path) if path == "." => false,
                Fact::File(path) | Fact::Listing(path) => {
                    scope.contains(Path::new(path)) || (reach == Reach::Machine && path.starts_with('/'))
                }
                _ => false,
            };
            let value = match outcome {
                Outcome::Current if counts => context.read_value(&fact)?,
                Outcome::Edited if counts => EDITED.to_owned(),
                _ => continue,
            };
            // Code may try a text as a path, and the text may hold a secret.
            if !matches!(&fact, Fact::File(path) if value == ABSENT && mask::holds_secret(path)) {
                facts.push((fact, value));
            }
        }
        // Hashing takes time, and a digest that was taken after an edit is not of what the request read.
        let later = self.journaled(&scope.root);
        for (fact, value) in &mut facts {
            if matches!(later.get(fact), Some(Outcome::Edited)) {
                *value = EDITED.to_owned();
            }
        }
        Ok(facts)
    }

    /// Adds the files and folders that only the kernel saw the request open.
    fn add_unjournaled(
        &self,
        outcomes: &mut BTreeMap<Fact, Outcome>,
        attribution: &Attribution,
        root: &Path,
    ) {
        let journaled: HashSet<&str> = self
            .entries
            .iter()
            .filter(|entry| entry.kind != Use::Name)
            .map(|entry| &*entry.subject)
            .collect();
        let (folders, files): (Vec<_>, Vec<_>) = self
            .opened
            .paths
            .iter()
            .filter(|(path, activity)| {
                !journaled.contains(&***path) && !matches!(activity.outcome(), Outcome::Own)
            })
            .partition(|(_, activity)| activity.is_folder);
        for (path, activity) in files {
            if attribution.has_read(path) {
                outcomes.entry(Fact::File(path.clone())).or_insert(activity.outcome());
            }
        }
        let mut read_in = HashSet::new();
        for fact in outcomes.keys() {
            if let Fact::File(path) = fact {
                read_in.insert(folder_of(path).to_owned());
            }
        }
        for (path, activity) in folders {
            if attribution.has_listed(path, read_in.contains(path)) {
                let outcome =
                    if self.has_foreign_arrival(path, root) { Outcome::Edited } else { activity.outcome() };
                outcomes.insert(Fact::Listing(path.clone()), outcome);
            }
        }
    }

    fn journaled(&self, root: &Path) -> BTreeMap<Fact, Outcome> {
        let (written, named, updated) =
            (self.subjects(Use::Write), self.subjects(Use::Name), self.subjects(Use::Update));
        let mut outcomes = BTreeMap::new();
        for entry in &self.entries {
            let path = &*entry.subject;
            let fact = match entry.kind {
                Use::Env => Fact::Env(path.to_owned()),
                Use::List => Fact::Listing(path.to_owned()),
                Use::Read | Use::Update | Use::Name => Fact::File(path.to_owned()),
                Use::Write | Use::Pass | Use::Child | Use::Volatile | Use::Keep => continue,
            };
            if outcomes.contains_key(&fact) {
                continue;
            }
            let activity = self.opened.paths.get(path).copied().unwrap_or_default();
            let outcome = match entry.kind {
                Use::Env => Outcome::Current,
                Use::List => self.listing_outcome(entry, root),
                _ if written.contains(path) => Outcome::Own,
                // Only its existence counts, whatever has happened in it.
                _ if !entry.has_changed(root) || root.join(path).is_dir() => Outcome::Current,
                _ if activity.is_changed_after_read => Outcome::Edited,
                _ if updated.contains(path) => Outcome::Current,
                _ if named.contains(path) => activity.outcome(),
                _ => Outcome::Edited,
            };
            outcomes.insert(fact, outcome);
        }
        outcomes
    }

    fn listing_outcome(&self, listing: &Entry, root: &Path) -> Outcome {
        let folder = &listing.subject;
        let may_have_written = |entry: &Entry| {
            matches!(entry.kind, Use::Write | Use::Update | Use::Name)
                && (entry.subject == *folder || folder_of(&entry.subject) == folder)
        };
        if !listing.has_changed(root)
            || (self.entries.iter().any(may_have_written) && !self.has_foreign_arrival(folder, root))
        {
            Outcome::Current
        } else {
            Outcome::Edited
        }
    }

    /// Whether something that the worker did not name was written in `folder` meanwhile, and is still there.
    fn has_foreign_arrival(&self, folder: &str, root: &Path) -> bool {
        let changed = self.opened.paths.iter().filter(|(_, activity)| activity.is_changed);
        let mut arrivals = changed.map(|(path, _)| path).filter(|path| folder_of(path) == folder).peekable();
        if arrivals.peek().is_none() {
            return false;
        }
        let own = [Use::Write, Use::Update, Use::Name].map(|kind| self.subjects(kind));
        arrivals.any(|path| !own.iter().any(|paths| paths.contains(&**path)) && root.join(path).exists())
    }

    fn subjects(&self, kind: Use) -> HashSet<&str> {
        self.entries.iter().filter(|entry| entry.kind == kind).map(|entry| &*entry.subject).collect()
    }
}

impl Activity {
    fn outcome(&self) -> Outcome {
        if !self.is_changed {
            if self.is_opened_since_change { Outcome::Current } else { Outcome::Own }
        } else if !self.is_read || self.is_folder {
            Outcome::Own
        } else if self.is_changed_after_read || !self.is_opened_since_change {
            Outcome::Edited
        } else {
            Outcome::Current
        }
    }
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(parent, _)| parent)
}
