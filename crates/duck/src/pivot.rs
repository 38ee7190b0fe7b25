//! Lets DuckDB's parser show us a `PIVOT` whose columns come from the data.
//!
//! It refuses to serialize one, because it expands into several statements. Giving each `ON` item a
//! fixed list makes it a plain query that reads the same tables. That text is parsed and never run.

use tablemill_model::sql_text::{Token, tokens};

const AFTER_ON: [&str; 10] =
    ["using", "group", "order", "limit", "offset", "union", "except", "intersect", "into", ")"];

pub(crate) struct Pinned {
    pub text: String,
    /// What was inserted, and at which offset of the original, in order.
    insertions: Vec<(usize, &'static str)>,
}

impl Pinned {
    pub fn unchanged(query: &str) -> Self {
        Self { text: query.to_owned(), insertions: Vec::new() }
    }

    pub fn new(query: &str) -> Self {
        let tokens = tokens(query);
        let mut insertions = Vec::new();
        for start in (0..tokens.len()).filter(|&at| tokens[at].is("pivot") || tokens[at].is("pivot_wider")) {
            for item in on_items(&tokens[start + 1..]) {
                let [first, ..] = item else { continue };
                let level = top_level(item);
                let end = level.iter().find(|&&at| item[at].is("as")).map_or(item.len(), |&at| at.max(1));
                let opens_query =
                    |token: &Token| ["select", "from", "with"].iter().any(|word| token.is(word));
                let has_list =
                    level.iter().any(|&at| item[at].is("in") && !item.get(at + 2).is_some_and(opens_query));
                if !has_list {
                    insertions
                        .extend([(first.span.start, " coalesce("), (item[end - 1].span.end, ") in (1) ")]);
                }
            }
        }
        insertions.sort_by_key(|(offset, _)| *offset);
        let mut text = query.to_owned();
        insertions.iter().rev().for_each(|(offset, insertion)| text.insert_str(*offset, insertion));
        Self { text, insertions }
    }

    pub fn original_offset(&self, mut offset: usize) -> Option<usize> {
        if offset > self.text.len() {
            return None;
        }
        for (at, insertion) in &self.insertions {
            if offset > *at {
                offset = offset.saturating_sub(insertion.len()).max(*at);
            }
        }
        Some(offset)
    }
}

/// The positions of the tokens outside all brackets, up to and including one that closes too many.
fn top_level(tokens: &[Token]) -> Vec<usize> {
    let mut positions = Vec::new();
    let mut depth = 0;
    for (at, token) in tokens.iter().enumerate() {
        if depth == 0 {
            positions.push(at);
        }
        match token.text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" if depth == 0 => break,
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
    }
    positions
}

/// The items between commas in the `ON` clause of the `PIVOT` that `tokens` follow.
fn on_items<'a, 'b>(tokens: &'a [Token<'b>]) -> Vec<&'a [Token<'b>]> {
    let level = top_level(tokens);
    let ends = |at: &usize| AFTER_ON.iter().any(|word| tokens[*at].is(word));
    let Some(first_on) = level.iter().position(|&at| tokens[at].is("on")) else { return Vec::new() };
    let end = level[first_on..].iter().copied().find(ends).unwrap_or(tokens.len());
    // Joins in the pivoted table have their own `ON`, so the clause starts at the last one.
    let on = level.iter().copied().rfind(|&at| at < end && tokens[at].is("on")).unwrap_or_default();
    let commas = level.iter().copied().filter(|&at| on < at && at < end && tokens[at].is(","));
    let bounds: Vec<usize> = [on].into_iter().chain(commas).chain([end]).collect();
    bounds.windows(2).map(|pair| &tokens[pair[0] + 1..pair[1]]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_items_without_a_fixed_list_are_pinned() {
        let query = "from (pivot a.b on x, f(y, z), w in (1, 2), v in (select 1) using sum(n)), c.d";
        let pinned = Pinned::new(query);
        assert_eq!(
            pinned.text.split_whitespace().collect::<Vec<_>>().join(" "),
            "from (pivot a.b on coalesce(x) in (1) , coalesce(f(y, z)) in (1) , w in (1, 2), \
             coalesce(v in (select 1)) in (1) using sum(n)), c.d"
        );
        assert_eq!(pinned.original_offset(pinned.text.find("c.d").unwrap()), query.find("c.d"));
    }
}
