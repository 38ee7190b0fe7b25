//! Python's methods of texts, lists and dicts. Most come from `minijinja-contrib`.

use minijinja::value::{Tuple, ValueKind, from_args};
use minijinja::{Error, ErrorKind, State, Value};
use minijinja_contrib::pycompat;

use super::{collections, intent};

pub(super) fn call(
    state: &mut State,
    value: &Value,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    let own = match (value.as_str(), method, arguments) {
        (Some(text), ..) => text_method(state, text, method, arguments),
        (None, "index", [item]) if value.kind() == ValueKind::Seq => {
            collections::index_of(state, value, item).map(Value::from)
        }
        _ => collections::call_method(state, value, method, arguments),
    };
    match own {
        Err(error) if error.kind() == ErrorKind::UnknownMethod => {
            if matches!(method, "join" | "format") {
                arguments.iter().try_for_each(|argument| collections::require_printable(state, argument))?;
            }
            let result = pycompat::unknown_method_callback(state, value, method, arguments)?;
            intent::note_method(state, value, method, arguments, &result)?;
            Ok(result)
        }
        outcome => outcome,
    }
}

/// The common ones that `minijinja-contrib` lacks.
fn text_method(state: &State, text: &str, method: &str, arguments: &[Value]) -> Result<Value, Error> {
    Ok(match method {
        "removeprefix" => {
            let (prefix,): (&str,) = from_args(arguments)?;
            text.strip_prefix(prefix).unwrap_or(text).into()
        }
        "removesuffix" => {
            let (suffix,): (&str,) = from_args(arguments)?;
            text.strip_suffix(suffix).unwrap_or(text).into()
        }
        "partition" | "rpartition" => {
            let (separator,): (&str,) = from_args(arguments)?;
            let parts = if method == "partition" {
                text.split_once(separator).map_or([text, "", ""], |(left, right)| [left, separator, right])
            } else {
                text.rsplit_once(separator).map_or(["", "", text], |(left, right)| [left, separator, right])
            };
            Value::from_object(Tuple::from(parts.map(Value::from).to_vec()))
        }
        "rsplit" => {
            let (separator, most): (&str, Option<i64>) = from_args(arguments)?;
            let count = most.and_then(|most| usize::try_from(most).ok()).map_or(usize::MAX, |most| most + 1);
            state.consume_fuel(text.len() as u64)?;
            let mut parts: Vec<Value> = text.rsplitn(count, separator).map(Value::from).collect();
            parts.reverse();
            parts.into()
        }
        "index" => {
            let (part,): (&str,) = from_args(arguments)?;
            let missing = || Error::new(ErrorKind::InvalidOperation, format!("`{part}` is not in the text"));
            text[..text.find(part).ok_or_else(missing)?].chars().count().into()
        }
        "zfill" => {
            let (width,): (usize,) = from_args(arguments)?;
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
            format!("{sign}{}{digits}", padding(state, text, width, '0')?).into()
        }
        "ljust" | "rjust" => {
            let (width, fill): (usize, Option<char>) = from_args(arguments)?;
            let padding = padding(state, text, width, fill.unwrap_or(' '))?;
            if method == "ljust" { format!("{text}{padding}") } else { format!("{padding}{text}") }.into()
        }
        _ => return Err(ErrorKind::UnknownMethod.into()),
    })
}

fn padding(state: &State, text: &str, width: usize, fill: char) -> Result<String, Error> {
    state.consume_fuel(width as u64)?;
    Ok(fill.to_string().repeat(width.saturating_sub(text.chars().count())))
}
