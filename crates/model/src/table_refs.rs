//! The tables that SQL for another engine names, found from its words alone.
//!
//! Spark's parser needs a JVM, which planning must not start. This never refuses a query; the engine
//! that runs it judges its syntax.

use std::ops::Range;

use crate::TableName;
use crate::sql_text::{Token, TokenKind, spark_tokens};

/// Words that end the list of tables after `FROM`.
const CLAUSES: [&str; 17] = [
    "where",
    "group",
    "having",
    "order",
    "limit",
    "window",
    "qualify",
    "union",
    "intersect",
    "except",
    "minus",
    "select",
    "cluster",
    "distribute",
    "sort",
    "values",
    "set",
];
/// Words that may follow a table and are not its alias.
const JOINTS: [&str; 16] = [
    "join",
    "inner",
    "left",
    "right",
    "full",
    "cross",
    "natural",
    "semi",
    "anti",
    "on",
    "using",
    "lateral",
    "pivot",
    "unpivot",
    "tablesample",
    "offset",
];
const VOLATILE_CALLS: &[&str] = &[
    "curdate",
    "current_timezone",
    "input_file_name",
    "java_method",
    "now",
    "rand",
    "randn",
    "random",
    "randstr",
    "reflect",
    "shuffle",
    "try_reflect",
    "uniform",
    "uuid",
];
const VOLATILE_WORDS: &[&str] =
    &["current_date", "current_time", "current_timestamp", "current_user", "localtimestamp", "session_user"];
/// Texts that Spark reads the clock for, where it takes them as a date or a timestamp.
const RELATIVE_DAYS: &[&str] = &["now", "today", "tomorrow", "yesterday"];
const DATE_TYPES: &[&str] = &["date", "timestamp", "timestamp_ltz", "timestamp_ntz"];

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub table: TableName,
    pub span: Range<usize>,
    /// Whether the table's own name stands for it in the rest of the query.
    needs_alias: bool,
}

#[derive(Clone, Copy, Default)]
struct Level {
    /// Whether a `FROM` here starts a clause, unlike that of `extract(year from day)`.
    is_query: bool,
    in_from: bool,
}

fn is_name(token: &Token) -> bool {
    matches!(token.kind, TokenKind::Word | TokenKind::QuotedName)
}

fn is_any(token: &Token, words: &[&str]) -> bool {
    words.iter().any(|word| token.is(word))
}

/// The dotted name that starts the tokens, as its parts.
fn path<'a>(tokens: &'a [Token<'a>]) -> Vec<&'a Token<'a>> {
    let dotted = tokens.iter().enumerate().step_by(2);
    dotted
        .take_while(|(at, token)| is_name(token) && (*at == 0 || tokens[at - 1].is(".")))
        .map(|(_, token)| token)
        .collect()
}

/// Each place where `sql` names a table that it does not define itself.
pub fn find(sql: &str) -> Vec<Reference> {
    let tokens = spark_tokens(sql);
    let follows = |at: usize, word: &str| tokens.get(at).is_some_and(|token| token.is(word));
    let defined = defined_names(&tokens);
    let (mut found, mut outer) = (Vec::new(), Vec::new());
    let (mut level, mut expected) = (Level { is_query: true, in_from: false }, false);
    for (at, token) in tokens.iter().enumerate() {
        let was_expected = std::mem::take(&mut expected);
        let after = |word: &str| at > 0 && follows(at - 1, word);
        let compares = after("distinct") && at > 1 && is_any(&tokens[at - 2], &["is", "not"]);
        let opens_query = after("(") && !(at > 1 && follows(at - 2, "trim"));
        let starts_from = token.is("from") && (level.is_query || opens_query) && !compares;
        if token.is("(") {
            outer.push(level);
            (level, expected) = (Level { is_query: was_expected, in_from: was_expected }, was_expected);
        } else if token.is(")") {
            level = outer.pop().unwrap_or(level);
        } else if after(".") {
        } else if is_any(token, &CLAUSES) || token.is("with") || (token.is("view") && after("lateral")) {
            level = Level { is_query: true, in_from: false };
        } else if starts_from || token.is("join") || (token.is(",") && level.in_from) {
            (level.in_from, expected) = (true, true);
        } else if was_expected
            && !token.is("lateral")
            && let parts @ [.., last] = &path(&tokens[at..])[..]
        {
            let next = tokens.get(at + 2 * parts.len() - 1);
            let table =
                TableName::new(parts.iter().map(|part| part.unquoted()).collect::<Vec<_>>().join("."));
            if !next.is_some_and(|next| next.is("(")) && !defined.contains(&table) {
                let has_alias = next
                    .is_some_and(|next| is_name(next) && !is_any(next, &CLAUSES) && !is_any(next, &JOINTS));
                let needs_alias = !has_alias
                    && !next.is_some_and(|next| is_any(next, &["tablesample", "pivot", "unpivot"]));
                found.push(Reference { table, span: token.span.start..last.span.end, needs_alias });
            }
        }
    }
    found
}

/// The names of common table expressions: `name as (`, or `name (a, b) as (`.
fn defined_names(tokens: &[Token]) -> Vec<TableName> {
    let definitions = (1..tokens.len())
        .filter(|&at| tokens[at].is("as") && tokens.get(at + 1).is_some_and(|next| next.is("(")));
    let name = |at: usize| match tokens[at - 1].is(")") {
        true => tokens[..at].iter().rposition(|token| token.is("("))?.checked_sub(1),
        false => Some(at - 1),
    };
    definitions.filter_map(name).map(|at| TableName::new(tokens[at].unquoted())).collect()
}

