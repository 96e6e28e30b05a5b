//! Describes a system, and lays runs out as a submission.

#![deny(missing_docs)]

mod description;
mod detect;
mod entry;
mod implementation;
mod package;
mod recipe;
mod replay;
mod tree;

use std::fmt::Display;
use std::path::Path;

pub use description::Description;
pub use package::{Packaged, Request, package};

/// Why nothing was written, and what would help.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
#[non_exhaustive]
pub struct Error {
    /// What went wrong.
    pub cause: String,
    /// What to do about it.
    pub remedy: String,
}

impl Error {
    fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }

    fn file<E: Display>(verb: &str, path: &Path) -> impl Fn(E) -> Self {
        move |error| {
            let cause = format!("cannot {verb} {}: {error}", path.display());
            Self::new(cause, "check the path, its permissions and the room on its disk")
        }
    }
}

impl From<trainmark_trials::Error> for Error {
    fn from(error: trainmark_trials::Error) -> Self {
        Self::new(error.to_string(), error.remedy())
    }
}
