//! Single values between Python's types and Arrow's numbers. A value that would change gives `None`.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString};
use pyo3::{PyTypeInfo, intern};

use super::VALUES;

const MICROS_A_DAY: i64 = 86_400_000_000;
/// What `date.toordinal` gives for 1970-01-01.
const EPOCH_ORDINAL: i64 = 719_163;

type Value<'py> = Bound<'py, PyAny>;

/// Defines a function that gives a class or constant of the Python side, looked up once.
macro_rules! known {
    ($function:ident, $name:literal) => {
        pub(super) fn $function(py: Python<'_>) -> PyResult<&Value<'_>> {
            static FOUND: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            FOUND.import(py, VALUES, $name)
        }
    };
}

known!(decimal_class, "Decimal");
known!(date_class, "date");
known!(time_class, "time");
known!(datetime_class, "datetime");
known!(timedelta_class, "timedelta");
known!(naive_epoch, "NAIVE_EPOCH");
known!(utc_epoch, "UTC_EPOCH");
known!(parse_uuid, "parse_uuid");
known!(uuid_text, "uuid_text");
known!(from_json, "from_json");
known!(to_json, "to_json");
known!(is_missing, "is_missing");
known!(number_text, "number_text");

pub(super) fn integer(value: &Value) -> Option<i64> {
    if let Ok(float) = value.cast_exact::<PyFloat>().map(|float| float.value()) {
        return (float.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&float))
            .then_some(float as i64);
    }
    value.extract().ok().or_else(|| decimal(value, 19, 0, false)?.try_into().ok())
}

pub(super) fn float(value: &Value, rounds: bool) -> Option<f64> {
    if let Ok(float) = value.cast::<PyFloat>() {
        return Some(float.value());
    }
    if let Some(small) = value.cast_exact::<PyInt>().ok().and_then(|whole| whole.extract::<i32>().ok()) {
        return Some(small.into());
    }
    let text = digits(value)?;
    let float: f64 = text.parse().ok()?;
    // A whole number must be the float itself; a fraction, the decimal that the float stands for.
    let back = if text.contains('.') { float.to_string() } else { format!("{float:.0}") };
    (rounds || float.is_nan() || back == text).then_some(float)
}

/// A number in plain digits, with no zeros at the end of its fraction.
fn digits(value: &Value) -> Option<String> {
    if PyInt::is_exact_type_of(value) {
        return value.str().ok()?.extract().ok();
    }
    number_text(value.py()).ok()?.call1((value,)).ok()?.extract().ok()
}

/// The number times ten to the power of `scale`. With `rounds`, halves go away from zero.
pub(super) fn decimal(value: &Value, precision: u8, scale: u8, rounds: bool) -> Option<i128> {
    let text = digits(value)?;
    let (whole, fraction) =
        text.trim_start_matches('-').split_once('.').unwrap_or((text.trim_start_matches('-'), ""));
    let (kept, cut) = fraction.split_at(fraction.len().min(scale.into()));
    let size: i128 = format!("{whole}{kept:0<width$}", width = scale.into()).parse().ok()?;
    let size = size.checked_add((cut >= "5").into())?;
    let fits = (rounds || cut.is_empty()) && size < 10_i128.pow(precision.into());
    fits.then_some(if text.starts_with('-') { -size } else { size })
}

pub(super) fn boolean(value: &Value) -> Option<bool> {
    value.cast::<PyBool>().map(|value| value.is_true()).ok().or_else(|| value.extract().ok())
}

pub(super) fn text<'a>(value: &'a Value) -> Option<&'a str> {
    value.cast::<PyString>().ok()?.to_str().ok()
}

fn part(value: &Value, name: &Bound<'_, PyString>) -> Option<i64> {
    value.getattr(name).ok()?.extract().ok()
}

fn is(value: &Value, class: PyResult<&Value>) -> bool {
    class.and_then(|class| value.is_instance(class)).unwrap_or(false)
}

