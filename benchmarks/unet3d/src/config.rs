//! The keys of a preset. docs/unet3d.md describes each.

use serde::{Deserialize, Serialize};
use trainmark_harness::{Config, Invalid, Value, require};

use crate::data::MAX_CLASSES;
use crate::window::OVERLAP;

/// The keys that the closed division may change.
pub const TUNABLE: &[&str] = &[
    "batch_size",
    "micro_batch_size",
    "learning_rate",
    "initial_learning_rate",
    "warmup_epochs",
    "decay_epochs",
    "decay_factor",
    "momentum",
    "weight_decay",
];

/// The most levels that the network may have. The limit is there to catch slips.
const MAX_LEVELS: usize = 10;
/// The longest side that a patch may have. The limit is there to catch slips.
const MAX_PATCH_SIDE: u32 = 4096;

/// The settings of a run.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct UnetConfig {
    /// The patches in one update, over all ranks.
    pub(crate) batch_size: u32,
    /// The most patches in one forward and backward pass.
    pub(crate) micro_batch_size: u32,
    /// The learning rate at the end of the warm-up.
    pub(crate) learning_rate: f64,
    /// The learning rate from which the warm-up starts.
    pub(crate) initial_learning_rate: f64,
    /// The epochs over which the learning rate rises.
    pub(crate) warmup_epochs: u32,
    /// The epochs after which the learning rate is multiplied by `decay_factor`.
    pub(crate) decay_epochs: Vec<u32>,
    /// What the learning rate is multiplied by after each of `decay_epochs`.
    pub(crate) decay_factor: f64,
    /// The momentum of Nesterov SGD.
    pub(crate) momentum: f64,
    /// The weight decay of Nesterov SGD.
    pub(crate) weight_decay: f64,
    /// The samples that are trained on before the first evaluation.
    pub(crate) first_eval_samples: u32,
    /// The samples that are trained on between evaluations.
    pub(crate) eval_every_samples: u32,
    /// The samples after which a run gives up.
    pub(crate) max_samples: u32,
    /// The depth, height and width of a training patch, and of the window in evaluation.
    pub(crate) patch: [u32; 3],
    /// The share of the patches that are placed on foreground.
    pub(crate) oversampling: f64,
    /// The channels of each level, from the finest to the bottleneck.
    pub(crate) widths: Vec<u32>,
    /// The number of classes, the background included.
    pub(crate) classes: u32,
}

impl Config for UnetConfig {
    fn validate(&self) -> Result<(), Invalid> {
        Invalid::unless_counts(&[
            ("batch_size", self.batch_size),
            ("micro_batch_size", self.micro_batch_size),
            ("first_eval_samples", self.first_eval_samples),
            ("eval_every_samples", self.eval_every_samples),
            ("max_samples", self.max_samples),
        ])?;
        Invalid::unless_positive(&[
            ("learning_rate", self.learning_rate),
            ("initial_learning_rate", self.initial_learning_rate),
            ("decay_factor", self.decay_factor),
        ])?;
        Invalid::unless_fractions(&[
            ("momentum", self.momentum),
            ("weight_decay", self.weight_decay),
        ])?;
        require((0.0..=1.0).contains(&self.oversampling), "oversampling", "from 0 to 1")?;
        require(
            (2..=MAX_CLASSES).contains(&self.classes),
            "classes",
            format!("from 2 to {MAX_CLASSES}"),
        )?;
        require(
            (2..=MAX_LEVELS).contains(&self.widths.len()) && !self.widths.contains(&0),
            "widths",
            format!("a list of 2 to {MAX_LEVELS} positive sizes"),
        )?;
        self.validate_patch()
    }
}

impl UnetConfig {
    /// Every level below the first halves each side. The bottleneck must be left with more than one
    /// voxel, since instance normalisation needs a variance.
    fn validate_patch(&self) -> Result<(), Invalid> {
        let total_stride = 1 << (self.widths.len() - 1);
        let is_valid_side =
            |side: &u32| (1..=MAX_PATCH_SIDE).contains(side) && side.is_multiple_of(total_stride);
        let shrinks_to_one_voxel = self.patch == [total_stride; 3];
        let expected = format!(
            "three multiples of {total_stride} up to {MAX_PATCH_SIDE}, not all {total_stride}"
        );
        require(self.patch.iter().all(is_valid_side) && !shrinks_to_one_voxel, "patch", expected)
    }

    /// The depth, height and width of a patch.
    pub(crate) fn patch_sides(&self) -> [usize; 3] {
        self.patch.map(|side| side as usize)
    }

    /// The learning rate of an epoch, counted from 1. It rises linearly during the warm-up, and
    /// drops after each of `decay_epochs`.
    pub(crate) fn learning_rate_at(&self, epoch: u64) -> f64 {
        // With no warm-up the quotient is infinite, so the rate starts at its full value.
        let warmup_progress = (epoch as f64 / f64::from(self.warmup_epochs)).min(1.0);
        let rise = self.learning_rate - self.initial_learning_rate;
        let undecayed = self.initial_learning_rate + rise * warmup_progress;
        let decays = self.decay_epochs.iter().filter(|&&last| epoch > u64::from(last)).count();
        undecayed * self.decay_factor.powf(decays as f64)
    }

    /// The settings that the log must state, by their MLLOG keys.
    pub(crate) fn hyperparameters(&self, samples_per_epoch: u64) -> Vec<(&'static str, Value)> {
        let list = |values: &[u32]| Value::List(values.iter().map(|&value| value.into()).collect());
        vec![
            ("opt_name", "sgd".into()),
            ("opt_base_learning_rate", self.learning_rate.into()),
            ("opt_initial_learning_rate", self.initial_learning_rate.into()),
            ("opt_learning_rate_warmup_epochs", self.warmup_epochs.into()),
            ("opt_learning_rate_decay_boundary_epochs", list(&self.decay_epochs)),
            ("opt_learning_rate_decay_factor", self.decay_factor.into()),
            ("opt_momentum", self.momentum.into()),
            ("opt_weight_decay", self.weight_decay.into()),
            ("oversampling", self.oversampling.into()),
            ("training_input_shape", list(&self.patch)),
            ("validation_input_shape", list(&self.patch)),
            ("validation_overlap", OVERLAP.into()),
            ("samples_per_epoch", samples_per_epoch.into()),
        ]
    }
}
