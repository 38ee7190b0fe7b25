//! Dates and times, from their spelling.

use serde::{Deserialize, Serialize};
use tablemill_model::Type;

/// Where the day stands in a date that ends with its year. A year that comes first is never in doubt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    DayFirst,
    MonthFirst,
}

/// What a set of dates and timestamps needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Moments {
    pub year_last: bool,
    pub timed: bool,
    nanos: bool,
    zoned: bool,
    pub unzoned: bool,
    /// Whether any lies outside the years that 64 bits of nanoseconds reach.
    far: bool,
}

impl Moments {
    pub fn parse(text: &str, order: Order) -> Option<Self> {
        let mut cursor = Cursor(text.as_bytes());
        let (first, first_length) = cursor.number(1, 4)?;
        let year_last = first_length <= 2;
        let separator = cursor.one_of(if year_last { b"/.-" } else { b"/-" })?;
        let shortest = if year_last { 1 } else { 2 };
        let (second, _) = cursor.number(shortest, 2)?;
        cursor.one_of(&[separator])?;
        let (third, _) = if year_last { cursor.number(4, 4)? } else { cursor.number(2, 2)? };
        let (year, month, day) = match (first_length, order) {
            (4, _) => (first, second, third),
            (3, _) => return None,
            (_, Order::DayFirst) => (third, second, first),
            (_, Order::MonthFirst) => (third, first, second),
        };
        jiff::civil::Date::new(year as i16, month as i8, day as i8).ok().filter(|_| year > 0)?;
        let timed = cursor.one_of(b" T").is_some();
        let clock = if timed { Some(cursor.clock()?) } else { None };
        let zoned = clock.is_some_and(|clock| clock.has_seconds) && !cursor.0.is_empty();
        if zoned {
            cursor.offset()?;
        }
        let nanos = clock.is_some_and(|clock| clock.nanos);
        let far = !(1678..2262).contains(&year);
        cursor.0.is_empty().then_some(Self { year_last, timed, nanos, zoned, unzoned: !zoned, far })
    }

    /// For text that a given `strptime` format must read.
    pub fn parse_as(text: &str, format: &str) -> Option<Self> {
        let parsed = jiff::fmt::strtime::parse(format, text).ok()?;
        parsed.to_date().ok()?;
        let zoned = parsed.offset().is_some();
        Some(Self { timed: parsed.hour().is_some(), zoned, unzoned: !zoned, ..Self::default() })
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            year_last: self.year_last || other.year_last,
            timed: self.timed || other.timed,
            nanos: self.nanos || other.nanos,
            zoned: self.zoned || other.zoned,
            unzoned: self.unzoned || other.unzoned,
            far: self.far || other.far,
        }
    }

    pub fn kind(self) -> Option<Type> {
        match self {
            Self { zoned: true, unzoned: true, .. } | Self { nanos: true, far: true, .. } => None,
            Self { timed: false, .. } => Some(Type::Date),
            Self { nanos, zoned, .. } => {
                Some(Type::Timestamp { nanos, zone: zoned.then(|| "UTC".to_owned()) })
            }
        }
    }
}

/// Whether `text` is a time of day. `10:30` alone might be a score.
pub(crate) fn is_time(text: &str) -> bool {
    let mut cursor = Cursor(text.as_bytes());
    let whole = cursor.clock().is_some_and(|clock| clock.has_seconds && !clock.nanos);
    whole && cursor.0.is_empty() && text.as_bytes()[2] == b':'
}

#[derive(Clone, Copy)]
struct Clock {
    has_seconds: bool,
    nanos: bool,
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.0 = rest;
        Some(*first)
    }

    /// A number and its count of digits.
    fn number(&mut self, shortest: usize, longest: usize) -> Option<(u32, usize)> {
        let length = self.0.iter().take(longest).take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.0.split_at(length);
        self.0 = rest;
        let number = digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0'));
        (length >= shortest).then_some((number, length))
    }

    fn below(&mut self, shortest: usize, bound: u32) -> Option<()> {
        self.number(shortest, 2).filter(|(number, _)| *number < bound).map(drop)
    }

    fn clock(&mut self) -> Option<Clock> {
        self.below(1, 24)?;
        self.one_of(b":")?;
        self.below(2, 60)?;
        if self.one_of(b":").is_none() {
            return Some(Clock { has_seconds: false, nanos: false });
        }
        self.below(2, 60)?;
        let (fraction, digits) = if self.one_of(b".").is_some() { self.number(1, 9)? } else { (0, 0) };
        Some(Clock { has_seconds: true, nanos: digits > 6 && fraction % 10_u32.pow(digits as u32 - 6) != 0 })
    }

    fn offset(&mut self) -> Option<()> {
        if self.one_of(b"Z+-")? != b'Z' {
            self.below(2, 16)?;
            if self.one_of(b":").is_some() || !self.0.is_empty() {
                self.below(2, 60)?;
            }
        }
        Some(())
    }
}
