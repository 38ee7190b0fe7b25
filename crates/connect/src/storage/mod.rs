//! Named objects in a folder, a bucket or a container. An object appears whole, with its mark, or not at all.

mod cloud;
mod local;
mod options;
mod upload;

use std::io::Write;
use std::path::{Path, PathBuf};

pub(crate) use options::{KEYS, Options, Provider, Url, is_loopback, is_option, options_of};
use tablemill_model::{Error, Limit, Result};

use crate::{Connection, Delivered, Found, Shipment, delivery};

/// The mark of a store's own data files.
const STORED: &str = "stored";

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// Relative to the connection's `url`.
    pub name: String,
    pub bytes: u64,
    /// Changes whenever the object does. Empty for an object that is known never to change.
    pub tag: String,
    /// In microseconds since 1970.
    pub modified: i64,
}

/// An object to write.
pub(crate) struct Put<'a> {
    pub name: &'a str,
    pub mark: &'a str,
    /// About how large it will be.
    pub bytes: u64,
    pub fill: &'a mut dyn FnMut(&mut (dyn Write + Send)) -> Result<()>,
    /// Runs when all bytes have arrived, just before they can be seen.
    pub before_showing: &'a dyn Fn() -> Result<()>,
}

pub(crate) trait Objects: Send + Sync {
    /// The object and its mark, if it has one.
    fn head(&self, name: &str) -> Result<Option<(Object, Option<String>)>>;

    /// Whether objects can be changed in place, and asking each for its mark costs no request.
    fn can_be_edited(&self) -> bool {
        false
    }

    /// Every object below a folder, in any order.
    fn list(&self, folder: &str) -> Result<Vec<Object>>;

    /// Fails unless the top folder can be listed.
    fn reach(&self) -> Result<()>;

    /// Copies objects to local files. Fails if one has changed since it was listed.
    fn download(&self, objects: &[(Object, PathBuf)]) -> Result<()>;

    fn put(&self, put: Put) -> Result<()>;

    /// Succeeds too if there is no such object.
    fn delete(&self, name: &str) -> Result<()>;
}

pub struct Storage(pub(crate) Box<dyn Objects>);

impl Storage {
    pub fn open(connection: &Connection, limit: &Limit) -> Result<Self> {
        Ok(Self(match Url::parse(&connection.url()?, &connection.root)? {
            Url::Local(root) => Box::new(local::Local { root, limit: limit.clone() }),
            Url::Cloud(provider, url) => Box::new(cloud::Cloud::open(
                provider,
                &url,
                options::signed_in(connection, provider)?,
                limit,
            )?),
        }))
    }

    pub fn list(&self, folder: &str) -> Result<Vec<Object>> {
        self.0.list(folder)
    }

    pub fn download(&self, objects: &[(Object, PathBuf)]) -> Result<()> {
        self.0.download(objects)
    }

    /// `None` if there is no such object.
    pub fn size(&self, name: &str) -> Result<Option<u64>> {
        Ok(self.0.head(name)?.map(|(object, _)| object.bytes))
    }

    pub fn upload(&self, file: &Path, name: &str) -> Result<()> {
        self.upload_marked(file, name, STORED)
    }

    /// What a delivery of one file would find.
    pub fn inspect(&self, name: &str) -> Result<Found> {
        Ok(match self.0.head(name)? {
            None => Found::Absent,
            // Store format 2 delivered single files with that mark too.
            Some((_, Some(mark))) if mark != STORED => Found::Marked { mark, rows: None },
            Some(_) => Found::Foreign,
        })
    }

    /// Delivers a version that is one file, as it is. It replaces a file that has no mark.
    pub fn deliver(&self, file: &Path, name: &str, shipment: &dyn Shipment) -> Result<Delivered> {
        if delivery::decide(&self.inspect(name)?, shipment, true)? == Delivered::Present {
            return Ok(Delivered::Present);
        }
        self.upload_marked(file, name, &delivery::mark_of(shipment)).map(|()| Delivered::Replaced)
    }

    fn upload_marked(&self, file: &Path, name: &str, mark: &str) -> Result<()> {
        self.0.put(Put {
            name,
            mark,
            bytes: fs_err::metadata(file)?.len(),
            fill: &mut |sink| copy(file, sink),
            before_showing: &|| Ok(()),
        })
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        self.0.delete(name)
    }
}

fn changed(object: &Object) -> Error {
    Error::system(format!("`{}` changed while it was being read", object.name))
        .hint("run again once it is complete")
}

pub(crate) fn copy(file: &Path, sink: &mut dyn Write) -> Result<()> {
    let mut source = std::io::BufReader::with_capacity(1 << 20, fs_err::File::open(file)?);
    Ok(std::io::copy(&mut source, sink).map(drop)?)
}

impl Connection {
    /// Its `url`, as Hadoop's file systems spell it.
    pub fn hadoop_url(&self) -> Result<String> {
        let (provider, url) = match Url::parse(&self.url()?, &self.root)? {
            Url::Local(root) => return Ok(format!("file:{}", root.display())),
            Url::Cloud(provider, url) => (provider, url),
        };
        let (bucket, folder) =
            (url.authority(), percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy());
        Ok(match provider {
            Provider::S3 => format!("s3a://{bucket}{folder}"),
            Provider::Google => format!("gs://{bucket}{folder}"),
            Provider::Azure if bucket.contains('@') => format!("abfss://{bucket}{folder}"),
            Provider::Azure => {
                let account = options_of(self, provider, &[])?.remove("azure_storage_account_name");
                format!(
                    "abfss://{bucket}@{}.dfs.core.windows.net{folder}",
                    account.map_or_else(|| self.require("account_name"), Ok)?
                )
            }
        })
    }
}

/// The URL of `path` below a connection, and the options with which `deltalake` signs in to it.
pub(crate) fn locate(connection: &Connection, path: &str) -> Result<(String, Options)> {
    Ok(match Url::parse(&connection.url()?, &connection.root)? {
        Url::Local(root) => {
            let unusable = |()| Error::internal("the project's folder is not absolute");
            (url::Url::from_file_path(root.join(path)).map_err(unusable)?.into(), Options::new())
        }
        Url::Cloud(provider, mut url) => {
            if let Ok(mut segments) = url.path_segments_mut() {
                segments.pop_if_empty().extend(path.split('/'));
            }
            (url.into(), options::signed_in(connection, provider)?)
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_cluster_is_given_urls_in_its_own_spelling() {
        let spellings = [
            ("s3://lake/a b/", "s3a://lake/a b/x"),
            ("gs://lake", "gs://lake/x"),
            ("az://lake/hr", "abfss://lake@acme.dfs.core.windows.net/hr/x"),
            ("abfss://lake@other.dfs.core.windows.net", "abfss://lake@other.dfs.core.windows.net/x"),
            ("shared", "file:/project/shared/x"),
        ];
        for (url, expected) in spellings {
            let (mut connections, settings) =
                (crate::Connections::default(), json!({ "url": url, "account_name": "acme" }));
            connections.add("it", &settings, Path::new("/project"), &|_| Default::default()).unwrap();
            assert_eq!(connections.get("it").unwrap().below("x").hadoop_url().unwrap(), expected);
        }
    }
}
