//! What the harness needs to know to check, drive and log a run.

use std::path::PathBuf;

use trainmark_mllog::Value;

use crate::schedule::Schedule;

/// The sizes, the schedule and the logged settings of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Workload {
    /// When to evaluate and when to give up.
    pub schedule: Schedule,
    /// The size of the training set.
    pub train_samples: u64,
    /// The size of the evaluation set.
    pub eval_samples: u64,
    /// The micro-batches in one update of one rank.
    pub accumulation_steps: u64,
    /// The settings to log, by their MLLOG keys.
    pub hyperparameters: Vec<(&'static str, Value)>,
    /// The `tensor` of each `weights_initialization` record, which some rounds ask for.
    pub initialised: &'static [&'static str],
    /// The data files. They are dropped from the page cache before the run, and fingerprinted
    /// after it. Only the first rank of each node needs to list them.
    pub files: Vec<PathBuf>,
    /// The number of the model's parameters.
    pub parameters: u64,
    /// An estimate of one rank's peak memory, on its GPU if it has one. Preflight refuses a run
    /// that would not fit.
    pub memory_bytes: f64,
    /// What a rank with a GPU needs of the host's memory besides, such as for the order of its data.
    pub host_bytes: f64,
    /// Whether the model has convolutions. Preflight then makes sure that a GPU has cuDNN.
    pub has_convolutions: bool,
    /// How the data, tables or checkpoint differ from the official ones, in a sentence each.
    pub irregularities: Vec<String>,
    /// What is wrong with the data under any preset: the sentences of [`SetFaults`](crate::SetFaults).
    pub data_faults: Vec<String>,
    /// What the user and the log should know about how the inputs were chosen.
    pub notes: Vec<String>,
}

impl Workload {
    /// A workload with one micro-batch an update, and with the other fields empty or zero.
    pub fn new(schedule: Schedule, train_samples: u64, eval_samples: u64) -> Self {
        Self {
            schedule,
            train_samples,
            eval_samples,
            accumulation_steps: 1,
            hyperparameters: Vec::new(),
            initialised: &[],
            files: Vec::new(),
            parameters: 0,
            memory_bytes: 0.0,
            host_bytes: 0.0,
            has_convolutions: false,
            irregularities: Vec::new(),
            data_faults: Vec::new(),
            notes: Vec::new(),
        }
    }
}
