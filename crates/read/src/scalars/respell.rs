//! The SQL that reads a file's values in the way that its evidence has settled.

use tablemill_model::sql_text::literal;
use tablemill_model::text::joined;
use tablemill_model::{ReadOptions, Type};

use super::{Reading, Scalars, formats};
use crate::moment::with_meridiem;

impl Scalars {
    /// SQL that respells the text `value` so that a plain cast to `kind` reads it rightly, or fails.
    /// `own` is the part of this evidence that came from the value's file.
    pub(crate) fn respelled(&self, value: &str, own: &Self, kind: &Type, options: &ReadOptions) -> String {
        if *kind == Type::Text {
            return value.to_owned();
        }
        let value =
            &if own.blanks { format!("nullif(trim({value}::varchar), '')") } else { value.to_owned() };
        // To ask for a number settles that the values are no codes, but no other doubt.
        let is_settled = own.markers == 0 && !own.is_ambiguous();
        // Each file has its own decimal mark, and its own order of day and month.
        let reading = match self.reading() {
            _ if !is_settled => None,
            Some((Reading::Number(_), _)) => Some(Reading::Number(own.mark())),
            Some((Reading::Moment(_), _)) if own.formatted.is_none() => Some(Reading::Moment(own.order())),
            _ => own.reading().map(|(reading, _)| reading),
        };
        match reading {
            None => value.to_owned(),
            Some(Reading::Boolean) => format!("trim({value})"),
            Some(Reading::Time) if own.meridiem => with_meridiem(value, "time"),
            Some(Reading::Time) => value.to_owned(),
            Some(Reading::Number(mark)) => own.numbers(mark).respelled(value, mark),
            Some(Reading::Moment(order)) => {
                let value = own.moments(order).respelled(value, order);
                if own.meridiem { with_meridiem(&value, "timestamp") } else { value }
            }
            Some(Reading::Formatted) => {
                format!("strptime(trim({value}), [{}])", joined(formats(options).map(literal), ", "))
            }
        }
    }
}
