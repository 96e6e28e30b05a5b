//! What a probe found. These types are the JSON of `trainmark probe`: a field may be added, but
//! none may change. Those that an earlier release did not write are read as empty.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The speed of one benchmark's updates on one machine. It is never an MLPerf result.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Probe {
    /// The version of this format.
    pub version: u32,
    /// The benchmark's name.
    pub benchmark: String,
    /// The preset's name.
    pub preset: String,
    /// When the probe ended, as in RFC 3339 and in the machine's time zone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date: Option<String>,
    /// How many processes trained together.
    pub ranks: usize,
    /// The threads of each.
    pub threads: usize,
    /// The form of the ops and the hardware, such as `fused AVX2`.
    pub kernels: String,
    /// The number of the model's parameters.
    pub parameters: u64,
    /// How many updates were timed.
    pub steps: u64,
    /// The median time of an update, without the wait for its data.
    pub step_seconds: f64,
    /// The mean samples of an update, over that time.
    pub samples_per_second: f64,
    /// Its 95% interval. A single update gives none.
    pub samples_per_second_interval: Option<[f64; 2]>,
    /// The mean wait for the data of an update.
    pub data_wait_seconds: f64,
    /// The arithmetic of the products and convolutions, over all ranks.
    pub flops_per_second: Option<f64>,
    /// What the devices gave when they did nothing else.
    pub peak_flops_per_second: Option<f64>,
    /// The first of those over the second.
    pub peak_share: Option<f64>,
    /// Preflight's estimate, which is of the GPU's memory if there is one.
    pub estimated_memory_bytes: f64,
    /// The peak resident size of the first rank.
    pub peak_memory_bytes: Option<u64>,
    /// The most that the first rank reserved for arrays on its GPU.
    pub peak_gpu_memory_bytes: Option<u64>,
    /// What limits the speed.
    pub bound: Option<Bound>,
    /// How the model was made smaller than the preset's, to fit the machine.
    pub reductions: Vec<Reduction>,
    /// The timed part of an evaluation.
    pub evaluation: Option<EvaluationSlice>,
    /// The time to train that the speed suggests.
    pub projection: Option<Projection>,
    /// The speed of an accelerator in a published result.
    pub published: Option<Published>,
    /// Where the time of one update goes, if that was asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub profile: Vec<ProfileRow>,
    /// The place of this probe in a sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sweep: Option<SweepPoint>,
    /// Why the figures may not be the machine's own.
    pub warnings: Vec<String>,
    /// The first rank's machine.
    pub machine: Option<Machine>,
    /// The resolved configuration.
    pub settings: Map<String, Value>,
    /// Says that this is no MLPerf result.
    pub note: String,
}

impl Probe {
    /// The mean samples of an update.
    pub fn samples_per_step(&self) -> f64 {
        self.samples_per_second * self.step_seconds
    }

    /// The samples a second that training sustains, with the wait for data.
    pub fn throughput(&self) -> f64 {
        if self.step_seconds > 0.0 {
            self.samples_per_step() / (self.step_seconds + self.data_wait_seconds)
        } else {
            self.samples_per_second
        }
    }
}

/// What limits the speed of training.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Bound {
    /// The device's multiply-adds.
    Arithmetic,
    /// Passes over memory, and ops that are too small to fill the device.
    Memory,
    /// The loaders.
    Data,
    /// The collectives, and waiting for the slowest rank.
    Communication,
    /// The evaluations that a run has to make.
    Evaluation,
    /// A GPU is far from its peak, and only a profile can tell why.
    Unknown,
}

/// One setting that was lowered to fit the machine.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Reduction {
    /// The key, as `--set` takes it.
    pub key: String,
    /// Its value in the preset.
    pub from: Value,
    /// Its value in the probe.
    pub to: Value,
    /// Why it was last lowered.
    pub reason: Reason,
}

/// Why a setting was lowered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The model would not fit.
    Memory,
    /// Too few updates would fit into the probe's time.
    Time,
}

/// A small evaluation, and what it says of the whole.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct EvaluationSlice {
    /// The time of the slice.
    pub seconds: f64,
    /// That time, scaled to the official evaluation set and the preset's model.
    pub projected_seconds: f64,
}

/// The time that the samples of a reference run would take at the measured speed.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Projection {
    /// The samples that the reference implementation needs on average.
    pub samples: f64,
    /// The time to train.
    pub minutes: f64,
    /// The part of that which goes to evaluation, if that was measured.
    pub evaluation_minutes: Option<f64>,
    /// Says that this is no result, and what it leaves out.
    pub note: String,
}

/// The speed of one accelerator in a published MLPerf result, beside the probe's.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Published {
    /// The accelerator's model.
    pub accelerator: String,
    /// The submitter, the system and the round.
    pub source: String,
    /// Its share of the samples, over the whole time to train.
    pub samples_per_second: f64,
    /// The same figure of the projection, for all ranks together, over that.
    pub ratio: f64,
}

/// The part of an update in which an op runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Waiting for the batch.
    Data,
    /// The forward pass.
    Forward,
    /// The backward pass.
    Backward,
    /// Summing and clipping gradients, and changing the weights.
    Optimiser,
    /// A collective, with the wait for the other ranks.
    Communication,
}

impl Phase {
    /// All phases, in the order of an update.
    pub const ALL: [Self; 5] =
        [Self::Data, Self::Forward, Self::Backward, Self::Optimiser, Self::Communication];

    /// The name that the JSON has.
    pub fn name(self) -> &'static str {
        match self {
            Self::Data => "data",
            Self::Forward => "forward",
            Self::Backward => "backward",
            Self::Optimiser => "optimiser",
            Self::Communication => "communication",
        }
    }
}

/// All calls of one op in one phase of one update, on the first rank.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ProfileRow {
    /// The op's name.
    pub op: String,
    /// The phase.
    pub phase: Phase,
    /// Their time.
    pub seconds: f64,
    /// How many there were, rounded up if that varies.
    pub calls: u64,
    /// Their arithmetic, if they have products or convolutions.
    pub flops: Option<f64>,
}

/// One value of the key that a sweep varies.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct SweepPoint {
    /// `threads`, or a key of the benchmark's.
    pub key: String,
    /// The value, as it was typed.
    pub value: String,
}

/// The machine of a probe.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Machine {
    /// The processor's model.
    pub cpu: String,
    /// The hardware threads that the process could use.
    pub cores: usize,
    /// All of its memory.
    pub memory_bytes: Option<u64>,
    /// The GPU's model, if one was used.
    pub gpu: Option<String>,
    /// The cores that other work kept busy during the timed updates.
    pub other_busy_cores: Option<f64>,
}
