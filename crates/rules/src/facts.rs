//! What holds for a benchmark in every round.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::{Definition, Ruleset, Target};

/// How a benchmark is scored, and what an honest log of it looks like.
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
    /// Whether some logs give `epoch_num` as always 1, and the work as `train_samples`.
    pub work_may_be_train_samples: bool,
    /// Whether the official tools test its convergence.
    pub has_rcps: bool,
    /// The name under which an RCP file lists each run's work.
    pub rcp_values_name: String,
    /// By how much the RCP limit is lowered.
    pub rcp_allowance: f64,
    /// Whether the quality is a fraction, and so cannot exceed 1.
    pub fraction: bool,
    /// Whether checkpoints may be evaluated after the clock has stopped.
    pub evaluates_off_clock: bool,
    /// The size of the evaluation set, where it has never changed.
    pub eval_samples: Option<f64>,
    /// The size of the training set, where logs agree on how to count it.
    pub train_samples: Option<f64>,
    /// How often the closed division evaluates.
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
            work_may_be_train_samples: false,
            has_rcps: true,
            rcp_values_name: "Epochs to converge".to_owned(),
            rcp_allowance: 0.0,
            fraction: true,
            evaluates_off_clock: false,
            eval_samples: None,
            train_samples: None,
            cadence: None,
            epoch_samples: None,
            work_at_start: 0.0,
        }
    }
}

impl Facts {
    /// The facts of one of MLPerf's benchmarks.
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

    /// The samples in one epoch of the official data, padded to whole batches.
    pub fn samples_in_epoch(&self, batch_size: f64) -> Option<f64> {
        self.epoch_samples.map(|samples| (samples / batch_size).ceil() * batch_size)
    }
}

/// How often the closed division evaluates.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[non_exhaustive]
pub enum Cadence {
    /// At a fixed distance.
    Epochs {
        /// That distance, in epochs.
        every: f64,
    },
    /// After a number of samples, rounded up to epochs that are padded to whole batches.
    PaddedEpochs {
        /// The samples between two evaluations.
        samples: f64,
        /// The samples in an epoch, before padding.
        epoch_samples: f64,
    },
    /// After a share of the samples that a run is expected to need.
    Samples {
        /// How the expected samples grow with the batch size.
        per_batch_item: f64,
        /// The expected samples at a batch size of 0.
        base: f64,
        /// The share of them that lies between two evaluations.
        share: f64,
        /// The distance is rounded down to a multiple of this.
        grain: f64,
    },
}

impl Cadence {
    /// The distance between evaluations, in the unit of the benchmark's `epoch_num`.
    pub fn interval(self, batch_size: f64) -> f64 {
        match self {
            Self::Epochs { every } => every,
            Self::PaddedEpochs { samples, epoch_samples } => {
                let padded_epoch = (epoch_samples / batch_size).ceil() * batch_size;
                (samples / padded_epoch).ceil()
            }
            Self::Samples { per_batch_item, base, share, grain } => {
                grain * (share * (per_batch_item * batch_size + base) / grain).floor()
            }
        }
    }
}
