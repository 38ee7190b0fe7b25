//! The rows of delimited text, however they are quoted and ended.

use std::io::BufRead;

use tablemill_model::{Error, Result};

use crate::Reader;
use crate::bytes::{self, BYTE_ORDER_MARK};
use crate::row::{Fault, Origin, Row};
use crate::scan::MAX_ROW_BYTES;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    FieldStart,
    Plain,
    Quoted,
    AfterQuote,
    /// In spaces that follow a closing quote.
    Padding,
}

/// Takes any line ending, spaces around quotes, and a quote inside a field that does not start with one.
pub(crate) struct Parser<'a, R> {
    origin: Origin<'a>,
    pub input: R,
    delimiter: u8,
    quote: Option<u8>,
    line: usize,
    previous: Option<u8>,
}

impl<'a, R: BufRead> Parser<'a, R> {
    pub fn new(reader: &Reader, origin: Origin<'a>, input: R, delimiter: u8) -> Self {
        let quote = reader.options.quote.as_deref().unwrap_or("\"").bytes().next();
        Self { origin, input, delimiter, quote, line: 1, previous: None }
    }

    /// For a file that is known to be regular.
    pub fn regular(origin: Origin<'a>, input: R, delimiter: u8) -> Self {
        Self { origin, input, delimiter, quote: Some(b'"'), line: 1, previous: None }
    }

    /// Hands bytes to `take` until it gives false. It is told which ones end a line; the `\n` of `\r\n` does not.
    fn feed(&mut self, mut take: impl FnMut(u8, bool) -> bool) -> Result<()> {
        loop {
            let chunk = self.input.fill_buf().map_err(bytes::unreadable)?;
            let marked = self.previous.is_none() && chunk.starts_with(BYTE_ORDER_MARK);
            let (mut used, mut wants_more) =
                (if marked { BYTE_ORDER_MARK.len() } else { 0 }, !chunk.is_empty());
            while wants_more && let Some(&byte) = chunk.get(used) {
                let ends_line = byte == b'\r' || (byte == b'\n' && self.previous != Some(b'\r'));
                (self.previous, used) = (Some(byte), used + 1);
                self.line += usize::from(ends_line);
                wants_more = take(byte, ends_line);
            }
            self.input.consume(used);
            if !wants_more {
                return Ok(());
            }
        }
    }

    pub fn skip_lines(&mut self, mut count: usize) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        self.feed(|_, ends_line| {
            count -= usize::from(ends_line);
            count > 0
        })
    }

    fn row(&mut self) -> Result<Option<Row>> {
        let (delimiter, quote, mut text) = (self.delimiter, self.quote, Vec::with_capacity(128));
        let mut row = Row { first_line: self.line, ends: Vec::with_capacity(16), ..Row::default() };
        let (mut place, mut start, mut is_quoted, mut is_ended) = (Place::FieldStart, 0, false, false);
        let mut spaced = 0;
        self.feed(|byte, ends_line| {
            let is_quote = Some(byte) == quote;
            match (place, byte) {
                (Place::Quoted, _) if is_quote => place = Place::AfterQuote,
                (Place::Quoted, _) => text.push(byte),
                (_, b'\r' | b'\n') => is_ended = ends_line,
                _ if byte == delimiter => {
                    row.ends.push((text.len() as u32, is_quoted));
                    (place, start, is_quoted) = (Place::FieldStart, text.len(), false);
                }
                (Place::FieldStart, _) if is_quote => {
                    text.truncate(start);
                    (place, is_quoted) = (Place::Quoted, true);
                }
                (Place::AfterQuote, _) if is_quote => {
                    text.push(byte);
                    place = Place::Quoted;
                }
                (Place::FieldStart, b' ') => {
                    spaced += usize::from(text.len() == start && !row.ends.is_empty());
                    text.push(byte);
                }
                (Place::AfterQuote | Place::Padding, b' ') => place = Place::Padding,
                _ => {
                    row.fault = row.fault.or((is_quoted).then_some(Fault::StrayQuote));
                    text.push(byte);
                    place = Place::Plain;
                }
            }
            !is_ended && text.len() + row.ends.len() <= MAX_ROW_BYTES
        })?;
        if text.len() + row.ends.len() > MAX_ROW_BYTES {
            let error =
                Error::step("a row is longer than 32 MiB").hint("look for a quote that is never closed");
            return self.origin.fail(row.first_line, error);
        } else if !is_ended && text.is_empty() && row.ends.is_empty() && !is_quoted {
            return Ok(None);
        }
        row.is_spaced = spaced > 0 && spaced == row.ends.len();
        row.ends.push((text.len() as u32, is_quoted));
        row.last_line = self.line - usize::from(is_ended);
        row.fault = (place == Place::Quoted).then_some(Fault::OpenQuote).or(row.fault);
        let splits_evenly =
            |text: &String| row.ends.iter().all(|(end, _)| text.is_char_boundary(*end as usize));
        match String::from_utf8(text).ok().filter(splits_evenly) {
            Some(text) => row.text = text,
            None => (row.ends, row.fault) = (Vec::new(), Some(Fault::NotUtf8)),
        }
        Ok(Some(row))
    }
}

impl<R: BufRead> Iterator for Parser<'_, R> {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        self.row().transpose()
    }
}
