//! Finds the files that a path stands for, and decodes them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::{Unreadable, limits};

/// Hands `take` the name and the text of each file, in the order of their names.
pub(super) fn each(path: &Path, stdin: impl Read, mut take: impl FnMut(&str, Result<String, Unreadable>)) {
    if path == Path::new("-") {
        return take("<stdin>", text_of(Ok(stdin)));
    }
    if !path.is_dir() {
        return take(&path.to_string_lossy(), text_of(File::open(path)));
    }
    let found: Vec<_> = WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .filter(|entry| entry.as_ref().map_or_else(may_hide_manifests, is_manifest))
        .take(limits::FILES + 1)
        .collect();
    if found.len() > limits::FILES {
        let message = format!("holds more than {} manifest files: name a folder further down", limits::FILES);
        return take(&path.to_string_lossy(), Err(Unreadable { line: None, message }));
    }
    for entry in found {
        match entry {
            Ok(entry) => take(&entry.path().to_string_lossy(), text_of(File::open(entry.path()))),
            Err(error) => {
                let name = error.path().unwrap_or(path).to_string_lossy().into_owned();
                take(&name, Err(cannot_read(&error.into())));
            }
        }
    }
}

fn has_manifest_name(path: &Path) -> bool {
    path.extension().is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
}

fn is_manifest(entry: &DirEntry) -> bool {
    entry.file_type().is_file() && has_manifest_name(entry.path())
}

/// A link back to a parent folder leads to nothing new, and a dangling link matters only by its name.
fn may_hide_manifests(error: &walkdir::Error) -> bool {
    error
        .io_error()
        .is_some_and(|cause| cause.kind() != io::ErrorKind::NotFound || error.path().is_some_and(has_manifest_name))
}

fn cannot_read(error: &io::Error) -> Unreadable {
    Unreadable { line: None, message: format!("cannot be read: {error}") }
}

fn text_of(source: io::Result<impl Read>) -> Result<String, Unreadable> {
    let mut bytes = Vec::new();
    let most = limits::FILE_BYTES as u64 + 1;
    source.and_then(|source| source.take(most).read_to_end(&mut bytes)).map_err(|error| cannot_read(&error))?;
    if bytes.len() > limits::FILE_BYTES {
        let message = format!("is larger than {} MiB: split it", limits::FILE_BYTES / limits::MIB);
        return Err(Unreadable { line: None, message });
    }
    // A byte-order mark overrides UTF-8: a redirection in Windows PowerShell writes UTF-16.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(Unreadable { line: None, message: "is not UTF-8 or UTF-16 text: save it as UTF-8".into() });
    }
    // Files that were joined with `cat` bring their byte-order marks along.
    Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"))
}
