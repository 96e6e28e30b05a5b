//! Appends to a campaign's ledger.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::json;
use trainmark_ledger::{Entry, FORMAT_VERSION, History};

use crate::{Error, LEDGER_FILE, Plan};

/// An open ledger. It holds the folder's lock, which the system releases however this process ends.
pub(crate) struct Ledger {
    file: File,
    path: PathBuf,
    pub history: History,
}

impl Ledger {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(LEDGER_FILE);
        let opened = File::options().read(true).append(true).create(true).open(&path);
        let mut file = opened.map_err(Error::file(&path))?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Busy(folder.to_owned()),
            TryLockError::Error(error) => Error::file(&path)(error),
        })?;
        let (history, whole) = History::read(&file).map_err(Error::ledger_in(folder))?;
        keep_only(&mut file, &whole).map_err(Error::file(&path))?;
        sync_folder(folder).map_err(Error::file(folder))?;
        Ok(Self { file, path, history })
    }

    pub fn begin(&mut self, plan: &Plan) -> Result<(), Error> {
        let seeds = plan.seeds()?;
        self.append(Entry::Plan { version: FORMAT_VERSION, plan: json!(plan), seeds })
    }

    /// Returns once the entry is on the disk.
    pub fn append(&mut self, entry: Entry) -> Result<(), Error> {
        let line = format!("{}\n", json!(entry));
        self.history.apply(entry).expect("the supervisor keeps the order");
        self.file.write_all(line.as_bytes()).map_err(Error::file(&self.path))?;
        self.file.sync_data().map_err(Error::file(&self.path))
    }
}

/// Cuts off what a crash left of a last entry, so that the next one starts on a line of its own.
fn keep_only(file: &mut File, whole: &[u8]) -> io::Result<()> {
    file.set_len(whole.len() as u64)?;
    if !whole.is_empty() && !whole.ends_with(b"\n") {
        file.write_all(b"\n")?;
    }
    Ok(())
}

/// Makes the names of a folder's new files outlast a reboot.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

pub(crate) fn hash_of(log: &Path) -> Result<String, Error> {
    File::open(log).and_then(trainmark_ledger::sha256).map_err(Error::file(log))
}
