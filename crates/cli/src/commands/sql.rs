//! `sql`: a query's rows as a table, CSV or JSON, streamed.

use tablemill_engine::{Cells, Rows, TextBatch, TextColumn};
use tablemill_model::text::counted;
use tablemill_model::{Error, Result};

use super::Call;
use crate::arguments::RowFormat;
use crate::grid::{self, Grid, READABLE_WIDTH};
use crate::output::{err, out, out_rows};

/// How many rows a terminal is shown.
const SCREENFUL: u64 = 200;

pub fn sql(call: &Call, query: &str, format: RowFormat, at: Option<&str>) -> Result<()> {
    let query = if query == "-" { std::io::read_to_string(std::io::stdin())? } else { query.to_owned() };
    let mut printer = Printer::new(format);
    call.workspace.query(query.trim_start_matches('\u{feff}'), at, printer.cells(), &mut printer)?;
    printer.finish()
}

pub struct Printer {
    format: RowFormat,
    is_terminal: bool,
    /// For JSON, each name with its quotes and colon.
    keys: Vec<String>,
    grid: Grid,
    /// Held back until the first rows come, so that a query which fails at once prints nothing.
    pending: String,
    rows: u64,
}

impl Printer {
    pub fn new(format: RowFormat) -> Self {
        let is_terminal = console::Term::stdout().is_term();
        Self { format, is_terminal, keys: Vec::new(), grid: Grid::new([]), pending: String::new(), rows: 0 }
    }

    pub fn cells(&self) -> Cells {
        if matches!(self.format, RowFormat::Json | RowFormat::Jsonl) { Cells::Json } else { Cells::Plain }
    }

    pub fn finish(mut self) -> Result<()> {
        match self.format {
            RowFormat::Json => out(if self.rows == 0 { "[]\n" } else { "\n]\n" }),
            RowFormat::Csv | RowFormat::Jsonl => out_rows(&self.pending),
            RowFormat::Table => {
                out(&self.grid.take(""))?;
                if self.is_terminal {
                    let cut = if self.rows > SCREENFUL {
                        format!(", the first {SCREENFUL} shown; `--format csv` gives all")
                    } else {
                        String::new()
                    };
                    err(&format!("({}{cut})\n", counted(self.rows, "row")));
                }
                Ok(())
            }
        }
    }
}

impl Rows for Printer {
    fn columns(&mut self, columns: &[TextColumn]) -> Result<()> {
        let names = columns.iter().map(|column| column.name.as_str());
        match self.format {
            RowFormat::Table => {
                self.grid = Grid::new(columns.iter().map(|column| (column.name.as_str(), column.is_number)))
            }
            RowFormat::Csv => push_csv_row(&mut self.pending, names.map(Some)),
            RowFormat::Json | RowFormat::Jsonl => {
                for name in names {
                    let key = format!("{}: ", serde_json::to_string(name)?);
                    if self.keys.contains(&key) {
                        return Err(Error::usage(format!(
                            "the column name `{name}` is repeated, which JSON cannot show"
                        ))
                        .hint("rename one with `as`"));
                    }
                    self.keys.push(key);
                }
            }
        }
        Ok(())
    }

    fn batch(&mut self, batch: &TextBatch) -> Result<()> {
        let mut text = std::mem::take(&mut self.pending);
        for row in (0..batch.rows).map(|row| batch.row(row)) {
            match self.format {
                RowFormat::Csv => push_csv_row(&mut text, row),
                RowFormat::Json => {
                    text += if self.rows == 0 { "[\n  " } else { ",\n  " };
                    push_json_row(&mut text, &self.keys, row);
                }
                RowFormat::Jsonl => {
                    push_json_row(&mut text, &self.keys, row);
                    text.push('\n');
                }
                RowFormat::Table if !self.is_terminal => {
                    self.grid.add(row.map(|cell| grid::value(cell, usize::MAX)))
                }
                RowFormat::Table if self.rows < SCREENFUL => {
                    self.grid.add(row.map(|cell| grid::value(cell, 2 * READABLE_WIDTH)))
                }
                RowFormat::Table => {}
            }
            self.rows += 1;
        }
        if self.format == RowFormat::Table && self.rows > 10_000 {
            text = self.grid.take("");
        }
        out_rows(&text)
    }
}

fn push_json_row<'a>(text: &mut String, keys: &[String], row: impl Iterator<Item = Option<&'a str>>) {
    for (position, (key, cell)) in keys.iter().zip(row).enumerate() {
        text.extend([if position == 0 { "{" } else { ", " }, key, cell.unwrap_or("null")]);
    }
    text.push('}');
}

/// Null is an empty field, and empty text is `""`.
fn push_csv_row<'a>(text: &mut String, row: impl Iterator<Item = Option<&'a str>>) {
    for (position, cell) in row.enumerate() {
        text.extend((position > 0).then_some(','));
        match cell {
            Some(cell)
                if cell.is_empty()
                    || cell.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r')) =>
            {
                // Each quote ends one piece and starts the next, which doubles it.
                cell.split('"').for_each(|piece| text.extend(["\"", piece, "\""]));
            }
            cell => *text += cell.unwrap_or_default(),
        }
    }
    text.push('\n');
}
