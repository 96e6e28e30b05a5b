//! The keys of a preset. docs/rnnt.md describes each.

use serde::{Deserialize, Serialize};
use trainmark_harness::{Config, Invalid, Value, require};
use trainmark_nn::{Clipping, LambSettings};

use crate::audio::{MAX_FREQUENCY_MASK, MAX_TIME_MASK_SHARE};
use crate::decode::Limits;

/// The keys that the closed division may change.
pub const TUNABLE: &[&str] = &[
    "batch_size",
    "micro_batch_size",
    "eval_batch_size",
    "learning_rate",
    "warmup_epochs",
    "hold_epochs",
    "decay_factor",
    "beta_1",
    "beta_2",
    "clip_gradients",
    "ema_factor",
    "init_scale",
    "max_train_seconds",
    "epochs",
    "train_files",
    "eval_files",
    "generated_lengths",
    "word_pieces",
];

/// LAMB's epsilon, which the rules fix.
const LAMB_EPSILON: f64 = 1e-9;
/// LAMB's weight decay, which the rules fix.
const WEIGHT_DECAY: f64 = 1e-3;
/// The floor of the learning rate, which the rules fix.
const MIN_LEARNING_RATE: f64 = 1e-5;
/// The norm to which gradients are clipped, if `clip_gradients` is set.
const CLIP_NORM: f64 = 1.0;

/// The most stacked frames in a generated utterance: ten minutes, the limit for a sound file.
const MAX_GENERATED_FRAMES: u32 = 20_000;
/// The limit on small counts, such as those of layers and masks. It is there to catch slips.
const MAX_SMALL_COUNT: u32 = 256;
/// The largest change in an utterance's length, as a share of that length.
const MAX_SPEED_PERTURBATION: f64 = 0.5;

/// The settings of a run.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct RnntConfig {
    /// The utterances in one update, over all ranks.
    pub(crate) batch_size: u32,
    /// The most utterances in one forward and backward pass.
    pub(crate) micro_batch_size: u32,
    /// The utterances that are decoded together in evaluation.
    pub(crate) eval_batch_size: u32,
    /// The learning rate at its peak.
    pub(crate) learning_rate: f64,
    /// The epochs over which the learning rate rises to its peak.
    pub(crate) warmup_epochs: u32,
    /// The epochs for which the learning rate then stays at its peak.
    pub(crate) hold_epochs: u32,
    /// What the learning rate is multiplied by in each later epoch.
    pub(crate) decay_factor: f64,
    /// The decay of LAMB's first moment.
    pub(crate) beta_1: f64,
    /// The decay of LAMB's second moment.
    pub(crate) beta_2: f64,
    /// Whether the gradient of the whole batch is clipped to norm 1.
    pub(crate) clip_gradients: bool,
    /// The decay of the moving average of the weights.
    pub(crate) ema_factor: f64,
    /// The scale of the LSTMs' initial weights.
    pub(crate) init_scale: f64,
    /// The length of the longest utterance that is trained on.
    pub(crate) max_train_seconds: f64,
    /// The epochs after which a run gives up.
    pub(crate) epochs: u32,
    /// The manifests or folders to train on. If there are none, the data folder is searched.
    pub(crate) train_files: Vec<String>,
    /// The manifests or folders to evaluate on. If there are none, the data folder is searched.
    pub(crate) eval_files: Vec<String>,
    /// The SentencePiece model file. If it is empty, the data folder is searched.
    pub(crate) word_pieces: String,
    /// The lengths of generated utterances in stacked frames, which are used in turn.
    pub(crate) generated_lengths: Vec<u32>,
    /// The number of buckets into which the training utterances are sorted by length.
    pub(crate) buckets: u32,
    /// The largest random change in a training utterance's length, as a share of that length.
    pub(crate) speed_perturbation: f64,
    /// The number of SpecAugment's frequency masks.
    pub(crate) frequency_masks: u32,
    /// The number of SpecAugment's time masks.
    pub(crate) time_masks: u32,
    /// The number of mel bins in a frame.
    pub(crate) feature_bins: u32,
    /// The number of frames that make one step of the encoder's input.
    pub(crate) stacked_frames: u32,
    /// The width of the encoder's LSTMs.
    pub(crate) encoder_width: u32,
    /// The encoder's layers before the time reduction.
    pub(crate) pre_layers: u32,
    /// The encoder's layers after the time reduction.
    pub(crate) post_layers: u32,
    /// The width of the prediction network's embedding and LSTMs.
    pub(crate) prediction_width: u32,
    /// The prediction network's layers.
    pub(crate) prediction_layers: u32,
    /// The width of the joint network's hidden layer.
    pub(crate) joint_width: u32,
    /// The number of word pieces, plus one for blank.
    pub(crate) classes: u32,
    /// The dropout rate of the encoder.
    pub(crate) encoder_dropout: f64,
    /// The dropout rate of the prediction network.
    pub(crate) prediction_dropout: f64,
    /// The dropout rate of the joint network.
    pub(crate) joint_dropout: f64,
}

