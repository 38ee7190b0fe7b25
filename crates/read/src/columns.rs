//! Evidence by name, for the columns of a table or the fields of an object.

use std::hash::{Hash, Hasher};

use indexmap::{Equivalent, IndexMap};
use serde::{Deserialize, Serialize};
use tablemill_model::{Error, Result};

use crate::Evidence;
use crate::scalars::Scalars;

/// In order of first appearance. Names match in any letter case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Columns(IndexMap<Name<String>, Evidence>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
struct Name<T>(T);

impl<T: AsRef<str>> Hash for Name<T> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        for chunk in self.0.as_ref().as_bytes().chunks(32) {
            let mut lower = [0; 32];
            lower[..chunk.len()].copy_from_slice(chunk);
            lower.make_ascii_lowercase();
            hasher.write(&lower[..chunk.len()]);
        }
    }
}

impl PartialEq for Name<String> {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Eq for Name<String> {}

impl Equivalent<Name<String>> for Name<&str> {
    fn equivalent(&self, other: &Name<String>) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

/// A column's name, and then those of the fields that lead to a value inside it. Lists add no name.
pub(crate) type Path = Vec<String>;

impl Columns {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Evidence)> + Clone {
        self.0.iter().map(|(name, evidence)| (name.0.as_str(), evidence))
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (&str, &mut Evidence)> {
        self.0.iter_mut().map(|(name, evidence)| (name.0.as_str(), evidence))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.keys().map(|name| name.0.as_str())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The name as it is spelled here, and its evidence.
    pub fn find(&self, name: &str) -> Option<(&str, &Evidence)> {
        self.0.get_key_value(&Name(name)).map(|(name, evidence)| (name.0.as_str(), evidence))
    }

    /// The evidence at `path`, lists and all.
    pub(crate) fn at_path(&self, path: &[String]) -> Option<&Evidence> {
        let (name, rest) = path.split_first()?;
        match self.find(name)?.1 {
            evidence if rest.is_empty() => Some(evidence),
            evidence => match evidence.item() {
                Evidence::Struct(fields) => fields.at_path(rest),
                _ => None,
            },
        }
    }

    pub(crate) fn scalars_at(&self, path: &[String]) -> Option<&Scalars> {
        if let Evidence::Scalars(scalars) = self.at_path(path)?.item() { Some(scalars) } else { None }
    }

    pub fn entry(&mut self, name: &str) -> &mut Evidence {
        self.spelled_entry(name).1
    }

    fn spelled_entry(&mut self, name: &str) -> (bool, &mut Evidence) {
        match self.0.get_full(&Name(name)).map(|(position, known, _)| (position, known.0 == name)) {
            Some((position, is_same)) => (is_same, &mut self.0[position]),
            None => (true, self.0.entry(Name(name.to_owned())).or_default()),
        }
    }

    /// The evidence at `position`, if that is of `name`.
    #[inline]
    pub(crate) fn at(&mut self, position: usize, name: &str) -> Option<&mut Evidence> {
        self.0.get_index_mut(position).filter(|(known, _)| known.0 == name).map(|(_, evidence)| evidence)
    }

    /// Whether `name` is spelled as it was at first, and its evidence. Quick if it is at the `expected` position.
    pub(crate) fn expected_entry(&mut self, name: &str, expected: usize) -> (bool, &mut Evidence) {
        match self.at(expected, name).is_some() {
            true => (true, &mut self.0[expected]),
            false => self.spelled_entry(name),
        }
    }

    /// Fails if a column has types in the two that no one type holds.
    pub fn merge(&mut self, other: &Columns) -> Result<()> {
        for (name, evidence) in other.iter() {
            let known = self.entry(name);
            *known = known.merge(evidence).ok_or_else(|| {
                if matches!(known, Evidence::Typed(_)) != matches!(evidence, Evidence::Typed(_)) {
                    return Error::step(format!(
                        "some files state the type of column `{name}`, and others do not"
                    ))
                    .hint("read each format as a table of its own, and combine them in a step");
                }
                Error::step(format!(
                    "column `{name}` is {} here and {} in another file",
                    evidence.kind(),
                    known.kind()
                ))
                .hint("make the files agree, or read them as two tables")
            })?;
        }
        Ok(())
    }

    /// The evidence of plain values, at any depth.
    pub(crate) fn leaves(&self) -> Vec<(Path, &Scalars)> {
        let mut leaves = Vec::new();
        for (name, evidence) in self.iter() {
            match evidence.item() {
                Evidence::Scalars(scalars) => leaves.push((vec![name.to_owned()], scalars)),
                Evidence::Struct(fields) => {
                    leaves.extend(fields.leaves().into_iter().map(|leaf| within(name, leaf)))
                }
                _ => {}
            }
        }
        leaves
    }

    pub(crate) fn leaves_mut(&mut self) -> Vec<(Path, &mut Scalars)> {
        let mut leaves = Vec::new();
        for (name, evidence) in self.iter_mut() {
            match evidence.item_mut() {
                Evidence::Scalars(scalars) => leaves.push((vec![name.to_owned()], scalars)),
                Evidence::Struct(fields) => {
                    leaves.extend(fields.leaves_mut().into_iter().map(|leaf| within(name, leaf)))
                }
                _ => {}
            }
        }
        leaves
    }

    pub(crate) fn map_leaves(&self, change: impl Fn(&Scalars) -> Scalars) -> Columns {
        let mut changed = self.clone();
        for (_, scalars) in changed.leaves_mut() {
            *scalars = change(scalars);
        }
        changed
    }

    /// Drops what is known of plain values, so that they stay as they are written.
    pub(crate) fn take_as_text(&mut self) {
        for evidence in self.0.values_mut() {
            if matches!(evidence, Evidence::Nothing | Evidence::Scalars(_)) {
                *evidence = Evidence::Scalars(Scalars::remembered_text(false));
            }
        }
    }

    /// Whether the names that the two share, at any depth, are in the same letter case.
    pub(crate) fn is_spelled_like(&self, other: &Columns) -> bool {
        let alike = |a: &Evidence, b: &Evidence| match (a.item(), b.item()) {
            (Evidence::Struct(a), Evidence::Struct(b)) => a.is_spelled_like(b),
            _ => true,
        };
        other.iter().all(|(name, b)| self.find(name).is_none_or(|(known, a)| known == name && alike(a, b)))
    }
}

fn within<T>(name: &str, (mut path, leaf): (Path, T)) -> (Path, T) {
    path.insert(0, name.to_owned());
    (path, leaf)
}
