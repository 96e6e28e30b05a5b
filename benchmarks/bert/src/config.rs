//! The keys of a preset. docs/bert.md describes each.

use serde::{Deserialize, Serialize};
use trainmark_harness::{Config, Invalid, Value, require};
use trainmark_nn::{Clipping, LambSettings};

use crate::rate::RateSchedule;

/// The keys that the closed division may change.
pub const TUNABLE: &[&str] = &[
    "batch_size",
    "micro_batch_size",
    "eval_batch_size",
    "learning_rate",
    "training_steps",
    "warmup_steps",
    "start_warmup_step",
    "beta_1",
    "beta_2",
    "epsilon",
    "weight_decay",
    "train_files",
    "eval_files",
    "generated_lengths",
    "checkpoint",
];

/// A bound far above the 24 layers of BERT-Large, so that a mistyped number is refused at once.
const MAX_LAYERS: u32 = 256;

/// The global norm to which the reference clips the gradients of each micro-batch.
const CLIP_NORM: f64 = 1.0;

/// The settings of a run: batch sizes, optimiser, data and the shape of the model.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct BertConfig {
    /// The examples of one update, over all ranks.
    pub(crate) batch_size: u32,
    /// The examples of one forward and backward pass.
    pub(crate) micro_batch_size: u32,
    /// The examples of one forward pass in an evaluation.
    pub(crate) eval_batch_size: u32,
    /// The base rate, which the warm-up and the decay scale.
    pub(crate) learning_rate: f64,
    /// The step at which the rate reaches 0 and the run gives up.
    pub(crate) training_steps: u32,
    /// The length of the linear warm-up.
    pub(crate) warmup_steps: u32,
    /// The step at which the warm-up begins. A negative one skips part of it.
    pub(crate) start_warmup_step: i32,
    /// The decay of LAMB's first moment.
    pub(crate) beta_1: f64,
    /// The decay of LAMB's second moment.
    pub(crate) beta_2: f64,
    /// The term that keeps LAMB's denominator above 0.
    pub(crate) epsilon: f64,
    /// The weight decay of all parameters but biases and layer norms.
    pub(crate) weight_decay: f64,
    /// A file or folder of training examples, or empty to search the data folder.
    pub(crate) train_files: String,
    /// A file or folder of evaluation examples, or empty to search the data folder.
    pub(crate) eval_files: String,
    /// A path, `none`, `constructed`, or empty to search the data folder.
    pub(crate) checkpoint: String,
    /// The lengths that generated examples take in turn, or empty for `positions`.
    pub(crate) generated_lengths: Vec<u32>,
    /// The examples between two evaluations, or 0 for the interval of the rules.
    pub(crate) eval_every_samples: u32,
    /// The number of encoder layers.
    pub(crate) layers: u32,
    /// The hidden size.
    pub(crate) width: u32,
    /// The number of attention heads.
    pub(crate) heads: u32,
    /// The intermediate size of the feed-forward blocks.
    pub(crate) feed_forward: u32,
    /// The number of word pieces.
    pub(crate) vocabulary: u32,
    /// The longest sequence that the model takes.
    pub(crate) positions: u32,
    /// The probability of dropping an activation in training.
    pub(crate) dropout: f64,
    /// The standard deviation of random starting weights.
    pub(crate) init_deviation: f64,
}

impl Config for BertConfig {
    fn validate(&self) -> Result<(), Invalid> {
        Invalid::unless_counts(&[
            ("batch_size", self.batch_size),
            ("micro_batch_size", self.micro_batch_size),
            ("eval_batch_size", self.eval_batch_size),
            ("training_steps", self.training_steps),
            ("width", self.width),
            ("heads", self.heads),
            ("feed_forward", self.feed_forward),
            ("vocabulary", self.vocabulary),
            ("positions", self.positions),
        ])?;
        Invalid::unless_positive(&[
            ("learning_rate", self.learning_rate),
            ("epsilon", self.epsilon),
            ("init_deviation", self.init_deviation),
        ])?;
        Invalid::unless_fractions(&[
            ("beta_1", self.beta_1),
            ("beta_2", self.beta_2),
            ("weight_decay", self.weight_decay),
            ("dropout", self.dropout),
        ])?;
        require(
            self.start_warmup_step <= 0,
            "start_warmup_step",
            "0 or less, or the first rates would be negative",
        )?;
        require(
            (1..=MAX_LAYERS).contains(&self.layers),
            "layers",
            format!("from 1 to {MAX_LAYERS}"),
        )?;
        require(
            self.generated_lengths.iter().all(|length| (1..=self.positions).contains(length)),
            "generated_lengths",
            format!("from 1 to `positions` ({})", self.positions),
        )?;
        require(
            self.width.is_multiple_of(self.heads),
            "heads",
            format!("a divisor of `width` ({})", self.width),
        )
    }
}

impl BertConfig {
    /// The learning rate of each step.
    pub(crate) fn rates(&self) -> RateSchedule {
        RateSchedule {
            base: self.learning_rate,
            total_steps: self.training_steps.into(),
            warmup_steps: self.warmup_steps.into(),
            warmup_start: self.start_warmup_step.into(),
        }
    }

    /// The settings of the optimiser.
    pub(crate) fn lamb(&self) -> LambSettings {
        LambSettings {
            betas: [self.beta_1, self.beta_2],
            epsilon: self.epsilon,
            weight_decay: self.weight_decay,
            clip_norm: CLIP_NORM,
            clipping: Clipping::EachMicroBatch,
            is_exempt: |name| name.contains("LayerNorm") || name.contains("bias"),
        }
    }

    /// The hyperparameters that the log must state, by their MLLOG keys.
    pub(crate) fn hyperparameters(&self) -> Vec<(&'static str, Value)> {
        vec![
            ("opt_name", "lamb".into()),
            ("opt_base_learning_rate", self.learning_rate.into()),
            ("opt_epsilon", self.epsilon.into()),
            ("opt_learning_rate_training_steps", self.training_steps.into()),
            ("opt_learning_rate_warmup_steps", self.warmup_steps.into()),
            ("num_warmup_steps", self.warmup_steps.into()),
            ("start_warmup_step", i64::from(self.start_warmup_step).into()),
            ("opt_lamb_beta_1", self.beta_1.into()),
            ("opt_lamb_beta_2", self.beta_2.into()),
            ("opt_lamb_weight_decay_rate", self.weight_decay.into()),
        ]
    }
}
