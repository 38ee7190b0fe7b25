//! A source's files, matched with those that it last read: the same, renamed, edited, added or removed.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::path::Path;

use tablemill_model::fingerprint::Encode;
use tablemill_model::source::Packing;
use tablemill_model::source::folder::{Role, role, stem};
use tablemill_model::text::{counted, joined};
use tablemill_model::{Limit, Result, Source, SourceFile};
use tablemill_read::Survey;

use super::Origin;
use super::manifest::{Listed, Manifest, identity, marks};
use crate::context::Context;

/// One of the source's files, and how its rows are got.
pub(super) struct Member<'a> {
    pub file: &'a SourceFile,
    pub digest: Option<String>,
    /// The digest of its bytes, where `digest` is another system's tag.
    pub content: Option<String>,
    /// Its position in the earlier manifest, if it has the same content as then.
    pub known: Option<usize>,
    /// Whether its rows are taken from the published version.
    pub is_kept: bool,
    pub is_obtained: bool,
    /// Empty until it has been read.
    pub surveys: Vec<Survey>,
}

impl Member<'_> {
    fn identity(&self) -> Option<String> {
        Some(identity(&self.file.name, self.content.as_ref().or(self.digest.as_ref())?))
    }

    fn marks(&self) -> impl Iterator<Item = String> {
        marks(&self.file.name, self.identity())
    }

    /// For a zip file, the names of the data files in it. Those of a new one are known once it has been read.
    pub fn entries(&self, earlier: &Manifest) -> Vec<String> {
        let entry = |survey: &Survey| {
            Some(survey.file.name.strip_prefix(&self.file.name)?.strip_prefix('/')?.to_owned())
        };
        match self.known {
            Some(known) if self.surveys.is_empty() => earlier.files[known].entries.clone(),
            _ => self.surveys.iter().filter_map(entry).collect(),
        }
    }
}

/// What a file and its `entries` are still called when they are packed, unpacked or saved in another format.
fn titles(name: &str, entries: &[String]) -> Vec<String> {
    let title = |name: &str| {
        identity(name, name[..name.len() - ending(name).len()].rsplit('/').next().unwrap_or(name))
    };
    entries.iter().map(|entry| title(&format!("{name}/{entry}"))).chain([title(name)]).collect()
}

/// Such as `.csv.gz`. The number in `drop.001` is part of the file's name, and no ending.
fn ending(name: &str) -> &str {
    if role(name) == Role::Unknown && Packing::of_file(name).is_none() {
        ""
    } else {
        &name[stem(name).len()..]
    }
}

/// Makes sure that the chosen files are at their paths.
pub(super) fn obtain(
    origin: &dyn Origin,
    members: &mut [Member],
    is_chosen: impl Fn(&Member) -> bool,
) -> Result<()> {
    let mut files = Vec::new();
    for member in members.iter_mut().filter(|member| !member.is_obtained && is_chosen(member)) {
        member.is_obtained = true;
        files.push(member.file);
    }
    if files.is_empty() { Ok(()) } else { origin.obtain(&files) }
}

/// The source's files in name order, each matched with the earlier file that has its content.
pub(super) fn matched<'a>(
    origin: &dyn Origin,
    source: &'a Source,
    earlier: &Manifest,
    limit: &Limit,
) -> Result<Vec<Member<'a>>> {
    let mut unmatched: HashMap<&str, usize> =
        earlier.files.iter().enumerate().map(|(position, file)| (file.name.as_str(), position)).collect();
    let mut members = Vec::new();
    for file in source.data_files() {
        let digest = origin.digest(file)?;
        let namesake = unmatched.get(file.name.as_str()).copied();
        let known = namesake.filter(|known| digest.as_ref() == Some(&earlier.files[*known].digest));
        if known.is_some() {
            unmatched.remove(file.name.as_str());
        }
        let content = known.and_then(|known| earlier.files[known].content.clone());
        let is_kept = known.is_some();
        members.push(Member {
            file,
            digest,
            content,
            known,
            is_kept,
            is_obtained: false,
            surveys: Vec::new(),
        });
    }

    let mut positions: Vec<usize> = unmatched.into_values().collect();
    positions.sort_unstable();
    let mut by_identity: HashMap<String, VecDeque<usize>> = HashMap::new();
    for position in positions {
        by_identity.entry(earlier.files[position].identity()).or_default().push_back(position);
    }
    obtain(origin, &mut members, |member| member.known.is_none())?;
    for member in members.iter_mut().filter(|member| member.known.is_none() && member.digest.is_some()) {
        member.content = origin.content(member.file, limit)?;
        member.known = member.identity().and_then(|identity| by_identity.get_mut(&identity)?.pop_front());
        // Under another ending the same bytes may be read in another way, and warnings name their file.
        member.is_kept = member
            .known
            .map(|known| &earlier.files[known])
            .is_some_and(|known| role(&known.name) == role(&member.file.name) && known.warnings.is_empty());
    }
    Ok(members)
}

