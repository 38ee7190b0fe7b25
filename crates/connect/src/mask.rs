//! Keeps secrets out of what is shown or logged.
//!
//! Whatever reads a secret passes it to [`conceal`], and from then on it is masked in the whole process.

use std::sync::Mutex;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tablemill_model::{Error, Sample, locked};

const MASK: &str = "***";
/// Anything shorter occurs inside ordinary words, so it is masked only where it stands alone.
pub const DISTINCT_LENGTH: usize = 6;
pub(crate) const URL_RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

static CONCEALED: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn conceal(secret: &str) {
    let mut concealed = locked(&CONCEALED);
    for spelling in spellings(secret) {
        if !concealed.contains(&spelling) {
            concealed.push(spelling);
        }
    }
}

/// The ways in which a secret turns up: in a URL, in JSON, in a header, or a line at a time.
fn spellings(secret: &str) -> Vec<String> {
    let secret = secret.trim();
    let in_json = serde_json::Value::from(secret).to_string();
    let mut found = vec![
        percent_decode_str(secret).decode_utf8_lossy().into_owned(),
        in_json[1..in_json.len() - 1].to_owned(),
        secret.replace('\\', "\\\\").replace('\'', "\\'"),
        BASE64_STANDARD_NO_PAD.encode(secret),
    ];
    found.extend(url_spellings(secret));
    // After other bytes, as in `user:password`, only the characters that those have no part in are known.
    found.extend((0..3).filter_map(|shift| {
        let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..shift], secret.as_bytes()].concat());
        Some(encoded.get((shift * 8).div_ceil(6)..(shift + secret.len()) * 8 / 6)?.to_owned())
    }));
    found.extend(secret.lines().map(|line| line.trim().to_owned()));
    found.retain(|spelling| spelling.len() >= DISTINCT_LENGTH);
    found.extend((!secret.is_empty()).then(|| secret.to_owned()));
    // A key file's secrets are used, and so shown, one by one.
    let fields = serde_json::from_str::<serde_json::Map<_, _>>(secret).unwrap_or_default();
    let inner = ["private_key", "client_secret", "refresh_token"].map(|name| fields.get(name)?.as_str());
    let pairs = secret.split(['&', ';', '?']).filter_map(|pair| pair.split_once('='));
    let signatures = pairs.filter(|(name, _)| ["sig", "AccountKey"].contains(name)).map(|(_, value)| value);
    found.extend(inner.into_iter().flatten().chain(signatures).flat_map(spellings));
    found
}

pub fn text(text: &str) -> String {
    masked(text, &locked(&CONCEALED))
}

/// Whether `text` holds a secret that is too long to be there by chance.
pub fn holds_secret(text: &str) -> bool {
    locked(&CONCEALED).iter().any(|secret| secret.len() >= DISTINCT_LENGTH && text.contains(secret))
}

/// Whether `text` holds `secret`, in any of its usual disguises.
pub fn holds(text: &str, secret: &str) -> bool {
    spellings(secret).iter().any(|spelling| spelling.len() >= DISTINCT_LENGTH && text.contains(spelling))
}

/// The ways in which `secret` is written in a URL.
pub fn url_spellings(secret: &str) -> [String; 3] {
    let in_url = utf8_percent_encode(secret, URL_RESERVED).to_string();
    [in_url.clone(), in_url.replace("%20", "+"), in_url.replace("%2F", "/")]
}

/// How much of an unfinished line can be masked and shown: the cut splits no character and no secret, not even
/// one of which only the start has come.
pub fn safe_cut(line: &[u8]) -> usize {
    cut_between(line, &locked(&CONCEALED))
}

fn cut_between(line: &[u8], secrets: &[String]) -> usize {
    let longest = secrets.iter().map(String::len).max().unwrap_or(0);
    // Any secret that starts before here is whole, and so is the character after it.
    let last = line.len().saturating_sub(longest + 1);
    let splits_secret = |cut: usize, secret: &String| {
        let around = &line[cut.saturating_sub(secret.len() - 1)..cut + secret.len() - 1];
        around.windows(secret.len()).any(|window| window == secret.as_bytes())
    };
    let is_safe = |cut: &usize| {
        let splits_character = line[*cut] & 0b1100_0000 == 0b1000_0000;
        !splits_character && !secrets.iter().any(|secret| splits_secret(*cut, secret))
    };
    // Only a line of nothing but overlapping secrets has no such place near its end, and it is cut all the same.
    (last.saturating_sub(4 * longest + 4).max(1)..=last).rev().find(is_safe).unwrap_or(last)
}

