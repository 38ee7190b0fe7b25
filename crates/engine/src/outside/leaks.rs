//! Keeps a secret that a step has read out of the tables that it makes.

use std::collections::BTreeMap;

use tablemill_connect::mask::DISTINCT_LENGTH;
use tablemill_model::sql_text::{identifier, literal};
use tablemill_model::{Contents, Error, Limit, Result, Type};

use crate::context::Context;

/// `secrets` are names with their values.
pub(crate) fn refuse_secrets(
    context: &Context,
    contents: &Contents,
    secrets: &BTreeMap<String, String>,
    limit: &Limit,
) -> Result<()> {
    let texts =
        contents.schema.iter().filter(|column| column.kind.stored().contains(&|kind| *kind == Type::Text));
    let mut cases = String::new();
    for column in texts {
        for (name, value) in secrets.iter().filter(|(_, value)| value.len() >= DISTINCT_LENGTH) {
            let finding = literal(&format!("column `{}` holds the secret `{name}`", column.name));
            cases += &format!(
                "when contains({}::varchar, {}) then {finding} ",
                identifier(&column.name),
                literal(value)
            );
        }
    }
    if cases.is_empty() {
        return Ok(());
    }
    let query = format!(
        "select case {cases} end as leak from {} where leak is not null limit 1",
        context.scan(&contents.parts)?
    );
    match context.session(limit)?.text(&query)? {
        leak if leak.is_empty() => Ok(()),
        leak => {
            Err(Error::step(leak).hint("leave it out; a value that is not secret belongs under `[vars]`"))
        }
    }
}
