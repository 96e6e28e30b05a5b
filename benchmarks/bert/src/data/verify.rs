//! `data verify bert`: reads and checks every example of a data folder.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use trainmark_harness::{DataProgress, Refusal};

use super::example::Limits;
use super::files::{Split, find};
use super::shard::{Counting, Reader, Shard};

/// Reads all shards below a folder, and says how many examples they hold.
pub fn verify(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
    let train_files = find(folder, "", Split::Training)?;
    let eval_files = find(folder, "", Split::Evaluation)?;

    let total_files = (train_files.len() + eval_files.len()) as u64;
    let finished_files = AtomicU64::new(0);
    let verify_and_report = |path: &PathBuf| -> Result<u64, Refusal> {
        let examples = verify_shard(path)?;
        let finished = 1 + finished_files.fetch_add(1, Ordering::Relaxed);
        progress("reading shards", finished, total_files);
        Ok(examples)
    };
    let train = train_files.par_iter().map(verify_and_report).sum::<Result<u64, Refusal>>()?;
    let eval = eval_files.par_iter().map(verify_and_report).sum::<Result<u64, Refusal>>()?;
    Ok(format!("{train} training and {eval} evaluation examples in {total_files} files"))
}

/// Reads one shard to its end, and returns its number of examples.
fn verify_shard(path: &Path) -> Result<u64, Refusal> {
    // The survey refuses an empty shard, as it would before a run.
    Shard::survey(path, Limits::NONE, Counting::Estimated)?;
    let mut reader = Reader::open(path, Limits::NONE)?;
    let mut examples = 0;
    while reader.read()?.is_some() {
        examples += 1;
    }
    Ok(examples)
}
