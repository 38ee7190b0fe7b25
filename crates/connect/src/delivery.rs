//! Brings a target up to a version, whatever it holds now.

use tablemill_model::{Error, Result};

pub(crate) use crate::mark::Found;
use crate::mark::{self, Mark};
use crate::{Rows, Table};

/// Whose a mark is. The later ones weigh more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ownership {
    Own,
    /// Another store's, which this one has been told to take over.
    Claimed,
    Other,
}

/// One write.
pub struct Load {
    pub(crate) rows: Rows,
    /// Whether the rows follow those of the target, and have its columns. If not, they replace it.
    pub(crate) append: bool,
    pub(crate) mark: String,
    /// How many rows the target has afterwards.
    pub(crate) total: u64,
}

/// A version of a table.
pub trait Shipment {
    fn version(&self) -> &str;

    fn total(&self) -> u64;

    /// The id of the store that sends it.
    fn owner(&self) -> &str;

    fn ownership(&self, mark: &Mark) -> Result<Ownership>;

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

/// Whose the table is. If another store wrote any of it, it is that store's.
pub fn ownership(found: &Found, shipment: &dyn Shipment) -> Result<Ownership> {
    let mut ownership = Ownership::Own;
    for mark in found.marks() {
        ownership = ownership.max(shipment.ownership(&mark)?);
    }
    Ok(ownership)
}

/// What must be done to a target that holds `found`, unless rows can be appended; an error if it may not be.
pub(crate) fn decide(found: &Found, shipment: &dyn Shipment, overwrite: bool) -> Result<Delivered> {
    let ownership = ownership(found, shipment)?;
    // A claimed table is written again in any case, to get this store's mark.
    if found.version() == Some(shipment.version()) && ownership != Ownership::Claimed {
        return Ok(Delivered::Present);
    }
    if ownership == Ownership::Other {
        return Err(Error::system("another store delivered what it holds")
            .hint("deliver to another name; or, if this store is to take over from that one, run `tablemill store claim`"));
    }
    if found.has_foreign() && !overwrite {
        return Err(Error::system("it exists, and Tablemill did not create it")
            .hint("deliver to another name, or add `overwrite = true` to the target to replace it"));
    }
    Ok(if *found == Found::Absent { Delivered::Created } else { Delivered::Replaced })
}

pub(crate) fn mark_of(shipment: &dyn Shipment) -> String {
    mark::written(shipment.version(), shipment.total(), shipment.owner())
}

/// Gives what was done, and the number of rows sent. `overwrite` lets it replace a table that has no mark.
pub fn deliver(table: &mut dyn Table, shipment: &dyn Shipment, overwrite: bool) -> Result<(Delivered, u64)> {
    let found = table.inspect()?;
    let decided = decide(&found, shipment, overwrite)?;
    if decided == Delivered::Present {
        return Ok((decided, 0));
    }
    let shared = match found.version() {
        Some(version) if table.can_append() && ownership(&found, shipment)? == Ownership::Own => {
            shipment.shared_with(version)?
        }
        _ => None,
    };
    let (total, skipped) = (shipment.total(), shared.unwrap_or_default());
    table.write(&Load {
        rows: shipment.rows(skipped)?,
        append: shared.is_some(),
        mark: mark_of(shipment),
        total,
    })?;
    Ok((if shared.is_some() { Delivered::Appended } else { decided }, total - skipped))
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

        fn owner(&self) -> &str {
            "a1"
        }

        fn ownership(&self, _: &Mark) -> Result<Ownership> {
            Ok(Ownership::Own)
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
                .map_or(Found::Absent, |mark| Found::Marked { mark, rows: Some(self.0.len() as u64) }))
        }

        fn write(&mut self, load: &Load) -> Result<()> {
            if !load.append {
                (self.0, self.1) = (Vec::new(), Some(mark::unsure(&load.mark)));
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
