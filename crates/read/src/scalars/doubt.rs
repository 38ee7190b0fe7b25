//! Columns that can be read in two ways: what the rest of a file settles, and what is left to an option.

use tablemill_model::text::{joined, listed};

use super::{MARKERS, Reading, Scalars};
use crate::moment::Order;

/// Why a column stays text though it may not be, and the lines of `[sources]` that would each settle it.
pub(crate) struct Doubt {
    pub reason: String,
    pub lines: Vec<String>,
}

impl Scalars {
    /// Lets one column of `2,5` show that `1,234` in another is a fraction, and `1.234` a whole number.
    /// `delimiter` is `None` for a sheet, whose texts need not follow its numbers.
    pub(crate) fn settle_decimal_mark(columns: &mut [Option<Self>], delimiter: Option<u8>) {
        let proves = |mark| columns.iter().flatten().any(|column| column.proven_mark() == Some(mark));
        let allows_comma = delimiter.is_some_and(|delimiter| delimiter != b',');
        let has_commas = proves(',');
        let proven = match (proves('.') && delimiter.is_some(), has_commas) {
            (true, false) => Some('.'),
            (false, true) if allows_comma => Some(','),
            _ => None,
        };
        for column in columns.iter_mut().flatten() {
            column.doubts_comma = !allows_comma && column.proven_mark() == Some(',');
            // Semicolons are what a spreadsheet writes where the comma marks decimals.
            column.doubts_point = delimiter == Some(b';') || has_commas;
            if let (Some(point), Some(comma)) = (column.point, column.comma)
                && point != comma
            {
                match proven.or((!allows_comma && !has_commas && !point.grouped).then_some('.')) {
                    Some('.') => column.comma = None,
                    Some(_) => column.point = None,
                    None => {}
                }
            }
        }
    }

    /// The decimal mark that this column proves its file to use.
    fn proven_mark(&self) -> Option<char> {
        match (self.point, self.comma) {
            (Some(numbers), None) if numbers.fractional => Some('.'),
            (None, Some(numbers)) if numbers.fractional => Some(','),
            _ => None,
        }
    }

    pub(crate) fn doubt(&self, column: &str) -> Option<Doubt> {
        let doubt = |reason: &str, lines: &[&str]| {
            Some(Doubt {
                reason: reason.to_owned(),
                lines: lines.iter().map(|line| (*line).to_owned()).collect(),
            })
        };
        let (reading, _) = self.reading()?;
        if self.markers != 0 {
            let seen = MARKERS
                .iter()
                .zip(0..)
                .filter(|(_, bit)| self.markers & (1 << bit) != 0)
                .map(|(marker, _)| marker);
            let line =
                format!("nulls = [{}]", joined(seen.clone().map(|marker| format!("{marker:?}")), ", "));
            return doubt(&format!("it also holds {}", listed(seen)), &[&line]);
        }
        let marks = ["decimal = \",\"", "decimal = \".\""];
        match (reading, self.point, self.comma, self.day_first, self.month_first) {
            (Reading::Number(_), Some(point), Some(comma), ..) if point.grouped && comma.fractional => {
                doubt("its commas may mark decimals or thousands", &marks)
            }
            (Reading::Number(_), Some(point), Some(comma), ..)
                if self.doubts_point && point.fractional && comma.grouped =>
            {
                doubt("its points may mark decimals or thousands", &marks)
            }
            (Reading::Number(','), ..) if self.doubts_comma => {
                doubt("its commas may mark decimals or lists", &marks[..1])
            }
            (Reading::Number(mark), ..) if self.numbers(mark).may_be_codes() => {
                let key = serde_json::Value::from(column);
                doubt("its values may be amounts or codes", &[&format!("types = {{ {key} = \"bigint\" }}")])
            }
            (Reading::Moment(_), .., Some(moments), Some(_)) if moments.year_last => {
                let [day, month] =
                    [Order::DayFirst, Order::MonthFirst].map(|order| moments.option(order, self.meridiem));
                doubt("no value tells the day from the month", &[&day, &month])
            }
            (Reading::Moment(order), ..) if self.moments(order).short_year => {
                doubt("its years have two digits", &[&self.moments(order).option(order, self.meridiem)])
            }
            _ => None,
        }
    }
}
