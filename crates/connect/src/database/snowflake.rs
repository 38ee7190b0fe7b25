//! Snowflake. Parquet files go to a temporary stage, and `copy into` loads them.
//!
//! A table is replaced, mark and all, by one statement. An append and its mark are two, so a crash between
//! them leaves a row count that the mark does not have, and the retry replaces the table.

use std::path::{Path, PathBuf};

use arrow_schema::{DataType, SchemaRef};
use tablemill_duck::relation::scan;
use tablemill_model::external::Address;
use tablemill_model::sql_text::{identifier, literal};
use tablemill_model::text::joined;
use tablemill_model::{Error, Result, Schema, Type, digest};

use super::adbc::Adbc;
use super::{Quoting, comment, commented, spelled, subquery, whole};
use crate::connection::Identity;
use crate::delivery::{Found, Load};
use crate::rows::Receiver;
use crate::{Connection, Cursor, Piece, Services, System, Table, names};

const PREFIX: &str = "adbc.snowflake.sql.";
/// Our settings, and the driver's names for them. One that starts with a dot follows `PREFIX`.
const OPTIONS: [(&str, &str); 18] = [
    ("user", "username"),
    ("password", "password"),
    ("account", ".account"),
    ("database", ".db"),
    ("schema", ".schema"),
    ("warehouse", ".warehouse"),
    ("role", ".role"),
    ("host", ".uri.host"),
    ("port", ".uri.port"),
    ("protocol", ".uri.protocol"),
    ("private_key", ".client_option.jwt_private_key_pkcs8_value"),
    ("private_key_passphrase", ".client_option.jwt_private_key_pkcs8_password"),
    ("token", ".client_option.auth_token"),
    ("oauth_token", ".client_option.auth_token"),
    ("identity_provider", ".client_option.identity_provider"),
    ("login_timeout", ".client_option.login_timeout"),
    ("request_timeout", ".client_option.request_timeout"),
    ("max_timestamp_precision", ".client_option.max_timestamp_precision"),
];
const SIGN_INS: [(&str, &str); 4] = [
    ("private_key", "auth_jwt"),
    ("token", "auth_pat"),
    ("oauth_token", "auth_oauth"),
    ("password", "auth_snowflake"),
];

const QUOTING: Quoting = Quoting { name: identifier, text };

pub(crate) fn keys() -> Vec<&'static str> {
    OPTIONS.map(|(key, _)| key).to_vec()
}

fn text(text: &str) -> String {
    literal(&text.replace('\\', "\\\\"))
}

fn options(connection: &Connection) -> Result<Vec<(String, String)>> {
    let sign_in = match SIGN_INS.iter().find(|(key, _)| connection.has(key)) {
        Some((_, sign_in)) => sign_in,
        None if connection.identity == Identity::Machine => "auth_wif",
        None => return Err(connection.no_credentials("`user` with `private_key`, `token` or `password`")),
    };
    let defaults = [
        (".auth_type", sign_in),
        (".client_option.disable_telemetry", "true"),
        (".client_option.login_timeout", "30s"),
        (".client_option.max_timestamp_precision", "nanoseconds_error_on_overflow"),
    ];
    let mut options: indexmap::IndexMap<_, _> = defaults.map(|(name, value)| (name, value.to_owned())).into();
    for key in connection.keys() {
        options.insert(
            OPTIONS.iter().find(|(ours, _)| *ours == key).map_or(key, |(_, name)| name),
            connection.require(key)?,
        );
    }
    let named =
        |name: &str| name.strip_prefix('.').map_or_else(|| name.to_owned(), |name| format!("{PREFIX}{name}"));
    Ok(options.into_iter().map(|(name, value)| (named(name), value)).collect())
}

fn type_name(kind: &Type) -> String {
    match kind {
        Type::Boolean => "boolean",
        Type::Int { .. } => "number(38,0)",
        Type::Float32 | Type::Float64 => "double",
        Type::Decimal { precision, scale } => return format!("number({precision},{scale})"),
        Type::Binary => "binary",
        Type::Date => "date",
        Type::Time { .. } => "time(9)",
        Type::Timestamp { zone: None, .. } => "timestamp_ntz(9)",
        Type::Timestamp { .. } => "timestamp_tz(9)",
        Type::List(_) | Type::Struct(_) | Type::Map(..) => "variant",
        _ => "varchar",
    }
    .to_owned()
}

/// Plain names are in upper case, where a query without quotes looks for them.
fn definitions(schema: &Schema) -> String {
    let name = |name: &str| identifier(&names::folded(name, System::Snowflake));
    joined(schema.iter().map(|column| format!("{} {}", name(&column.name), type_name(&column.kind))), ", ")
}

pub(crate) struct Snowflake<'a> {
    database: Adbc,
    services: &'a dyn Services,
    /// The database, the schema and the table. Empty for a query.
    parts: Vec<String>,
    relation: String,
    columns: Option<SchemaRef>,
}

impl<'a> Snowflake<'a> {
    pub fn open(connection: &Connection, address: &Address, services: &'a dyn Services) -> Result<Self> {
        let (parts, relation) = match address {
            Address::Query(query) => (Vec::new(), subquery(query)),
            Address::Table(name) | Address::Path(name) => {
                let parts = names::qualified(name, connection)?;
                (parts.clone(), QUOTING.table(&parts))
            }
        };
        let database = Adbc::open("adbc_driver_snowflake", "snowflake", options(connection)?, services)?;
        Ok(Self { database, services, parts, relation, columns: None })
    }

