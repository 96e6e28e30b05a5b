//! File access that a stranger's tree cannot turn into a hang or a flood.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use trainmark_mllog::{Log, open_text};

/// The limit for system descriptions and other small files.
const MAX_TEXT_BYTES: u64 = 4 << 20;

/// Opening a named pipe would wait for ever.
fn require_file(path: &Path) -> io::Result<()> {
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
    let limited = |source: &mut dyn Read| {
        let mut bytes = Vec::new();
        match source.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes)? as u64 {
            0..=MAX_TEXT_BYTES => Ok(bytes),
            _ => Err(io::Error::other("it is larger than 4 MiB")),
        }
    };
    let stored = limited(&mut File::open(path)?)?;
    let text = String::from_utf8_lossy(&limited(&mut open_text(&stored[..])?.0)?).into_owned();
    let plain = text.as_bytes() == stored;
    Ok((text, plain))
}

pub(crate) fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort_by_cached_key(|path| natural_order(&name_of(path)));
    Ok(paths)
}

pub(crate) fn subfolders(folder: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(entries(folder)?.into_iter().filter(|path| path.is_dir()).collect())
}

pub(crate) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Puts `result_2` before `result_10`.
fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    (name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()))
        .map(|part| (if part[0].is_ascii_digit() { part.len() } else { 0 }, part.to_vec()))
        .collect()
}

/// Whether the official tools take the file for a run.
pub(crate) fn has_result_name(path: &Path) -> bool {
    let name = name_of(path);
    name.starts_with("result_") && name.ends_with(".txt")
}
