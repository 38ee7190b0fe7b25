//! The values that keep a column from its type, found by a second look at the files that may have them.

use std::collections::HashMap;
use std::ops::ControlFlow;

use tablemill_model::{Error, Location, Result, Type};

use crate::columns::Path;
use crate::inference::{ColumnNote, Witness};
use crate::profile::Proofs;
use crate::revisit::{Event, Value, Visit};
use crate::scalars::{Doubt, Scalars, is_marker};
use crate::{Columns, Evidence, Reader, Survey};

/// A column with this many values of no type, which are also more than a fifth of all, is plain text.
const PLAIN_TEXT: u64 = 30;
/// With this many typed values beside its strays, a column needs no further look.
const CLEARLY_TYPED: u64 = 10_000;
/// A column in which the first look saw no typed value is given up after this many rows.
const SAMPLE_ROWS: usize = 200;

/// A value and its place.
#[derive(Clone)]
struct Found {
    text: String,
    line: Option<usize>,
}

impl Found {
    fn new(visit: &Visit) -> Self {
        let text = visit.value.text();
        let text = match text.char_indices().nth(40) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text.to_owned(),
        };
        Self { text, line: visit.line }
    }
}

/// Fails with the first value at `path` that its `published` type cannot hold.
pub(crate) fn refuse(
    reader: &Reader,
    witnesses: &[Witness],
    proofs: &Proofs,
    published: &Columns,
    path: &Path,
) -> Result<()> {
    let Some(published) = published.at_path(path) else { return Ok(()) };
    let column = path.join(".");
    let mut so_far = published.clone();
    for witness in witnesses {
        let settled = proofs.settle(witness.profile).map_leaves(|scalars| {
            let mut meaning = scalars.meaning();
            meaning.rule_out_codes();
            meaning
        });
        let Some(own) = settled.at_path(path) else { continue };
        let Some(merged) = so_far.merge(own) else { continue };
        let (doubt, found) = match (merged.item(), so_far.item()) {
            (Evidence::Scalars(all), _) if all.is_typed_column() => {
                so_far = merged;
                continue;
            }
            (Evidence::Scalars(all), Evidence::Scalars(before)) => {
                (all.doubt(&column), first_misfit(reader, witness.survey, path, before, all)?)
            }
            (Evidence::Mixed, _) => match first_of_other_shape(witness.survey, path, published)? {
                // An object with very many keys becomes `json`, which is a wider type.
                None => continue,
                found => (None, found),
            },
            _ => continue,
        };
        let kind = published.kind();
        let held =
            found.as_ref().map_or("another kind of value".to_owned(), |found| format!("`{}`", found.text));
        let error = match doubt {
            Some(doubt) => {
                Error::step(format!("column `{column}` is {kind}, but in this file {}", doubt.reason))
                    .hint(advice(reader, &doubt))
            }
            None => {
                let wider = if *merged.item() == Evidence::Mixed { Type::Json } else { Type::Text };
                Error::step(format!("column `{column}` is {kind}, but holds {held}"))
                    .hint(format!("correct the value; or, {}", way_to(reader, path, &wider)))
            }
        };
        return Err(placed(error, witness, found.as_ref()));
    }
    Ok(())
}

fn way_to(reader: &Reader, path: &Path, kind: &Type) -> String {
    match &path[..] {
        [column] => {
            let line = format!("types = {{ {} = \"{kind}\" }}", serde_json::Value::from(column.as_str()));
            format!("to have the column as {kind}, put {}", reader.place(&line))
        }
        _ => format!("to infer its type afresh, use `tablemill run {} --full-refresh`", reader.table),
    }
}

fn advice(reader: &Reader, doubt: &Doubt) -> String {
    match &doubt.lines[..] {
        [one, other] => reader.settle_either(one, other),
        lines => reader.settle(&lines.concat()),
    }
}

fn placed(error: Error, witness: &Witness, found: Option<&Found>) -> Error {
    match (witness.survey, found.and_then(|found| found.line)) {
        (Some(survey), Some(line)) => survey.place(line, error),
        _ => error.at(&Location::file(witness.shown)),
    }
}

