//! Refuses YAML that would take long to load, before `serde_norway` sees it.
//!
//! That library reads a whole file before it checks the depth, in time that grows with the square of the depth,
//! and it copies what an alias names each time. `saphyr_parser` gives events one by one, so it can stop early.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser};
use tablemill_model::{Error, Location, Result};

const MOST_LEVELS: usize = 128;
/// The most that aliases may add to a file. A value counts as its text and [`NODE_BYTES`].
const MOST_COPIED_BYTES: usize = 16 << 20;
const NODE_BYTES: usize = 32;
/// A file this small loads quickly enough, even if the two parsers disagree about its syntax.
const SMALL_BYTES: usize = 8 << 10;

/// A list or mapping whose end has not come yet.
struct Open {
    anchor: usize,
    /// The size of the file's values before it.
    start: usize,
}

/// The error never quotes the text, which may hold secrets.
pub(crate) fn check(text: &str, file: &str) -> Result<()> {
    let refused = |message: String| Err(Error::project(message).at(&Location::file(file)));
    let too_deep = || refused(format!("the YAML is nested more than {MOST_LEVELS} levels deep"));
    let (mut open, mut sizes) = (Vec::new(), HashMap::new());
    let (mut size, mut copied) = (0, 0);
    for event in Parser::new_from_str(text) {
        let event = match event {
            Ok((event, _)) => event,
            Err(_) if text.len() <= SMALL_BYTES || is_plain(text) => return Ok(()),
            Err(error) => {
                let line = error.marker().line();
                return refused(format!("the YAML is invalid or nested too deeply on line {line}"));
            }
        };
        match event {
            Event::SequenceStart(..) | Event::MappingStart(..) if open.len() == MOST_LEVELS => {
                return too_deep();
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push(Open { anchor, start: size });
                size += NODE_BYTES;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                if let Some(Open { anchor, start }) = open.pop() {
                    sizes.insert(anchor, size - start);
                }
            }
            Event::Scalar(value, _, anchor, _) => {
                sizes.insert(anchor, NODE_BYTES + value.len());
                size += NODE_BYTES + value.len();
            }
            Event::Alias(anchor) => {
                // An anchor has no size yet only if the alias is inside it.
                let Some(named) = sizes.get(&anchor) else { return too_deep() };
                size += named;
                copied += named;
                if copied > MOST_COPIED_BYTES {
                    return refused("the YAML's aliases expand to more than 16 MiB".into());
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Whether the text has too few brackets and aliases to be slow.
fn is_plain(text: &str) -> bool {
    text.matches(['[', '{']).count() <= 1_000 && (!text.contains('&') || !text.contains('*'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deep_nesting_and_growing_aliases_are_refused() {
        let wide = format!("a: &a [{}]\nb: [{}]", "1,".repeat(5000), "*a,".repeat(5000));
        let mut doubling = "a0: &a0 [x]\n".to_owned();
        for level in 1..40 {
            doubling += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        }
        for (text, expected) in [
            (format!("a: {}", "[".repeat(100_000)), "nested"),
            (format!("a: {}", "[ ']', ".repeat(100_000)), "nested"),
            ("- ".repeat(100_000), "nested"),
            ("a: &a [*a]".into(), "nested"),
            (wide, "aliases"),
            (doubling, "aliases"),
        ] {
            assert!(check(&text, "a.yml").unwrap_err().message.contains(expected), "{}", &text[..10]);
        }
        check(&format!("a: &a {{b: '{}'}}\nc: {{<<: *a}}", "[".repeat(100_000)), "a.yml").unwrap();
    }
}
