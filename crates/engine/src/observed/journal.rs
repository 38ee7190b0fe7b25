//! The file in which a worker says what it uses, before it does so.
//!
//! An entry is `KIND CHANGED SUBJECT` and a zero byte. `CHANGED` is the time in nanoseconds at which the file
//! or folder had last changed, or 0 if there was none. A path inside the project is relative to it.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use tablemill_model::{Result, locked};

/// R gives times as floating-point seconds.
const ROUNDING_NANOSECONDS: u64 = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Use {
    /// It reads the file, or asks whether it exists.
    Read,
    /// It opens the file for both reading and writing, as for a database.
    Update,
    /// It hands the path to native code or to another program, which may read or write there.
    Name,
    List,
    Write,
    /// The import system looks there.
    Pass,
    /// It reads an environment variable, or for `*` the names of all.
    Env,
    /// It starts another program.
    Child,
    /// It reads the clock, or asks a server, while a file is imported.
    Volatile,
    /// It has loaded code from the file that it cannot load again.
    Keep,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub kind: Use,
    pub subject: String,
    changed: i64,
}

impl Entry {
    fn parse(text: &str) -> Option<Self> {
        let (kind, rest) = text.split_once(' ')?;
        let (changed, subject) = rest.split_once(' ')?;
        let kind = match kind {
            "read" => Use::Read,
            "update" => Use::Update,
            "name" => Use::Name,
            "list" => Use::List,
            "write" => Use::Write,
            "pass" => Use::Pass,
            "env" => Use::Env,
            "child" => Use::Child,
            "volatile" => Use::Volatile,
            "keep" => Use::Keep,
            _ => return None,
        };
        let subject = if matches!(kind, Use::Env | Use::Child) { subject.to_owned() } else { tidy(subject) };
        Some(Self { kind, subject, changed: changed.parse().ok()? })
    }

    pub fn is_about_path(&self) -> bool {
        !matches!(self.kind, Use::Env | Use::Child | Use::Volatile | Use::Keep)
    }

    /// Whether the file or folder has changed, come or gone since the worker turned to it.
    pub fn has_changed(&self, root: &Path) -> bool {
        let now = match root.join(&self.subject).metadata() {
            Ok(found) => found.ctime().saturating_mul(1_000_000_000).saturating_add(found.ctime_nsec()),
            Err(_) => 0,
        };
        now.abs_diff(self.changed) > ROUNDING_NANOSECONDS
    }
}

/// Without `.` and inner `..`, so that each file has one spelling. The project's own folder is `.`.
fn tidy(path: &str) -> String {
    let mut tidy = PathBuf::new();
    for component in Path::new(path).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
            other => tidy.push(other),
        }
    }
    if tidy.as_os_str().is_empty() { ".".to_owned() } else { tidy.to_string_lossy().into_owned() }
}

pub(crate) struct Journal {
    file: File,
    unclaimed: Mutex<Unclaimed>,
}

/// What has been read from the file, and not yet been taken.
#[derive(Default)]
struct Unclaimed {
    bytes: u64,
    entries: Vec<Entry>,
}

impl Journal {
    /// In the worker's temporary folder.
    pub fn create(folder: &Path) -> Result<Self> {
        Ok(Self { file: File::create_new(folder.join("journal"))?, unclaimed: Mutex::default() })
    }

    /// Shows `look` the entries of the request that the worker is busy with.
    pub fn peek(&self, look: impl FnOnce(&[Entry])) -> Result<()> {
        let mut unclaimed = locked(&self.unclaimed);
        self.catch_up(&mut unclaimed)?;
        look(&unclaimed.entries);
        Ok(())
    }

    /// Empties the journal. The worker must be waiting for the engine.
    pub fn take(&self) -> Result<Vec<Entry>> {
        let mut unclaimed = locked(&self.unclaimed);
        self.catch_up(&mut unclaimed)?;
        // Truncating takes longer than reading, so it is left until there is something to gain.
        if unclaimed.bytes > 1 << 20 {
            self.file.set_len(0)?;
            unclaimed.bytes = 0;
        }
        Ok(std::mem::take(&mut unclaimed.entries))
    }

    fn catch_up(&self, unclaimed: &mut Unclaimed) -> Result<()> {
        let mut new = vec![0; self.file.metadata()?.len().saturating_sub(unclaimed.bytes) as usize];
        self.file.read_exact_at(&mut new, unclaimed.bytes)?;
        // The last entry may be half written.
        let Some(end) = new.iter().rposition(|byte| *byte == 0) else { return Ok(()) };
        unclaimed.bytes += end as u64 + 1;
        unclaimed.entries.extend(String::from_utf8_lossy(&new[..end]).split('\0').filter_map(Entry::parse));
        Ok(())
    }
}
