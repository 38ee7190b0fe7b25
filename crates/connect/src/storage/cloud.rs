//! Objects in S3, Azure Blob Storage or Google Cloud Storage. A mark is metadata of its object.

use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::{
    Attribute, Attributes, ClientOptions, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
};
use tablemill_model::{Error, Limit, Result};

use super::upload::Upload;
use super::{Object, Objects, Options, Provider, Put};
use crate::failure::outside;
use crate::network::Network;

/// A transfer holds at most `AT_ONCE` chunks in memory.
pub(super) const CHUNK_BYTES: u64 = 8 << 20;
pub(super) const AT_ONCE: usize = 8;
const MARK: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("tablemill"));

pub(super) struct Cloud {
    store: Arc<dyn ObjectStore>,
    root: Path,
    network: Network,
}

impl Cloud {
    pub fn open(provider: Provider, url: &url::Url, options: Options, limit: &Limit) -> Result<Self> {
        let network = Network::new(limit)?;
        // The library's own patience is three minutes. Here the next run tries again.
        let retry =
            RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(30), ..RetryConfig::default() };
        let client = ClientOptions::new().with_timeout(Duration::from_secs(300));
        // Objects are deleted one by one, which needs no other API and no other permission.
        let singly = provider.name_of("disable_bulk_delete").map(|key| (key, "true".to_owned()));
        macro_rules! build {
            ($builder:ty) => {{
                let mut builder =
                    <$builder>::new().with_url(url.as_str()).with_retry(retry).with_client_options(client);
                for (key, value) in singly.into_iter().chain(options) {
                    builder = builder.with_config(key.parse().map_err(outside)?, value);
                }
                Arc::new(builder.build().map_err(|error| Error::project(outside(error)))?)
            }};
        }
        let store: Arc<dyn ObjectStore> = match provider {
            Provider::S3 => build!(AmazonS3Builder),
            Provider::Azure => build!(MicrosoftAzureBuilder),
            Provider::Google => build!(GoogleCloudStorageBuilder),
        };
        Ok(Self { store, root: Path::from_url_path(url.path()).map_err(Error::project)?, network })
    }

    fn path(&self, name: &str) -> Result<Path> {
        Path::parse(format!("{}/{name}", self.root)).map_err(Error::project)
    }

    fn object(&self, meta: ObjectMeta) -> Object {
        let name = meta.location.as_ref().strip_prefix(self.root.as_ref()).unwrap_or_default();
        // A listing leaves out the quotes that a header has.
        let tag = meta.e_tag.map_or_else(|| meta.last_modified.to_string(), |tag| tag.replace('"', ""));
        Object {
            name: name.trim_start_matches('/').to_owned(),
            bytes: meta.size,
            tag,
            modified: meta.last_modified.timestamp_micros(),
        }
    }

    async fn download_chunk(&self, object: &Object, to: &PathBuf, start: u64) -> Result<()> {
        let range =
            (object.bytes > CHUNK_BYTES).then(|| (start..object.bytes.min(start + CHUNK_BYTES)).into());
        let options = GetOptions { range, ..GetOptions::default() };
        let reply = self.store.get_opts(&self.path(&object.name)?, options).await.map_err(outside)?;
        if !object.tag.is_empty() && self.object(reply.meta.clone()) != *object {
            return Err(super::changed(object));
        }
        let bytes = reply.bytes().await.map_err(outside)?;
        let file = fs_err::OpenOptions::new().write(true).create(true).open(to)?;
        Ok(file.file().write_all_at(&bytes, start)?)
    }
}

impl Objects for Cloud {
    fn head(&self, name: &str) -> Result<Option<(Object, Option<String>)>> {
        let options = GetOptions { head: true, ..GetOptions::default() };
        match self.network.wait(self.store.get_opts(&self.path(name)?, options))? {
            Ok(reply) => {
                Ok(Some((self.object(reply.meta), reply.attributes.get(&MARK).map(|mark| mark.to_string()))))
            }
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            // The answer to this request has no body. That to a listing says what is wrong.
            Err(error @ object_store::Error::PermissionDenied { .. }) => {
                self.reach().and(Err(outside(error)))
            }
            Err(error) => Err(outside(error)),
        }
    }

    fn list(&self, folder: &str) -> Result<Vec<Object>> {
        let folder = self.path(folder)?;
        self.network.run(self.store.list(Some(&folder)).map_ok(|meta| self.object(meta)).try_collect())
    }

    fn reach(&self) -> Result<()> {
        self.network.run(self.store.list(Some(&self.root)).try_next()).map(drop)
    }

    fn download(&self, objects: &[(Object, PathBuf)]) -> Result<()> {
        let chunks = objects.iter().flat_map(|(object, to)| {
            (0..object.bytes.max(1))
                .step_by(CHUNK_BYTES as usize)
                .map(|start| self.download_chunk(object, to, start))
        });
        self.network.wait(stream::iter(chunks).buffer_unordered(AT_ONCE).try_collect())?
    }

    fn put(&self, put: Put) -> Result<()> {
        let attributes = Attributes::from_iter([(MARK, put.mark.to_owned())]);
        let mut upload =
            Upload::new(&*self.store, &self.network, self.path(put.name)?, attributes, put.bytes);
        (put.fill)(&mut upload).map_err(|error| upload.failure.take().unwrap_or(error))?;
        upload.finish(put.before_showing)
    }

    fn delete(&self, name: &str) -> Result<()> {
        match self.network.wait(self.store.delete(&self.path(name)?))? {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(outside(error)),
        }
    }
}
