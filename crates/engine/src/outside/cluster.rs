//! A Spark cluster and a store in an object store. The cluster reads and writes there with its own credentials.

use std::path::{Path, PathBuf};

use tablemill_model::{Part, Result};
use tablemill_store::{Remote, SCRATCH};

use crate::context::Context;

pub(crate) struct Exchange<'a> {
    context: &'a Context<'a>,
    remote: &'a dyn Remote,
    /// The store's folder, as the cluster names it.
    pub url: String,
}

impl Context<'_> {
    /// `None` where Spark works on this machine's files.
    pub fn exchange(&self) -> Result<Option<Exchange<'_>>> {
        let config = &self.workspace.config;
        let (Some(remote), Some(bucket), Some(_)) =
            (self.store.remote(), &config.store.bucket, &config.spark.remote)
        else {
            return Ok(None);
        };
        Ok(Some(Exchange { context: self, remote, url: bucket.below(&self.store.id()?).hadoop_url()? }))
    }
}

impl Exchange<'_> {
    /// Where the cluster finds parts. Those that are not in the store yet are uploaded for it.
    pub fn offer(&self, parts: &[Part]) -> Result<Vec<String>> {
        let (store, mut urls, mut uploads) = (self.context.store, Vec::new(), Vec::new());
        for part in parts {
            let mut name = part.path.clone();
            if store.is_settled(&name) {
                store.check_remote_part(self.remote, part)?;
            } else {
                let file = name.rsplit('/').next().unwrap_or_default();
                name = format!("{SCRATCH}/{}{file}", store.scratch_prefix()?);
                uploads.push((store.path(&part.path), name.clone()));
            }
            urls.push(format!("{}/{name}", self.url));
        }
        self.remote.upload(&uploads).map(|()| urls)
    }

    /// Downloads what the cluster wrote in place of the scratch folder `folder`, so that it can be checked.
    pub fn collect(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let name =
            |path: Option<&Path>| path.and_then(Path::file_name).unwrap_or_default().display().to_string();
        let mut written =
            self.remote.list(&format!("{SCRATCH}/{}/{}", name(folder.parent()), name(Some(folder))))?;
        written.sort();
        let parts =
            written.iter().filter(|(name, _)| name.ends_with(".parquet") && !name.contains("/_temporary/"));
        let parts: Vec<_> = parts
            .map(|(name, bytes)| (name.as_str(), *bytes, self.context.scratch.path(".parquet")))
            .collect();
        if parts.is_empty() {
            return Err(tablemill_model::Error::step(format!(
                "what the Spark cluster wrote is not in `{}`",
                self.url
            ))
            .hint("give the cluster the same object store as the connection of `[store] data`"));
        }
        self.remote.download(&parts)?;
        written.iter().try_for_each(|(name, _)| self.remote.delete(name))?;
        Ok(parts.into_iter().map(|(.., path)| path).collect())
    }
}
