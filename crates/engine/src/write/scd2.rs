//! Slowly changing dimensions, type 2: each change to a key's values closes one row and opens another.

use tablemill_duck::sql_type;
use tablemill_model::sql_text::{identifier, identifiers, literal};
use tablemill_model::{Column, Contents, Error, Result, Schema, Type, Write};

use super::Splice;
use super::keyed::Merge;

/// The column whose values date the versions; without one, the clock does.
fn dating_column<'a>(write: &Write, columns: &'a Schema) -> Option<&'a Column> {
    let column = columns.find(write.timestamp.as_ref().filter(|_| !write.by_clock)?)?;
    matches!(column.kind, Type::Date | Type::Timestamp { .. }).then_some(column)
}

/// The two columns that the strategy adds.
pub(super) fn validity(write: &Write, base: Option<&Contents>, batch: &Schema) -> Result<Vec<Column>> {
    let (from, to) = write.validity_columns();
    if let Some(column) = batch.find(from).or(batch.find(to)) {
        return Err(Error::step(format!(
            "the new rows have a column `{}`, which SCD2 adds itself",
            column.name
        ))
        .hint("rename it, or give SCD2 other names with `validity = [\"since\", \"until\"]`"));
    }
    let clock = Type::Timestamp { nanos: false, zone: (!write.by_clock).then(|| "UTC".to_owned()) };
    let kind = match base.map(|base| (base.schema.find(from), base.schema.find(to))) {
        None => dating_column(write, batch).map_or(clock, |column| column.kind.clone()),
        Some((Some(column), Some(_))) => column.kind.clone(),
        Some(_) => {
            return Err(Error::step(format!(
                "the table has no `{from}` and `{to}`, so it was not written as SCD2"
            ))
            .hint("start it afresh by naming it with `--full-refresh`"));
        }
    };
    Ok(vec![Column::new(from, kind.clone()), Column::new(to, kind)])
}

impl Merge<'_> {
    pub(super) fn scd2(mut self, time: jiff::Timestamp) -> Result<Splice> {
        let (write, own) = (self.write, &self.fitted.own);
        let (from, to) = write.validity_columns();
        let kind = sql_type::name(&self.fitted.table.schema.require(from)?.kind);
        let (from, to, key) = (identifier(from), identifier(to), identifiers(&write.key));
        let now = format!("{}::timestamptz::{kind}", literal(&format!("{time:.6}")));
        let start = dating_column(write, own).map_or(now.clone(), |column| {
            format!("coalesce(new.{}::{kind}, {now})", identifier(&column.name))
        });
        self.one_row_per_key()?;
        if self.fitted.table.parts.is_empty() {
            return self
                .insert(&format!("select new.*, {start} as {from}, null::{kind} as {to} from incoming new"));
        }

        self.find_matches()?;
        let same_key = self.same_key("old", "new");
        let is_timestamp =
            |column: &Column| write.timestamp.as_ref().is_some_and(|name| column.is_named(name));
        let compared: Vec<Column> =
            own.iter().filter(|column| write.by_clock || !is_timestamp(column)).cloned().collect();
        let stands = format!(
            "{same_key} and old.{to} is null and ({} or {})",
            self.same_values(&compared),
            self.not_later()
        );
        // A version never starts before the key's last one did, or before that one ended.
        let latest =
            format!("(select {key}, max(coalesce({to}, {from})) as {from} from matched group by all)");
        self.temporary(
            "opened",
            &format!(
                "select new.*, greatest({start}, old.{from}) as {from}, null::{kind} as {to}
                 from (select new.* from incoming new anti join matched old on {stands}) new left join {latest} old on {same_key}"
            ),
        )?;
        let mut endings = format!("select {key}, {from} as {to} from opened");
        if write.close_missing {
            let missing = format!(
                "select old.* from {} old anti join incoming new on {same_key} where old.{to} is null",
                self.table_rows()?
            );
            self.temporary("missing", &missing)?;
            self.session.execute("insert into matched from missing")?;
            endings.push_str(&format!(" union all select {key}, greatest({now}, {from}) from missing"));
        }
        self.temporary("endings", &endings)?;
        let closed = format!(
            "select old.* replace (new.{to} as {to}) from {} old join endings new on {same_key} where old.{to} is null",
            Self::without_part("matched")
        );
        self.replace(
            "endings",
            &format!("old.{to} is null"),
            &format!("({closed} union all by name from opened)"),
        )
    }
}