    fn describe(&mut self) -> Result<SchemaRef> {
        Ok(self.columns.insert(self.database.describe(&self.relation)?).clone())
    }

    fn information(&mut self, column: &str, view: &str, condition: &str) -> Result<Vec<Vec<Option<String>>>> {
        let database = identifier(&self.parts[0]);
        self.database
            .texts(&format!("select {column} from {database}.information_schema.{view} where {condition}"))
    }

    /// `put` takes a pattern, and refuses some characters, so it is given links with plain names. They are new
    /// names, since `copy into` skips a file that it has loaded before. Gives the stage, which ends with the session.
    fn stage(&mut self, files: &[PathBuf]) -> Result<String> {
        let stage = format!("TABLEMILL_{}", names::unique().to_uppercase());
        let schema = QUOTING.table(&self.parts[..2]);
        if self
            .information("schema_name", "schemata", &format!("schema_name = {}", text(&self.parts[1])))?
            .is_empty()
        {
            self.database.execute(&format!("create schema if not exists {schema}"))?;
        }
        self.database.execute(&format!("use schema {schema}"))?;
        self.database.execute(&format!("create temporary stage {stage}"))?;
        let folder = tempfile::tempdir()?;
        for (number, file) in files.iter().enumerate() {
            fs_err::os::unix::fs::symlink(file, folder.path().join(format!("{stage}_{number}.parquet")))?;
        }
        let pattern = text(&format!("file://{}/*.parquet", folder.path().display()));
        self.database.execute(&format!("put {pattern} @{stage} auto_compress = false parallel = 8"))?;
        Ok(stage)
    }

    /// By default, Snowflake takes the text `\N` for null.
    fn copy_into(&mut self, stage: &str, table: &str, total: u64) -> Result<()> {
        self.database.execute(&format!(
            "copy into {table} from @{stage} match_by_column_name = case_insensitive file_format = \
             (type = parquet use_logical_type = true binary_as_text = false use_vectorized_scanner = true \
             null_if = ())"
        ))?;
        match self.database.count(table)? {
            count if count == total => Ok(()),
            count => Err(Error::system(format!(
                "the load left {count} rows in place of {total}, and was not kept"
            ))),
        }
    }

    /// Snowflake's integers are decimals of 38 digits. Those that fit become integers again.
    fn narrow(&self, columns: &SchemaRef, raw: &Path, path: &Path) -> Result<()> {
        let (mut session, rows) = (self.services.session()?, scan([raw], ""));
        let mut list = Vec::new();
        for field in columns.fields() {
            let name = identifier(field.name());
            let unfit =
                format!("from {rows} where try_cast({name} as bigint) is null and {name} is not null");
            let fits = matches!(field.data_type(), DataType::Decimal128(_, 0)) && session.count(&unfit)? == 0;
            list.push(if fits { format!("{name}::bigint as {name}") } else { name });
        }
        session.write_stored(&format!("select {} from {rows}", list.join(", ")), path)?;
        Ok(fs_err::remove_file(raw)?)
    }
}

impl Table for Snowflake<'_> {
    fn list(&mut self) -> Result<Vec<Piece>> {
        self.describe().map(|_| vec![whole()])
    }

    fn fetch(&mut self, pieces: &[(Piece, PathBuf)], cursor: Option<&Cursor>) -> Result<()> {
        let columns = self.columns.clone().map_or_else(|| self.describe(), Ok)?;
        let query =
            format!("select * from {}{}", self.relation, QUOTING.filter(spelled(cursor, &columns)?.as_ref()));
        pieces.iter().try_for_each(|(_, path)| {
            let raw = self.services.scratch(".parquet");
            self.database.save(&query, &raw)?;
            self.narrow(&columns, &raw, path)
        })
    }

    fn inspect(&mut self) -> Result<Found> {
        let named =
            format!("table_schema = {} and table_name = {}", text(&self.parts[1]), text(&self.parts[2]));
        match self.information("comment", "tables", &named)?.first() {
            Some(row) => commented(row[0].as_deref(), || self.database.count(&self.relation)),
            None => Ok(Found::Absent),
        }
    }

    fn write(&mut self, load: &Load) -> Result<()> {
        let rows = load.rows.files_for(Receiver::Snowflake, self.services)?;
        let (table, mark) = (self.relation.clone(), text(&comment(&load.mark)));
        let stage = self.stage(&rows.files)?;
        if load.append {
            // A load that outlives a killed writer is then never committed.
            self.database.execute("begin")?;
            self.copy_into(&stage, &table, load.total)?;
            self.database.execute("commit")?;
            return self.database.execute(&format!("comment on table {table} is {mark}"));
        }
        // Named after the table, so that a retry clears up after a crash.
        let incoming = format!("TABLEMILL_INCOMING_{}", digest::of_bytes(&table).to_uppercase());
        self.database.execute(&format!(
            "create or replace transient table {incoming} ({})",
            definitions(&rows.schema)
        ))?;
        let replace = format!(
            "create or replace table {table} copy grants comment = {mark} as select * from {incoming}"
        );
        let replaced =
            self.copy_into(&stage, &incoming, load.total).and_then(|()| self.database.execute(&replace));
        replaced.and(self.database.execute(&format!("drop table {incoming}")))
    }

    fn remove(&mut self) -> Result<()> {
        self.database.execute(&format!("drop table {}", self.relation))
    }
}
