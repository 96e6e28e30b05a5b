//! What goes into preflight, and what it tells the user.

use std::collections::BTreeMap;
use std::path::PathBuf;

use trainmark_nn::{Precision, Ranks};
use trainmark_rules::{Division, Ruleset};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kernels {
    #[default]
    Fused,
    Plain,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SeedChoice {
    #[default]
    Random,
    /// Chosen by a person, which the closed division does not allow.
    Typed(u64),
    /// Drawn at random by whoever started this run.
    Drawn(u64),
}

/// What the user asked for, not yet checked.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    pub preset: Option<String>,
    pub config_file: Option<PathBuf>,
    /// Each as `KEY=VALUE`.
    pub settings: Vec<String>,
    pub data: Option<PathBuf>,
    pub seed: SeedChoice,
    pub device: Option<String>,
    pub kernels: Kernels,
    pub precision: Precision,
    pub threads: Option<usize>,
    pub max_steps: Option<u64>,
    /// Where the trained weights go.
    pub save: Option<PathBuf>,
    pub ranks: Ranks,
    /// The caller's own choices on which the ranks must agree, each as `name = value`.
    pub shared_choices: Vec<String>,
    /// The environment, if settings are to be taken from NVIDIA's variables in it.
    pub nvidia_variables: Option<BTreeMap<String, String>>,
}

/// What a run will be, for the user to read before it starts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Briefing {
    pub benchmark: &'static str,
    pub preset: String,
    pub ruleset: &'static Ruleset,
    pub division: Division,
    pub seed: u64,
    pub ranks: usize,
    /// Of each rank.
    pub threads: usize,
    pub kernels: String,
    pub target: f64,
    pub batch_size: u64,
    pub total_steps: u64,
    pub parameters: u64,
    pub memory_bytes: f64,
    /// The resolved configuration, as TOML.
    pub settings: String,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}
