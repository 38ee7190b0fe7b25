//! Rows into PostgreSQL, inside the transaction that `inspect` began.

use std::sync::mpsc::sync_channel;

use arrow_array::RecordBatchIterator;
use tablemill_duck::convert::decode;
use tablemill_duck::relation::select_list;
use tablemill_model::sql_text::{identifier, literal};
use tablemill_model::text::joined;
use tablemill_model::{Error, Result, Schema, Type};

use super::{Postgres, check_length};
use crate::database::comment;
use crate::delivery::Load;
use crate::rows::Receiver;

/// As `format_type` spells it.
fn type_name(kind: &Type) -> String {
    match kind {
        Type::Boolean => "boolean",
        Type::Int { bits: 16, .. } => "smallint",
        Type::Int { bits: 32, .. } => "integer",
        Type::Int { .. } => "bigint",
        Type::Float32 => "real",
        Type::Float64 => "double precision",
        Type::Decimal { precision, scale } => return format!("numeric({precision},{scale})"),
        Type::Binary => "bytea",
        Type::Uuid => "uuid",
        // `jsonb` would reorder keys and respell numbers.
        Type::Json => "json",
        Type::Date => "date",
        Type::Time { .. } => "time without time zone",
        Type::Timestamp { zone: None, .. } => "timestamp without time zone",
        Type::Timestamp { .. } => "timestamp with time zone",
        Type::Interval => "interval",
        Type::List(item) => return format!("{}[]", type_name(item)),
        _ => "text",
    }
    .to_owned()
}

impl Postgres<'_> {
    pub(super) fn load(&mut self, load: &Load) -> Result<()> {
        let schema = load.rows.schema_for(Receiver::Postgres);
        schema.names().try_for_each(check_length)?;
        match self.exists {
            false => self.create(&schema)?,
            true if load.append => {}
            true => self.empty(&schema)?,
        }
        let list = select_list(&schema, |name, column| match column.kind {
            Type::Uuid => format!("unhex(replace({name}, '-', ''))"),
            Type::Interval => decode(name, &column.kind, &column.name),
            _ => name.to_owned(),
        });
        self.copy(&format!("select {list} from ({})", load.rows.query_for(Receiver::Postgres)))?;
        self.database.execute(&format!(
            "comment on table {} is {}",
            self.relation,
            literal(&comment(&load.mark))
        ))
    }

    fn create(&mut self, schema: &Schema) -> Result<()> {
        // Deliveries to other tables may want the same new schema. `if not exists` alone needs the right to create one.
        let find =
            format!("select nspname::text from pg_namespace where nspname = {}", literal(&self.parts[0]));
        if self.database.texts(&find)?.is_empty() {
            self.database.texts("select pg_advisory_xact_lock(hashtext('tablemill schema'))::text")?;
            self.database.execute(&format!("create schema if not exists {}", identifier(&self.parts[0])))?;
        }
        let columns =
            schema.iter().map(|column| format!("{} {}", identifier(&column.name), type_name(&column.kind)));
        self.database.execute(&format!("create table {} ({})", self.relation, joined(columns, ", ")))
    }

    /// Removes the rows, and gives the table the columns of `schema`.
    fn empty(&mut self, schema: &Schema) -> Result<()> {
        let present = self.database.texts(&format!(
            "select attname::text, format_type(atttypid, atttypmod) from pg_attribute \
             where attrelid = {}::regclass and attnum > 0 and not attisdropped",
            literal(&self.relation)
        ))?;
        let pair = |row: Vec<Option<String>>| Some((row[0].clone()?, row[1].clone()?));
        let present: Vec<_> = present.into_iter().filter_map(pair).collect();
        let wanted: Vec<_> =
            schema.iter().map(|column| (column.name.clone(), type_name(&column.kind))).collect();
        let dropped = present
            .iter()
            .filter(|column| !wanted.contains(column))
            .map(|(name, _)| format!("drop {}", identifier(name)));
        let added = wanted
            .iter()
            .filter(|column| !present.contains(column))
            .map(|(name, kind)| format!("add {} {kind}", identifier(name)));
        self.database.execute(&format!("delete from {}", self.relation))?;
        match joined(dropped.chain(added), ", ") {
            changes if changes.is_empty() => Ok(()),
            changes => self.database.execute(&format!("alter table {} {changes}", self.relation)),
        }
    }

    /// Streams a query's rows from DuckDB into the table.
    fn copy(&mut self, query: &str) -> Result<()> {
        let (mut session, (sender, receiver)) = (self.services.session()?, sync_channel(8));
        std::thread::scope(|scope| {
            let reading = scope.spawn(move || {
                session
                    .each_batch(query, |batch| sender.send(batch.clone()).map_err(|_| Error::interrupted()))
            });
            let mut batches = receiver.into_iter().peekable();
            let written = batches.peek().map(|first| first.schema()).map(|schema| {
                let batches = Box::new(RecordBatchIterator::new(batches.map(Ok), schema));
                self.database.ingest(&self.parts[0], &self.parts[1], batches)
            });
            let read = reading.join().map_err(|_| Error::internal("reading rows for PostgreSQL failed"))?;
            written.transpose()?;
            Ok(read?)
        })
    }
}
