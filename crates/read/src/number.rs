//! Which number types hold a value exactly, from its spelling.

use serde::{Deserialize, Serialize};
use tablemill_model::Type;

/// Every decimal of this many digits survives a trip through a 64-bit float.
const FLOAT_DIGITS: usize = 15;

/// What a set of numbers needs. The default, for no numbers, needs nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Numbers {
    whole_digits: usize,
    scale: usize,
    pub fractional: bool,
    /// Whether any has marks between its thousands.
    pub grouped: bool,
    beyond_int64: bool,
    pub beyond_float: bool,
    /// Whether any has an exponent, or is not finite.
    beyond_decimal: bool,
}

impl Numbers {
    /// Reads `text`, whose decimal mark is `mark`. What looks like a code (`007`, `+49`, `2E13`) is no number.
    pub fn parse(text: &str, mark: u8) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        if ["NaN", "nan", "inf", "Inf", "Infinity"].contains(&unsigned) {
            return Some(Self { fractional: true, beyond_decimal: true, ..Self::default() });
        }
        let is_code = |(digits, exponent): (&str, &str)| {
            !digits.contains(mark as char) && !exponent.starts_with(['+', '-'])
        };
        if unsigned.split_once(['e', 'E']).is_some_and(is_code) {
            None
        } else {
            Self::parse_literal(text, mark)
        }
    }

    /// Reads text that is known to be meant as a number.
    pub fn parse_literal(text: &str, mark: u8) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        if unsigned.len() <= FLOAT_DIGITS && is_digits(unsigned) {
            return (unsigned.len() == 1 || !unsigned.starts_with('0'))
                .then(|| Self { whole_digits: unsigned.len(), ..Self::default() });
        }
        let (mantissa, exponent) = split(unsigned, |byte| byte.eq_ignore_ascii_case(&b'e'));
        let (whole, fraction) = split(mantissa, |byte| byte == mark);
        let group = if mark == b'.' { ',' } else { '.' };
        let grouped = whole.contains(group);
        let valid_whole = match grouped {
            true => whole.split(group).enumerate().all(|(at, part)| match at {
                0 => is_digits(part) && part.len() <= 3 && !part.starts_with('0'),
                _ => is_digits(part) && part.len() == 3,
            }),
            false => {
                (whole.is_empty() && fraction.is_some())
                    || whole == "0"
                    || (is_digits(whole) && !whole.starts_with('0'))
            }
        };
        let valid_exponent = exponent.is_none_or(|exponent| exponent.parse::<i32>().is_ok());
        if !valid_whole || !valid_exponent || !fraction.is_none_or(is_digits) {
            return None;
        }
        let whole_digits = whole.bytes().filter(u8::is_ascii_digit).count();
        let scale = fraction.map_or(0, str::len);
        let fractional = fraction.is_some() || exponent.is_some();
        let plain = || text.replace(group, "").replace(mark as char, ".");
        let short = whole_digits + scale <= FLOAT_DIGITS && exponent.is_none();
        Some(Self {
            whole_digits,
            scale,
            fractional,
            grouped,
            beyond_int64: !fractional && !short && plain().parse::<i64>().is_err(),
            beyond_float: !(short || (fractional && is_float(&plain()))),
            beyond_decimal: exponent.is_some(),
        })
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            whole_digits: self.whole_digits.max(other.whole_digits),
            scale: self.scale.max(other.scale),
            fractional: self.fractional || other.fractional,
            grouped: self.grouped || other.grouped,
            beyond_int64: self.beyond_int64 || other.beyond_int64,
            beyond_float: self.beyond_float || other.beyond_float,
            beyond_decimal: self.beyond_decimal || other.beyond_decimal,
        }
    }

    /// The type that holds them all. Whole numbers too long for 64 bits are ids, and stay text.
    pub fn kind(self) -> Option<Type> {
        match self {
            Self { whole_digits: 0, scale: 0, .. } => None,
            Self { fractional: false, beyond_int64, .. } => (!beyond_int64).then_some(Type::INT64),
            Self { beyond_float: false, .. } => Some(Type::Float64),
            Self { beyond_decimal: false, whole_digits, scale, .. } if whole_digits + scale <= 38 => {
                Some(Type::Decimal { precision: 38, scale: scale as u8 })
            }
            _ => None,
        }
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn split(text: &str, at: impl Fn(u8) -> bool) -> (&str, Option<&str>) {
    text.bytes().position(at).map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

/// Whether the nearest float prints with the digits of `text`.
fn is_float(text: &str) -> bool {
    let significant = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let Some(value) = text.parse::<f64>().ok().filter(|value| value.is_finite()) else { return false };
    let digits = significant(text);
    // With an exponent it came from a float, whose writer may have printed more digits than it needed.
    let printed_long = || significant(&format!("{value:.*e}", digits.len().saturating_sub(1))) == digits;
    significant(&format!("{value:e}")) == digits || (text.contains(['e', 'E']) && printed_long())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(values: &[&str]) -> String {
        let numbers = values
            .iter()
            .try_fold(Numbers::default(), |all, text| Some(all.merge(Numbers::parse(text, b'.')?)));
        numbers.and_then(Numbers::kind).unwrap_or(Type::Text).to_string()
    }

    #[test]
    fn takes_the_narrowest_type_that_is_exact() {
        assert_eq!(kind(&["0", "-9223372036854775808", "1,234,567"]), "int64");
        assert_eq!(kind(&["1", "19.90", ".5", "1e-05", "NaN", "0.30000000000000004"]), "float64");
        assert_eq!(kind(&["9007199254740993", "0.5"]), "decimal(38,1)");
        assert_eq!(kind(&["0.12345678901234567891"]), "decimal(38,20)");
    }

    #[test]
    fn codes_are_text() {
        for text in
            ["007", "000", "+49", "2E13", "9223372036854775808", "1.", "1,23", "1.2.3", "NaN", "1.0e999", "-"]
        {
            assert_eq!(kind(&[text]), "text", "{text}");
        }
    }

    #[test]
    fn any_printed_float_is_a_float() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let value = f64::from_bits(random.u64(..));
            let text = format!("{value:.16e}");
            assert_eq!(kind(&["1.5", &text]), "float64", "{text}");
            assert_eq!(kind(&[&format!("{:?}", 1.0 + random.f64() * 1e6)]), "float64");
        }
    }
}
