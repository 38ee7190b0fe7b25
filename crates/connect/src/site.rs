//! Where a target really is, so that two of them can be compared whichever connections lead there.

use std::path::{Component, Path, PathBuf};

use tablemill_model::external::Address;

use crate::storage::Url;
use crate::{Connection, System, names};

/// A system, and then the names that lead to a folder, a file or a table in it. Sites sort with
/// each one just before those inside it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site(Vec<String>);

impl Site {
    /// A path on this machine, with its links followed as far as it exists.
    pub fn of_path(path: &Path) -> Self {
        let mut real = PathBuf::new();
        for component in path.components() {
            if component == Component::ParentDir {
                real.pop();
                continue;
            }
            real.push(component);
            if real.is_symlink()
                && let Ok(followed) = real.canonicalize()
            {
                real = followed;
            }
        }
        Self(real.iter().map(|name| name.to_string_lossy().into_owned()).collect())
    }

    /// Whether `other` is this site, or inside it.
    pub fn contains(&self, other: &Site) -> bool {
        other.0.starts_with(&self.0)
    }

    /// The name in `folder` that leads to this site, if it is inside.
    pub fn name_below(&self, folder: &Site) -> Option<&str> {
        self.0.strip_prefix(&folder.0[..])?.first().map(String::as_str)
    }
}

impl Connection {
    /// Where the connection's settings cannot be read, as for want of a secret, its name stands in for them.
    pub fn site(&self, address: &Address) -> Site {
        let by_name = format!("connection {}", self.name);
        let Address::Path(path) = address else {
            let name = address.text();
            let parts = names::qualified(name, self).unwrap_or_else(|_| vec![name.to_owned()]);
            let place = self.place().unwrap_or(by_name);
            return Site(vec![format!("{} {place}", self.system.name()), parts.join("\0")]);
        };
        let url = self.url().and_then(|url| Url::parse(&url, &self.root)).ok();
        let (system, folder) = match url.filter(|_| self.system == System::Files) {
            Some(Url::Local(folder)) => return Site::of_path(&folder.join(path)),
            Some(Url::Cloud(provider, url)) => {
                let server = ["endpoint", "account_name"].map(|key| self.get(key).ok().flatten());
                let folder =
                    percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().into_owned();
                (format!("{provider:?} {server:?} {}", url.authority()), folder)
            }
            None => (by_name, String::new()),
        };
        let names = folder.split('/').chain(path.split('/')).filter(|name| !name.is_empty());
        Site(std::iter::once(system).chain(names.map(str::to_owned)).collect())
    }
}