/// How the files differ from those last read. Earlier files are given by their positions in the manifest.
#[derive(Default)]
pub(super) struct Changes {
    pub edited: usize,
    added: usize,
    renamed: usize,
    pub removed: Vec<usize>,
    /// Whether a new file had been removed before.
    pub some_returned: bool,
    /// Whether a new file is in the same folder as a removed one.
    pub refills_folder: bool,
}

impl Changes {
    pub fn between(earlier: &Manifest, members: &[Member]) -> Self {
        let mut changes = Self::default();
        let once_removed: HashSet<&String> = earlier.removed.iter().collect();
        let (mut still_there, mut new_names) = (HashSet::new(), HashSet::new());
        let mut new_endings: HashMap<String, HashSet<&str>> = HashMap::new();
        for member in members {
            if let Some(known) = member.known {
                still_there.insert(known);
                changes.renamed += usize::from(earlier.files[known].name != member.file.name);
            } else {
                new_names.insert(&member.file.name);
                for title in titles(&member.file.name, &member.entries(earlier)) {
                    new_endings.entry(title).or_default().insert(ending(&member.file.name));
                }
                changes.some_returned |= member.marks().any(|mark| once_removed.contains(&mark));
            }
        }
        // Where `a.csv.gz` takes the place of `a.csv`, its rows are not new.
        let is_repacked = |file: &Listed| {
            let titles = titles(&file.name, &file.entries);
            titles
                .iter()
                .filter_map(|title| new_endings.get(title))
                .flatten()
                .any(|new| *new != ending(&file.name))
        };
        for (position, file) in earlier.files.iter().enumerate() {
            if still_there.contains(&position) {
                continue;
            } else if new_names.contains(&file.name) || is_repacked(file) {
                changes.edited += 1;
            } else {
                changes.removed.push(position);
            }
        }
        let filled: HashSet<_> = new_names.iter().map(|name| Path::new(name).parent()).collect();
        let is_refilled = |at: &usize| filled.contains(&Path::new(&earlier.files[*at].name).parent());
        changes.refills_folder = changes.removed.iter().any(is_refilled);
        changes.added = new_names.len().saturating_sub(changes.edited);
        changes
    }

    pub fn only_adds(&self) -> bool {
        self.edited == 0 && self.removed.is_empty()
    }

    /// The positions of the rows of each removed file that had any.
    pub fn removed_rows(&self, earlier: &Manifest) -> Vec<Range<u64>> {
        let positions = earlier.positions();
        self.removed.iter().map(|at| positions[*at].clone()).filter(|rows| !rows.is_empty()).collect()
    }
}

/// The marks of the files that `earlier` has or remembers, and that are not among `members`.
pub(super) fn gone(earlier: &Manifest, members: &[Member]) -> Vec<String> {
    let names: HashSet<&String> = members.iter().map(|member| &member.file.name).collect();
    let left = earlier.files.iter().filter(|file| !names.contains(&file.name)).flat_map(Listed::marks);
    without(left.chain(earlier.removed.iter().cloned()), members.iter().flat_map(Member::marks))
}

/// The distinct `marks` that are not `present`.
pub(super) fn without(
    marks: impl Iterator<Item = String>,
    present: impl Iterator<Item = String>,
) -> Vec<String> {
    let mut marks: BTreeSet<String> = marks.collect();
    if !marks.is_empty() {
        for mark in present {
            marks.remove(&mark);
        }
    }
    marks.into_iter().collect()
}

/// `None` if no files were read before, or in another way. A damaged manifest is left for the run to report.
fn changes_since(context: &Context, source: &Source, state: Option<&str>) -> Result<Option<Changes>> {
    let earlier = Manifest::parse(state).unwrap_or_default();
    if earlier.files.is_empty() || earlier.options != source.options.fingerprint() {
        return Ok(None);
    }
    Ok(Some(Changes::between(&earlier, &matched(context, source, &earlier, context.limit())?)))
}

/// For a plan: how the files differ from those last read.
pub(crate) fn describe_changes(context: &Context, source: &Source, state: Option<&str>) -> Result<String> {
    let Changes { added, edited, renamed, removed, .. } =
        changes_since(context, source, state)?.unwrap_or_default();
    let mut phrases = Vec::new();
    for (count, verb) in
        [(added, "added"), (edited, "changed"), (renamed, "renamed"), (removed.len(), "removed")]
    {
        if count > 0 {
            phrases.push(format!("{} {verb}", counted(count as u64, "file")));
        }
    }
    Ok(joined(phrases, ", "))
}

/// For a plan: whether every file that was last read is still there, unchanged.
pub(crate) fn only_gains_files(context: &Context, source: &Source, state: Option<&str>) -> Result<bool> {
    let changes = changes_since(context, source, state)?;
    Ok(changes.is_some_and(|changes| changes.only_adds() && !changes.some_returned))
}
