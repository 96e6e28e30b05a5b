//! The keys of a preset. docs/bert.md describes each.

use serde::{Deserialize, Serialize};
use trainmark_harness::{Config, Invalid, NvidiaVariables, Refusal, Value, require};
use trainmark_nn::LambSettings;

use crate::rate::RateSchedule;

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

const MAX_LAYERS: u32 = 256;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct BertConfig {
    pub(crate) batch_size: u32,
    pub(crate) micro_batch_size: u32,
    pub(crate) eval_batch_size: u32,
    pub(crate) learning_rate: f64,
    pub(crate) training_steps: u32,
    pub(crate) warmup_steps: u32,
    pub(crate) start_warmup_step: i32,
    pub(crate) beta_1: f64,
    pub(crate) beta_2: f64,
    pub(crate) epsilon: f64,
    pub(crate) weight_decay: f64,
    pub(crate) train_files: String,
    pub(crate) eval_files: String,
    pub(crate) checkpoint: String,
    pub(crate) generated_lengths: Vec<u32>,
    pub(crate) eval_every_samples: u32,
    pub(crate) layers: u32,
    pub(crate) width: u32,
    pub(crate) heads: u32,
    pub(crate) feed_forward: u32,
    pub(crate) vocabulary: u32,
    pub(crate) positions: u32,
    pub(crate) dropout: f64,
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
    pub(crate) fn rates(&self) -> RateSchedule {
        RateSchedule {
            base: self.learning_rate,
            total_steps: self.training_steps.into(),
            warmup_steps: self.warmup_steps.into(),
            warmup_start: self.start_warmup_step.into(),
        }
    }

    pub(crate) fn lamb(&self) -> LambSettings {
        LambSettings {
            betas: [self.beta_1, self.beta_2],
            epsilon: self.epsilon,
            weight_decay: self.weight_decay,
            clip_norm: 1.0,
            clipping: trainmark_nn::Clipping::EachMicroBatch,
            is_exempt: |name| name.contains("LayerNorm") || name.contains("bias"),
        }
    }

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

pub fn read_nvidia_variables(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
    variables.batch_from("BATCHSIZE", variables.number("GRADIENT_STEPS")?.unwrap_or(2.0))?;
    variables.copy(&[
        ("LR", "learning_rate"),
        ("MAX_STEPS", "training_steps"),
        ("WARMUP_STEPS", "warmup_steps"),
        ("START_WARMUP_STEP", "start_warmup_step"),
        ("OPT_LAMB_BETA_1", "beta_1"),
        ("OPT_LAMB_BETA_2", "beta_2"),
        ("WEIGHT_DECAY_RATE", "weight_decay"),
        ("TARGET_MLM_ACCURACY", "target"),
    ])?;
    let proportion = variables.number("WARMUP_PROPORTION")?.zip(variables.number("MAX_STEPS")?);
    if let (Some((share, steps)), None | Some(0.0)) =
        (proportion, variables.number("WARMUP_STEPS")?)
    {
        variables.set("warmup_steps", (share * steps).floor(), "WARMUP_PROPORTION");
    }
    variables.pass_over(&[
        "MAX_SAMPLES_TERMINATION",
        "EVAL_ITER_START_SAMPLES",
        "EVAL_ITER_SAMPLES",
    ]);
    variables.data_from("DATADIR_PHASE2");
    variables.copy_text("EVALDIR", "eval_files");
    variables.copy_text("CHECKPOINTDIR_PHASE1", "checkpoint");
    Ok(())
}
