//! Which store this is, among copies of one.
//!
//! A store signs what it writes outside its folder with its *owner id*. When the catalog turns up in another
//! place, it takes a new id. If the store is gone from the old place, it was moved, and the work of its earlier ids
//! stays its own. If it is still there, this one is a copy, and owns nothing yet.
//!
//! A copy on another machine looks like a move. It is told apart once the original has gone on: a mark then names
//! a version, and the data folder holds files, that the copy's catalog does not know.
//!
//! Store format 2 did not record its place. If its catalog is a later file than the one that it began in, it may be
//! a copy, so the data files from that time are not its own to delete.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use rusqlite::Connection;
use tablemill_model::Result;
use tablemill_model::external::Locator;

use crate::catalog::{self, Json, Queries};
use crate::{Store, WriteLock, new_id};

const ID_FILE: &str = "id";
const OWNER_DIGITS: usize = 8;

/// Where a catalog is. A copy at the same path, as on another machine, has another inode.
#[derive(Default, PartialEq)]
struct Place {
    folder: String,
    inode: String,
}

impl Place {
    fn of(root: &Path) -> Result<Self> {
        let about = fs_err::metadata(root.join(catalog::FILE))?;
        Ok(Self {
            folder: fs_err::canonicalize(root)?.to_string_lossy().into_owned(),
            inode: format!("{}-{}", about.ino(), birth(&about).unwrap_or_default().as_nanos()),
        })
    }
}

/// The time since 1970 at which a file was created, if its file system tells.
fn birth(about: &std::fs::Metadata) -> Option<Duration> {
    about.created().ok()?.duration_since(UNIX_EPOCH).ok()
}

impl Store {
    /// The id that the store writes under. It is settled when the writer's turn is taken.
    pub fn owner(&self) -> Result<String> {
        Ok(self.with(|catalog| catalog.value("select owner from identity", []))?.unwrap_or_default())
    }

    /// Takes a new owner id if the catalog is not where it was.
    pub(crate) fn settle_owner(&self, turn: &WriteLock) -> Result<()> {
        let sql = "select id, folder, inode, has_lease from identity";
        let read = |row: &rusqlite::Row| {
            Ok((
                row.get::<_, String>(0)?,
                Place { folder: row.get(1)?, inode: row.get(2)? },
                row.get::<_, bool>(3)?,
            ))
        };
        let (id, then, has_lease) = self.with(|catalog| catalog.first(sql, [], read))?.unwrap_or_default();
        let now = Place::of(&self.root)?;
        if then != now {
            fs_err::write(self.root.join(ID_FILE), &id)?;
            let is_copy = holds_another(&then, &now, &id);
            let born = birth(&fs_err::metadata(self.root.join(catalog::FILE))?);
            self.atomically(|catalog| {
                take_new_owner(catalog)?;
                if then.folder.is_empty() {
                    let sql = "update owners set has_files = 0 where (select min(created) from versions) < ?";
                    catalog.run(sql, [born.map_or(i64::MAX, |born| born.as_millis() as i64)])?;
                }
                if is_copy {
                    catalog.run("delete from owners", [])?;
                    catalog.run("delete from claims", [])?;
                }
                catalog.run("update identity set folder = ?, inode = ?", [&now.folder, &now.inode])
            })?;
        }
        if self.is_shared && (then != now || !has_lease) {
            // A command that needs no data file must work while their place is out of reach. The next one tries again.
            let _ = self.renew_lease(turn);
        }
        Ok(())
    }

    /// Whether this store wrote a mark. Store format 2 named no `owner`, and sometimes no `version`.
    pub fn wrote_mark(&self, owner: &str, version: Option<&str>) -> Result<bool> {
        let sql = "select 1 from identity where owner = ?1 union all select 1 from owners where owner = ?1 and has_marks";
        if self.with(|catalog| catalog.value::<i64>(sql, [owner]))?.is_none() {
            return Ok(false);
        }
        let Some(version) = version else { return self.is_upgraded() };
        Ok(self
            .with(|catalog| catalog.value::<i64>("select 1 from versions where id = ?", [version]))?
            .is_some())
    }

    /// Lets the next delivery to `locator` replace what has these marks.
    pub fn claim_marks(&self, _turn: &WriteLock, locator: &Locator, marks: &[String]) -> Result<()> {
        self.durably(|catalog| {
            for mark in marks {
                catalog.run("insert or ignore into claims values (?, ?)", (Json(locator), mark))?;
            }
            Ok(())
        })
    }

    pub fn has_claimed(&self, locator: &Locator, mark: &str) -> Result<bool> {
        let sql = "select 1 from claims where locator = ? and mark = ?";
        Ok(self.with(|catalog| catalog.value::<i64>(sql, (Json(locator), mark)))?.is_some())
    }
}

/// Whether the place where the catalog was still holds a store with this id, other than the one that is `now` here.
fn holds_another(then: &Place, now: &Place, id: &str) -> bool {
    if then.folder.is_empty() {
        return false;
    }
    let root = Path::new(&then.folder);
    match std::fs::read_to_string(root.join(ID_FILE)) {
        Ok(other) => other == id && Place::of(root).is_ok_and(|other| other.inode != now.inode),
        // The original may be another user's.
        Err(error) => error.kind() == ErrorKind::PermissionDenied,
    }
}

pub(crate) fn take_new_owner(catalog: &Connection) -> rusqlite::Result<()> {
    catalog.run("insert or ignore into owners (owner, has_marks) select owner, 1 from identity", [])?;
    catalog.run("update identity set owner = ?, has_lease = 0", [&new_id()[..OWNER_DIGITS]]).map(drop)
}
