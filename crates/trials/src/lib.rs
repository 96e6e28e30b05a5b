//! Supervises the runs that a score needs, each in a fresh process with a seed of its own.
//!
//! Every step is in a ledger before it takes effect, so a campaign resumes after any fault. A
//! [`Gate`] supervises two commands in the same way, to tell whether one is slower.

#![deny(missing_docs)]

mod campaign;
mod definition;
mod error;
mod exit;
mod gate;
mod ledger;
mod plan;
mod process;
mod publish;
mod record;
mod verdict;

pub use campaign::{Campaign, Ending, Errors, Trial};
pub use error::Error;
pub use gate::{Gate, GateError};
pub use plan::Plan;
pub use record::Record;

/// The ledger's name in a campaign's folder.
pub const LEDGER_FILE: &str = trainmark_ledger::FILE_NAME;
/// In the environment of every process of an attempt.
pub const MARK_VARIABLE: &str = "TRAINMARK_ATTEMPT";
/// Repeats `SEED` if that was drawn at random, as the closed division demands.
pub const DRAWN_SEED_VARIABLE: &str = "TRAINMARK_DRAWN_SEED";