/// In nanoseconds, or else in microseconds.
fn in_unit(nanoseconds: i128, nanos: bool) -> Option<i64> {
    let per_unit = if nanos { 1 } else { 1000 };
    (nanoseconds % per_unit == 0).then(|| (nanoseconds / per_unit).try_into().ok())?
}

pub(super) fn duration(value: &Value, nanos: bool) -> Option<i64> {
    let py = value.py();
    let class = timedelta_class(py).ok().filter(|class| is(value, Ok(class)))?;
    let seconds = part(value, intern!(py, "days"))? * 86_400 + part(value, intern!(py, "seconds"))?;
    let micros = i128::from(seconds) * 1_000_000 + i128::from(part(value, intern!(py, "microseconds"))?);
    // pandas has a subclass with nanoseconds.
    let finer = if value.get_type().is(class) { None } else { part(value, intern!(py, "nanoseconds")) };
    in_unit(micros * 1000 + i128::from(finer.unwrap_or(0)), nanos)
}

/// Python refuses to subtract a time with a zone from one without, which is the check that is needed.
pub(super) fn timestamp(value: &Value, nanos: bool, zoned: bool) -> Option<i64> {
    let py = value.py();
    if !zoned && !is(value, datetime_class(py)) {
        return in_unit(i128::from(date(value)?) * i128::from(MICROS_A_DAY) * 1000, nanos);
    }
    duration(&value.sub(if zoned { utc_epoch(py) } else { naive_epoch(py) }.ok()?).ok()?, nanos)
}

pub(super) fn date(value: &Value) -> Option<i32> {
    let py = value.py();
    let days = if is(value, datetime_class(py)) {
        timestamp(value, false, false).filter(|micros| micros % MICROS_A_DAY == 0)? / MICROS_A_DAY
    } else {
        value.call_method0(intern!(py, "toordinal")).ok()?.extract::<i64>().ok()? - EPOCH_ORDINAL
    };
    days.try_into().ok()
}

pub(super) fn time(value: &Value, nanos: bool) -> Option<i64> {
    let py = value.py();
    if !is(value, time_class(py)) || !value.getattr(intern!(py, "tzinfo")).ok()?.is_none() {
        return None;
    }
    let minutes = part(value, intern!(py, "hour"))? * 60 + part(value, intern!(py, "minute"))?;
    let seconds = minutes * 60 + part(value, intern!(py, "second"))?;
    in_unit(i128::from(seconds * 1_000_000 + part(value, intern!(py, "microsecond"))?) * 1000, nanos)
}

pub(super) fn new_duration(py: Python<'_>, micros: i64) -> PyResult<Value<'_>> {
    timedelta_class(py)?.call1((micros.div_euclid(MICROS_A_DAY), 0, micros.rem_euclid(MICROS_A_DAY)))
}

/// SQL's infinity is the largest number of its type.
fn require_finite(count: i64, largest: i64) -> PyResult<()> {
    if count.unsigned_abs() < largest.unsigned_abs() {
        return Ok(());
    }
    Err(PyValueError::new_err(if count > 0 { "infinity" } else { "-infinity" }))
}

pub(super) fn new_timestamp(py: Python<'_>, micros: i64, zoned: bool) -> PyResult<Value<'_>> {
    require_finite(micros, i64::MAX)?;
    if zoned { utc_epoch(py) } else { naive_epoch(py) }?.add(new_duration(py, micros)?)
}

pub(super) fn new_date(py: Python<'_>, days: i32) -> PyResult<Value<'_>> {
    require_finite(days.into(), i32::MAX.into())?;
    date_class(py)?.call_method1(intern!(py, "fromordinal"), (i64::from(days) + EPOCH_ORDINAL,))
}

pub(super) fn new_time(py: Python<'_>, micros: i64) -> PyResult<Value<'_>> {
    let seconds = micros / 1_000_000;
    time_class(py)?.call1((seconds / 3600, seconds / 60 % 60, seconds % 60, micros % 1_000_000))
}
