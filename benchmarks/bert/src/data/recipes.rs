//! Picks the finished files from a folder in which an official recipe has left its intermediates.
//!
//! | Stage | Training | Evaluation |
//! |---|---|---|
//! | intermediate | `hdf5/`, `hdf5/training/` | `eval_all.hdf5`, `eval_intermediate` |
//! | finished | `2048_shards_uncompressed/` | `eval_10k`, `part_eval_10k.hdf5` |
//! | without padding | `hdf5_4320_shards_varlength/` | `eval_varlength/part_eval_10k.hdf5` |

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use trainmark_harness::{Refusal, file_name};

use super::files::Split;

/// How far along a recipe a file is. Each stage is made from the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// An intermediate, or else a file that no official recipe made.
    Other,
    Finished,
    WithoutPadding,
}

impl Stage {
    fn of(path: &Path, split: Split) -> Self {
        let folder = file_name(path.parent().unwrap_or(path));
        let is_finished = match split {
            Split::Training => folder
                .split_once("_shards")
                .is_some_and(|(before, _)| before.ends_with(|last: char| last.is_ascii_digit())),
            Split::Evaluation => file_name(path).contains("eval_10k"),
        };
        if !is_finished {
            Self::Other
        } else if folder.contains("varlength") {
            Self::WithoutPadding
        } else {
            Self::Finished
        }
    }
}

/// Keeps the files of the last stage that is there, and returns the others.
/// It refuses files that are the same data twice, and of which neither is the later.
pub fn keep_last_stage(files: &mut Vec<PathBuf>, split: Split) -> Result<Vec<PathBuf>, Refusal> {
    let last = files.iter().map(|path| Stage::of(path, split)).max().unwrap_or(Stage::Other);
    let earlier = files.extract_if(.., |path| Stage::of(path, split) != last).collect();

    let rivals = if last == Stage::Other { in_two_formats(files) } else { places_of(files, split) };
    if rivals.len() < 2 {
        return Ok(earlier);
    }
    let rivals: Vec<_> = rivals.iter().map(|place| place.display().to_string()).collect();
    Err(Refusal::bad_data(
        format!("{} seem to hold the same examples", rivals.join(" and ")),
        format!("choose one with --set {}=PATH, or move the others away", split.key()),
    ))
}

/// The folders of training files, or the evaluation files themselves.
pub fn places_of(files: &[PathBuf], split: Split) -> BTreeSet<&Path> {
    let folder_of = |path| Path::parent(path).unwrap_or(path);
    match split {
        Split::Training => files.iter().map(|path| folder_of(path.as_path())).collect(),
        Split::Evaluation => files.iter().map(PathBuf::as_path).collect(),
    }
}

/// Two files such as `tfrecord/part-00000-of-00500` and `hdf5/part-00000-of-00500.hdf5`, if there are.
fn in_two_formats(files: &[PathBuf]) -> BTreeSet<&Path> {
    let mut by_stem: BTreeMap<_, &Path> = BTreeMap::new();
    for path in files.iter().filter(|path| file_name(path).contains("-of-")) {
        if let Some(other) = by_stem.insert(path.file_stem(), path)
            && other.parent() != path.parent()
            && other.extension() != path.extension()
        {
            return BTreeSet::from([other, path.as_path()]);
        }
    }
    BTreeSet::new()
}
