//! Finds the files of examples in a data folder, by their names.

use std::path::{Path, PathBuf};

use trainmark_harness::{Refusal, SetFaults, file_name, files_in, locate};

use super::recipes::{keep_last_stage, places_of};
use super::shard::Content;

/// The endings of files of examples.
const ENDINGS: [&str; 5] = ["tfrecord", "tfrecords", "tf_record", "hdf5", "h5"];

/// One of the two sets of examples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    Training,
    Evaluation,
}

impl Split {
    /// The key of the configuration that names its files.
    pub fn key(self) -> &'static str {
        match self {
            Self::Training => "train_files",
            Self::Evaluation => "eval_files",
        }
    }
}

/// The files of both sets.
pub struct Files {
    pub train: Vec<PathBuf>,
    pub eval: Vec<PathBuf>,
    /// What was left out although it is named like examples, and why.
    pub notes: Vec<String>,
}

impl Files {
    /// Each set is named by a file or a folder, or by nothing to search all of `folder`.
    pub fn find(folder: &Path, train_files: &str, eval_files: &str) -> Result<Self, Refusal> {
        let mut notes = Vec::new();
        let train = find(folder, train_files, Split::Training, &mut notes)?;
        let eval = find(folder, eval_files, Split::Evaluation, &mut notes)?;
        Ok(Self { train, eval, notes })
    }

    pub fn count(&self) -> usize {
        self.train.len() + self.eval.len()
    }

    /// Gaps, twins and evaluation files among the training files.
    pub fn set_faults(&self) -> Result<SetFaults, Refusal> {
        let mut faults = SetFaults::of_equal_files(&self.train, &self.eval)?;
        faults.find_gaps(&self.train);
        Ok(faults)
    }
}

/// Lists the files of a split, and adds a note on those that it leaves out.
fn find(
    folder: &Path,
    named: &str,
    split: Split,
    notes: &mut Vec<String>,
) -> Result<Vec<PathBuf>, Refusal> {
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

    // The official text has the names of the shards that are made from it. If there is nothing
    // else it stays in the list, so that the refusal says what it is.
    let is_text = |path: &PathBuf| {
        path.extension().is_none()
            && Content::of(path).is_ok_and(|content| content == Content::Text)
    };
    let (text, mut examples): (Vec<_>, Vec<_>) = files.into_iter().partition(is_text);
    if examples.is_empty() {
        return Ok(text);
    }
    let left_out = [text, keep_last_stage(&mut examples, split)?].concat();
    if !left_out.is_empty() {
        let list = |files| {
            let places =
                places_of(files, split).into_iter().map(|place| place.display().to_string());
            places.collect::<Vec<_>>().join(", ")
        };
        notes.push(format!(
            "{} is read, and not the intermediates {}",
            list(&examples),
            list(&left_out)
        ));
    }
    Ok(examples)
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
    let key = split.key();
    Refusal::bad_data(
        format!("{} holds no {missing} in their path", root.display()),
        format!(
            "name a file or folder with --set {key}=PATH, \
             or make them with `trainmark data prepare bert`"
        ),
    )
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// The training and the evaluation files among these. Those in `results4` are text.
    fn found(names: &[&str]) -> Result<[Vec<String>; 2], String> {
        let folder = tempfile::tempdir().unwrap();
        for name in names {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, if name.starts_with("results4") { "A sentence.\n" } else { "\0" })
                .unwrap();
        }
        let short = |text: String| text.replace(&format!("{}/", folder.path().display()), "");
        let files = Files::find(folder.path(), "", "").map_err(|refusal| short(refusal.cause))?;
        let names = |paths: Vec<PathBuf>| {
            paths.iter().map(|path| short(path.display().to_string())).collect()
        };
        Ok([names(files.train), names(files.eval)])
    }

    #[test]
    fn shards_are_told_by_whole_words() {
        let names =
            ["departments", "eval_1", "medieval.h5", "part_eval.hdf5", "train.tfrecord-0-of-2"];
        assert_eq!(
            found(&names).unwrap(),
            [["medieval.h5", "train.tfrecord-0-of-2"], ["eval_1", "part_eval.hdf5"]]
        );
    }

    #[test]
    fn the_intermediates_of_each_official_recipe_are_left_out() {
        let text = "results4/part-00000-of-00500";
        let recipes: [([&str; 2], &[&str]); 3] = [
            (["tfrecord/part-00000-of-00500", "eval_10k"], &[text, "eval_intermediate"]),
            (
                [
                    "2048_shards_uncompressed/part_0_of_2048.hdf5",
                    "eval_set_uncompressed/part_eval_10k.hdf5",
                ],
                &[text, "hdf5/part-00000-of-00500.hdf5", "eval_all.hdf5"],
            ),
            (
                ["hdf5_4320_shards_varlength/part_0.hdf5", "eval_varlength/part_eval_10k.hdf5"],
                &["hdf5_4320_shards_uncompressed/part_0.hdf5", "eval/part_eval_10k.hdf5"],
            ),
        ];
        for (finished, intermediates) in recipes {
            let all = [&finished, intermediates].concat();
            assert_eq!(found(&all).unwrap(), finished.map(|name| [name]));
        }
    }

    #[test]
    fn rival_folders_are_named() {
        let cause = found(&["2048_shards/part_0.h5", "4096_shards/part_0.h5", "eval_10k"]);
        assert_eq!(
            cause.unwrap_err(),
            "2048_shards and 4096_shards seem to hold the same examples"
        );
        let cause = found(&["a/part-0-of-1", "b/part-0-of-1.hdf5", "eval_10k"]).unwrap_err();
        assert!(cause.starts_with("a/part-0-of-1 and b/part-0-of-1.hdf5 seem"), "{cause}");
    }
}
