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
#[serde(default)]
pub(crate) struct Moments {
    pub year_last: bool,
    pub timed: bool,
    pub nanos: bool,
    zoned: bool,
    pub unzoned: bool,
    /// Whether any lies outside the [`NEAR`] years.
    far: bool,
    /// Whether any has the name of its month.
    named: bool,
    /// Whether any has a year of two digits, whose century is unknown.
    pub short_year: bool,
    seconds: bool,
    /// Whether any has a space before its zone, as in `10:00:00 UTC` or `10:00:00 -0800`.
    spaced_zone: bool,
    /// What parts the day from the month, where the year is last.
    pub separator: Option<char>,
}

/// The years that 64 bits of nanoseconds reach.
const NEAR: std::ops::Range<u32> = 1678..2262;
const MONTHS: [&str; 12] = [
    "JANUARY",
    "FEBRUARY",
    "MARCH",
    "APRIL",
    "MAY",
    "JUNE",
    "JULY",
    "AUGUST",
    "SEPTEMBER",
    "OCTOBER",
    "NOVEMBER",
    "DECEMBER",
];

impl Moments {
    /// The common case, quickly: `2026-03-04`, or `2026-03-04 10:00:00` with at most six decimals and a `Z`.
    #[inline]
    pub fn parse_plain(text: &str) -> Option<Self> {
        let pair = |at: usize| match text.as_bytes().get(at..at + 2)? {
            [tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => Some((tens - b'0') * 10 + (ones - b'0')),
            _ => None,
        };
        let year = i16::from(pair(0)?) * 100 + i16::from(pair(2)?);
        let (timed, zoned) = match text.as_bytes() {
            [_, _, _, _, b'-', _, _, b'-', _, _] => (false, false),
            [_, _, _, _, b'-', _, _, b'-', _, _, b' ' | b'T', _, _, b':', _, _, b':', _, _, rest @ ..] => {
                let fraction = rest.strip_suffix(b"Z").unwrap_or(rest);
                let is_micros =
                    |digits: &[u8]| (1..=6).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
                let is_clock = pair(11)? < 24 && pair(14)? < 60 && pair(17)? < 60;
                (is_clock && (fraction.is_empty() || fraction.strip_prefix(b".").is_some_and(is_micros)))
                    .then_some(())?;
                (true, fraction.len() < rest.len())
            }
            _ => return None,
        };
        // The last days of a month need the calendar.
        let (month, day) = (pair(5)?, pair(8)?);
        let is_date = (1..=12).contains(&month) && (1..=28).contains(&day)
            || jiff::civil::Date::new(year, month as i8, day as i8).is_ok();
        (is_date && NEAR.contains(&(year as u32))).then_some(Self {
            timed,
            zoned,
            unzoned: !zoned,
            seconds: timed,
            ..Self::default()
        })
    }

    pub fn parse(text: &str, order: Order) -> Option<Self> {
        let (mut cursor, mut found) = (Cursor(text.as_bytes()), Self::default());
        let (year, month, day) = found.read_date(&mut cursor, order)?;
        jiff::civil::Date::new(year as i16, month as i8, day as i8).ok().filter(|_| year > 0)?;
        let timed = cursor.one_of(b" T").is_some();
        let clock = if timed { cursor.clock()? } else { Clock::default() };
        let zoned = clock.has_seconds && !clock.has_meridiem && !cursor.0.is_empty();
        if zoned {
            found.spaced_zone = cursor.0.contains(&b' ');
            cursor.offset()?;
        }
        let (nanos, seconds, far) = (clock.nanos, clock.has_seconds, !NEAR.contains(&year));
        cursor.0.is_empty().then_some(Self { timed, nanos, zoned, unzoned: !zoned, far, seconds, ..found })
    }

    /// The year, month and day of `2026-03-04`, `4/3/2026`, `4 Mar 2026` or `March 4, 2026`.
    #[inline]
    fn read_date(&mut self, cursor: &mut Cursor, order: Order) -> Option<(u32, u32, u32)> {
        if let Some(month) = cursor.month() {
            self.named = true;
            cursor.one_of(b" ")?;
            let (day, _) = cursor.number(1, 2)?;
            cursor.one_of(b",");
            cursor.one_of(b" ")?;
            return Some((cursor.number(4, 4)?.0, month, day));
        }
        let (first, first_length) = cursor.number(1, 4)?;
        if first_length > 2 {
            let separator = cursor.one_of(b"-/").filter(|_| first_length == 4)?;
            let (month, _) = cursor.number(2, 2)?;
            cursor.one_of(&[separator])?;
            return Some((first, month, cursor.number(2, 2)?.0));
        }
        let separator = cursor.one_of(b"/.- ")?;
        let name = cursor.month();
        let (second, second_length) = match name {
            Some(month) => (month, 2),
            None => cursor.number(1, 2).filter(|_| separator != b' ')?,
        };
        cursor.one_of(&[separator])?;
        let (year, year_length) = cursor.number(2, 4)?;
        (self.named, self.year_last, self.short_year) = (name.is_some(), name.is_none(), year_length == 2);
        self.separator = Some(separator.into());
        // `1.2.30` is a version.
        let is_version =
            self.short_year && self.year_last && separator != b'/' && first_length + second_length < 4;
        let year =
            (year_length != 3 && !is_version).then_some(year + if self.short_year { 2000 } else { 0 })?;
        Some(if self.named || order == Order::DayFirst {
            (year, second, first)
        } else {
            (year, first, second)
        })
    }

    /// The line of `[sources]` that reads these values in `order`.
    pub fn option(self, order: Order, has_meridiem: bool) -> String {
        let (first, second) = match order {
            _ if self.named => ("%d", "%b"),
            Order::DayFirst => ("%d", "%m"),
            Order::MonthFirst => ("%m", "%d"),
        };
        let date = [first, second, if self.short_year { "%y" } else { "%Y" }]
            .join(&self.separator.unwrap_or('/').to_string());
        let seconds = if self.seconds { ":%S" } else { "" };
        match (self.timed, has_meridiem) {
            (false, _) => format!("date_format = \"{date}\""),
            (true, false) => format!("timestamp_format = \"{date} %H:%M{seconds}\""),
            (true, true) => format!("timestamp_format = \"{date} %I:%M{seconds} %p\""),
        }
    }

    /// SQL that respells the text `value`, one of these moments, to start with its year.
    pub fn respelled(self, value: &str, order: Order) -> String {
        let mut value = value.to_owned();
        if self.spaced_zone {
            value = format!(r"regexp_replace(trim({value}), '(:[\d.]+) ?([+-][\d:]+)( [A-Z]+)?$', '\1\2')");
            value = format!("regexp_replace({value}, ' (UTC|GMT|Z)$', 'Z')");
        }
        let mut reorder =
            |from: &str, to: &str| value = format!("regexp_replace(upper(trim({value})), '^{from}', '{to}')");
        if self.year_last {
            reorder(
                r"(\d\d?)[/.-](\d\d?)[/.-](\d{4})",
                if order == Order::DayFirst { r"\3-\2-\1" } else { r"\3-\1-\2" },
            );
        }
        if self.named {
            reorder(r"([A-Z]{3})[A-Z]* (\d\d?),? (\d{4})", r"\3-\1-\2");
            reorder(r"(\d\d?)[ /.-]([A-Z]{3})[A-Z]*[ /.-](\d{4})", r"\3-\2-\1");
            for (name, number) in MONTHS.iter().zip(1..) {
                value = format!("replace({value}, '{}', '{number}')", &name[..3]);
            }
        }
        value
    }

    /// For text that a given `strptime` format must read.
    pub fn parse_as(text: &str, format: &str) -> Option<Self> {
        let parsed = jiff::fmt::strtime::parse(format, text).ok()?;
        // `%Y` would take `26` for the year 26.
        parsed
            .to_date()
            .ok()
            .filter(|date| date.year() >= 100 || text.contains(&format!("{:04}", date.year())))?;
        let zoned = parsed.offset().is_some();
        Some(Self { timed: parsed.hour().is_some(), zoned, unzoned: !zoned, ..Self::default() })
    }

    #[inline]
    pub fn merge(self, other: Self) -> Self {
        Self {
            year_last: self.year_last || other.year_last,
            timed: self.timed || other.timed,
            nanos: self.nanos || other.nanos,
            zoned: self.zoned || other.zoned,
            unzoned: self.unzoned || other.unzoned,
            far: self.far || other.far,
            named: self.named || other.named,
            short_year: self.short_year || other.short_year,
            spaced_zone: self.spaced_zone || other.spaced_zone,
            seconds: self.seconds || other.seconds,
            separator: self.separator.or(other.separator),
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
    let is_clock = |clock: Clock| (clock.has_seconds || clock.has_meridiem) && !clock.nanos;
    cursor.clock().is_some_and(is_clock) && cursor.0.is_empty()
}

/// SQL that reads the text `value`, which may end in `AM` or `PM`, as a `time` or a `timestamp`.
pub(crate) fn with_meridiem(value: &str, kind: &str) -> String {
    let morning = format!(r"regexp_replace(upper(trim({value})), '(^|[ T])12:(.*M)$', '\10:\2')");
    let hours = format!("if(upper(trim({value})) like '%PM', 12, 0)");
    format!("(regexp_replace({morning}, ' ?[AP]M$', '')::{kind} + to_hours({hours}))")
}

#[derive(Clone, Copy, Default)]
struct Clock {
    has_seconds: bool,
    has_meridiem: bool,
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

    /// The number of the month whose English name, or its usual abbreviation, comes next.
    fn month(&mut self) -> Option<u32> {
        let (word, rest) =
            self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        let fits = |name: &str| {
            let lengths = [3, name.len(), if name.starts_with("SEP") { 4 } else { 3 }];
            lengths.contains(&word.len()) && name.as_bytes()[..word.len()].eq_ignore_ascii_case(word)
        };
        let position = (word.len() >= 3).then(|| MONTHS.into_iter().position(fits))??;
        self.0 = rest;
        Some(position as u32 + 1)
    }

    #[inline]
    fn clock(&mut self) -> Option<Clock> {
        let (hour, _) = self.number(1, 2).filter(|(hour, _)| *hour < 24)?;
        self.one_of(b":")?;
        self.below(2, 60)?;
        let mut clock = Clock { has_seconds: self.one_of(b":").is_some(), ..Clock::default() };
        if clock.has_seconds {
            self.below(2, 60)?;
            let (fraction, digits) = if self.one_of(b".").is_some() { self.number(1, 9)? } else { (0, 0) };
            clock.nanos = digits > 6 && fraction % 10_u32.pow(digits as u32 - 6) != 0;
        }
        if let [b'A' | b'a' | b'P' | b'p', b'M' | b'm'] = self.0.strip_prefix(b" ").unwrap_or(self.0) {
            (self.0, clock.has_meridiem) = (&[], (1..=12).contains(&hour).then_some(true)?);
        }
        Some(clock)
    }

    fn offset(&mut self) -> Option<()> {
        if matches!(self.0, b"Z" | b" Z" | b" UTC" | b" GMT") {
            self.0 = &[];
            return Some(());
        }
        self.one_of(b" ");
        self.one_of(b"+-")?;
        self.below(2, 16)?;
        if self.one_of(b":").is_some() || !self.0.is_empty() {
            self.below(2, 60)?;
        }
        // Go writes the zone's name after its offset.
        if let [b' ', name @ ..] = self.0
            && (3..=4).contains(&name.len())
            && name.iter().all(u8::is_ascii_uppercase)
        {
            self.0 = &[];
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_way_agrees_with_the_full_one() {
        let (mut random, mut agreed) = (fastrand::Rng::with_seed(1), 0);
        for sample in ["2024-02-29", "2026-12-31 23:59:59", "1999-01-01T00:00:00.123456Z"].repeat(3000) {
            let mut bytes = sample.as_bytes().to_vec();
            let at = random.usize(..bytes.len());
            bytes[at] = random.choice(*b"0123456789-: TZ.").unwrap();
            let text = String::from_utf8(bytes).unwrap();
            if let Some(quick) = Moments::parse_plain(&text) {
                assert_eq!(Some(quick), Moments::parse(&text, Order::DayFirst), "{text}");
                agreed += 1;
            }
        }
        assert!(agreed > 1000);
    }
}
