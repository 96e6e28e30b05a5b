//! The keys of a preset. docs/rnnt.md describes each.

use serde::{Deserialize, Serialize};
use trainmark_harness::{Config, Invalid, NvidiaVariables, Refusal, Value, require};
use trainmark_nn::{Clipping, LambSettings};

use crate::audio::{MAX_FREQUENCY_MASK, MAX_TIME_MASK_SHARE};
use crate::decode::Limits;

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

const EPSILON: f64 = 1e-9;
const WEIGHT_DECAY: f64 = 1e-3;
const MIN_RATE: f64 = 1e-5;
const MAX_GENERATED_FRAMES: u32 = 20_000;
const MAX_COUNT: u32 = 256;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct RnntConfig {
    pub(crate) batch_size: u32,
    pub(crate) micro_batch_size: u32,
    pub(crate) eval_batch_size: u32,
    pub(crate) learning_rate: f64,
    pub(crate) warmup_epochs: u32,
    pub(crate) hold_epochs: u32,
    pub(crate) decay_factor: f64,
    pub(crate) beta_1: f64,
    pub(crate) beta_2: f64,
    pub(crate) clip_gradients: bool,
    pub(crate) ema_factor: f64,
    pub(crate) init_scale: f64,
    pub(crate) max_train_seconds: f64,
    pub(crate) epochs: u32,
    pub(crate) train_files: Vec<String>,
    pub(crate) eval_files: Vec<String>,
    pub(crate) word_pieces: String,
    pub(crate) generated_lengths: Vec<u32>,
    pub(crate) buckets: u32,
    pub(crate) speed_perturbation: f64,
    pub(crate) frequency_masks: u32,
    pub(crate) time_masks: u32,
    pub(crate) feature_bins: u32,
    pub(crate) stacked_frames: u32,
    pub(crate) encoder_width: u32,
    pub(crate) pre_layers: u32,
    pub(crate) post_layers: u32,
    pub(crate) prediction_width: u32,
    pub(crate) prediction_layers: u32,
    pub(crate) joint_width: u32,
    pub(crate) classes: u32,
    pub(crate) encoder_dropout: f64,
    pub(crate) prediction_dropout: f64,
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
        for (key, count, least) in [
            ("frequency_masks", self.frequency_masks, 0),
            ("time_masks", self.time_masks, 0),
            ("feature_bins", self.feature_bins, 1),
            ("stacked_frames", self.stacked_frames, 1),
            ("pre_layers", self.pre_layers, 1),
            ("post_layers", self.post_layers, 1),
            ("prediction_layers", self.prediction_layers, 1),
        ] {
            require(
                (least..=MAX_COUNT).contains(&count),
                key,
                format!("from {least} to {MAX_COUNT}"),
            )?;
        }
        require(
            (0.0..=0.5).contains(&self.speed_perturbation),
            "speed_perturbation",
            "from 0 to 0.5",
        )?;
        let lengths = &self.generated_lengths;
        require(
            !lengths.is_empty()
                && lengths.iter().all(|length| (1..=MAX_GENERATED_FRAMES).contains(length)),
            "generated_lengths",
            format!("one or more from 1 to {MAX_GENERATED_FRAMES}"),
        )?;
        require(self.classes >= 2, "classes", "at least 2")?;
        let expected = format!("a divisor of `batch_size` ({}), or more than it", self.batch_size);
        require(
            (self.batch_size as usize).is_multiple_of(self.micro_batch()),
            "micro_batch_size",
            expected,
        )
    }
}

impl RnntConfig {
    pub(crate) fn micro_batch(&self) -> usize {
        self.batch_size.min(self.micro_batch_size) as usize
    }

    pub(crate) fn input_width(&self) -> usize {
        (self.feature_bins * self.stacked_frames) as usize
    }

    /// Of update number `step`, counted from 0.
    pub(crate) fn rate(&self, step: u64, steps_per_epoch: u64) -> f64 {
        let (update, epoch) = ((step + 1) as f64, (1 + step / steps_per_epoch) as f64);
        let (warmup, held) = (
            f64::from(self.warmup_epochs) * steps_per_epoch as f64,
            f64::from(self.warmup_epochs) + f64::from(self.hold_epochs),
        );
        let factor = if update < warmup {
            (update + 1.0) / (warmup + 1.0)
        } else {
            self.decay_factor.powf((epoch - held).max(0.0))
        };
        (self.learning_rate * factor).max(MIN_RATE)
    }

    pub(crate) fn lamb(&self) -> LambSettings {
        LambSettings {
            betas: [self.beta_1, self.beta_2],
            epsilon: EPSILON,
            weight_decay: WEIGHT_DECAY,
            clip_norm: if self.clip_gradients { 1.0 } else { f64::INFINITY },
            clipping: Clipping::TheirMean,
            is_exempt: |_| false,
        }
    }

    pub(crate) fn hyperparameters(&self) -> Vec<(&'static str, Value)> {
        vec![
            ("opt_name", "lamb".into()),
            ("opt_base_learning_rate", self.learning_rate.into()),
            ("opt_learning_rate_warmup_epochs", self.warmup_epochs.into()),
            ("opt_lamb_learning_rate_hold_epochs", self.hold_epochs.into()),
            ("opt_lamb_learning_rate_decay_poly_power", self.decay_factor.into()),
            ("opt_lamb_learning_rate_min", MIN_RATE.into()),
            ("opt_learning_rate_alt_decay_func", true.into()),
            ("opt_learning_rate_alt_warmup_func", true.into()),
            ("opt_lamb_beta_1", self.beta_1.into()),
            ("opt_lamb_beta_2", self.beta_2.into()),
            ("opt_lamb_epsilon", EPSILON.into()),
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

pub fn read_nvidia_variables(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
    variables
        .batch_from("BATCHSIZE", variables.number("GRAD_ACCUMULATION_STEPS")?.unwrap_or(1.0))?;
    variables.pass_over(&["TRAIN_MANIFESTS", "VAL_MANIFESTS", "VAL_FREQUENCY", "MAX_SYMBOL"]);
    variables.copy(&[
        ("EVAL_BATCHSIZE", "eval_batch_size"),
        ("LR", "learning_rate"),
        ("LR_DECAY_POWER", "decay_factor"),
        ("EPOCH", "epochs"),
        ("WARMUP", "warmup_epochs"),
        ("HOLD_EPOCHS", "hold_epochs"),
        ("BUCKET", "buckets"),
        ("MAX_TRAIN_DURATION", "max_train_seconds"),
        ("EMA", "ema_factor"),
        ("BETA1", "beta_1"),
        ("BETA2", "beta_2"),
        ("WEIGHTS_INIT_SCALE", "init_scale"),
        ("TARGET", "target"),
    ])
}
