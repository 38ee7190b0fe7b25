//! A table's types, from the evidence of its files and the types that it was published with.
//!
//! A published type is kept or widened, and a value that it cannot hold is an error. Text is kept too, unless
//! the column was text only because of a doubt or of a few stray values, which a warning then names.

use serde::{Deserialize, Serialize};
use tablemill_model::{Error, Format, Location, Result, Type};

use crate::columns::Path;
use crate::profile::{Profile, Proofs};
use crate::scalars::Scalars;
use crate::{Columns, Evidence, Reader, Survey, strays};

/// What a source remembers from one version to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    pub columns: Columns,
    #[serde(default)]
    pub proofs: Proofs,
    /// The columns that are text only for now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<ColumnNote>,
}

impl History {
    /// Of a file that is read on its own.
    pub fn of(profile: &Profile) -> Self {
        Self { columns: profile.columns.map_leaves(Scalars::meaning), ..Self::default() }
    }
}

/// Why a column stays text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnNote {
    pub(crate) path: Path,
    /// The name of the file that gives the reason. The note holds while that file is unchanged.
    pub file: String,
    pub warning: Error,
}

/// How far a [`History`] counts. A stray in a new file is always an error if the unchanged files give its column a type.
#[derive(Clone, Copy, PartialEq)]
pub enum Weight {
    Binding,
    /// An earlier reader made it, which may have erred. Its types are kept where the values fit them.
    OlderReader,
    /// It was made with other options. Only codes stay text.
    OtherOptions,
}

/// A file, or all files that have one profile.
pub struct Witness<'a> {
    pub profile: &'a Profile,
    pub name: &'a str,
    /// The file, as messages show it.
    pub shown: &'a str,
    /// If the file has been read in this run.
    pub survey: Option<&'a Survey>,
    /// Whether no earlier version had its rows.
    pub is_new: bool,
}

pub struct Inferred {
    pub history: History,
    /// Of columns that are text or JSON only because they were.
    remembered: Vec<Error>,
}

impl Inferred {
    pub fn warnings(&self) -> impl Iterator<Item = Error> {
        self.history.notes.iter().map(|note| &note.warning).chain(&self.remembered).cloned()
    }
}

/// The merged evidence of one column, or one field, as it meets what is remembered of it.
struct Recall<'a> {
    earlier: &'a History,
    weight: Weight,
    /// Where the history does not bind, what the files that were read before show now.
    unchanged: Columns,
    path: Path,
    /// Where the files hold values that the published type cannot.
    clashes: Vec<Path>,
    /// Where only earlier values keep a column text, or JSON.
    kept: Vec<(Path, Type)>,
}

impl Reader<'_> {
    /// `standing` are the earlier notes whose files are unchanged and have not been read again.
    pub fn infer(
        &self,
        witnesses: &[Witness],
        earlier: &History,
        weight: Weight,
        standing: &[&ColumnNote],
    ) -> Result<Inferred> {
        let profiles: Vec<_> = witnesses.iter().map(|witness| witness.profile).collect();
        let no_proofs = Proofs::default();
        let proofs =
            Proofs::of(&profiles, if weight == Weight::Binding { &earlier.proofs } else { &no_proofs });
        let (mut columns, mut unchanged) = (Columns::default(), Columns::default());
        for witness in witnesses {
            let meaning = proofs.settle(witness.profile).map_leaves(Scalars::meaning);
            columns.merge(&meaning).map_err(|error| error.at(&Location::file(witness.shown)))?;
            if weight != Weight::Binding && !witness.is_new {
                unchanged.merge(&meaning)?;
            }
        }
        // An empty JSON file has no records. An empty file of another format lacks its header, and may be cut off.
        let is_json = |witness: &Witness| witness.profile.syntax == Format::Json.extension();
        if columns.is_empty() && (self.follows_platform() || witnesses.iter().all(is_json)) {
            columns = earlier.columns.clone();
        }

        let mut recall =
            Recall { earlier, weight, unchanged, path: Vec::new(), clashes: Vec::new(), kept: Vec::new() };
        recall.fields(&mut columns, &earlier.columns);
        for path in recall.clashes.iter().filter(|path| !self.is_declared(&path[0])) {
            strays::refuse(self, witnesses, &proofs, &earlier.columns, path)?;
        }
        recall.kept.retain(|(path, _)| !self.is_declared(&path[0]));
        let remembered =
            recall.kept.iter().map(|(path, kind)| self.kept_type(path, kind, witnesses)).collect();

        let notes = strays::notes(self, witnesses, &proofs, &columns, standing)?;
        Ok(Inferred { history: History { columns, proofs, notes }, remembered })
    }

    fn kept_type(&self, path: &[String], kind: &Type, witnesses: &[Witness]) -> Error {
        let message = format!(
            "column `{}` stays {kind}, as it was published, though its values have a type",
            path.join(".")
        );
        let warning = Error::step(message)
            .hint(format!("to infer its type afresh, use `tablemill run {} --full-refresh`", self.table));
        match witnesses.iter().find(|witness| witness.profile.columns.at_path(path).is_some()) {
            Some(witness) => warning.at(&Location::file(witness.shown)),
            None => warning,
        }
    }
}

