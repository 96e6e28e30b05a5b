//! `data verify rnnt`: decodes every utterance of a data folder.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use trainmark_harness::{DataProgress, Refusal};

use super::Utterance;
use super::corpus::check_coverage;
use super::search::{find_pieces, find_sets};

const SECONDS_PER_HOUR: f64 = 3600.0;

/// Decodes every utterance that a search of the folder finds, and says what the folder holds.
pub fn verify(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
    let pieces = find_pieces(folder, "")?;
    let sets = find_sets(folder, &[], &[])?;
    check_coverage(&pieces, &sets)?;

    let total = (sets.train.len() + sets.eval.len()) as u64;
    let done = AtomicU64::new(0);
    sets.train.par_iter().chain(&sets.eval).try_for_each(|utterance| -> Result<(), Refusal> {
        utterance.decode()?;
        progress("decoding", done.fetch_add(1, Ordering::Relaxed) + 1, total);
        Ok(())
    })?;

    let hours = sets.train.iter().map(Utterance::seconds).sum::<f64>() / SECONDS_PER_HOUR;
    Ok(format!(
        "{} training utterances ({hours:.2} hours), {} for evaluation, and {} word pieces",
        sets.train.len(),
        sets.eval.len(),
        pieces.count()
    ))
}
