//! Why a timed run has no result.

use trainmark_rules::Goal;

/// Any error from the caller's own code.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Why a call on the clock failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The log could not be written.
    #[error("cannot write the log: {0}")]
    Log(#[from] std::io::Error),
    /// The function that waits for the device failed.
    #[error("{0}")]
    Device(#[source] Failure),
    /// The function that evaluates failed.
    #[error("{0}")]
    Evaluation(#[source] Failure),
    /// The caller tried to record a key that marks the life cycle of the run.
    #[error("only the clock itself writes `{0}`")]
    ReservedKey(String),
    /// The clock was stopped before any evaluation.
    #[error("training ended before any evaluation")]
    NeverEvaluated,
    /// The clock was stopped, and no evaluation had met the goal.
    #[error("training ended at a quality of {quality:.5}, short of the target {}", goal.threshold())]
    TargetMissed {
        /// That of the last evaluation.
        quality: f64,
        /// What it had to reach.
        goal: Goal,
    },
}
