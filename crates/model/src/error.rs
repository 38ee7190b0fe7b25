//! The one error type: a kind, a message, where it happened, and what to do about it.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose problem an error is. It decides the exit code and the Python exception class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The command was called wrongly.
    Usage,
    /// A project file is invalid.
    Project,
    /// A step's code or data failed.
    Step,
    /// A result broke one of its checks.
    Check,
    /// The disk, the catalog or another part of the machine failed.
    System,
    Interrupted,
    /// Tablemill broke one of its own invariants.
    Internal,
}

/// A place in a file. The path is relative to the project where it can be; lines count from 1.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: Option<usize>,
}

impl Location {
    pub fn file(file: impl Into<String>) -> Self {
        Self { file: file.into(), line: None }
    }

    pub fn line(file: impl Into<String>, line: usize) -> Self {
        Self { file: file.into(), line: Some(line) }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}", self.file),
            None => f.write_str(&self.file),
        }
    }
}

/// A few rows as text, to show to a person. `None` is null.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub kind: Kind,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// Lines shown as they are: a call stack, two schemas.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample: Option<Sample>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// Other errors that were found together with this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Error>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Error(Box<Diagnostic>);

impl Error {
    pub fn new(kind: Kind, message: impl fmt::Display) -> Self {
        Self(Box::new(Diagnostic {
            kind,
            message: message.to_string(),
            location: None,
            detail: None,
            sample: None,
            hint: None,
            others: Vec::new(),
        }))
    }

    pub fn usage(message: impl fmt::Display) -> Self {
        Self::new(Kind::Usage, message)
    }

    pub fn project(message: impl fmt::Display) -> Self {
        Self::new(Kind::Project, message)
    }

    pub fn step(message: impl fmt::Display) -> Self {
        Self::new(Kind::Step, message)
    }

    pub fn system(message: impl fmt::Display) -> Self {
        let message = message.to_string();
        let full = ["No space left", "disk is full", "File too large", "quota exceeded", "disk I/O error"]
            .iter()
            .any(|sign| message.contains(sign));
        let hint = full.then_some("free some disk space and run again; the last commit is intact");
        Self::new(Kind::System, message).or_hint(hint)
    }

    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(Kind::Internal, message).hint("this is a bug in Tablemill; please report it")
    }

    pub fn interrupted() -> Self {
        Self::new(Kind::Interrupted, "interrupted")
    }

    /// The errors as one, or `Ok` when there are none.
    pub fn all(errors: impl IntoIterator<Item = Error>) -> Result<()> {
        let mut errors = errors.into_iter();
        let Some(mut first) = errors.next() else { return Ok(()) };
        first.0.others.extend(errors);
        Err(first)
    }

    /// This error and the others that were found with it.
    pub fn into_list(mut self) -> Vec<Error> {
        let others = std::mem::take(&mut self.0.others);
        [self].into_iter().chain(others).collect()
    }

    pub fn of_kind(mut self, kind: Kind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Sets the location, unless a more exact one is already known.
    pub fn at(mut self, location: &Location) -> Self {
        self.0.location.get_or_insert_with(|| location.clone());
        self
    }

    pub fn hint(mut self, hint: impl fmt::Display) -> Self {
        self.0.hint = Some(hint.to_string());
        self
    }

    /// Sets the hint, unless there already is one.
    pub fn or_hint(mut self, hint: Option<impl fmt::Display>) -> Self {
        self.0.hint = self.0.hint.take().or(hint.map(|hint| hint.to_string()));
        self
    }

    pub fn detail(mut self, detail: impl fmt::Display) -> Self {
        self.0.detail = Some(detail.to_string());
        self
    }

    pub fn sample(mut self, sample: Sample) -> Self {
        self.0.sample = Some(sample);
        self
    }

    /// Puts what was being done in front of the message.
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        if self.0.kind != Kind::Interrupted {
            self.0.message = format!("{context}: {}", self.0.message);
        }
        self
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(Box::new(diagnostic))
    }
}

impl std::ops::Deref for Error {
    type Target = Diagnostic;

    fn deref(&self) -> &Diagnostic {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::system(error)
    }
}

/// JSON that Tablemill wrote itself; users' JSON gets an error of its own where it is read.
impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::internal(format!("unreadable record: {error}"))
    }
}
