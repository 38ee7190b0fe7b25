//! Matches a call's arguments to a function's parameters.

use std::mem::discriminant;

use tablemill_model::text::{counted, nearest_or_all};
use tablemill_model::{Error, Result, TableFunction, Type};

/// For each parameter that the handler is to get, which argument fills it. `None` takes its default.
/// `names` has each argument's name, if it has one.
pub fn places(function: &TableFunction, names: &[Option<&str>]) -> Result<Vec<Option<usize>>> {
    let TableFunction { name: called, parameters, .. } = function;
    let wrong = |problem: String| {
        Error::step(problem).hint(format!("its parameters are `({})`", {
            parameters.iter().map(|parameter| &*parameter.name).collect::<Vec<_>>().join(", ")
        }))
    };
    let mut places = vec![None; parameters.len()];
    for (position, name) in names.iter().enumerate() {
        let place = match name {
            Some(name) => parameters
                .iter()
                .position(|known| known.name.eq_ignore_ascii_case(name))
                .ok_or_else(|| {
                    let error = Error::step(format!("`{called}` has no parameter `{name}`"));
                    let known = parameters.iter().map(|parameter| &parameter.name);
                    error.or_hint((!parameters.is_empty()).then(|| nearest_or_all(name, known)))
                })?,
            None if names[..position].iter().any(Option::is_some) => {
                return Err(wrong(format!(
                    "an argument of `{called}` without a name follows one that has one"
                )));
            }
            None if position < parameters.len() || function.variadic => position,
            None => {
                let most = counted(parameters.len() as u64, "argument");
                return Err(wrong(format!("`{called}` takes {most}, and is given {}", names.len())));
            }
        };
        places.resize(places.len().max(place + 1), None);
        if places[place].replace(position).is_some() {
            return Err(wrong(format!("`{called}` is given `{}` twice", parameters[place].name)));
        }
    }
    let mut unfilled = parameters.iter().zip(&places).filter(|(_, place)| place.is_none());
    match unfilled.find(|(parameter, _)| !parameter.optional && parameter.default.is_none()) {
        Some((parameter, _)) => Err(wrong(format!("`{called}` needs an argument for `{}`", parameter.name))),
        None => Ok(places),
    }
}

/// How far a value is from a parameter's type. Of several overloads, the nearest is called.
pub fn distance(given: &Type, declared: &Type) -> u32 {
    match (given, declared) {
        _ if given == declared || *given == Type::Null => 0,
        _ if discriminant(given) == discriminant(declared) => 1,
        (_, Type::Int { .. }) if given.is_number() => 3,
        _ if given.is_number() && declared.is_number() => 2,
        (Type::Date, Type::Timestamp { .. }) => 2,
        (_, Type::Json) if given.is_nested() => 2,
        _ => 8,
    }
}

#[cfg(test)]
mod tests {
    use tablemill_model::Parameter;

    use super::*;

    #[test]
    fn arguments_go_by_position_then_by_name_and_defaults_fill_the_gaps() {
        let parameter =
            |name: &str, optional| Parameter { name: name.into(), optional, ..Parameter::default() };
        let parameters = vec![parameter("a", false), parameter("b", true), parameter("c", true)];
        let function = TableFunction { name: "f".into(), parameters, ..TableFunction::default() };
        assert_eq!(places(&function, &[None, Some("C")]).unwrap(), [Some(0), None, Some(1)]);
        let refusal = |names: &[Option<&str>]| places(&function, names).unwrap_err().message.clone();
        assert_eq!(refusal(&[Some("b")]), "`f` needs an argument for `a`");
        assert_eq!(refusal(&[None, Some("a")]), "`f` is given `a` twice");
        assert_eq!(refusal(&[None; 4]), "`f` takes 3 arguments, and is given 4");
    }
}
