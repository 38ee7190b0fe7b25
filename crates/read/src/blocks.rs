//! A file in blocks of whole rows, worked through on every core.

use std::io::Read;
use std::sync::Mutex;

use tablemill_model::{Limit, Result, locked};

use crate::bytes::unreadable;

const BLOCK_BYTES: usize = 1 << 20;

struct Blocks<R> {
    /// `None` at the end, and once a block has been refused.
    input: Option<R>,
    /// What was read past the end of the last block.
    rest: Vec<u8>,
    count: usize,
}

impl<R: Read> Blocks<R> {
    /// Fills `block`, and gives its number. Past `longest`, a block ends wherever it is.
    fn next(&mut self, block: &mut Vec<u8>, cut: Cut, longest: usize) -> Result<Option<usize>> {
        block.clear();
        block.append(&mut self.rest);
        while let Some(input) = &mut self.input {
            let wanted = BLOCK_BYTES.max(block.len());
            block.reserve(wanted);
            if input.take(wanted as u64).read_to_end(block).map_err(unreadable)? < wanted {
                self.input = None;
            } else if let Some(end) = cut(block).or((block.len() > longest).then_some(block.len())) {
                self.rest.extend_from_slice(&block[end..]);
                block.truncate(end);
                break;
            }
        }
        self.count += 1;
        Ok((!block.is_empty()).then_some(self.count))
    }
}

/// Gives the end of the last whole row in some bytes that start with a row.
type Cut = fn(&[u8]) -> Option<usize>;

/// What `work` makes of each block, in order; `None` if it refuses one.
pub(crate) fn map<T: Send>(
    input: impl Read + Send,
    (cut, longest): (Cut, usize),
    limit: &Limit,
    work: impl Fn(&[u8]) -> Option<T> + Sync,
) -> Result<Option<Vec<T>>> {
    let blocks = Mutex::new(Blocks { input: Some(input), rest: Vec::new(), count: 0 });
    let outcomes = Mutex::new(Vec::new());
    let step = |block: &mut Vec<u8>| {
        let next = limit.check().and_then(|()| locked(&blocks).next(block, cut, longest));
        let (number, outcome) = match next {
            Ok(None) => return false,
            Ok(Some(number)) => (number, Ok(work(block))),
            Err(error) => (usize::MAX, Err(error)),
        };
        let goes_on = matches!(outcome, Ok(Some(_)));
        locked(&outcomes).push((number, outcome));
        if !goes_on {
            *locked(&blocks) = Blocks { input: None, rest: Vec::new(), count: 0 };
        }
        goes_on
    };
    let drain = || {
        let mut block = Vec::new();
        while step(&mut block) {}
    };
    // Most files are one block, and need no threads.
    if step(&mut Vec::new()) && locked(&blocks).input.is_some() {
        std::thread::scope(|scope| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            (1..cores).for_each(|_| drop(scope.spawn(drain)));
            drain();
        });
    }
    let mut outcomes = std::mem::take(&mut *locked(&outcomes));
    outcomes.sort_by_key(|(number, _)| *number);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}
