//! Brings a target up to a version, whatever it holds now.

use tablemill_model::{Error, Result};

use crate::{Rows, Table};

/// What a target holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    Absent,
    /// A table that Tablemill did not create.
    Foreign,
    /// With its mark, and its number of rows where the system can tell.
    Ours {
        mark: String,
        rows: Option<u64>,
    },
}

/// The mark of a table that is ours, and holds no known version.
pub(crate) const UNSURE: &str = "writing";

impl Found {
    pub(crate) fn unsure() -> Self {
        Found::Ours { mark: UNSURE.to_owned(), rows: None }
    }

    /// The version that the target holds. Where a mark is not written in one step with the rows, or
    /// someone else has added or removed some, the count gives that away.
    fn version(&self) -> Option<&str> {
        let Found::Ours { mark, rows } = self else { return None };
        let (version, marked) = mark.split_once('-')?;
        rows.is_none_or(|rows| marked.parse() == Ok(rows)).then_some(version)
    }
}

/// One write.
pub struct Load {
    pub(crate) rows: Rows,
    /// Whether the rows follow those of the target, and have its columns. If not, they replace it.
    pub(crate) append: bool,
    /// Has only digits, lower-case letters and a hyphen, so that every system can keep it.
    pub(crate) mark: String,
    /// How many rows the target has afterwards.
    pub(crate) total: u64,
}

/// A version of a table.
pub trait Shipment {
    fn version(&self) -> &str;

    fn total(&self) -> u64;

    /// The number of rows of an `earlier` version, if they are the first of this one, in the same columns.
    fn shared_with(&self, earlier: &str) -> Result<Option<u64>>;

    /// Its rows, but for the first `skipped`.
    fn rows(&self, skipped: u64) -> Result<Rows>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivered {
    Created,
    Appended,
    Replaced,
    /// An earlier attempt got through.
    Present,
}

/// Gives what was done, and the number of rows sent. `overwrite` lets it replace a foreign table.
pub fn deliver(table: &mut dyn Table, shipment: &dyn Shipment, overwrite: bool) -> Result<(Delivered, u64)> {
    let found = table.inspect()?;
    let shared = match found.version() {
        Some(version) if version == shipment.version() => return Ok((Delivered::Present, 0)),
        Some(version) if table.can_append() => shipment.shared_with(version)?,
        _ => None,
    };
    let delivered = match (found, shared) {
        (Found::Foreign, _) if !overwrite => {
            return Err(Error::system("it exists, and Tablemill did not create it")
                .hint("deliver to another name, or add `overwrite = true` to the target to replace it"));
        }
        (Found::Absent, _) => Delivered::Created,
        (_, Some(_)) => Delivered::Appended,
        (_, None) => Delivered::Replaced,
    };
    let (total, skipped) = (shipment.total(), shared.unwrap_or_default());
    let mark = format!("{}-{total}", shipment.version());
    table.write(&Load { rows: shipment.rows(skipped)?, append: shared.is_some(), mark, total })?;
    Ok((delivered, total - skipped))
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;
    use crate::{Cursor, Piece};

    /// Rows are paths here. A version is named after its place in the history.
    struct Numbered<'a>(String, &'a [Vec<PathBuf>]);

    impl Numbered<'_> {
        fn of(&self, version: &str) -> &[PathBuf] {
            &self.1[version.parse::<usize>().unwrap()]
        }
    }

    impl Shipment for Numbered<'_> {
        fn version(&self) -> &str {
            &self.0
        }

        fn total(&self) -> u64 {
            self.of(&self.0).len() as u64
        }

        fn shared_with(&self, earlier: &str) -> Result<Option<u64>> {
            Ok(self.of(&self.0).starts_with(self.of(earlier)).then(|| self.of(earlier).len() as u64))
        }

        fn rows(&self, skipped: u64) -> Result<Rows> {
            Ok(Rows { files: self.of(&self.0)[skipped as usize..].to_vec(), ..Rows::default() })
        }
    }

    /// Adds rows and marks them in two steps, as a warehouse does, and may crash after either.
    struct Fragile(Vec<PathBuf>, Option<String>, fastrand::Rng);

    impl Fragile {
        fn survive(&mut self) -> Result<()> {
            if self.2.u8(..3) == 0 { Err(Error::interrupted()) } else { Ok(()) }
        }
    }

    impl Table for Fragile {
        fn list(&mut self) -> Result<Vec<Piece>> {
            unreachable!()
        }

        fn fetch(&mut self, _: &[(Piece, PathBuf)], _: Option<&Cursor>) -> Result<()> {
            unreachable!()
        }

        fn inspect(&mut self) -> Result<Found> {
            Ok(self
                .1
                .clone()
                .map_or(Found::Absent, |mark| Found::Ours { mark, rows: Some(self.0.len() as u64) }))
        }

        fn write(&mut self, load: &Load) -> Result<()> {
            if !load.append {
                (self.0, self.1) = (Vec::new(), Some(UNSURE.to_owned()));
            }
            self.0.extend(load.rows.files.clone());
            self.survive()?;
            self.1 = Some(load.mark.clone());
            self.survive()
        }

        fn remove(&mut self) -> Result<()> {
            unreachable!()
        }
    }

    #[test]
    fn crashes_and_dropped_deliveries_lose_no_row_and_double_none() {
        let mut random = fastrand::Rng::with_seed(6);
        let (mut history, mut target) = (vec![Vec::new()], Fragile(Vec::new(), None, random.fork()));
        let mut appends = 0;
        for version in 1..2000 {
            let kept = if random.u8(..4) == 0 { Vec::new() } else { history[version - 1].clone() };
            history.push(
                kept.into_iter()
                    .chain((0..random.u8(..3)).map(|row| format!("{version}.{row}").into()))
                    .collect(),
            );
            let shipment = Numbered(version.to_string(), &history);
            if let Some((done, _)) =
                (0..random.u8(..4)).find_map(|_| deliver(&mut target, &shipment, false).ok())
            {
                assert_eq!(target.0, history[version]);
                appends += usize::from(done == Delivered::Appended);
            }
        }
        assert!(appends > 100);
    }
}
