//! Data that is part of the program, and the cache folder that it is unpacked to.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use xxhash_rust::xxh3::xxh3_64;

use crate::files::{files_in, folder_of};
use crate::fingerprint::hash_of_file;
use crate::refusal::{Failure, Refusal, RefusalKind};

/// Lists the files of an unpacked folder with their hashes. It is hidden, so no loader sees it.
const CHECKSUMS_FILE: &str = ".checksums";

/// Data that is part of the program.
///
/// It is unpacked to a cache folder once, and a run reads it from there like any other data.
/// Before each run the folder is checked, and unpacked again if it has changed.
pub struct Embedded {
    /// The embedded bytes, usually from `include_bytes!`. Their hash names the cache folder.
    pub files: &'static [&'static [u8]],
    /// Also names the cache folder. Raise it when `unpack` changes what it writes.
    pub revision: u32,
    /// Fills an empty folder with files in the format of the benchmark's real data.
    pub unpack: fn(&Path) -> Result<(), Failure>,
}

impl Embedded {
    /// No data: a mini preset then gets an empty folder.
    pub const NONE: Self = Self { files: &[], revision: 0, unpack: |_| Ok(()) };

    /// The folder that holds this data, once it is known to be whole.
    pub(crate) fn verified_folder(&self, benchmark: &str) -> Result<PathBuf, Refusal> {
        let folder = self.folder(benchmark)?;
        if !is_intact(&folder) {
            self.unpack_to(&folder).map_err(|error| {
                let cause = format!("cannot unpack the mini data to {}: {error}", folder.display());
                let remedy = "set TRAINMARK_CACHE to a writable folder";
                Refusal::of_kind(RefusalKind::Write, cause, remedy).with_source(error)
            })?;
        }
        Ok(folder)
    }

    fn folder(&self, benchmark: &str) -> Result<PathBuf, Refusal> {
        let mut hash: u64 = 0;
        for file in self.files {
            hash = hash.rotate_left(1) ^ xxh3_64(file);
        }
        Ok(cache_folder()?.join(format!("{benchmark}-{}-{hash:016x}", self.revision)))
    }

    /// Replaces the folder. Runs may race to do so, and then only the first does.
    fn unpack_to(&self, folder: &Path) -> Result<(), Failure> {
        let cache = folder_of(folder);
        fs::create_dir_all(cache)?;
        let lock = File::open(cache)?;
        // Some network file systems have no locks. The check after the move covers those.
        let _ = lock.lock();
        if is_intact(folder) {
            return Ok(());
        }
        let staging = tempfile::tempdir_in(cache)?;
        (self.unpack)(staging.path())?;
        fs::write(staging.path().join(CHECKSUMS_FILE), checksums(staging.path())?)?;
        if folder.exists() && !is_intact(folder) {
            fs::remove_dir_all(folder)?;
        }
        let moved = fs::rename(staging.path(), folder);
        if is_intact(folder) { Ok(()) } else { Ok(moved?) }
    }
}

/// Whether the folder holds just the files that were unpacked to it, with the same contents.
fn is_intact(folder: &Path) -> bool {
    match (fs::read_to_string(folder.join(CHECKSUMS_FILE)), checksums(folder)) {
        (Ok(stored), Ok(found)) => stored == found,
        _ => false,
    }
}

fn checksums(folder: &Path) -> Result<String, Failure> {
    let mut lines = String::new();
    for path in files_in(folder)? {
        lines +=
            &format!("{:016x} {}\n", hash_of_file(&path)?, path.strip_prefix(folder)?.display());
    }
    Ok(lines)
}

fn cache_folder() -> Result<PathBuf, Refusal> {
    if let Some(folder) = std::env::var_os("TRAINMARK_CACHE")
        && !folder.is_empty()
    {
        return Ok(folder.into());
    }
    let platform = etcetera::choose_base_strategy().map_err(|error| {
        let cause = "there is no home folder to unpack the mini data in";
        Refusal::unavailable(cause, "set TRAINMARK_CACHE").with_source(error)
    })?;
    Ok(platform.cache_dir().join("trainmark"))
}
