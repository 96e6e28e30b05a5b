//! File access that a stranger's tree cannot turn into a hang or a flood.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use trainmark_compliance::Finding;
use trainmark_mllog::{Log, open_text};
use trainmark_rules::Code;

/// The limit for system descriptions and other small files.
const MAX_TEXT_BYTES: u64 = 4 << 20;

/// Opening a named pipe would wait for ever.
pub(super) fn require_file(path: &Path) -> io::Result<()> {
    if fs::metadata(path)?.is_file() {
        Ok(())
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

pub(crate) fn open_log(path: &Path) -> io::Result<Log> {
    require_file(path)?;
    Log::open(path)
}

/// Reads up to 4 MiB of text however it was saved, and says whether that was plain UTF-8.
pub fn read_small_text(path: &Path) -> io::Result<(String, bool)> {
    require_file(path)?;
    let stored = read_within_limit(File::open(path)?)?;
    let (text, _) = open_text(stored.as_slice())?;
    let text = String::from_utf8_lossy(&read_within_limit(text)?).into_owned();
    let is_plain = text.as_bytes() == stored;
    Ok((text, is_plain))
}

fn read_within_limit(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        return Err(io::Error::other("it is larger than 4 MiB"));
    }
    Ok(bytes)
}

/// What a folder holds, with `result_2` before `result_10`.
pub(super) fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        names.push(entry?.file_name());
    }
    names.sort_by(|a, b| {
        natord::compare(&a.to_string_lossy(), &b.to_string_lossy()).then_with(|| a.cmp(b))
    });
    Ok(names.iter().map(|name| folder.join(name)).collect())
}

pub(super) fn subfolders(folder: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(entries(folder)?.into_iter().filter(|path| path.is_dir()).collect())
}

pub(crate) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether the official tools take the file for a run.
pub(super) fn has_result_name(path: &Path) -> bool {
    let name = name_of(path);
    name.starts_with("result_") && name.ends_with(".txt")
}

pub(super) fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz" || extension == "zst")
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Finding {
    Finding::new(Code::Unreadable, format!("cannot read {}: {error}", path.display())).path(path)
}
