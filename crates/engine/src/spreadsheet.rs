//! CSV that a spreadsheet can open without running any of it.

/// Null is an empty field, and empty text is `""`.
pub(crate) fn push_row(csv: &mut String, row: impl Iterator<Item = Option<impl AsRef<str>>>) {
    for (position, cell) in row.enumerate() {
        csv.extend((position > 0).then_some(','));
        let Some(cell) = cell else { continue };
        // Where decimals have commas, spreadsheets start a cell at each `;`, inside these quotes too.
        let pieces = cell
            .as_ref()
            .split(';')
            .map(|piece| format!("{}{piece}", if is_formula(piece) { "'" } else { "" }));
        match pieces.collect::<Vec<_>>().join(";") {
            text if text.is_empty() || text.contains([',', ';', '"', '\t', '\n', '\r']) => {
                csv.extend(["\"", &text.replace('"', "\"\""), "\""]);
            }
            text => csv.push_str(&text),
        }
    }
    csv.push_str("\r\n");
}

fn is_formula(text: &str) -> bool {
    let is_number = text.ends_with(|last: char| last.is_ascii_digit()) && text.parse::<f64>().is_ok();
    let start =
        text.trim_start_matches(|first: char| first.is_whitespace() || first.is_control() || first == '"');
    start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) && !(is_number && text.starts_with('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_become_text_and_negative_numbers_stay() {
        let written = |cell: &str| {
            let mut csv = String::new();
            push_row(&mut csv, [Some(cell), None].into_iter());
            csv.strip_suffix(",\r\n").unwrap().to_owned()
        };
        for same in ["-5", "-0.10", "-1e-07", "-9223372036854775808", "a=b", "2026-01-01", "x -1"] {
            assert_eq!(written(same), same);
        }
        for formula in ["=1+1", "+1", "-1+1", "-inf", "-", "@SUM(A1)", " =1", "＝1", "-1e"] {
            assert_eq!(written(formula), format!("'{formula}"));
        }
        assert_eq!(written("\t=1"), "\"'\t=1\"");
        assert_eq!(written("a;=1;-2"), "\"a;'=1;-2\"");
        assert_eq!((written(""), written("a\"b")), ("\"\"".to_owned(), "\"a\"\"b\"".to_owned()));
    }
}
