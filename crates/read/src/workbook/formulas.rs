//! A sheet's formulas: whether they have been calculated, and which of them are totals.

use std::collections::HashSet;

use calamine::{DataRef, XlsxFormulaMetadata};
use tablemill_model::{Error, Limit, Result};

use super::archive::Contents;
use super::{Workbook, cell, damaged};
use crate::row::Origin;

/// The numbers of the rows with a formula that sums the cells above it, or those below it.
///
/// Fails if the formulas were written and never calculated, which leaves no result, or zero for every one.
pub(super) fn sums(
    workbook: &mut Workbook,
    origin: Origin,
    contents: &Contents,
    limit: &Limit,
) -> Result<HashSet<usize>> {
    let mut cells = workbook.worksheet_cells_reader(origin.sheet.unwrap_or_default()).map_err(damaged)?;
    let (mut first_zero, mut has_result, mut lacking) = (None, false, None);
    let mut sums = HashSet::new();
    while lacking.is_none()
        && let Some(cell) = cells.next_cell_with_formula_metadata().map_err(damaged)?
    {
        let Some(formula) = &cell.formula else { continue };
        if let XlsxFormulaMetadata::Normal { formula } | XlsxFormulaMetadata::Shared { formula, .. } = formula
            && sums_own_column(formula, cell.pos)
        {
            sums.insert(cell.pos.0 as usize + 1);
        }
        match cell.value {
            DataRef::Empty => lacking = Some(cell.pos),
            DataRef::Float(0.0) => first_zero = first_zero.or(Some(cell.pos)),
            DataRef::DateTime(moment) if moment.as_f64() == 0.0 => first_zero = first_zero.or(Some(cell.pos)),
            _ => has_result = true,
        }
        limit.check()?;
    }
    let Some(position) = lacking.or(first_zero.filter(|_| contents.is_uncalculated && !has_result)) else {
        return Ok(sums);
    };
    let error = Error::step(format!("the formula in {} has never been calculated", cell::name(position)));
    origin
        .fail(position.0 as usize + 1, error.hint("open the workbook in a spreadsheet program, and save it"))
}

/// Such as `SUM(B2:B4)`, `B2+B3+B4` or `SUBTOTAL(109,Sales[amount])` in `B5`. A running total is none, since it
/// reads its own row or another column.
fn sums_own_column(formula: &str, position: (u32, u32)) -> bool {
    let formula = formula.replace(['$', ' '], "").to_ascii_uppercase();
    let formula = formula.trim_start_matches(['=', '+']);
    let is_call = ["SUM(", "SUBTOTAL(", "AGGREGATE(", "AVERAGE(", "MEDIAN(", "COUNT(", "COUNTA("]
        .iter()
        .any(|name| formula.contains(name));
    if formula.contains('!') || (!is_call && formula.contains(['-', '*', '/', '(', '&'])) {
        return false;
    } else if formula.contains('[') {
        // This is what a spreadsheet writes into the row of totals of a named table.
        return formula.starts_with("SUBTOTAL(1") && formula.ends_with("])") && !formula.contains(['@', '#']);
    }
    let own = cell::name(position);
    let own_column = own.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let (mut above, mut below) = (0, 0);
    for word in formula.split(|letter: char| !letter.is_ascii_alphanumeric()) {
        let column = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let Ok(row) = word[column.len()..].parse::<u32>() else { continue };
        if column.is_empty() {
            continue;
        } else if column != own_column || row == position.0 + 1 {
            return false;
        }
        *(if row <= position.0 { &mut above } else { &mut below }) += 1;
    }
    match (above, below) {
        (2.., 0) | (0, 2..) => true,
        (1, 0) => is_call && !formula.contains(['+', '-', '*', '/']),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_totals_from_other_formulas() {
        for total in [
            "SUM(B2:B4)",
            "sum($B$2:B4)",
            "B2+B3+B4",
            "SUM(B6:B9)",
            "AVERAGE(B2:B4)",
            "SUBTOTAL(9,B2:B4)",
            "SUBTOTAL(109,T[n])",
            "ROUND(SUM(B2:B4),2)",
        ] {
            assert!(sums_own_column(total, (4, 1)), "{total}");
        }
        for other in
            ["SUM(A$2:A5)", "B4+A5", "B4+1", "B4*B3", "SUM(Other!B2:B4)", "SUM(C5:D5)", "SUM(T[@[a]:[b]])"]
        {
            assert!(!sums_own_column(other, (4, 1)), "{other}");
        }
    }
}
