//! Writing a file so that a reader, or a crash, finds the old contents or the new.

use std::io::Write;
use std::path::Path;

use tablemill_model::Result;

/// A file that is new is its user's alone; one that exists keeps its permissions.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    if let Ok(existing) = path.metadata() {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop).map_err(|failure| failure.error)?)
}
