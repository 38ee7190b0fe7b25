//! The readings that hold for every value of a column, and the SQL for the one that wins.

use serde::{Deserialize, Serialize};
use tablemill_model::sql_text::literal;
use tablemill_model::{ReadOptions, Type};

use crate::moment::{Moments, Order, is_time};
use crate::number::Numbers;

/// Each field is one reading, and is struck out by the first value that does not fit it. With none
/// left, which is the default, the column is text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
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
}

enum Reading {
    Plain,
    Number { comma: bool, grouped: bool },
    YearLast(Order),
    Formatted,
}

fn both<T>(a: Option<T>, b: impl FnOnce() -> Option<T>, merge: fn(T, T) -> T) -> Option<T> {
    Some(merge(a?, b()?))
}

fn formats(options: &ReadOptions) -> impl Iterator<Item = &String> {
    options.date_format.iter().chain(&options.timestamp_format)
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
            blanks: false,
        }
    }

    pub(crate) fn is_text(&self) -> bool {
        *self == Self { blanks: self.blanks, ..Self::default() }
    }

    pub(crate) fn see_blank(&mut self) {
        self.blanks = true;
    }

    pub(crate) fn of_boolean() -> Self {
        Self { boolean: true, ..Self::default() }
    }

    pub(crate) fn of_number(numbers: Option<Numbers>) -> Self {
        Self { point: numbers, ..Self::default() }
    }

    /// For a value that its file marks as text, which may still be a date or a time.
    pub(crate) fn see_string(&mut self, text: &str, options: &ReadOptions) {
        (self.boolean, self.point, self.comma) = (false, None, None);
        self.see(text, options);
    }

    pub(crate) fn see(&mut self, text: &str, options: &ReadOptions) {
        let text = text.trim_matches(' ');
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
        }
    }

    /// The decimal mark that this column proves its file to use.
    pub(crate) fn proven_mark(&self) -> Option<char> {
        match (self.point, self.comma) {
            (Some(numbers), None) if numbers.fractional => Some('.'),
            (None, Some(numbers)) if numbers.fractional => Some(','),
            _ => None,
        }
    }

    /// Where `1,234` or `1.234` could go either way, reads it by `mark`.
    pub(crate) fn prefer_mark(&mut self, mark: char) {
        if self.point.is_some() && self.comma.is_some() && self.point != self.comma {
            *(if mark == '.' { &mut self.comma } else { &mut self.point }) = None;
        }
    }

    /// In a file that commas separate, `"1,5"` may as well be a list.
    pub(crate) fn distrust_decimal_comma(&mut self) {
        if self.proven_mark() == Some(',') {
            self.comma = None;
        }
    }

    /// Why the column stays text though it may not be, and the option that would settle it.
    pub(crate) fn doubt(&self) -> Option<(&'static str, &'static str)> {
        match (self.formatted, self.point, self.comma, self.day_first, self.month_first) {
            (Some(_), ..) => None,
            (_, Some(point), Some(comma), ..) if point.grouped && comma.fractional => {
                Some(("its commas may mark decimals or thousands", "decimal = \",\""))
            }
            (.., Some(moments), Some(_)) if moments.year_last => Some((
                "no value tells the day from the month",
                if moments.timed {
                    "timestamp_format = \"%d/%m/%Y %H:%M\""
                } else {
                    "date_format = \"%d/%m/%Y\""
                },
            )),
            _ => None,
        }
    }

    fn reading(&self) -> Option<(Reading, Type)> {
        let number = |numbers: Numbers, comma| {
            Some((Reading::Number { comma, grouped: numbers.grouped }, numbers.kind()?))
        };
        let dated = |moments: Moments, order| {
            Some((if moments.year_last { Reading::YearLast(order) } else { Reading::Plain }, moments.kind()?))
        };
        match *self {
            // Two readings that exclude each other are both left only while no value has been seen.
            Self { boolean: true, time: true, .. } => None,
            _ if self.doubt().is_some() => None,
            Self { formatted: Some(moments), .. } => Some((Reading::Formatted, moments.kind()?)),
            Self { boolean: true, .. } => Some((Reading::Plain, Type::Boolean)),
            Self { time: true, .. } => Some((Reading::Plain, Type::Time { nanos: false })),
            Self { point: Some(numbers), .. } => number(numbers, false),
            Self { comma: Some(numbers), .. } => number(numbers, true),
            Self { day_first: Some(moments), .. } => dated(moments, Order::DayFirst),
            Self { month_first: Some(moments), .. } => dated(moments, Order::MonthFirst),
            _ => None,
        }
    }

    pub(crate) fn kind(&self) -> Type {
        self.reading().map_or(Type::Text, |(_, kind)| kind)
    }

    /// SQL that respells the text `value` so that a plain cast reads it rightly.
    pub(crate) fn respelled(&self, value: &str, options: &ReadOptions) -> String {
        let reading = self.reading().map(|(reading, _)| reading);
        let value = &match self.blanks && reading.is_some() {
            true => format!("nullif(trim({value}::varchar), '')"),
            false => value.to_owned(),
        };
        match reading {
            None | Some(Reading::Number { comma: false, grouped: false }) => value.to_owned(),
            Some(Reading::Plain) if self.boolean => format!("trim({value})"),
            Some(Reading::Plain) => value.to_owned(),
            Some(Reading::Number { comma: false, .. }) => format!("replace({value}, ',', '')"),
            Some(Reading::Number { comma: true, .. }) => {
                format!("replace(replace({value}, '.', ''), ',', '.')")
            }
            Some(Reading::YearLast(order)) => {
                let iso = if order == Order::DayFirst { r"\3-\2-\1" } else { r"\3-\1-\2" };
                format!(r"regexp_replace({value}, '^ *(\d\d?)[/.-](\d\d?)[/.-](\d{{4}})', '{iso}')")
            }
            Some(Reading::Formatted) => {
                let formats =
                    tablemill_model::text::joined(formats(options).map(|format| literal(format)), ", ");
                format!("strptime(trim({value}), [{formats}])")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(values: &[&str]) -> String {
        let mut scalars = Scalars::open();
        values.iter().for_each(|value| scalars.see(value, &ReadOptions::default()));
        scalars.kind().to_string()
    }

    #[test]
    fn infers_only_what_every_value_proves() {
        let cases: [(&[&str], &str); 14] = [
            (&["T", "F"], "text"),
            (&["TRUE", "false"], "boolean"),
            (&["1", "NA"], "text"),
            (&["1,5", "2"], "float64"),
            (&["1,234"], "text"),
            (&["1.234"], "float64"),
            (&["01/02/2024"], "text"),
            (&["01/02/2024", "13/02/2024"], "date"),
            (&["13/02/2024", "02/13/2024"], "text"),
            (&["2024-02-30"], "text"),
            (&["2024-02-01", "2024-02-01 10:00"], "timestamp"),
            (&["2024-02-01T10:00:00.123456789Z"], "timestamp_ns(UTC)"),
            (&["2024-02-01T10:00:00+01:00", "2024-02-01T10:00:00"], "text"),
            (&["10:30:00"], "time"),
        ];
        for (values, expected) in cases {
            assert_eq!(kind(values), expected, "{values:?}");
        }
    }
}
