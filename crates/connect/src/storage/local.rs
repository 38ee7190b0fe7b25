//! Objects as files in a folder. A mark is an extended attribute, so it is renamed into place with its file.

use std::io::{BufWriter, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{XattrFlags, getxattr, setxattr};
use rustix::io::Errno;
use tablemill_model::{Limit, Result};

use super::{Object, Objects, Put};
use crate::failure::outside;

const ATTRIBUTE: &str = "user.tablemill";
/// The size that the file was written with. Unlike an object in a bucket, a file can be edited and keep its mark.
const SIZE_ATTRIBUTE: &str = "user.tablemill.bytes";

pub(super) struct Local {
    pub root: PathBuf,
    pub limit: Limit,
}

/// A hidden file next to `path`.
fn beside(path: &Path, ending: &str) -> PathBuf {
    path.with_file_name(format!(".{}.{ending}", path.file_name().unwrap_or_default().display()))
}

/// Holds the mark on a file system without attributes, such as most network shares.
fn sidecar(path: &Path) -> PathBuf {
    beside(path, "tablemill")
}

fn attribute(path: &Path, name: &str) -> Option<String> {
    let mut value = [0; 128];
    let length = getxattr(path, name, &mut value[..]).ok()?;
    Some(String::from_utf8_lossy(&value[..length]).into_owned())
}

fn remove(path: &Path) -> Result<()> {
    match fs_err::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

impl Local {
    fn object(&self, name: &str) -> Result<Option<Object>> {
        let file = match fs_err::metadata(self.root.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            outcome => outcome?,
        };
        let tag = format!("{}-{}-{}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        Ok(file.is_file().then(|| Object {
            name: name.to_owned(),
            bytes: file.len(),
            tag,
            modified: file.mtime() * 1_000_000 + file.mtime_nsec() / 1000,
        }))
    }

    fn write(&self, put: Put, draft: &Path, path: &Path) -> Result<()> {
        let mut file = BufWriter::with_capacity(1 << 20, fs_err::File::create(draft)?);
        (put.fill)(&mut file)?;
        file.flush()?;
        let bytes = file.get_ref().metadata()?.len().to_string();
        let marked = setxattr(draft, ATTRIBUTE, put.mark.as_bytes(), XattrFlags::empty())
            .and_then(|()| setxattr(draft, SIZE_ATTRIBUTE, bytes.as_bytes(), XattrFlags::empty()));
        file.get_ref().sync_all()?;
        self.limit.check()?;
        (put.before_showing)()?;
        if marked != Err(Errno::NOTSUP) {
            marked.map_err(outside)?;
            return Ok(fs_err::rename(draft, path)?);
        }
        fs_err::write(sidecar(path), crate::mark::unsure(put.mark))?;
        fs_err::rename(draft, path)?;
        Ok(fs_err::write(sidecar(path), put.mark)?)
    }
}

impl Objects for Local {
    fn head(&self, name: &str) -> Result<Option<(Object, Option<String>)>> {
        let Some(object) = self.object(name)? else { return Ok(None) };
        let path = self.root.join(name);
        let mut mark = attribute(&path, ATTRIBUTE).or_else(|| fs_err::read_to_string(sidecar(&path)).ok());
        if attribute(&path, SIZE_ATTRIBUTE).is_some_and(|bytes| bytes != object.bytes.to_string()) {
            mark = mark.as_deref().map(crate::mark::unsure);
        }
        Ok(Some((object, mark)))
    }

    fn can_be_edited(&self) -> bool {
        true
    }

    fn list(&self, folder: &str) -> Result<Vec<Object>> {
        let (folder, mut objects) = (self.root.join(folder), Vec::new());
        for entry in
            folder.is_dir().then(|| walkdir::WalkDir::new(&folder).follow_links(true)).into_iter().flatten()
        {
            let path = entry.map_err(outside)?.into_path();
            objects.extend(self.object(&path.strip_prefix(&self.root).unwrap_or(&path).to_string_lossy())?);
        }
        Ok(objects)
    }

    fn reach(&self) -> Result<()> {
        Ok(fs_err::read_dir(&self.root).map(drop)?)
    }

    fn download(&self, objects: &[(Object, PathBuf)]) -> Result<()> {
        for (object, path) in objects {
            self.limit.check()?;
            fs_err::copy(self.root.join(&object.name), path)?;
            if !object.tag.is_empty() && self.object(&object.name)?.as_ref() != Some(object) {
                return Err(super::changed(object));
            }
        }
        Ok(())
    }

    fn put(&self, put: Put) -> Result<()> {
        let path = self.root.join(put.name);
        let folder = path.with_file_name("");
        fs_err::create_dir_all(&folder)?;
        // Writers take turns, so the draft can have a fixed name, and a retry clears up after a crash.
        let turn = fs_err::File::open(&folder)?;
        let _ = turn.file().lock();
        let draft = beside(&path, "draft");
        self.write(put, &draft, &path).inspect_err(|_| drop(remove(&draft)))?;
        Ok(turn.sync_all()?)
    }

    fn delete(&self, name: &str) -> Result<()> {
        let path = self.root.join(name);
        remove(&path).and_then(|()| remove(&sidecar(&path)))
    }
}
