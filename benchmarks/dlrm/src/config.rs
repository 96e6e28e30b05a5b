//! The keys of a preset. docs/dlrm.md describes each.

use serde::{Deserialize, Serialize};
use trainmark_harness::{Config, Invalid, NvidiaVariables, Refusal, Value, require};

use crate::data::CATEGORICAL_COLUMNS;
use crate::rate::{DECAY_POWER, RateSchedule};

pub const TUNABLE: &[&str] = &[
    "batch_size",
    "learning_rate",
    "warmup_steps",
    "decay_start_step",
    "decay_steps",
    "eval_batch_size",
    "table_rows",
];

const MAX_JSON_BYTES: u64 = 1 << 20;
const MAX_LAYERS: usize = 64;
const MAX_EPOCHS: u32 = 10_000;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct DlrmConfig {
    pub(crate) batch_size: u32,
    pub(crate) learning_rate: f64,
    pub(crate) warmup_steps: u32,
    pub(crate) decay_start_step: u32,
    pub(crate) decay_steps: u32,
    pub(crate) eval_batch_size: u32,
    pub(crate) epochs: u32,
    pub(crate) eval_every_epochs: f64,
    pub(crate) embedding_width: u32,
    /// Hidden widths only: the first and last follow from the data and the embeddings.
    pub(crate) bottom_mlp: Vec<u32>,
    pub(crate) top_mlp: Vec<u32>,
    pub(crate) table_rows: Vec<u32>,
}

impl Config for DlrmConfig {
    fn validate(&self) -> Result<(), Invalid> {
        let positive = |sizes: &[u32], most: usize| sizes.len() <= most && !sizes.contains(&0);
        let list = |most| format!("a list of at most {most} positive sizes");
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
        require(positive(&self.bottom_mlp, MAX_LAYERS), "bottom_mlp", list(MAX_LAYERS))?;
        require(positive(&self.top_mlp, MAX_LAYERS), "top_mlp", list(MAX_LAYERS))?;
        require(
            positive(&self.table_rows, CATEGORICAL_COLUMNS),
            "table_rows",
            list(CATEGORICAL_COLUMNS),
        )
    }
}

impl DlrmConfig {
    pub(crate) fn rates(&self) -> RateSchedule {
        RateSchedule {
            base: self.learning_rate,
            warmup_steps: self.warmup_steps.into(),
            decay_start: self.decay_start_step.into(),
            decay_steps: self.decay_steps.into(),
        }
    }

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

/// NVIDIA's trainer takes its settings from the JSON file that `CONFIG` names, whatever `BATCH_SIZE` says.
pub fn read_nvidia_variables(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
    variables.copy(&[("BATCH_SIZE", "batch_size")])?;
    let Some(name) = variables.text("CONFIG") else { return Ok(()) };
    let path = std::path::Path::new(name);
    let json: serde_json::Value =
        serde_json::from_str(&trainmark_harness::read_text(path, MAX_JSON_BYTES)?)
            .map_err(Refusal::damaged(path))?;
    for (place, key) in [
        ("/solver/batchsize", "batch_size"),
        ("/optimizer/sgd_hparam/learning_rate", "learning_rate"),
        ("/optimizer/sgd_hparam/warmup_steps", "warmup_steps"),
        ("/optimizer/sgd_hparam/decay_start", "decay_start_step"),
        ("/optimizer/sgd_hparam/decay_steps", "decay_steps"),
    ] {
        let number = json.pointer(place).and_then(serde_json::Value::as_f64);
        variables.set(
            key,
            number.ok_or_else(|| Refusal::damaged(path)(format!("it has no number at {place}")))?,
            name,
        );
    }
    Ok(())
}
