//! Data files: unpacking the embedded ones, dropping them from the page cache, fingerprinting them.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::{Failure, Refusal};

/// Data that is part of the binary.
pub struct Embedded {
    pub files: &'static [&'static [u8]],
    /// Raise it when `unpack` changes what it writes.
    pub revision: u32,
    /// Fills an empty folder with files in the format of the official data.
    pub unpack: fn(&Path) -> Result<(), Failure>,
}

impl Embedded {
    pub(crate) fn folder(&self, benchmark: &str) -> Result<PathBuf, Refusal> {
        let variable =
            |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let cache = (variable("TRAINMARK_CACHE")
            .or(variable("XDG_CACHE_HOME").map(|cache| cache.join("trainmark"))))
        .or(std::env::home_dir().map(|home| home.join(".cache/trainmark")))
        .ok_or_else(|| {
            Refusal::new(
                "there is no home folder to unpack the mini data in",
                "set TRAINMARK_CACHE",
            )
        })?;
        let hash = self.files.iter().fold(0, |hash: u64, file| hash.rotate_left(1) ^ xxh3_64(file));
        Ok(cache.join(format!("{benchmark}-{}-{hash:016x}", self.revision)))
    }

    /// The folder appears whole or not at all, so that runs may race to make it.
    pub(crate) fn unpack_to(&self, folder: &Path) -> Result<(), Refusal> {
        let unpack = || -> Result<(), Failure> {
            let cache = folder.parent().ok_or("it has no parent")?;
            fs::create_dir_all(cache)?;
            let staging = tempfile::tempdir_in(cache)?;
            (self.unpack)(staging.path())?;
            Ok(fs::rename(staging.path(), folder)
                .or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })?)
        };
        unpack().map_err(|error| {
            let cause = format!("cannot unpack the mini data to {}: {error}", folder.display());
            Refusal::new(cause, "set TRAINMARK_CACHE to a writable folder")
        })
    }
}

/// Needs no privileges. The error says why the files may still be in memory.
#[cfg(target_os = "linux")]
pub(crate) fn drop_from_page_cache(files: &[PathBuf]) -> Result<(), String> {
    use rustix::fs::{Advice, fadvise, fstatfs};
    const TMPFS_AND_RAMFS: [u32; 2] = [0x0102_1994, 0x8584_58f6];
    let drop_one = |path: &Path| {
        let file = File::open(path)?;
        if TMPFS_AND_RAMFS.contains(&(fstatfs(&file)?.f_type as u32)) {
            return Err(io::Error::other("it is on a file system in memory"));
        }
        // Dirty pages cannot be dropped. A read-only file system refuses the call, but has none.
        let _ = file.sync_data();
        Ok(fadvise(&file, 0, None, Advice::DontNeed)?)
    };
    files
        .iter()
        .try_for_each(|path| drop_one(path).map_err(|error| format!("{}: {error}", path.display())))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn drop_from_page_cache(_: &[PathBuf]) -> Result<(), String> {
    Err("this system offers no way to do so without privileges".to_owned())
}

/// A hash of the files' sizes and of 16 MiB spread evenly over them, which is quick even for terabytes.
pub(crate) fn fingerprint(files: &[PathBuf]) -> io::Result<String> {
    const BLOCK_BYTES: u64 = 1 << 18;
    let (mut hash, mut block) = (Xxh3::new(), vec![0; BLOCK_BYTES as usize]);
    let blocks = (64 / files.len().max(1) as u64).max(1);
    for (index, path) in files.iter().enumerate() {
        let size = fs::metadata(path)?.len();
        hash.update(&size.to_le_bytes());
        if index % files.len().div_ceil(64) == 0 {
            let file = File::open(path)?;
            for start in (0..size).step_by(size.div_ceil(blocks).max(BLOCK_BYTES) as usize) {
                let block = &mut block[..BLOCK_BYTES.min(size - start) as usize];
                file.read_exact_at(block, start)?;
                hash.update(block);
            }
        }
    }
    Ok(format!("{:016x}", hash.digest()))
}