/// The first value that, after those behind `before`, leaves the column as unfit for a type as it is by `all`.
fn first_misfit(
    reader: &Reader,
    survey: Option<&Survey>,
    path: &Path,
    before: &Scalars,
    all: &Scalars,
) -> Result<Option<Found>> {
    let Some(survey) = survey else { return Ok(None) };
    let wanted = all.doubt("").map(|doubt| doubt.reason);
    let (mut own, mut found, mut first) = (Scalars::open(), None, None);
    survey.revisit(std::slice::from_ref(path), &mut |visit| {
        own.see_value(visit.value, reader.options);
        let merged = before.merge(&own.meaning());
        let is_misfit = match merged.doubt("") {
            Some(doubt) => {
                wanted.is_some() && (Some(doubt.reason) == wanted || is_marker(visit.value.text()))
            }
            None => wanted.is_none() && !merged.is_typed_column(),
        };
        if is_misfit {
            found = Some(Found::new(&visit));
            return ControlFlow::Break(());
        }
        first.get_or_insert_with(|| Found::new(&visit));
        ControlFlow::Continue(())
    })?;
    // A doubt that comes from the file as a whole is shown at the column's first value.
    Ok(found.or(first.filter(|_| wanted.is_some())))
}

fn first_of_other_shape(survey: Option<&Survey>, path: &Path, published: &Evidence) -> Result<Option<Found>> {
    let Some(survey) = survey else { return Ok(None) };
    let (mut lists, mut inner) = (0, published);
    while let Evidence::List(item) = inner {
        (lists, inner) = (lists + 1, item);
    }
    let mut found = None;
    survey.revisit(std::slice::from_ref(path), &mut |visit| {
        let is_object = matches!(visit.value, Value::Json(raw) if raw.starts_with('{'));
        if visit.lists == lists && is_object == matches!(inner, Evidence::Struct(_)) {
            return ControlFlow::Continue(());
        }
        found = Some(Found::new(&visit));
        ControlFlow::Break(())
    })?;
    Ok(found)
}

/// Why each column stays text that might have a type.
pub(crate) fn notes(
    reader: &Reader,
    witnesses: &[Witness],
    proofs: &Proofs,
    columns: &Columns,
    standing: &[&ColumnNote],
) -> Result<Vec<ColumnNote>> {
    let standing: HashMap<&Path, &ColumnNote> = standing.iter().map(|note| (&note.path, *note)).collect();
    let (mut notes, mut tallies) = (Vec::new(), Vec::new());
    for (path, scalars) in columns.leaves() {
        if scalars.is_typed_column() || scalars.are_codes() || reader.is_declared(&path[0]) {
            continue;
        }
        match (scalars.doubt(&path.join(".")), standing.get(&path)) {
            (_, Some(note)) => notes.push((*note).clone()),
            (Some(doubt), None) => notes.extend(doubt_note(reader, witnesses, proofs, path, &doubt)?),
            (None, None) if scalars.is_remembered_text() => {}
            (None, None) => tallies.push(Tally::new(path, scalars.has_typed_values())),
        }
    }
    for (position, witness) in witnesses.iter().enumerate() {
        tallies.retain(|tally| !tally.is_plain_text());
        if let Some(survey) = witness.survey.filter(|_| !tallies.is_empty()) {
            count(reader, survey, position, &mut tallies)?;
        }
    }
    notes.extend(tallies.into_iter().filter_map(|tally| tally.note(reader, witnesses)));
    Ok(notes)
}

fn doubt_note(
    reader: &Reader,
    witnesses: &[Witness],
    proofs: &Proofs,
    path: Path,
    doubt: &Doubt,
) -> Result<Option<ColumnNote>> {
    let warning = Error::step(format!("column `{}` stays text, since {}", path.join("."), doubt.reason))
        .hint(advice(reader, doubt));
    let mut before = Scalars::open().meaning();
    for witness in witnesses {
        let Some(own) = proofs.settle(witness.profile).scalars_at(&path).map(Scalars::meaning) else {
            continue;
        };
        let all = before.merge(&own);
        if all.doubt("").is_some() || all.has_markers() {
            let found = first_misfit(reader, witness.survey, &path, &before, &all)?;
            let warning = placed(warning, witness, found.as_ref());
            return Ok(Some(ColumnNote { path, file: witness.name.to_owned(), warning }));
        }
        before = all;
    }
    Ok(None)
}

