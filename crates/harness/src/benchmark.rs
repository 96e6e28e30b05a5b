//! What a benchmark states and offers.

use std::path::Path;
use std::sync::LazyLock;

use trainmark_nn::{Backend, Layout, Loss, Params, Ranks, Seed};
use trainmark_rules::Ruleset;

use crate::config::{Config, Presets};
use crate::context::{Context, Running};
use crate::embedded::Embedded;
use crate::fitting::Fitting;
use crate::nvidia::NvidiaVariables;
use crate::prepare::{DataProgress, Forecast, Preparation};
use crate::refusal::{Failure, Refusal};
use crate::request::Request;
use crate::workload::Workload;

/// A model with its optimiser and its data, which the harness trains to a target.
///
/// The harness calls [`plan`](Self::plan) and [`build`](Self::build) before the clock starts. On
/// the clock it calls [`open`](Self::open) once, then [`next_batch`](Self::next_batch) and
/// [`train`](Self::train) for every update, and [`evaluate`](Self::evaluate) as the schedule says.
///
/// Types keep the data off limits until then: `build` sees only the blueprint, and `open` gets the
/// source of the data only together with proof that the clock is running.
pub trait Benchmark: Sized + Send + 'static {
    /// The name on the command line and in the log.
    const NAME: &'static str;
    /// The name and the TOML text of each preset. [`presets!`](crate::presets) makes the list.
    ///
    /// A preset gives a value to every field of [`Config`](Self::Config), or names another preset
    /// in `extends` and states what differs. Its `[preset]` table says what it is for:
    ///
    /// ```toml
    /// [preset]
    /// kind = "reference"        # or "mini", or "probe"
    /// ruleset = "5.1"           # left out if the benchmark has a DEFINITION
    /// per_rank = ["batch_size"] # optional: keys that are multiplied by the number of ranks
    /// ```
    ///
    /// The first preset of each kind is the default of that kind.
    const PRESETS: &'static [(&'static str, &'static str)];
    /// The text of a definition file, for a benchmark that no ruleset has. It gives the target and
    /// the number of runs.
    const DEFINITION: Option<&'static str> = None;
    /// Other rounds that have the same benchmark. `--ruleset` moves a preset of any round to one
    /// of these.
    const OTHER_ROUNDS: &'static [&'static str] = &[];
    /// The data of the mini presets.
    const MINI_DATA: Embedded = Embedded::NONE;
    /// The keys that MLPerf's closed division lets a submitter change.
    const TUNABLE: &'static [&'static str] = &[];
    /// Those of [`TUNABLE`](Self::TUNABLE) that choose the data or the starting weights. A mini run
    /// that changes one is marked as another task.
    const INPUT_KEYS: &'static [&'static str] = &[];
    /// How `probe --fit` shrinks the reference preset, and makes data for it.
    const FITTING: Option<&'static dyn Fitting<Self::Config>> = None;
    /// What follows `RESULT,` in the last line of a run. It may use `{benchmark}`, `{seed}`,
    /// `{seconds}`, `{user}` and `{start}`.
    const RESULT_FIELDS: &'static str = "{benchmark},{seed},{seconds},{user},{start}";

    /// The settings that presets, `--config` and `--set` give values to.
    type Config: Config;
    /// What is needed to build the model.
    type Blueprint: Send;
    /// What is needed to find the data.
    type Source: Send;
    /// The data, opened.
    type Data;
    /// The input of one update.
    type Batch;

    /// Describes the run, and checks the data by sizes and headers without reading samples.
    ///
    /// `data` is `None` for a probe, whose inputs the benchmark generates. Work on many files
    /// belongs inside [`Context::once_per_node`].
    fn plan(
        config: &Self::Config,
        data: Option<&Path>,
        context: &Context,
    ) -> Result<Plan<Self>, Refusal>;

    /// Allocates and initialises the model and its optimiser, off the clock.
    fn build(blueprint: Self::Blueprint, context: &Context) -> Result<Self, Failure>;

    /// Runs the model on made-up input, off the clock, and leaves no trace in it. The harness calls
    /// it only on a GPU, whose libraries load kernels, time algorithms and connect on first use.
    ///
    /// It should make a forward and a backward pass, and then call [`Params::discard_gradients`].
    fn warm_up(&mut self, _: &Self::Config, _: &Context) -> Result<(), Failure> {
        Ok(())
    }

    /// Opens the data, on the clock.
    fn open(
        source: Self::Source,
        context: &Context,
        clock: &Running,
    ) -> Result<Self::Data, Failure>;

    /// This rank's part of the next batch. The whole batch must not depend on the number of ranks.
    fn next_batch(data: &mut Self::Data) -> Result<Self::Batch, Failure>;

    /// Makes update number `step`, counted from 0.
    fn train(&mut self, batch: Self::Batch, step: u64) -> Result<Update, Failure>;

    /// The quality on the whole evaluation set, which must be the same on every rank.
    ///
    /// A long evaluation should call [`Running::check`] now and then.
    fn evaluate(&mut self, data: &mut Self::Data, clock: &Running) -> Result<f64, Failure>;

    /// The weights that `--save` writes. A model that keeps them elsewhere, such as in a
    /// `candle_nn::VarMap`, implements [`save`](Self::save) instead.
    fn params(&self) -> &Params {
        static NONE: LazyLock<Params> = LazyLock::new(|| {
            Params::new(Layout::default(), &Backend::Fused, Seed::new(0))
                .expect("an empty layout allocates nothing")
        });
        &NONE
    }

    /// Writes the weights as safetensors. Every rank calls it, and only the first may write.
    fn save(&self, path: &Path) -> Result<(), Failure> {
        if self.params().names().next().is_none() {
            return Err(format!("{} implements neither `params` nor `save`", Self::NAME).into());
        }
        Ok(self.params().save(path)?)
    }

    /// Takes settings from the variables of NVIDIA's `config_*.sh`.
    fn read_nvidia_variables(_: &mut NvidiaVariables) -> Result<(), Refusal> {
        Ok(())
    }

    /// Estimates the cost of [`prepare_data`](Self::prepare_data), quickly and without writing.
    fn forecast_preparation(_: &Preparation) -> Result<Option<Forecast>, Refusal> {
        Ok(None)
    }

    /// Turns raw data into what [`plan`](Self::plan) accepts, and returns a summary of the result.
    fn prepare_data(_: &Preparation, _: DataProgress) -> Result<String, Refusal> {
        let cause = format!("{} has no data to prepare", Self::NAME);
        Err(Refusal::bad_setting(cause, "use its mini preset"))
    }

    /// Reads all of a prepared set, and returns a summary of what it holds.
    fn verify_data(_: &Path, _: DataProgress) -> Result<String, Refusal> {
        let cause = format!("{} cannot verify its data", Self::NAME);
        Err(Refusal::bad_setting(cause, "try a run with --dry-run"))
    }
}

