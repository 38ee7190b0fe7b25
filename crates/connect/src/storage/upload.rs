//! A stream of bytes into one cloud object, several chunks at once.

use std::io::Write;

use object_store::path::Path;
use object_store::{Attributes, MultipartUpload, ObjectStore, PutMultipartOptions, PutOptions};
use tablemill_model::{Error, Result};
use tokio::task::JoinSet;

use super::cloud::{AT_ONCE, CHUNK_BYTES};
use crate::failure::outside;
use crate::network::Network;

/// Stores allow 10,000 chunks. This leaves room for text that is far larger than its Parquet.
const PLANNED_CHUNKS: u64 = 500;

pub(super) struct Upload<'a> {
    store: &'a dyn ObjectStore,
    network: &'a Network,
    path: Path,
    attributes: Attributes,
    chunk_bytes: usize,
    chunk: Vec<u8>,
    /// Begun with the first full chunk; less than that goes in one request.
    multipart: Option<Box<dyn MultipartUpload>>,
    sending: JoinSet<object_store::Result<()>>,
    /// Why a write failed, which `std::io` cannot pass on whole.
    pub failure: Option<Error>,
}

impl<'a> Upload<'a> {
    pub fn new(
        store: &'a dyn ObjectStore,
        network: &'a Network,
        path: Path,
        attributes: Attributes,
        bytes: u64,
    ) -> Self {
        let chunk_bytes = (bytes / PLANNED_CHUNKS).clamp(CHUNK_BYTES, 64 * CHUNK_BYTES) as usize;
        Self {
            store,
            network,
            path,
            attributes,
            chunk_bytes,
            chunk: Vec::new(),
            multipart: None,
            sending: JoinSet::new(),
            failure: None,
        }
    }

    fn send_chunk(&mut self) -> Result<()> {
        self.wait_until(AT_ONCE - 1)?;
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            none => {
                let options = PutMultipartOptions::from(self.attributes.clone());
                none.insert(self.network.run(self.store.put_multipart_opts(&self.path, options))?)
            }
        };
        let chunk = std::mem::replace(&mut self.chunk, Vec::with_capacity(self.chunk_bytes));
        self.network.wait(async { drop(self.sending.spawn(multipart.put_part(chunk.into()))) })
    }

    fn wait_until(&mut self, under_way: usize) -> Result<()> {
        while self.sending.len() > under_way {
            if let Some(sent) = self.network.wait(self.sending.join_next())? {
                sent.map_err(Error::internal)?.map_err(outside)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self, before_showing: &dyn Fn() -> Result<()>) -> Result<()> {
        if self.multipart.is_some() && !self.chunk.is_empty() {
            self.send_chunk()?;
        }
        self.wait_until(0)?;
        before_showing()?;
        let (chunk, options) = (std::mem::take(&mut self.chunk), PutOptions::from(self.attributes.clone()));
        match &mut self.multipart {
            Some(multipart) => self.network.run(multipart.complete())?,
            None => self.network.run(self.store.put_opts(&self.path, chunk.into(), options))?,
        };
        self.multipart = None;
        Ok(())
    }
}

impl Write for Upload<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let taken = bytes.len().min(self.chunk_bytes - self.chunk.len());
        self.chunk.extend_from_slice(&bytes[..taken]);
        if self.chunk.len() == self.chunk_bytes {
            self.send_chunk().map_err(|error| std::io::Error::other(self.failure.insert(error).clone()))?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Drop for Upload<'_> {
    /// A store charges for the chunks of an unfinished upload.
    fn drop(&mut self) {
        self.sending.abort_all();
        let _ = self.multipart.as_mut().map(|multipart| self.network.wait(multipart.abort()));
    }
}
