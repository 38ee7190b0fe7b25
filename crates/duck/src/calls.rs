//! Calls of Python table functions in a query: `table(f(a) over (partition by k order by d))`.
//!
//! DuckDB's parser does not know this form, so it is found among the tokens. Everything inside and
//! around a call stays text, for DuckDB to read.

use std::ops::Range;

use tablemill_model::sql_text::{Token, TokenKind, tokens};
use tablemill_model::{Error, Result};

use crate::Failure;

const JOIN_KINDS: [&str; 11] =
    ["anti", "asof", "cross", "full", "inner", "left", "natural", "outer", "positional", "right", "semi"];

/// The words that can follow a table in `from`, and so are not its alias.
const CLAUSES: [&str; 19] = [
    "except",
    "fetch",
    "group",
    "having",
    "intersect",
    "join",
    "limit",
    "offset",
    "on",
    "order",
    "pivot",
    "qualify",
    "select",
    "tablesample",
    "union",
    "unpivot",
    "using",
    "where",
    "window",
];

/// Texts are ranges of the query.
#[derive(Debug, Default)]
pub struct Call {
    /// Without quotes; qualifiers are parted by dots.
    pub name: String,
    /// From `table` to its closing parenthesis.
    pub span: Range<usize>,
    /// Each one's name, if it has one, and its value.
    pub arguments: Vec<(Option<String>, Range<usize>)>,
    pub partition: Vec<Range<usize>>,
    pub order: Option<Range<usize>>,
    pub has_alias: bool,
    /// The tables before it in `from`, if it is called for each of their rows.
    pub left: Option<Range<usize>>,
    /// What stands between those tables and the call, such as `cross join`.
    pub join: Range<usize>,
    /// Whether that is a join with no `on` or `using`, which DuckDB would refuse.
    pub lacks_condition: bool,
    /// The `with` tables that it can see, outermost first.
    pub ctes: Vec<Cte>,
    name_span: Range<usize>,
}

/// A `with` table.
#[derive(Debug)]
pub struct Cte {
    /// Without quotes.
    pub name: String,
    /// What stands between its parentheses.
    pub body: Range<usize>,
    /// From the word `with` to the end of this table.
    pub clause: Range<usize>,
}

/// The calls in the order of their ends, so that each comes after all those whose rows it can read.
pub fn find(query: &str) -> Result<Vec<Call>, Failure> {
    let tokens = Tokens(tokens(query));
    let starts = (0..tokens.0.len()).filter(|&at| tokens.is(at, "table") && tokens.is(at + 1, "("));
    let located = |at: usize| tokens.call(at).map_err(|error| Failure::at(error, tokens.0[at].span.start));
    let mut calls = starts.map(located).collect::<Result<Vec<_>, _>>()?;
    calls.sort_by_key(|call| call.span.end);
    Ok(calls)
}

/// A query of the same length that reads the same tables, and that DuckDB can parse. It is never run.
pub(crate) fn disguised(query: &str, calls: &[Call]) -> String {
    let mut text = query.to_owned();
    let mut overwrite = |span: &Range<usize>, with: &str| {
        text.replace_range(span.clone(), &format!("{with:width$}", width = span.len()));
    };
    for call in calls {
        overwrite(&(call.span.start..call.span.start + "table".len()), "range");
        overwrite(&call.name_span, "f");
        if call.lacks_condition {
            overwrite(&call.join, ",");
        }
    }
    text
}

struct Tokens<'a>(Vec<Token<'a>>);

