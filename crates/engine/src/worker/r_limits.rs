//! What an R `data.frame` can hold depends on the values, and not only on their types.

use tablemill_duck::Session;
use tablemill_duck::convert::{Refusal, each_leaf};
use tablemill_model::handover::whole_numbers_in_r;
use tablemill_model::sql_text::identifier;
use tablemill_model::text::joined;
use tablemill_model::{Column, Error, Result, Schema, Type};

/// Up to this many microseconds from 1970, a float of seconds tells them all apart.
const EXACT_MICROSECONDS: u64 = (1 << 32) * 1_000_000;
const WAY_OUT: &str =
    "take the input with `as = \"arrow\"`, or change the column in a SQL step before this one";

/// Gives each integer column its most ordinary type, and fails on a value that R would change.
/// `rows` is a table expression in the stored types of `columns`.
pub(super) fn fit(session: &mut Session, columns: &Schema, rows: &str) -> Result<Schema> {
    let as_number = |column: &Column| match column.kind {
        Type::INT64 | Type::Duration(_) => Some("({})"),
        Type::Timestamp { .. } => Some("epoch_us({})"),
        _ => None,
    };
    let bounds = columns.iter().flat_map(|column| {
        let bound = move |end: &str| {
            as_number(column)
                .map(|shape| shape.replace("{}", &format!("{end}({})", identifier(&column.name))))
        };
        [bound("min"), bound("max")].map(|bound| format!("{}::varchar", bound.as_deref().unwrap_or("null")))
    });
    let bounds =
        session.texts(&format!("select count(*)::varchar, {} from {rows}", joined(bounds, ", ")))?.concat();
    let mut fitted = Vec::new();
    for (column, bounds) in columns.iter().zip(bounds[1..].chunks(2)) {
        let [least, most] = [0, 1]
            .map(|end| bounds[end].as_deref().and_then(|text| text.parse::<i64>().ok()).unwrap_or_default());
        let is_far = least.unsigned_abs().max(most.unsigned_abs()) > EXACT_MICROSECONDS;
        if column.kind.is_nested() || least == i64::MIN || (is_far && column.kind != Type::INT64) {
            verify(session, column, rows)?;
        }
        fitted.push(if column.kind == Type::INT64 {
            column.retyped(whole_numbers_in_r(least..=most))
        } else {
            column.clone()
        });
    }
    Schema::new(fitted)
}

fn verify(session: &mut Session, column: &Column, rows: &str) -> Result<()> {
    let name = identifier(&column.name);
    let refusal = Refusal {
        column: &column.name,
        which: "an R data.frame cannot hold exactly".to_owned(),
        hint: WAY_OUT,
    };
    let survives_as_seconds = |micros: String| {
        let seconds = format!("({micros}::double / 1e6)");
        format!(
            "floor({seconds})::hugeint * 1000000 + round(({seconds} - floor({seconds})) * 1e6)::hugeint = {micros}"
        )
    };
    let guarded = each_leaf(&name, &column.kind, |value, kind| {
        let exact = match *kind {
            // The lowest is `NA` to R.
            Type::INT64 => format!("{value} >= -{}", i64::MAX),
            Type::Timestamp { .. } => survives_as_seconds(format!("epoch_us({value})")),
            Type::Duration(_) => survives_as_seconds(value.to_owned()),
            _ => return None,
        };
        Some(refusal.guard(value, value, &exact, value))
    });
    if guarded != name {
        session.text(&format!("select max(hash({guarded}))::varchar from {rows}"))?;
    }
    match null_struct(&name, &column.kind, 0) {
        Some(test) if session.count(&format!("select 1 from {rows} where {test} limit 1"))? > 0 => {
            let message = format!(
                "column `{}` holds a null struct, which an R data.frame cannot tell from a struct of nulls",
                column.name
            );
            Err(Error::step(message).hint(WAY_OUT))
        }
        _ => Ok(()),
    }
}

/// A test for a null where a struct should be; `None` if the type has no structs.
fn null_struct(value: &str, kind: &Type, depth: usize) -> Option<String> {
    match kind {
        Type::Struct(fields) => {
            let inner = fields.iter().filter_map(|field| {
                null_struct(&format!("({value}).{}", identifier(&field.name)), &field.kind, depth)
            });
            Some(joined([format!("{value} is null")].into_iter().chain(inner), " or "))
        }
        Type::List(item) => {
            let test = null_struct(&format!("__item{depth}"), item, depth + 1)?;
            Some(format!("len(list_filter({value}, lambda __item{depth}: {test})) > 0"))
        }
        _ => None,
    }
}
