//! What a folder's ledger says, for those who use its runs. A folder need not have one.

use std::path::{Path, PathBuf};

use trainmark_ledger::History;

use crate::ledger::hash_of;
use crate::{Error, Plan};

/// A campaign's plan, and the runs that converged under it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// What was fixed before the first run.
    pub plan: Plan,
    /// Every run that converged, scored or not.
    converged: Vec<Converged>,
}

#[derive(Clone, Debug)]
struct Converged {
    log: PathBuf,
    sha256: String,
}

impl Record {
    /// `None` if the folder has no ledger, or one without a plan.
    pub fn read(folder: &Path) -> Result<Option<Self>, Error> {
        let history = History::in_folder(folder).map_err(Error::ledger_in(folder))?;
        let history = history.unwrap_or_default();
        let Some(plan) = Plan::recorded(&history, folder)? else { return Ok(None) };
        let mut converged = Vec::new();
        for (start, end) in history.finished() {
            if end.verdict.minutes().is_ok() {
                let sha256 = end.log_sha256.clone();
                converged.push(Converged { log: start.log_in(folder), sha256 });
            }
        }
        Ok(Some(Self { plan, converged }))
    }

    /// The log of every run that converged, scored or not.
    pub fn converged_logs(&self) -> impl Iterator<Item = &Path> {
        self.converged.iter().map(|run| run.log.as_path())
    }

    /// Refuses a file that is not a copy of one of those logs.
    pub fn vouch_for(&self, log: &Path) -> Result<(), Error> {
        let hash = hash_of(log)?;
        if self.converged.iter().any(|run| run.sha256 == hash) {
            Ok(())
        } else {
            Err(Error::Altered(log.to_owned()))
        }
    }
}
