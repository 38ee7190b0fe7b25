//! The functions of DuckDB whose results do not follow from their arguments.
//!
//! DuckDB's own marks cannot serve, since `+` and `month` are among its unstable functions and macros have no
//! mark. `tests/test_volatility.py` compares these lists with its catalog.

/// What a function reads besides its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Influence {
    Clock,
    Chance,
    /// The environment, the settings, or the way in which the query is run.
    Machine,
    /// The list of tables.
    Catalog,
    /// Files, or anything else.
    Outside,
}

const CLOCK: &[&str] = &[
    "ago",
    "current_date",
    "current_localtime",
    "current_localtimestamp",
    "current_time",
    "current_timestamp",
    "get_current_time",
    "get_current_timestamp",
    "now",
    "pg_conf_load_time",
    "pg_postmaster_start_time",
    "today",
    "transaction_timestamp",
];
const CLOCK_KEYWORDS: &[&str] =
    &["current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"];
const CHANCE: &[&str] = &["gen_random_uuid", "random", "reservoir_quantile", "uuid", "uuidv4", "uuidv7"];
const MACHINE: &[&str] = &[
    "current_connection_id",
    "current_query",
    "current_query_id",
    "current_setting",
    "current_transaction_id",
    "currval",
    "getenv",
    "getvariable",
    "nextval",
    "setval",
    "stats",
    "txid_current",
    "vector_type",
];
const CATALOG: &[&str] =
    &["format_type", "get_block_size", "json_serialize_plan", "pg_get_constraintdef", "pg_get_viewdef"];

/// Table functions that give the same rows for the same arguments. Any other may read anything.
const PURE_TABLE_FUNCTIONS: &[&str] = &[
    "generate_series",
    "json_each",
    "json_tree",
    "range",
    "repeat",
    "repeat_row",
    "summary",
    "test_all_types",
    "unnest",
];

/// Table functions whose first argument is the name of a table that they read.
pub(crate) const TAKE_A_TABLE: &[&str] = &["histogram", "histogram_values", "query_table"];

/// `name` is in lower case. `arguments` leaves out the one before the dot in `born.age()`.
pub(crate) fn of_function(name: &str, arguments: usize) -> Option<Influence> {
    if CLOCK.contains(&name) || (name == "age" && arguments < 2) {
        Some(Influence::Clock)
    } else if CHANCE.contains(&name) {
        Some(Influence::Chance)
    } else if MACHINE.contains(&name) {
        Some(Influence::Machine)
    } else if CATALOG.contains(&name) {
        Some(Influence::Catalog)
    } else {
        None
    }
}

pub(crate) fn of_table_function(name: &str) -> Option<Influence> {
    if PURE_TABLE_FUNCTIONS.contains(&name) {
        None
    } else if name == "pg_timezone_names" {
        // It gives the offset that each zone has today.
        Some(Influence::Clock)
    } else if name.starts_with("duckdb_") || name.starts_with("pragma_") {
        Some(Influence::Catalog)
    } else {
        Some(Influence::Outside)
    }
}

pub(crate) fn is_clock_keyword(name: &str) -> bool {
    CLOCK_KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(name))
}
