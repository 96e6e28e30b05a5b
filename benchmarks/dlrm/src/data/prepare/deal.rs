//! The first pass: renumbers the hashes, and deals each record to a bucket or to evaluation.

use std::io;
use std::path::{Path, PathBuf};

use trainmark_harness::{DataProgress, Refusal};
use trainmark_nn::Seed;

use super::criteo::DayFile;
use super::work::Work;
use crate::data::record::{self, Record};

/// The number of records after which the work is saved, which bounds what a crash can lose.
const CHECKPOINT_RECORDS: u64 = 1 << 24;

/// If there is only one day file, it is cut into so many parts, and the last is for evaluation.
const LONE_FILE_PARTS: u64 = 10;

/// Deals the records of all days, starting where the work has come to.
pub fn deal(work: &mut Work, days: &[PathBuf], progress: DataProgress) -> Result<(), Refusal> {
    while work.position.day < days.len() {
        deal_day(work, days, progress)?;
        work.position.day += 1;
        work.position.records_of_day = 0;
        work.checkpoint().map_err(Refusal::unwritable(&work.train.path))?;
    }
    Ok(())
}

/// Deals those records of the current day that have not been dealt yet.
fn deal_day(work: &mut Work, days: &[PathBuf], progress: DataProgress) -> Result<(), Refusal> {
    let day = work.position.day;
    work.begin_day(&days[day])?;
    let mut file = DayFile::open(&days[day])?;
    let first_held_out = first_held_out(days, day)?;
    let task = format!("reading {}", days[day].display());

    // A compressed file cannot seek, so the records that were dealt before are read and dropped.
    let mut records_to_skip = work.position.records_of_day as usize;
    let mut unsaved_records = 0;
    loop {
        let mut chunk = file.read_chunk()?;
        if chunk.is_empty() {
            return Ok(());
        }
        let skipped = records_to_skip.min(chunk.len());
        records_to_skip -= skipped;
        let records = &mut chunk[skipped..];

        deal_records(work, records, first_held_out)
            .map_err(Refusal::unwritable(&work.train.path))?;
        unsaved_records += records.len() as u64;
        if unsaved_records >= CHECKPOINT_RECORDS {
            work.checkpoint().map_err(Refusal::unwritable(&work.train.path))?;
            unsaved_records = 0;
        }
        progress(&task, file.bytes_read(), work.job.days[day].bytes);
    }
}

/// Renumbers the next records of the day, and appends each to the file that it belongs in.
fn deal_records(work: &mut Work, records: &mut [Record], first_held_out: u64) -> io::Result<()> {
    work.renumber(records)?;
    let seed = Seed::new(work.job.seed).named("deal");
    let position = &mut work.position;
    for record in records.iter() {
        let bytes = record::as_bytes(std::slice::from_ref(record));
        if position.records_of_day < first_held_out {
            // The bucket depends only on the record's number, so resuming chooses the same one.
            let bucket = seed.at(position.train_records).below(work.job.buckets);
            work.buckets[bucket].push(bytes)?;
            position.train_records += 1;
        } else {
            work.eval.push(bytes)?;
            position.eval_records += 1;
        }
        position.records_of_day += 1;
    }
    Ok(())
}

/// The index of a day's first record that is for evaluation, or `u64::MAX` if none is.
/// All of the last day is held out, unless it is the only one.
fn first_held_out(days: &[PathBuf], day: usize) -> Result<u64, Refusal> {
    if let [lone_file] = days {
        let records = count_records(lone_file)?;
        return Ok(records - records.div_ceil(LONE_FILE_PARTS));
    }
    let is_last_day = day + 1 == days.len();
    Ok(if is_last_day { 0 } else { u64::MAX })
}

fn count_records(path: &Path) -> Result<u64, Refusal> {
    let mut file = DayFile::open(path)?;
    let mut records = 0;
    loop {
        let chunk = file.read_chunk()?;
        if chunk.is_empty() {
            return Ok(records);
        }
        records += chunk.len() as u64;
    }
}