impl Config for RnntConfig {
    fn validate(&self) -> Result<(), Invalid> {
        Invalid::unless_counts(&[
            ("batch_size", self.batch_size),
            ("micro_batch_size", self.micro_batch_size),
            ("eval_batch_size", self.eval_batch_size),
            ("epochs", self.epochs),
            ("buckets", self.buckets),
            ("encoder_width", self.encoder_width),
            ("prediction_width", self.prediction_width),
            ("joint_width", self.joint_width),
        ])?;
        Invalid::unless_positive(&[
            ("learning_rate", self.learning_rate),
            ("decay_factor", self.decay_factor),
            ("init_scale", self.init_scale),
            ("max_train_seconds", self.max_train_seconds),
        ])?;
        Invalid::unless_fractions(&[
            ("beta_1", self.beta_1),
            ("beta_2", self.beta_2),
            ("ema_factor", self.ema_factor),
            ("encoder_dropout", self.encoder_dropout),
            ("prediction_dropout", self.prediction_dropout),
            ("joint_dropout", self.joint_dropout),
        ])?;
        require_small_count("frequency_masks", self.frequency_masks, 0)?;
        require_small_count("time_masks", self.time_masks, 0)?;
        require_small_count("feature_bins", self.feature_bins, 1)?;
        require_small_count("stacked_frames", self.stacked_frames, 1)?;
        require_small_count("pre_layers", self.pre_layers, 1)?;
        require_small_count("post_layers", self.post_layers, 1)?;
        require_small_count("prediction_layers", self.prediction_layers, 1)?;
        require(
            (0.0..=MAX_SPEED_PERTURBATION).contains(&self.speed_perturbation),
            "speed_perturbation",
            format!("from 0 to {MAX_SPEED_PERTURBATION}"),
        )?;
        self.validate_generated_lengths()?;
        require(self.classes >= 2, "classes", "at least 2")?;
        require(
            (self.batch_size as usize).is_multiple_of(self.utterances_per_pass()),
            "micro_batch_size",
            format!("a divisor of `batch_size` ({}), or more than it", self.batch_size),
        )
    }
}

/// Requires a count from `least` to [`MAX_SMALL_COUNT`].
fn require_small_count(key: &'static str, count: u32, least: u32) -> Result<(), Invalid> {
    let is_in_range = (least..=MAX_SMALL_COUNT).contains(&count);
    require(is_in_range, key, format!("from {least} to {MAX_SMALL_COUNT}"))
}

impl RnntConfig {
    fn validate_generated_lengths(&self) -> Result<(), Invalid> {
        let lengths = &self.generated_lengths;
        let are_in_range = lengths.iter().all(|length| (1..=MAX_GENERATED_FRAMES).contains(length));
        require(
            !lengths.is_empty() && are_in_range,
            "generated_lengths",
            format!("one or more from 1 to {MAX_GENERATED_FRAMES}"),
        )
    }

