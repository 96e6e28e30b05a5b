//! How a run stands, and how it can end.

use std::time::Duration;

use crate::refusal::{Failure, Refusal};

/// Why a run has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Abort {
    /// The schedule ended before the target was met.
    #[error("training ended at a quality of {quality:.5}, short of the target {target}")]
    TargetMissed {
        /// That of the last evaluation.
        quality: f64,
        /// What it had to reach.
        target: f64,
    },
    /// The loss or the quality is not finite.
    #[error("the {what} is {value} after {steps} steps")]
    Diverged {
        /// `loss` or `quality`.
        what: &'static str,
        /// NaN or infinite.
        value: f64,
        /// The updates made.
        steps: u64,
    },
    /// The run made the most updates that the request allows.
    #[error("stopped by --max-steps after {0} steps")]
    StepLimit(u64),
    /// An evaluation was due, but the inputs are generated.
    #[error("generated inputs never yield a result")]
    GeneratedInputs,
    /// The interrupt flag was set.
    #[error("interrupted")]
    Interrupted,
    /// The benchmark, the device or another rank failed.
    #[error("{0}")]
    Failed(#[source] Failure),
    /// The log could not be written.
    #[error("cannot write the log: {0}")]
    Log(#[from] std::io::Error),
}

impl Abort {
    /// What the user can do about it, if the failure is a [`Refusal`].
    pub fn remedy(&self) -> Option<&str> {
        let Self::Failed(failure) = self else { return None };
        Some(&failure.downcast_ref::<Refusal>()?.remedy)
    }

    /// Whether this rank may be the only one that knows. The other aborts follow from values that
    /// all ranks share, so all come to them at the same step.
    pub(super) fn is_local(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::Log(_))
    }

    /// Whether the weights may be unfit to save.
    pub(super) fn spoils_weights(&self) -> bool {
        matches!(self, Self::Diverged { .. } | Self::Failed(_))
    }
}

impl From<Failure> for Abort {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// For `map_err` on the run clock.
pub(super) fn from_clock(error: trainmark_clock::Error) -> Abort {
    use trainmark_clock::Error;
    match error {
        Error::Log(error) => Abort::Log(error),
        Error::Device(failure) | Error::Evaluation(failure) => Abort::Failed(failure),
        Error::TargetMissed { quality, goal } => {
            Abort::TargetMissed { quality, target: goal.threshold() }
        }
        other => Abort::Failed(other.into()),
    }
}

/// How a run ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The quality that met the target, or why there is none.
    pub result: Result<f64, Abort>,
    /// The time on the clock. It is a time to train only if `result` is `Ok`.
    pub time_to_train: Duration,
    /// Why the weights were not saved, if that was asked for and failed.
    pub save_error: Option<String>,
    /// What made the run slower than it should have been.
    pub warnings: Vec<String>,
}

/// Where a run stands. It is reported after every update and every evaluation.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// The updates made.
    pub steps: u64,
    /// The samples trained on, over all ranks.
    pub samples: u64,
    /// The time on the clock.
    pub elapsed: Duration,
    /// The loss of the latest update.
    pub loss: f64,
    /// The result of the latest evaluation.
    pub quality: Option<f64>,
}

/// A callback that is told of each change of the progress.
pub(crate) type Observer<'a> = &'a mut (dyn FnMut(&Progress) + Send);
