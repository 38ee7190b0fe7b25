//! Whether the order of a result's rows is part of the result.

use crate::Schema;
use crate::sql_text::{Token, TokenKind, tokens};

#[derive(Clone, Debug, PartialEq)]
pub enum RowOrder {
    /// The same rows in any order are the same result.
    Undefined,
    /// Every row has its place.
    Exact,
    /// Rows that agree in these columns may change places.
    SortedBy(Vec<String>),
}

impl RowOrder {
    /// The order that a query asks for, given the columns of its result.
    pub fn of_query(sql: &str, columns: &Schema) -> Self {
        let tokens = tokens(sql);
        // For each open bracket, whether it holds a query, and not a window or a function's arguments.
        let mut brackets: Vec<bool> = Vec::new();
        let mut order = Self::Undefined;
        for (position, token) in tokens.iter().enumerate() {
            let rest = &tokens[position + 1..];
            let next_is =
                |words: &[&str]| rest.first().is_some_and(|next| words.iter().any(|word| next.is(word)));
            if token.is("(") {
                brackets.push(next_is(&["select", "from", "with", "values", "pivot", "unpivot", "("]));
            } else if token.is(")") {
                brackets.pop();
            } else if token.is("order") && next_is(&["by"]) {
                match brackets.last() {
                    None => return sort_columns(&rest[1..], columns).map_or(Self::Exact, Self::SortedBy),
                    // DuckDB keeps a subquery's order where it can, and people rely on that.
                    Some(true) => order = Self::Exact,
                    Some(false) => {}
                }
            }
        }
        order
    }
}

/// The result's columns that the terms of an `order by` name; `None` if a term is anything else.
fn sort_columns(clause: &[Token<'_>], columns: &Schema) -> Option<Vec<String>> {
    let is_end = |token: &Token| ["limit", "offset", "fetch"].iter().any(|word| token.is(word));
    let is_direction =
        |token: &Token| ["asc", "desc", "nulls", "first", "last"].iter().any(|word| token.is(word));
    let terms = &clause[..clause.iter().position(is_end).unwrap_or(clause.len())];
    let mut names = Vec::new();
    for term in terms.split(|token| token.is(",")) {
        let (name, rest) = term.split_first()?;
        if name.is("all") || !rest.iter().all(is_direction) {
            return None;
        }
        let column = match (name.kind, name.text.parse::<usize>()) {
            (TokenKind::Word, Ok(number)) => columns.get(number.checked_sub(1)?),
            (TokenKind::Word | TokenKind::QuotedName, _) => columns.find(&name.unquoted()),
            _ => None,
        };
        names.push(column?.name.clone());
    }
    Some(names)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Column, Type};

    #[test]
    fn only_an_order_of_rows_counts() {
        let columns =
            Schema::new(vec![Column::new("a", Type::Text), Column::new("B c", Type::Text)]).unwrap();
        let by = |names: &[&str]| RowOrder::SortedBy(names.iter().map(|name| (*name).to_owned()).collect());
        for (sql, expected) in [
            ("from t", RowOrder::Undefined),
            ("select 'order by a' -- order by a", RowOrder::Undefined),
            ("select list(a order by b), rank() over (order by a) from t", RowOrder::Undefined),
            ("from t ORDER BY A desc nulls first, 2 limit 3", by(&["a", "B c"])),
            ("from (from t order by x) order by \"b c\"", by(&["B c"])),
            ("select a from t order by hidden", RowOrder::Exact),
            ("from t order by lower(a), 1", RowOrder::Exact),
            ("from t order by t.a", RowOrder::Exact),
            ("from t order by all", RowOrder::Exact),
            ("with s as (from t order by a) from s", RowOrder::Exact),
            ("(from t order by a)", RowOrder::Exact),
        ] {
            assert_eq!(RowOrder::of_query(sql, &columns), expected, "{sql}");
        }
    }
}