/// `sql` with each table replaced by the view that `view` names for it, if any. Its lines stay as they are.
pub fn rewrite(sql: &str, mut view: impl FnMut(&TableName) -> Option<String>) -> String {
    let quoted = |name: &str| format!("`{}`", name.replace('`', "``"));
    let references: Vec<_> =
        find(sql).into_iter().filter_map(|found| Some((view(&found.table)?, found))).collect();
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    for (view, Reference { table, span, needs_alias }) in &references {
        edits.push((
            span.clone(),
            if *needs_alias { format!("{} {}", quoted(view), quoted(table.table())) } else { quoted(view) },
        ));
    }
    // `raw.orders.id` becomes `orders.id`.
    let tokens = spark_tokens(sql);
    for window in tokens.windows(4).filter(|window| window[1].is(".") && window[3].is(".")) {
        let table = TableName::within(&window[0].unquoted(), &window[2].unquoted());
        if references.iter().any(|(_, found)| found.table == table && found.needs_alias) {
            edits.push((window[0].span.start..window[2].span.start, String::new()));
        }
    }
    edits.sort_by_key(|(span, _)| std::cmp::Reverse(span.start));
    let mut text = sql.to_owned();
    edits.into_iter().for_each(|(span, new)| text.replace_range(span, &new));
    text
}

/// Why the query may give another result from the same tables, if it may.
pub fn volatile(sql: &str) -> Option<String> {
    let tokens = spark_tokens(sql);
    let count = |word: &str| tokens.iter().filter(|token| token.is(word)).count();
    let has_unseeded_sample = count("tablesample") > count("repeatable");
    let is_volatile = |(at, token): &(usize, &Token)| {
        let follows =
            |offset: usize, symbol: &str| tokens.get(at + offset).is_some_and(|next| next.is(symbol));
        is_any(token, VOLATILE_WORDS)
            || (is_any(token, VOLATILE_CALLS) && follows(1, "("))
            || (token.is("unix_timestamp") && follows(1, "(") && follows(2, ")"))
            || (token.is("tablesample") && has_unseeded_sample)
            || is_relative_date(&tokens, *at)
    };
    tokens
        .iter()
        .enumerate()
        .find(is_volatile)
        .map(|(_, token)| format!("`{}` depends on the clock or on chance", token.text))
}

/// Whether the token at `at` is a text such as `'today'`, in a place where it is likely to be a date.
fn is_relative_date(tokens: &[Token], at: usize) -> bool {
    if tokens[at].kind != TokenKind::Literal {
        return false;
    }
    let text = tokens[at].unquoted().to_lowercase();
    if !RELATIVE_DAYS.contains(&text.trim()) {
        return false;
    }
    let is = |offset: isize, words: &[&str]| {
        at.checked_add_signed(offset).and_then(|at| tokens.get(at)).is_some_and(|token| is_any(token, words))
    };
    let is_typed =
        is(-1, DATE_TYPES) || (is(1, &["as"]) && is(2, DATE_TYPES)) || (is(1, &[":"]) && is(3, DATE_TYPES));
    let is_converted = is(-1, &["("])
        && (is(-2, DATE_TYPES) || is(-2, &["to_date", "to_timestamp", "date_add", "date_sub", "datediff"]));
    let is_bound = is(-1, &["<", "between"])
        || (is(-1, &[">"]) && !is(-2, &["<", "=", "-"]))
        || (is(-1, &["="]) && is(-2, &["<", ">"]))
        || (is(-1, &["and"]) && is(-3, &["between"]));
    is_typed || is_converted || is_bound
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_tables_and_nothing_else() {
        let sql = r#"with c (n) as (select extract(year from d), 'it\'s from x.no' from a.one), e as (from a.two)
            select "from y.no", trim(from s), t.from, n is not distinct from m from c, (a.three t left join `a`.`fo ur` on f(x, y)), range(3),
            lateral (select 1) l, a.five lateral view explode(m) v as k, w -- from z.no
            where n in (select 1 from e, six) order by p, q"#;
        let tables: Vec<_> = find(sql).into_iter().map(|found| found.table.to_string()).collect();
        assert_eq!(tables, ["a.one", "a.two", "a.three", "a.fo ur", "a.five", "six"]);
    }

    #[test]
    fn the_clock_and_chance_are_found_in_any_spelling() {
        for sql in [
            "select date 'today'",
            "select cast('NOW' as timestamp)",
            "select 'yesterday'::date",
            "select to_date('tomorrow')",
            "select 1 from t where day >= 'today'",
            "select reflect('java.lang.System', 'getenv', 'REGION')",
            "from a tablesample (1 percent) repeatable (1), b tablesample (1 percent)",
        ] {
            assert!(volatile(sql).is_some(), "{sql}");
        }
        for sql in ["select 'today' as label", "select now from t where label <> 'now' or label = 'today'"] {
            assert_eq!(volatile(sql), None, "{sql}");
        }
    }

    #[test]
    fn a_replaced_table_keeps_its_name_in_the_query() {
        let rewritten = rewrite("select raw.a.id, b.n from raw.a join raw.b as b, kept", |table| {
            table.collection().map(|_| format!("v{}", table.table()))
        });
        assert_eq!(rewritten, "select a.id, b.n from `va` `a` join `vb` as b, kept");
    }
}
