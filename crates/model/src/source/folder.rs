//! Which files of a folder hold a table's rows, by their names.
//!
//! Beside data files, a file that may hold rows is read or is an error. It is never left out in silence.

use std::collections::{HashMap, HashSet};

use super::{Format, Packing};
use crate::{Error, Result};

/// Endings of files that hold no rows, or not yet: documents, media, code, checksums, markers and downloads.
const NO_ROWS: &str = "md rst pdf doc docx odt rtf ppt pptx png jpg jpeg gif svg webp bmp tif tiff ico heic mp3 wav \
    flac ogg mp4 mov avi mkv py pyc r rmd qmd sql sh ipynb toml yml yaml ini cfg lnk url crc md5 sha1 sha256 \
    sha512 sig asc avsc schema lock ack ok done tmp temp swp part partial crdownload";
const DOCUMENTS: [&str; 7] = ["readme", "license", "licence", "notice", "changelog", "sha256sums", "thumbs"];

/// What a file's name tells of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Data(Format),
    /// Text or a zip file. Beside data files it is read, in this format unless it tells another.
    MaybeData(Format),
    NoRows,
    /// It may hold rows, in a format that is not read.
    Unknown,
}

pub fn role(name: &str) -> Role {
    let name = name.rsplit('/').next().unwrap_or(name);
    let (packing, inner) = Packing::of_file(name).unzip();
    let inner = inner.unwrap_or(name).to_ascii_lowercase();
    let (stem, ending) = inner.rsplit_once('.').unwrap_or((&inner, ""));
    match Format::of_file(&inner).map(|(format, _)| format) {
        format if packing == Some(Packing::Zip) => Role::MaybeData(format.unwrap_or(Format::Csv)),
        _ if Packing::of_file(&inner).is_some() => Role::Unknown,
        Some(format) => Role::Data(format),
        None if DOCUMENTS.contains(&stem) || NO_ROWS.split(' ').any(|known| known == ending) => Role::NoRows,
        None if ["txt", "psv", "dat"].contains(&ending) => Role::MaybeData(Format::Csv),
        None if ending == "tab" => Role::MaybeData(Format::Tsv),
        None => Role::Unknown,
    }
}

/// A file's name without the endings that tell how it is packed and what it holds.
pub fn stem(name: &str) -> &str {
    match Packing::of_file(name) {
        Some((_, inner)) if role(inner) == Role::Unknown => inner,
        Some((_, inner)) => stem(inner),
        None => name.rsplit_once('.').map_or(name, |(stem, _)| stem),
    }
}

/// For each name, whether it is a workbook that has been saved in another format too. That file is read.
pub fn exported(names: &[&str]) -> Vec<bool> {
    let is_workbook = |name: &str| role(name) == Role::Data(Format::Xlsx);
    if !names.iter().any(|name| is_workbook(name)) {
        return vec![false; names.len()];
    }
    let is_export = |name: &str| matches!(role(name), Role::Data(format) if format != Format::Xlsx);
    let exports: HashSet<&str> = names.iter().filter(|name| is_export(name)).map(|name| stem(name)).collect();
    names.iter().map(|name| is_workbook(name) && exports.contains(stem(name))).collect()
}

/// The format of each file of a folder; [`Format::Files`] for those that are not read.
pub fn formats(names: &[&str]) -> Vec<Format> {
    let has_data = names.iter().any(|name| matches!(role(name), Role::Data(_)));
    let format = |(name, is_exported): (&&str, bool)| match role(name) {
        Role::Data(format) if !is_exported => format,
        Role::MaybeData(format) if has_data => format,
        _ => Format::Files,
    };
    names.iter().zip(exported(names)).map(format).collect()
}

/// Fails if one of `names`, which are those of files beside data files, may hold rows that cannot be read.
pub fn require_readable<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let Some(name) = names.into_iter().find(|name| role(name) == Role::Unknown) else { return Ok(()) };
    let error = Error::step(format!("`{name}` may hold rows, but its name tells no format that can be read"));
    Err(error.hint(
        "give it an ending such as `.csv`; or, to leave it out, start its name with `_`, \
         or give the source a `path` that does not match it",
    ))
}

/// Fails if one of the files that are read is another one packed, or saved as text.
pub fn require_distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let is_packed = |name: &str| Packing::of_file(name).is_some();
    let are_twins = |a: &str, b: &str| match (role(a), role(b)) {
        (Role::Data(one), Role::Data(other)) => one == other && (is_packed(a) || is_packed(b)),
        _ => true,
    };
    let mut by_stem: HashMap<&str, Vec<&str>> = HashMap::new();
    for name in names.into_iter().filter(|name| matches!(role(name), Role::Data(_) | Role::MaybeData(_))) {
        let namesakes = by_stem.entry(stem(name)).or_default();
        if let Some(twin) = namesakes.iter().find(|other| are_twins(name, other)) {
            return Err(read_twice(twin, name));
        }
        namesakes.push(name);
    }
    Ok(())
}

/// The `key=value` folders above a file.
pub fn partition(name: &str) -> Vec<&str> {
    name.rsplit('/').skip(1).filter(|folder| folder.contains('=')).collect()
}

pub fn read_twice(one: &str, other: &str) -> Error {
    Error::step(format!("`{one}` and `{other}` seem to have the same rows, which would be read twice"))
        .hint("remove one of the two; or, if they differ, rename one")
}

/// Where an entry of the zip file `zip` lands when that is unpacked: beside it, or in a folder of its name.
pub fn unpacked_names(zip: &str, entry: &str) -> [String; 2] {
    let folder = &zip[..zip.rfind('/').map_or(0, |slash| slash + 1)];
    let own_folder = Packing::of_file(zip).map_or(zip, |(_, inner)| inner);
    [format!("{folder}{entry}"), format!("{own_folder}/{entry}")]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_zip_files_are_read_only_beside_data_files() {
        let (csv, files) = (Format::Csv, Format::Files);
        assert_eq!(formats(&["a.txt", "b.csv.zip"]), [files, files]);
        assert_eq!(
            formats(&["a.txt", "b.zip", "c.CSV.bz2", "README.txt", "d.png"]),
            [csv, csv, csv, files, files]
        );
        assert_eq!(formats(&["a.xlsx", "a.csv", "b.xlsx"]), [files, csv, Format::Xlsx]);
        assert_eq!(["a.b.csv.zst", "a.b.zip", "a.b.txt"].map(stem), ["a.b"; 3]);
    }

    #[test]
    fn rows_are_neither_left_out_nor_read_twice() {
        assert!(require_readable(["a.csv", "b.csv.gz", "a.csv.md5", "README"]).is_ok());
        for other in ["b.orc", "b", "b.csv.xz", "b.tar.gz"] {
            assert!(require_readable(["a.csv", other]).is_err(), "{other}");
        }
        assert!(require_distinct(["a.csv", "a.json.gz", "b.csv.gz", "c/a.csv", "a.001", "a.002"]).is_ok());
        for twins in
            [["a.csv", "a.csv.gz"], ["a.csv.gz", "a.csv.bz2"], ["a.csv", "a.txt"], ["a.xlsx", "a.zip"]]
        {
            assert!(require_distinct(twins).is_err(), "{twins:?}");
        }
    }
}
