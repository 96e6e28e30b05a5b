//! What the user asks for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use trainmark_nn::{Precision, Ranks};
use trainmark_rules::Ruleset;
use trainmark_speed::Reduction;

/// Which form of the ops runs on the CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kernels {
    /// trainmark's own vectorised kernels.
    #[default]
    Fused,
    /// Stock candle ops, which are much slower.
    Plain,
}

/// Where a run's seed comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SeedChoice {
    /// The harness draws it.
    #[default]
    Random,
    /// A person chose it, which the closed division does not allow.
    Typed(u64),
    /// Whoever started this run drew it at random.
    Drawn(u64),
}

/// How a probe makes the reference preset fit the machine.
#[derive(Clone, Debug)]
pub enum Fit {
    /// It shrinks the preset until it fits the memory, and a few updates fit into so many seconds.
    ToSeconds(f64),
    /// It makes the reductions of an earlier probe, so that the two can be compared.
    Like(Vec<Reduction>),
}

/// What the user asked for, not yet checked. The default is a run of the mini preset on the CPU.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// The name of a preset.
    pub preset: Option<String>,
    /// The rules for which the log is written. The default is the preset's.
    pub ruleset: Option<&'static Ruleset>,
    /// A TOML file of changes to the preset.
    pub config_file: Option<PathBuf>,
    /// Further changes, each as `KEY=VALUE`.
    pub settings: Vec<String>,
    /// A folder of prepared data.
    pub data: Option<PathBuf>,
    /// Where the seed comes from.
    pub seed: SeedChoice,
    /// `cpu`, `cuda` or `cuda:N`.
    pub device: Option<String>,
    /// The form of the ops on the CPU.
    pub kernels: Kernels,
    /// The precision of products and convolutions.
    pub precision: Precision,
    /// The threads of each rank. The default is one for each of its cores.
    pub threads: Option<usize>,
    /// For a probe: whether to fit the reference preset to the machine, and run it on generated files.
    pub fit: Option<Fit>,
    /// Aborts the run after so many updates.
    pub max_steps: Option<u64>,
    /// A new file for the trained weights.
    pub save: Option<PathBuf>,
    /// The processes that train together.
    pub ranks: Ranks,
    /// The caller's own choices on which the ranks must agree, each as `name = value`.
    pub shared_choices: Vec<String>,
    /// The environment, if settings are to be taken from NVIDIA's variables in it.
    pub nvidia_variables: Option<BTreeMap<String, String>>,
}

/// What a request is being checked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Run,
    Probe,
}
