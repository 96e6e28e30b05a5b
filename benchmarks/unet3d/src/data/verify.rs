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
    let cases: Vec<&Case> = dataset.cases().collect();
    let done = AtomicU64::new(0);
    let read_largest_label = |case: &&Case| -> Result<u8, Refusal> {
        let labels = case.read_whole()?.labels;
        progress("reading cases", done.fetch_add(1, Ordering::Relaxed) + 1, cases.len() as u64);
        Ok(labels.values.into_iter().max().unwrap_or(0))
    };
    let largest_labels =
        cases.par_iter().map(read_largest_label).collect::<Result<Vec<u8>, Refusal>>()?;
    Ok(format!(
        "{} training and {} evaluation cases, with labels 0 to {}",
        dataset.train.len(),
        dataset.eval.len(),
        largest_labels.into_iter().max().unwrap_or(0)
    ))
}
