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
            '-' if rest.starts_with("--") => (None, rest.find(['\n', '\r']).unwrap_or(rest.len())),
            '/' if rest.starts_with("/*") => (None, block_comment_length(rest)),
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

/// A text that is the same for two statements that differ only in comments and spacing.
pub fn without_layout(tokens: &[Token<'_>]) -> String {
    let mut text = String::new();
    let mut previous: Option<&Token> = None;
    for token in tokens {
        if previous
            .is_some_and(|previous| previous.span.end != token.span.start || !may_fuse(previous, token))
        {
            text.push(' ');
        }
        text.push_str(token.text);
        previous = Some(token);
    }
    text
}

/// Whether two tokens can mean something else when they touch, as in `!=`, `1.5` and `x'ff'`.
fn may_fuse(left: &Token, right: &Token) -> bool {
    let is_operator =
        |token: &Token| token.kind == TokenKind::Symbol && "+-*/<>=~!@#%^&|?".contains(token.text);
    let is_number = |token: &Token| token.text.starts_with(|character: char| character.is_ascii_digit());
    (is_operator(left) && is_operator(right) && !right.is("-") && !right.is("+"))
        || (is_number(left) && right.is("."))
        || (left.is(".") && (is_number(right) || right.text.starts_with(['e', 'E'])))
        || (left.kind == TokenKind::Word && left.text.len() == 1 && right.kind == TokenKind::Literal)
}

/// Block comments nest, in DuckDB and in Spark.
fn block_comment_length(text: &str) -> usize {
    let (bytes, mut at, mut depth) = (text.as_bytes(), 2, 1);
    while at < bytes.len() && depth > 0 {
        match &bytes[at..] {
            [b'/', b'*', ..] => (at, depth) = (at + 2, depth + 1),
            [b'*', b'/', ..] => (at, depth) = (at + 2, depth - 1),
            _ => at += 1,
        }
    }
    at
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
    fn comments_nest() {
        assert_eq!(without_terminator("select 1 as n; /* a /* b */ c */"), "select 1 as n");
        assert_eq!(without_layout(&tokens("a /* /*/ */ é */ b /* open")), "a b");
    }

    #[test]
    fn layout_is_dropped_only_where_it_means_nothing() {
        let same = |a: &str, b: &str| without_layout(&tokens(a)) == without_layout(&tokens(b));
        assert!(same(
            "select count(*),t.a=-1 from t",
            "-- Counts.\nselect\n  count( * ), t.a = -1 /* b */\nfrom t"
        ));
        assert!(same("a::int>=1.5", "a :: int >= 1.5"));
        for (a, b) in [
            ("'a b'", "'a  b'"),
            ("a != b", "a ! = b"),
            ("1.e5", "1. e5"),
            ("x'ff'", "x 'ff'"),
            ("a b", "ab"),
        ] {
            assert!(!same(a, b), "{a}");
        }
    }

    #[test]
    fn the_terminator_goes_with_what_follows_it() {
        assert_eq!(without_terminator("select ';' ; -- done\n"), "select ';'");
    }
}
