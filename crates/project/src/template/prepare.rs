//! Checks a template against our limits, and adds the calls that quoting and changeable lists need.
//!
//! No line is added or removed, so errors keep their line.
//!
//! ```text
//! '{{ name }}'      '{% do _tablemill_wrote("'") %}{{ name }}'{% do _tablemill_wrote("'") %}
//! {{ f([1]) }}      {{ f( ([1]|_tablemill_changeable)) }}
//! ```

use minijinja::machinery::{Span, Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, State};

use super::collections::{self, CHANGING_METHODS};
use super::intent::is_comma_separator;
use super::printer::Printer;

/// The start of every name that is added to a template.
pub(super) const PREFIX: &str = "_tablemill_";

// The parser and the compiler call themselves for each of these, so more could overflow the stack.
const MOST_BRACKETS: usize = 32;
const MOST_TOKENS_IN_A_ROW: usize = 2_000;
const MOST_BRANCHES: usize = 1_000;

/// Words after which `[` starts a list, and is no subscript.
const KEYWORDS: [&str; 8] = ["and", "do", "elif", "else", "if", "in", "not", "or"];

/// A limit that a template is past.
#[derive(Debug)]
pub(crate) struct Excess {
    pub message: String,
    pub offset: usize,
}

pub(super) fn add_hooks(environment: &mut Environment) {
    environment
        .add_function("_tablemill_wrote", |state: &mut State, text: &str| Printer::of(state).wrote(text));
    environment.add_function("_tablemill_open", |state: &mut State| Printer::of(state).open());
    environment.add_function("_tablemill_close", |state: &mut State| Printer::of(state).close());
    environment.add_function("_tablemill_separator", |state: &mut State, text: &str| {
        Printer::of(state).intents.note_separator(text);
    });
    environment.add_filter("_tablemill_changeable", collections::changeable_literal);
    environment.add_filter("_tablemill_assigned", collections::changeable_if_list);
    environment.add_filter("_tablemill_field", collections::checked_field);
}

type Lexeme<'a> = (Token<'a>, Span);

/// Fails if an expression that stands alone is too long or too deep.
pub(crate) fn check_expression(source: &str) -> Result<(), Excess> {
    check_tag(&tokenize(source, true, SyntaxConfig::default()).map_while(Result::ok).collect::<Vec<_>>())
}

pub(super) fn prepare(source: &str) -> Result<String, Excess> {
    let changes_lists = CHANGING_METHODS.iter().any(|method| source.contains(&format!(".{method}(")));
    let mut preparer = Preparer { source, changes_lists, ..Preparer::default() };
    let mut tag = Vec::new();
    for lexeme in tokenize(source, false, SyntaxConfig::default()) {
        match lexeme {
            Ok((Token::TemplateData(text), _)) => preparer.text.push_str(text),
            Ok(end @ (Token::VariableEnd | Token::BlockEnd, _)) => {
                tag.push(end);
                check_tag(&tag)?;
                preparer.tag(&tag)?;
                tag.clear();
            }
            Ok(lexeme) => tag.push(lexeme),
            // The compiler reports the mistake, once it has parsed all that comes before.
            Err(_) => return check_tag(&tag).map(|()| source.to_owned()),
        }
    }
    if !tag.is_empty() {
        return check_tag(&tag).map(|()| source.to_owned());
    }
    // Jinja drops a last line break, but only while it is last.
    preparer.report_text(source.strip_suffix('\n').unwrap_or(source).len(), "");
    Ok(preparer.finish())
}

/// Bounds the depth of the syntax tree. Each operator adds a level, and items between commas stand side by side.
fn check_tag(tag: &[Lexeme]) -> Result<(), Excess> {
    #[derive(Default)]
    struct Level {
        item: usize,
        longest_item: usize,
    }
    let (mut level, mut outer) = (Level::default(), Vec::new());
    for (token, span) in tag {
        let excess = |message| Err(Excess { message, offset: span.start_offset as usize });
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                outer.push(std::mem::take(&mut level))
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                let inner = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                level.item += inner.item.max(inner.longest_item) + 1;
            }
            Token::Comma => level = Level { item: 0, longest_item: level.longest_item.max(level.item) },
            _ => level.item += 1,
        }
        if outer.len() > MOST_BRACKETS {
            return excess(format!("a Jinja expression has brackets more than {MOST_BRACKETS} deep"));
        }
        if level.item > MOST_TOKENS_IN_A_ROW {
            return excess(format!(
                "a Jinja expression has more than {MOST_TOKENS_IN_A_ROW} terms and operators"
            ));
        }
    }
    Ok(())
}

#[derive(Default)]
struct Preparer<'a> {
    source: &'a str,
    changes_lists: bool,
    /// What to add, and before which offset.
    insertions: Vec<(usize, String)>,
    /// The template's own text since the last tag.
    text: String,
    /// For each `if` that is open, the number of `elif`s in it and in those around it.
    branches: Vec<usize>,
    /// After `extends`, text outside of blocks is dropped.
    extends: bool,
    open_blocks: usize,
}