/// How many of a text column's values are of each kind.
struct Tally {
    path: Path,
    has_typed_values: bool,
    values: u64,
    kinds: [Kind; 3],
}

/// Numbers, dates and times, or booleans.
struct Kind {
    name: &'static str,
    fits: fn(&Scalars) -> bool,
    /// The evidence of the values that agree with the first of this kind.
    agreeing: Scalars,
    count: u64,
    /// The first other value, and the position of its file.
    stray: Option<(Found, usize)>,
}

impl Tally {
    fn new(path: Path, has_typed_values: bool) -> Self {
        let kind = |name, fits| Kind { name, fits, agreeing: Scalars::open(), count: 0, stray: None };
        let kinds = [
            kind("numbers", Scalars::is_number_like as fn(&Scalars) -> bool),
            kind("dates or times", Scalars::is_date_or_time),
            kind("booleans", Scalars::is_boolean),
        ];
        Self { path, has_typed_values, values: 0, kinds }
    }

    fn commonest(&self) -> &Kind {
        self.kinds.iter().max_by_key(|kind| kind.count).unwrap_or(&self.kinds[0])
    }

    fn strays(&self) -> u64 {
        self.values - self.commonest().count
    }

    fn is_plain_text(&self) -> bool {
        self.strays() >= PLAIN_TEXT && self.strays() * 5 > self.values
    }

    /// Whether more values would hardly change the outcome.
    fn is_decided(&self) -> bool {
        self.is_plain_text() || (self.commonest().stray.is_some() && self.commonest().count >= CLEARLY_TYPED)
    }

    fn see(&mut self, reader: &Reader, visit: &Visit, file: usize) {
        self.values += 1;
        for kind in &mut self.kinds {
            let mut with_it = kind.agreeing;
            with_it.see_value(visit.value, reader.options);
            if !with_it.has_markers() && (kind.fits)(&with_it) && with_it.has_reading() {
                (kind.agreeing, kind.count) = (with_it, kind.count + 1);
            } else if kind.stray.is_none() {
                kind.stray = Some((Found::new(visit), file));
            }
        }
    }

    /// For a column of which at least half is of one kind.
    fn note(self, reader: &Reader, witnesses: &[Witness]) -> Option<ColumnNote> {
        let kind = self.commonest();
        if self.is_plain_text() || kind.count < self.strays() {
            return None;
        }
        let (found, file) = kind.stray.as_ref()?;
        let message = format!(
            "column `{}` stays text, since it holds `{}` among {}",
            self.path.join("."),
            found.text,
            kind.name
        );
        let hint = match self.path.len() {
            1 => format!("correct the value; or, {}", way_to(reader, &self.path, &Type::Text)),
            _ => "correct the value".to_owned(),
        };
        let warning = placed(Error::step(message).hint(hint), &witnesses[*file], Some(found));
        Some(ColumnNote { file: witnesses[*file].name.to_owned(), warning, path: self.path })
    }
}

fn count(reader: &Reader, survey: &Survey, file: usize, tallies: &mut [Tally]) -> Result<()> {
    let paths: Vec<Path> = tallies.iter().map(|tally| tally.path.clone()).collect();
    survey.revisit_rows(&paths, &mut |event| {
        match event {
            Event::Row(row) => {
                let is_open =
                    |tally: &Tally| !tally.is_decided() && (tally.has_typed_values || row < SAMPLE_ROWS);
                if !tallies.iter().any(is_open) {
                    return ControlFlow::Break(());
                }
            }
            Event::Value(visit) if !tallies[visit.path].is_decided() => {
                tallies[visit.path].see(reader, &visit, file)
            }
            Event::Value(_) => {}
        }
        ControlFlow::Continue(())
    })
}
