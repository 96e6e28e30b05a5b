//! Finds the packages and run folders below a path.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use trainmark_mllog::{Dialect, Reader, open_text};

use crate::files::{entries, has_result_name, name_of, subfolders};

/// How far into a file that is not named like a result a record is looked for.
const SNIFF_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum NothingToCheck {
    #[error("cannot read {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("found no MLLOG log in {}", .0.display())]
    NoLogs(PathBuf),
}

pub(crate) enum Found {
    Package(PathBuf),
    Set(PathBuf),
    Unreadable(PathBuf, io::Error),
}

/// Follows links, but enters no folder twice.
pub(crate) fn discover(root: &Path) -> Vec<Found> {
    let (mut found, mut visited, mut pending) = (Vec::new(), HashSet::new(), vec![root.to_owned()]);
    while let Some(folder) = pending.pop() {
        let mut visit = || {
            if !visited.insert(folder.canonicalize()?) {
                return Ok(None);
            }
            if is_package(&folder) {
                return Ok(Some(Found::Package(folder.clone())));
            }
            if !run_files(&folder)?.is_empty() {
                let below = subfolders(&folder)?.into_iter().rev();
                pending.extend(below.filter(|path| !is_aside(path) && holds_results(path)));
                return Ok(Some(Found::Set(folder.clone())));
            }
            pending.extend(subfolders(&folder)?.into_iter().rev().filter(|path| !is_aside(path)));
            Ok(None)
        };
        found.extend(visit().unwrap_or_else(|error| Some(Found::Unreadable(folder, error))));
    }
    found
}

fn is_aside(folder: &Path) -> bool {
    let name = name_of(folder);
    name.starts_with('.') || name == "power"
}

/// Whether there are results in the folder, or as deep below it as in an organisation.
fn holds_results(folder: &Path) -> bool {
    let mut below = walkdir::WalkDir::new(folder).max_depth(5).into_iter().flatten();
    below.any(|entry| has_result_name(entry.path()))
}

fn is_package(folder: &Path) -> bool {
    let results = folder.join("results");
    let laid_out = || {
        let mut runs =
            walkdir::WalkDir::new(&results).min_depth(3).max_depth(4).into_iter().flatten();
        runs.any(|entry| has_result_name(entry.path()))
    };
    results.is_dir() && (folder.join("systems").is_dir() || laid_out())
}

/// The files named like results, compressed or not; failing those, any log that holds a record.
pub(crate) fn run_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let all = entries(folder)?;
    let is_compressed =
        |path: &Path| path.extension().is_some_and(|end| end == "gz" || end == "zst");
    let is_result = |path: &&PathBuf| {
        let plain = path.with_extension("");
        has_result_name(path) || (is_compressed(path) && has_result_name(&plain) && !plain.exists())
    };
    let results: Vec<_> = all.iter().filter(is_result).cloned().collect();
    if !results.is_empty() {
        return Ok(results);
    }
    let may_be_log = |path: &Path| {
        is_compressed(path)
            || path.extension().is_some_and(|end| end == "log" || end == "txt" || end == "out")
    };
    Ok(all
        .into_iter()
        .filter(|path| may_be_log(path) && path.is_file() && holds_a_record(path))
        .collect())
}

fn holds_a_record(path: &Path) -> bool {
    [Dialect::Json, Dialect::Legacy].into_iter().any(|dialect| {
        File::open(path).and_then(open_text).is_ok_and(|(text, _)| {
            Reader::new(text.take(SNIFF_BYTES), dialect)
                .map_while(Result::ok)
                .any(|record| record.event.is_some())
        })
    })
}
