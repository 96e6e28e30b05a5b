//! The keys of a preset. docs/unet3d.md describes each.

use serde::{Deserialize, Serialize};
use trainmark_harness::{Config, Invalid, NvidiaVariables, Refusal, Value, require};

use crate::window::OVERLAP;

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

const MAX_LEVELS: usize = 10;
const MAX_SIDE: u32 = 4096;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct UnetConfig {
    pub(crate) batch_size: u32,
    pub(crate) micro_batch_size: u32,
    pub(crate) learning_rate: f64,
    pub(crate) initial_learning_rate: f64,
    pub(crate) warmup_epochs: u32,
    pub(crate) decay_epochs: Vec<u32>,
    pub(crate) decay_factor: f64,
    pub(crate) momentum: f64,
    pub(crate) weight_decay: f64,
    pub(crate) first_eval_samples: u32,
    pub(crate) eval_every_samples: u32,
    pub(crate) max_samples: u32,
    pub(crate) patch: [u32; 3],
    pub(crate) oversampling: f64,
    /// From the finest level to the bottleneck.
    pub(crate) widths: Vec<u32>,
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
        require((2..=256).contains(&self.classes), "classes", "from 2 to 256")?;
        require(
            (2..=MAX_LEVELS).contains(&self.widths.len()) && !self.widths.contains(&0),
            "widths",
            format!("a list of 2 to {MAX_LEVELS} positive sizes"),
        )?;
        let grain = 1 << (self.widths.len() - 1);
        let fits = self
            .patch
            .iter()
            .all(|side| (1..=MAX_SIDE).contains(side) && side.is_multiple_of(grain))
            && self.patch != [grain; 3];
        require(
            fits,
            "patch",
            format!("three multiples of {grain} up to {MAX_SIDE}, not all {grain}"),
        )
    }
}

impl UnetConfig {
    pub(crate) fn patch(&self) -> [usize; 3] {
        self.patch.map(|side| side as usize)
    }

    /// Epochs count from 1.
    pub(crate) fn rate(&self, epoch: u64) -> f64 {
        let warmed = (epoch as f64 / f64::from(self.warmup_epochs)).min(1.0);
        let decays = self.decay_epochs.iter().filter(|&&boundary| epoch > boundary.into()).count();
        (self.initial_learning_rate + (self.learning_rate - self.initial_learning_rate) * warmed)
            * self.decay_factor.powf(decays as f64)
    }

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

pub fn read_nvidia_variables(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
    variables.batch_from("BATCH_SIZE", 1.0)?;
    if variables.text("OPTIMIZER").is_some_and(|name| name != "nag") {
        return Err(Refusal::new(
            "OPTIMIZER is not `nag`",
            "trainmark has only the reference's Nesterov SGD",
        ));
    }
    variables.pass_over(&["MAX_EPOCHS", "START_EVAL_AT", "EVALUATE_EVERY"]);
    variables.copy(&[
        ("LR", "learning_rate"),
        ("LR_WARMUP_EPOCHS", "warmup_epochs"),
        ("QUALITY_THRESHOLD", "target"),
    ])
}
