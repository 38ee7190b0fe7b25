//! Schedules in cron's five fields, in UTC.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::{Error, Result};

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
/// Each field's name, its lowest and highest value, and the names of its values.
const FIELDS: [(&str, u8, u8, &[&str]); 5] = [
    ("minute", 0, 59, &[]),
    ("hour", 0, 23, &[]),
    ("day", 1, 31, &[]),
    ("month", 1, 12, &MONTHS),
    ("weekday", 0, 7, &WEEKDAYS),
];
/// The longest wait is for a 29th of February that falls on a given weekday.
const HORIZON_DAYS: usize = 41 * 366;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cron {
    pub text: String,
    /// For each field, a bit for each value that it allows.
    allowed: [u64; 5],
    /// Where both the day and the weekday are narrowed, one of them is enough.
    either_day: bool,
}

impl Cron {
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |why: String| {
            Error::project(format!("invalid schedule `{text}`: {why}")).hint(
                "write minute, hour, day, month and weekday, as in `*/15 6-18 * * mon-fri`; or `@daily`",
            )
        };
        let lower = text.trim().to_ascii_lowercase();
        let spelled = match lower.as_str() {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            other => other,
        };
        let fields: Vec<&str> = spelled.split_whitespace().collect();
        if fields.len() != FIELDS.len() {
            return Err(invalid("it does not have five fields".into()));
        }
        let mut allowed = [0; 5];
        for (position, (name, low, high, names)) in FIELDS.into_iter().enumerate() {
            for item in fields[position].split(',') {
                allowed[position] |= values(item, low, high, names)
                    .ok_or_else(|| invalid(format!("`{item}` is no {name}")))?;
            }
        }
        // Sunday is both 0 and 7.
        allowed[4] |= allowed[4] >> 7;
        let either_day = !fields[2].starts_with('*') && !fields[4].starts_with('*');
        let cron = Self { text: text.to_owned(), allowed, either_day };
        cron.next_after(Timestamp::UNIX_EPOCH).map(|_| cron).ok_or_else(|| invalid("it never comes".into()))
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let days = TimeZone::UTC.to_datetime(time).date().series(jiff::Span::new().days(1));
        days.take(HORIZON_DAYS).filter(|day| self.is_on(*day)).find_map(|day| {
            let midnight = TimeZone::UTC.to_timestamp(day.at(0, 0, 0, 0)).ok()?;
            (0..24 * 60)
                .filter(|minute| self.allows(1, (minute / 60) as i8) && self.allows(0, (minute % 60) as i8))
                .filter_map(|minute| midnight.checked_add(SignedDuration::from_mins(minute)).ok())
                .find(|tick| *tick > time)
        })
    }

    fn allows(&self, field: usize, value: i8) -> bool {
        self.allowed[field] >> value & 1 == 1
    }

    fn is_on(&self, day: Date) -> bool {
        let days = [self.allows(2, day.day()), self.allows(4, day.weekday().to_sunday_zero_offset())];
        self.allows(3, day.month()) && if self.either_day { days[0] || days[1] } else { days[0] && days[1] }
    }
}

/// The bits of one item of a list: `*`, `5`, `1-5` or `mon-fri`, with or without a `/step`.
fn values(item: &str, low: u8, high: u8, names: &[&str]) -> Option<u64> {
    let value = |text: &str| {
        let named = names.iter().position(|name| *name == text).map(|position| position as u8 + low);
        named.or(text.parse().ok()).filter(|value| (low..=high).contains(value))
    };
    let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
    let (first, last) = match range.split_once('-') {
        _ if range == "*" => (low, high),
        Some((first, "sun")) if names == WEEKDAYS && first != "sun" => (value(first)?, high),
        Some((first, last)) => (value(first)?, value(last)?),
        None => (value(range)?, if step.is_some() { high } else { value(range)? }),
    };
    let step = step.unwrap_or("1").parse().ok().filter(|step| *step > 0 && first <= last)?;
    Some((first..=last).step_by(step).fold(0, |bits, value| bits | 1 << value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(cron: &str, after: &str) -> String {
        Cron::parse(cron).unwrap().next_after(after.parse().unwrap()).unwrap().to_string()
    }

    #[test]
    fn known_schedules() {
        let monday = "2026-03-09T14:05:00Z";
        assert_eq!(next("* * * * *", monday), "2026-03-09T14:06:00Z");
        assert_eq!(next("*/15 6-13 * * MON-fri", monday), "2026-03-10T06:00:00Z");
        assert_eq!(next("0 0 * * 7", monday), next("@weekly", monday));
        assert_eq!(next("0 0 * * sat-sun", monday), "2026-03-14T00:00:00Z");
        assert_eq!(next("0 0 20 * wed", monday), "2026-03-11T00:00:00Z");
        assert_eq!(next("30 4 29 feb *", monday), "2028-02-29T04:30:00Z");
    }

    #[test]
    fn mistakes_are_refused() {
        let wrong =
            ["", "* * * * * *", "60 * * * *", "*/0 * * * *", "5-1 * * * *", "0 0 L * *", "0 0 30 2 *"];
        assert!(wrong.iter().all(|text| Cron::parse(text).is_err()));
    }

    #[test]
    fn the_next_tick_is_the_first_minute_that_matches() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..60 {
            let (step, hour, weekday) = (random.i8(1..40), random.i8(0..24), random.i8(0..7));
            let cron = Cron::parse(&format!("*/{step} {hour}-23 * * {weekday}")).unwrap();
            let start = random.i64(0..4_000_000_000);
            let minutes = (start / 60 + 1..).map(|minute| Timestamp::from_second(minute * 60).unwrap());
            let expected = minutes.into_iter().find(|tick| {
                let civil = TimeZone::UTC.to_datetime(*tick);
                civil.minute() % step == 0
                    && civil.hour() >= hour
                    && civil.weekday().to_sunday_zero_offset() == weekday
            });
            assert_eq!(cron.next_after(Timestamp::from_second(start).unwrap()), expected);
        }
    }
}
