//! `data prepare dlrm`: turns Criteo day files into the binary files, in bounded memory, and
//! resumes where it was stopped.
//!
//! The first pass renumbers the hashes and deals the training records into buckets at random.
//! The second shuffles each bucket in memory, which makes a uniform shuffle of the whole.

mod criteo;
mod days;
mod deal;
mod dictionary;
mod forecast;
mod lines;
mod spool;
#[cfg(test)]
mod tests;
mod work;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use trainmark_harness::{DataProgress, Preparation, Refusal};
use trainmark_nn::Seed;

use self::days::{describe_job, find_days};
use self::deal::deal;
pub use self::forecast::forecast;
use self::work::{Position, Work};
use super::dataset::{EVAL_FILE, RecordFile, TRAIN_FILE};
use super::json::write_json;
use super::manifest::{MANIFEST_FILE, Manifest};
use super::record::{self, FIELDS, RECORD_BYTES, Record};
use super::verify::scan;

/// The folder, inside the output folder, that holds the work until it is finished.
pub const WORK_FOLDER: &str = "preparing";

/// The amount of text that goes into one bucket. Its records take about two thirds of that.
const BUCKET_TEXT_BYTES: u64 = 1 << 30;

/// Prepares the day files, and says what it made.
pub fn prepare(request: &Preparation, progress: DataProgress) -> Result<String, Refusal> {
    request.allow_only(&[])?;
    prepare_in_buckets(request, BUCKET_TEXT_BYTES, progress)
}

/// As [`prepare`], with the size of a bucket as an argument, so that tests can have several.
fn prepare_in_buckets(
    request: &Preparation,
    bucket_text_bytes: u64,
    progress: DataProgress,
) -> Result<String, Refusal> {
    let out = &request.out;
    refuse_prepared_folder(out)?;
    let days = find_days(&request.inputs)?;
    let job = describe_job(&days, request.seed, bucket_text_bytes)?;
    let work_folder = out.join(WORK_FOLDER);
    let mut work = Work::resume(&work_folder, job)?;
    work.require_unchanged(&days)?;

    deal(&mut work, &days, progress)?;
    if let Err(refusal) = require_both_sets(&work.position) {
        // Resuming this work could only fail again.
        fs::remove_dir_all(&work_folder).map_err(Refusal::unwritable(out))?;
        return Err(refusal);
    }
    shuffle(&mut work, progress).map_err(Refusal::unwritable(out))?;

    let manifest = make_manifest(&work, progress)?;
    publish(&work, out, &manifest).map_err(Refusal::unwritable(out))?;
    fs::remove_dir_all(&work_folder).map_err(Refusal::unwritable(out))?;
    Ok(summary(&manifest))
}

/// Refuses a folder that holds finished data. Files of records beside unfinished work are the
/// remains of an interrupted [`publish`], and may be replaced.
fn refuse_prepared_folder(out: &Path) -> Result<(), Refusal> {
    let has = |name: &str| out.join(name).exists();
    let has_records = has(TRAIN_FILE) || has(EVAL_FILE);
    if has(MANIFEST_FILE) || (has_records && !has(WORK_FOLDER)) {
        return Err(Refusal::occupied(
            format!("{} holds prepared data already", out.display()),
            "check it with `trainmark data verify dlrm`, or choose another --out",
        ));
    }
    Ok(())
}

/// Refuses day files that have left the training set or the evaluation set empty.
fn require_both_sets(position: &Position) -> Result<(), Refusal> {
    let remedy = "the last file is for evaluation, the others for training";
    if position.train_records == 0 {
        return Err(Refusal::bad_data("the day files hold no samples to train on", remedy));
    }
    if position.eval_records == 0 {
        return Err(Refusal::bad_data("the day files hold no samples to evaluate on", remedy));
    }
    Ok(())
}

/// The second pass: shuffles each remaining bucket, and moves it to the end of the training file.
fn shuffle(work: &mut Work, progress: DataProgress) -> io::Result<()> {
    let seed = Seed::new(work.job.seed).named("shuffle");
    for index in work.position.buckets_shuffled..work.job.buckets {
        let mut records = read_bucket(&work.buckets[index].path)?;
        seed.at(index as u64).shuffle(&mut records);
        work.train.push(record::as_bytes(&records))?;

        // The bucket is deleted only when a checkpoint says that it is no longer needed.
        work.buckets[index].abandon();
        work.position.buckets_shuffled += 1;
        work.checkpoint()?;
        fs::remove_file(&work.buckets[index].path)?;
        progress("shuffling", index as u64 + 1, work.job.buckets as u64);
    }
    Ok(())
}

fn read_bucket(path: &Path) -> io::Result<Vec<Record>> {
    let count = fs::metadata(path)?.len() / RECORD_BYTES;
    let mut records = vec![[0; FIELDS]; count as usize];
    File::open(path)?.read_exact(record::as_bytes_mut(&mut records))?;
    Ok(records)
}

/// Reads back the records that will be published, to check them and to take their checksums.
fn make_manifest(work: &Work, progress: DataProgress) -> Result<Manifest, Refusal> {
    // The reference evaluates on the first half of the last day. What a lone file has given up is
    // used whole.
    let held_out = work.position.eval_records;
    let eval_records = if work.job.days.len() > 1 { held_out.div_ceil(2) } else { held_out };
    let train_records = work.position.train_records;
    let train_file = RecordFile { path: work.train.path.clone(), records: train_records };
    let eval_file = RecordFile { path: work.eval.path.clone(), records: eval_records };

    let table_rows = work.table_rows();
    let train = scan(&train_file, &table_rows, progress, |_| {})?;
    let eval = scan(&eval_file, &table_rows, progress, |_| {})?;
    Ok(Manifest::new(table_rows, train.contents, eval.contents))
}

/// Puts the two files of records in the output folder, and then the manifest.
/// The work's own files stay whole until the manifest is written, so this too can be repeated.
fn publish(work: &Work, out: &Path, manifest: &Manifest) -> io::Result<()> {
    let mut eval = File::create(out.join(EVAL_FILE))?;
    let eval_bytes = manifest.eval.records * RECORD_BYTES;
    io::copy(&mut File::open(&work.eval.path)?.take(eval_bytes), &mut eval)?;
    eval.sync_all()?;

    let train = out.join(TRAIN_FILE);
    if train.exists() {
        fs::remove_file(&train)?;
    }
    // The training file is too large to copy. Where there are no hard links, it is moved.
    if fs::hard_link(&work.train.path, &train).is_err() {
        fs::rename(&work.train.path, &train)?;
    }

    write_json(&out.join(MANIFEST_FILE), manifest)
}

fn summary(manifest: &Manifest) -> String {
    let train = manifest.train.records;
    let eval = manifest.eval.records;
    let rows: u64 = manifest.table_rows.iter().map(|&rows| u64::from(rows)).sum();
    format!("{train} training samples, {eval} evaluation samples, {rows} table rows")
}
