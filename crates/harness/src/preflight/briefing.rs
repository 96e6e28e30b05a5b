//! What preflight tells the user.

use trainmark_rules::{Division, PresetKind, Ruleset};

/// What a run will be, for the user to read before it starts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Briefing {
    /// The benchmark's name.
    pub benchmark: &'static str,
    /// The preset's name.
    pub preset: String,
    /// What the preset is for.
    pub kind: PresetKind,
    /// The rules that will judge the log.
    pub ruleset: &'static Ruleset,
    /// Closed only for an MLPerf reference preset with none of its fixed values changed.
    pub division: Division,
    /// The seed of all ranks.
    pub seed: u64,
    /// How many processes train together.
    pub ranks: usize,
    /// The threads of each rank.
    pub threads: usize,
    /// The form of the ops and the hardware, such as `fused AVX2`.
    pub kernels: String,
    /// The quality that ends the run.
    pub target: f64,
    /// The samples of one update, over all ranks.
    pub batch_size: u64,
    /// The updates after which the run gives up.
    pub total_steps: u64,
    /// The updates that the reference's runs need on average, if they are known for this task.
    pub expected_steps: Option<u64>,
    /// Whether the run differs from its task, in a way that the warnings name.
    pub is_irregular: bool,
    /// The number of the model's parameters.
    pub parameters: u64,
    /// An estimate of one rank's peak memory.
    pub memory_bytes: f64,
    /// The resolved configuration, as TOML.
    pub settings: String,
    /// What is worth knowing.
    pub notes: Vec<String>,
    /// What may keep the run from being what the user meant.
    pub warnings: Vec<String>,
}
