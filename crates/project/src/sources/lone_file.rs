//! A text or zip file that is a source on its own. Only a look inside tells whether it holds rows.

use std::io::Read;
use std::path::Path;

use tablemill_model::source::folder::{Role, role};
use tablemill_model::source::{Packing, is_passed_over};

const SAMPLE_BYTES: u64 = 1 << 16;
const SAMPLE_LINES: usize = 20;

pub(super) fn holds_rows(path: &Path, name: &str) -> bool {
    match Packing::of_file(name) {
        Some((Packing::Zip, _)) => has_only_data_files(path).unwrap_or(false),
        Some(_) => false,
        None => is_delimited(path).unwrap_or(false),
    }
}

fn has_only_data_files(path: &Path) -> Option<bool> {
    let archive = zip::ZipArchive::new(std::io::BufReader::new(std::fs::File::open(path).ok()?)).ok()?;
    let mut has_data = false;
    for name in archive.file_names() {
        let name = name.ok()?;
        if name.ends_with('/') || name.trim_start_matches("./").split('/').any(is_passed_over) {
            continue;
        }
        match role(&name) {
            Role::Data(_) => has_data = true,
            Role::Unknown => return Some(false),
            Role::MaybeData(_) | Role::NoRows => {}
        }
    }
    Some(has_data)
}

/// Whether the first lines, of which there are several, all have one delimiter equally often outside quotes.
fn is_delimited(path: &Path) -> Option<bool> {
    let mut head = Vec::new();
    std::fs::File::open(path).ok()?.take(SAMPLE_BYTES).read_to_end(&mut head).ok()?;
    let is_cut = head.len() as u64 == SAMPLE_BYTES;
    // Without its zeros, UTF-16 has the same delimiters.
    head.retain(|byte| *byte != 0);
    let unquoted: Vec<u8> = head.split(|byte| *byte == b'"').step_by(2).flatten().copied().collect();
    let mut lines: Vec<&[u8]> =
        unquoted.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty()).collect();
    lines.truncate(SAMPLE_LINES.min(lines.len().saturating_sub(usize::from(is_cut))));
    let is_delimiter = |delimiter: &u8| {
        let count = |line: &[u8]| line.iter().filter(|byte| *byte == delimiter).count();
        count(lines[0]) > 0 && lines.iter().all(|line| count(line) == count(lines[0]))
    };
    Some(lines.len() > 1 && b",;\t|".iter().any(is_delimiter))
}