impl Recall<'_> {
    fn fields(&mut self, now: &mut Columns, earlier: &Columns) {
        for (name, evidence) in now.iter_mut() {
            if let Some((_, earlier)) = earlier.find(name) {
                self.path.push(name.to_owned());
                self.evidence(evidence, earlier);
                self.path.pop();
            }
        }
    }

    fn evidence(&mut self, now: &mut Evidence, earlier: &Evidence) {
        if let (Evidence::Nothing, Evidence::Scalars(_)) = (&*now, earlier) {
            now.scalars();
        }
        match (now, earlier) {
            (Evidence::Scalars(now), Evidence::Scalars(earlier)) => self.scalars(now, &earlier.meaning()),
            (Evidence::List(now), Evidence::List(earlier)) => self.evidence(now, earlier),
            (Evidence::Struct(now), Evidence::Struct(earlier)) => {
                self.fields(now, earlier);
                if self.weight != Weight::OtherOptions {
                    self.restore_fields(now, earlier);
                }
            }
            _ if self.weight == Weight::OtherOptions => {}
            (now, Evidence::Mixed) => {
                if matches!(now, Evidence::Scalars(scalars) if scalars.is_typed_column()) {
                    self.kept.push((self.path.clone(), Type::Json));
                }
                *now = earlier.merge(now).unwrap_or_else(|| now.clone());
            }
            (now, earlier) => {
                let Some(merged) = earlier.merge(now) else { return };
                if merged == Evidence::Mixed && !matches!(earlier.kind(), Type::Json | Type::Null) {
                    if self.weight != Weight::Binding {
                        return;
                    }
                    self.clashes.push(self.path.clone());
                }
                *now = merged;
            }
        }
    }

    /// A struct keeps its fields and their order when the files that had them leave.
    fn restore_fields(&self, now: &mut Columns, earlier: &Columns) {
        let mut fields = Columns::default();
        for (name, evidence) in earlier.iter() {
            let (name, evidence) = now.find(name).unwrap_or((name, evidence));
            *fields.entry(name) = evidence.clone();
        }
        for (name, evidence) in now.iter() {
            *fields.entry(name) = evidence.clone();
        }
        *now = fields;
    }

    fn scalars(&mut self, now: &mut Scalars, earlier: &Scalars) {
        let lower = |path: &Path| path.join(".").to_ascii_lowercase();
        let was_noted = || self.earlier.notes.iter().any(|note| lower(&note.path) == lower(&self.path));
        let may_be_codes = now.is_open() || now.kind() == Type::INT64;
        if earlier.are_codes() && (may_be_codes || !now.is_typed_column()) {
            *now = Scalars::remembered_text(true);
            return;
        }
        let has_new_stray = earlier.is_typed_column()
            && !now.is_typed_column()
            && self.unchanged.scalars_at(&self.path).is_some_and(Scalars::is_typed_column);
        let binds = self.weight == Weight::Binding || has_new_stray;
        if earlier.is_open() || (self.weight == Weight::OtherOptions && !binds) {
            return;
        }
        if earlier.is_typed_column() {
            let mut merged = earlier.merge(now);
            if binds {
                merged.rule_out_codes();
            }
            if merged.is_typed_column() {
                *now = merged;
            } else if binds {
                self.clashes.push(self.path.clone());
            }
        } else if earlier.is_text() && !earlier.are_codes() && !was_noted() {
            // Release 0.2.0 did not record why a column was text. Only whole numbers may have been codes.
            if self.weight == Weight::OlderReader && !may_be_codes {
                return;
            } else if now.is_typed_column() {
                self.kept.push((self.path.clone(), Type::Text));
            }
            *now = Scalars::remembered_text(now.are_codes());
        }
    }
}