fn masked(text: &str, secrets: &[String]) -> String {
    let mut spans = Vec::new();
    for secret in secrets {
        let mut from = 0;
        // Occurrences may overlap.
        while let Some(start) = text[from..].find(secret.as_str()).map(|at| from + at) {
            let end = start + secret.len();
            let is_alone = !text[..start].ends_with(char::is_alphanumeric)
                && !text[end..].starts_with(char::is_alphanumeric);
            spans.extend((is_alone || secret.len() >= DISTINCT_LENGTH).then_some((start, end)));
            from = text.ceil_char_boundary(start + 1);
        }
    }
    spans.sort_unstable();
    let (mut shown, mut done) = (String::new(), 0);
    for (start, end) in spans {
        if start >= done {
            shown.extend([&text[done..start], MASK]);
        }
        done = done.max(end);
    }
    shown + &text[done..]
}

pub fn error(error: Error) -> Error {
    let each = error.clone().into_list().into_iter().map(|old| {
        let mut new = Error::new(old.kind, text(&old.message)).or_hint(old.hint.as_deref().map(text));
        new = old.location.iter().fold(new, Error::at);
        new = old.detail.as_deref().map(text).into_iter().fold(new, Error::detail);
        old.sample.iter().map(sample).fold(new, Error::sample)
    });
    Error::all(each).err().unwrap_or(error)
}

fn sample(sample: &Sample) -> Sample {
    let row = |row: &Vec<Option<String>>| row.iter().map(|cell| cell.as_deref().map(text)).collect();
    Sample { columns: sample.columns.clone(), rows: sample.rows.iter().map(row).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_in_its_usual_disguises() {
        let secrets = spellings("p@ss w/\"rd\n");
        let shown =
            masked(r#"u:p%40ss%20w%2F%22rd@h ?k=p%40ss+w%2F%22rd "p@ss w/\"rd" cEBzcyB3LyJyZA=="#, &secrets);
        assert_eq!(shown, r#"u:***@h ?k=*** "***" ***=="#);
        assert_eq!(masked("sig=a+b/cdef&sv=1", &spellings("sv=1&sig=a%2Bb%2Fcdef")), "sig=***&sv=1");
        assert_eq!(masked("snow in snowflake", &spellings("snow")), "*** in snowflake");
    }

    #[test]
    fn a_password_is_masked_inside_a_basic_header() {
        for user in ["", "a:", "ab:", "abc:"] {
            let header = BASE64_STANDARD_NO_PAD.encode(format!("{user}correct horse battery!"));
            assert!(masked(&header, &spellings("correct horse battery")).len() <= 14, "{header}");
        }
    }

    #[test]
    fn a_line_is_masked_alike_whole_and_in_pieces() {
        let secrets = ["Zq7-sécret".to_owned(), "another one".to_owned()];
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..200 {
            let words = ["Zq7-sécret", "another one", "é", "Zq7", " "];
            let line: String = (0..60).map(|_| random.choice(words).unwrap()).collect();
            let (mut shown, mut pending) = (String::new(), Vec::new());
            for piece in line.as_bytes().chunks(random.usize(1..40)) {
                pending.extend(piece);
                let cut = cut_between(&pending, &secrets);
                let cut = if pending.len() < 40 { 0 } else { cut };
                shown += &masked(&String::from_utf8(pending.drain(..cut).collect()).unwrap(), &secrets);
            }
            shown += &masked(&String::from_utf8(pending).unwrap(), &secrets);
            assert_eq!(shown, masked(&line, &secrets));
        }
    }

    #[test]
    fn no_secret_survives_however_they_overlap() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut word = |length| (0..length).map(|_| random.choice(['a', 'é']).unwrap()).collect::<String>();
        for _ in 0..500 {
            let (secrets, text) = ([word(6), word(7)], word(80));
            let shown = masked(&text, &secrets);
            assert!(secrets.iter().all(|secret| !shown.contains(secret)), "{shown}");
            assert_eq!(shown == text, secrets.iter().all(|secret| !text.contains(secret)));
        }
    }
}
