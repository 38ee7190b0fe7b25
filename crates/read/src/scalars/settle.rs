//! From one file's spelling to the column's meaning: what the file proves, what it borrows, and what is left
//! when its spelling is set aside.

use serde::{Deserialize, Serialize};
use tablemill_model::Type;

use super::Scalars;
use super::doubt::Unsettled;
use crate::moment::Order;

/// One of two ways to read the same text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Choice {
    Point,
    Comma,
    DayFirst,
    MonthFirst,
}

impl Choice {
    pub fn opposite(self) -> Self {
        match self {
            Choice::Point => Choice::Comma,
            Choice::Comma => Choice::Point,
            Choice::DayFirst => Choice::MonthFirst,
            Choice::MonthFirst => Choice::DayFirst,
        }
    }
}

impl Scalars {
    pub(super) fn mark(&self) -> char {
        if self.point.is_some() { '.' } else { ',' }
    }

    pub(super) fn order(&self) -> Order {
        if self.day_first.is_some() { Order::DayFirst } else { Order::MonthFirst }
    }

    /// What parts the day from the month.
    pub(crate) fn separator(&self) -> Option<char> {
        self.moments(self.order()).separator
    }

    /// The choice that the values leave no doubt about, if they call for one.
    pub(crate) fn proven(&self) -> Option<Choice> {
        match (self.proven_mark(), self.day_first, self.month_first) {
            (Some('.'), ..) => Some(Choice::Point),
            (Some(_), ..) if !self.doubts_comma => Some(Choice::Comma),
            (_, Some(moments), None) if moments.year_last => Some(Choice::DayFirst),
            (_, None, Some(moments)) if moments.year_last => Some(Choice::MonthFirst),
            _ => None,
        }
    }

    /// One side of the choice that the values leave open, if there is one.
    pub(crate) fn open_choice(&self) -> Option<Choice> {
        match (self.point, self.comma) {
            (Some(point), Some(comma)) if point.fractional != comma.fractional => Some(Choice::Point),
            _ => (self.unsettled() == Some(Unsettled::DayAndMonth)).then_some(Choice::DayFirst),
        }
    }

    pub(crate) fn choose(&mut self, choice: Choice) {
        match choice {
            Choice::Point => self.comma = None,
            Choice::Comma => self.point = None,
            Choice::DayFirst => self.month_first = None,
            Choice::MonthFirst => self.day_first = None,
        }
    }

    /// Where files of the same layout differ in their decimal mark, `1.234` is as doubtful as `1,234`.
    pub(crate) fn see_both_choices(&mut self) {
        self.doubts_point = true;
    }

    /// Whether the same values are read as by `other`.
    pub(crate) fn reads_like(&self, other: &Self) -> bool {
        (self.mark(), self.order()) == (other.mark(), other.order())
    }

    /// What the values are, however the file spells them, so that it can be merged with that of other files.
    /// All numbers are then under `point`, and all dates under `day_first`.
    pub(crate) fn meaning(&self) -> Self {
        Self {
            point: self.point.or(self.comma),
            comma: None,
            day_first: self.formatted.or(self.day_first).or(self.month_first),
            month_first: None,
            is_month_first: self.is_month_first || (self.day_first.is_none() && self.month_first.is_some()),
            unsettled: self.unsettled(),
            doubts_point: false,
            doubts_comma: false,
            ..*self
        }
    }

    pub(crate) fn coarse(&self) -> Self {
        let [point, comma] = [self.point, self.comma].map(|numbers| numbers.map(|numbers| numbers.coarse()));
        Self { point, comma, ..*self }
    }

    /// Text because it was published so.
    pub(crate) fn remembered_text(has_codes: bool) -> Self {
        Self { has_codes, is_remembered: true, ..Self::default() }
    }

    pub(crate) fn is_remembered_text(&self) -> bool {
        self.is_remembered
    }

    /// In a column that is known to hold numbers, neither `1.50` beside `1.5` nor a cell of text is a sign of codes.
    pub(crate) fn rule_out_codes(&mut self) {
        self.unsettled.take_if(|unsettled| unsettled.is_about_codes());
    }

    pub(crate) fn is_typed_column(&self) -> bool {
        self.kind() != Type::Text
    }
}
