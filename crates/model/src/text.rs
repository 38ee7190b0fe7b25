//! Small pieces of wording that messages share.

use std::fmt::Display;

/// "did you mean …?" for the candidate nearest to `typed`, if one is near enough to be a slip.
pub fn did_you_mean<T: Display>(typed: &str, candidates: impl IntoIterator<Item = T>) -> Option<String> {
    let typed = typed.to_lowercase();
    let last_part = |name: &str| name.rsplit('.').next().map(str::to_owned);
    let allowed = (typed.chars().count() / 3).max(1);
    candidates
        .into_iter()
        .filter_map(|candidate| {
            let lower = candidate.to_string().to_lowercase();
            let distance = strsim::osa_distance(&typed, &lower);
            let same_table = last_part(&lower) == last_part(&typed);
            let distance = if same_table { distance.min(allowed) } else { distance };
            (distance <= allowed).then_some((distance, candidate))
        })
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, nearest)| format!("did you mean `{nearest}`?"))
}

/// The nearest candidate or, failing that, all of them.
pub fn nearest_or_all<T: Display>(typed: &str, candidates: impl IntoIterator<Item = T> + Clone) -> String {
    did_you_mean(typed, candidates.clone()).unwrap_or_else(|| format!("choose from {}", listed(candidates)))
}

/// Names in backticks, separated by commas.
pub fn listed<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    joined(items.into_iter().map(|item| format!("`{item}`")), ", ")
}

pub fn joined<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// `1,204 rows`, `1 row`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// The line, from 1, that holds the byte at `offset`.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_slips_and_missing_collections_only() {
        let tables = ["raw.orders", "sales.daily"];
        assert_eq!(did_you_mean("raw.odrers", tables).unwrap(), "did you mean `raw.orders`?");
        assert_eq!(did_you_mean("daily", tables).unwrap(), "did you mean `sales.daily`?");
        assert_eq!(did_you_mean("hr.people", tables), None);
    }

    #[test]
    fn counts_read_naturally() {
        assert_eq!(counted(1, "row"), "1 row");
        assert_eq!(counted(1_002_030, "row"), "1,002,030 rows");
    }
}
