//! Finds and reads users' files.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::{Refusal, open_text};

const MAX_DEPTH: usize = 8;

/// The file itself, or those below the folder in the order of their names, without hidden ones.
pub fn files_in(path: &Path) -> Result<Vec<PathBuf>, Refusal> {
    let is_visible = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "__MACOSX")
    };
    let walk =
        walkdir::WalkDir::new(path).follow_links(true).max_depth(MAX_DEPTH).sort_by_file_name();
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(is_visible) {
        let entry = entry.map_err(|error| {
            let cause = error.io_error().map_or(error.to_string(), io::Error::to_string);
            Refusal::reading(error.path().unwrap_or(path))(cause)
        })?;
        files.extend(entry.file_type().is_file().then(|| entry.into_path()));
    }
    Ok(files)
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// A path from the configuration: in the data folder if it is there, or else as given.
pub fn locate(path: &str, folder: &Path) -> PathBuf {
    Some(folder.join(path)).filter(|path| path.exists()).unwrap_or_else(|| path.into())
}

/// A whole text file, however it is compressed or encoded, with each line ending in LF.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String, Refusal> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(open_text)
        .and_then(|(text, _)| text.take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(Refusal::reading(path))?;
    if bytes.len() as u64 > max_bytes {
        return Err(Refusal::new(
            format!("{} is larger than {} MiB", path.display(), max_bytes >> 20),
            "check that it is the right file",
        ));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let line = 1 + error.as_bytes()[..error.utf8_error().valid_up_to()]
            .iter()
            .filter(|&&byte| byte == b'\n')
            .count();
        Refusal::new(
            format!("{}:{line}: this is not UTF-8 text", path.display()),
            "save the file as UTF-8",
        )
    })?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}
