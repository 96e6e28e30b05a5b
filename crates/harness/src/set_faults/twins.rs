//! Finds files with equal contents, reading as little as it can.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::fingerprint::hash_of_file;
use crate::refusal::Refusal;

const SAMPLE_BYTES: usize = 8 << 10;

/// The indices of each group of two or more equal files, in ascending order.
pub(super) fn equal_groups(files: &[PathBuf]) -> Result<Vec<Vec<usize>>, Refusal> {
    let size = |path: &Path| Ok(fs::metadata(path)?.len());
    let mut groups = vec![(0..files.len()).collect()];
    for key_of in [size, hash_of_sample, hash_of_file] {
        let mut finer = Vec::new();
        for group in groups {
            finer.extend(split_by(files, group, key_of)?);
        }
        groups = finer;
    }
    groups.sort();
    Ok(groups)
}

/// Splits a group of files into those with the same key, and drops the files that are alone.
fn split_by(
    files: &[PathBuf],
    group: Vec<usize>,
    key_of: fn(&Path) -> io::Result<u64>,
) -> Result<Vec<Vec<usize>>, Refusal> {
    let keys: Vec<_> = group.par_iter().map(|&index| key_of(&files[index])).collect();
    let mut by_key: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
    for (index, key) in group.into_iter().zip(keys) {
        let key = key.map_err(Refusal::unreadable(&files[index]))?;
        by_key.entry(key).or_default().push(index);
    }
    Ok(by_key.into_values().filter(|group| group.len() > 1).collect())
}

/// The sample lies a quarter into the file, since headers and ends of files are often alike.
fn hash_of_sample(path: &Path) -> io::Result<u64> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let start = size / 4;
    let mut sample = vec![0; (size - start).min(SAMPLE_BYTES as u64) as usize];
    file.read_exact_at(&mut sample, start)?;
    Ok(xxh3_64(&sample))
}
