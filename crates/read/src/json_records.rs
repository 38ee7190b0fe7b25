//! A JSON file cut into its records, each with its line. No more than one is held in memory.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use tablemill_model::Result;

use crate::bytes;
use crate::scan::MAX_ROW_BYTES;

/// What Python writes for floats that JSON lacks, and a number of the same length that stands in for each.
const NOT_FINITE: [(&[u8], &[u8]); 2] = [(b"NaN", b"0e0"), (b"Infinity", b"0.0000e0")];

#[derive(Default)]
pub(crate) struct RawRecord {
    pub written: Vec<u8>,
    /// The same with stand-ins for `NaN` and `Infinity`; empty if it has none.
    masked: Vec<u8>,
    pub line: usize,
    /// The number of bytes before it on its line.
    pub column: usize,
}

impl RawRecord {
    /// What a strict parser is given. Each value is where it is in `written`.
    pub fn parsable(&self) -> &[u8] {
        if self.masked.is_empty() { &self.written } else { &self.masked }
    }

    /// A part of [`RawRecord::parsable`], as it is written.
    pub fn as_written(&self, part: &str) -> &[u8] {
        let start = part.as_ptr() as usize - self.parsable().as_ptr() as usize;
        &self.written[start..start + part.len()]
    }

    pub fn is_too_long(&self) -> bool {
        self.written.len() > MAX_ROW_BYTES
    }
}

pub(crate) enum Next {
    /// It may be malformed, cut off or too long; parsing it tells.
    Record,
    End,
    /// The array around the records is not closed.
    CutOff,
    /// Something else stands where this should be.
    Expected(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The records follow one another, in no array.
    Sequence,
    BeforeArray,
    AfterRecord,
    AfterArray,
}

pub(crate) struct Splitter {
    input: BufReader<Box<dyn Read + Send>>,
    place: Place,
    pub line: usize,
    pub column: usize,
}

impl Splitter {
    pub fn open(path: &Path, is_array: bool) -> Result<Self> {
        let place = if is_array { Place::BeforeArray } else { Place::Sequence };
        Ok(Self { input: BufReader::with_capacity(1 << 16, bytes::open(path)?), place, line: 1, column: 0 })
    }

    pub fn next(&mut self, record: &mut RawRecord) -> Result<Next> {
        match (self.place, self.peek()?) {
            (Place::Sequence | Place::AfterArray, None) => return Ok(Next::End),
            (_, None) => return Ok(Next::CutOff),
            (Place::AfterArray, _) => return Ok(Next::Expected("the end of the file")),
            (Place::Sequence, _) => {}
            (Place::AfterRecord, Some(b']')) => return self.close(record),
            (Place::AfterRecord, Some(byte)) if byte != b',' => return Ok(Next::Expected("`,` or `]`")),
            (place, _) => {
                self.pass();
                self.place = Place::AfterRecord;
                match self.peek()? {
                    Some(b']') if place == Place::BeforeArray => return self.close(record),
                    None => return Ok(Next::CutOff),
                    _ => {}
                }
            }
        }
        self.read(record).map(|()| Next::Record)
    }

    fn close(&mut self, record: &mut RawRecord) -> Result<Next> {
        self.pass();
        self.place = Place::AfterArray;
        self.next(record)
    }

    fn pass(&mut self) {
        self.input.consume(1);
        self.column += 1;
    }

    /// The next byte that is no space.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.input.fill_buf().map_err(bytes::unreadable)?.first().copied() {
                Some(b'\n') => {
                    self.pass();
                    (self.line, self.column) = (self.line + 1, 0);
                }
                Some(b' ' | b'\t' | b'\r') => self.pass(),
                other => return Ok(other),
            }
        }
    }

    /// Reads until the brackets that the first byte opens are closed, or the record is too long.
    fn read(&mut self, record: &mut RawRecord) -> Result<()> {
        record.written.clear();
        record.masked.clear();
        (record.line, record.column) = (self.line, self.column);
        let (mut depth, mut is_in_string, mut is_escaped, mut is_ended) = (0_usize, false, false, false);
        let mut capitals = Vec::new();
        while !is_ended && !record.is_too_long() {
            let chunk = self.input.fill_buf().map_err(bytes::unreadable)?;
            let mut used = 0;
            is_ended = chunk.is_empty();
            while !is_ended && used < chunk.len() {
                if is_in_string && !is_escaped {
                    used += memchr::memchr2(b'"', b'\\', &chunk[used..]).unwrap_or(chunk.len() - used - 1);
                }
                match chunk[used] {
                    _ if is_escaped => is_escaped = false,
                    b'"' => is_in_string = !is_in_string,
                    b'\\' => is_escaped = is_in_string,
                    _ if is_in_string => {}
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' => (depth, is_ended) = (depth.saturating_sub(1), depth <= 1),
                    b',' | b'\n' => is_ended = depth == 0,
                    b'N' | b'I' => capitals.push(record.written.len() + used),
                    _ => {}
                }
                used += 1;
            }
            record.written.extend_from_slice(&chunk[..used]);
            self.input.consume(used);
        }
        self.line += memchr::memchr_iter(b'\n', &record.written).count();
        self.column = match memchr::memrchr(b'\n', &record.written) {
            Some(at) => record.written.len() - at - 1,
            None => self.column + record.written.len(),
        };
        for at in capitals {
            if let Some((word, number)) =
                NOT_FINITE.iter().find(|(word, _)| record.written[at..].starts_with(word))
            {
                if record.masked.is_empty() {
                    record.masked.extend_from_slice(&record.written);
                }
                record.masked[at..at + word.len()].copy_from_slice(number);
            }
        }
        Ok(())
    }
}
