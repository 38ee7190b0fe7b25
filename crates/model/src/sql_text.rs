//! SQL as text: quoting, and a scanner that tells code from strings and comments.

use std::ops::Range;

use crate::text::joined;

pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn identifiers<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    joined(names.into_iter().map(|name| identifier(name.as_ref())), ", ")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Word,
    /// In single quotes or dollar quotes.
    Literal,
    /// In double quotes or backticks.
    QuotedName,
    Symbol,
}

#[derive(Clone, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub span: Range<usize>,
}

impl Token<'_> {
    /// Whether this is the given keyword or symbol.
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    /// The text without its quotes.
    pub fn unquoted(&self) -> String {
        match self.text.chars().next() {
            Some(quote @ ('\'' | '"' | '`')) => {
                let inner = self.text[1..].strip_suffix(quote).unwrap_or(&self.text[1..]);
                inner.replace(&format!("{quote}{quote}"), &quote.to_string())
            }
            _ => self.text.to_owned(),
        }
    }
}

/// The tokens of `sql`, without white space and comments. An unclosed quote runs to the end.
pub fn tokens(sql: &str) -> Vec<Token<'_>> {
    scan(sql, false)
}

/// The same for Spark, where double quotes hold text and a backslash escapes a quote.
pub fn spark_tokens(sql: &str) -> Vec<Token<'_>> {
    scan(sql, true)
}

fn scan(sql: &str, is_spark: bool) -> Vec<Token<'_>> {
    let mut found = Vec::new();
    let mut start = 0;
    while let Some(first) = sql[start..].chars().next() {
        let rest = &sql[start..];
        let (kind, length) = match first {
            '-' if rest.starts_with("--") => (None, through(rest, 2, "\n")),
            '/' if rest.starts_with("/*") => (None, through(rest, 2, "*/")),
            '\'' | '"' if is_spark => (Some(TokenKind::Literal), escaped_length(rest)),
            'e' | 'E' if rest[1..].starts_with('\'') => {
                (Some(TokenKind::Literal), 1 + escaped_length(&rest[1..]))
            }
            '\'' => (Some(TokenKind::Literal), quoted_length(rest, "'")),
            '"' | '`' => (Some(TokenKind::QuotedName), quoted_length(rest, &rest[..1])),
            '$' if let Some(tag) = dollar_tag(rest) => {
                (Some(TokenKind::Literal), through(rest, tag.len(), tag))
            }
            _ if is_word(first) => (Some(TokenKind::Word), rest.find(|c| !is_word(c)).unwrap_or(rest.len())),
            _ => ((!first.is_whitespace()).then_some(TokenKind::Symbol), first.len_utf8()),
        };
        found.extend(kind.map(|kind| Token { kind, text: &rest[..length], span: start..start + length }));
        start += length;
    }
    found
}

/// The statement without its closing semicolons and comments, so that it can stand in parentheses.
pub fn without_terminator(sql: &str) -> &str {
    &sql[..tokens(sql).iter().rfind(|token| !token.is(";")).map_or(0, |token| token.span.end)]
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn through(text: &str, from: usize, end: &str) -> usize {
    text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
}

fn quoted_length(text: &str, quote: &str) -> usize {
    let mut length = through(text, 1, quote);
    while text[length..].starts_with(quote) {
        length = through(text, length + 1, quote);
    }
    length
}

fn escaped_length(text: &str) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while at < bytes.len() && bytes[at] != bytes[0] {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    bytes.len().min(at + 1)
}

fn dollar_tag(text: &str) -> Option<&str> {
    let end = 1 + text[1..].find(|c| !is_word(c))?;
    text[end..].starts_with('$').then(|| &text[..=end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_comments_hide_what_they_hold() {
        let sql = "a 'it''s; --' /* b */ \"c\"\"\" $x$ ' $x$ -- d\né;";
        let texts: Vec<_> = tokens(sql).iter().map(Token::unquoted).collect();
        assert_eq!(texts, ["a", "it's; --", "c\"", "$x$ ' $x$", "é", ";"]);
    }

    #[test]
    fn the_terminator_goes_with_what_follows_it() {
        assert_eq!(without_terminator("select ';' ; -- done\n"), "select ';'");
    }
}
