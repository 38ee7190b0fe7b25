//! Connections, secrets, and tables in lakes and warehouses.
//!
//! Every kind of external table is a [`Table`]. To read one, [`Table::list`] names its pieces and
//! [`Table::fetch`] copies those that are new to local files. To write one, [`deliver`] asks what the
//! target holds, and sends the rows that it lacks.
//!
//! Each write leaves a mark at the target that names the version it holds and the store that sent it. A delivery
//! decides from that mark alone, so repeating one, after a crash at any point, loses no row and doubles none.

mod check;
mod connection;
mod database;
mod delivery;
mod failure;
mod fetch;
mod files;
mod lakes;
mod mark;
pub mod mask;
mod names;
mod network;
mod python;
mod rows;
mod secrets;
mod site;
mod storage;
mod table;

use std::path::PathBuf;

use serde_json::Value;
use tablemill_duck::Session;
use tablemill_model::{Limit, Result};

pub use check::{Access, Finding, check};
pub use connection::{Connection, Connections, System, Use, is_reference, refuse_written_secrets};
pub use delivery::{Delivered, Ownership, Shipment, deliver, ownership};
pub use failure::Cause;
pub use fetch::{Fetch, fetch};
pub use mark::{Found, Mark};
pub use rows::Rows;
pub use secrets::Secrets;
pub use site::Site;
pub use storage::{Object, Storage};
pub use table::{Cursor, Piece, Table, open};

/// What connectors need from the engine.
pub trait Services: Sync {
    fn limit(&self) -> &Limit;

    /// An unused path with the given ending, in a folder that the caller cleans up.
    fn scratch(&self, ending: &str) -> PathBuf;

    fn session(&self) -> Result<Session>;

    /// Calls `function(**arguments)` of a Python module, and gives its result.
    fn call(&self, module: &str, function: &str, arguments: Value) -> Result<Value>;

    /// Where installed Python packages are.
    fn search_path(&self) -> &[PathBuf];
}
