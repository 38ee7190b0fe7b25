//! Rows out of PostgreSQL, with every value as it is there.
//!
//! The driver gives decimals as text, flattens arrays of several dimensions, and gives the bytes of a type
//! that it does not know. So each column is asked for in a type that it reads exactly, and typed afterwards.

use std::path::Path;

use arrow_schema::{Field, Fields};
use indexmap::IndexMap;
use tablemill_duck::Session;
use tablemill_duck::relation::scan;
use tablemill_model::sql_text::{identifier, literal};
use tablemill_model::text::joined;
use tablemill_model::{Error, Result};

use crate::Services;
use crate::database::adbc::Adbc;

const EXACT: [&str; 11] =
    ["bool", "int2", "int4", "int8", "float4", "float8", "text", "varchar", "bpchar", "bytea", "time"];
const MOMENTS: [&str; 3] = ["date", "timestamp", "timestamptz"];
/// An added column, which names the first value in its row that cannot be read.
const REFUSED: &str = "\"tablemill refused\"";
const MAX_DIGITS: u32 = 38;

fn type_name(field: &Field) -> &str {
    field.metadata().get("POSTGRESQL:type").map_or("", String::as_str)
}

/// The types that a Parquet file cannot say.
pub(super) fn types(fields: &Fields) -> IndexMap<String, String> {
    let typed = fields.iter().filter_map(|field| match type_name(field) {
        "json" | "jsonb" => Some((field.name().clone(), "json".to_owned())),
        name @ ("uuid" | "interval") => Some((field.name().clone(), name.to_owned())),
        _ => None,
    });
    typed.collect()
}

/// What to select for a column, and when its value must be refused.
fn selected(field: &Field) -> (String, Option<String>) {
    let name = identifier(field.name());
    match type_name(field) {
        kind if EXACT.contains(&kind) => (name, None),
        kind if MOMENTS.contains(&kind) => {
            (format!("case when isfinite({name}) then {name} end"), Some(format!("not isfinite({name})")))
        }
        "numeric" => (format!("{name}::text"), Some(format!("{name}::text !~ '[0-9]'"))),
        "interval" => {
            let part = |unit: &str| format!("extract({unit} from {name})::int8");
            let months = format!("{} * 12 + {}", part("year"), part("month"));
            let micros =
                format!("({} * 60 + {}) * 60000000 + {}", part("hour"), part("minute"), part("microseconds"));
            (format!("array[{months}, {}, {micros}]", part("day")), None)
        }
        kind if let Some(item) = kind.strip_prefix('_') => {
            let cast = if EXACT.contains(&item) { "" } else { "::text[]" };
            (format!("{name}{cast}"), Some(format!("array_ndims({name}) > 1")))
        }
        _ => (format!("{name}::text"), None),
    }
}

pub(super) fn save(
    database: &mut Adbc,
    fields: &Fields,
    from: &str,
    path: &Path,
    services: &dyn Services,
) -> Result<()> {
    let (mut list, mut refusals) = (Vec::new(), String::new());
    for field in fields {
        let (name, (value, refused)) = (identifier(field.name()), selected(field));
        list.push(format!("{value} as {name}"));
        let message = literal(&format!("column `{}` holds ", field.name()));
        refusals.extend(refused.map(|refused| format!("when {refused} then {message} || {name}::text ")));
    }
    let list = list.join(", ");
    if refusals.is_empty() && fields.iter().all(|field| type_name(field) != "interval") {
        return database.save(&format!("select {list} from {from}"), path);
    }
    let raw = services.scratch(".parquet");
    database.save(
        &format!("select {list}, case {refusals} when false then '' end as {REFUSED} from {from}"),
        &raw,
    )?;
    let (mut session, rows) = (services.session()?, scan([&raw], ""));
    match session.text(&format!("select {REFUSED} from {rows} where {REFUSED} is not null limit 1"))? {
        refused if refused.is_empty() => {}
        refused => return Err(unstorable(&refused)),
    }
    let typed = fields
        .iter()
        .map(|field| Ok(format!("{} as {}", typed(field, &mut session, &rows)?, identifier(field.name()))));
    let typed = joined(typed.collect::<Result<Vec<_>>>()?, ", ");
    session.write_stored(&format!("select {typed} from {rows}"), path)?;
    Ok(fs_err::remove_file(raw)?)
}

fn unstorable(what: &str) -> Error {
    Error::step(format!("{what}, which cannot be stored"))
        .hint("give the source a `query` that casts the column, for example to `text`")
}

/// From a column as it was fetched to its stored type.
fn typed(field: &Field, session: &mut Session, rows: &str) -> Result<String> {
    let name = identifier(field.name());
    Ok(match type_name(field) {
        "interval" => format!(
            "case when {name}[1] is not null then \
             struct_pack(months := {name}[1]::integer, days := {name}[2]::integer, micros := {name}[3]) end"
        ),
        "numeric" => {
            let (precision, scale) =
                declared_digits(field).map_or_else(|| needed_digits(field, session, rows), Ok)?;
            format!("{name}::decimal({precision}, {scale})")
        }
        _ => name,
    })
}

/// The precision and scale of `numeric(p, s)`, if a decimal can have them.
fn declared_digits(field: &Field) -> Option<(u32, u32)> {
    let packed = field.metadata().get("POSTGRESQL:typmod")?.parse::<u32>().ok()?.checked_sub(4)?;
    Some((packed >> 16, packed & 0xffff))
        .filter(|(precision, scale)| *precision <= MAX_DIGITS && scale <= precision)
}

/// Enough digits for the values, and to spare, so that the type seldom changes.
fn needed_digits(field: &Field, session: &mut Session, rows: &str) -> Result<(u32, u32)> {
    let name = identifier(field.name());
    let mut most = |part: u8| -> Result<(u32, String)> {
        let length = format!("len(split_part(ltrim({name}, '-0'), '.', {part}))");
        let longest = format!("select max({length})::varchar, arg_max({name}, {length}) from {rows}");
        let mut cells = session.texts(&longest)?.concat().into_iter().flatten();
        Ok((
            cells.next().and_then(|digits| digits.parse().ok()).unwrap_or(0),
            cells.next().unwrap_or_default(),
        ))
    };
    let ((whole, largest), (scale, finest)) = (most(1)?, most(2)?);
    if whole + scale > MAX_DIGITS {
        let value = if whole > scale { largest } else { finest };
        return Err(unstorable(&format!(
            "column `{}` needs more than {MAX_DIGITS} digits for {value}",
            field.name()
        )));
    }
    Ok(((whole.max(18) + scale).min(MAX_DIGITS), scale))
}
