//! `with` tables that both a call and another part of the query read.
//!
//! A call runs apart from its query, so each would compute such a table, and `uuid()` or `limit` in it could
//! give them different rows. It is frozen in a temporary table first.

use std::ops::Range;

use tablemill_duck::Session;
use tablemill_model::Result;
use tablemill_model::sql_text::{TokenKind, identifier, tokens};

use super::{Site, TEMPORARY, new_table};

/// The query with the first such table frozen, or `None` if there is none left.
pub(super) fn freeze_one(session: &mut Session, site: &Site, with_rows: bool) -> Result<Option<String>> {
    let Some(position) = first_shared(site) else { return Ok(None) };
    let (cte, table) = (&site.call.ctes[position], new_table());
    let limit = if with_rows { "" } else { " limit 0" };
    let rows = site.within(&site.call.ctes[..=position], format!("from {}{limit}", identifier(&cte.name)));
    session.execute(&format!("create temp table {table} as {rows}"))?;
    let lines = "\n".repeat(site.part(&cte.body).matches('\n').count());
    Ok(Some(format!("{}from {table}{lines}{}", &site.text[..cte.body.start], &site.text[cte.body.end..])))
}

/// A column that has a table's name counts as a use of it, which only costs a copy.
fn first_shared(site: &Site) -> Option<usize> {
    let call = site.call;
    let with_left = call.left.as_ref().map_or(call.span.start, |left| left.start)..call.span.end;
    let mut read = vec![with_left];
    let mut first = None;
    for (position, cte) in call.ctes.iter().enumerate().rev() {
        let uses = |range: &Range<usize>| count_uses(site.part(range), &cte.name);
        let number = site.part(&cte.body).trim().strip_prefix(&format!("from {TEMPORARY}"));
        let is_frozen = number.is_some_and(|number| number.parse::<u64>().is_ok());
        if read.iter().all(|range| uses(range) == 0) || is_frozen {
            continue;
        }
        read.push(cte.body.clone());
        if uses(&(cte.body.end..site.text.len())) > 1 {
            first = Some(position);
        }
    }
    first
}

/// How often `name` stands in `sql`, other than before a column's name.
fn count_uses(sql: &str, name: &str) -> usize {
    let tokens = tokens(sql);
    let is_use = |at: &usize| {
        matches!(tokens[*at].kind, TokenKind::Word | TokenKind::QuotedName)
            && tokens[*at].unquoted().eq_ignore_ascii_case(name)
            && !tokens.get(at + 1).is_some_and(|next| next.is("."))
    };
    (0..tokens.len()).filter(is_use).count()
}
