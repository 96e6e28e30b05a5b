//! The record of a campaign: one JSON object on each line, only ever appended to.
//!
//! `trainmark-trials` writes it, and `trainmark-results` holds a folder's runs against it. The
//! format is stable, but this crate's items are internal to trainmark and may change.

#![doc(hidden)]

mod entry;
mod history;

use std::io::{self, Read};

pub use entry::{End, Entry, Exit, Start, Verdict};
pub use history::{Attempt, History, ReadError};
use sha2::{Digest, Sha256};

/// The ledger's name in a campaign's folder.
pub const FILE_NAME: &str = "ledger.jsonl";
/// The folder beside it that keeps the log of every attempt.
pub const ATTEMPTS_FOLDER: &str = "attempts";
/// The version that this release writes and reads.
pub const FORMAT_VERSION: u64 = 1;

/// The hash by which the ledger knows a log.
pub fn sha256(mut log: impl Read) -> io::Result<String> {
    let mut hash = Sha256::new();
    io::copy(&mut log, &mut hash)?;
    Ok(format!("{:x}", hash.finalize()))
}

/// The name of the scored log in this place of the set.
pub fn result_name(place: usize) -> String {
    format!("result_{place}.txt")
}
