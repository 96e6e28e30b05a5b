//! The lines of a ledger.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::ATTEMPTS_FOLDER;

/// One line of a ledger.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "entry", rename_all = "snake_case")]
pub enum Entry {
    /// What is fixed before the first run. Only the supervisor knows the plan's fields.
    Plan {
        version: u64,
        plan: serde_json::Value,
        seeds: Vec<u64>,
    },
    Start(Start),
    End(End),
}

/// An attempt is about to begin.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Start {
    /// How many attempts came before.
    pub attempt: usize,
    /// Which of the planned runs it tries to make.
    pub run: usize,
    pub seed: u64,
    pub unix_seconds: u64,
    /// A random word in the environment of all the attempt's processes.
    pub mark: String,
}

impl Start {
    /// Where the attempt's log is kept, in a campaign's folder.
    pub fn log_in(&self, folder: &Path) -> PathBuf {
        folder.join(ATTEMPTS_FOLDER).join(format!("attempt_{}_run_{}.log", self.attempt, self.run))
    }
}

/// An attempt is over, and its log is on the disk.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct End {
    pub attempt: usize,
    pub exit: Exit,
    pub verdict: Verdict,
    pub log_sha256: String,
}

/// What an attempt counts as.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// A run with this time to train.
    Minutes(f64),
    /// A run that failed, for this reason.
    Failed(String),
    /// No run, through no fault of the trainer, so it is made again with the same seed.
    Void(String),
}

impl Verdict {
    /// The time to train, or why there is none.
    pub fn minutes(&self) -> Result<f64, &str> {
        match self {
            Self::Minutes(minutes) => Ok(*minutes),
            Self::Failed(reason) | Self::Void(reason) => Err(reason),
        }
    }
}

/// How an attempt's process ended.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Status(i32),
    Signal(i32),
    OutOfMemory,
    TimeLimit,
    SilenceLimit,
    Interrupted,
    NotStarted,
    /// The supervisor ended before the attempt did.
    Unknown,
}
