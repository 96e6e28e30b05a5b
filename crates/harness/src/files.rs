//! Finds and reads users' files.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use infer::MatcherType;
use trainmark_mllog::open_text;
use walkdir::{DirEntry, WalkDir};

use crate::refusal::Refusal;

const MAX_DEPTH: usize = 8;

/// The file itself, or the files up to eight folders below it, in the order of their names.
///
/// Hidden files and the `__MACOSX` folders of archives are left out.
pub fn files_in(path: &Path) -> Result<Vec<PathBuf>, Refusal> {
    let walk = WalkDir::new(path).follow_links(true).max_depth(MAX_DEPTH).sort_by_file_name();
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(is_visible) {
        let entry = entry.map_err(|error| walk_refusal(error, path))?;
        if entry.file_type().is_file() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

fn is_visible(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_hidden = name.starts_with('.') || name == "__MACOSX";
    entry.depth() == 0 || !is_hidden
}

fn walk_refusal(error: walkdir::Error, root: &Path) -> Refusal {
    let path = error.path().unwrap_or(root).to_owned();
    // The walk's own message repeats the path. It is needed only for a loop of links.
    let message = error.to_string();
    match error.into_io_error() {
        Some(error) => Refusal::unreadable(&path)(error),
        None => Refusal::unreadable(&path)(message),
    }
}

/// The last part of a path, as text.
pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Resolves a path from the configuration: in the data folder if it is there, or else as given.
pub fn locate(path: &str, folder: &Path) -> PathBuf {
    let in_folder = folder.join(path);
    if in_folder.exists() { in_folder } else { path.into() }
}

/// Refuses a device, a pipe or a folder. Reading one of the first two may never end.
pub fn require_file(path: &Path) -> Result<(), Refusal> {
    if path.metadata().map_err(Refusal::unreadable(path))?.is_file() {
        return Ok(());
    }
    let cause = format!("{} is not a regular file", path.display());
    Err(Refusal::bad_setting(cause, "name a file on a disk"))
}

/// The usual ending of the format that a file's first bytes show, such as `ogg` or `bz2`.
///
/// It lets a reader that has failed say that the file is in another format, and not damaged.
pub fn format_of(path: &Path) -> Option<&'static str> {
    const HEAD_BYTES: u64 = 8 << 10;
    let mut head = Vec::new();
    File::open(path).ok()?.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
    let format = infer::get(&head)?;
    // The marks of programs and of markup are so short that other data can have them by chance.
    let is_sure = !matches!(format.matcher_type(), MatcherType::App | MatcherType::Text);
    if is_sure { Some(format.extension()) } else { None }
}

/// Reads a whole text file, however it is compressed or encoded. Every line ends in LF.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String, Refusal> {
    let file = File::open(path).map_err(Refusal::unreadable(path))?;
    let (decoded, _) = open_text(file).map_err(Refusal::unreadable(path))?;
    let mut bytes = Vec::new();
    decoded.take(max_bytes + 1).read_to_end(&mut bytes).map_err(Refusal::unreadable(path))?;
    if bytes.len() as u64 > max_bytes {
        let cause = format!("{} is larger than {} MiB", path.display(), max_bytes >> 20);
        return Err(Refusal::bad_data(cause, "check that it is the right file"));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
        let cause = format!("{}:{line}: this is not UTF-8 text", path.display());
        Refusal::bad_data(cause, "save the file as UTF-8").with_source(error.utf8_error())
    })?;
    if text.contains('\r') { Ok(text.replace("\r\n", "\n").replace('\r', "\n")) } else { Ok(text) }
}

/// The line, counted from 1, on which the byte at `offset` lies.
pub(crate) fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

/// Refuses a file that exists or could not be made, without making it.
pub fn check_new_file(path: &Path) -> Result<(), Refusal> {
    if path.symlink_metadata().is_ok() {
        let cause = format!("{} exists already", path.display());
        return Err(Refusal::occupied(cause, "name another file, or remove this one"));
    }
    tempfile::tempfile_in(folder_of(path)).map_err(Refusal::unwritable(path))?;
    Ok(())
}

/// The folder that holds a file, which for a bare name is the current one.
pub(crate) fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}