/// What [`Benchmark::plan`] has worked out.
pub struct Plan<B: Benchmark> {
    /// Goes to [`Benchmark::build`].
    pub blueprint: B::Blueprint,
    /// Goes to [`Benchmark::open`].
    pub source: B::Source,
    /// Stays with the harness.
    pub workload: Workload,
}

/// This rank's part of one update. The harness adds up those of all ranks.
pub struct Update {
    /// Its share of the batch's loss. A run aborts if the sum is not finite.
    pub loss: Loss,
    /// The samples that it trained on.
    pub samples: u64,
}

/// One update, summed over the ranks.
pub(crate) struct UpdateTotals {
    pub loss: f64,
    pub samples: u64,
}

impl Update {
    /// On a GPU this waits for the loss.
    pub(crate) fn all_reduce(self, ranks: &Ranks) -> Result<UpdateTotals, Failure> {
        let [loss, samples] = ranks.all_reduce([self.loss.value()?, self.samples as f64])?;
        Ok(UpdateTotals { loss, samples: samples as u64 })
    }
}

/// The configuration that a preset gives, with no changes. It is meant for a benchmark's tests.
pub fn preset_config<B: Benchmark>(preset: &str) -> Result<B::Config, Refusal> {
    presets_of::<B>()?.named(preset)?.config()
}

/// The presets, under the ruleset that the request asks for if the benchmark is in that round.
pub(crate) fn presets_for<B: Benchmark>(request: &Request) -> Result<Presets, Refusal> {
    let mut presets = presets_of::<B>()?;
    if let Some(wanted) = request.ruleset
        && B::OTHER_ROUNDS.iter().any(|name| Ruleset::named(name).is_ok_and(|each| each == wanted))
    {
        presets.move_to_round(wanted);
    }
    Ok(presets)
}

fn presets_of<B: Benchmark>() -> Result<Presets, Refusal> {
    Presets::load(B::NAME, B::PRESETS, B::DEFINITION)
}
