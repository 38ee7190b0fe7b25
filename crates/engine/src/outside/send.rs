//! Sends one version to one target, or looks at what the target holds.

use tablemill_connect::{Delivered, Found, Mark, Ownership, Rows, Shipment, Storage};
use tablemill_model::external::{Address, Locator};
use tablemill_model::{Error, Result, Shape, Version};

use super::Outside;
use crate::context::Context;

pub(super) struct Sent {
    pub action: Delivered,
    pub rows: Option<u64>,
    pub bytes: Option<u64>,
}

pub(super) fn send(context: &Context, version: &str, locator: &Locator, overwrite: bool) -> Result<Sent> {
    let stored = Stored::new(context, version, locator)?;
    let version = &stored.version;
    // One file goes as it is, whatever its name, so its target must allow replacing what is there.
    if let (Shape::Files, [file], Address::Path(path), true) =
        (version.shape, &version.blobs[..], &locator.address, overwrite)
    {
        let local = context.store.open_blobs(&version.blobs)?.remove(0);
        let action = with_storage(context, locator, |storage| storage.deliver(&local, path, &stored))?;
        return Ok(Sent { action, rows: None, bytes: Some(file.bytes) });
    }
    if version.shape != Shape::Table {
        return Err(
            Error::step("it holds files or an object, and only rows are delivered").hint("return a table")
        );
    }
    Outside { context, limit: context.limit() }.with_table(locator, |table| {
        let (action, rows) = tablemill_connect::deliver(table, &stored, overwrite)?;
        Ok(Sent { action, rows: Some(rows), bytes: table.bytes_written() })
    })
}

/// What a delivery of a version of this shape would find.
pub(super) fn inspect(context: &Context, locator: &Locator, shape: Shape) -> Result<Found> {
    match (shape, &locator.address) {
        (Shape::Files, Address::Path(path)) => {
            with_storage(context, locator, |storage| storage.inspect(path))
        }
        _ => Outside { context, limit: context.limit() }.with_table(locator, |table| table.inspect()),
    }
}

fn with_storage<T>(
    context: &Context,
    locator: &Locator,
    work: impl FnOnce(&Storage) -> Result<T>,
) -> Result<T> {
    let connection = context.workspace.config.connections.get(&locator.connection)?;
    let outcome = Storage::open(connection, context.limit()).and_then(|storage| work(&storage));
    outcome.map_err(|error| connection.explain(error))
}

pub(super) struct Stored<'a> {
    context: &'a Context<'a>,
    pub version: Version,
    locator: &'a Locator,
    owner: String,
}

impl<'a> Stored<'a> {
    pub fn new(context: &'a Context<'a>, version: &str, locator: &'a Locator) -> Result<Self> {
        Ok(Self { context, version: context.store.version(version)?, locator, owner: context.store.owner()? })
    }
}

impl Shipment for Stored<'_> {
    fn version(&self) -> &str {
        &self.version.id
    }

    fn total(&self) -> u64 {
        self.version.rows()
    }

    fn owner(&self) -> &str {
        &self.owner
    }

    fn ownership(&self, mark: &Mark) -> Result<Ownership> {
        let store = self.context.store;
        Ok(if store.wrote_mark(mark.owner, mark.version)? {
            Ownership::Own
        } else if store.has_claimed(self.locator, mark.text)? {
            Ownership::Claimed
        } else {
            Ownership::Other
        })
    }

    fn shared_with(&self, earlier: &str) -> Result<Option<u64>> {
        self.context.rows_kept(earlier, &self.version.id)
    }

    fn rows(&self, skipped: u64) -> Result<Rows> {
        let rest = self.context.portion(&self.version, skipped..self.total(), self.context.limit())?;
        Ok(Rows { files: self.context.store.open_parts(&rest.parts)?, schema: rest.schema })
    }
}
