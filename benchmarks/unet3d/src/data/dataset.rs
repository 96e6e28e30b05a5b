//! A folder of prepared cases, and its split into a training and an evaluation set.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use trainmark_harness::{Refusal, SetFaults, file_name, files_in, read_text};

use super::case::{Case, IMAGE_SUFFIX, LABELS_SUFFIX};
use super::kits;

/// The file that lists the held-out cases of a folder, one on each line.
pub const SPLIT_FILE: &str = "evaluation_cases.txt";
/// The size of the largest [`SPLIT_FILE`] that is read: 16 MiB.
const MAX_SPLIT_BYTES: u64 = 1 << 24;

/// The cases of a run, each set in the order of its names.
///
/// The default has no cases, and stands for generated inputs.
#[derive(Clone, Debug, Default)]
pub struct Dataset {
    /// The cases from which training patches are cut.
    pub train: Vec<Case>,
    /// The cases that are held out for evaluation.
    pub eval: Vec<Case>,
}

impl Dataset {
    /// Finds the cases of a folder, checks their headers, and splits them.
    pub fn open(folder: &Path, classes: u32) -> Result<Self, Refusal> {
        let names = case_names(folder)?;
        let held_out = held_out_names(folder, &names)?;

        // All results are gathered first, so that the fault reported is always the earliest one.
        let results: Vec<Result<Case, Refusal>> =
            names.par_iter().map(|name| Case::open(folder, name, classes)).collect();
        let mut dataset = Self::default();
        for result in results {
            let case = result?;
            if held_out.contains(&case.name) {
                dataset.eval.push(case);
            } else {
                dataset.train.push(case);
            }
        }

        if dataset.train.is_empty() || dataset.eval.is_empty() {
            let cause = format!(
                "{} has {} training and {} evaluation cases",
                folder.display(),
                dataset.train.len(),
                dataset.eval.len()
            );
            let remedy = format!("list some of the cases, but not all, in {SPLIT_FILE}");
            return Err(Refusal::bad_data(cause, remedy));
        }
        Ok(dataset)
    }

    /// The cases of both sets, those for training first.
    pub fn cases(&self) -> impl Iterator<Item = &Case> {
        self.train.iter().chain(&self.eval)
    }

    /// The files of all cases.
    pub fn files(&self) -> Vec<PathBuf> {
        self.cases().flat_map(Case::files).collect()
    }

    /// Equal images, and the missing cases of a part of KiTS19.
    pub fn set_faults(&self) -> Result<SetFaults, Refusal> {
        let images = |set: &[Case]| set.iter().map(Case::image_file).collect::<Vec<_>>();
        let mut faults = SetFaults::of_equal_files(&images(&self.train), &images(&self.eval))?;
        if let Some(remark) = kits::missing_cases(self.cases().map(|case| case.name.as_str())) {
            faults.add_remark(remark);
        }
        Ok(faults)
    }

    /// A sentence for each way in which the data differs from the official data.
    pub fn irregularities(&self) -> Vec<String> {
        let mut found = Vec::new();
        if !self.has_official_split() {
            found.push(format!(
                "the {} training and {} evaluation cases are not the official ones",
                self.train.len(),
                self.eval.len()
            ));
        }
        let is_small = |case: &&Case| case.sides().iter().any(|&side| side < kits::MIN_SIDE);
        if let Some(case) = self.cases().find(is_small) {
            found.push(format!(
                "{} has the shape {:?}, where official cases have at least {} a side",
                case.name,
                case.sides(),
                kits::MIN_SIDE
            ));
        }
        found
    }

    /// Whether there are as many cases as in KiTS19, and the official ones are held out.
    fn has_official_split(&self) -> bool {
        let eval_names: Vec<&str> = self.eval.iter().map(|case| case.name.as_str()).collect();
        let official_names = kits::EVAL_CASES.map(kits::case_name);
        eval_names == official_names && self.cases().count() == kits::CASE_COUNT as usize
    }
}

/// The names of the cases that have an image or labels in the folder itself, not in a subfolder.
fn case_names(folder: &Path) -> Result<BTreeSet<String>, Refusal> {
    let mut names = BTreeSet::new();
    for path in files_in(folder)? {
        if path.parent() != Some(folder) {
            continue;
        }
        let file = file_name(&path);
        if let Some(name) = file.strip_suffix(IMAGE_SUFFIX).or(file.strip_suffix(LABELS_SUFFIX)) {
            names.insert(name.to_owned());
        }
    }
    if names.is_empty() {
        return Err(Refusal::bad_data(
            format!("{} holds no <case>_x.npy and <case>_y.npy files", folder.display()),
            "make them with `trainmark data prepare unet3d`",
        ));
    }
    Ok(names)
}

/// The names of the cases that are held out, which must be among those that are `present`.
///
/// A folder with no [`SPLIT_FILE`] must hold all of KiTS19, and gets the official split.
fn held_out_names(folder: &Path, present: &BTreeSet<String>) -> Result<BTreeSet<String>, Refusal> {
    if folder.join(SPLIT_FILE).exists() {
        let listed = read_split_file(folder)?;
        require_cases(folder, &listed, present)?;
        Ok(listed)
    } else {
        let all_of_kits = (0..kits::CASE_COUNT).map(kits::case_name).collect();
        require_cases(folder, &all_of_kits, present)?;
        Ok(kits::EVAL_CASES.into_iter().map(kits::case_name).collect())
    }
}

/// The names in the folder's [`SPLIT_FILE`]. As in the reference's list, a bare number stands for
/// the KiTS19 case with that number, unless the folder has a case of that very name.
fn read_split_file(folder: &Path) -> Result<BTreeSet<String>, Refusal> {
    let text = read_text(&folder.join(SPLIT_FILE), MAX_SPLIT_BYTES)?;
    let mut names = BTreeSet::new();
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        if let Ok(number) = line.parse()
            && !folder.join(format!("{line}{IMAGE_SUFFIX}")).exists()
        {
            names.insert(kits::case_name(number));
        } else {
            names.insert(line.to_owned());
        }
    }
    Ok(names)
}

/// Refuses the folder if it lacks one of the `required` cases.
fn require_cases(
    folder: &Path,
    required: &BTreeSet<String>,
    present: &BTreeSet<String>,
) -> Result<(), Refusal> {
    if let Some(missing) = required.difference(present).next() {
        let cause = format!("{} lacks the case {missing}", folder.display());
        let remedy = format!(
            "add it; for other data than all of KiTS19, list the held-out cases in {SPLIT_FILE}"
        );
        return Err(Refusal::bad_data(cause, remedy));
    }
    Ok(())
}
