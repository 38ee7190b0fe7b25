//! What is known about a column's values. Evidence only accumulates, so a type only widens.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tablemill_duck::convert::{Refusal, convert, encode};
use tablemill_duck::sql_type;
use tablemill_model::sql_text::{identifier, literal};
use tablemill_model::text::joined;
use tablemill_model::widen::widen;
use tablemill_model::{Column, Error, ReadOptions, Result, Type};

use crate::scalars::{Doubt, Scalars};

/// An object with more distinct keys than this is a dictionary, and stays JSON.
pub(crate) const MAX_FIELDS: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// Only nulls so far.
    #[default]
    Nothing,
    Scalars(Scalars),
    List(Box<Evidence>),
    Struct(Columns),
    /// JSON values of more than one shape.
    Mixed,
    /// The file states the type.
    Typed(Type),
}

/// Evidence by name, in order of first appearance. Names match in any letter case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Columns(IndexMap<String, Evidence>);

impl Columns {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Evidence)> + Clone {
        self.0.iter().map(|(name, evidence)| (name.as_str(), evidence))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.0.get_index_of(name).or_else(|| self.0.keys().position(|known| known.eq_ignore_ascii_case(name)))
    }

    /// The name as it is spelled here, and its evidence.
    pub fn find(&self, name: &str) -> Option<(&str, &Evidence)> {
        self.0.get_index(self.position(name)?).map(|(name, evidence)| (name.as_str(), evidence))
    }

    pub fn entry(&mut self, name: &str) -> &mut Evidence {
        self.spelled_entry(name).1
    }

    fn spelled_entry(&mut self, name: &str) -> (bool, &mut Evidence) {
        let position =
            self.position(name).unwrap_or_else(|| self.0.insert_full(name.to_owned(), Evidence::Nothing).0);
        (self.0.get_index(position).is_some_and(|(known, _)| known == name), &mut self.0[position])
    }

    /// The evidence at `position`, if that is of `name`.
    #[inline]
    pub(crate) fn at(&mut self, position: usize, name: &str) -> Option<&mut Evidence> {
        self.0.get_index_mut(position).filter(|(known, _)| *known == name).map(|(_, evidence)| evidence)
    }

    /// Like [`Columns::spelled_entry`], and quicker if `name` is at the position that is `expected`.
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

    /// Keeps each column's spelling from an earlier version, and its type at least as wide.
    pub fn carry_over(&mut self, earlier: &Columns) {
        let carried = |(name, evidence): (&str, &Evidence)| match earlier.find(name) {
            Some((name, earlier)) => {
                (name.to_owned(), earlier.merge(evidence).unwrap_or_else(|| evidence.clone()))
            }
            None => (name.to_owned(), evidence.clone()),
        };
        self.0 = self.iter().map(carried).collect();
    }

    /// Whether values that were read by `earlier` stay the same, where their column's type does.
    pub fn reads_like(&self, earlier: &Columns) -> bool {
        earlier.iter().all(|(name, earlier)| {
            self.find(name).is_none_or(|(_, now)| now.own_scalars().reads_like(&earlier.own_scalars()))
        })
    }

    /// Drops what is known of plain values, so that they stay as they are written.
    pub(crate) fn take_as_text(&mut self) {
        for evidence in self
            .0
            .values_mut()
            .filter(|evidence| matches!(evidence, Evidence::Nothing | Evidence::Scalars(_)))
        {
            *evidence = Evidence::Scalars(Scalars::default());
        }
    }

    /// Makes text of all but booleans and plainly written numbers.
    pub(crate) fn keep_only_plain(&mut self) {
        self.0.values_mut().for_each(|evidence| evidence.make_text(&|scalars| !scalars.is_plain()));
    }

    pub(crate) fn close(&mut self, is_chosen: &dyn Fn(&str) -> bool) {
        for (_, evidence) in self.0.iter_mut().filter(|(name, _)| is_chosen(name)) {
            evidence.make_text(&|scalars| scalars.kind() == Type::Text);
        }
    }

    /// Whether the names that the two share, at any depth, are in the same letter case.
    pub(crate) fn is_spelled_like(&self, other: &Columns) -> bool {
        fn alike(a: &Evidence, b: &Evidence) -> bool {
            match (a, b) {
                (Evidence::List(a), Evidence::List(b)) => alike(a, b),
                (Evidence::Struct(a), Evidence::Struct(b)) => a.is_spelled_like(b),
                _ => true,
            }
        }
        other.iter().all(|(name, b)| self.find(name).is_none_or(|(known, a)| known == name && alike(a, b)))
    }
}

