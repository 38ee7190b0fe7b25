//! Which number types hold a value exactly, from its spelling.

use serde::{Deserialize, Serialize};
use tablemill_model::Type;

/// Every decimal of this many digits survives a trip through a 64-bit float.
const FLOAT_DIGITS: usize = 15;
/// After a `+`, a whole number of more digits than this is a telephone number.
const PHONE_DIGITS: u32 = 6;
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
    /// Whether any is not even a float printed with all of its 17 digits, as `0.10000000000000001` is.
    pub beyond_long_float: bool,
    /// Whether any has an exponent, or is not finite.
    beyond_decimal: bool,
    /// Whether any is written for the eye: `−5`, `(5.00)`, `$5`, `1 234,5`, `5%`.
    dressed: bool,
    /// Whether any is dressed as a code might be: `(1)`, `2-`, `123 456`.
    like_code: bool,
    /// Whether any is grouped as no code or list is: `1,234` or `250,000`, but not `101,102`.
    pub like_amount: bool,
    /// Whether any starts with `+`, as a telephone code does.
    has_plus: bool,
    has_minus: bool,
    /// Whether any has several decimals of which the last is zero, as `1.10` has.
    is_padded: bool,
    /// A bit for each count of decimals, up to 31.
    scales: u32,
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
            has_minus: unsigned.len() < text.len(),
            is_padded: scale > 1 && text.ends_with('0'),
            scales: 1 << scale.min(31),
            ..Self::default()
        })
    }

    /// Reads `text`, whose decimal mark is `mark`. What looks like a code (`007`, `2E13`) is no number.
    pub fn parse(text: &str, mark: u8) -> Option<Self> {
        if let Some(rest) = text.strip_prefix('+').filter(|rest| !rest.starts_with('+')) {
            let numbers = Self::parse(rest, mark)?;
            let is_phone = !numbers.fractional && !numbers.grouped && numbers.whole_digits > PHONE_DIGITS;
            let is_number = !is_phone && !numbers.has_minus && !numbers.like_code;
            return is_number.then_some(Self { has_plus: true, ..numbers });
        }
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
                let numbers = Self::parse_literal(&text.replace(GAPS, group), mark)?;
                Self { grouped: false, like_amount: false, ..numbers }
            }
            _ => Self::parse_literal(text, mark)?,
        };
        Some(Self {
            dressed: true,
            like_code: like_code || text.contains(' '),
            like_amount: numbers.like_amount || (numbers.grouped && signs > 0),
            has_minus: signs > 0,
            symbol,
            ..numbers
        })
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
        let beyond_float = !(short || (fractional && is_float(&plain())));
        let has_minus = unsigned.len() < text.len();
        Some(Self {
            whole_digits: whole_digits as u32,
            scale: scale as u32,
            fractional,
            grouped,
            beyond_int64: !fractional && !short && plain().parse::<i64>().is_err(),
            beyond_float,
            beyond_long_float: beyond_float && !(fractional && is_long_float(&plain())),
            like_amount: grouped && (has_minus || is_grouped_like_amount(whole, group)),
            has_minus,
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
            beyond_long_float: self.beyond_long_float || other.beyond_long_float,
            like_amount: self.like_amount || other.like_amount,
            has_plus: self.has_plus || other.has_plus,
            has_minus: self.has_minus || other.has_minus,
            is_padded: self.is_padded || other.is_padded,
            scales: self.scales | other.scales,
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
        !self.dressed && !self.grouped && !self.has_plus
    }

    fn is_empty(&self) -> bool {
        self.whole_digits == 0 && self.scale == 0
    }

    /// Whether nothing shows that `(1)`, `123 456` or `101,102` is an amount.
    pub fn may_be_codes(self) -> bool {
        (self.like_code || self.grouped) && !self.like_amount && !self.fractional && self.symbol.is_none()
    }

    /// Whether they are whole numbers that no type holds as they are written: long ids, or `+49`.
    pub fn are_codes(self) -> bool {
        let is_dialled = self.has_plus && !self.has_minus && !self.grouped && self.symbol.is_none();
        !self.fractional && (self.beyond_int64 || is_dialled)
    }

    /// Whether they may have `1.10` beside `1.1`, as versions do.
    pub fn may_be_versions(self) -> bool {
        self.is_padded && (self.scales >> 1).count_ones() > 1 && !self.has_minus && self.is_plain()
    }

    /// Without the counts of digits, in which nearly all files differ. Only a decimal type depends on them.
    pub fn coarse(self) -> Self {
        let (whole_digits, scale) = (self.whole_digits.min(1), self.scale.min(1));
        Self { whole_digits, scale, is_padded: false, scales: 0, ..self }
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
            Self { fractional: false, .. } => (!self.are_codes()).then_some(Type::INT64),
            Self { beyond_float: false, .. } => Some(Type::Float64),
            Self { beyond_decimal: false, whole_digits, scale, .. } if whole_digits + scale <= 38 => {
                Some(Type::Decimal { precision: 38, scale: scale as u8 })
            }
            Self { beyond_long_float, .. } => (!beyond_long_float).then_some(Type::Float64),
        }
    }
}

/// The items of a list and the parts of a code tend to be of one length, and an address has four of them.
fn is_grouped_like_amount(whole: &str, group: char) -> bool {
    let parts = || whole.split(group);
    if group == '.' && parts().count() == 4 && parts().all(|part| part.parse::<u8>().is_ok()) {
        return false;
    }
    parts().any(|part| part.len() < 3 || part == "000" || (group == ',' && part.starts_with('0')))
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

fn significant(text: &str) -> String {
    let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}

/// Whether the nearest float prints with the digits of `text`.
fn is_float(text: &str) -> bool {
    let Some(value) = text.parse::<f64>().ok().filter(|value| value.is_finite()) else { return false };
    // With an exponent it came from a float, whose writer may have printed more digits than it needed.
    significant(&format!("{value:e}")) == significant(text)
        || (text.contains(['e', 'E']) && is_long_float(text))
}

/// Whether the nearest float gives `text` when it is printed with as many digits.
fn is_long_float(text: &str) -> bool {
    let Some(value) = text.parse::<f64>().ok().filter(|value| value.is_finite()) else { return false };
    let digits = significant(text);
    significant(&format!("{value:.*e}", digits.len().saturating_sub(1))) == digits
}

#[cfg(test)]
mod tests;