    /// The size of a micro-batch, which is never more than the batch.
    pub(crate) fn utterances_per_pass(&self) -> usize {
        self.batch_size.min(self.micro_batch_size) as usize
    }

    /// The number of values in one step of the encoder's input.
    pub(crate) fn input_width(&self) -> usize {
        (self.feature_bins * self.stacked_frames) as usize
    }

    /// The learning rate of a step, counted from 0. It rises linearly with each step of the
    /// warm-up, is held, and then decays once an epoch.
    pub(crate) fn learning_rate_at(&self, step: u64, steps_per_epoch: u64) -> f64 {
        // The reference's formula counts both updates and epochs from 1.
        let update = (step + 1) as f64;
        let epoch = (1 + step / steps_per_epoch) as f64;
        let warmup_updates = f64::from(self.warmup_epochs) * steps_per_epoch as f64;
        let factor = if update < warmup_updates {
            (update + 1.0) / (warmup_updates + 1.0)
        } else {
            let last_held_epoch = f64::from(self.warmup_epochs) + f64::from(self.hold_epochs);
            self.decay_factor.powf((epoch - last_held_epoch).max(0.0))
        };
        (self.learning_rate * factor).max(MIN_LEARNING_RATE)
    }

    /// The optimiser's settings. No tensor is exempt from weight decay, not even a bias.
    pub(crate) fn lamb(&self) -> LambSettings {
        LambSettings {
            betas: [self.beta_1, self.beta_2],
            epsilon: LAMB_EPSILON,
            weight_decay: WEIGHT_DECAY,
            clip_norm: if self.clip_gradients { CLIP_NORM } else { f64::INFINITY },
            clipping: Clipping::TheirMean,
            is_exempt: |_| false,
        }
    }

    /// The settings that the log must state, by their MLLOG keys.
    pub(crate) fn hyperparameters(&self) -> Vec<(&'static str, Value)> {
        vec![
            ("opt_name", "lamb".into()),
            ("opt_base_learning_rate", self.learning_rate.into()),
            ("opt_learning_rate_warmup_epochs", self.warmup_epochs.into()),
            ("opt_lamb_learning_rate_hold_epochs", self.hold_epochs.into()),
            ("opt_lamb_learning_rate_decay_poly_power", self.decay_factor.into()),
            ("opt_lamb_learning_rate_min", MIN_LEARNING_RATE.into()),
            ("opt_learning_rate_alt_decay_func", true.into()),
            ("opt_learning_rate_alt_warmup_func", true.into()),
            ("opt_lamb_beta_1", self.beta_1.into()),
            ("opt_lamb_beta_2", self.beta_2.into()),
            ("opt_lamb_epsilon", LAMB_EPSILON.into()),
            ("opt_weight_decay", WEIGHT_DECAY.into()),
            ("opt_gradient_clip_norm", self.lamb().clip_norm.into()),
            ("model_eval_ema_factor", self.ema_factor.into()),
            ("model_weights_initialization_scale", self.init_scale.into()),
            ("eval_max_prediction_symbols", Limits::REFERENCE.per_utterance.into()),
            ("data_train_max_duration", self.max_train_seconds.into()),
            ("data_train_num_buckets", self.buckets.into()),
            // The checker requires this spelling.
            ("data_speed_perturbaton_min", (1.0 - self.speed_perturbation).into()),
            ("data_speed_perturbaton_max", (1.0 + self.speed_perturbation).into()),
            ("data_spec_augment_freq_n", self.frequency_masks.into()),
            ("data_spec_augment_freq_min", 0_u32.into()),
            ("data_spec_augment_freq_max", MAX_FREQUENCY_MASK.into()),
            ("data_spec_augment_time_n", self.time_masks.into()),
            ("data_spec_augment_time_min", 0_u32.into()),
            ("data_spec_augment_time_max", MAX_TIME_MASK_SHARE.into()),
        ]
    }
}