impl Evidence {
    /// The scalars so far, or `None` if there has been a list or an object.
    #[inline]
    pub(crate) fn scalars(&mut self) -> Option<&mut Scalars> {
        match self {
            Evidence::Nothing => *self = Evidence::Scalars(Scalars::open()),
            Evidence::Scalars(_) => {}
            _ => *self = Evidence::Mixed,
        }
        if let Evidence::Scalars(scalars) = self { Some(scalars) } else { None }
    }

    pub(crate) fn see_text(&mut self, text: &str, options: &ReadOptions) {
        self.scalars().into_iter().for_each(|scalars| scalars.see(text, options));
    }

    fn merge(&self, other: &Evidence) -> Option<Evidence> {
        use Evidence::*;
        Some(match (self, other) {
            (Nothing, known) | (known, Nothing) => known.clone(),
            (Typed(a), Typed(b)) => Typed(widen(a, b)?),
            (Typed(_), _) | (_, Typed(_)) => return None,
            (Scalars(a), Scalars(b)) => Scalars(a.merge(b)),
            (List(a), List(b)) => List(Box::new(a.merge(b)?)),
            (Struct(a), Struct(b)) => {
                let mut fields = a.clone();
                fields.merge(b).ok()?;
                if fields.len() > MAX_FIELDS.max(a.len()) { Mixed } else { Struct(fields) }
            }
            _ => Mixed,
        })
    }

    /// Drops all that is known of the chosen scalars, at any depth.
    fn make_text(&mut self, is_chosen: &dyn Fn(&Scalars) -> bool) {
        match self {
            Evidence::Scalars(scalars) if is_chosen(scalars) => *scalars = Scalars::default(),
            Evidence::List(item) => item.make_text(is_chosen),
            Evidence::Struct(fields) => fields.0.values_mut().for_each(|field| field.make_text(is_chosen)),
            _ => {}
        }
    }

    pub fn kind(&self) -> Type {
        match self {
            Evidence::Nothing => Type::Null,
            Evidence::Scalars(scalars) => scalars.kind(),
            Evidence::List(item) => Type::List(Box::new(item.kind())),
            Evidence::Struct(fields) if !fields.is_empty() => {
                Type::Struct(fields.iter().map(|(name, field)| Column::new(name, field.kind())).collect())
            }
            Evidence::Struct(_) | Evidence::Mixed => Type::Json,
            Evidence::Typed(kind) => kind.clone(),
        }
    }

    pub(crate) fn doubt(&self, column: &str) -> Option<Doubt> {
        if let Evidence::Scalars(scalars) = self { scalars.doubt(column) } else { None }
    }

    fn own_scalars(&self) -> Scalars {
        if let Evidence::Scalars(scalars) = self { *scalars } else { Scalars::default() }
    }

    /// The type in which DuckDB's JSON reader is asked for a file's values. `own` spells that file's keys.
    pub(crate) fn raw_type(&self, own: &Evidence) -> Type {
        match (self, own) {
            (Evidence::List(item), Evidence::List(own)) => Type::List(Box::new(item.raw_type(own))),
            (Evidence::Struct(fields), Evidence::Struct(own)) if !fields.is_empty() => {
                let raw = |(name, field): (&str, &Evidence)| match own.find(name) {
                    Some((spelled, own)) => Column::new(spelled, field.raw_type(own)),
                    None => Column::new(name, Type::Text),
                };
                Type::Struct(fields.iter().map(raw).collect())
            }
            _ => match self.kind() {
                kind if kind.is_number() || kind == Type::Json => kind,
                _ => Type::Text,
            },
        }
    }

