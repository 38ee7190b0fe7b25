//! Slowly changing dimensions, type 2: each change to a key's values closes one row and opens another.
//!
//! This finds the keys that the batch has news of, has [`timeline`] work out their versions, and writes those
//! that differ from the stored ones.

use tablemill_duck::relation::{distinguishing, select_list};
use tablemill_duck::sql_type;
use tablemill_model::sql_text::{identifier, identifiers, literal};
use tablemill_model::text::joined;
use tablemill_model::{Column, Contents, Error, Result, Schema, Type, Version, Write};

use super::keyed::{Merge, PART};
use super::sightings::{self, Sightings};
use super::{Splice, timeline};

/// Columns that are added to the table's own while its rows are worked on.
const KEY_ID: &str = "__tablemill_key";
const IS_NEW: &str = "__tablemill_new";
const ROW: &str = "__tablemill_row";

/// The column whose values date the versions; without one, the clock does.
fn dating_column<'a>(write: &Write, columns: &'a Schema) -> Option<&'a Column> {
    let column = columns.find(write.timestamp.as_ref().filter(|_| !write.by_clock)?)?;
    matches!(column.kind, Type::Date | Type::Timestamp { .. }).then_some(column)
}

pub(super) fn refuse_validity_columns(write: &Write, batch: &Schema) -> Result<()> {
    let (from, to) = write.validity_columns();
    let Some(column) = batch.find(from).or(batch.find(to)) else { return Ok(()) };
    Err(Error::step(format!("the new rows have a column `{}`, which SCD2 adds itself", column.name))
        .hint("rename it, or give SCD2 other names with `validity = [\"since\", \"until\"]`"))
}

/// The two columns that the strategy adds to `own`. They widen with the column that dates the versions.
pub(super) fn validity(write: &Write, base: Option<&Contents>, own: &Schema) -> Result<Vec<Column>> {
    refuse_validity_columns(write, own)?;
    let (from, to) = write.validity_columns();
    let stored = match base.map(|base| (base.schema.find(from), base.schema.find(to))) {
        None => None,
        Some((Some(column), Some(_))) => Some(&column.kind),
        Some(_) if base.is_some_and(|base| base.rows() == 0) => None,
        Some(_) => {
            return Err(Error::step(format!(
                "the table has no `{from}` and `{to}`, so it was not written as SCD2"
            ))
            .hint(
                "give the step another name, or start the table afresh by naming it with `--full-refresh`",
            ));
        }
    };
    let kind = match (stored, dating_column(write, own).map(|column| &column.kind)) {
        (None | Some(Type::Date), Some(dating)) => dating.clone(),
        (Some(Type::Timestamp { zone, .. }), Some(Type::Timestamp { nanos: true, .. })) => {
            Type::Timestamp { nanos: true, zone: zone.clone() }
        }
        (Some(stored), _) => stored.clone(),
        (None, None) => Type::Timestamp { nanos: false, zone: (!write.by_clock).then(|| "UTC".to_owned()) },
    };
    Ok(vec![Column::new(from, kind.clone()), Column::new(to, kind)])
}

/// Pieces of SQL that the statements of one write share.
struct Terms {
    key: String,
    from: String,
    to: String,
    /// The type of `from` and `to`.
    kind: String,
    /// The start of the run, in that type.
    now: String,
    /// The column that orders a key's rows, unless they are ordered by the runs that brought them.
    stamp: Option<Column>,
    is_dated: bool,
}

impl Terms {
    /// The timestamp of the row `row`, and that as a validity. Each is null if there is no such thing.
    fn stamp_of(&self, row: &str) -> (String, String) {
        let stamp = match &self.stamp {
            Some(column) => format!("{row}.{}", identifier(&column.name)),
            None => "null::integer".to_owned(),
        };
        let dated = format!("{}::{}", if self.is_dated { &stamp } else { "null" }, self.kind);
        (stamp, dated)
    }
}

