//! Step options in the leading comment lines of a file: `--| key = value`, or `#| key = value`.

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
        let (mut toml, mut body) = (String::new(), String::new());
        let (mut in_code, mut in_block_comment) = (false, false);
        for (line, number) in text.lines().zip(1..) {
            let trimmed = line.trim();
            match trimmed.strip_prefix(comment).and_then(|rest| rest.strip_prefix('|')) {
                Some(option) if !in_code => toml.push_str(option),
                Some(option) if is_assignment(option) => {
                    return Err(Error::project("this option comes after the code has begun")
                        .hint("move it to the top of the file")
                        .at(&Location::line(file, number)));
                }
                _ => {
                    in_block_comment |= trimmed.starts_with("/*");
                    in_code |= !(trimmed.is_empty() || trimmed.starts_with(comment) || in_block_comment);
                    in_block_comment &= !trimmed.contains("*/");
                    body.push_str(line);
                }
            }
            toml.push('\n');
            body.push('\n');
        }
        Ok(Self { values: text_file::parse_toml(&toml, file)?, body, toml, file: file.to_owned() })
    }

    pub fn locate(&self, key: &str) -> Location {
        text_file::locate(&self.toml, &self.file, &[key])
    }
}

fn is_assignment(line: &str) -> bool {
    let key = line.split_once('=').map_or("", |(key, _)| key.trim());
    !key.is_empty() && key.chars().all(|character| character.is_ascii_lowercase() || character == '_')
}
