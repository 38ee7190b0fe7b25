//! What one file shows of its columns, and what files of the same layout lend each other.
//!
//! `03/04/2026` alone has two readings. If another file with the same delimiter and columns has `13/04/2026`
//! there, this one is taken to have the day first too. A file that differs in its layout may come from
//! another program or country, and proves nothing.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tablemill_model::digest;

use crate::Columns;
use crate::scalars::{Choice, Scalars};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The file's format and delimiter.
    pub(crate) syntax: String,
    pub columns: Columns,
}

impl Profile {
    /// What is worth storing. Most files of a folder then have the same profile.
    pub fn coarse(&self) -> Profile {
        Profile { syntax: self.syntax.clone(), columns: self.columns.map_leaves(Scalars::coarse) }
    }

    fn layout(&self) -> String {
        let names: BTreeSet<String> = self.columns.names().map(str::to_ascii_lowercase).collect();
        digest::of_value(&(&self.syntax, names))[..12].to_owned()
    }

    /// The choices that the file's own values prove, in any column.
    fn proven(&self) -> BTreeSet<Choice> {
        self.columns.leaves().into_iter().filter_map(|(_, scalars)| scalars.proven()).collect()
    }
}

/// A choice that one file proves for a column.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Proof {
    choice: Choice,
    /// All that this file proves. It lends nothing to a file that proves the opposite of any.
    among: BTreeSet<Choice>,
}

/// By layout and column.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Proofs(BTreeMap<String, BTreeSet<Proof>>);

fn key(layout: &str, path: &[String], scalars: &Scalars) -> String {
    format!("{layout} {} {}", scalars.separator().unwrap_or(' '), path.join(".").to_ascii_lowercase())
}

impl Proofs {
    /// What these files prove, and what earlier files did. So a file that has left never changes what another means.
    pub(crate) fn of(profiles: &[&Profile], earlier: &Proofs) -> Proofs {
        let mut proofs = earlier.0.clone();
        for profile in profiles {
            let (layout, among) = (profile.layout(), profile.proven());
            for (path, scalars) in profile.columns.leaves() {
                if let Some(choice) = scalars.proven() {
                    let proof = Proof { choice, among: among.clone() };
                    proofs.entry(key(&layout, &path, scalars)).or_default().insert(proof);
                }
            }
        }
        Proofs(proofs)
    }

    /// The file's evidence, with each choice made on which all files of its layout agree.
    pub(crate) fn settle(&self, profile: &Profile) -> Columns {
        let mut columns = profile.columns.clone();
        let (layout, own) = (profile.layout(), profile.proven());
        for (path, scalars) in columns.leaves_mut() {
            let Some(one) = scalars.open_choice() else { continue };
            let Some(proofs) = self.0.get(&key(&layout, &path, scalars)) else { continue };
            let is_compatible =
                |proof: &&Proof| !proof.among.iter().any(|other| own.contains(&other.opposite()));
            let is_proven = |choice| proofs.iter().filter(is_compatible).any(|proof| proof.choice == choice);
            match (is_proven(one), is_proven(one.opposite())) {
                (true, false) => scalars.choose(one),
                (false, true) => scalars.choose(one.opposite()),
                (true, true) => scalars.see_both_choices(),
                (false, false) => {}
            }
        }
        columns
    }

    /// Whether a file's values mean by these proofs what they meant by the `earlier` ones.
    pub fn read_alike(&self, earlier: &Proofs, profile: &Profile) -> bool {
        if self == earlier {
            return true;
        }
        let (now, before) = (self.settle(profile), earlier.settle(profile));
        now.leaves().into_iter().zip(before.leaves()).all(|((_, now), (_, before))| now.reads_like(before))
    }
}
