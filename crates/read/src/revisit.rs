//! A second, slower look at some columns of a surveyed file, which tells each value's line.

use std::collections::HashMap;
use std::io::BufReader;
use std::ops::ControlFlow;

use tablemill_model::Result;

use crate::columns::Path;
use crate::parser::Parser;
use crate::scan::Texts;
use crate::{Reader, Rows, Survey, bytes};

/// The search for versions ends after this many values.
const VERSION_SAMPLE: usize = 100_000;

#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    /// Of a delimited file or a sheet.
    Cell(&'a str),
    /// A JSON string, without its quotes.
    String(&'a str),
    /// Any other JSON value, as it is written.
    Json(&'a str),
}

impl<'a> Value<'a> {
    pub fn text(self) -> &'a str {
        let (Value::Cell(text) | Value::String(text) | Value::Json(text)) = self;
        text
    }
}

/// A value that is not null.
pub(crate) struct Visit<'a> {
    /// The position of its path among those that were asked for.
    pub path: usize,
    pub value: Value<'a>,
    /// The number of lists around it.
    pub lists: usize,
    /// `None` for the value of a `key=value` folder.
    pub line: Option<usize>,
}

pub(crate) enum Event<'a> {
    /// The row with this number starts.
    Row(usize),
    Value(Visit<'a>),
}

pub(crate) type Visitor<'a> = dyn FnMut(Event) -> ControlFlow<()> + 'a;

impl Survey {
    pub(crate) fn revisit(
        &self,
        paths: &[Path],
        visit: &mut dyn FnMut(Visit) -> ControlFlow<()>,
    ) -> Result<()> {
        self.revisit_rows(paths, &mut |event| match event {
            Event::Row(_) => ControlFlow::Continue(()),
            Event::Value(value) => visit(value),
        })
    }

    pub(crate) fn revisit_rows(&self, paths: &[Path], visitor: &mut Visitor) -> Result<()> {
        let positions: HashMap<String, usize> = paths
            .iter()
            .enumerate()
            .map(|(position, path)| (path[0].to_ascii_lowercase(), position))
            .collect();
        for (key, value) in &self.folders {
            if let (Some(&path), Some(value)) = (positions.get(&key.to_ascii_lowercase()), value)
                && visitor(Event::Value(Visit { path, value: Value::Cell(value), lists: 0, line: None }))
                    .is_break()
            {
                return Ok(());
            }
        }
        match &self.rows {
            Rows::Texts(texts) => self.revisit_texts(texts, &positions, visitor),
            Rows::Json(records) => records.revisit(paths, &self.limit, visitor),
            Rows::None | Rows::Parquet(_) => Ok(()),
        }
    }

    fn revisit_texts(
        &self,
        texts: &Texts,
        positions: &HashMap<String, usize>,
        visitor: &mut Visitor,
    ) -> Result<()> {
        let paths: Vec<Option<usize>> =
            texts.columns.names().map(|name| positions.get(&name.to_ascii_lowercase()).copied()).collect();
        if paths.iter().all(Option::is_none) {
            return Ok(());
        }
        let input = BufReader::new(bytes::open(&texts.file.path)?);
        let rows = Parser::regular(self.origin(), input, texts.file.delimiter);
        for (number, row) in rows.skip(usize::from(texts.file.has_header)).enumerate() {
            self.limit.check()?;
            let row = row?;
            let line = Some(texts.file.lines.of_row(number).unwrap_or(row.first_line));
            if visitor(Event::Row(number)).is_break() {
                return Ok(());
            }
            for ((cell, _), path) in row.cells().zip(&paths) {
                let Some(path) = *path else { continue };
                let is_null =
                    cell.trim_matches(' ').is_empty() || texts.nulls.iter().any(|null| null == cell);
                if !is_null
                    && visitor(Event::Value(Visit { path, value: Value::Cell(cell), lists: 0, line }))
                        .is_break()
                {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Marks the columns that spell one number in two ways, as the versions `1.1` and `1.10` do.
    pub(crate) fn find_versions(&mut self, reader: &Reader) -> Result<()> {
        let mut paths = Vec::new();
        for (path, scalars) in self.profile.columns.leaves() {
            if matches!(self.rows, Rows::Texts(_))
                && scalars.may_be_versions()
                && !reader.is_declared(&path[0])
            {
                paths.push(path);
            }
        }
        if paths.is_empty() {
            return Ok(());
        }
        let (mut lengths, mut found, mut count) = (HashMap::new(), vec![false; paths.len()], 0);
        self.revisit(&paths, &mut |visit| {
            let text = visit.value.text().trim();
            if text.contains('.') {
                let number = (visit.path, text.trim_end_matches('0').to_owned());
                found[visit.path] |= *lengths.entry(number).or_insert(text.len()) != text.len();
            }
            count += 1;
            if count < VERSION_SAMPLE { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        for (path, _) in paths.iter().zip(found).filter(|(_, is_found)| *is_found) {
            if let Some(scalars) = self.profile.columns.entry(&path[0]).scalars() {
                scalars.see_versions();
            }
        }
        Ok(())
    }
}