impl Merge<'_> {
    /// `seen` has the table's sightings before, and afterwards those that it has then.
    pub(super) fn scd2(mut self, time: jiff::Timestamp, seen: &mut Option<Version>) -> Result<Splice> {
        let terms = self.terms(time)?;
        let Terms { from, to, kind, now, .. } = &terms;
        let mut sightings = None;
        let mut repeats = false;
        if let Some(stamp) = &terms.stamp {
            let (context, own) = (self.context, &self.fitted.own);
            sightings = Some(Sightings::open(context, &mut self.session, self.write, own, seen.take())?);
            repeats = self.one_row_per_key_and_time(&terms.key, &stamp.name)?;
        } else {
            self.one_row_per_key()?;
        }

        if !self.fitted.table.parts.is_empty() {
            self.find_matches()?;
        } else if repeats {
            let columns = format!("*, null::{kind} as {from}, null::{kind} as {to}, '' as {PART}");
            self.temporary("matched", &format!("select {columns} from incoming limit 0"))?;
        } else {
            if let Some(sightings) = sightings {
                *seen = Some(sightings.add(&mut self.session, "incoming limit 0")?);
            }
            let start = format!("coalesce({}, {now})", terms.stamp_of("new").1);
            return self
                .insert(&format!("select new.*, {start} as {from}, null::{kind} as {to} from incoming new"));
        }

        self.define_events(&terms)?;
        self.temporary("timeline", &timeline::versions(now))?;
        if let Some(sightings) = sightings {
            let unrecorded = "not opens and stamp is not null and (kind = 'stored' or not is_known)";
            let rows = self.rows_of_events(&terms, unrecorded);
            *seen = Some(sightings.add(&mut self.session, &rows)?);
        }
        self.write_versions(&terms)
    }

    fn terms(&self, time: jiff::Timestamp) -> Result<Terms> {
        let (write, own) = (self.write, &self.fitted.own);
        let (from, to) = write.validity_columns();
        let kind = sql_type::name(&self.fitted.table.schema.require(from)?.kind);
        let stamp = match &write.timestamp {
            Some(name) if sightings::are_kept(write) => Some(own.require(name)?.clone()),
            _ => None,
        };
        Ok(Terms {
            key: identifiers(&write.key),
            from: identifier(from),
            to: identifier(to),
            now: format!("{}::timestamptz::{kind}", literal(&format!("{time:.6}"))),
            kind,
            stamp,
            is_dated: dating_column(write, own).is_some(),
        })
    }

    /// Defines `incoming` as the batch without copies, or fails if a key's rows have no clear order.
    /// Tells whether any key repeats.
    fn one_row_per_key_and_time(&mut self, key: &str, timestamp: &str) -> Result<bool> {
        if !self.has_repeated_keys("batch")? {
            self.session.define_view("incoming", "from batch")?;
            return Ok(false);
        }
        let stamp = identifier(timestamp);
        self.temporary("incoming", &self.without_copies("batch"))?;
        self.refuse_repeats("incoming", &format!("{key}, {stamp}"))?;
        let mixed = format!(
            "select {key} from incoming group by {key} having count({stamp}) between 1 and count(*) - 1
             order by {key} limit 1"
        );
        if let Some(row) = self.session.sample(&mixed)?.rows.first() {
            let key = self.shown_key(row);
            return Err(Error::step(format!("the key {key} has new rows with and without a `{timestamp}`"))
                .hint("give each row a time in the step, for example with `coalesce`"));
        }
        Ok(true)
    }

    /// Defines `news`, the stored and incoming rows of the keys that may change, and their `events`.
    fn define_events(&mut self, terms: &Terms) -> Result<()> {
        let Terms { key, from, to, .. } = terms;
        let (own, same_key) = (&self.fitted.own, self.same_key("old", "new"));
        let outdated = if self.write.only_if_later { self.is_outdated() } else { "false".to_owned() };
        let stands = format!("{same_key} and old.{to} is null and ({} or {outdated})", self.same_values(own));
        self.temporary(
            "changing",
            &format!(
                "select *, row_number() over () as {KEY_ID}
                 from (select distinct {key} from incoming new anti join matched old on {stands})"
            ),
        )?;
        self.temporary(
            "news",
            &format!(
                "select old.*, new.{KEY_ID}, row_number() over () as {ROW}
                 from (select *, false as {IS_NEW} from matched
                       union all by name select *, true as {IS_NEW} from incoming) old
                 join changing new on {same_key}"
            ),
        )?;
        let is_compared = |column: &&Column| terms.stamp.as_ref() != Some(*column);
        let compared: Vec<Column> = own.iter().filter(is_compared).cloned().collect();
        let values = joined([KEY_ID.to_owned()].into_iter().chain(distinguishing(&compared, "old.")), ", ");
        let (stamp, dated) = terms.stamp_of("old");
        let mut events = format!(
            "select if({IS_NEW}, 'new', 'stored'), {ROW}, {KEY_ID}, min({ROW}) over (partition by {values}),
                 {stamp}, {dated}, {from}, {to}
             from news old"
        );
        if terms.stamp.is_some() {
            // Sightings before the batch's first row cannot bear on it.
            events += &format!(
                " union all select 'sighting', null, new.{KEY_ID}, null, {stamp}, {dated}, null, null
                  from sightings old join changing new on {same_key}
                  where {stamp} >= (select min({stamp}) from incoming old)"
            );
        }
        self.temporary("events", &format!("from ({events}) as listed({})", timeline::EVENT_COLUMNS))
    }

    /// A table expression for the events that pass `filter`, as rows of the table.
    fn rows_of_events(&self, terms: &Terms, filter: &str) -> String {
        let own = select_list(&self.fitted.own, |name, column| {
            if terms.stamp.as_ref() == Some(column) {
                "event.stamp".to_owned()
            } else {
                format!("news.{name}")
            }
        });
        format!(
            "(select {own}, event.valid_from as {}, event.valid_to as {}
              from (from timeline where {filter}) event join news on news.{ROW} = event.source)",
            terms.from, terms.to
        )
    }

    /// Replaces each key's stored versions from the first that changes on, and adds the new ones.
    fn write_versions(&mut self, terms: &Terms) -> Result<Splice> {
        let Terms { key, from, to, now, .. } = terms;
        let start = |column: &str| format!("coalesce({column}, '-infinity')");
        self.temporary(
            "cuts",
            &format!(
                "select key_id, min({}) as cut from timeline
                 where kind = 'stored' and (not opens or valid_to is distinct from until) group by key_id",
                start("since")
            ),
        )?;
        let is_cut =
            format!("{} >= (select cut from cuts where cuts.key_id = timeline.key_id)", start("since"));
        let mut rows = format!(
            "from {}",
            self.rows_of_events(terms, &format!("opens and (kind != 'stored' or {is_cut})"))
        );
        let mut endings = format!(
            "select changing.* exclude ({KEY_ID}), cuts.cut as {from} from changing join cuts on cuts.key_id = {KEY_ID}"
        );
        if self.write.close_missing && !self.fitted.table.parts.is_empty() {
            let missing = format!(
                "select old.* from {} old anti join incoming new on {} where old.{to} is null",
                self.table_rows()?,
                self.same_key("old", "new")
            );
            self.temporary("missing", &missing)?;
            self.session.execute("insert into matched from missing")?;
            endings += &format!(" union all select {key}, null from missing");
            rows += &format!(
                " union all by name select * exclude ({PART}) replace (greatest({now}, {from}) as {to}) from missing"
            );
        }
        self.temporary("endings", &endings)?;
        // A missing key has no cut, and only its current version is replaced.
        let removable =
            format!("coalesce({} >= new.{from}, old.{to} is null)", start(&format!("old.{from}")));
        self.replace("endings", &removable, &format!("({rows})"))
    }
}
