//! Hashes that tell data apart: of a whole file, and a quick one of a whole data set.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

/// With `SAMPLED_BLOCKS`, this makes 16 MiB. Logs and prepared folders store the hash, so neither
/// may change.
const BLOCK_BYTES: u64 = 1 << 18;
const SAMPLED_BLOCKS: usize = 64;

/// The 64-bit XXH3 hash of all of a file.
pub fn hash_of_file(path: &Path) -> io::Result<u64> {
    let mut hash = Xxh3::new();
    io::copy(&mut BufReader::with_capacity(BLOCK_BYTES as usize, File::open(path)?), &mut hash)?;
    Ok(hash.digest())
}

/// A hash of the files' sizes, and of blocks that are spread evenly over their contents. It is
/// quick even for terabytes.
pub(crate) fn fingerprint(files: &[PathBuf]) -> io::Result<String> {
    let blocks_per_file = (SAMPLED_BLOCKS / files.len().max(1)).max(1);
    let files_per_block = files.len().div_ceil(SAMPLED_BLOCKS);
    let mut hash = Xxh3::new();
    for (index, path) in files.iter().enumerate() {
        let size = fs::metadata(path)?.len();
        hash.update(&size.to_le_bytes());
        if index.is_multiple_of(files_per_block) {
            hash_blocks(&mut hash, path, size, blocks_per_file as u64)?;
        }
    }
    Ok(format!("{:016x}", hash.digest()))
}

fn hash_blocks(hash: &mut Xxh3, path: &Path, size: u64, blocks: u64) -> io::Result<()> {
    let file = File::open(path)?;
    let stride = size.div_ceil(blocks).max(BLOCK_BYTES);
    let mut buffer = vec![0; BLOCK_BYTES as usize];
    for start in (0..size).step_by(stride as usize) {
        let block = &mut buffer[..BLOCK_BYTES.min(size - start) as usize];
        file.read_exact_at(block, start)?;
        hash.update(block);
    }
    Ok(())
}
