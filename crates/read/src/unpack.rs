//! Packed files: `.bz2`, `.zst` and `.zip`, and the bound on what any packed file may unpack to.
//!
//! A `.gz` file is not unpacked here, since DuckDB reads it as it is.

use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tablemill_model::source::folder::{self, Role, role};
use tablemill_model::source::{Packing, is_passed_over};
use tablemill_model::{Error, Limit, Result, SourceFile};
use zip::ZipArchive;

use crate::{Reader, bytes};

/// A file may unpack to this many bytes, and [`MAX_RATIO`] times its own size on top.
const FREE_BYTES: u64 = 256 << 20;
const MAX_RATIO: u64 = 200;
const MAX_ENTRIES: usize = 100_000;

fn allowance(packed: u64) -> u64 {
    FREE_BYTES + packed.saturating_mul(MAX_RATIO)
}

pub(crate) fn too_large() -> Error {
    Error::step("the file unpacks to more than 256 MiB plus 200 times its size")
        .hint("if that is as it should be, unpack it first")
}

/// Counts the bytes that a decoder takes.
pub(crate) struct Counted<R> {
    input: R,
    count: Arc<AtomicU64>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.count.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}

/// A decoder that fails as soon as it has given far more than it has taken.
pub(crate) struct Bounded<D> {
    decoder: D,
    packed: Arc<AtomicU64>,
    unpacked: u64,
}

impl<D> Bounded<D> {
    pub fn new<R>(input: R, decoder: impl FnOnce(Counted<R>) -> io::Result<D>) -> Result<Self> {
        let packed = Arc::new(AtomicU64::new(0));
        let decoder = decoder(Counted { input, count: packed.clone() }).map_err(bytes::unreadable)?;
        Ok(Self { decoder, packed, unpacked: 0 })
    }
}

impl<D: Read> Read for Bounded<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.decoder.read(buffer)?;
        self.unpacked += length as u64;
        if self.unpacked > allowance(self.packed.load(Ordering::Relaxed)) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(length)
    }
}

/// The file itself, or unpacked copies of the data files that it holds.
pub(crate) fn files_in(reader: &Reader, file: &SourceFile, limit: &Limit) -> Result<Vec<SourceFile>> {
    let open = || fs_err::File::open(&file.path).map_err(bytes::unreadable);
    let path = match Packing::of_file(&file.name).map(|(packing, _)| packing) {
        None | Some(Packing::Gzip) => file.path.clone(),
        Some(Packing::Bzip2) => reader.copy(
            &mut Bounded::new(open()?, |packed| Ok(bzip2::read::MultiBzDecoder::new(packed)))?,
            limit,
        )?,
        Some(Packing::Zstd) => reader.copy(&mut Bounded::new(open()?, zstd::Decoder::new)?, limit)?,
        Some(Packing::Zip) => return entries(reader, file, open()?, limit),
    };
    Ok(vec![SourceFile { path, ..file.clone() }])
}

/// A zip file is read like a folder, in name order.
fn entries(
    reader: &Reader,
    file: &SourceFile,
    input: fs_err::File,
    limit: &Limit,
) -> Result<Vec<SourceFile>> {
    let damaged = |error: zip::result::ZipError| {
        Error::step(format!("cannot read the zip file: {error}"))
            .hint("it may be cut off, or have a password")
    };
    let mut left = allowance(input.metadata()?.len());
    let mut archive = ZipArchive::new(BufReader::new(input)).map_err(damaged)?;
    if archive.len() > MAX_ENTRIES {
        return Err(Error::step(format!("the zip file has more than {MAX_ENTRIES} entries")));
    } else if archive.decompressed_size().is_some_and(|size| size > u128::from(left)) {
        return Err(too_large());
    }
    let mut files = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(damaged)?;
        let name = entry.name().map_err(damaged)?.trim_start_matches("./").to_owned();
        if entry.is_dir() || name.split('/').any(is_passed_over) {
            continue;
        }
        let format = match role(&name) {
            Role::NoRows => continue,
            _ if Packing::of_file(&name).is_some() => None,
            _ if reader.options.format.is_some() => reader.options.format,
            Role::Data(format) => Some(format),
            Role::MaybeData(_) => Some(file.format),
            Role::Unknown => None,
        };
        let format = format.ok_or_else(|| {
            Error::step(format!("`{name}` in this zip file may hold rows, but cannot be read"))
                .hint("unpack the file, and keep only its data files")
        })?;
        // The stated sizes may be false.
        let mut entry = entry.take(left + 1);
        let path = reader.copy(&mut entry, limit)?;
        left = entry.limit().checked_sub(1).ok_or_else(too_large)?;
        let shown = format!("{} ({name})", file.shown);
        files.push(SourceFile { path, name: format!("{}/{name}", file.name), shown, format });
    }
    if files.is_empty() {
        return Err(Error::step("the zip file holds no data file")
            .hint("move it away, or start its name with `_` to have it passed over"));
    }
    files.sort_by(|a, b| a.name.cmp(&b.name));
    let names: Vec<&str> = files.iter().map(|file| file.name.as_str()).collect();
    let mut exported = folder::exported(&names).into_iter();
    files.retain(|_| exported.next() != Some(true));
    folder::require_distinct(files.iter().map(|file| file.name.as_str()))?;
    Ok(files)
}
