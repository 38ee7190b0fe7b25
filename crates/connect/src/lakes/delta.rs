//! Delta tables in a folder or an object store, through `deltalake`. The mark is part of the commit.

use serde_json::json;
use tablemill_model::Result;

use super::Lake;
use crate::python::Client;
use crate::rows::Receiver;
use crate::storage::{self, Options};
use crate::{Connection, Services};

pub(crate) fn at_path<'a>(
    connection: &Connection,
    path: &str,
    services: &'a dyn Services,
) -> Result<Lake<'a>> {
    let (url, options) = storage::locate(connection, path.trim_end_matches('/'))?;
    Ok(at_url(&url, &options, services))
}

pub(super) fn at_url<'a>(url: &str, options: &Options, services: &'a dyn Services) -> Lake<'a> {
    Lake::new(
        Client { services, module: "delta", place: json!({ "url": url, "options": options }) },
        Receiver::Delta,
    )
}
