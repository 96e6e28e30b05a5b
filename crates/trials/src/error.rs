//! Why a campaign cannot begin or go on.

use std::io;
use std::path::{Path, PathBuf};

use trainmark_ledger::ReadError;

use crate::LEDGER_FILE;

/// A fault of the campaign itself. A run that fails is no such error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// This folder has runs that no ledger accounts for.
    #[error("{} holds runs already, but no ledger", .0.display())]
    Occupied(PathBuf),
    /// Another process holds this folder's lock.
    #[error("another `trials` is at work in {}", .0.display())]
    Busy(PathBuf),
    /// The folder's runs were made to another plan.
    #[error("{} was begun with another plan: {difference}", folder.display())]
    PlanChanged {
        /// The campaign's folder.
        folder: PathBuf,
        /// The first thing that differs.
        difference: String,
    },
    /// The ledger is damaged, or of a later release.
    #[error("{}:{line}: {cause}", path.display())]
    Ledger {
        /// The ledger.
        path: PathBuf,
        /// The faulty line, from 1.
        line: usize,
        /// What is wrong there.
        cause: String,
    },
    /// This log has changed since its hash was taken.
    #[error("{} is not the log that the ledger records", .0.display())]
    Altered(PathBuf),
    /// A file could not be read or written.
    #[error("cannot use {}: {source}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// This folder's disk is full.
    #[error("there is no room left for logs in {}", .0.display())]
    DiskFull(PathBuf),
    /// A process could not be started.
    #[error("cannot run `{program}`: {source}")]
    Process {
        /// Its program.
        program: String,
        /// The cause.
        source: io::Error,
    },
    /// The plan's `before` command failed, in this way.
    #[error("the command before the trial {0}")]
    Before(String),
    /// The plan names this benchmark, which has no number of runs.
    #[error("the rules do not know the benchmark `{0}`")]
    UnknownBenchmark(String),
    /// The system has no random numbers to give.
    #[error("cannot draw a seed: {0}")]
    Entropy(#[from] getrandom::Error),
    /// The plan's definition cannot be parsed.
    #[error("the plan's definition is faulty: {0}")]
    Definition(#[from] trainmark_rules::DefinitionError),
    /// This copy of a definition is not the plan's.
    #[error("{} is not the definition of this campaign", .0.display())]
    OtherDefinition(PathBuf),
}

impl Error {
    /// What to do about it.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Occupied(_) => "choose another folder",
            Self::Busy(_) => "wait for it, or choose another folder",
            Self::PlanChanged { .. } => "repeat the first command, or choose another folder",
            Self::Ledger { .. } | Self::Altered(_) | Self::OtherDefinition(_) => {
                "restore the file, or choose another folder"
            }
            Self::UnknownBenchmark(_) => "`trainmark rules` lists them",
            _ => "mend that and repeat the command; finished runs are kept",
        }
    }

    pub(crate) fn file(path: &Path) -> impl Fn(io::Error) -> Self {
        |source| Self::File { path: path.to_owned(), source }
    }

    pub(crate) fn ledger_in(folder: &Path) -> impl Fn(ReadError) -> Self {
        |error| {
            let path = folder.join(LEDGER_FILE);
            match error {
                ReadError::File(source) => Self::File { path, source },
                ReadError::Line { line, cause } => Self::Ledger { path, line, cause },
            }
        }
    }
}
