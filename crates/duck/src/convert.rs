//! SQL expressions that change a value's type and never the value.

use tablemill_model::sql_text::{identifier, literal};
use tablemill_model::text::joined;
use tablemill_model::{Type, Unit};

use crate::failure::HINT_MARK;
use crate::sql_type;

/// What to say when a value has no exact counterpart.
pub struct Refusal<'a> {
    pub column: &'a str,
    /// Ends the sentence "column `c` holds 1.5, which …".
    pub which: String,
    pub hint: &'a str,
}

impl Refusal<'_> {
    /// `converted` where `exact` holds; otherwise an error that shows `shown`.
    pub fn guard(&self, value: &str, shown: &str, exact: &str, converted: &str) -> String {
        let before = literal(&format!("column `{}` holds ", self.column));
        let after = literal(&format!(", which {}{HINT_MARK}{}", self.which, self.hint));
        format!(
            "(case when {value} is null then null when {exact} then {converted} \
             else error({before} || ({shown})::varchar || {after}) end)"
        )
    }
}

type Leaf<'a> = dyn Fn(&str, &Type, &Type) -> Option<String> + 'a;

/// Rebuilds a value of type `from` in the shape of `to`, passing each innermost value through `leaf`.
/// Struct fields pair by name. `None` means that nothing needs to change.
fn rebuild(value: &str, from: &Type, to: &Type, depth: usize, leaf: &Leaf) -> Option<String> {
    let item = format!("__item{depth}");
    let inner = |value: &str, from: &Type, to: &Type| rebuild(value, from, to, depth + 1, leaf);
    match (from, to) {
        (Type::List(from), Type::List(to)) => {
            inner(&item, from, to).map(|new| format!("list_transform({value}, lambda {item}: {new})"))
        }
        (Type::Map(from_key, from_value), Type::Map(to_key, to_value)) => {
            let (key, entry) = (format!("{item}.key"), format!("{item}.value"));
            let changed = (inner(&key, from_key, to_key), inner(&entry, from_value, to_value));
            (changed != (None, None)).then(|| {
                let pair = format!(
                    "struct_pack(key := {}, value := {})",
                    changed.0.unwrap_or(key),
                    changed.1.unwrap_or(entry)
                );
                format!("map_from_entries(list_transform(map_entries({value}), lambda {item}: {pair}))")
            })
        }
        (Type::Map(key, entry), Type::List(_)) => {
            let entries = format!("map_entries({value})");
            Some(inner(&entries, &Type::entries(key, entry), to).unwrap_or(entries))
        }
        (Type::List(_), Type::Map(key, entry)) => Some(format!(
            "map_from_entries({})",
            inner(value, from, &Type::entries(key, entry)).as_deref().unwrap_or(value)
        )),
        (Type::Struct(old), Type::Struct(new)) => {
            let mut changed = !old.iter().map(|field| &field.name).eq(new.iter().map(|field| &field.name));
            let fields = new.iter().map(|field| {
                let (read, kind) = match old.iter().find(|old| old.is_named(&field.name)) {
                    Some(old) => (format!("struct_extract({value}, {})", literal(&old.name)), &old.kind),
                    None => ("null".to_owned(), &Type::Null),
                };
                let rebuilt = inner(&read, kind, &field.kind);
                changed |= rebuilt.is_some();
                format!("{} := {}", identifier(&field.name), rebuilt.unwrap_or(read))
            });
            let fields = joined(fields, ", ");
            changed.then(|| format!("(case when {value} is not null then struct_pack({fields}) end)"))
        }
        _ => leaf(value, from, to),
    }
}

/// Passes each innermost value of a `kind` through `leaf`, which gives `None` to leave it alone.
pub fn each_leaf(value: &str, kind: &Type, leaf: impl Fn(&str, &Type) -> Option<String>) -> String {
    rebuild(value, kind, kind, 0, &|value, kind, _| leaf(value, kind)).unwrap_or_else(|| value.to_owned())
}

