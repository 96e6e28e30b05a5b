//! What a benchmark states and offers.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use trainmark_mllog::Value;
use trainmark_nn::{Backend, Loss, Params, Ranks, Seed};

use crate::{
    Config, DataProgress, Embedded, Failure, NvidiaVariables, Preparation, Refusal, Schedule,
};

/// A model with its optimiser. Its target and the number of its runs are in `trainmark-rules`.
///
/// The order is kept by types: [`build`](Self::build) sees only the blueprint, and the source of the
/// data is handed back, to [`open`](Self::open), only together with proof that the clock runs.
pub trait Benchmark: Sized + Send + 'static {
    /// As in `submission_benchmark`.
    const NAME: &'static str;
    /// What follows `RESULT,` in the last line, with `{seed}`, `{seconds}`, `{user}` and `{start}`.
    const RESULT_FIELDS: &'static str;
    /// Names and TOML texts. There must be a `mini`, a `reference` and a `probe`.
    const PRESETS: &'static [(&'static str, &'static str)];
    /// The keys that the closed division may change.
    const TUNABLE: &'static [&'static str];
    /// The data of the mini preset.
    const MINI_DATA: Embedded;

    type Config: Config;
    /// What is needed to build the model.
    type Blueprint: Send;
    /// What is needed to find the data.
    type Source: Send;
    /// The data, opened.
    type Data;
    type Batch;

    /// Checks the data by sizes and headers, without reading samples. With no folder, inputs are generated.
    fn plan(
        config: &Self::Config,
        data: Option<&Path>,
        context: &Context,
    ) -> Result<Plan<Self>, Refusal>;

    fn build(blueprint: Self::Blueprint, context: &Context) -> Result<Self, Failure>;

    fn open(
        source: Self::Source,
        context: &Context,
        clock: &Running,
    ) -> Result<Self::Data, Failure>;

    /// This rank's part of the input of one update. The whole must not depend on the number of ranks.
    fn next_batch(data: &mut Self::Data) -> Result<Self::Batch, Failure>;

    /// Makes update number `step`, counted from 0.
    fn train(&mut self, batch: Self::Batch, step: u64) -> Result<Update, Failure>;

    /// The quality on the whole evaluation set, the same on every rank. A long one should call [`Running::check`] now and then.
    fn evaluate(&mut self, data: &mut Self::Data, clock: &Running) -> Result<f64, Failure>;

    fn params(&self) -> &Params;

    /// Takes settings from the variables of NVIDIA's `config_*.sh`.
    fn read_nvidia_variables(_: &mut NvidiaVariables) -> Result<(), Refusal> {
        Ok(())
    }

    /// Turns raw data into what [`plan`](Self::plan) accepts, and says what it made.
    fn prepare_data(_: &Preparation, _: DataProgress) -> Result<String, Refusal> {
        Err(Refusal::new(format!("{} has no data to prepare", Self::NAME), "use its mini preset"))
    }

    /// Reads all of a prepared set, and says what it holds.
    fn verify_data(_: &Path, _: DataProgress) -> Result<String, Refusal> {
        Err(Refusal::new(
            format!("{} cannot verify its data", Self::NAME),
            "try a run with --dry-run",
        ))
    }
}

pub struct Plan<B: Benchmark> {
    pub blueprint: B::Blueprint,
    pub source: B::Source,
    pub workload: Workload,
}

/// What the harness needs to know to check, drive and log a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Workload {
    pub schedule: Schedule,
    pub train_samples: u64,
    pub eval_samples: u64,
    pub accumulation_steps: u64,
    /// By their MLLOG keys.
    pub hyperparameters: Vec<(&'static str, Value)>,
    /// The `tensor` of each `weights_initialization` record.
    pub initialised: &'static [&'static str],
    /// Dropped from the page cache before the run, and fingerprinted after it.
    pub files: Vec<PathBuf>,
    pub parameters: u64,
    /// An estimate of the peak of one rank, on its GPU if it has one.
    pub memory_bytes: f64,
    /// On a GPU they need cuDNN.
    pub has_convolutions: bool,
    /// How the data, tables or checkpoint differ from the official ones.
    pub irregularities: Vec<String>,
}

impl Workload {
    pub fn new(schedule: Schedule, train_samples: u64, eval_samples: u64) -> Self {
        Self {
            schedule,
            train_samples,
            eval_samples,
            accumulation_steps: 1,
            hyperparameters: Vec::new(),
            initialised: &[],
            files: Vec::new(),
            parameters: 0,
            memory_bytes: 0.0,
            has_convolutions: false,
            irregularities: Vec::new(),
        }
    }
}

/// This rank's part of each; the harness adds them up.
pub struct Update {
    pub loss: Loss,
    pub samples: u64,
}

impl Update {
    /// The loss and the samples of all ranks.
    pub(crate) fn over(self, ranks: &Ranks) -> Result<(f64, u64), Failure> {
        let [loss, samples] = ranks.all_reduce([self.loss.value()?, self.samples as f64])?;
        Ok((loss, samples as u64))
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Context {
    pub backend: Backend,
    pub seed: Seed,
    pub ranks: Ranks,
}

impl Context {
    /// For a process that trains alone.
    pub fn new(backend: Backend, seed: Seed) -> Self {
        Self { backend, seed, ranks: Ranks::default() }
    }

    /// For draws that must differ from rank to rank, such as dropout's.
    pub fn own_seed(&self, purpose: &str) -> Seed {
        let seed = self.seed.named(purpose);
        if self.ranks.is_first() { seed } else { seed.named("rank").at(self.ranks.index() as u64) }
    }

    /// The micro-batches that make up the largest of the ranks' parts of a batch.
    pub fn accumulation_steps(&self, batch_size: u32, micro_batch_size: u32) -> u64 {
        u64::from(batch_size).div_ceil(self.ranks.count() as u64).div_ceil(micro_batch_size.into())
    }
}

/// Set, by a signal handler for one, to end a run in good order.
pub type Interrupt = Arc<AtomicBool>;

/// Proof that the clock is running. Only the harness can make one.
pub struct Running {
    pub(crate) interrupt: Interrupt,
}

impl Running {
    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }

    /// Fails once the run has been interrupted.
    pub fn check(&self) -> Result<(), Failure> {
        if self.is_interrupted() { Err("interrupted".into()) } else { Ok(()) }
    }
}
