//! `data verify unet3d`: reads every case of a data folder.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use trainmark_harness::{DataProgress, Refusal};

use super::case::Case;
use super::{Dataset, MAX_CLASSES};

/// Reads every image and all labels, and says what the folder holds.
pub fn verify(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
    let dataset = Dataset::open(folder, MAX_CLASSES)?;
    let counts =
        format!("{} training and {} evaluation cases", dataset.train.len(), dataset.eval.len());
    let faults = dataset.set_faults()?;
    // These faults are found in seconds, and reading every case takes minutes.
    faults.clone().verdict(counts.clone())?;

    let cases: Vec<&Case> = dataset.cases().collect();
    let done = AtomicU64::new(0);
    let read_largest_label = |case: &&Case| -> Result<u8, Refusal> {
        let labels = case.read_whole()?.labels;
        progress("reading cases", done.fetch_add(1, Ordering::Relaxed) + 1, cases.len() as u64);
        Ok(labels.values.into_iter().max().unwrap_or(0))
    };
    let largest_labels =
        cases.par_iter().map(read_largest_label).collect::<Result<Vec<u8>, Refusal>>()?;
    let largest_label = largest_labels.into_iter().max().unwrap_or(0);
    faults.verdict(format!("{counts}, with labels 0 to {largest_label}"))
}
