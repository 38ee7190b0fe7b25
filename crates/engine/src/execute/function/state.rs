//! A step's saved state on its way between a worker and the catalog.
//!
//! A worker gives its state as text: JSON from Python, and R's own ASCII serialization after `R:`. A secret in
//! that text is stored as a reference, which is filled in with the secret's present value for the next run.

use std::collections::BTreeMap;
use std::fmt::Write;

use tablemill_connect::mask::{self, DISTINCT_LENGTH};
use tablemill_model::{Error, Function, Result};

use crate::execute::Job;

/// Stands on both sides of a reference, `NAME:SPELLING`. Neither format has this character unescaped.
const MARK: char = '\u{1}';
const R_PREFIX: &str = "R:";

pub(super) type Secrets = BTreeMap<String, String>;

/// The state to give the step. It fails where starting without one could double rows.
pub(super) fn inherited<'a>(job: &'a Job, function: &Function) -> Result<Option<&'a str>> {
    let (step, is_r) = (job.builder.step, function.runtime.is_r());
    let is_lost = match (&job.state, job.builder.previous()) {
        (Some(state), _) if state.starts_with(R_PREFIX) == is_r => return Ok(Some(state)),
        (Some(_), _) => true,
        // A source's state is the engine's own, and says nothing of where a function should go on.
        (None, Some(build)) if !build.recipe.declared.contains_key(&tablemill_model::Fact::Data) => {
            job.context().store.state(build)?.is_some()
        }
        (None, _) => false,
    };
    if is_lost && step.adds_to_itself() {
        let (now, before) = if is_r { ("R", "Python") } else { ("Python", "R") };
        let message = format!(
            "the step's state was saved by {before} code, and {now} cannot read it; without it, rows could be added twice"
        );
        let table = step.name();
        return Err(Error::step(message).hint(format!(
            "go back to the {before} step, or drop the table's rows and start afresh: `tablemill run {table} --full-refresh`"
        )));
    }
    Ok(None)
}

/// Replaces each of `used` by a reference.
pub(super) fn without_secrets(mut state: String, used: &Secrets) -> Result<String> {
    let is_r = state.starts_with(R_PREFIX);
    let mut secrets: Vec<_> =
        used.iter().filter(|(_, value)| value.trim().len() >= DISTINCT_LENGTH).collect();
    // One secret may hold another.
    secrets.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
    for (name, value) in &secrets {
        for (number, spelling) in spellings(value).iter().enumerate() {
            let (text, reference) = (escaped(spelling, is_r), format!("{MARK}{name}:{number}{MARK}"));
            state = replaced(&state, &text, &reference, -(spelling.len() as i64));
        }
    }
    let rest: Vec<&str> = state.split(MARK).step_by(2).collect();
    match secrets.iter().find(|(_, value)| rest.iter().any(|text| mask::holds(text, value))) {
        Some((name, _)) => Err(Error::step(format!("the saved state holds the secret `{name}`, encoded"))
            .hint("leave it out of the state, and read the secret again in each run")),
        None => Ok(state),
    }
}

/// Fills in each reference, and adds its secret to `used`.
pub(super) fn with_secrets(state: &str, all: &Secrets, used: &mut Secrets) -> Result<String> {
    let (mut filled, is_r) = (state.to_owned(), state.starts_with(R_PREFIX));
    let references: std::collections::BTreeSet<&str> = state.split(MARK).skip(1).step_by(2).collect();
    for reference in references {
        let damaged = || Error::internal("the step's saved state has a damaged reference to a secret");
        let (name, number) = reference.split_once(':').ok_or_else(damaged)?;
        let value = all.get(name).ok_or_else(|| {
            Error::step(format!("the step's saved state refers to the secret `{name}`, which is not set"))
                .hint(format!("run `tablemill secret set {name}`"))
        })?;
        let spelling = number.parse().ok().and_then(|number| spellings(value).into_iter().nth(number));
        let spelling = spelling.ok_or_else(damaged)?;
        let (reference, text) = (format!("{MARK}{reference}{MARK}"), escaped(&spelling, is_r));
        filled = replaced(&filled, &reference, &text, spelling.len() as i64);
        used.insert(name.to_owned(), value.clone());
    }
    Ok(filled)
}

/// References hold positions in this list, so a new spelling goes at its end.
fn spellings(secret: &str) -> [String; 5] {
    let secret = secret.trim();
    let [in_url, in_form, in_path] = mask::url_spellings(secret);
    let in_bytes = secret.bytes().map(|byte| format!("{byte:02x}")).collect();
    [secret.to_owned(), in_url, in_form, in_path, in_bytes]
}

/// R writes the length of each text on the line before it, which changes by `growth` for each replacement.
fn replaced(state: &str, from: &str, to: &str, growth: i64) -> String {
    let mut lines: Vec<String> = Vec::new();
    for line in state.split('\n') {
        let (mut new, mut count) = (String::new(), 0);
        if from.starts_with(MARK) {
            (new, count) = (line.replace(from, to), line.matches(from).count());
        } else {
            // The name in a reference is not searched.
            for (position, piece) in line.split(MARK).enumerate() {
                if position % 2 == 0 {
                    new += &piece.replace(from, to);
                    count += piece.matches(from).count();
                } else {
                    new.extend([MARK.to_string(), piece.to_owned(), MARK.to_string()]);
                }
            }
        }
        if count > 0
            && let Some(before) = lines.last_mut()
            && let Ok(length) = before.parse::<i64>()
        {
            *before = (length + growth * count as i64).to_string();
        }
        lines.push(new);
    }
    lines.join("\n")
}

/// As Python's `json.dumps` writes a text, or R's `serialize`.
fn escaped(text: &str, is_r: bool) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        let short = match character {
            '\\' | '"' => Some(character),
            '\n' => Some('n'),
            '\r' => Some('r'),
            '\t' => Some('t'),
            '\'' | '?' if is_r => Some(character),
            _ => None,
        };
        if let Some(short) = short {
            escaped.extend(['\\', short]);
        } else if character.is_ascii_graphic() || (character == ' ' && !is_r) {
            escaped.push(character);
        } else if is_r {
            for byte in character.to_string().bytes() {
                let _ = write!(escaped, "\\{byte:03o}");
            }
        } else {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(escaped, "\\u{unit:04x}");
            }
        }
    }
    escaped
}
