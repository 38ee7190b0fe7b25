//! Columns that can be read in two ways: what the rest of a file settles, and what is left to an option.

use serde::{Deserialize, Serialize};
use tablemill_model::text::{joined, listed};

use super::{MARKERS, Reading, Scalars};
use crate::moment::Order;

/// Two ways in which a file's values can be read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Unsettled {
    /// `1,234` may be a fraction or a whole number.
    Commas,
    /// So may `1.234`.
    Points,
    /// `1,5` may be a fraction or a list.
    Lists,
    /// `1.10` and `1.1` may be one number or two versions.
    Versions,
    /// A workbook has every one of these numbers as text.
    TextCells,
    DayAndMonth,
}

impl Unsettled {
    /// Whether the doubt is only whether the values are numbers, and not which ones.
    pub fn is_about_codes(self) -> bool {
        matches!(self, Unsettled::Versions | Unsettled::TextCells)
    }
}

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
            // Where nothing hints at decimal commas, `1.100.200` may well be a version.
            if let Some(comma) = column.comma.as_mut().filter(|_| !column.doubts_point) {
                comma.like_amount = false;
            }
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
    pub(super) fn proven_mark(&self) -> Option<char> {
        match (self.point, self.comma) {
            (Some(numbers), None) if numbers.fractional => Some('.'),
            (None, Some(numbers)) if numbers.fractional => Some(','),
            _ => None,
        }
    }

    /// Whether the column is worth a search for `1.10` beside `1.1`.
    pub(crate) fn may_be_versions(&self) -> bool {
        self.comma.is_none() && self.point.is_some_and(|numbers| numbers.may_be_versions())
    }

    pub(crate) fn see_versions(&mut self) {
        self.unsettled = Some(Unsettled::Versions);
    }

    /// For a sheet's column, by whether any of its cells is a number.
    pub(crate) fn see_cell_types(&mut self, has_number_cells: bool) {
        if has_number_cells {
            self.doubts_point = false;
        } else if self.unsettled().is_none() && matches!(self.reading(), Some((Reading::Number(_), _))) {
            self.unsettled = Some(Unsettled::TextCells);
        }
    }

    pub(super) fn unsettled(&self) -> Option<Unsettled> {
        if self.unsettled.is_some() || self.formatted.is_some() {
            return self.unsettled;
        }
        match (self.point, self.comma, self.day_first, self.month_first) {
            (Some(point), Some(comma), ..) if point.grouped && comma.fractional => Some(Unsettled::Commas),
            (Some(point), Some(comma), ..) if self.doubts_point && point.fractional && comma.grouped => {
                Some(Unsettled::Points)
            }
            (None, Some(_), ..) if self.doubts_comma => Some(Unsettled::Lists),
            (.., Some(moments), Some(_)) if moments.year_last => Some(Unsettled::DayAndMonth),
            _ => None,
        }
    }

    /// Whether it is open which numbers or dates the values are, even if they are known to be such.
    pub(super) fn is_ambiguous(&self) -> bool {
        let has_short_years = self.formatted.is_none() && self.moments(self.order()).short_year;
        has_short_years || self.unsettled().is_some_and(|unsettled| !unsettled.is_about_codes())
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
        let declared = |kind: &str| format!("types = {{ {} = \"{kind}\" }}", serde_json::Value::from(column));
        match (reading, self.unsettled()) {
            (_, Some(Unsettled::Commas)) => doubt("its commas may mark decimals or thousands", &marks),
            (_, Some(Unsettled::Points)) => doubt("its points may mark decimals or thousands", &marks),
            (_, Some(Unsettled::Lists)) => doubt("its commas may mark decimals or lists", &marks[..1]),
            (_, Some(Unsettled::Versions)) => doubt(
                "it spells one number in two ways, as the versions `1.1` and `1.10` do",
                &[&declared("double"), &declared("text")],
            ),
            (_, Some(Unsettled::TextCells)) => {
                let kind = if self.numbers(self.mark()).fractional { "double" } else { "bigint" };
                doubt("the workbook stores its numbers as text", &[&declared(kind), &declared("text")])
            }
            (_, Some(Unsettled::DayAndMonth)) => {
                let moments = self.moments(Order::DayFirst);
                let [day, month] =
                    [Order::DayFirst, Order::MonthFirst].map(|order| moments.option(order, self.meridiem));
                doubt("no value tells the day from the month", &[&day, &month])
            }
            (Reading::Number(mark), _) if self.numbers(mark).may_be_codes() => {
                doubt("its values may be amounts or codes", &[&declared("bigint"), &declared("text")])
            }
            (Reading::Moment(order), _) if self.moments(order).short_year => {
                let written = if self.is_month_first { Order::MonthFirst } else { order };
                doubt("its years have two digits", &[&self.moments(order).option(written, self.meridiem)])
            }
            _ => None,
        }
    }
}
