//! The readings that hold for every value of a column.

mod doubt;
mod respell;
mod settle;

use serde::{Deserialize, Serialize};
use tablemill_model::{ReadOptions, Type};

use crate::moment::{Moments, Order, is_time};
use crate::number::Numbers;
use crate::revisit::Value;
pub(crate) use doubt::Doubt;
use doubt::Unsettled;
pub(crate) use settle::Choice;

/// Words that often stand for a missing value. Evidence is stored with their positions, so add only at the end.
const MARKERS: [&str; 19] = [
    "NA", "N/A", "n/a", "NULL", "null", "None", "-", "--", "?", ".", "\\N", "#N/A", "#DIV/0!", "#VALUE!",
    "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!",
];

pub(crate) fn is_marker(text: &str) -> bool {
    MARKERS.contains(&text)
}

/// Each field is one reading, and is struck out by the first value that does not fit it. With none
/// left, which is the default, the column is text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scalars {
    boolean: bool,
    time: bool,
    point: Option<Numbers>,
    comma: Option<Numbers>,
    day_first: Option<Moments>,
    month_first: Option<Moments>,
    /// By `date_format` or `timestamp_format`.
    formatted: Option<Moments>,
    /// Whether some values are `""` or only spaces. They are null in a column that is not text.
    blanks: bool,
    /// Whether some end in `AM` or `PM`.
    meridiem: bool,
    /// A bit for each of the [`MARKERS`] seen. They strike out no reading, but keep the column text.
    markers: u32,
    /// Whether the file may well mean 1234 by `1.234`.
    doubts_point: bool,
    /// Whether the file may well mean a list by `1,5`.
    doubts_comma: bool,
    /// What a file's values leave open, once its other readings have been dropped.
    unsettled: Option<Unsettled>,
    /// Whether `day_first` stands for dates that have their month first, once the two have been joined.
    is_month_first: bool,
    /// Whether a value such as `00501` struck out the numbers.
    has_codes: bool,
    /// Whether the column is text although some of its values have a type.
    has_typed_values: bool,
    /// Whether the column is text whatever its values are. It holds for one run.
    #[serde(skip)]
    is_remembered: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Boolean,
    Time,
    Number(char),
    Moment(Order),
    Formatted,
}

/// Digits that are no number as they are written: `00501`, `+4930123456`, `2E13`.
fn is_code(text: &str) -> bool {
    let digits = text.strip_prefix('+').unwrap_or(text).replacen(['E', 'e'], "", 1);
    !text.starts_with(['E', 'e']) && digits.len() > 1 && digits.bytes().all(|byte| byte.is_ascii_digit())
}

fn both<T>(a: Option<T>, b: impl FnOnce() -> Option<T>, merge: fn(T, T) -> T) -> Option<T> {
    Some(merge(a?, b()?))
}

