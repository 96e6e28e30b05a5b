//! Copies a chosen attempt's log to its place among the `result_<i>.txt`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use tempfile::NamedTempFile;
use trainmark_ledger::{ATTEMPTS_FOLDER, result_name};

use crate::Error;
use crate::ledger::hash_of;

/// The file appears whole or not at all, and never replaces another.
///
/// `hidden_failure` is why the run failed, where its log would pass for one that did not.
pub(crate) fn publish(
    folder: &Path,
    place: usize,
    log: &Path,
    hidden_failure: Option<&str>,
) -> Result<(), Error> {
    let target = folder.join(result_name(place));
    let staged = stage(folder, log, hidden_failure).map_err(Error::file(&target))?;
    if !target.exists() {
        staged.persist_noclobber(&target).map_err(|failed| Error::file(&target)(failed.error))?;
    } else if hash_of(staged.path())? != hash_of(&target)? {
        return Err(Error::Altered(target));
    }
    Ok(())
}

fn stage(folder: &Path, log: &Path, hidden_failure: Option<&str>) -> io::Result<NamedTempFile> {
    let mut staged = NamedTempFile::new_in(folder.join(ATTEMPTS_FOLDER))?;
    let mut log = File::open(log)?;
    if let Some(reason) = hidden_failure {
        copy_without_end(&log, &mut staged, reason)?;
    } else {
        io::copy(&mut log, &mut staged)?;
    }
    staged.as_file().set_permissions(log.metadata()?.permissions())?;
    staged.as_file().sync_all()?;
    Ok(staged)
}

/// The checks of a set need the log's beginning, and without `run_stop` it has no time.
fn copy_without_end(log: &File, copy: &mut impl Write, reason: &str) -> io::Result<()> {
    let mut copy = BufWriter::new(copy);
    for line in BufReader::new(log).split(b'\n') {
        let line = line?;
        if String::from_utf8_lossy(&line).contains("run_stop") {
            break;
        }
        copy.write_all(&line)?;
        writeln!(copy)?;
    }
    writeln!(copy, "This run failed: {reason}. Its whole log is among the attempts.")?;
    copy.flush()
}
