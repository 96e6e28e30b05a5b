//! What is known of a run's data before the clock starts.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use trainmark_harness::Refusal;

use super::example::Limits;
use super::files::{Split, find};
use super::shard::{Counting, Shard};
use crate::config::BertConfig;

/// The size of the official evaluation set.
pub const OFFICIAL_EVAL_EXAMPLES: usize = 10_000;

/// The length of an official example, with its padding.
pub const OFFICIAL_LENGTH: usize = 512;

/// A lower bound on the official training set, which is 391 GB as TFRecords of about 2.5 kB.
const MIN_OFFICIAL_TRAIN_EXAMPLES: u64 = 100_000_000;

/// The largest training set whose examples are counted one by one. A larger one takes too long.
const MAX_COUNTED_BYTES: u64 = 1 << 30;

/// Where the examples will come from, and how they will be batched.
#[derive(Clone)]
pub struct Source {
    /// The training shards. There are none if the inputs are generated.
    pub(super) train: Vec<Shard>,
    /// The evaluation shards. There are none if the inputs are generated.
    pub(super) eval: Vec<Shard>,
    pub(super) generated_lengths: Vec<u32>,
    pub(super) limits: Limits,
    pub(super) batch_size: usize,
    pub(super) micro_batch_size: usize,
    pub(super) eval_batch_size: usize,
}

impl Source {
    /// Finds and surveys the shards of a data folder. Without one, the inputs are generated.
    pub fn new(config: &BertConfig, folder: Option<&Path>) -> Result<Self, Refusal> {
        let limits = Limits { vocabulary: config.vocabulary, positions: config.positions };
        let mut train = Vec::new();
        let mut eval = Vec::new();
        if let Some(folder) = folder {
            let train_files = find(folder, &config.train_files, Split::Training)?;
            train = survey(&train_files, limits, affordable_counting(&train_files))?;
            let eval_files = find(folder, &config.eval_files, Split::Evaluation)?;
            eval = survey(&eval_files, limits, Counting::Exact)?;
        }
        Ok(Self {
            train,
            eval,
            generated_lengths: config.generated_lengths.clone(),
            limits,
            batch_size: config.batch_size as usize,
            micro_batch_size: config.micro_batch_size as usize,
            eval_batch_size: config.eval_batch_size as usize,
        })
    }

    /// Whether the examples are random ones, and not read from files.
    pub fn is_generated(&self) -> bool {
        self.train.is_empty()
    }

    /// The size of the training set, which for a large one is an estimate.
    pub fn train_examples(&self) -> u64 {
        count_examples(&self.train)
    }

    /// The size of the evaluation set.
    pub fn eval_examples(&self) -> u64 {
        count_examples(&self.eval)
    }

    /// The most tokens that an example is expected to have.
    pub fn sequence_length(&self) -> usize {
        let positions = self.limits.positions as usize;
        let longest = self.shards().map(|shard| shard.padded_length).max();
        longest.unwrap_or(positions).min(positions)
    }

    /// The paths of all shards.
    pub fn files(&self) -> Vec<PathBuf> {
        self.shards().map(|shard| shard.path.clone()).collect()
    }

    /// How the data differs from the official data.
    pub fn irregularities(&self) -> Vec<String> {
        let mut found = Vec::new();
        if self.is_generated() {
            return found;
        }

        let train = self.train_examples();
        if train < MIN_OFFICIAL_TRAIN_EXAMPLES {
            found.push(format!(
                "there are {train} training examples, \
                 where the official set has over {MIN_OFFICIAL_TRAIN_EXAMPLES}"
            ));
        }
        let eval = self.eval_examples();
        if eval != OFFICIAL_EVAL_EXAMPLES as u64 {
            found.push(format!(
                "there are {eval} evaluation examples, not {OFFICIAL_EVAL_EXAMPLES}"
            ));
        }
        if let Some(shard) = self.shards().find(|shard| shard.padded_length != OFFICIAL_LENGTH) {
            let length = shard.padded_length;
            found.push(format!("examples are {length} tokens long, not {OFFICIAL_LENGTH}"));
        }
        if let Some(shard) = self.eval.iter().find(|shard| self.trains_on(&shard.path)) {
            found.push(format!("{} serves for both training and evaluation", shard.path.display()));
        }
        found
    }

    fn shards(&self) -> impl Iterator<Item = &Shard> {
        self.train.iter().chain(&self.eval)
    }

    fn trains_on(&self, path: &Path) -> bool {
        self.train.iter().any(|shard| shard.path == path)
    }
}

/// The examples in some shards. Generated inputs count as 1, so that an epoch is never empty.
fn count_examples(shards: &[Shard]) -> u64 {
    shards.iter().map(|shard| shard.examples).sum::<u64>().max(1)
}

/// Chooses exact counting if the files are small enough for it.
fn affordable_counting(files: &[PathBuf]) -> Counting {
    let bytes: u64 =
        files.iter().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum();
    if bytes <= MAX_COUNTED_BYTES { Counting::Exact } else { Counting::Estimated }
}

/// Surveys files in parallel.
fn survey(files: &[PathBuf], limits: Limits, counting: Counting) -> Result<Vec<Shard>, Refusal> {
    let results: Vec<_> =
        files.par_iter().map(|path| Shard::survey(path, limits, counting)).collect();
    // The results are gone through in order, so that it is always the first bad file that is named.
    results.into_iter().collect()
}
