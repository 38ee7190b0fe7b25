//! What the steps of a run printed, within bounds.
//!
//! The start of each step's output is written line by line, so that a killed run still leaves it. Past that, only the
//! latest lines are held, and are written when the run ends, after a line that says how many were left out.

use std::collections::{BTreeMap, VecDeque};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tablemill_model::text::counted;
use tablemill_model::{Result, TableName};

use crate::Store;

const STEP_START_BYTES: usize = 1_000_000;
const STEP_END_BYTES: usize = 250_000;
const RUN_START_BYTES: usize = 4_000_000;
const RUN_END_BYTES: usize = 1_000_000;
const LINE_BYTES: usize = 100_000;
/// Of a longer file, which only store format 2 has, the start and the end are read.
const READ_BYTES: u64 = 8_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogLine {
    pub step: TableName,
    pub text: String,
}

#[derive(Debug)]
pub struct RunLog {
    path: PathBuf,
    file: Option<fs_err::File>,
    steps: BTreeMap<TableName, StepLog>,
    written: usize,
    held: usize,
    /// How much each step may hold. It shrinks when many do.
    share: usize,
}

#[derive(Debug, Default)]
struct StepLog {
    written: usize,
    /// Encoded lines.
    latest: VecDeque<String>,
    held: usize,
    left_out: u64,
}

impl StepLog {
    /// Gives the number of bytes that it let go.
    fn trim(&mut self, bytes: usize) -> usize {
        let before = self.held;
        while self.held > bytes
            && let Some(line) = self.latest.pop_front()
        {
            self.held -= line.len();
            self.left_out += 1;
        }
        before - self.held
    }
}

fn encode(step: &TableName, text: &str) -> Result<String> {
    let kept = &text[..text.floor_char_boundary(LINE_BYTES)];
    let text = match text.len() - kept.len() {
        0 => kept.to_owned(),
        cut => format!("{kept} [{} left out]", counted(cut as u64, "byte")),
    };
    Ok(serde_json::to_string(&LogLine { step: step.clone(), text })? + "\n")
}

impl RunLog {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, file: None, steps: BTreeMap::new(), written: 0, held: 0, share: STEP_END_BYTES }
    }

    pub fn add(&mut self, line: &LogLine) -> Result<()> {
        let encoded = encode(&line.step, &line.text)?;
        let step = self.steps.entry(line.step.clone()).or_default();
        if step.written < STEP_START_BYTES && self.written < RUN_START_BYTES {
            step.written += encoded.len();
            self.written += encoded.len();
            return self.write(&encoded);
        }
        step.held += encoded.len();
        self.held += encoded.len();
        step.latest.push_back(encoded);
        self.held -= step.trim(self.share);
        while self.held > RUN_END_BYTES {
            self.share = self.share * 3 / 4;
            for step in self.steps.values_mut() {
                self.held -= step.trim(self.share);
            }
        }
        Ok(())
    }

    fn write(&mut self, encoded: &str) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            empty => {
                self.path.parent().map(fs_err::create_dir_all).transpose()?;
                empty.insert(fs_err::File::create(&self.path)?)
            }
        };
        Ok(file.write_all(encoded.as_bytes())?)
    }

    fn write_ends(&mut self) -> Result<()> {
        for (name, step) in std::mem::take(&mut self.steps) {
            if step.left_out > 0 {
                self.write(&encode(&name, &format!("[{} left out]", counted(step.left_out, "line")))?)?;
            }
            self.write(&step.latest.into_iter().collect::<String>())?;
        }
        Ok(())
    }
}

impl Drop for RunLog {
    fn drop(&mut self) {
        // The run is over, and a full disk must not fail it now.
        let _ = self.write_ends();
    }
}

impl Store {
    pub fn log(&self, run: &str) -> Result<Vec<LogLine>> {
        let mut file = match fs_err::File::open(self.log_path(run)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            outcome => outcome?,
        };
        let bytes = file.metadata()?.len();
        if bytes <= READ_BYTES {
            return read_lines(file.take(READ_BYTES));
        }
        let mut lines = read_lines((&mut file).take(READ_BYTES / 2))?;
        file.seek(SeekFrom::Start(bytes - READ_BYTES / 2))?;
        let end = read_lines(file.take(READ_BYTES / 2))?;
        if let Some(step) = lines.last().or(end.first()).map(|line| line.step.clone()) {
            lines.push(LogLine {
                step,
                text: format!("[about {} left out]", counted(bytes - READ_BYTES, "byte")),
            });
        }
        lines.extend(end);
        Ok(lines)
    }

    pub(crate) fn log_path(&self, run: &str) -> PathBuf {
        self.root.join("logs").join(format!("{run}.jsonl"))
    }
}

/// Passes over a line that is cut short, as the last of a killed run may be.
fn read_lines(mut source: impl Read) -> Result<Vec<LogLine>> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes)?;
    Ok(bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_step_keeps_its_last_lines_and_the_count_of_those_left_out() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let store = Store::open(folder.path(), None)?;
        let mut log = RunLog::new(store.log_path("run"));
        let steps: Vec<_> = (0..12).map(|number| TableName::new(format!("a.t{number}"))).collect();
        for step in &steps {
            for number in 0..1500 {
                log.add(&LogLine { step: step.clone(), text: format!("{number:01000}") })?;
            }
        }
        drop(log);
        assert!(fs_err::metadata(store.log_path("run"))?.len() < 5_100_000);
        let lines = store.log("run")?;
        for step in &steps {
            let mut next = 0;
            for line in lines.iter().filter(|line| line.step == *step) {
                match line.text.strip_prefix('[') {
                    Some(note) => {
                        next += note.split(' ').next().unwrap().replace(',', "").parse::<u32>().unwrap()
                    }
                    None => {
                        assert_eq!(line.text.parse(), Ok(next));
                        next += 1;
                    }
                }
            }
            assert_eq!(next, 1500);
            assert!(lines.iter().rfind(|line| line.step == *step).unwrap().text.ends_with("1499"));
        }
        Ok(())
    }
}
