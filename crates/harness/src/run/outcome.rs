//! How a run can end.

use std::time::Duration;

use trainmark_rules::Range;

use crate::Failure;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Goal {
    threshold: f64,
    lower_is_better: bool,
}

/// Proof that an evaluation met the goal. Nothing else lets a run stop with `success`.
pub(crate) struct Reached(f64);

impl Reached {
    pub fn quality(&self) -> f64 {
        self.0
    }
}

impl Goal {
    pub fn of(range: Range) -> Option<Self> {
        Some(Self { threshold: range.threshold()?, lower_is_better: range.lower_is_better() })
    }

    pub fn moved_to(self, threshold: f64) -> Self {
        Self { threshold, ..self }
    }

    pub fn threshold(self) -> f64 {
        self.threshold
    }

    pub fn judge(self, quality: f64) -> Option<Reached> {
        let met = if self.lower_is_better {
            quality <= self.threshold
        } else {
            quality >= self.threshold
        };
        (met && quality.is_finite()).then_some(Reached(quality))
    }
}

/// Why a run has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Abort {
    #[error("training ended at a quality of {quality:.5}, short of the target {target}")]
    TargetMissed { quality: f64, target: f64 },
    #[error("the {what} is {value} after {steps} steps")]
    Diverged { what: &'static str, value: f64, steps: u64 },
    #[error("stopped by --max-steps after {0} steps")]
    StepLimit(u64),
    #[error("generated inputs never yield a result")]
    GeneratedInputs,
    #[error("interrupted")]
    Interrupted,
    #[error("{0}")]
    Failed(Failure),
    #[error("cannot write the log: {0}")]
    Log(#[from] std::io::Error),
}

impl From<Failure> for Abort {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The quality that met the target.
    pub result: Result<f64, Abort>,
    pub time_to_train: Duration,
    /// Why the weights were not saved, if that was asked for and failed.
    pub save_error: Option<String>,
}

/// Where a run stands, reported after every step and evaluation.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    pub steps: u64,
    pub samples: u64,
    pub elapsed: Duration,
    pub loss: f64,
    /// Of the latest evaluation.
    pub quality: Option<f64>,
}
