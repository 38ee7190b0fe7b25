//! A workbook as a zip file: whether it is safe to unpack, and which further passes over a sheet it needs.

use std::io::{BufReader, Read};
use std::path::Path;

use tablemill_model::{Error, Limit, Result};
use zip::ZipArchive;

use super::damaged;
use crate::{Reader, bytes};

pub(super) const MAX_BYTES: u64 = 2 << 30;
/// Longer than any word that is looked for.
const OVERLAP: usize = 32;

#[derive(Default)]
pub(super) struct Contents {
    pub has_merged_cells: bool,
    pub has_formulas: bool,
    /// Whether its writer asks whoever opens it to calculate the formulas.
    pub is_uncalculated: bool,
}

pub(super) fn too_large() -> Error {
    Error::step("the workbook unpacks to more than 2 GiB").hint("save the sheet as CSV")
}

impl Contents {
    pub fn inspect(reader: &Reader, path: &Path, limit: &Limit) -> Result<Self> {
        let other_kind = || {
            let otherwise = reader.place("format = \"files\"");
            Error::step("the file is not an `.xlsx` workbook, or has a password")
                .hint(format!("save it as `.xlsx` or CSV; or, to keep it as a file, put {otherwise}"))
        };
        if bytes::head(path, 2)? != b"PK" {
            return Err(other_kind());
        }
        let mut archive = ZipArchive::new(BufReader::new(fs_err::File::open(path)?)).map_err(damaged)?;
        if ["content.xml", "xl/workbook.bin"].iter().any(|name| archive.index_for_name(name).is_some()) {
            return Err(other_kind());
        } else if archive.decompressed_size().is_some_and(|size| size > u128::from(MAX_BYTES)) {
            return Err(too_large());
        }
        // The stated sizes may be false, and the library would hold whatever comes out.
        let (mut contents, mut size, mut chunk) = (Self::default(), 0, Vec::new());
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index).map_err(damaged)?;
            while let length @ 1.. = entry.by_ref().take(1 << 20).read_to_end(&mut chunk).map_err(damaged)? {
                limit.check()?;
                size += length as u64;
                if size > MAX_BYTES {
                    return Err(too_large());
                }
                let has = |word: &str| memchr::memmem::find(&chunk, word.as_bytes()).is_some();
                contents.has_merged_cells |= has("mergeCell ");
                contents.has_formulas |= has("</f>") || has(":f>");
                contents.is_uncalculated |= has("fullCalcOnLoad=\"1\"");
                chunk.drain(..chunk.len().saturating_sub(OVERLAP));
            }
        }
        Ok(contents)
    }
}
