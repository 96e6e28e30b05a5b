//! Finds the packages and run folders below a path.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use trainmark_mllog::{Dialect, Reader, open_text};
use walkdir::WalkDir;

use super::files::{entries, has_result_name, is_compressed, name_of, read_small_text, subfolders};

/// How far into a file that is not named like a result a record is looked for.
const SNIFF_BYTES: u64 = 16 << 20;
/// How far below its folder an organisation has its logs, at most.
const ORGANISATION_DEPTH: usize = 5;
/// Folders whose logs are no runs of a score. HPC's rules have submitters keep the instances that
/// they leave out of a weak-scaling score in `pruned_results`.
const ASIDE: [&str; 2] = ["power", "pruned_results"];

/// Why a path cannot be judged at all.
#[derive(Debug, thiserror::Error)]
pub enum NothingToCheck {
    /// It could not be read.
    #[error("cannot read {}: {source}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// It is a folder with no log at any depth.
    #[error("found no MLLOG log in {}", .0.display())]
    NoLogs(PathBuf),
}

impl NothingToCheck {
    /// The path concerned.
    pub fn path(&self) -> &Path {
        match self {
            Self::Unreadable { path, .. } | Self::NoLogs(path) => path,
        }
    }
}

pub(crate) enum Found {
    Package(PathBuf),
    Set(PathBuf),
    /// A folder of results inside another.
    NestedSet(PathBuf),
    Unreadable(PathBuf, io::Error),
}

/// A walk through a tree that follows links, but enters no folder twice.
#[derive(Default)]
struct Search {
    /// The folders still to enter, the next one last.
    pending: Vec<Pending>,
    visited: HashSet<PathBuf>,
    found: Vec<Found>,
}

struct Pending {
    folder: PathBuf,
    is_inside_run_folder: bool,
}

pub(crate) fn discover(root: &Path) -> Vec<Found> {
    let mut search = Search::default();
    search.pending.push(Pending { folder: root.to_owned(), is_inside_run_folder: false });
    search.finish()
}

/// The folders of results inside a package's run folder.
pub(super) fn nested_run_folders(run_folder: &Path) -> Vec<PathBuf> {
    let mut search = Search::default();
    search.visited.extend(run_folder.canonicalize().ok());
    // A folder that cannot be listed is reported with its own runs.
    let _ = search.queue_subfolders(run_folder, true, holds_results);
    let nested = search.finish().into_iter().filter_map(|found| match found {
        Found::NestedSet(folder) => Some(folder),
        _ => None,
    });
    nested.collect()
}

impl Search {
    fn finish(mut self) -> Vec<Found> {
        while let Some(next) = self.pending.pop() {
            if let Err(error) = self.enter(&next) {
                self.found.push(Found::Unreadable(next.folder, error));
            }
        }
        self.found
    }

    fn enter(&mut self, next: &Pending) -> io::Result<()> {
        let folder = &next.folder;
        if !self.visited.insert(folder.canonicalize()?) {
            return Ok(());
        }
        if is_package(folder) {
            self.found.push(Found::Package(folder.clone()));
            return Ok(());
        }
        let runs = run_files(folder)?;
        let Some(first_run) = runs.first() else {
            return self.queue_subfolders(folder, next.is_inside_run_folder, |_| true);
        };
        if next.is_inside_run_folder {
            self.found.push(Found::NestedSet(folder.clone()));
        } else {
            self.found.push(Found::Set(folder.clone()));
        }
        // A stray log beside some run folders does not make their parent one.
        let is_run_folder = next.is_inside_run_folder || name_of(first_run).starts_with("result_");
        self.queue_subfolders(folder, is_run_folder, holds_results)
    }

    fn queue_subfolders(
        &mut self,
        folder: &Path,
        is_inside_run_folder: bool,
        is_wanted: fn(&Path) -> bool,
    ) -> io::Result<()> {
        for folder in subfolders(folder)?.into_iter().rev() {
            if !is_aside(&folder) && is_wanted(&folder) {
                self.pending.push(Pending { folder, is_inside_run_folder });
            }
        }
        Ok(())
    }
}

fn is_aside(folder: &Path) -> bool {
    let name = name_of(folder);
    name.starts_with('.') || ASIDE.contains(&name.as_str())
}

fn holds_results(folder: &Path) -> bool {
    has_result_among(WalkDir::new(folder).max_depth(ORGANISATION_DEPTH))
}

fn has_result_among(walk: WalkDir) -> bool {
    walk.into_iter()
        .flatten()
        .any(|entry| has_result_name(entry.path()) || is_compressed_result(entry.path()))
}

/// Whether the folder has `results`, and either `systems` or logs at a package's depth.
fn is_package(folder: &Path) -> bool {
    let results = folder.join("results");
    results.is_dir()
        && (folder.join("systems").is_dir()
            || has_result_among(WalkDir::new(&results).min_depth(3).max_depth(4)))
}

/// Whether a file that was named by itself is a system description, and not a log.
pub(crate) fn is_description(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "json")
        && read_small_text(path).is_ok_and(|(text, _)| !text.contains(Dialect::Legacy.marker()))
}

/// A compressed result counts only if the plain one is not there too.
fn is_compressed_result(path: &Path) -> bool {
    let plain = path.with_extension("");
    is_compressed(path) && has_result_name(&plain) && !plain.exists()
}

/// The files named like results, compressed or not; failing those, any log that holds a record.
pub(super) fn run_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = entries(folder)?;
    let is_result = |path: &PathBuf| has_result_name(path) || is_compressed_result(path);
    if files.iter().any(is_result) {
        files.retain(is_result);
    } else {
        files.retain(|path| may_be_log(path) && holds_a_record(path));
    }
    Ok(files)
}

fn may_be_log(path: &Path) -> bool {
    let extension = path.extension().and_then(|extension| extension.to_str());
    (is_compressed(path) || matches!(extension, Some("log" | "txt" | "out"))) && path.is_file()
}

fn holds_a_record(path: &Path) -> bool {
    [Dialect::Json, Dialect::Legacy].into_iter().any(|dialect| {
        let Ok((text, _)) = File::open(path).and_then(open_text) else { return false };
        let mut records = Reader::new(text.take(SNIFF_BYTES), dialect).map_while(Result::ok);
        records.any(|record| record.event.is_some())
    })
}
