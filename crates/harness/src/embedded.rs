//! Data that is part of the program, and the cache folder that it is unpacked to.

use std::fs;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use xxhash_rust::xxh3::xxh3_64;

use crate::refusal::{Failure, Refusal, RefusalKind};

/// Data that is part of the program.
///
/// It is unpacked to a cache folder once, and a run reads it from there like any other data.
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

    /// Where this data is unpacked to. The folder may not exist yet.
    pub(crate) fn folder(&self, benchmark: &str) -> Result<PathBuf, Refusal> {
        let mut hash: u64 = 0;
        for file in self.files {
            hash = hash.rotate_left(1) ^ xxh3_64(file);
        }
        Ok(cache_folder()?.join(format!("{benchmark}-{}-{hash:016x}", self.revision)))
    }

    pub(crate) fn unpack_to(&self, folder: &Path) -> Result<(), Refusal> {
        self.unpack_whole(folder).map_err(|error| {
            let cause = format!("cannot unpack the mini data to {}: {error}", folder.display());
            let remedy = "set TRAINMARK_CACHE to a writable folder";
            Refusal::of_kind(RefusalKind::Write, cause, remedy).with_source(error)
        })
    }

    /// The folder appears whole or not at all, so that runs may race to make it.
    fn unpack_whole(&self, folder: &Path) -> Result<(), Failure> {
        let cache = folder.parent().ok_or("it has no parent")?;
        fs::create_dir_all(cache)?;
        let staging = tempfile::tempdir_in(cache)?;
        (self.unpack)(staging.path())?;
        let moved = fs::rename(staging.path(), folder);
        // If it is there now, it does not matter which run won the race.
        if folder.is_dir() { Ok(()) } else { Ok(moved?) }
    }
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
