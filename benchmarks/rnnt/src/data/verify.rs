//! `data verify rnnt`: decodes every utterance of a data folder.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use trainmark_harness::{DataProgress, Refusal};

use super::Utterance;
use super::survey::Inspected;

const SECONDS_PER_HOUR: f64 = 3600.0;

/// Judges the files that a search of the folder finds as a set, decodes each, and says what they hold.
pub fn verify(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
    let data = Inspected::new(folder, "", &[], &[])?;
    let faults = data.set_faults()?;
    // These faults are known by now, and decoding everything can take an hour.
    faults.clone().verdict(summary(&data))?;
    decode_all(&data, progress)?;
    faults.verdict(summary(&data))
}

/// As [`verify`], but it only mentions faults of the set.
pub fn describe(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
    let data = Inspected::new(folder, "", &[], &[])?;
    decode_all(&data, progress)?;
    Ok(data.set_faults()?.appended_to(summary(&data)))
}

fn decode_all(data: &Inspected, progress: DataProgress) -> Result<(), Refusal> {
    let sets = &data.listed;
    let total = (sets.train.len() + sets.eval.len()) as u64;
    let done = AtomicU64::new(0);
    sets.train.par_iter().chain(&sets.eval).try_for_each(|utterance| -> Result<(), Refusal> {
        utterance.decode()?;
        progress("decoding", done.fetch_add(1, Ordering::Relaxed) + 1, total);
        Ok(())
    })
}

fn summary(Inspected { sets, pieces, .. }: &Inspected) -> String {
    let hours = sets.train.iter().map(Utterance::seconds).sum::<f64>() / SECONDS_PER_HOUR;
    format!(
        "{} training utterances ({hours:.2} hours), {} for evaluation, and {} word pieces",
        sets.train.len(),
        sets.eval.len(),
        pieces.count()
    )
}
