//! SQL that reads stored files.

use std::path::Path;

use tablemill_model::sql_text::{identifier, literal};
use tablemill_model::text::joined;
use tablemill_model::{Column, Schema, Type};

use crate::convert::decode;

pub fn path_literal(path: &Path) -> String {
    literal(&path.to_string_lossy())
}

/// A path for a reader, which would otherwise take `[`, `*` and `?` in it for a pattern.
pub fn exact_path(path: &Path) -> String {
    literal(&glob::Pattern::escape(&path.to_string_lossy()))
}

/// A table expression over Parquet files, in their stored types. `options` start with a comma.
pub fn scan<P: AsRef<Path>>(files: impl IntoIterator<Item = P>, options: &str) -> String {
    let files = joined(files.into_iter().map(|file| exact_path(file.as_ref())), ", ");
    // Other writers leave NaN out of a column's bounds, so a filter must not trust them to exclude it.
    format!("read_parquet([{files}], hive_partitioning = false, can_have_nan = true{options})")
}

/// A select list: each column under its own name, computed from its quoted name by `value`.
pub fn select_list(columns: &[Column], mut value: impl FnMut(&str, &Column) -> String) -> String {
    let item = |column: &Column| {
        let name = identifier(&column.name);
        match value(&name, column) {
            same if same == name => name,
            computed => format!("{computed} as {name}"),
        }
    };
    joined(columns.iter().map(item), ", ")
}

/// A query that gives stored rows in the types that SQL steps see.
pub fn decoded(schema: &Schema, stored: &str) -> String {
    format!(
        "select {} from {stored}",
        select_list(schema, |name, column| decode(name, &column.kind, &column.name))
    )
}

/// Expressions over a stored row that are all equal only where two rows hold the very same values.
///
/// DuckDB takes `0.0` for `-0.0`, and hashes `[]` like null and a wide decimal -1 like 0.
pub fn distinguishing(columns: &[Column], qualifier: &str) -> Vec<String> {
    let values = columns.iter().flat_map(|column| {
        let value = format!("{qualifier}{}", identifier(&column.name));
        match column.kind.stored() {
            Type::Float32 | Type::Float64 => vec![format!("(signbit({value}) and {value} = 0)"), value],
            Type::Decimal { precision: 19.., .. } => vec![format!("{value}::double"), value],
            kind if kind.is_nested() => vec![format!("{value}::varchar")],
            _ => vec![value],
        }
    });
    values.collect()
}

/// Changes whenever [`row_digest`] does, since digests are stored.
pub const DIGEST_METHOD: u32 = 2;

/// A query for one text that is the same for the same rows in any order. Different rows can share it.
pub fn row_digest(schema: &Schema, stored: &str) -> String {
    // Columns are combined by exclusive or; hashing that again keeps differences from cancelling in the sum.
    format!("select sum(hash(hash({})))::varchar from {stored}", distinguishing(schema, "").join(", "))
}

/// One value for a stored row, which is equal only for rows that hold the very same values.
pub fn row_value(columns: &[Column], qualifier: &str) -> String {
    let values = distinguishing(columns, qualifier).into_iter().enumerate();
    format!(
        "struct_pack({})",
        joined(values.map(|(position, value)| format!("v{position} := {value}")), ", ")
    )
}

/// A query that gives a row if two tables of the same length differ in these columns at any position.
pub fn difference_in_place(columns: &[Column], a: &str, b: &str) -> String {
    let (left, right) = (row_value(columns, "a."), row_value(columns, "b."));
    format!("select 1 from {a} as a positional join {b} as b where {left} is distinct from {right} limit 1")
}

/// A query that gives a row if some row is in one table more often than in the other.
pub fn difference_in_any_order(columns: &[Column], a: &str, b: &str) -> String {
    let value = row_value(columns, "t.");
    format!(
        "select 1 from (select {value} as v, 1 as n from {a} as t union all select {value}, -1 from {b} as t)
         group by v having sum(n) != 0 limit 1"
    )
}

/// A query that gives a row if most rows of `new` are in `old`, or most rows of one section of `old` are in `new`.
/// `sizes` has the number of rows in each section.
pub fn overlap(columns: &[Column], old: &str, sizes: &[u64], new: &str) -> String {
    let (value, sizes) = (row_value(columns, "t."), joined(sizes, ", "));
    format!(
        "with old as (select {value} as v, row_number() over () as place from {old} as t),
         new as (select {value} as v from {new} as t),
         sections as (select size, sum(size) over (order by n) as last from unnest([{sizes}]) with ordinality as s(size, n))
         select 1 from (from old semi join new using (v)) asof join sections on place <= last
         group by last, size having 2 * count(*) > size
         union all select 1 from new semi join old using (v) having 2 * count(*) > (select count(*) from new)"
    )
}

/// A query for the rows that `new` has beyond those of `old`, in their order. Rows are compared in `shared`
/// alone. Of rows that agree in those, the ones with values in `others` count as the later ones.
pub fn rows_beyond(shared: &[Column], others: &[Column], old: &str, new: &str) -> String {
    let value = row_value(shared, "t.");
    let has_others = others.iter().map(|column| format!("t.{} is not null", identifier(&column.name)));
    let has_others = joined(has_others.chain(["false".to_owned()]), ", ");
    format!(
        "select new.* exclude (__value, __later, __position)
         from (select *, {value} as __value, list_bool_or([{has_others}]) as __later, row_number() over () as __position
               from {new} as t) as new
         left join (select {value} as v, count(*) as n from {old} as t group by 1) as old on old.v = new.__value
         qualify row_number() over (partition by new.__value order by new.__later, new.__position) > coalesce(old.n, 0)
         order by new.__position"
    )
}