    /// SQL that takes `value`, of the raw type, to the stored form of `kind`.
    pub(crate) fn read_as(
        &self,
        value: &str,
        own: &Evidence,
        kind: &Type,
        options: &ReadOptions,
        refusal: &Refusal,
    ) -> String {
        let inferred = self.kind();
        match self {
            _ if *kind == inferred => self.read(value, own, options, 0),
            Evidence::Scalars(_) if *kind == Type::Text => format!("{value}::varchar"),
            Evidence::Scalars(scalars)
                if inferred == Type::Text || matches!(kind, Type::Float32 | Type::Float64) =>
            {
                let text = scalars.respelled(value, &own.own_scalars(), kind, options);
                let cast = format!("try_cast({text} as {})", sql_type::name(kind));
                // A cast from text rounds, and drops the time of a date, without a word.
                let exact = match kind {
                    Type::Int { .. } | Type::Decimal { .. } => {
                        format!("{cast}::varchar::double = try_cast({text} as double)")
                    }
                    Type::Date => format!("{cast} = try_cast({text} as timestamp)"),
                    _ => format!("{cast} is not null"),
                };
                encode(&refusal.guard(value, value, &exact, &cast), kind)
            }
            _ => convert(&self.read(value, own, options, 0), &inferred, kind, refusal),
        }
    }

    fn read(&self, value: &str, own: &Evidence, options: &ReadOptions, depth: usize) -> String {
        let stored = sql_type::name(&self.kind().stored());
        match (self, own) {
            (_, Evidence::Nothing) => format!("null::{stored}"),
            (Evidence::Scalars(scalars), _) => {
                format!(
                    "cast({} as {stored})",
                    scalars.respelled(value, &own.own_scalars(), &self.kind(), options)
                )
            }
            (Evidence::List(item), Evidence::List(own)) => {
                let name = format!("__value{depth}");
                format!(
                    "list_transform({value}, lambda {name}: {})",
                    item.read(&name, own, options, depth + 1)
                )
            }
            (Evidence::Struct(fields), Evidence::Struct(own)) if !fields.is_empty() => {
                let read = |(name, field): (&str, &Evidence)| {
                    let own = own.find(name).map_or(&Evidence::Nothing, |(_, own)| own);
                    let inner = format!("struct_extract({value}, {})", literal(name));
                    format!("{} := {}", identifier(name), field.read(&inner, own, options, depth + 1))
                };
                format!(
                    "(case when {value} is not null then struct_pack({}) end)",
                    joined(fields.iter().map(read), ", ")
                )
            }
            _ => format!("{value}::varchar"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A source's state holds both, and its types carry over only while they can be read and matched.
    #[test]
    fn the_state_of_the_first_release_still_counts() {
        let numbers = r#"{"whole_digits":1,"scale":3,"fractional":true,"grouped":false,"beyond_int64":false,
            "beyond_float":false,"beyond_decimal":false}"#;
        let columns = format!(
            r#"{{"n":{{"scalars":{{"boolean":false,"time":false,"point":{numbers},"comma":null,"day_first":null,
            "month_first":null,"formatted":null,"blanks":false}}}}}}"#
        );
        let columns: Columns = serde_json::from_str(&columns).unwrap();
        assert_eq!(columns.find("n").unwrap().1.kind(), Type::Float64);
        assert_eq!(
            serde_json::to_string(&ReadOptions::default()).unwrap(),
            concat!(
                r#"{"format":null,"delimiter":null,"header":null,"skip":null,"encoding":null,"decimal":null,"#,
                r#""date_format":null,"timestamp_format":null,"nulls":[],"types":{}}"#
            )
        );
    }
}
