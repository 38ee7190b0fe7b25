//! Step options in the leading comment lines of a file: `--| key = value`, or `#| key = value`.
//!
//! Formatters put a space before the bar, and wrap a long comment onto plain comment lines. Options that were
//! ignored after that could cost a table its history, so both forms are read too.

use serde_json::{Map, Value};
use tablemill_model::{Error, Location, Result};

use crate::text_file;

pub(crate) struct Header {
    pub values: Map<String, Value>,
    /// The file with the option lines blank, so that its line numbers hold.
    pub body: String,
    toml: String,
    file: String,
}

impl Header {
    /// `comment` is what starts a comment in the file's language.
    pub fn split(text: &str, file: &str, comment: &str) -> Result<Self> {
        let (mut options, mut body) = (Options::default(), String::new());
        let (mut in_code, mut in_block_comment) = (false, false);
        for (line, number) in text.lines().zip(1..) {
            let trimmed = line.trim();
            let remark = trimmed.strip_prefix(comment);
            match remark {
                Some(remark) if in_code && after_bar(remark).is_some_and(is_assignment) => {
                    return Err(Error::project("this option comes after the code has begun")
                        .hint("move it to the top of the file")
                        .at(&Location::line(file, number)));
                }
                Some(remark) if !in_code && options.take(remark, number) => {}
                _ => {
                    in_block_comment |= trimmed.starts_with("/*");
                    in_code |= !(trimmed.is_empty() || remark.is_some() || in_block_comment);
                    in_block_comment &= !trimmed.contains("*/");
                    body.push_str(line);
                }
            }
            body.push('\n');
        }
        let toml = options.toml;
        Ok(Self { values: text_file::parse_toml(&toml, file)?, body, toml, file: file.to_owned() })
    }

    pub fn locate(&self, key: &str) -> Location {
        text_file::locate(&self.toml, &self.file, &[key])
    }
}

/// The option lines as TOML, each on the line that it has in the file.
#[derive(Default)]
struct Options {
    toml: String,
    line_breaks: usize,
    /// Where the latest option starts in `toml`.
    latest: usize,
    /// Whether the latest option line had a space before its bar.
    is_formatted: bool,
}

impl Options {
    /// Adds the text of the comment on line `number`, if it is an option or the rest of one.
    fn take(&mut self, remark: &str, number: usize) -> bool {
        let is_formatted = !remark.starts_with('|');
        // Other comments have bars too, such as the rows of a Markdown table.
        let is_open =
            (self.is_formatted || is_formatted) && self.toml[self.latest..].parse::<toml::Table>().is_err();
        match after_bar(remark) {
            Some(text) if !is_formatted || is_open || is_assignment(text) || is_section(text) => {
                self.toml.push_str(&"\n".repeat(number - 1 - self.line_breaks));
                (self.line_breaks, self.is_formatted) = (number - 1, is_formatted);
                if !is_open {
                    self.latest = self.toml.len();
                }
                self.toml.push_str(text);
            }
            None if is_open && self.is_formatted => self.toml.push_str(remark),
            _ => return false,
        }
        true
    }
}

fn after_bar(remark: &str) -> Option<&str> {
    remark.trim_start().strip_prefix('|')
}

fn is_assignment(line: &str) -> bool {
    line.split_once('=').is_some_and(|(key, _)| is_key(key.trim()))
}

fn is_section(line: &str) -> bool {
    let line = line.trim();
    line.starts_with('[') && line.ends_with(']') && is_key(line.trim_matches(['[', ']']))
}

fn is_key(text: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "_-.\"".contains(character))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn values(text: &str) -> Value {
        Header::split(text, "a.sql", "--").unwrap().values.into()
    }

    #[test]
    fn options_survive_a_formatter() {
        let expected = json!({ "write": "scd2", "checks": ["a > 0", "b > 0"], "inputs": { "t": "a.b" } });
        for text in [
            "--| write = 'scd2'\n--| checks = [\n-- why\n--| 'a > 0', 'b > 0']\n--| inputs.t = 'a.b'\nfrom t",
            "-- | write = 'scd2'\n-- | checks = [\n-- | 'a > 0',\n-- | 'b > 0']\n-- | [inputs]\n-- | t = 'a.b'\nfrom t",
            "-- | write = 'scd2'\n-- | checks = ['a > 0', 'b\n-- > 0']\n-- Why.\n-- | inputs.t = 'a.b'\nfrom t",
        ] {
            assert_eq!(values(text), expected, "{text}");
        }
    }

    #[test]
    fn other_comments_with_bars_are_left_alone() {
        assert_eq!(values("-- | id | name |\n-- |----|------|\n-- | 1 | a = b |\nfrom t"), json!({}));
    }

    #[test]
    fn a_formatted_option_below_the_code_is_refused() {
        let error = Header::split("from t\n-- | write = 'append'", "a.sql", "--").err().unwrap();
        assert_eq!(error.location, Some(Location::line("a.sql", 2)));
    }
}
