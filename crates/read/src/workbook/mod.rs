//! Excel workbooks. One sheet becomes rows of text, which are then read as those of a delimited file are.

mod archive;
mod cell;
mod formulas;
mod sheet;

use std::io::BufReader;

use calamine::{DataRef, Reader as _, SheetVisible, Xlsx, XlsxError};
use tablemill_model::text::{listed, nearest_or_all};
use tablemill_model::{Error, Limit, Result, SourceFile};

use crate::header::{Header, SAMPLE_ROWS};
use crate::row::Origin;
use crate::scan::Spelling;
use crate::tidy::Tidy;
use crate::{Reader, Table, title};
use archive::Contents;
use sheet::Sheet;

type Workbook = Xlsx<BufReader<fs_err::File>>;

pub(crate) fn survey(reader: &Reader, limit: &Limit, file: &SourceFile) -> Result<Table> {
    let path = reader.unzipped(file, limit)?;
    let contents = Contents::inspect(reader, &path, limit)?;
    let mut workbook = Xlsx::new(BufReader::new(fs_err::File::open(&path)?)).map_err(damaged)?;
    let Some(name) = chosen_sheet(reader, &mut workbook)? else { return Ok(Table::default()) };
    let origin = Origin { file, sheet: Some(&name) };
    let mut sheet = Sheet::read(reader, &mut workbook, &name, limit)?;
    if contents.has_formulas {
        let sums = formulas::sums(&mut workbook, origin, &contents, limit)?;
        for row in &mut sheet.rows {
            row.is_sum = sums.contains(&row.first_line);
        }
    }
    let skipped = sheet.rows.partition_point(|row| row.first_line <= reader.options.skip.unwrap_or_default());
    let sample = skipped..sheet.rows.len().min(skipped + SAMPLE_ROWS);
    if sample.is_empty() {
        return Ok(Table::default());
    }
    let top = sheet.rows[skipped + title::top(reader, &sheet.rows[sample.clone()]).header].first_line;
    if contents.has_merged_cells {
        sheet.unmerge(reader, origin, &workbook.merge_cells_by_sheet_name(&name).map_err(damaged)?, top)?;
    }
    let header = Header::find(reader, origin, &sheet.rows[sample], None)?;
    let spelling = Spelling::Sheet(sheet.has_numbers_below(header.last_line));
    let rows = sheet.rows.into_iter().filter(|row| row.first_line > header.last_line).map(Ok);
    let table = Tidy::table(reader, origin, &header, rows, &spelling, limit)?;
    Ok(Table { sheet: Some(name), ..table })
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::step(format!("not a whole workbook: {error}")).hint("it may be cut off, or still being written")
}

/// The sheet that `sheet` names, or else the only visible one with data.
fn chosen_sheet(reader: &Reader, workbook: &mut Workbook) -> Result<Option<String>> {
    let sheets = workbook.sheets_metadata().to_vec();
    if let Some(wanted) = &reader.options.sheet {
        let names = sheets.iter().map(|sheet| &sheet.name);
        let is_like = |name: &&String| name.trim().to_lowercase() == wanted.trim().to_lowercase();
        let found = names.clone().find(|name| *name == wanted).or(names.clone().find(is_like));
        let unknown = || {
            Error::step(format!("the workbook has no sheet `{wanted}`")).hint(nearest_or_all(wanted, names))
        };
        return found.cloned().map(Some).ok_or_else(unknown);
    }
    let mut filled = Vec::new();
    for sheet in sheets.into_iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
        if has_data(workbook, &sheet.name).map_err(damaged)? {
            filled.push(sheet.name);
        }
    }
    if let [first, _, ..] = &filled[..] {
        let error = Error::step(format!("several sheets have data: {}", listed(&filled)));
        return Err(error.hint(reader.settle(&format!("sheet = {}", serde_json::Value::from(&**first)))));
    }
    Ok(filled.pop())
}

fn has_data(workbook: &mut Workbook, name: &str) -> Result<bool, XlsxError> {
    let mut cells = match workbook.worksheet_cells_reader(name) {
        Err(XlsxError::NotAWorksheet(_)) => return Ok(false),
        cells => cells?,
    };
    while let Some(cell) = cells.next_cell()? {
        if *cell.get_value() != DataRef::Empty {
            return Ok(true);
        }
    }
    Ok(false)
}