/// With the usual ones, since a sheet may have true dates among those that were typed as text.
fn formats(options: &ReadOptions) -> impl Iterator<Item = &str> {
    let given = options.date_format.iter().chain(&options.timestamp_format).map(String::as_str);
    let usual = given.clone().take(1).flat_map(|_| ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S"]);
    given.chain(usual)
}

impl Scalars {
    /// Before any value: every reading is possible.
    pub(crate) fn open() -> Self {
        let (numbers, moments) = (Some(Numbers::default()), Some(Moments::default()));
        Self {
            boolean: true,
            time: true,
            point: numbers,
            comma: numbers,
            day_first: moments,
            month_first: moments,
            formatted: moments,
            ..Self::default()
        }
    }

    /// Two readings that exclude each other are both left only while no value has been seen.
    pub(crate) fn is_open(&self) -> bool {
        self.boolean && self.time && self.markers == 0
    }

    #[inline]
    pub(crate) fn is_text(&self) -> bool {
        !self.is_number_like()
            && !self.is_moment_like()
            && !self.boolean
            && !self.time
            && self.formatted.is_none()
    }

    /// Whether no type holds the values for the very reason that they are codes.
    pub(crate) fn are_codes(&self) -> bool {
        self.has_codes || self.point.is_some_and(Numbers::are_codes)
    }

    pub(crate) fn has_typed_values(&self) -> bool {
        let has_no_values = self.time && self.is_moment_like();
        self.has_typed_values || !(self.is_text() || has_no_values)
    }

    pub(crate) fn is_number_like(&self) -> bool {
        self.point.is_some() || self.comma.is_some()
    }

    fn is_moment_like(&self) -> bool {
        self.day_first.is_some() || self.month_first.is_some()
    }

    pub(crate) fn is_date_or_time(&self) -> bool {
        self.is_moment_like() || self.time || self.formatted.is_some()
    }

    pub(crate) fn is_boolean(&self) -> bool {
        self.boolean
    }

    pub(crate) fn has_markers(&self) -> bool {
        self.markers != 0
    }

    /// Whether one type holds all values, doubts aside.
    pub(crate) fn has_reading(&self) -> bool {
        self.reading().is_some()
    }

    fn of_text(text: &str) -> Self {
        let mut scalars = Self::open();
        scalars.see(text, &ReadOptions::default());
        scalars
    }

    /// Whether `text` may be a number, a date or the like.
    pub(crate) fn is_typed(text: &str) -> bool {
        Self::of_text(text).reading().is_some()
    }

    /// Whether `text` may be a date or a time.
    pub(crate) fn is_moment(text: &str) -> bool {
        Self::of_text(text).is_date_or_time()
    }

    pub(crate) fn is_number(text: &str) -> bool {
        Self::of_text(text).is_number_like() || is_marker(text)
    }

    pub(crate) fn see_blank(&mut self) {
        self.blanks = true;
    }

    /// For a value that its file marks as a boolean.
    pub(crate) fn see_boolean(&mut self) {
        *self = Self { boolean: self.boolean, has_typed_values: true, ..Self::default() };
    }

    /// For a value that its file marks as a number; `None` if no type holds it.
    pub(crate) fn see_number(&mut self, numbers: Option<Numbers>) {
        let point = both(self.point, || numbers, Numbers::merge);
        *self = Self { point, has_typed_values: true, ..Self::default() };
    }

    /// For a value that its file marks as text, which may still be a date or a time.
    pub(crate) fn see_string(&mut self, text: &str, options: &ReadOptions) {
        (self.boolean, self.point, self.comma) = (false, None, None);
        if !self.is_text() {
            self.see(text, options);
        }
    }

    pub(crate) fn see_value(&mut self, value: Value, options: &ReadOptions) {
        match value {
            Value::Cell(text) => self.see_cell(text, options),
            Value::String(text) => self.see_string(text, options),
            Value::Json("true" | "false") => self.see_boolean(),
            Value::Json(raw) => {
                self.see_number(Numbers::parse_literal(raw, b'.').or(Numbers::parse(raw, b'.')))
            }
        }
    }

    /// For a field of a delimited file, in which `nulls` can name a marker.
    #[inline]
    pub(crate) fn see_cell(&mut self, text: &str, options: &ReadOptions) {
        if self.is_text() || self.see_like_before(text) {
            return;
        }
        match MARKERS.iter().position(|marker| *marker == text) {
            Some(position) => self.markers |= 1 << position,
            None => self.see(text, options),
        }
    }

    /// Takes in a plain value of the one kind that the column has come down to. Gives false for any other.
    #[inline]
    fn see_like_before(&mut self, text: &str) -> bool {
        match self {
            Self { formatted: Some(_), .. } | Self { time: true, .. } => false,
            Self { boolean: true, .. } => text == "true" || text == "false",
            Self { point: Some(point), comma, day_first: None, month_first: None, .. } => {
                let Some(plain) =
                    Numbers::parse_plain(text).filter(|plain| comma.is_none() || !plain.fractional)
                else {
                    return false;
                };
                for numbers in [Some(point), comma.as_mut()].into_iter().flatten() {
                    *numbers = numbers.merge(plain);
                }
                true
            }
            Self {
                point: None,
                comma: None,
                day_first: Some(day_first),
                month_first: Some(month_first),
                ..
            } => {
                let Some(found) = Moments::parse_plain(text) else { return false };
                (*day_first, *month_first) = (day_first.merge(found), month_first.merge(found));
                true
            }
            _ => false,
        }
    }

    pub(crate) fn see(&mut self, text: &str, options: &ReadOptions) {
        if self.see_like_before(text) {
            return;
        }
        let text = text.trim_matches(' ');
        let was_whole = self.point.is_some_and(|numbers| !numbers.fractional);
        self.has_typed_values = self.has_typed_values();
        self.meridiem |= text.ends_with(['M', 'm']);
        self.boolean =
            self.boolean && (text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false"));
        self.time = self.time && is_time(text);
        let number = |mark: u8| {
            move || {
                Numbers::parse(text, mark)
                    .filter(|_| options.decimal.is_none_or(|given| given == mark as char))
            }
        };
        self.point = both(self.point, number(b'.'), Numbers::merge);
        self.comma = both(self.comma, number(b','), Numbers::merge);
        self.day_first = both(self.day_first, || Moments::parse(text, Order::DayFirst), Moments::merge);
        self.month_first = both(self.month_first, || Moments::parse(text, Order::MonthFirst), Moments::merge);
        let formatted = || formats(options).find_map(|format| Moments::parse_as(text, format));
        self.formatted = both(self.formatted, formatted, Moments::merge);
        self.has_codes |= was_whole && self.is_text() && is_code(text);
    }

    pub(crate) fn merge(&self, other: &Self) -> Self {
        Self {
            boolean: self.boolean && other.boolean,
            time: self.time && other.time,
            point: both(self.point, || other.point, Numbers::merge),
            comma: both(self.comma, || other.comma, Numbers::merge),
            day_first: both(self.day_first, || other.day_first, Moments::merge),
            month_first: both(self.month_first, || other.month_first, Moments::merge),
            formatted: both(self.formatted, || other.formatted, Moments::merge),
            blanks: self.blanks || other.blanks,
            meridiem: self.meridiem || other.meridiem,
            markers: self.markers | other.markers,
            doubts_point: self.doubts_point || other.doubts_point,
            doubts_comma: self.doubts_comma || other.doubts_comma,
            unsettled: self.unsettled.or(other.unsettled),
            is_month_first: self.is_month_first || other.is_month_first,
            has_codes: self.has_codes || other.has_codes,
            has_typed_values: self.has_typed_values() || other.has_typed_values(),
            is_remembered: self.is_remembered || other.is_remembered,
        }
    }

    fn numbers(&self, mark: char) -> Numbers {
        if mark == '.' { self.point } else { self.comma }.unwrap_or_default()
    }

    fn moments(&self, order: Order) -> Moments {
        if order == Order::DayFirst { self.day_first } else { self.month_first }.unwrap_or_default()
    }

    /// The first that fits every value, doubts aside.
    fn reading(&self) -> Option<(Reading, Type)> {
        let number = |mark| Some((Reading::Number(mark), self.numbers(mark).kind()?));
        let moment = |order| {
            let moments = Some(self.moments(order)).filter(|moments| !(moments.nanos && self.meridiem))?;
            Some((Reading::Moment(order), moments.kind()?))
        };
        match *self {
            Self { boolean: true, time: true, .. } => None,
            Self { formatted: Some(moments), .. } => Some((Reading::Formatted, moments.kind()?)),
            Self { boolean: true, .. } => Some((Reading::Boolean, Type::Boolean)),
            Self { time: true, .. } => Some((Reading::Time, Type::Time { nanos: false })),
            Self { point: Some(_), .. } => number('.'),
            Self { comma: Some(_), .. } => number(','),
            Self { day_first: Some(_), .. } => moment(Order::DayFirst),
            Self { month_first: Some(_), .. } => moment(Order::MonthFirst),
            _ => None,
        }
    }

    pub(crate) fn is_plain(&self) -> bool {
        match self.reading() {
            Some((Reading::Number(mark), _)) => self.numbers(mark).is_plain(),
            reading => matches!(reading, Some((Reading::Boolean, _))),
        }
    }

    pub(crate) fn kind(&self) -> Type {
        self.reading().filter(|_| self.doubt("").is_none()).map_or(Type::Text, |(_, kind)| kind)
    }
}

#[cfg(test)]
mod tests;
