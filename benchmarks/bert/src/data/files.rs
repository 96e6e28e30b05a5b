//! Finds the files of examples in a data folder, by their names.

use std::path::{Path, PathBuf};

use trainmark_harness::{Refusal, file_name, files_in, locate};

/// The endings of files of examples.
const ENDINGS: [&str; 5] = ["tfrecord", "tfrecords", "tf_record", "hdf5", "h5"];

/// One of the two sets of examples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    Training,
    Evaluation,
}

/// Lists the files of a split. `named` is a file or a folder, or empty to search all of `folder`.
pub fn find(folder: &Path, named: &str, split: Split) -> Result<Vec<PathBuf>, Refusal> {
    let root = if named.is_empty() { folder.to_owned() } else { locate(named, folder) };
    let is_in_split = |path: &Path| {
        let below_root = path.strip_prefix(&root).unwrap_or(path);
        let says_eval = has_word_starting_with(&below_root.to_string_lossy(), "eval");
        match split {
            Split::Training => !says_eval,
            // Everything in a folder that was named for evaluation is meant for it.
            Split::Evaluation => says_eval || !named.is_empty(),
        }
    };

    let mut files = files_in(&root)?;
    // A file that was named itself is taken whatever it is called.
    files.retain(|path| *path == root || (is_shard(path) && is_in_split(path)));
    if files.is_empty() {
        return Err(no_examples(&root, split));
    }
    Ok(files)
}

/// Whether a file is named like a file of examples.
fn is_shard(path: &Path) -> bool {
    let name = file_name(path).to_lowercase();
    let Some((_, ending)) = name.rsplit_once('.') else {
        return has_word_starting_with(&name, "part") || has_word_starting_with(&name, "eval");
    };
    // TensorFlow numbers shards after the ending, as in `train.tfrecord-0-of-2`.
    let ending = ending.split('-').next().unwrap_or(ending);
    ENDINGS.contains(&ending)
}

/// Whether any run of letters in the text starts with the prefix, in upper or lower case.
fn has_word_starting_with(text: &str, prefix: &str) -> bool {
    text.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|word| word.starts_with(prefix))
}

/// The refusal for a folder that has no files of a split.
fn no_examples(root: &Path, split: Split) -> Refusal {
    let missing = match split {
        Split::Training => "training examples: TFRecord or HDF5 files without `eval`",
        Split::Evaluation => "evaluation examples: TFRecord or HDF5 files with `eval`",
    };
    let key = match split {
        Split::Training => "train_files",
        Split::Evaluation => "eval_files",
    };
    Refusal::bad_data(
        format!("{} holds no {missing} in their path", root.display()),
        format!(
            "name a file or folder with --set {key}=PATH, \
             or make them with `trainmark data prepare bert`"
        ),
    )
}

#[test]
fn shards_are_told_by_whole_words() {
    let folder = tempfile::tempdir().unwrap();
    let names =
        ["departments", "eval_10k", "medieval.h5", "part_eval.hdf5", "train.tfrecord-0-of-2"];
    for name in names {
        std::fs::write(folder.path().join(name), "").unwrap();
    }
    let found = |split| -> Vec<String> {
        find(folder.path(), "", split).unwrap().iter().map(|path| file_name(path)).collect()
    };
    assert_eq!(found(Split::Training), ["medieval.h5", "train.tfrecord-0-of-2"]);
    assert_eq!(found(Split::Evaluation), ["eval_10k", "part_eval.hdf5"]);
}
