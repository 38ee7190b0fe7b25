//! Dates and times at the ends of their range, on their way to a worker and back.
//!
//! SQL's `infinity` is stored as the largest number of its type. A library that has no such value would
//! take it for a day in the year 294247, and compute with that. Files' statistics tell which columns need a
//! look, so an ordinary table costs no reading of rows.

use std::collections::BTreeSet;
use std::path::Path;

use tablemill_duck::convert::{Refusal, each_leaf};
use tablemill_duck::footer::{Counts, TimeRange, time_ranges};
use tablemill_model::sql_text::identifier;
use tablemill_model::{Contents, Error, Form, Limit, Result, Schema, Type};

use crate::context::Context;

/// Every receiver holds the dates within this many days of 1970, which are some 250,000 years.
const ORDINARY_DAYS: i64 = 91_000_000;
const SECONDS_A_DAY: i64 = 86_400;
const NANOSECONDS: i64 = 1_000_000_000;
/// The calendar of Polars ends this many years from the year 0.
const POLARS_YEARS: i32 = 262_142;

/// Whether a receiver gets the stored numbers as they are, and so can pass on an infinite time.
pub(crate) fn carries_infinity(form: Form) -> bool {
    matches!(form, Form::Arrow | Form::ArrowStream)
}

pub(crate) fn has_times(schema: &Schema) -> bool {
    let is_time = |leaf: &Type| matches!(leaf, Type::Date | Type::Timestamp { .. } | Type::Time { .. });
    schema.iter().any(|column| column.kind.contains(&is_time))
}

/// Fails on a date or time in an input that the receiver does not have.
pub(super) fn check_input(context: &Context, contents: &Contents, form: Form, limit: &Limit) -> Result<()> {
    if carries_infinity(form) || !has_times(&contents.schema) {
        return Ok(());
    }
    let mut doubtful = BTreeSet::new();
    for file in context.store.open_parts(&contents.parts)? {
        for range in time_ranges(&file)? {
            if !is_ordinary(&range) {
                doubtful.insert(range.column.to_lowercase());
            }
        }
    }
    for column in contents.schema.iter().filter(|column| doubtful.contains(&column.name.to_lowercase())) {
        let refusal = Refusal {
            column: &column.name,
            which: format!("{} cannot hold", form.receiver()),
            hint: "replace it in a SQL step before this one, for example with `if(isfinite(x), x, null)`; \
                   or take the input as Arrow",
        };
        let name = identifier(&column.name);
        let guarded = each_leaf(&name, &column.kind, |value, kind| {
            Some(refusal.guard(value, value, &is_held(value, kind, form)?, value))
        });
        if guarded != name {
            let rows = context.scan(&contents.parts)?;
            context.session(limit)?.text(&format!("select max(hash({guarded}))::varchar from {rows}"))?;
        }
    }
    Ok(())
}

fn is_ordinary(range: &TimeRange) -> bool {
    let Some([least, most]) = range.bounds else { return false };
    let end = match range.counts {
        Counts::Days => ORDINARY_DAYS,
        Counts::Instants(per_second) => (ORDINARY_DAYS * SECONDS_A_DAY).saturating_mul(per_second),
        Counts::TimesOfDay(per_second) => SECONDS_A_DAY * per_second,
    };
    -end < least && most < end
}

/// A condition under which the receiver has this value; `None` if it has all of this type.
fn is_held(value: &str, kind: &Type, form: Form) -> Option<String> {
    let is_polars = matches!(form, Form::Polars | Form::PolarsLazy);
    match kind {
        Type::Date | Type::Timestamp { nanos: false, .. } if is_polars => {
            Some(format!("isfinite({value}) and abs(year({value})) <= {POLARS_YEARS}"))
        }
        Type::Date | Type::Timestamp { .. } => Some(format!("isfinite({value})")),
        Type::Time { .. } if is_polars || form == Form::Pandas => Some(format!("hour({value}) < 24")),
        _ => None,
    }
}

/// Fails on a timestamp in a worker's file that SQL would read as another, or not at all.
pub(crate) fn check_output(file: &Path, may_be_infinite: bool) -> Result<()> {
    for TimeRange { column, counts, bounds } in time_ranges(file)? {
        let (Counts::Instants(per_second), Some(bounds)) = (counts, bounds) else { continue };
        for count in bounds {
            if per_second == NANOSECONDS && count.unsigned_abs() >= i64::MAX as u64 && !may_be_infinite {
                let time = jiff::Timestamp::from_nanosecond(count.into()).map_err(Error::internal)?;
                let message = format!(
                    "column `{column}` holds {}, which SQL would take for infinity",
                    time.strftime("%F %T%.f")
                );
                return Err(Error::step(message).hint(
                    "use null or a nearer time in place of `pd.Timestamp.max` and `.min`, such as 2262-01-01",
                ));
            }
            if per_second == 1000 && count.checked_mul(1000).is_none() {
                let message =
                    format!("column `{column}` holds a time {count} ms from 1970, which is out of range");
                return Err(Error::step(message)
                    .hint("check its unit; a timestamp must be within 290,000 years of 1970"));
            }
        }
    }
    Ok(())
}
