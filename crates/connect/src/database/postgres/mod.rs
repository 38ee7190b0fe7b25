//! PostgreSQL. A delivery is one transaction, with the mark in the table's comment.
//!
//! A table is replaced in place, by `delete` and `copy`. So readers never wait or find it empty, and it
//! keeps its grants, indexes and views.

mod read;
mod write;

use std::path::PathBuf;

use arrow_schema::SchemaRef;
use percent_encoding::utf8_percent_encode;
use tablemill_model::external::Address;
use tablemill_model::sql_text::{identifier, literal};
use tablemill_model::{Error, Result};

use super::adbc::Adbc;
use super::{Quoting, commented, spelled, subquery, whole};
use crate::connection::Identity;
use crate::delivery::{Found, Load};
use crate::mask::URL_RESERVED;
use crate::{Connection, Cursor, Piece, Services, System, Table, names};

pub(crate) const KEYS: [&str; 12] = [
    "url",
    "host",
    "port",
    "database",
    "user",
    "password",
    "schema",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "connect_timeout",
];

const QUOTING: Quoting = Quoting { name: identifier, text: literal };
/// A writer whose machine has died would hold its lock for hours, until the server noticed.
const SESSION: &str = "set standard_conforming_strings = on; set timezone = 'UTC'; set client_min_messages = error; \
                       set tcp_keepalives_idle = 30; set tcp_keepalives_interval = 10; set lock_timeout = '5min'";
/// A longer name would be cut off without a word.
const MAX_NAME_BYTES: usize = 63;

pub(crate) struct Postgres<'a> {
    database: Adbc,
    services: &'a dyn Services,
    /// The schema, if one is known, and the table. Empty for a query.
    parts: Vec<String>,
    /// What follows `from`.
    relation: String,
    columns: Option<SchemaRef>,
    exists: bool,
}

/// A URL in which later parameters win over earlier ones.
fn url(connection: &Connection) -> Result<String> {
    let given = connection.get("url")?.unwrap_or_else(|| "postgresql://".to_owned());
    let (address, query) = given.split_once('?').unwrap_or((&given, ""));
    let mut parameters =
        vec!["connect_timeout=20&application_name=tablemill&client_encoding=UTF8".to_owned()];
    if connection.identity != Identity::Machine {
        parameters.push("passfile=/dev/null/none&gssencmode=disable".to_owned());
        let has_password = address.rsplit_once('@').is_some_and(|(user, _)| user.matches(':').count() > 1);
        parameters.extend((!has_password).then(|| "password=".to_owned()));
    }
    parameters.extend((!query.is_empty()).then(|| query.to_owned()));
    for key in connection.keys().filter(|key| !["url", "schema"].contains(key)) {
        let name = if key == "database" { "dbname" } else { key };
        parameters.push(format!("{name}={}", utf8_percent_encode(&connection.require(key)?, URL_RESERVED)));
    }
    Ok(format!("{address}?{}", parameters.join("&")))
}

fn check_length(name: &str) -> Result<()> {
    match name.len() {
        ..=MAX_NAME_BYTES => Ok(()),
        _ => Err(Error::step(format!("the name `{name}` is too long for PostgreSQL"))
            .hint(format!("shorten it to {MAX_NAME_BYTES} bytes"))),
    }
}

impl<'a> Postgres<'a> {
    pub fn open(connection: &Connection, address: &Address, services: &'a dyn Services) -> Result<Self> {
        let options = vec![("uri".to_owned(), url(connection)?)];
        let mut database = Adbc::open("adbc_driver_postgresql", "postgres", options, services)?;
        database.execute(SESSION)?;
        if let Some(schema) = connection.get("schema")? {
            database.execute(&format!(
                "set search_path = {}",
                identifier(&names::folded(&schema, System::Postgres))
            ))?;
        }
        let (parts, relation) = match address {
            Address::Query(query) => (Vec::new(), subquery(query)),
            Address::Table(name) | Address::Path(name) => {
                let parts = names::parse(name, System::Postgres)?;
                parts.iter().try_for_each(|part| check_length(part))?;
                (parts.clone(), QUOTING.table(&parts))
            }
        };
        Ok(Self { database, services, parts, relation, columns: None, exists: false })
    }

    fn describe(&mut self) -> Result<SchemaRef> {
        self.database.execute("begin read only")?;
        let columns = self.database.describe(&self.relation)?;
        self.database.execute("rollback")?;
        Ok(self.columns.insert(columns).clone())
    }
}

impl Table for Postgres<'_> {
    fn list(&mut self) -> Result<Vec<Piece>> {
        Ok(vec![Piece { types: read::types(self.describe()?.fields()), ..whole() }])
    }

    fn fetch(&mut self, pieces: &[(Piece, PathBuf)], cursor: Option<&Cursor>) -> Result<()> {
        let columns = self.columns.clone().map_or_else(|| self.describe(), Ok)?;
        let from = format!("{}{}", self.relation, QUOTING.filter(spelled(cursor, &columns)?.as_ref()));
        self.database.execute("begin read only")?;
        for (_, path) in pieces {
            read::save(&mut self.database, columns.fields(), &from, path, self.services)?;
        }
        self.database.execute("rollback")
    }

    /// Begins the transaction. Its lock waits out a writer that was killed as it committed.
    fn inspect(&mut self) -> Result<Found> {
        if let [table] = &self.parts[..] {
            let schema = self.database.texts("select current_schema()::text")?.concat().pop().flatten();
            let unknown = || {
                Error::project("the connection's default schema does not exist").hint("write `schema.table`")
            };
            self.parts = vec![schema.ok_or_else(unknown)?, table.clone()];
            self.relation = QUOTING.table(&self.parts);
        }
        let name = literal(&self.relation);
        self.database.execute("begin isolation level read committed")?;
        self.database
            .texts(&format!("select pg_advisory_xact_lock(hashtext('tablemill'), hashtext({name}))::text"))?;
        let comments = self.database.texts(&format!(
            "select obj_description(c.oid, 'pg_class') from pg_class c join pg_namespace n on n.oid = relnamespace \
             where nspname = {} and relname = {}",
            literal(&self.parts[0]),
            literal(&self.parts[1]),
        ))?;
        self.exists = !comments.is_empty();
        match comments.first() {
            Some(row) => commented(row[0].as_deref(), || self.database.count(&self.relation)),
            None => Ok(Found::Absent),
        }
    }

    fn write(&mut self, load: &Load) -> Result<()> {
        self.load(load)?;
        self.database.execute("commit")
    }

    fn remove(&mut self) -> Result<()> {
        self.database.execute(&format!("drop table {}", self.relation))
    }
}
