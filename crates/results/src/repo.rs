//! Whether a submission can go into the results repository.

use std::path::Path;

use trainmark_compliance::Finding;
use trainmark_rules::Code;

use crate::load::unreadable;

const MAX_FILE_BYTES: u64 = 50 << 20;

/// Finds the names, sizes and links that the results repository refuses.
///
/// Links are not followed. A relative link is resolved from where it lies.
pub fn check_repository(root: &Path) -> Vec<Finding> {
    let mut findings = Vec::new();
    for entry in walkdir::WalkDir::new(root).sort_by_file_name() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let path = error.path().unwrap_or(root).to_owned();
                findings.push(unreadable(&path, &error.into()));
                continue;
            }
        };
        let name = entry.path().file_name().unwrap_or_default().to_string_lossy();
        let is_large = entry.file_type().is_file()
            && entry.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES);
        let problems = [
            (name.starts_with('.'), "the name starts with a dot"),
            (name.contains(' '), "the name has a space"),
            (is_large, "the file is larger than 50 MiB"),
            (entry.path_is_symlink() && !entry.path().exists(), "the link is broken"),
        ];
        for (applies, problem) in problems {
            if applies {
                findings.push(Finding::new(Code::RepoUnfriendly, problem).path(entry.path()));
            }
        }
    }
    findings
}
