//! Finds the day files, puts them in order, and describes the job of preparing them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use trainmark_harness::{Refusal, file_name, format_of, open_text};

use super::work::{Day, Job};

/// How much larger than a compressed file its text is taken to be.
/// Criteo's text compresses to under a third.
const COMPRESSION_RATIO: u64 = 4;

/// Lists the day files. A folder among the inputs stands for its `day_<n>` files.
/// If all files have such names they are put in order of `n`, and otherwise they stay as given.
pub fn find_days(inputs: &[PathBuf]) -> Result<Vec<PathBuf>, Refusal> {
    let mut days = Vec::new();
    for input in inputs {
        if input.is_dir() {
            let entries = fs::read_dir(input).map_err(Refusal::unreadable(input))?;
            let paths = entries.flatten().map(|entry| entry.path());
            // The reference's own preprocessing leaves a `day_<n>.npz` beside each day.
            let is_day =
                |path: &PathBuf| day_number(path).is_some() && !file_name(path).ends_with(".npz");
            days.extend(paths.filter(is_day));
        } else {
            days.push(input.clone());
        }
    }
    if days.is_empty() {
        let remedy = "name the files, or a folder with day_0 to day_23";
        return Err(Refusal::bad_setting("found no day files", remedy));
    }

    // A shell puts day_10 before day_2, which would make day_9 the last day.
    if days.iter().all(|day| day_number(day).is_some()) {
        days.sort_by_key(|day| (day_number(day), day.clone()));
        refuse_repeated_days(&days)?;
    }
    Ok(days)
}

/// The `n` of a file called `day_<n>`, with or without an ending.
pub fn day_number(path: &Path) -> Option<u32> {
    let name = path.file_name()?.to_str()?;
    let digits = name.strip_prefix("day_")?.split('.').next()?;
    digits.parse().ok()
}

/// Refuses two files of the same day, such as `day_0` and `day_0.gz`. The list must be sorted.
fn refuse_repeated_days(days: &[PathBuf]) -> Result<(), Refusal> {
    for (day, next) in days.iter().zip(days.iter().skip(1)) {
        if day_number(day) == day_number(next) {
            let cause = format!("{} and {} are the same day", day.display(), next.display());
            return Err(Refusal::bad_setting(cause, "name one of them"));
        }
    }
    Ok(())
}

/// Describes the preparation of these files, with a bucket for each `bucket_text_bytes` of text.
pub fn describe_job(paths: &[PathBuf], seed: u64, bucket_text_bytes: u64) -> Result<Job, Refusal> {
    let mut days = Vec::new();
    for path in paths {
        let bytes = size_of_regular_file(path).map_err(Refusal::unreadable(path))?;
        days.push(Day { name: file_name(path), bytes });
    }
    let buckets = 1 + (text_bytes(paths)? / bucket_text_bytes) as usize;
    Ok(Job { days, seed, buckets })
}

/// About how much text the day files hold. A file in a format that is not read is refused.
pub fn text_bytes(paths: &[PathBuf]) -> Result<u64, Refusal> {
    let mut total = 0;
    for path in paths {
        let bytes = size_of_regular_file(path).map_err(Refusal::unreadable(path))?;
        if let Some(ending) = format_of(path).filter(|ending| !matches!(*ending, "gz" | "zst")) {
            return Err(Refusal::bad_data(
                format!("{} is a .{ending} file, which is not read", path.display()),
                "unpack or convert it: a day is text, plain or compressed with gzip or zstd",
            ));
        }
        let is_plain = is_plain_text(path).map_err(Refusal::unreadable(path))?;
        total += if is_plain { bytes } else { bytes * COMPRESSION_RATIO };
    }
    Ok(total)
}

/// The size of a file. A pipe is refused, because a day may have to be read more than once.
fn size_of_regular_file(path: &Path) -> io::Result<u64> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(metadata.len())
}

/// Whether a file is neither compressed nor in UTF-16.
fn is_plain_text(path: &Path) -> io::Result<bool> {
    let (_, wrapping) = open_text(File::open(path)?)?;
    Ok(wrapping.is_none())
}
