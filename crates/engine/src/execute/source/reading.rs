//! One run of a source: which files it reads, the types that they give, and the manifest that it leaves.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use tablemill_model::source::folder::{self, Role, role};
use tablemill_model::text::listed;
use tablemill_model::{Error, Limit, Location, Result, Schema, locked};
use tablemill_read::{ColumnNote, Columns, History, Inferred, Reader, Weight, Witness};

use super::Origin;
use super::assemble::Piece;
use super::manifest::{Listed, Manifest};
use super::members::{self, Member};
use crate::context::Context;

/// More warnings about single files than this are only counted.
const MAX_FILE_WARNINGS: usize = 10;

pub(super) struct Reading<'a> {
    pub context: &'a Context<'a>,
    pub limit: &'a Limit,
    pub origin: &'a dyn Origin,
    pub reader: Reader<'a>,
    pub earlier: &'a Manifest,
    /// In the order of their rows.
    pub members: Vec<Member<'a>>,
}

impl Reading<'_> {
    pub fn survey(&mut self, is_chosen: impl Fn(&Member) -> bool) -> Result<()> {
        let is_unread = |member: &Member| member.surveys.is_empty() && is_chosen(member);
        members::obtain(self.origin, &mut self.members, is_unread)?;
        let mut unread: Vec<_> = self.members.iter_mut().filter(|member| is_unread(member)).collect();
        let (reader, limit) = (&self.reader, self.limit);
        let survey = |(): &mut (), member: &mut &mut Member| {
            member.surveys = reader.survey(limit, member.file)?;
            Ok(())
        };
        in_parallel(self.context.jobs, &mut unread, || Ok(()), survey).map(drop)
    }

    /// Takes no rows from the published version.
    pub fn read_all_again(&mut self) -> Result<()> {
        self.members.iter_mut().for_each(|member| member.is_kept = false);
        self.survey(|_| true)
    }

    /// The earlier notes on columns whose files are still there, under the same names.
    pub fn standing_notes(&self) -> Vec<&ColumnNote> {
        let is_unread = |member: &&Member| member.is_kept && member.surveys.is_empty();
        let is_not_renamed =
            |member: &&Member| self.listed(member).is_some_and(|file| file.name == member.file.name);
        let names: HashSet<&String> = self
            .members
            .iter()
            .filter(is_unread)
            .filter(is_not_renamed)
            .map(|member| &member.file.name)
            .collect();
        self.earlier.history.notes.iter().filter(|note| names.contains(&note.file)).collect()
    }

    fn listed(&self, member: &Member) -> Option<&Listed> {
        member.known.map(|known| &self.earlier.files[known])
    }

    /// Each file that has been read, and one for each profile of the others.
    fn witnesses(&self) -> Vec<Witness<'_>> {
        let (mut witnesses, mut seen) = (Vec::new(), HashSet::new());
        for member in &self.members {
            let name = &member.file.name;
            for survey in &member.surveys {
                let (profile, shown) = (&survey.profile, &survey.file.shown);
                witnesses.push(Witness {
                    profile,
                    name,
                    shown,
                    survey: Some(survey),
                    is_new: member.known.is_none(),
                });
            }
            let Some(file) = self.listed(member).filter(|_| member.surveys.is_empty()) else { continue };
            for position in file.profiles.iter().filter(|position| seen.insert(**position)) {
                let (profile, shown) = (&self.earlier.profiles[*position], &member.file.shown);
                witnesses.push(Witness { profile, name, shown, survey: None, is_new: false });
            }
        }
        witnesses
    }

    pub fn infer(&self, weight: Weight) -> Result<(Inferred, Schema)> {
        let inferred =
            self.reader.infer(&self.witnesses(), &self.earlier.history, weight, &self.standing_notes())?;
        if inferred.history.columns.is_empty() {
            let error = Error::step("the file is empty, so the table's columns are unknown")
                .hint("give it a header, or one record");
            return Err(error.at(&Location::file(&self.members[0].file.shown)));
        }
        let schema = self.reader.schema(&mut self.context.session(self.limit)?, &inferred.history.columns)?;
        Ok((inferred, schema))
    }

    /// Whether the files that were read before mean what they meant then.
    pub fn reads_alike(&self, history: &History) -> bool {
        let known = self.members.iter().filter_map(|member| self.listed(member));
        let profiles: HashSet<usize> = known.flat_map(|file| file.profiles.iter().copied()).collect();
        let earlier = &self.earlier.history.proofs;
        profiles
            .into_iter()
            .all(|position| history.proofs.read_alike(earlier, &self.earlier.profiles[position]))
    }

    /// Fails for a new file that lacks a column of the others and brings one of its own, as when one was renamed.
    pub fn require_like_columns(&self) -> Result<()> {
        let (new, known): (Vec<_>, Vec<_>) = self.witnesses().into_iter().partition(|witness| witness.is_new);
        let mut all = Columns::default();
        for Witness { profile, shown, is_new, .. } in known.into_iter().chain(new) {
            let columns = &profile.columns;
            let brought: Vec<&str> = columns.names().filter(|name| all.find(name).is_none()).collect();
            if is_new && !brought.is_empty() && columns.len() - brought.len() < all.len() {
                let lacked: Vec<&str> = all.names().filter(|name| columns.find(name).is_none()).collect();
                let error = Error::step(format!(
                    "the file lacks {} and brings {}",
                    some_of(&lacked),
                    some_of(&brought)
                ));
                let union = self.reader.place("union_by_name = true");
                let hint = match role(shown) {
                    Role::MaybeData(_) => {
                        format!("if it is no data, start its name with `_`; to take all columns, put {union}")
                    }
                    _ => {
                        format!("if a column was renamed, correct the file; to take all columns, put {union}")
                    }
                };
                return Err(error.hint(hint).at(&Location::file(shown)));
            }
            for name in brought {
                all.entry(name);
            }
        }
        Ok(())
    }

    /// Fails for a zip file that has been unpacked into the same folder.
    pub fn require_no_unpacked_copies(&self) -> Result<()> {
        let shown: HashMap<&String, &String> =
            self.members.iter().map(|member| (&member.file.name, &member.file.shown)).collect();
        for member in &self.members {
            for entry in member.entries(self.earlier) {
                let names = folder::unpacked_names(&member.file.name, &entry);
                if let Some(copy) = names.iter().find_map(|name| shown.get(name)) {
                    return Err(folder::read_twice(&format!("{} ({entry})", member.file.shown), copy));
                }
            }
        }
        Ok(())
    }

    /// Writes the files whose rows are not kept, and lets go of all files.
    pub fn write(&mut self, history: &History, schema: &Schema) -> Result<Vec<Piece>> {
        let (context, limit, reader, positions) =
            (self.context, self.limit, &self.reader, self.earlier.positions());
        let session = || context.session(limit);
        let pieces = in_parallel(context.jobs, &mut self.members, session, |session, member| {
            if let Some(known) = member.known.filter(|_| member.is_kept) {
                return Ok(Piece::Kept(positions[known].clone()));
            }
            let mut parts = Vec::new();
            for survey in &member.surveys {
                let path = context.scratch.path(".parquet");
                let rows = reader.write(session, survey, history, schema, &path)?;
                parts.push(context.scratch.part(&path, rows)?);
            }
            Ok(Piece::Written(parts))
        })?;
        for member in self.members.iter().filter(|member| member.is_obtained) {
            self.origin.release(member.file)?;
        }
        Ok(pieces)
    }

    /// Whether each file that was read before gives as many rows, and each can be told again.
    pub fn has_same_counts(&self, pieces: &[Piece]) -> bool {
        self.members.iter().zip(pieces).all(|(member, piece)| {
            member.digest.is_some() && self.listed(member).is_none_or(|file| file.rows == piece.rows())
        })
    }

    fn warnings_of(&self, member: &Member) -> Vec<Error> {
        match self.listed(member) {
            Some(file) if member.surveys.is_empty() => file.warnings.clone(),
            _ => member.surveys.iter().flat_map(|survey| survey.warnings.iter().cloned()).collect(),
        }
    }

    /// Those of all files, whether or not they have been read in this run.
    pub fn file_warnings(&self) -> Vec<Error> {
        let mut warnings: Vec<Error> =
            self.members.iter().flat_map(|member| self.warnings_of(member)).collect();
        if warnings.len() > MAX_FILE_WARNINGS {
            let more = warnings.split_off(MAX_FILE_WARNINGS).len();
            warnings.push(Error::step(format!("there are {more} more warnings about this table's files")));
        }
        warnings
    }

    /// Lists the files in `manifest`.
    pub fn record(&self, pieces: &[Piece], manifest: &mut Manifest) {
        let (mut positions, mut moved) = (HashMap::new(), HashMap::new());
        for (member, piece) in self.members.iter().zip(pieces) {
            // Rows that cannot be kept leave no trace in the state, so reading the same ones again changes nothing.
            let Some(digest) = member.digest.clone() else { continue };
            let mut profiles = Vec::new();
            for survey in &member.surveys {
                profiles.push(manifest.add_profile(&survey.profile, &mut positions));
            }
            if let Some(file) = self.listed(member).filter(|_| member.surveys.is_empty()) {
                for old in &file.profiles {
                    let add = || manifest.add_profile(&self.earlier.profiles[*old], &mut positions);
                    profiles.push(*moved.entry(old).or_insert_with(add));
                }
            }
            manifest.files.push(Listed {
                name: member.file.name.clone(),
                digest,
                content: member.content.clone(),
                rows: piece.rows(),
                profiles,
                entries: member.entries(self.earlier),
                warnings: self.warnings_of(member),
            });
        }
    }
}

fn some_of(names: &[&str]) -> String {
    match names {
        [name] => format!("the column `{name}`"),
        _ if names.len() <= 5 => format!("the columns {}", listed(names)),
        _ => format!("the columns {} and {} more", listed(&names[..4]), names.len() - 4),
    }
}

/// Maps `items` in order, on up to `jobs` threads, each with a tool of its own.
fn in_parallel<T: Send, Tool, R: Send>(
    jobs: usize,
    items: &mut [T],
    tool: impl Fn() -> Result<Tool> + Sync,
    work: impl Fn(&mut Tool, &mut T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut results: Vec<Option<Result<R>>> = items.iter().map(|_| None).collect();
    let helpers = jobs.min(items.len()).saturating_sub(1);
    let queue = Mutex::new(items.iter_mut().zip(&mut results));
    let drain = || -> Result<()> {
        let mut tool = tool()?;
        while let Some((item, result)) = { locked(&queue).next() } {
            if result.insert(crate::guarded(|| work(&mut tool, item))).is_err() {
                locked(&queue).by_ref().for_each(drop);
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        (0..helpers).for_each(|_| drop(scope.spawn(drain)));
        drain()
    })?;
    results.into_iter().flatten().collect()
}
