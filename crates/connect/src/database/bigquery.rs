//! BigQuery, through Google's client. One load job writes one Parquet file, and the mark is a label.
//!
//! While a job may run, the mark names no version, so a retry waits for the job and then replaces the table.

use std::io::BufWriter;
use std::path::PathBuf;

use serde_json::{Value, json};
use tablemill_model::external::Address;
use tablemill_model::{Column, Result, Type};

use super::{Quoting, subquery, whole};
use crate::connection::Identity;
use crate::delivery::{Found, Load};
use crate::python::Client;
use crate::rows::Receiver;
use crate::{Connection, Cursor, Piece, Services, Table, files, names};

pub(crate) const KEYS: [&str; 7] =
    ["project", "dataset", "location", "service_account_key", "token", "endpoint", "storage_endpoint"];

const QUOTING: Quoting = Quoting { name: |name| quoted(name, '`'), text: |text| quoted(text, '\'') };

fn quoted(text: &str, quote: char) -> String {
    let escaped = text.chars().map(|letter| match letter {
        '\n' => "\\n".to_owned(),
        '\r' => "\\r".to_owned(),
        _ if letter == quote || letter == '\\' => format!("\\{letter}"),
        _ => letter.to_string(),
    });
    format!("{quote}{}{quote}", escaped.collect::<String>())
}

/// A column, as the API describes one.
fn field(column: &Column) -> Value {
    let mut field = match &column.kind {
        Type::List(item) => field(&column.retyped((**item).clone())),
        Type::Struct(fields) => {
            json!({ "type": "RECORD", "fields": fields.iter().map(field).collect::<Vec<_>>() })
        }
        Type::Decimal { precision, scale } => {
            let kind = if *scale <= 9 && precision - scale <= 29 { "NUMERIC" } else { "BIGNUMERIC" };
            json!({ "type": kind, "precision": precision.to_string(), "scale": scale.to_string() })
        }
        kind => json!({ "type": match kind {
            Type::Boolean => "BOOLEAN",
            Type::Int { .. } => "INTEGER",
            Type::Float64 => "FLOAT",
            Type::Binary => "BYTES",
            Type::Date => "DATE",
            Type::Time { .. } => "TIME",
            Type::Timestamp { zone: None, .. } => "DATETIME",
            Type::Timestamp { .. } => "TIMESTAMP",
            _ => "STRING",
        }}),
    };
    field["name"] = column.name.as_str().into();
    field["mode"] = if matches!(column.kind, Type::List(_)) { "REPEATED" } else { "NULLABLE" }.into();
    field
}

pub(crate) struct BigQuery<'a> {
    client: Client<'a>,
    relation: String,
}

impl<'a> BigQuery<'a> {
    pub fn open(connection: &Connection, address: &Address, services: &'a dyn Services) -> Result<Self> {
        if connection.identity == Identity::Given
            && !connection.has("service_account_key")
            && !connection.has("token")
        {
            return Err(connection.no_credentials("`service_account_key` or `token`"));
        }
        let mut place = json!({ "identity": connection.identity });
        for key in KEYS {
            place[key] = connection.get(key)?.into();
        }
        let relation = match address {
            Address::Query(query) => subquery(query),
            Address::Table(name) | Address::Path(name) => {
                let parts = names::qualified(name, connection)?;
                // The client writes them into the paths of its requests.
                names::check_for_paths(&parts)?;
                place["table"] = parts.clone().into();
                QUOTING.table(&parts)
            }
        };
        Ok(Self { client: Client { services, module: "bigquery", place }, relation })
    }
}

impl Table for BigQuery<'_> {
    fn list(&mut self) -> Result<Vec<Piece>> {
        self.client
            .call::<()>("probe", json!({ "query": format!("select * from {} limit 0", self.relation) }))?;
        Ok(vec![whole()])
    }

    fn fetch(&mut self, pieces: &[(Piece, PathBuf)], cursor: Option<&Cursor>) -> Result<()> {
        let query = format!("select * from {}{}", self.relation, QUOTING.filter(cursor));
        let fetch = |path| {
            self.client.call("fetch", json!({ "query": query, "whole": cursor.is_none(), "path": path }))
        };
        pieces.iter().try_for_each(|(_, path)| fetch(path))
    }

    fn inspect(&mut self) -> Result<Found> {
        self.client.inspect()
    }

    fn write(&mut self, load: &Load) -> Result<()> {
        let path = self.client.services.scratch(".parquet");
        let mut file = BufWriter::with_capacity(1 << 20, fs_err::File::create(&path)?);
        files::write_parquet(&load.rows, Receiver::BigQuery, &mut file, self.client.services)?;
        std::io::Write::flush(&mut file)?;
        let fields: Vec<_> = load.rows.schema_for(Receiver::BigQuery).iter().map(field).collect();
        let unsure = crate::mark::unsure(&load.mark);
        let arguments = json!({ "path": path, "fields": fields, "append": load.append, "mark": load.mark, "unsure": unsure });
        self.client.call::<()>("write", arguments)?;
        Ok(fs_err::remove_file(path)?)
    }

    fn remove(&mut self) -> Result<()> {
        self.client.call("remove", json!({}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_stays_a_value() {
        let cursor = Cursor { column: "a`b".into(), value: "x\\' or\ntrue".into(), is_number: true };
        assert_eq!(QUOTING.filter(Some(&cursor)), r" where `a\`b` >= 'x\\\' or\ntrue' or `a\`b` is null");
    }
}