impl Preparer<'_> {
    /// `tag` runs from the token that opens it to the one that closes it.
    fn tag(&mut self, tag: &[Lexeme]) -> Result<(), Excess> {
        let [(opener, first), inner @ .., (_, last)] = tag else { return Ok(()) };
        let (start, end) = (first.start_offset as usize, last.end_offset as usize);
        // What is added beside a tag takes over its `-`, which trims the white space there.
        let before = if self.source[start + 2..].starts_with('-') { "-" } else { "" };
        let after = if self.source[..end - 2].ends_with('-') { "-" } else { "" };
        self.report_text(start, before);
        for (token, _) in inner {
            let text = match token {
                Token::Str(text) => *text,
                Token::String(text) => text,
                _ => continue,
            };
            if is_comma_separator(text) {
                self.call(start, before, &format!("separator({})", serde_json::Value::from(text)), "");
            }
        }
        let keyword = match (opener, inner) {
            (Token::BlockStart, [(Token::Ident(keyword), _), ..]) => *keyword,
            _ => "",
        };
        self.follow_nesting(keyword, start)?;
        // In `{% set name | f(a=1) %}` the `=` is an argument's.
        let assign = inner.iter().find(|(token, _)| matches!(token, Token::Assign | Token::Pipe));
        let assign = assign.filter(|(token, _)| keyword == "set" && matches!(token, Token::Assign));
        match keyword {
            "set" if assign.is_some() => {}
            "macro" | "call" | "set" | "filter" => self.call(end, "", "open()", after),
            "endmacro" | "endcall" | "endset" | "endfilter" => self.call(start, before, "close()", ""),
            "import" | "from" => {
                self.call(start, before, "open()", "");
                self.call(end, "", "close()", after);
            }
            _ => {}
        }
        let filters = self.filters_for_assignment(inner);
        let (Some((_, assign)), Some((_, last)), false) = (assign, inner.last(), filters.is_empty()) else {
            self.wrap_literals(inner);
            return Ok(());
        };
        self.insertions.push((assign.end_offset as usize, " (".into()));
        self.wrap_literals(inner);
        self.insertions.push((last.end_offset as usize, format!("){filters}")));
        Ok(())
    }

    /// The filters that the value of a `{% set … = … %}` must pass through.
    fn filters_for_assignment(&self, tokens: &[Lexeme]) -> String {
        let mut filters = String::new();
        if self.changes_lists {
            filters += &format!("|{PREFIX}assigned");
        }
        if let [_, (Token::Ident(namespace), _), (Token::Dot, _), _, (Token::Assign, _), ..] = tokens {
            filters += &format!("|{PREFIX}field({namespace})");
        }
        filters
    }

    fn follow_nesting(&mut self, keyword: &str, offset: usize) -> Result<(), Excess> {
        match (keyword, self.branches.last_mut()) {
            ("if", outer) => {
                let count = outer.map_or(0, |count| *count);
                self.branches.push(count);
            }
            ("elif", Some(&mut MOST_BRANCHES)) => {
                return Err(Excess {
                    message: format!("an `if` has more than {MOST_BRANCHES} `elif`s"),
                    offset,
                });
            }
            ("elif", Some(count)) => *count += 1,
            ("endif", _) => drop(self.branches.pop()),
            ("extends", _) => self.extends = true,
            ("block" | "macro", _) => self.open_blocks += 1,
            ("endblock" | "endmacro", _) => self.open_blocks = self.open_blocks.saturating_sub(1),
            _ => {}
        }
        Ok(())
    }

    fn report_text(&mut self, offset: usize, trim: &str) {
        let text = std::mem::take(&mut self.text);
        if !text.is_empty() && (!self.extends || self.open_blocks > 0) {
            self.call(offset, trim, &format!("wrote({})", serde_json::Value::from(text)), "");
        }
    }

    fn call(&mut self, offset: usize, trim_before: &str, call: &str, trim_after: &str) {
        self.insertions.push((offset, format!("{{%{trim_before} do {PREFIX}{call} {trim_after}%}}")));
    }

    /// Makes each `[…]` and `{…}` one that methods can change.
    fn wrap_literals(&mut self, tokens: &[Lexeme]) {
        let mut are_literals = Vec::new();
        let mut follows_value = false;
        let mut follows_dot = false;
        for (token, span) in tokens {
            match token {
                Token::BracketOpen | Token::BraceOpen => {
                    are_literals.push(!follows_value);
                    if !follows_value {
                        self.insertions.push((span.start_offset as usize, " (".into()));
                    }
                }
                Token::BracketClose | Token::BraceClose if are_literals.pop() == Some(true) => {
                    self.insertions.push((span.end_offset as usize, format!("|{PREFIX}changeable)")));
                }
                _ => {}
            }
            follows_value = match token {
                Token::Ident(word) => follows_dot || !KEYWORDS.contains(word),
                Token::Str(_) | Token::String(_) | Token::Int(_) => true,
                Token::ParenClose | Token::BracketClose | Token::BraceClose => true,
                _ => false,
            };
            follows_dot = matches!(token, Token::Dot);
        }
    }

    fn finish(mut self) -> String {
        self.insertions.sort_by_key(|(offset, _)| *offset);
        let (mut prepared, mut done) = (String::new(), 0);
        for (offset, insertion) in &self.insertions {
            prepared.extend([&self.source[done..*offset], insertion]);
            done = *offset;
        }
        prepared + &self.source[done..]
    }
}
