//! A sheet's cells as rows of one width.

use calamine::{DataRef, Dimensions};
use tablemill_model::source::Merged;
use tablemill_model::{Error, Limit, Result};

use super::archive::{MAX_BYTES, too_large};
use super::cell::{self, Shown};
use super::{Workbook, damaged};
use crate::row::{Origin, Row};
use crate::{MAX_COLUMNS, Reader};

const MAX_CELLS: usize = 100_000_000;

#[derive(Default)]
pub(super) struct Sheet {
    /// Those that show anything. A row's line is its number.
    pub rows: Vec<Row>,
    /// The number of empty columns on the left, which the rows leave out.
    margin: usize,
    width: usize,
    bytes: u64,
    /// For each column, the last row in which its cell is a number.
    last_numbers: Vec<usize>,
}

impl Sheet {
    pub fn read(reader: &Reader, workbook: &mut Workbook, name: &str, limit: &Limit) -> Result<Self> {
        let mut cells = workbook.worksheet_cells_reader(name).map_err(damaged)?;
        let styles: Vec<_> = cells.styles().iter().map(Shown::of).collect();
        let (mut sheet, mut row) = (Self { margin: usize::MAX, ..Self::default() }, Row::default());
        while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
            let (line, column) = (cell.get_position().0 as usize + 1, cell.get_position().1 as usize);
            if matches!(cell.get_value(), DataRef::Empty) {
                continue;
            } else if line > row.first_line {
                limit.check()?;
                let (text, ends) =
                    (String::with_capacity(row.text.len() + 16), Vec::with_capacity(row.width()));
                let next = Row { text, ends, first_line: line, last_line: line, ..Row::default() };
                sheet.add(std::mem::replace(&mut row, next))?;
            }
            if line < row.first_line || column < row.width() || column >= MAX_COLUMNS {
                return Err(damaged(format!("{} is out of place", cell::name(cell.get_position()))));
            }
            if matches!(cell.get_value(), DataRef::Int(_) | DataRef::Float(_) | DataRef::DateTime(_)) {
                sheet.last_numbers.resize(sheet.last_numbers.len().max(column + 1), 0);
                sheet.last_numbers[column] = line;
            }
            row.ends.resize(column, (row.text.len() as u32, false));
            let (shown, mark) = (styles.get(style).copied(), reader.options.decimal.unwrap_or('.'));
            cell::spell(&mut row.text, cell.get_value(), shown.unwrap_or_default(), mark)
                .map_err(Error::internal)?;
            row.ends.push((row.text.len() as u32, false));
            if sheet.bytes + row.text.len() as u64 > MAX_BYTES {
                return Err(too_large());
            }
        }
        sheet.add(row)?;
        for row in &mut sheet.rows {
            row.ends.resize(sheet.width, (row.text.len() as u32, false));
            row.ends.drain(..sheet.margin);
        }
        Ok(sheet)
    }

    /// For each column, whether a cell below row `line` is a number.
    pub fn has_numbers_below(&self, line: usize) -> Vec<bool> {
        (self.margin..self.width)
            .map(|column| self.last_numbers.get(column).is_some_and(|last| *last > line))
            .collect()
    }

    fn add(&mut self, row: Row) -> Result<()> {
        if row.first_filled().is_some() {
            self.margin = self.margin.min(row.ends.iter().take_while(|(end, _)| *end == 0).count());
            self.width = self.width.max(row.width());
            self.bytes += row.text.len() as u64;
            self.rows.push(row);
        }
        if self.rows.len() * self.width > MAX_CELLS {
            return Err(Error::step("the sheet spans more than 100 million cells")
                .hint("clear any cells far to the right of the table, or save it as CSV"));
        }
        Ok(())
    }

    /// Deals with the cells that span rows of data. `top` is the header's row.
    pub fn unmerge(
        &mut self,
        reader: &Reader,
        origin: Origin,
        merged: &[Dimensions],
        top: usize,
    ) -> Result<()> {
        let first_of_data = top + usize::from(reader.options.header != Some(false));
        for Dimensions { start, end } in merged.iter().filter(|cells| cells.end.0 > cells.start.0) {
            let (first, last) = (start.0 as usize + 1, end.0 as usize + 1);
            let at = |line: usize| self.rows.partition_point(|row| row.first_line < line);
            let (below, Some(column)) =
                (at(first + 1)..at(last + 1), (start.1 as usize).checked_sub(self.margin))
            else {
                continue;
            };
            let value = self.rows.get(at(first)).filter(|row| row.first_line == first);
            let value = value.and_then(|row| row.cells().nth(column)).unwrap_or_default().0.to_owned();
            let below = match reader.options.merged {
                _ if value.is_empty() || below.is_empty() => continue,
                // A name that spans a header of two rows belongs to both.
                _ if first < first_of_data => below.start..at(first_of_data).clamp(below.start, below.end),
                Some(Merged::Repeat) => below,
                Some(Merged::First) => continue,
                None => {
                    let cells = format!("{}:{}", cell::name(*start), cell::name(*end));
                    let error = Error::step(format!(
                        "the cells {cells} are merged, so their value may belong to each row or to the first"
                    ));
                    return origin.fail(
                        first,
                        error.hint(reader.settle_either("merged = \"repeat\"", "merged = \"first\"")),
                    );
                }
            };
            self.bytes += (value.len() * below.len()) as u64;
            if self.bytes > MAX_BYTES {
                return Err(too_large());
            }
            self.rows[below].iter_mut().for_each(|row| fill(row, column, &value));
        }
        Ok(())
    }
}

fn fill(row: &mut Row, column: usize, value: &str) {
    if row.cells().nth(column).is_some_and(|(cell, _)| cell.is_empty()) {
        row.text.insert_str(row.ends[column].0 as usize, value);
        row.ends[column..].iter_mut().for_each(|(end, _)| *end += value.len() as u32);
    }
}
