//! Lists and dicts that change in place, as in Python: `{% do names.append("id") %}`.
//!
//! MiniJinja's own cannot change, so literals, variables and assigned lists are copied into these.

use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Kwargs, Object, ObjectRepr, Tuple, ValueKind, from_args};
use minijinja::{Error, ErrorKind, State, Value};
use tablemill_model::locked;

use super::printer::refusal;

pub(super) const CHANGING_METHODS: [&str; 10] =
    ["append", "clear", "extend", "insert", "pop", "remove", "reverse", "setdefault", "sort", "update"];

/// Printing or dropping a value takes stack for each level of it.
const MOST_LEVELS: usize = 64;
/// The fuel for putting one collection into another. It bounds a chain that is grown at its inner end.
const NESTING_FUEL: u64 = 500;

#[derive(Debug)]
struct List(Mutex<Vec<Value>>);

#[derive(Debug)]
struct Dict(Mutex<IndexMap<Value, Value>>);

impl Object for List {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        locked(&self.0).get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(locked(&self.0).len())
    }
}

impl Object for Dict {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        locked(&self.0).get(plain_key(key).ok()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(locked(&self.0).keys().cloned().collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(locked(&self.0).len())
    }
}

fn list(items: Vec<Value>) -> Value {
    Value::from_object(List(Mutex::new(items)))
}

fn dict(entries: IndexMap<Value, Value>) -> Value {
    Value::from_object(Dict(Mutex::new(entries)))
}

/// A variable of the project.
pub(super) fn from_json(value: &serde_json::Value) -> Value {
    match value {
        serde_json::Value::Array(items) => list(items.iter().map(from_json).collect()),
        serde_json::Value::Object(entries) => {
            dict(entries.iter().map(|(key, value)| (Value::from(key.as_str()), from_json(value))).collect())
        }
        scalar => Value::from(minijinja::value::Serde(scalar)),
    }
}

/// The filter around each `[…]` and `{…}`.
pub(super) fn changeable_literal(state: &mut State, value: Value) -> Result<Value, Error> {
    require_shallow(state, &value, None, 0)?;
    match value.kind() {
        ValueKind::Map => Ok(dict(entries_of(state, &value)?.into_iter().collect())),
        _ => Ok(list(items_of(state, &value)?)),
    }
}

/// The filter around what is assigned. It also settles `a + b`, which would otherwise follow later changes to `a`.
pub(super) fn changeable_if_list(state: &mut State, value: Value) -> Result<Value, Error> {
    let is_list = matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
        && value.downcast_object_ref::<List>().is_none()
        && value.downcast_object_ref::<Tuple>().is_none()
        && value.get_attr("grouper")?.is_undefined();
    if is_list { Ok(list(items_of(state, &value)?)) } else { Ok(value) }
}

/// The filter around what is assigned to a field of a `namespace`, which lasts from one turn of a loop to the next.
pub(super) fn checked_field(state: &mut State, value: Value, namespace: &Value) -> Result<Value, Error> {
    if value.kind() == ValueKind::Map {
        state.consume_fuel(NESTING_FUEL)?;
    }
    require_shallow(state, &value, Some(namespace), 1)?;
    Ok(value)
}

/// Fails unless turning `value` into text takes bounded stack, time and memory. A list may hold one part many times.
pub(super) fn require_printable(state: &State, value: &Value) -> Result<(), Error> {
    if value.as_object().is_some() {
        state.consume_fuel(text_bytes(state, value, 0)? / 4)?;
    }
    Ok(())
}

fn text_bytes(state: &State, value: &Value, level: usize) -> Result<u64, Error> {
    if level == MOST_LEVELS {
        return Err(too_deep());
    }
    let mut bytes = value.as_str().map_or(0, str::len) as u64;
    if value.as_object().is_some() {
        for item in value.try_iter().into_iter().flatten() {
            state.consume_fuel(4)?;
            if value.kind() == ValueKind::Map {
                bytes += text_bytes(state, &value.get_item(&item)?, level + 1)?;
            }
            bytes += text_bytes(state, &item, level + 1)?;
        }
    }
    Ok(bytes)
}

fn too_deep() -> Error {
    refusal(
        format!("a list or dict would hold itself, or be more than {MOST_LEVELS} levels deep"),
        "build a flat list",
    )
}

/// Jinja's `dict(a=1)`.
pub(super) fn dict_function(state: &mut State, other: Option<&Value>, named: Kwargs) -> Result<Value, Error> {
    let made = dict(IndexMap::new());
    let arguments: Vec<Value> = other.cloned().into_iter().chain([Value::from(named)]).collect();
    call_method(state, &made, "update", &arguments)?;
    Ok(made)
}

fn items_of(state: &State, value: &Value) -> Result<Vec<Value>, Error> {
    value.try_iter()?.map(|item| state.consume_fuel(1).map(|()| item)).collect()
}

/// The entries of a dict, or of a list of pairs.
fn entries_of(state: &State, value: &Value) -> Result<Vec<(Value, Value)>, Error> {
    let mut entries = Vec::new();
    for item in items_of(state, value)? {
        entries.push(match value.kind() {
            ValueKind::Map => (item.clone(), value.get_item(&item)?),
            _ if item.len() == Some(2) => (item.get_item_by_index(0)?, item.get_item_by_index(1)?),
            _ => return Err(invalid("expected a dict, or a list of pairs")),
        });
    }
    Ok(entries)
}

/// Fails if `value` is too deep, or holds the collection that it is about to be put into.
fn require_shallow(state: &State, value: &Value, holder: Option<&Value>, level: usize) -> Result<(), Error> {
    if !matches!(value.kind(), ValueKind::Seq | ValueKind::Map | ValueKind::Iterable) {
        return Ok(());
    }
    if level == MOST_LEVELS || holder.is_some_and(|holder| minijinja::tests::is_sameas(holder, value)) {
        return Err(too_deep());
    }
    // Some objects, such as `loop`, may not be iterable.
    for item in value.try_iter().into_iter().flatten() {
        state.consume_fuel(1)?;
        if value.kind() == ValueKind::Map {
            require_shallow(state, &value.get_item(&item)?, holder, level + 1)?;
        }
        require_shallow(state, &item, holder, level + 1)?;
    }
    Ok(())
}

/// `value`, ready to be put into `holder`.
fn admitted(state: &mut State, holder: &Value, value: &Value) -> Result<Value, Error> {
    if value.is_undefined() {
        return Err(Error::new(
            ErrorKind::InvalidOperation,
            "an undefined value cannot be put into a list or dict",
        ));
    }
    if value.as_object().is_some() {
        state.consume_fuel(NESTING_FUEL)?;
        require_shallow(state, value, Some(holder), 1)?;
    }
    changeable_if_list(state, value.clone())
}

fn invalid(message: &'static str) -> Error {
    Error::new(ErrorKind::InvalidOperation, message)
}

/// Fails with [`ErrorKind::UnknownMethod`] for any method but those that change or copy a list or dict.
pub(super) fn call_method(
    state: &mut State,
    value: &Value,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    if let Some(own) = value.downcast_object_ref::<List>() {
        list_method(state, value, own, method, arguments)
    } else if let Some(own) = value.downcast_object_ref::<Dict>() {
        dict_method(state, value, own, method, arguments)
    } else {
        Err(ErrorKind::UnknownMethod.into())
    }
}

fn list_method(
    state: &mut State,
    value: &Value,
    own: &List,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    let length = locked(&own.0).len();
    let from_start = |index: i64| if index < 0 { index + length as i64 } else { index };
    match (method, arguments) {
        ("append", [item]) => {
            let item = admitted(state, value, item)?;
            locked(&own.0).push(item);
        }
        ("extend", [items]) => {
            for item in items_of(state, items)? {
                let item = admitted(state, value, &item)?;
                locked(&own.0).push(item);
            }
        }
        ("insert", [index, item]) => {
            let index = from_start(index.clone().try_into()?).clamp(0, length as i64) as usize;
            let item = admitted(state, value, item)?;
            state.consume_fuel((length - index) as u64 / 64)?;
            locked(&own.0).insert(index, item);
        }
        ("pop", _) => {
            let (index,): (Option<i64>,) = from_args(arguments)?;
            let index = usize::try_from(from_start(index.unwrap_or(-1))).ok().filter(|index| *index < length);
            let index = index.ok_or_else(|| invalid("the list has no item to pop there"))?;
            state.consume_fuel((length - index) as u64 / 64)?;
            return Ok(locked(&own.0).remove(index));
        }
        ("remove", [item]) => {
            let index = index_of(state, value, item)?;
            locked(&own.0).remove(index);
        }
        ("clear", []) => locked(&own.0).clear(),
        ("reverse", []) => {
            state.consume_fuel(length as u64)?;
            locked(&own.0).reverse();
        }
        ("sort", _) => {
            let (options,): (Kwargs,) = from_args(arguments)?;
            let reverse: Option<bool> = options.get("reverse")?;
            options.assert_all_used()?;
            let options = [("reverse", reverse.unwrap_or(false)), ("case_sensitive", true)];
            let options = Kwargs::from_iter(options.map(|(name, flag)| (name, Value::from(flag))));
            let sorted = state.apply_filter("sort", &[value.clone(), options.into()])?;
            let sorted = items_of(state, &sorted)?;
            *locked(&own.0) = sorted;
        }
        ("copy", []) => return Ok(list(items_of(state, value)?)),
        _ => return Err(ErrorKind::UnknownMethod.into()),
    }
    Ok(Value::from(()))
}

pub(super) fn index_of(state: &State, items: &Value, wanted: &Value) -> Result<usize, Error> {
    let found = items_of(state, items)?.iter().position(|item| item == wanted);
    found.ok_or_else(|| invalid("the item is not in the list"))
}

fn dict_method(
    state: &mut State,
    value: &Value,
    own: &Dict,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    match (method, arguments) {
        ("update", _) => {
            for other in arguments {
                for (key, item) in entries_of(state, other)? {
                    let item = admitted(state, value, &item)?;
                    locked(&own.0).insert(plain_key(&key)?.clone(), item);
                }
            }
            Ok(Value::from(()))
        }
        ("setdefault", [key, default @ ..]) if default.len() < 2 => {
            let default = admitted(state, value, default.first().unwrap_or(&Value::from(())))?;
            Ok(locked(&own.0).entry(plain_key(key)?.clone()).or_insert(default).clone())
        }
        ("pop", [key, default @ ..]) if default.len() < 2 => {
            state.consume_fuel(value.len().unwrap_or(0) as u64 / 16)?;
            let removed = locked(&own.0).shift_remove(plain_key(key)?);
            removed.or(default.first().cloned()).ok_or_else(|| invalid("the key is not in the dict"))
        }
        ("clear", []) => {
            locked(&own.0).clear();
            Ok(Value::from(()))
        }
        ("copy", []) => Ok(dict(entries_of(state, value)?.into_iter().collect())),
        _ => Err(ErrorKind::UnknownMethod.into()),
    }
}

/// As in Python, a key must not be able to change. Hashing one that held its own dict would also wait for ever.
fn plain_key(key: &Value) -> Result<&Value, Error> {
    match key.downcast_object_ref::<Tuple>() {
        Some(_) if key.try_iter()?.all(|part| part.as_object().is_none()) => Ok(key),
        None if key.as_object().is_none() => Ok(key),
        _ => Err(invalid("a list or dict cannot be a key")),
    }
}
