//! What holds for a benchmark in every round.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::{Definition, Ruleset, Target};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Facts {
    /// How many runs a score needs.
    pub runs: usize,
    /// How many are dropped at each end, which is also how many may fail.
    pub dropped: usize,
    /// The metadata entry of an evaluation that the RCP test reads.
    pub work: String,
    pub has_rcps: bool,
    /// By how much the RCP limit is lowered.
    pub rcp_allowance: f64,
    /// Whether the quality is a fraction, and so cannot exceed 1.
    pub fraction: bool,
    /// Whether checkpoints may be evaluated after the clock has stopped.
    pub evaluates_off_clock: bool,
    /// The size of the evaluation set, where it has never changed.
    pub eval_samples: Option<f64>,
    pub cadence: Option<Cadence>,
    /// The size of the official training set, where the work is counted in epochs.
    epoch_samples: Option<f64>,
    /// The work that a log gives for a run that has done nothing yet.
    pub work_at_start: f64,
}

impl Default for Facts {
    fn default() -> Self {
        Self {
            runs: 0,
            dropped: 1,
            work: "epoch_num".to_owned(),
            has_rcps: true,
            rcp_allowance: 0.0,
            fraction: true,
            evaluates_off_clock: false,
            eval_samples: None,
            cadence: None,
            epoch_samples: None,
            work_at_start: 0.0,
        }
    }
}

impl Facts {
    pub fn of(benchmark: &str) -> Option<&'static Self> {
        static TABLE: LazyLock<BTreeMap<String, Facts>> = LazyLock::new(|| {
            toml::from_str(include_str!("../data/benchmarks.toml"))
                .expect("tested to be well formed")
        });
        TABLE.get(benchmark)
    }

    /// A benchmark's facts under a ruleset, or the built-in ones where no ruleset was chosen.
    pub fn under(ruleset: Option<&'static Ruleset>, benchmark: &str) -> Option<&'static Self> {
        match ruleset {
            Some(ruleset) => ruleset.facts(benchmark),
            None => Self::of(benchmark),
        }
    }

    pub(crate) fn of_definition(definition: &Definition) -> Self {
        Self {
            runs: definition.runs,
            dropped: definition.dropped_runs(),
            work: Target::of_definition(definition).progress,
            has_rcps: false,
            fraction: false,
            ..Self::default()
        }
    }

    /// On the official data, padded to whole batches.
    pub fn samples_in_epoch(&self, batch_size: f64) -> Option<f64> {
        self.epoch_samples.map(|samples| (samples / batch_size).ceil() * batch_size)
    }
}

/// How often the closed division evaluates.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[non_exhaustive]
pub enum Cadence {
    Epochs {
        every: f64,
    },
    /// After a number of samples, rounded up to epochs that are padded to whole batches.
    PaddedEpochs {
        samples: f64,
        epoch_samples: f64,
    },
    /// After a share of the samples expected at this batch size, rounded down to a grain.
    Samples {
        per_batch_item: f64,
        base: f64,
        share: f64,
        grain: f64,
    },
}

impl Cadence {
    /// The distance between evaluations, in the unit of the benchmark's `epoch_num`.
    pub fn interval(self, batch_size: f64) -> f64 {
        match self {
            Self::Epochs { every } => every,
            Self::PaddedEpochs { samples, epoch_samples } => {
                (samples / ((epoch_samples / batch_size).ceil() * batch_size)).ceil()
            }
            Self::Samples { per_batch_item, base, share, grain } => {
                grain * (share * (per_batch_item * batch_size + base) / grain).floor()
            }
        }
    }
}
