//! A file's bytes: unzipped, and as UTF-8.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use tablemill_duck::relation::exact_path;
use tablemill_model::source::is_gzipped;
use tablemill_model::{Error, Limit, Result, SourceFile};

use crate::Reader;
use crate::unpack::{Bounded, too_large};

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

pub(crate) fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    let file = fs_err::File::open(path).map_err(unreadable)?;
    Ok(if is_gzipped(&path.to_string_lossy()) {
        Box::new(Bounded::new(file, |packed| Ok(flate2::read::MultiGzDecoder::new(packed)))?)
    } else {
        Box::new(file)
    })
}

/// The file's first `length` bytes.
pub(crate) fn head(path: &Path, length: u64) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    open(path)?.take(length).read_to_end(&mut head).map_err(unreadable)?;
    Ok(head)
}

pub(crate) fn copy(from: &mut dyn Read, to: &Path, limit: &Limit) -> Result<()> {
    let mut to = fs_err::File::create(to)?;
    let mut chunk = Vec::new();
    while from.take(4 << 20).read_to_end(&mut chunk).map_err(unreadable)? > 0 {
        limit.check()?;
        io::Write::write_all(&mut to, &chunk)?;
        chunk.clear();
    }
    Ok(())
}

/// The system copies it, or shares its blocks where the file system can.
pub(crate) fn copy_file(from: &Path, to: &Path, limit: &Limit) -> Result<()> {
    let (from, mut to) = (fs_err::File::open(from)?, fs_err::File::create(to)?);
    while io::copy(&mut from.file().take(64 << 20), to.file_mut())? > 0 {
        limit.check()?;
    }
    Ok(())
}

/// The position, from `at`, of the first of `wanted`; or else the end. For short spans it beats `memchr`.
#[inline]
pub(crate) fn find_any<const N: usize>(bytes: &[u8], mut at: usize, wanted: [u8; N]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    while let Some(word) = bytes[at..].first_chunk().map(|word| u64::from_le_bytes(*word)) {
        let mut found = 0;
        for byte in wanted {
            // Sets the high bit of the first byte that equals `byte`, and none below it.
            let differences = word ^ (ONES * u64::from(byte));
            found |= differences.wrapping_sub(ONES) & !differences & (ONES << 7);
        }
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|byte| !wanted.contains(byte)).count()
}

pub(crate) fn unreadable(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::FileTooLarge {
        return too_large();
    }
    let damaged = matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput);
    Error::step(format!("cannot read the file: {error}"))
        .or_hint(damaged.then_some("it is cut off, or is not packed as its name says"))
}

/// The path and compression arguments of a DuckDB reader.
pub(crate) fn arguments(path: &Path) -> String {
    let compression = if is_gzipped(&path.to_string_lossy()) { "gzip" } else { "uncompressed" };
    format!("{}, compression = '{compression}', hive_partitioning = false", exact_path(path))
}

impl Reader<'_> {
    pub(crate) fn copy(&self, from: &mut dyn Read, limit: &Limit) -> Result<PathBuf> {
        let path = (self.scratch)(".copy");
        copy(from, &path, limit).map(|()| path)
    }

    /// The file, or an unzipped copy of it, for a reader that jumps about.
    pub(crate) fn unzipped(&self, file: &SourceFile, limit: &Limit) -> Result<PathBuf> {
        if is_gzipped(&file.path.to_string_lossy()) {
            self.copy(&mut open(&file.path)?, limit)
        } else {
            Ok(file.path.clone())
        }
    }

    /// The file, or a copy of it in UTF-8 where `encoding` is set or a byte order mark says UTF-16.
    pub(crate) fn decoded(&self, path: &Path, limit: &Limit) -> Result<PathBuf> {
        let marked = encoding_rs::Encoding::for_bom(&head(path, 2)?).map(|(encoding, _)| encoding.name());
        let Some(label) = marked.or(self.options.encoding.as_deref()) else { return Ok(path.to_owned()) };
        let known = |label: &str| encoding_rs::Encoding::for_label(label.as_bytes());
        let encoding = known(label).or_else(|| known(&label.replace('-', ""))).ok_or_else(|| {
            Error::step(format!("unknown encoding `{label}`"))
                .hint("use a name such as `windows-1252` or `utf-16`")
        })?;
        if encoding == encoding_rs::UTF_8 {
            return Ok(path.to_owned());
        }
        let mut decoder =
            DecodeReaderBytesBuilder::new().encoding(Some(encoding)).bom_override(true).build(open(path)?);
        self.copy(&mut decoder, limit)
    }

    pub(crate) fn not_utf8(&self) -> Error {
        Error::step("the file is not UTF-8").hint(format!(
            "save it as UTF-8 or, {} (or `\"utf-16\"`)",
            self.settle("encoding = \"windows-1252\"")
        ))
    }
}
