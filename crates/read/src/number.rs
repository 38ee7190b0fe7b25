//! Which number types hold a value exactly, from its spelling.

use serde::{Deserialize, Serialize};
use tablemill_model::Type;

/// Every decimal of this many digits survives a trip through a 64-bit float.
const FLOAT_DIGITS: usize = 15;
const MINUSES: [char; 2] = ['-', '−'];
/// What may stand between thousands, whatever the decimal mark.
const GAPS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// What a set of numbers needs. The default, for no numbers, needs nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Numbers {
    whole_digits: u32,
    scale: u32,
    pub fractional: bool,
    /// Whether any has points or commas between its thousands.
    pub grouped: bool,
    beyond_int64: bool,
    pub beyond_float: bool,
    /// Whether any has an exponent, or is not finite.
    beyond_decimal: bool,
    /// Whether any is written for the eye: `−5`, `(5.00)`, `$5`, `1 234,5`, `5%`.
    dressed: bool,
    /// Whether any is dressed as a code might be: `(1)`, `2-`, `123 456`.
    like_code: bool,
    /// The currency, or `%`.
    symbol: Option<char>,
    symbols_differ: bool,
}

impl Numbers {
    /// The common case, quickly: a few digits, with at most a minus and a point.
    #[inline]
    pub fn parse_plain(text: &str) -> Option<Self> {
        let unsigned = text.as_bytes().strip_prefix(b"-").unwrap_or(text.as_bytes());
        let digits = |bytes: &[u8]| bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let whole = digits(unsigned);
        let scale = match &unsigned[whole..] {
            [] => 0,
            [b'.', fraction @ ..] if !fraction.is_empty() && digits(fraction) == fraction.len() => {
                fraction.len()
            }
            _ => return None,
        };
        let is_plain = whole == 1 || (whole > 1 && unsigned[0] != b'0');
        (is_plain && (whole + scale <= FLOAT_DIGITS || (scale > 0 && prints_as_itself(text)))).then(|| Self {
            whole_digits: whole as u32,
            scale: scale as u32,
            fractional: scale > 0,
            ..Self::default()
        })
    }

