//! Follows SQL as a template writes it, to know whether the next value lands in code, in quotes or in a comment.

/// Whose rules for quotes apply.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Syntax {
    #[default]
    Duckdb,
    Spark,
}

/// How a quote is written between quotes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Escapes {
    Doubled,
    /// DuckDB's `E'…'`, and Spark's texts.
    Backslash,
    /// Spark's `r'…'`, which cannot hold its own quote.
    None,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Place {
    #[default]
    Code,
    Quoted(char, Escapes),
    /// Between two of this tag, such as `$$`.
    Dollars(String),
    LineComment,
    /// Comments nest, and this is the depth.
    BlockComment(usize),
}

#[derive(Debug, Default)]
pub(super) struct Position {
    syntax: Syntax,
    pub place: Place,
    /// The last characters, where they may be the start of something longer.
    recent: String,
    /// The quotes that the last character closed. The same quote again goes on with them.
    just_closed: Option<(char, Escapes)>,
}

impl Position {
    pub fn new(syntax: Syntax) -> Self {
        Self { syntax, ..Self::default() }
    }

    /// Whether a backslash in quotes waits for the character that it escapes.
    pub fn is_after_backslash(&self) -> bool {
        matches!(self.place, Place::Quoted(..)) && self.recent == "\\"
    }

    pub fn advance(&mut self, character: char) {
        match self.place {
            Place::Code => self.in_code(character),
            Place::Quoted(..) if self.is_after_backslash() => self.recent.clear(),
            Place::Quoted(_, Escapes::Backslash) if character == '\\' => self.recent.push('\\'),
            Place::Quoted(quote, escapes) if character == quote => {
                self.enter(Place::Code);
                self.just_closed = Some((quote, escapes));
            }
            Place::Dollars(ref tag) => {
                self.recent.push(character);
                if self.recent.ends_with(tag) {
                    self.enter(Place::Code);
                }
            }
            Place::LineComment if matches!(character, '\n' | '\r') => self.enter(Place::Code),
            Place::BlockComment(depth) => match (self.recent.pop(), character) {
                (Some('*'), '/') if depth == 1 => self.enter(Place::Code),
                (Some('*'), '/') => self.enter(Place::BlockComment(depth - 1)),
                (Some('/'), '*') => self.enter(Place::BlockComment(depth + 1)),
                _ => self.recent.push(character),
            },
            Place::Quoted(..) | Place::LineComment => {}
        }
    }

    fn in_code(&mut self, character: char) {
        if let Some((quote, escapes)) = self.just_closed.take()
            && quote == character
        {
            return self.enter(Place::Quoted(quote, escapes));
        }
        let is_spark = self.syntax == Syntax::Spark;
        match (self.recent.as_str(), character) {
            ("-", '-') => self.enter(Place::LineComment),
            ("/", '*') => self.enter(Place::BlockComment(1)),
            ("r" | "R", '\'' | '"') if is_spark => self.enter(Place::Quoted(character, Escapes::None)),
            (_, '\'' | '"') if is_spark => self.enter(Place::Quoted(character, Escapes::Backslash)),
            (_, '`') if is_spark => self.enter(Place::Quoted('`', Escapes::Doubled)),
            ("e" | "E", '\'') => self.enter(Place::Quoted('\'', Escapes::Backslash)),
            (_, '\'' | '"') => self.enter(Place::Quoted(character, Escapes::Doubled)),
            (tag, '$') if !is_spark && tag.starts_with('$') => self.enter(Place::Dollars(format!("{tag}$"))),
            (word, _) => {
                let is_word = |letter: char| letter.is_alphanumeric() || letter == '_' || letter == '$';
                if !(is_word(character) && word.ends_with(is_word)) {
                    self.recent.clear();
                }
                self.recent.push(character);
            }
        }
    }

    fn enter(&mut self, place: Place) {
        self.place = place;
        self.recent.clear();
    }
}
