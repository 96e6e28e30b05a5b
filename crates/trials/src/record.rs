//! What a folder's ledger says, for those who use its runs. A folder need not have one.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::ledger::{Verdict, history_in};
use crate::{Error, Plan};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    pub plan: Plan,
    /// The log and the hash of every run that converged, scored or not.
    converged: Vec<(PathBuf, String)>,
}

impl Record {
    pub fn read(folder: &Path) -> Result<Option<Self>, Error> {
        Ok(history_in(folder)?.and_then(|history| {
            let converged =
                history.finished().filter(|(_, end)| matches!(end.verdict, Verdict::Minutes(_)));
            let converged = converged
                .map(|(start, end)| (start.log_in(folder), end.log_sha256.clone()))
                .collect();
            Some(Self { plan: history.plan?, converged })
        }))
    }

    pub fn converged_logs(&self) -> impl Iterator<Item = &Path> {
        self.converged.iter().map(|(log, _)| &**log)
    }

    /// Refuses a file that is not a copy of one of those logs.
    pub fn vouch_for(&self, log: &Path) -> Result<(), Error> {
        let hash = sha256(File::open(log)).map_err(Error::file(log))?;
        let is_known = self.converged.iter().any(|(_, known)| *known == hash);
        if is_known { Ok(()) } else { Err(Error::Altered(log.to_owned())) }
    }
}

pub(crate) fn sha256(source: io::Result<impl Read>) -> io::Result<String> {
    let mut hash = Sha256::new();
    io::copy(&mut source?, &mut hash)?;
    Ok(format!("{:x}", hash.finalize()))
}
