//! What a table's columns hold. A large table is judged by a sample, so the work has a bound.

use std::ops::Range;

use serde::Serialize;
use tablemill_connect::mask;
use tablemill_duck::Session;
use tablemill_model::sql_text::identifier;
use tablemill_model::{Column, Result, Schema, TableName, Type};

use crate::describe::ColumnDetail;
use crate::{QueryLimits, Workspace};

const SAMPLE_ROWS: u64 = 200_000;
/// Rows that lie together are read together, so the sample is so many stretches, evenly spread.
/// There are several to each bin, or the histogram of a sorted column would have gaps.
const STRETCHES: u64 = 100;
const BINS: usize = 20;
const COMMONEST: usize = 8;
const SHOWN_CHARACTERS: usize = 200;

#[derive(Debug, Serialize)]
pub struct Profile {
    pub rows: u64,
    /// The rows that all figures are from. Fewer than `rows` means a sample.
    pub examined: u64,
    pub columns: Vec<ColumnProfile>,
}

#[derive(Debug, Serialize)]
pub struct ColumnProfile {
    #[serde(flatten)]
    column: ColumnDetail,
    nulls: u64,
    distinct: u64,
    /// This and the next two are of the finite values.
    min: Option<String>,
    max: Option<String>,
    mean: Option<f64>,
    /// NaN and infinities, which no bin holds.
    not_finite: u64,
    /// For numbers and times: bins of equal width, from the least value to the greatest.
    histogram: Vec<Bin>,
    /// For other types.
    commonest: Vec<Frequency>,
}

#[derive(Clone, Debug, Default, Serialize)]
struct Bin {
    /// The least and the greatest value in it, if it has any.
    min: Option<String>,
    max: Option<String>,
    count: u64,
}

#[derive(Debug, Serialize)]
struct Frequency {
    value: Option<String>,
    count: u64,
}

impl Workspace {
    /// Of these columns or, given none, of all.
    pub fn profile(
        self,
        table: &TableName,
        at: Option<&str>,
        names: &[String],
        limits: QueryLimits,
    ) -> Result<Profile> {
        self.limited(at, limits, |context, snapshot| {
            let version = context.table_rows(snapshot, table)?;
            let named =
                names.iter().map(|name| version.schema.require(name).cloned()).collect::<Result<Vec<_>>>()?;
            let columns = if named.is_empty() { version.schema.clone() } else { Schema::new(named)? };
            let (rows, mut session) = (version.rows(), context.session(context.limit())?);
            let sample = context.rows_within(&version, &columns, &stretches(rows))?;
            session.execute(&format!("create temp table sample as {sample}"))?;
            let columns =
                columns.iter().map(|column| profile(&mut session, column)).collect::<Result<_>>()?;
            Ok(Profile { rows, examined: rows.min(SAMPLE_ROWS), columns })
        })
    }
}

/// The first starts the table and the last ends it, so a sorted column shows its true range.
fn stretches(rows: u64) -> Vec<Range<u64>> {
    let (count, length) = if rows <= SAMPLE_ROWS { (1, rows) } else { (STRETCHES, SAMPLE_ROWS / STRETCHES) };
    let starts = (0..count).map(|at| (rows - length) * at / (STRETCHES - 1));
    starts.map(|start| start..start + length).collect()
}

/// Where a value `v` lies along an axis, and whether that is a whole number.
fn position(kind: &Type) -> Option<(&'static str, bool)> {
    match kind {
        Type::Int { .. } => Some(("v::hugeint", true)),
        Type::Date => Some(("(v - date '1970-01-01')::hugeint", true)),
        // Halved, so that the distance between any two is finite.
        Type::Float32 | Type::Float64 | Type::Decimal { .. } => Some(("v::double / 2", false)),
        Type::Timestamp { .. } | Type::Time { nanos: false } => Some(("epoch(v)", false)),
        _ => None,
    }
}

fn profile(session: &mut Session, column: &Column) -> Result<ColumnProfile> {
    let (kind, name) = (&column.kind, identifier(&column.name));
    let is_ordered = !kind.is_nested() && !matches!(kind, Type::Json | Type::Binary | Type::Null);
    let values = format!("(select {name}{} as v from sample)", if is_ordered { "" } else { "::varchar" });
    let is_finite = match kind {
        Type::Float32 | Type::Float64 | Type::Date | Type::Timestamp { .. } => "isfinite(v)",
        _ => "v is not null",
    };
    let mean = match kind.is_number() {
        true => format!(
            "sum(v::double / {SAMPLE_ROWS}) filter ({is_finite}) / count_if({is_finite}) * {SAMPLE_ROWS}"
        ),
        false => "null".to_owned(),
    };
    let figures = session.texts(&format!(
        "select columns(*)::varchar from (
             select count(*) - count(v), count(distinct v), min(v) filter ({is_finite}), max(v) filter ({is_finite}),
                 {mean}, count_if(v is not null and not {is_finite})
             from {values})"
    ))?;
    let figures = figures.concat();
    let (mut histogram, mut commonest) = (Vec::new(), Vec::new());
    if let Some((position, is_whole)) = position(kind) {
        let bin = match is_whole {
            true => format!("(x - low) // ((high - low) // {BINS} + 1)"),
            false => {
                format!("least(floor(if(high > low, (x - low) / (high - low), 0) * {BINS}), {BINS} - 1)")
            }
        };
        for row in session.texts(&format!(
            "with placed as (select v, {position} as x from {values} where {is_finite})
             select bin::varchar, min(v)::varchar, max(v)::varchar, count(*)::varchar
             from (select v, ({bin})::int as bin from placed, (select min(x) as low, max(x) as high from placed))
             group by bin order by bin"
        ))? {
            histogram.resize(count(&row[0]) as usize, Bin::default());
            histogram.push(Bin { min: row[1].clone(), max: row[2].clone(), count: count(&row[3]) });
        }
    } else {
        let rows = session.texts(&format!(
            "select v::varchar, count(*)::varchar from {values} where v is not null
             group by v order by count(*) desc, v limit {COMMONEST}"
        ))?;
        commonest.extend(rows.iter().map(|row| Frequency { value: shown(&row[0]), count: count(&row[1]) }));
    }
    Ok(ColumnProfile {
        column: ColumnDetail::of(column),
        nulls: count(&figures[0]),
        distinct: count(&figures[1]),
        min: shown(&figures[2]).filter(|_| is_ordered),
        max: shown(&figures[3]).filter(|_| is_ordered),
        mean: figures[4].as_ref().and_then(|mean| mean.parse().ok()),
        not_finite: count(&figures[5]),
        histogram,
        commonest,
    })
}

fn count(cell: &Option<String>) -> u64 {
    cell.as_ref().and_then(|count| count.parse().ok()).unwrap_or_default()
}

/// Secrets are masked before the cut, after which they could not be recognised.
fn shown(cell: &Option<String>) -> Option<String> {
    let text = mask::text(cell.as_ref()?);
    Some(match text.char_indices().nth(SHOWN_CHARACTERS) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_has_its_size_and_both_ends_and_no_row_twice() {
        for rows in [0, 1, SAMPLE_ROWS, SAMPLE_ROWS + 1, SAMPLE_ROWS + 9, 1_234_567, 100_000_000_000] {
            let ranges = stretches(rows);
            assert_eq!(
                ranges.iter().map(|range| range.end - range.start).sum::<u64>(),
                rows.min(SAMPLE_ROWS)
            );
            assert_eq!((ranges[0].start, ranges[ranges.len() - 1].end), (0, rows));
            assert!(ranges.windows(2).all(|pair| pair[0].end <= pair[1].start));
        }
    }
}
