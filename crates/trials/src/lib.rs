//! Supervises the runs that a score needs, each in a fresh process with a seed of its own.
//!
//! Every step is in a ledger before it takes effect, so a campaign resumes after any fault.

mod campaign;
mod definition;
mod exit;
mod ledger;
mod process;
mod record;
mod window;

use std::io;
use std::path::{Path, PathBuf};

pub use campaign::{Campaign, Ending, Errors, Trial};
pub use ledger::{LEDGER_FILE, Plan};
pub use record::Record;

/// In the environment of every process of an attempt.
pub const MARK_VARIABLE: &str = "TRAINMARK_ATTEMPT";
/// Repeats `SEED` if that was drawn at random, as the closed division demands.
pub const DRAWN_SEED_VARIABLE: &str = "TRAINMARK_DRAWN_SEED";

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{} holds runs already, but no ledger", .0.display())]
    Occupied(PathBuf),
    #[error("another `trials` is at work in {}", .0.display())]
    Busy(PathBuf),
    #[error("{} was begun with another plan: {difference}", folder.display())]
    PlanChanged { folder: PathBuf, difference: String },
    #[error("{}:{line}: {cause}", path.display())]
    Ledger { path: PathBuf, line: usize, cause: String },
    #[error("{} is not the log that the ledger records", .0.display())]
    Altered(PathBuf),
    #[error("cannot use {}: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("there is no room left for logs in {}", .0.display())]
    DiskFull(PathBuf),
    #[error("cannot run `{program}`: {source}")]
    Process { program: String, source: io::Error },
    #[error("the command before the trial {0}")]
    Before(String),
    #[error("the rules do not know the benchmark `{0}`")]
    UnknownBenchmark(String),
    #[error("cannot draw a seed: {0}")]
    Entropy(#[from] getrandom::Error),
    #[error("the plan's definition is faulty: {0}")]
    Definition(#[from] trainmark_rules::DefinitionError),
    #[error("{} is not the definition of this campaign", .0.display())]
    OtherDefinition(PathBuf),
}

impl Error {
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

    fn file(path: &Path) -> impl Fn(io::Error) -> Self {
        |source| Self::File { path: path.to_owned(), source }
    }
}
