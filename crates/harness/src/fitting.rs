//! What a benchmark supplies so that `probe --fit` can qualify a machine with it.

use std::path::Path;

use crate::context::Context;
use crate::refusal::Failure;

/// Shrinks a reference preset to a machine, and stands in for its data.
///
/// The harness applies [`settings`](Self::settings), and then one of the
/// [`reductions`](Self::reductions) after another until the model is quick enough and fits the
/// memory. It then trains and evaluates on the files that [`write_files`](Self::write_files) makes.
pub trait Fitting<C>: Sync {
    /// The changes that a probe on generated files needs, whatever the machine's size.
    fn settings(&self, config: &C, context: &Context) -> Vec<Setting>;

    /// The ways to make this configuration a step smaller, with the least harmful first.
    ///
    /// None should change the model's width. The harness takes the first that helps.
    fn reductions(&self, config: &C, ranks: u32) -> Vec<Option<Setting>>;

    /// An estimate of the FLOPs of training on one sample. It sizes the probe, and scales its speed
    /// to the whole model.
    fn sample_flops(&self, config: &C) -> f64;

    /// Fills an empty folder with generated data in the official format.
    ///
    /// Returns the share of the official evaluation set that its own stands for.
    fn write_files(&self, config: &C, context: &Context, folder: &Path) -> Result<f64, Failure>;

    /// How often a run of this configuration evaluates, if it trains on so many official samples.
    fn evaluations(&self, config: &C, samples: f64) -> f64;

    /// The speed of one accelerator in a published result.
    fn published_rate(&self) -> PublishedRate;
}

/// A value for one key of a configuration.
#[derive(Clone, Debug)]
pub struct Setting {
    pub(crate) key: String,
    pub(crate) value: toml::Value,
}

impl Setting {
    /// Takes a number, a text or a `Vec` of them.
    pub fn new(key: &str, value: impl Into<toml::Value>) -> Self {
        Self { key: key.to_owned(), value: value.into() }
    }

    /// Half of a count, but no less than `floor`. It is `None` if the count is there already.
    pub fn halved(key: &str, count: u32, floor: u32) -> Option<Self> {
        (count > floor).then(|| Self::new(key, (count / 2).max(floor)))
    }

    /// A `micro_batch_size` that holds about half of what a rank takes in one pass now.
    pub fn smaller_micro_batch(micro_batch_size: u32, batch_size: u32, ranks: u32) -> Option<Self> {
        let in_one_pass = micro_batch_size.min(batch_size.div_ceil(ranks));
        Self::halved("micro_batch_size", in_one_pass.checked_next_power_of_two()?, 1)
    }

    /// On a GPU, a `micro_batch_size` that holds the whole batch, for the memory to cut down.
    /// The presets' own suit a CPU.
    pub fn micro_batch_for_gpu(batch_size: u32, context: &Context) -> Option<Self> {
        context.backend.gpu().map(|_| Self::new("micro_batch_size", batch_size))
    }
}

/// One accelerator's share of the samples of a published result, over its whole time to train.
#[derive(Clone, Copy, Debug)]
pub struct PublishedRate {
    /// The accelerator's model.
    pub accelerator: &'static str,
    /// The submitter, the system and the round.
    pub source: &'static str,
    /// Its samples a second.
    pub samples_per_second: f64,
}

impl PublishedRate {
    /// A rate from NVIDIA's DGX A100, which has a result for every benchmark of round 1.0.
    pub const fn of_dgx_a100(samples_per_second: f64) -> Self {
        let source = "NVIDIA DGX A100 with 8 of them, MLPerf Training v1.0";
        Self { accelerator: "A100-80GB", source, samples_per_second }
    }
}
