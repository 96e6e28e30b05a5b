//! Reads the definitions of users' own benchmarks.

use std::io;
use std::path::{Path, PathBuf};

use trainmark_compliance::Finding;
use trainmark_rules::{Code, Definition, DefinitionError, Ruleset};

use crate::{NothingToCheck, Options, read_small_text};

/// The folder in which `trials` keeps the log of every attempt, below that of the runs.
pub const ATTEMPTS_FOLDER: &str = trainmark_ledger::ATTEMPTS_FOLDER;

/// Why a definition file cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BadDefinition {
    /// The file could not be read.
    #[error("cannot read {}: {source}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// One of its lines is wrong.
    #[error("{}:{}: {}", path.display(), source.line, source.cause)]
    Invalid {
        /// The file.
        path: PathBuf,
        /// The line and the cause.
        source: DefinitionError,
    },
}

impl BadDefinition {
    pub(crate) fn finding(&self) -> Finding {
        Finding::new(Code::Unreadable, self.to_string())
    }
}

impl From<BadDefinition> for NothingToCheck {
    fn from(error: BadDefinition) -> Self {
        match error {
            BadDefinition::Unreadable { path, source } => Self::Unreadable { path, source },
            BadDefinition::Invalid { path, source } => {
                let source = io::Error::new(io::ErrorKind::InvalidData, source);
                Self::Unreadable { path, source }
            }
        }
    }
}

/// Reads a definition file of up to 4 MiB. Its ruleset goes into [`Options::ruleset`].
pub fn read_definition(path: &Path) -> Result<Definition, BadDefinition> {
    let (text, _) = read_small_text(path)
        .map_err(|source| BadDefinition::Unreadable { path: path.to_owned(), source })?;
    Definition::parse(&text)
        .map_err(|source| BadDefinition::Invalid { path: path.to_owned(), source })
}

/// The ruleset that the caller chose, or else that of the definition kept in a run folder.
pub(crate) fn stated_ruleset(
    folder: &Path,
    options: &Options,
) -> Result<Option<&'static Ruleset>, BadDefinition> {
    if options.ruleset.is_some() {
        return Ok(options.ruleset);
    }
    let mut copy = folder.join(Definition::FILE_NAME);
    if folder.ends_with(ATTEMPTS_FOLDER) {
        copy = folder.with_file_name(Definition::FILE_NAME);
    }
    if copy.symlink_metadata().is_err() {
        return Ok(None);
    }
    Ok(Some(read_definition(&copy)?.ruleset()))
}
