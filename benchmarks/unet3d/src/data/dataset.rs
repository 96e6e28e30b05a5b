//! A folder of `<case>_x.npy` and `<case>_y.npy` pairs, and its split.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use trainmark_harness::{DataProgress, Refusal, file_name, files_in, read_text};

use super::npy::Npy;
use super::{Scan, checked_image, checked_labels};
use crate::volume::{Region, Volume};

pub const SPLIT_FILE: &str = "evaluation_cases.txt";
pub const OFFICIAL_CASES: u32 = 210;
pub const OFFICIAL_EVAL_CASES: [u32; 42] = [
    0, 3, 5, 6, 12, 24, 34, 41, 44, 49, 52, 56, 61, 65, 66, 70, 76, 78, 80, 84, 86, 87, 92, 111,
    112, 125, 128, 138, 157, 160, 161, 162, 169, 171, 176, 185, 187, 189, 198, 203, 206, 207,
];
pub const OFFICIAL_LEAST_SIDE: usize = 128;
const MAX_SPLIT_BYTES: u64 = 1 << 24;

pub fn official_name(number: u32) -> String {
    format!("case_{number:05}")
}

#[derive(Clone, Debug)]
pub struct Case {
    name: String,
    image: Npy,
    labels: Npy,
    classes: u32,
}

impl Case {
    fn open(folder: &Path, name: &str, classes: u32) -> Result<Self, Refusal> {
        let (image, labels) = (
            Npy::open(&folder.join(format!("{name}_x.npy")))?,
            Npy::open(&folder.join(format!("{name}_y.npy")))?,
        );
        if image.sides != labels.sides {
            return Err(Refusal::damaged(&labels.path)(format!(
                "it has the shape {:?}, but its image has {:?}",
                labels.sides, image.sides
            )));
        }
        let case = Self { name: name.to_owned(), image, labels, classes };
        case.all_labels()
            .map_err(|refusal| Refusal::new(refusal.cause, "mend the file, or raise `classes`"))?;
        Ok(case)
    }

    pub fn sides(&self) -> [usize; 3] {
        self.image.sides
    }

    pub fn all_labels(&self) -> Result<Volume<u8>, Refusal> {
        self.labels.read(self.labels.whole(), |labels| checked_labels(labels, self.classes))
    }

    pub fn read(&self, region: Region) -> Result<Scan, Refusal> {
        Ok(Scan {
            image: self.image.read(region.clone(), checked_image)?,
            labels: self.labels.read(region, |labels| checked_labels(labels, self.classes))?,
        })
    }

    pub fn read_whole(&self) -> Result<Scan, Refusal> {
        self.read(self.image.whole())
    }
}

/// Empty for generated inputs.
#[derive(Clone, Debug, Default)]
pub struct Dataset {
    pub(super) train: Vec<Case>,
    pub(super) eval: Vec<Case>,
}

/// The names in the folder's list, which may give official cases by number.
fn listed_cases(folder: &Path) -> Result<Option<BTreeSet<String>>, Refusal> {
    if !folder.join(SPLIT_FILE).exists() {
        return Ok(None);
    }
    let text = read_text(&folder.join(SPLIT_FILE), MAX_SPLIT_BYTES)?;
    let names = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_case = |name: &str| folder.join(format!("{name}_x.npy")).exists();
    Ok(Some(
        names
            .map(|name| {
                name.parse().ok().filter(|_| !is_case(name)).map_or(name.to_owned(), official_name)
            })
            .collect(),
    ))
}

impl Dataset {
    /// Reads every header, and every label to check it; nothing of the labels is kept.
    pub fn open(folder: &Path, classes: u32) -> Result<Self, Refusal> {
        let files = files_in(folder)?
            .into_iter()
            .filter(|path| path.parent() == Some(folder))
            .map(|path| file_name(&path));
        let mut names: BTreeSet<_> = files
            .filter_map(|name| {
                Some(name.strip_suffix("_x.npy").or(name.strip_suffix("_y.npy"))?.to_owned())
            })
            .collect();
        if names.is_empty() {
            return Err(Refusal::new(
                format!("{} holds no <case>_x.npy and <case>_y.npy files", folder.display()),
                "make them with `trainmark data prepare unet3d`",
            ));
        }
        let (held_out, required) = match listed_cases(folder)? {
            Some(listed) => (listed.clone(), listed),
            None => (
                OFFICIAL_EVAL_CASES.map(official_name).into(),
                (0..OFFICIAL_CASES).map(official_name).collect(),
            ),
        };
        if let Some(missing) = required.difference(&names).next() {
            let remedy = format!(
                "add it; for other data than all of KiTS19, list the held-out cases in {SPLIT_FILE}"
            );
            return Err(Refusal::new(
                format!("{} lacks the case {missing}", folder.display()),
                remedy,
            ));
        }
        names.extend(required);
        let cases: Vec<_> =
            names.par_iter().map(|name| Case::open(folder, name, classes)).collect();
        let (eval, train): (Vec<_>, Vec<_>) = cases
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .partition(|case| held_out.contains(&case.name));
        if train.is_empty() || eval.is_empty() {
            let cause = format!(
                "{} has {} training and {} evaluation cases",
                folder.display(),
                train.len(),
                eval.len()
            );
            return Err(Refusal::new(
                cause,
                format!("list some of the cases, but not all, in {SPLIT_FILE}"),
            ));
        }
        Ok(Self { train, eval })
    }

    /// Of training and of evaluation cases.
    pub fn counts(&self) -> [u64; 2] {
        [&self.train, &self.eval].map(|cases| cases.len().max(1) as u64)
    }

    pub(super) fn cases(&self) -> impl Iterator<Item = &Case> {
        self.train.iter().chain(&self.eval)
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.cases().flat_map(|case| [case.image.path.clone(), case.labels.path.clone()]).collect()
    }

    pub fn irregularities(&self) -> Vec<String> {
        let has_official_split = self
            .eval
            .iter()
            .map(|case| case.name.clone())
            .eq(OFFICIAL_EVAL_CASES.map(official_name))
            && self.cases().count() == OFFICIAL_CASES as usize;
        let small =
            self.cases().find(|case| case.sides().iter().any(|&side| side < OFFICIAL_LEAST_SIDE));
        let found = [
            (!has_official_split).then(|| format!("the {} training and {} evaluation cases are not the official ones", self.train.len(), self.eval.len())),
            small.map(|case| format!("{} has the shape {:?}, where official cases have at least {OFFICIAL_LEAST_SIDE} a side", case.name, case.sides())),
        ];
        found.into_iter().flatten().filter(|_| !self.train.is_empty()).collect()
    }
}

pub fn verify(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
    let (dataset, done) = (Dataset::open(folder, 256)?, AtomicU64::new(0));
    let cases: Vec<_> = dataset.cases().collect();
    let largest_label = |case: &&Case| {
        let labels = case.read_whole()?.labels.values;
        progress("reading cases", 1 + done.fetch_add(1, Ordering::Relaxed), cases.len() as u64);
        Ok(labels.into_iter().max().unwrap_or(0))
    };
    let largest =
        cases.par_iter().map(largest_label).try_reduce(|| 0, |a, b| Ok::<_, Refusal>(a.max(b)))?;
    Ok(format!(
        "{} training and {} evaluation cases, with labels 0 to {largest}",
        dataset.train.len(),
        dataset.eval.len()
    ))
}
