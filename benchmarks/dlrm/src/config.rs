//! The keys of a preset. docs/dlrm.md describes each.

use serde::{Deserialize, Serialize};
use trainmark_harness::{Config, Invalid, Value, require};

use crate::data::CATEGORICAL_COLUMNS;
use crate::rate::{DECAY_POWER, RateSchedule};

/// The keys that the closed division may change.
pub const TUNABLE: &[&str] = &[
    "batch_size",
    "learning_rate",
    "warmup_steps",
    "decay_start_step",
    "decay_steps",
    "eval_batch_size",
    "table_rows",
];

/// A bound on the hidden layers of each MLP, far above the reference's two and four.
const MAX_LAYERS: usize = 64;

/// A bound on the epochs, which keeps the counts of steps and samples from overflowing.
const MAX_EPOCHS: u32 = 10_000;

/// The settings of a run: batch sizes, learning rate, duration and the shape of the model.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct DlrmConfig {
    /// The samples of one update, over all ranks.
    pub(crate) batch_size: u32,
    /// The base rate, which the warm-up and the decay scale.
    pub(crate) learning_rate: f64,
    /// The length of the linear warm-up.
    pub(crate) warmup_steps: u32,
    /// The step at which the quadratic decay begins.
    pub(crate) decay_start_step: u32,
    /// The length of the decay, or 0 for none.
    pub(crate) decay_steps: u32,
    /// The samples of one forward pass in an evaluation, over all ranks.
    pub(crate) eval_batch_size: u32,
    /// The number of epochs after which the run gives up.
    pub(crate) epochs: u32,
    /// The interval between evaluations, which is rounded up to whole steps.
    pub(crate) eval_every_epochs: f64,
    /// The length of a row of an embedding table.
    pub(crate) embedding_width: u32,
    /// The hidden widths of the MLP that turns the dense features into one embedding.
    pub(crate) bottom_mlp: Vec<u32>,
    /// The hidden widths of the MLP that turns the interactions into a logit.
    pub(crate) top_mlp: Vec<u32>,
    /// The rows of each embedding table, or empty for the sizes that the data has.
    pub(crate) table_rows: Vec<u32>,
}

impl Config for DlrmConfig {
    fn validate(&self) -> Result<(), Invalid> {
        Invalid::unless_counts(&[
            ("batch_size", self.batch_size),
            ("eval_batch_size", self.eval_batch_size),
            ("embedding_width", self.embedding_width),
        ])?;
        Invalid::unless_positive(&[("learning_rate", self.learning_rate)])?;
        let decays_after_warmup =
            self.decay_steps == 0 || self.decay_start_step >= self.warmup_steps;
        require(
            decays_after_warmup,
            "decay_start_step",
            format!("at least `warmup_steps` ({})", self.warmup_steps),
        )?;
        require(
            (1..=MAX_EPOCHS).contains(&self.epochs),
            "epochs",
            format!("from 1 to {MAX_EPOCHS}"),
        )?;
        let interval_fits =
            self.eval_every_epochs > 0.0 && self.eval_every_epochs <= MAX_EPOCHS.into();
        require(interval_fits, "eval_every_epochs", format!("above 0 and at most {MAX_EPOCHS}"))?;
        require_sizes("bottom_mlp", &self.bottom_mlp, MAX_LAYERS)?;
        require_sizes("top_mlp", &self.top_mlp, MAX_LAYERS)?;
        require_sizes("table_rows", &self.table_rows, CATEGORICAL_COLUMNS)
    }
}

/// Requires a list to have at most `max_length` sizes, none of them 0.
fn require_sizes(key: &'static str, sizes: &[u32], max_length: usize) -> Result<(), Invalid> {
    let is_valid = sizes.len() <= max_length && !sizes.contains(&0);
    require(is_valid, key, format!("a list of at most {max_length} positive sizes"))
}

impl DlrmConfig {
    /// The learning rate of each step.
    pub(crate) fn rates(&self) -> RateSchedule {
        RateSchedule {
            base: self.learning_rate,
            warmup_steps: self.warmup_steps.into(),
            decay_start: self.decay_start_step.into(),
            decay_steps: self.decay_steps.into(),
        }
    }

    /// The hyperparameters that the log must state, by their MLLOG keys.
    pub(crate) fn hyperparameters(&self) -> Vec<(&'static str, Value)> {
        vec![
            ("opt_name", "sgd".into()),
            ("opt_base_learning_rate", self.learning_rate.into()),
            ("sgd_opt_base_learning_rate", self.learning_rate.into()),
            ("opt_learning_rate_warmup_steps", self.warmup_steps.into()),
            ("lr_decay_start_steps", self.decay_start_step.into()),
            ("sgd_opt_learning_rate_decay_steps", self.decay_steps.into()),
            ("sgd_opt_learning_rate_decay_poly_power", DECAY_POWER.into()),
        ]
    }
}
