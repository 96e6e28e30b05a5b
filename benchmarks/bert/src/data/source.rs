//! What is known of a run's data before the clock starts.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use trainmark_harness::Refusal;

use super::example::{Limits, Token};
use super::files::Files;
use super::shard::{Counting, Shard};
use super::{hdf5, training};
use crate::config::BertConfig;

/// The size of the official evaluation set.
pub const OFFICIAL_EVAL_EXAMPLES: usize = 10_000;

/// The size of the published `eval_10k`. Any other draw of the masks gives another size.
const OFFICIAL_EVAL_TFRECORD_BYTES: u64 = 25_382_591;

/// The length of an official example, with its padding.
pub const OFFICIAL_LENGTH: usize = 512;

/// A lower bound on the official training set, which is 391 GB as TFRecords of about 2.5 kB.
const MIN_OFFICIAL_TRAIN_EXAMPLES: u64 = 100_000_000;

/// The largest training set whose examples are counted one by one. A larger one takes too long.
const MAX_COUNTED_BYTES: u64 = 1 << 30;

/// What one rank of each node finds out about the files. The default stands for generated inputs.
#[derive(Default, Deserialize, Serialize)]
pub struct Survey {
    train: Vec<Shard>,
    eval: Vec<Shard>,
    /// What is wrong with the files as a set.
    pub faults: Vec<String>,
    /// Which files were left out.
    pub notes: Vec<String>,
}

impl Survey {
    /// Finds the shards of a data folder, checks the first example of each, and counts the rest.
    pub fn of(config: &BertConfig, folder: &Path) -> Result<Self, Refusal> {
        let files = Files::find(folder, &config.train_files, &config.eval_files)?;
        let limits = limits_of(config);
        Ok(Self {
            train: survey(&files.train, limits, affordable_counting(&files.train))?,
            eval: survey(&files.eval, limits, Counting::Exact)?,
            faults: files.set_faults()?.sentences(),
            notes: files.notes,
        })
    }
}

fn limits_of(config: &BertConfig) -> Limits {
    Limits { vocabulary: config.vocabulary, positions: config.positions }
}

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
    /// The surveyed shards, to be batched as the configuration says.
    pub(crate) fn new(config: &BertConfig, survey: &Survey) -> Self {
        Self {
            train: survey.train.clone(),
            eval: survey.eval.clone(),
            generated_lengths: config.generated_lengths.clone(),
            limits: limits_of(config),
            batch_size: config.batch_size as usize,
            micro_batch_size: config.micro_batch_size as usize,
            eval_batch_size: config.eval_batch_size as usize,
        }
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
        let longest = self.shards().map(|shard| shard.padded_length.unwrap_or(positions)).max();
        longest.unwrap_or(positions).min(positions)
    }

    /// The most memory that one of so many ranks needs for the examples of its open files.
    pub(crate) fn buffer_bytes(&self, ranks: usize) -> f64 {
        let files = self.train.len();
        let of_each_file = training::buffer_examples(files) as u64 + hdf5::BLOCK_ROWS;
        let examples = training::open_files(files, ranks) as u64 * of_each_file;
        let example_bytes = self.sequence_length() * size_of::<Token>();
        examples.min(self.train_examples()) as f64 * example_bytes as f64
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
        let mut lengths = self.shards().filter_map(|shard| shard.padded_length);
        if let Some(length) = lengths.find(|&length| length != OFFICIAL_LENGTH) {
            found.push(format!("examples are {length} tokens long, not {OFFICIAL_LENGTH}"));
        }
        // NVIDIA's HDF5 file is another, accepted draw, whose size depends on the library.
        let tfrecord_bytes: u64 = self.eval.iter().filter_map(|shard| shard.tfrecord_bytes).sum();
        if tfrecord_bytes > 0 && tfrecord_bytes != OFFICIAL_EVAL_TFRECORD_BYTES {
            found.push(format!(
                "the evaluation set is not the official eval_10k: \
                 it has {tfrecord_bytes} bytes, not {OFFICIAL_EVAL_TFRECORD_BYTES}"
            ));
        }
        found
    }

    fn shards(&self) -> impl Iterator<Item = &Shard> {
        self.train.iter().chain(&self.eval)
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
