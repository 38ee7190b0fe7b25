//! Names of tables in catalogs and databases.
//!
//! A name is written as in SQL. A plain word is folded as the system folds it, so `mart.daily` is the
//! table that a query would find; anything else, and anything in double quotes, is taken exactly.

use tablemill_model::{Error, Result};

use crate::{Connection, System};

pub(crate) fn is_plain(name: &str) -> bool {
    !name.starts_with(|first: char| first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

/// Hexadecimal digits for a name that nothing has yet.
pub(crate) fn unique() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{:016x}", RandomState::new().hash_one(()))
}

pub(crate) fn folded(name: &str, system: System) -> String {
    match system {
        System::Snowflake if is_plain(name) => name.to_ascii_uppercase(),
        System::Postgres | System::Databricks if is_plain(name) => name.to_ascii_lowercase(),
        _ => name.to_owned(),
    }
}

pub(crate) fn parse(name: &str, system: System) -> Result<Vec<String>> {
    let (most, example) = match system {
        System::Postgres => (2, "schema.table"),
        System::Snowflake => (3, "database.schema.table"),
        System::BigQuery => (3, "project.dataset.table"),
        System::Databricks => (3, "catalog.schema.table"),
        System::Iceberg | System::Files => (usize::MAX, "namespace.table"),
    };
    let mut is_quoted = false;
    let pieces = name.split(|letter| {
        is_quoted ^= letter == '"';
        letter == '.' && !is_quoted
    });
    let part = |piece: &str| match piece.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) => inner.replace("\"\"", "\""),
        None => folded(piece, system),
    };
    let parts: Vec<String> = pieces.map(part).collect();
    if is_quoted || parts.len() > most || parts.iter().any(|part| part.is_empty() || part.contains('\0')) {
        return Err(Error::project(format!("`{name}` is not the name of a table"))
            .hint(format!("write it like `{example}`, with double quotes around a part that has a dot")));
    }
    Ok(parts)
}

/// The parts that a name may leave out, the outermost first.
fn defaults(connection: &Connection) -> Result<Vec<Option<String>>> {
    let (get, public) = (|key| connection.get(key), Some("public".to_owned()));
    Ok(match connection.system {
        System::Snowflake => vec![get("database")?, get("schema")?.or(public)],
        System::BigQuery => vec![get("project")?, get("dataset")?],
        System::Databricks => vec![get("catalog")?, get("schema")?],
        System::Iceberg | System::Files => vec![get("schema")?],
        // The server decides by its search path, and this is its usual answer.
        System::Postgres => vec![public],
    })
}

/// The name with all its parts. Those that it leaves out come from the connection.
pub(crate) fn qualified(name: &str, connection: &Connection) -> Result<Vec<String>> {
    let (system, defaults) = (connection.system, defaults(connection)?);
    let parts = parse(name, system)?;
    let missing = &defaults[..(defaults.len() + 1).saturating_sub(parts.len())];
    let filled: Option<Vec<_>> = missing.iter().map(|part| Some(folded(part.as_ref()?, system))).collect();
    filled.map(|filled| [filled, parts].concat()).ok_or_else(|| {
        Error::project(format!("`{name}` does not say where the table is"))
            .hint(format!("give all {} parts of its name", defaults.len() + 1))
    })
}

/// For a client that puts names into the path of a request or a file as they are.
pub(crate) fn check_for_paths(parts: &[String]) -> Result<()> {
    match parts
        .iter()
        .find(|part| part.contains(['/', '\\', '?', '#', '%']) || part.trim_matches('.').is_empty())
    {
        Some(part) => Err(Error::project(format!("`{part}` cannot be part of a table's name here"))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use tablemill_model::sql_text::identifier;

    use super::*;

    #[test]
    fn plain_words_fold_and_the_rest_stays() {
        assert_eq!(parse("Mart.\"a.B\"", System::Postgres).unwrap(), ["mart", "a.B"]);
        assert_eq!(parse("mart.x; drop table y", System::Snowflake).unwrap(), ["MART", "x; drop table y"]);
        assert!(["a..b", "a.b.c", "a.\"b", ""].iter().all(|name| parse(name, System::Postgres).is_err()));
    }

    #[test]
    fn any_name_survives_quoting() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..1000 {
            let mut part = || {
                (0..random.usize(1..6)).map(|_| random.choice(['a', 'B', '.', '"', 'é']).unwrap()).collect()
            };
            let parts: [String; 2] = [part(), part()];
            let name = parts.each_ref().map(|part| identifier(part)).join(".");
            assert_eq!(parse(&name, System::Snowflake).unwrap(), parts, "{name}");
        }
    }
}
