//! What steps are seen to use as they run, and the present values of that.
//!
//! A worker writes a `journal` of the files, folders and environment variables that its code uses. Native
//! code can open files behind its back, so the kernel's `monitor` reports every file that is opened, and
//! `attribution` decides which step that was. `reads` turns both into facts.

mod attribution;
mod journal;
#[cfg_attr(not(target_os = "linux"), path = "observed/no_monitor.rs")]
mod monitor;
mod reads;
mod scope;
mod tracker;

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub(crate) use attribution::Reader;
pub(crate) use journal::{Entry, Journal, Use};
pub(crate) use reads::{EDITED, Reach};
pub(crate) use scope::is_secret;
use scope::{Scope, is_of_machine};
use tablemill_model::recipe::{ABSENT, var_value};
use tablemill_model::{Fact, Result, digest};
pub(crate) use tracker::{Evidence, Tracker, Window};

use crate::context::Context;
use crate::facts::Versions;
use crate::worker::RLibrary;

/// The value of a file that is a folder.
pub(crate) const FOLDER: &str = "folder";
/// Stands for the names of all environment variables, for code that walks through them.
const ALL_NAMES: &str = "*";
const LARGE_BYTES: u64 = 16 << 20;

impl Context<'_> {
    /// The value of a fact that a step observed. A late input must have been brought up to date first.
    pub fn observed_value(&self, fact: &Fact, versions: &Versions) -> Result<String> {
        let vars = &self.workspace.config.vars;
        Ok(match fact {
            Fact::Var(name) => var_value(vars, name),
            Fact::Vars => digest::of_value(&vars.iter().collect::<std::collections::BTreeMap<_, _>>()),
            Fact::Module(path) => self.cache.digest(path, self.limit())?,
            Fact::Package(name) if let Some(package) = name.strip_prefix(RLibrary::PREFIX) => {
                self.r_library.version(self, package)?
            }
            Fact::Package(name) => {
                self.packages.build(name, &self.cache).unwrap_or_else(|| ABSENT.to_owned())
            }
            Fact::Input(table) => versions.current(table).unwrap_or_else(|| ABSENT.to_owned()),
            _ => self.read_value(fact)?,
        })
    }

    /// The value of a file, a listing or an environment variable at this moment: an earlier step of the same
    /// run may have written there.
    pub fn read_value(&self, fact: &Fact) -> Result<String> {
        let root = &self.workspace.config.root;
        Ok(match fact {
            Fact::File(path) if root.join(path).is_dir() => FOLDER.to_owned(),
            // Only the cache has files outside the project, and those may be too large to hash in passing.
            Fact::File(path)
                if path.starts_with('/')
                    && let Some(stamp) = stamp_of_large(path) =>
            {
                stamp
            }
            Fact::File(path) => match self.cache.digest_now(&root.join(path), self.limit()) {
                // The step may only have asked whether the file exists.
                Err(error) if error.kind == tablemill_model::Kind::Step => "unreadable".to_owned(),
                digest => digest?,
            },
            Fact::Listing(folder) => self.listing(Path::new(folder)),
            Fact::Env(name) if name == ALL_NAMES => {
                let names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
                let mut names: Vec<_> =
                    names.filter(|name| !is_of_machine(name) && !is_secret(name)).collect();
                names.sort_unstable();
                digest::of_value(&(self.store.salt()?, names))
            }
            Fact::Env(name) => match std::env::var_os(name) {
                Some(value) => digest::of_value(&(self.store.salt()?, name, value.as_encoded_bytes())),
                None => ABSENT.to_owned(),
            },
            _ => ABSENT.to_owned(),
        })
    }

    fn listing(&self, folder: &Path) -> String {
        let scope = Scope::new(self.workspace);
        let Ok(entries) = scope.root.join(folder).read_dir() else { return ABSENT.to_owned() };
        let folder = folder.strip_prefix(".").unwrap_or(folder);
        let mut names: Vec<(OsString, bool)> = Vec::new();
        for entry in entries.flatten() {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if !(is_folder && scope.excludes(&folder.join(entry.file_name()))) {
                names.push((entry.file_name(), is_folder));
            }
        }
        names.sort_unstable();
        digest::of_value(&names)
    }
}

fn stamp_of_large(path: &str) -> Option<String> {
    let about = std::fs::metadata(path).ok().filter(|about| about.len() > LARGE_BYTES)?;
    Some(digest::of_value(&(about.ino(), about.len(), about.ctime(), about.ctime_nsec())))
}