/// From a query's value to its stored form.
pub fn encode(value: &str, kind: &Type) -> String {
    each_leaf(value, kind, |value, kind| match kind {
        Type::Uuid | Type::Json | Type::Category { .. } => Some(format!("{value}::varchar")),
        Type::Interval => Some(format!(
            "(case when {value} is not null then struct_pack(\
             months := (year({value}) * 12 + month({value}))::integer, days := day({value})::integer, \
             micros := hour({value}) * 3600000000 + minute({value}) * 60000000 + microsecond({value})) end)"
        )),
        _ => None,
    })
}

/// From the stored form to the value that a query sees.
pub fn decode(value: &str, kind: &Type, column: &str) -> String {
    each_leaf(value, kind, |value, kind| match kind {
        Type::Uuid | Type::Json | Type::Category { ordered: true, .. } => {
            Some(format!("{value}::{}", sql_type::name(kind)))
        }
        Type::Interval => Some(interval(value)),
        Type::Duration(_) => {
            let which = "SQL cannot hold: its intervals count whole microseconds".to_owned();
            let refusal = Refusal { column, which, hint: "round it in the step that makes it" };
            Some(format!("to_microseconds({})", convert(value, kind, &Type::Duration(Unit::Micro), &refusal)))
        }
        _ => None,
    })
}

fn interval(stored: &str) -> String {
    format!("(to_months(({stored}).months) + to_days(({stored}).days) + to_microseconds(({stored}).micros))")
}

/// From the stored form of `from` to that of `to`. The query fails on a value that would not convert back.
pub fn convert(value: &str, from: &Type, to: &Type, refusal: &Refusal) -> String {
    rebuild(value, from, to, 0, &|value, from, to| convert_leaf(value, from, to, refusal))
        .unwrap_or_else(|| value.to_owned())
}

fn convert_leaf(value: &str, from: &Type, to: &Type, refusal: &Refusal) -> Option<String> {
    let (old, new) = (sql_type::name(&from.stored()), sql_type::name(&to.stored()));
    let checked = |converted: String, back: &dyn Fn(&str) -> String| {
        refusal.guard(value, value, &format!("{} = {value}", back(&converted)), &converted)
    };
    Some(match (from, to) {
        _ if from == to => return None,
        (Type::Null, _) => format!("null::{new}"),
        (Type::Duration(from), Type::Duration(to)) => {
            let scaled = format!("({value}::hugeint * {})", to.per_second());
            let converted = format!("try_cast({scaled} // {} as bigint)", from.per_second());
            let exact = format!("{scaled} % {} = 0 and {converted} is not null", from.per_second());
            refusal.guard(value, &format!("{value} || ' {}'", from.abbreviation()), &exact, &converted)
        }
        (Type::Interval, Type::Duration(_)) => {
            let micros =
                format!("try_cast(({value}).days::hugeint * 86400000000 + ({value}).micros as bigint)");
            let exact = format!("({value}).months = 0 and {micros} is not null");
            let micros = refusal.guard(value, &interval(value), &exact, &micros);
            convert(&micros, &Type::Duration(Unit::Micro), to, refusal)
        }
        (Type::Duration(_), Type::Interval) => {
            let micros = convert(value, from, &Type::Duration(Unit::Micro), refusal);
            format!(
                "(case when {value} is not null then struct_pack(months := 0, days := 0, micros := {micros}) end)"
            )
        }
        (_, Type::Category { levels, ordered: true }) if !levels.is_empty() => {
            let levels = joined(levels.iter().map(|level| literal(level)), ", ");
            refusal.guard(value, value, &format!("{value} in ({levels})"), value)
        }
        (Type::Text | Type::Category { .. }, Type::Uuid | Type::Json) => {
            checked(format!("try_cast({value} as {})::varchar", sql_type::name(to)), &str::to_owned)
        }
        _ if old == new => return None,
        // Through text, which rounds correctly: 0.1 is the decimal that the float 0.1 stands for.
        (Type::Decimal { .. }, Type::Float32 | Type::Float64)
        | (Type::Float32 | Type::Float64, Type::Decimal { .. }) => {
            checked(format!("try_cast({value}::varchar as {new})"), &|new| {
                format!("try_cast({new}::varchar as {old})")
            })
        }
        _ => checked(format!("try_cast({value} as {new})"), &|new| format!("try_cast({new} as {old})")),
    })
}
