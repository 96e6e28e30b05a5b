//! Drops data files from the page cache, so that a run reads them from storage as the rules ask.

use std::io;
use std::path::{Path, PathBuf};

/// A file that may still be in memory.
#[derive(Debug, thiserror::Error)]
#[error("{}: {source}", path.display())]
pub(crate) struct StillCached {
    path: PathBuf,
    source: io::Error,
}

/// This needs no privileges.
pub(crate) fn drop_files(files: &[PathBuf]) -> Result<(), StillCached> {
    for path in files {
        drop_file(path).map_err(|source| StillCached { path: path.clone(), source })?;
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn drop_file(path: &Path) -> io::Result<()> {
    use rustix::fs::{Advice, fadvise, fstatfs};
    const TMPFS_MAGIC: u32 = 0x0102_1994;
    const RAMFS_MAGIC: u32 = 0x8584_58f6;

    let file = std::fs::File::open(path)?;
    if matches!(fstatfs(&file)?.f_type as u32, TMPFS_MAGIC | RAMFS_MAGIC) {
        return Err(io::Error::other("it is on a file system in memory"));
    }
    // Dirty pages cannot be dropped. A read-only file system refuses the call, but has none.
    let _ = file.sync_data();
    Ok(fadvise(&file, 0, None, Advice::DontNeed)?)
}

#[cfg(not(target_os = "linux"))]
fn drop_file(_: &Path) -> io::Result<()> {
    Err(io::Error::other("this system offers no way to do so without privileges"))
}