impl Tokens<'_> {
    fn is(&self, at: usize, text: &str) -> bool {
        self.0.get(at).is_some_and(|token| token.is(text))
    }

    fn is_any(&self, at: usize, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(at, text))
    }

    fn is_name(&self, at: usize) -> bool {
        self.0.get(at).is_some_and(|token| matches!(token.kind, TokenKind::Word | TokenKind::QuotedName))
    }

    fn text(&self, positions: Range<usize>) -> Range<usize> {
        self.0[positions.start].span.start..self.0[positions.end - 1].span.end
    }

    fn depth_change(&self, at: usize) -> i32 {
        i32::from(self.is_any(at, &["(", "[", "{"])) - i32::from(self.is_any(at, &[")", "]", "}"]))
    }

    /// The positions from `start` on that are outside all brackets, until one closes that was open before.
    fn level(&self, start: usize) -> (Vec<usize>, Option<usize>) {
        let (mut positions, mut depth) = (Vec::new(), 0);
        for at in start..self.0.len() {
            if depth + self.depth_change(at) < 0 {
                return (positions, Some(at));
            }
            positions.extend((depth == 0).then_some(at));
            depth += self.depth_change(at);
        }
        (positions, None)
    }

    /// Where the innermost brackets around `at` begin to hold tokens.
    fn level_start(&self, at: usize) -> usize {
        let mut depth = 0;
        let opens = |before: &usize| {
            depth += self.depth_change(*before);
            depth > 0
        };
        (0..at).rev().find(opens).map_or(0, |open| open + 1)
    }

    /// The items between commas. `None` if one is empty.
    fn items(&self, positions: Range<usize>) -> Option<Vec<Range<usize>>> {
        let commas = self.level(positions.start).0.into_iter();
        let mut start = positions.start;
        let item = |end: usize| Some(std::mem::replace(&mut start, end + 1)..end).filter(|at| !at.is_empty());
        commas.filter(|&at| at < positions.end && self.is(at, ",")).chain([positions.end]).map(item).collect()
    }

    fn call(&self, start: usize) -> Result<Call> {
        let mut call = Call::default();
        let end = self.read_call(start, &mut call).ok_or_else(|| {
            Error::step("this is not a call of a table function")
                .hint("write `table(f(a, b))`, or `table(f(a, b) over (partition by k order by d))`")
        })?;
        call.span = self.text(start..end);
        call.has_alias = self.is_name(end) && !self.is_any(end, &CLAUSES) && !self.is_any(end, &JOIN_KINDS);
        self.read_left(start, end + usize::from(self.is(end, "as")) + usize::from(call.has_alias), &mut call);
        call.ctes = self.ctes(start)?;
        Ok(call)
    }

    /// Gives the position after the call.
    fn read_call(&self, start: usize, call: &mut Call) -> Option<usize> {
        let mut open = start + 3;
        while self.is(open, ".") {
            open += 2;
        }
        let parts = (start + 2..open).step_by(2).map(|at| self.is_name(at).then(|| self.0[at].unquoted()));
        call.name = parts.collect::<Option<Vec<_>>>()?.join(".");
        call.name_span = self.text(start + 2..open);
        let mut close = self.level(open + 1).1.filter(|_| self.is(open, "("))?;
        for item in if close > open + 1 { self.items(open + 1..close)? } else { Vec::new() } {
            let marks = |first, second| self.is(item.start + 1, first) && self.is(item.start + 2, second);
            call.arguments.push(match item.len() > 3 && (marks("=", ">") || marks(":", "=")) {
                true => (Some(self.0[item.start].unquoted()), self.text(item.start + 3..item.end)),
                false => (None, self.text(item)),
            });
        }
        if self.is(close + 1, "over") && self.is(close + 2, "(") {
            close = self.read_window(close + 3, call)?;
        }
        self.is(close + 1, ")").then_some(close + 2)
    }

    /// Gives the position of the window's closing parenthesis.
    fn read_window(&self, start: usize, call: &mut Call) -> Option<usize> {
        let (level, close) = self.level(start);
        let close = close?;
        let clause = |word| level.iter().copied().find(|&at| self.is(at, word) && self.is(at + 1, "by"));
        let order = clause("order").unwrap_or(close);
        if order < close {
            call.order = self.items(order + 2..close).map(|_| self.text(order + 2..close));
            call.order.as_ref()?;
        }
        if order > start {
            let keys = self.items(clause("partition").filter(|&at| at == start)? + 2..order)?;
            call.partition = keys.into_iter().map(|key| self.text(key)).collect();
        }
        Some(close)
    }

    fn read_left(&self, start: usize, mut after: usize, call: &mut Call) {
        if self.is(after, "(") {
            after = self.level(after + 1).1.map_or(after, |close| close + 1);
        }
        let before = |at: usize, words: &[&str]| at > 0 && self.is_any(at - 1, words);
        let mut join = start - usize::from(before(start, &["lateral"]));
        if before(join, &["join"]) {
            join -= 1;
            while before(join, &JOIN_KINDS) {
                join -= 1;
            }
        } else if before(join, &[","]) {
            join -= 1;
        } else {
            return;
        }
        call.join = self.0[join].span.start..call.span.start;
        call.lacks_condition = self.is_any(join, &["join", "inner"]) && !self.is_any(after, &["on", "using"]);
        let level = self.level_start(join);
        let opens_from = |&at: &usize| at < join && self.is(at, "from") && !self.is_distinct_from(at);
        // With no `from` at its level, the call is in a join that has parentheses of its own.
        let first = self.level(level).0.into_iter().rfind(opens_from).map_or(level, |from| from + 1);
        if first < join && self.is_any(join, &[",", "cross", "inner", "join", "left"]) {
            call.left = Some(self.text(first..join));
        }
    }

    fn is_distinct_from(&self, from: usize) -> bool {
        from > 1 && self.is(from - 1, "distinct") && self.is_any(from - 2, &["is", "not"])
    }

    fn ctes(&self, call: usize) -> Result<Vec<Cte>> {
        let (mut ctes, mut inner) = (Vec::new(), call);
        loop {
            let start = self.level_start(inner);
            if self.is(start, "with") {
                ctes.splice(..0, self.visible_ctes(start, call)?);
            }
            if start == 0 {
                return Ok(ctes);
            }
            inner = start - 1;
        }
    }

    /// The tables of the `with` clause at `with` that end before `call`.
    fn visible_ctes(&self, with: usize, call: usize) -> Result<Vec<Cte>> {
        let is_recursive = self.is(with + 1, "recursive");
        let (mut name, mut visible) = (with + 1 + usize::from(is_recursive), Vec::new());
        let opens_body = |&at: &usize| self.is(at, "(") && self.is_any(at - 1, &["as", "materialized"]);
        for open in self.level(with).0.into_iter().filter(opens_body) {
            let Some(close) = self.level(open + 1).1 else { break };
            if close > call {
                let names_itself = |at: usize| self.0[at].is(self.0[name].text);
                if is_recursive && (open..close).any(names_itself) {
                    return Err(Error::step("a table function cannot be called in a recursive query")
                        .hint("call it in a `with` table of its own, before or after the recursive one"));
                }
                break;
            }
            visible.push(Cte {
                name: self.0[name].unquoted(),
                body: self.0[open].span.end..self.0[close].span.start,
                clause: self.text(with..close + 1),
            });
            if !self.is(close + 1, ",") {
                break;
            }
            name = close + 2;
        }
        Ok(visible)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_knows_its_parts_and_what_it_can_see() {
        let query = "with a as (select 1), b as (select x is distinct from y from a, c join d using (k) \
                     cross join table(s.\"F\"(g(1, 2), n => [3, 4]) over (partition by k, j order by d desc)) z), \
                     c as (select 2) from b";
        let [call] = &find(query).unwrap()[..] else { panic!("one call") };
        let text = |range: &Range<usize>| &query[range.clone()];
        assert_eq!(call.name, "s.F");
        let arguments: Vec<_> = call.arguments.iter().map(|(name, at)| (name.as_deref(), text(at))).collect();
        assert_eq!(arguments, [(None, "g(1, 2)"), (Some("n"), "[3, 4]")]);
        assert_eq!(call.partition.iter().map(text).collect::<Vec<_>>(), ["k", "j"]);
        assert_eq!(call.order.as_ref().map(text), Some("d desc"));
        assert_eq!(call.left.as_ref().map(text), Some("a, c join d using (k)"));
        let [cte] = &call.ctes[..] else { panic!("one table") };
        assert_eq!(
            (&*cte.name, text(&cte.body), text(&cte.clause)),
            ("a", "select 1", "with a as (select 1)")
        );
        assert!(call.has_alias);
    }

    #[test]
    fn any_tokens_give_calls_or_an_error_and_the_disguise_keeps_offsets() {
        let words = [
            "table(",
            "table(é(",
            "f(",
            ")",
            "))",
            ",",
            "over (",
            "partition by",
            "order by",
            "a",
            "with",
            "as (",
            "from",
            "join",
            "lateral",
            "=>",
            ".",
            "recursive",
            "'table(f())'",
            "table(f(a))",
        ];
        let mut random = 7_u64;
        for _ in 0..20_000 {
            let mut next = || {
                random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                (random >> 33) as usize
            };
            let query = (0..next() % 12).map(|_| words[next() % words.len()]).collect::<Vec<_>>().join(" ");
            if let Ok(calls) = find(&query) {
                let disguise = disguised(&query, &calls);
                assert_eq!(disguise.len(), query.len(), "{query}");
                assert!(find(&disguise).unwrap().is_empty(), "{query}");
            }
        }
    }
}