    /// Reads `text`, whose decimal mark is `mark`. What looks like a code (`007`, `+49`, `2E13`) is no number.
    pub fn parse(text: &str, mark: u8) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        if ["NaN", "nan", "inf", "Inf", "Infinity"].contains(&unsigned) {
            return Some(Self { fractional: true, beyond_decimal: true, ..Self::default() });
        }
        match split(unsigned, |byte| byte.eq_ignore_ascii_case(&b'e')) {
            (digits, Some(exponent))
                if !digits.contains(mark as char) && !exponent.starts_with(['+', '-']) =>
            {
                None
            }
            (_, Some(_)) => Self::parse_literal(text, mark),
            (_, None) => Self::parse_literal(text, mark).or_else(|| Self::parse_dressed(text, mark)),
        }
    }

    fn parse_dressed(mut text: &str, mark: u8) -> Option<Self> {
        let (mut signs, mut symbol, mut like_code) = (0, None, false);
        loop {
            text = text.trim();
            let (first, last) = (text.chars().next(), text.chars().next_back());
            if let Some(rest) = text.strip_prefix(MINUSES) {
                (text, signs) = (rest, signs + 1);
            } else if let Some(rest) =
                text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).or(text.strip_suffix(MINUSES))
            {
                (text, signs, like_code) = (rest, signs + 1, true);
            } else if let Some(rest) = text.strip_prefix(is_currency).filter(|_| symbol.is_none()) {
                (text, symbol) = (rest, first);
            } else if let Some(rest) =
                text.strip_suffix(|last| last == '%' || is_currency(last)).filter(|_| symbol.is_none())
            {
                (text, symbol) = (rest, last);
            } else {
                break;
            }
        }
        let group = if mark == b'.' { "," } else { "." };
        let has_gaps = text.contains(GAPS);
        let numbers = match text {
            _ if signs > 1 || (has_gaps && text.contains(group)) => return None,
            // Accountants write zero as a dash.
            "" if signs == 1 && symbol.is_some_and(is_currency) => Self::parse_literal("0", mark)?,
            _ if has_gaps => {
                Self { grouped: false, ..Self::parse_literal(&text.replace(GAPS, group), mark)? }
            }
            _ => Self::parse_literal(text, mark)?,
        };
        Some(Self { dressed: true, like_code: like_code || text.contains(' '), symbol, ..numbers })
    }

    /// Reads text that is known to be meant as a number.
    pub fn parse_literal(text: &str, mark: u8) -> Option<Self> {
        if let Some(plain) = Self::parse_plain(text).filter(|plain| mark == b'.' || !plain.fractional) {
            return Some(plain);
        }
        let unsigned = text.strip_prefix('-').unwrap_or(text);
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
            whole_digits: whole_digits as u32,
            scale: scale as u32,
            fractional,
            grouped,
            beyond_int64: !fractional && !short && plain().parse::<i64>().is_err(),
            beyond_float: !(short || (fractional && is_float(&plain()))),
            beyond_decimal: exponent.is_some(),
            ..Self::default()
        })
    }

    #[inline]
    pub fn merge(self, other: Self) -> Self {
        // A currency may stand on some values only, but `5` beside `5%` could be either.
        let clashes = |a: &Self, b: &Self| match (a.symbol, b.symbol) {
            (Some('%'), None) => !b.is_empty(),
            (a, b) => a.zip(b).is_some_and(|(a, b)| a != b),
        };
        Self {
            whole_digits: self.whole_digits.max(other.whole_digits),
            scale: self.scale.max(other.scale),
            fractional: self.fractional || other.fractional,
            grouped: self.grouped || other.grouped,
            beyond_int64: self.beyond_int64 || other.beyond_int64,
            beyond_float: self.beyond_float || other.beyond_float,
            beyond_decimal: self.beyond_decimal || other.beyond_decimal,
            dressed: self.dressed || other.dressed,
            like_code: self.like_code || other.like_code,
            symbol: self.symbol.or(other.symbol),
            symbols_differ: self.symbols_differ
                || other.symbols_differ
                || clashes(&self, &other)
                || clashes(&other, &self),
        }
    }

    pub fn is_plain(self) -> bool {
        !self.dressed && !self.grouped
    }

    fn is_empty(&self) -> bool {
        self.whole_digits == 0 && self.scale == 0
    }

    /// Whether nothing shows that `(1)` or `123 456` is an amount.
    pub fn may_be_codes(self) -> bool {
        self.like_code && !self.fractional && !self.grouped && self.symbol.is_none()
    }

    /// SQL that respells the text `value`, one of these numbers, so that a plain cast reads it.
    pub fn respelled(self, value: &str, mark: char) -> String {
        match mark {
            _ if self.dressed => {
                let digits = format!("replace(regexp_replace({value}, '[^0-9{mark}]', '', 'g'), ',', '.')");
                let exponent = if self.symbol == Some('%') { "e-2" } else { "" };
                format!(
                    "if({digits} = '', '0', if(regexp_matches({value}, '[-−(]'), '-', '') || {digits} || '{exponent}')"
                )
            }
            ',' if self.fractional || self.grouped => format!("replace(replace({value}, '.', ''), ',', '.')"),
            '.' if self.grouped => format!("replace({value}, ',', '')"),
            _ => value.to_owned(),
        }
    }

    /// The type that holds them all. Whole numbers too long for 64 bits are ids, and stay text.
    pub fn kind(self) -> Option<Type> {
        match self {
            _ if self.is_empty() || self.symbols_differ || (self.dressed && self.beyond_decimal) => None,
            Self { symbol: Some('%'), beyond_float, .. } => (!beyond_float).then_some(Type::Float64),
            Self { fractional: false, beyond_int64, .. } => (!beyond_int64).then_some(Type::INT64),
            Self { beyond_float: false, .. } => Some(Type::Float64),
            Self { beyond_decimal: false, whole_digits, scale, .. } if whole_digits + scale <= 38 => {
                Some(Type::Decimal { precision: 38, scale: scale as u8 })
            }
            _ => None,
        }
    }
}

fn is_currency(symbol: char) -> bool {
    matches!(symbol, '$' | '£' | '¥' | '฿' | '\u{20a0}'..='\u{20c0}')
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn split(text: &str, at: impl Fn(u8) -> bool) -> (&str, Option<&str>) {
    text.bytes().position(at).map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

/// Whether `text` is just what a program prints for some float.
fn prints_as_itself(text: &str) -> bool {
    text.parse::<f64>()
        .is_ok_and(|value| value.is_finite() && zmij::Buffer::new().format_finite(value) == text)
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
    fn amounts_may_be_dressed_in_one_way() {
        assert_eq!(kind(&["$1,200", "-$5", "($7)", "$-", "3", "−4", "1\u{a0}234", "1'234 $"]), "int64");
        assert_eq!(kind(&["5%", "-0.5 %"]), "float64");
        for values in [["$5", "€5"], ["5%", "5"], ["$5", "1e-5"], ["1", "--5"], ["1", "(05)"], ["1", "12 34"]]
        {
            assert_eq!(kind(&values), "text", "{values:?}");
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
