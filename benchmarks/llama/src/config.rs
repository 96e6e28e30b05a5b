//! The keys of a preset. docs/llama.md describes each.

use serde::{Deserialize, Serialize};
use trainmark_harness::{Config, Invalid, Value, require};
use trainmark_nn::AdamWSettings;

use crate::rate::RateSchedule;

/// The keys that the closed division may change.
pub const TUNABLE: &[&str] = &[
    "batch_size",
    "micro_batch_size",
    "recompute",
    "learning_rate",
    "warmup_steps",
    "train_files",
    "eval_files",
];

const CLIP_NORM: f64 = 1.0;

/// The rules fix all of the optimiser but its learning rate.
pub const ADAMW: AdamWSettings = AdamWSettings {
    betas: [0.9, 0.95],
    epsilon: 1e-5,
    weight_decay: 0.1,
    clip_norm: Some(CLIP_NORM),
    is_exempt: |name| name.ends_with("norm.weight"),
};

/// Bounds far above any real model's, so that a mistyped number is refused at once.
const MAX_LAYERS: u32 = 256;
const MAX_SEQUENCE_LENGTH: u32 = 1 << 20;
const MAX_BATCH_SIZE: u32 = 1 << 20;

/// The settings of a run: batch sizes, learning rate, data and the shape of the model.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct LlamaConfig {
    /// The sequences of one update, over all ranks.
    pub(crate) batch_size: u32,
    /// The sequences of one forward and backward pass.
    pub(crate) micro_batch_size: u32,
    /// Whether a layer keeps only its input, and is run again in the backward pass.
    pub(crate) recompute: bool,
    /// The rate at the end of the warm-up.
    pub(crate) learning_rate: f64,
    /// The length of the linear warm-up.
    pub(crate) warmup_steps: u32,
    /// The step at which the cosine decay ends.
    pub(crate) decay_end_step: u32,
    /// The rate after the decay, as a share of `learning_rate`.
    pub(crate) end_rate_share: f64,
    /// The step at which the run gives up.
    pub(crate) training_steps: u32,
    /// The prefix of a `.bin` and `.idx` pair or a folder of them, or empty to search the data folder.
    pub(crate) train_files: String,
    /// As `train_files`, for evaluation.
    pub(crate) eval_files: String,
    /// A safetensors file or a Hugging Face model's folder, or empty for random weights.
    pub(crate) checkpoint: String,
    /// The sequences between two evaluations. They are rounded up to whole updates.
    pub(crate) eval_every_samples: u32,
    /// The sequences that an evaluation scores.
    pub(crate) eval_samples: u32,
    /// 0 to score the first sequences of Megatron's order, or n for every nth in the files' order.
    pub(crate) eval_stride: u32,
    /// The tokens of a sequence.
    pub(crate) sequence_length: u32,
    /// The number of decoder layers.
    pub(crate) layers: u32,
    /// The hidden size.
    pub(crate) width: u32,
    /// The number of query heads.
    pub(crate) heads: u32,
    /// The number of key and value heads.
    pub(crate) key_value_heads: u32,
    /// The intermediate size of the feed-forward blocks.
    pub(crate) feed_forward: u32,
    /// The number of different tokens.
    pub(crate) vocabulary: u32,
    /// Whether the embedding table is also the output matrix.
    pub(crate) tied_embeddings: bool,
    /// The base of the rotary frequencies.
    pub(crate) rotary_base: f64,
    /// What Llama 3.1 divides the low rotary frequencies by, or 1 for no scaling.
    pub(crate) rotary_scaling: f64,
    /// What RMS norm adds to the mean square.
    pub(crate) norm_epsilon: f64,
}

impl Config for LlamaConfig {
    fn validate(&self) -> Result<(), Invalid> {
        Invalid::unless_counts(&[
            ("micro_batch_size", self.micro_batch_size),
            ("training_steps", self.training_steps),
            ("eval_every_samples", self.eval_every_samples),
            ("width", self.width),
            ("heads", self.heads),
            ("key_value_heads", self.key_value_heads),
            ("feed_forward", self.feed_forward),
            ("vocabulary", self.vocabulary),
        ])?;
        Invalid::unless_positive(&[
            ("learning_rate", self.learning_rate),
            ("rotary_base", self.rotary_base),
            ("rotary_scaling", self.rotary_scaling),
            ("norm_epsilon", self.norm_epsilon),
        ])?;
        for (key, value, most) in [
            ("batch_size", self.batch_size, MAX_BATCH_SIZE),
            ("eval_samples", self.eval_samples, MAX_BATCH_SIZE),
            ("sequence_length", self.sequence_length, MAX_SEQUENCE_LENGTH),
            ("layers", self.layers, MAX_LAYERS),
        ] {
            require((1..=most).contains(&value), key, format!("from 1 to {most}"))?;
        }
        require((0.0..=1.0).contains(&self.end_rate_share), "end_rate_share", "from 0 to 1")?;
        require(
            self.warmup_steps < self.decay_end_step,
            "warmup_steps",
            format!("below `decay_end_step` ({})", self.decay_end_step),
        )?;
        require(
            self.width.is_multiple_of(self.heads) && self.head_width().is_multiple_of(2),
            "heads",
            format!("a divisor of `width` ({}) that leaves heads of even width", self.width),
        )?;
        require(
            self.heads.is_multiple_of(self.key_value_heads),
            "key_value_heads",
            format!("a divisor of `heads` ({})", self.heads),
        )
    }
}

impl LlamaConfig {
    pub(crate) fn head_width(&self) -> usize {
        (self.width / self.heads) as usize
    }

    /// The width of the keys, and of the values.
    pub(crate) fn key_width(&self) -> usize {
        self.key_value_heads as usize * self.head_width()
    }

    /// The updates from one evaluation to the next.
    pub(crate) fn steps_between_evaluations(&self) -> u64 {
        self.eval_every_samples.div_ceil(self.batch_size).into()
    }

    /// The learning rate of each step.
    pub(crate) fn rates(&self) -> RateSchedule {
        RateSchedule {
            base: self.learning_rate,
            end: self.learning_rate * self.end_rate_share,
            warmup_steps: self.warmup_steps.into(),
            end_step: self.decay_end_step.into(),
        }
    }

    /// The hyperparameters that the log must state, by their MLLOG keys.
    pub(crate) fn hyperparameters(&self) -> Vec<(&'static str, Value)> {
        vec![
            ("opt_name", "adamw".into()),
            ("opt_base_learning_rate", self.learning_rate.into()),
            ("opt_end_learning_rate", self.rates().end.into()),
            // The official checker needs the warm-up before the decay.
            ("opt_learning_rate_warmup_steps", self.warmup_steps.into()),
            ("opt_learning_rate_decay_steps", (self.decay_end_step - self.warmup_steps).into()),
            ("opt_learning_rate_decay_schedule", "cosine with linear warmup".into()),
            ("opt_adamw_beta_1", ADAMW.betas[0].into()),
            ("opt_adamw_beta_2", ADAMW.betas[1].into()),
            ("opt_adamw_epsilon", ADAMW.epsilon.into()),
            ("opt_adamw_weight_decay", ADAMW.weight_decay.into()),
            ("opt_gradient_clip_norm", CLIP_NORM.into()),
            ("max_steps", self.training_steps.into()),
            ("max_sequence_length", self.sequence_length.into()),
        ]
    }
}
