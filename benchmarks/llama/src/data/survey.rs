//! Finds the training and the evaluation files in a data folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trainmark_harness::{Refusal, SetFaults, file_name, files_in, locate};

use super::index::Prefix;

const OFFICIAL_TRAIN: &str = "c4-train.en_6_text_document";
const OFFICIAL_EVAL: &str = "c4-validation-91205-samples.en_text_document";

/// NVIDIA's data folder has the files in this one, beside those of the 405B model.
const NVIDIA_FOLDER: &str = "8b";

/// Whether a file's name marks it as held out. It is `valid`, `validation`, `val` or `eval`.
pub fn is_held_out(path: &Path) -> bool {
    let name = file_name(path).to_lowercase();
    let mut words = name.split(|character: char| !character.is_alphabetic());
    words.any(|word| ["val", "valid", "validation", "eval", "evaluation"].contains(&word))
}

/// The files of a run, and what there is to say about them as a set.
#[derive(Deserialize, Serialize)]
pub struct Survey {
    pub(super) train: Vec<Prefix>,
    pub(super) eval: Vec<Prefix>,
    pub faults: Vec<String>,
    pub notes: Vec<String>,
}

impl Survey {
    /// `train_files` and `eval_files` are the settings, which are empty to search the folder.
    pub fn of(folder: &Path, train_files: &str, eval_files: &str) -> Result<Self, Refusal> {
        let mut survey = Self::find(folder, train_files, eval_files)?;
        survey.faults = survey.set_faults()?.sentences();
        Ok(survey)
    }

    /// As [`of`](Self::of), without looking for faults.
    pub(super) fn find(
        folder: &Path,
        train_files: &str,
        eval_files: &str,
    ) -> Result<Self, Refusal> {
        let mut found = Vec::new();
        if train_files.is_empty() || eval_files.is_empty() {
            let nvidia_folder = folder.join(NVIDIA_FOLDER);
            found = prefixes_in(if nvidia_folder.is_dir() { &nvidia_folder } else { folder })?;
        }
        let (held_out, mut others): (Vec<_>, _) =
            found.into_iter().partition(|prefix| is_held_out(&prefix.0));

        let mut notes = Vec::new();
        let eval = if eval_files.is_empty() {
            prefer(OFFICIAL_EVAL, held_out, &mut notes)
        } else {
            named(eval_files, folder)?
        };
        let train = if train_files.is_empty() {
            others.retain(|prefix| !eval.contains(prefix));
            prefer(OFFICIAL_TRAIN, others, &mut notes)
        } else {
            named(train_files, folder)?
        };
        let lack = |what: &str, remedy: &str| {
            let cause = format!("{} has no .bin and .idx files to {what} on", folder.display());
            Err(Refusal::bad_data(cause, remedy))
        };
        if train.is_empty() {
            return lack("train", "`trainmark data prepare llama31_8b` makes them from text");
        }
        if eval.is_empty() {
            return lack("evaluate", "put `valid` or `eval` in their names, or set `eval_files`");
        }
        Ok(Self { train, eval, faults: Vec::new(), notes })
    }

    /// Equal files, and gaps in their numbers.
    pub(super) fn set_faults(&self) -> Result<SetFaults, Refusal> {
        let train: Vec<_> = self.train.iter().map(Prefix::tokens_file).collect();
        let eval: Vec<_> = self.eval.iter().map(Prefix::tokens_file).collect();
        let mut faults = SetFaults::of_equal_files(&train, &eval)?;
        faults.find_gaps(&train);
        Ok(faults)
    }

    pub fn files(&self) -> Vec<PathBuf> {
        let prefixes = self.train.iter().chain(&self.eval);
        prefixes.flat_map(|prefix| [prefix.tokens_file(), prefix.index_file()]).collect()
    }
}

/// The pairs below a folder. One that lacks a half is listed too, so that opening it says so.
fn prefixes_in(folder: &Path) -> Result<Vec<Prefix>, Refusal> {
    // A model's weights may lie beside the data, in files that also end in `.bin`.
    const WEIGHTS: [&str; 2] = ["pytorch_model", "training_args"];
    let mut prefixes = BTreeSet::new();
    for path in files_in(folder)? {
        if !WEIGHTS.iter().any(|start| file_name(&path).starts_with(start)) {
            prefixes.extend(Prefix::of_file(&path));
        }
    }
    Ok(prefixes.into_iter().collect())
}

/// The pairs that a setting names: a folder, either file of a pair, or their prefix.
fn named(setting: &str, folder: &Path) -> Result<Vec<Prefix>, Refusal> {
    let path = locate(setting, folder);
    if path.is_dir() {
        return prefixes_in(&path);
    }
    let index = match Prefix::of_file(&path) {
        Some(_) => path,
        None => locate(&format!("{setting}.idx"), folder),
    };
    Ok(Prefix::of_file(&index).into_iter().collect())
}

/// The official pair alone if it is there. MLCommons publishes others beside it, which no run uses.
fn prefer(official: &str, found: Vec<Prefix>, notes: &mut Vec<String>) -> Vec<Prefix> {
    let Some(chosen) = found.iter().find(|prefix| file_name(&prefix.0) == official) else {
        return found;
    };
    if found.len() > 1 {
        let others = found.len() - 1;
        notes.push(format!("{official} is used, as in the reference, and {others} more are not"));
    }
    vec![chosen.clone()]
}
