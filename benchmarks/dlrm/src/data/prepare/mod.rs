//! Turns Criteo day files into the binary files, in bounded memory, resuming where it was stopped.
//!
//! The first pass renumbers the hashes and deals the training records into buckets at random.
//! The second shuffles each bucket in memory, which makes a uniform shuffle of the whole.

mod criteo;
mod work;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use trainmark_harness::{DataProgress, Preparation, Refusal, open_text};
use trainmark_nn::Seed;

use self::criteo::DayFile;
use self::work::{Job, Work};
use super::dataset::{EVAL_FILE, MANIFEST_FILE, Manifest, RecordFile, TRAIN_FILE, write_json};
use super::record::{self, FIELDS, RECORD_BYTES};
use super::verify::scan;

pub const WORK_FOLDER: &str = "preparing";
/// Text for each bucket. Its records take about two thirds of that.
const BUCKET_TEXT_BYTES: u64 = 1 << 30;
/// Criteo's text compresses to under a third.
const COMPRESSION_RATIO: u64 = 4;
const CHECKPOINT_RECORDS: u64 = 1 << 24;

pub fn prepare(request: &Preparation, progress: DataProgress) -> Result<String, Refusal> {
    prepare_in_buckets(request, BUCKET_TEXT_BYTES, progress)
}

fn prepare_in_buckets(
    request: &Preparation,
    bucket_text_bytes: u64,
    progress: DataProgress,
) -> Result<String, Refusal> {
    let (out, work_folder) = (&request.out, request.out.join(WORK_FOLDER));
    let is_finished = out.join(MANIFEST_FILE).exists();
    if is_finished
        || (!work_folder.exists()
            && [TRAIN_FILE, EVAL_FILE].iter().any(|name| out.join(name).exists()))
    {
        let remedy = "check it with `trainmark data verify dlrm`, or choose another --out";
        return Err(Refusal::new(format!("{} holds prepared data already", out.display()), remedy));
    }
    let days = day_files(&request.inputs)?;
    let job = describe(&days, request.seed, bucket_text_bytes)?;
    let mut work = Work::resume(&work_folder, job).map_err(|error| {
        Refusal::new(
            format!("cannot work in {}: {error}", work_folder.display()),
            "remove that folder, or choose another --out",
        )
    })?;
    deal(&mut work, &days, progress)?;
    let (train_records, last_day_records) =
        (work.position.train_records, work.position.eval_records);
    if train_records == 0 || last_day_records == 0 {
        fs::remove_dir_all(&work_folder).map_err(Refusal::writing(out))?;
        let set = if train_records == 0 { "train" } else { "evaluate" };
        return Err(Refusal::new(
            format!("the day files hold no samples to {set} on"),
            "the last file is for evaluation, the others for training",
        ));
    }
    shuffle(&mut work, progress).map_err(Refusal::writing(out))?;

    // The reference evaluates on the first half of the last day.
    let eval_records = if days.len() > 1 { last_day_records.div_ceil(2) } else { last_day_records };
    let table_rows = work.table_rows();
    let contents = |path: &Path, records| {
        scan(&RecordFile { path: path.to_owned(), records }, &table_rows, progress)
    };
    let (train, eval) =
        (contents(&work.train.path, train_records)?.0, contents(&work.eval.path, eval_records)?.0);
    let rows: u64 = table_rows.iter().map(|&rows| u64::from(rows)).sum();
    publish(&work, out, &Manifest::new(table_rows, train, eval)).map_err(Refusal::writing(out))?;
    fs::remove_dir_all(&work_folder).map_err(Refusal::writing(out))?;
    Ok(format!(
        "{train_records} training samples, {eval_records} evaluation samples, {rows} table rows"
    ))
}

/// A folder stands for its `day_<n>` files, in order of `n`.
fn day_files(inputs: &[PathBuf]) -> Result<Vec<PathBuf>, Refusal> {
    let day_number = |path: &Path| {
        path.file_name()?.to_str()?.strip_prefix("day_")?.split('.').next()?.parse::<u32>().ok()
    };
    let mut days = Vec::new();
    for input in inputs {
        if input.is_dir() {
            let entries = fs::read_dir(input).map_err(Refusal::reading(input))?.flatten();
            days.extend(
                entries.map(|entry| entry.path()).filter(|path| day_number(path).is_some()),
            );
        } else {
            days.push(input.clone());
        }
    }
    // A shell puts day_10 before day_2, and would have day_9 evaluated on.
    if days.iter().all(|day| day_number(day).is_some()) {
        days.sort_by_key(|day| (day_number(day), day.clone()));
        if let Some(pair) =
            days.windows(2).find(|pair| day_number(&pair[0]) == day_number(&pair[1]))
        {
            return Err(Refusal::new(
                format!("{} and {} are the same day", pair[0].display(), pair[1].display()),
                "name one of them",
            ));
        }
    }
    if days.is_empty() {
        return Err(Refusal::new(
            "found no day files",
            "name the files, or a folder with day_0 to day_23",
        ));
    }
    Ok(days)
}

fn describe(days: &[PathBuf], seed: u64, bucket_text_bytes: u64) -> Result<Job, Refusal> {
    let (mut listed, mut text_bytes) = (Vec::new(), 0);
    for day in days {
        let measure = || match fs::metadata(day)? {
            file if file.is_file() => Ok((file.len(), open_text(File::open(day)?)?.1.is_some())),
            _ => Err(io::Error::other("it is not a regular file")),
        };
        let (bytes, is_wrapped) = measure().map_err(Refusal::reading(day))?;
        text_bytes += bytes * if is_wrapped { COMPRESSION_RATIO } else { 1 };
        listed.push((day.file_name().unwrap_or_default().to_string_lossy().into_owned(), bytes));
    }
    Ok(Job { days: listed, seed, buckets: 1 + (text_bytes / bucket_text_bytes) as usize })
}

/// From which of its records on a day goes to evaluation. A lone file gives up its last tenth.
fn first_held_out(days: &[PathBuf], day: usize) -> Result<u64, Refusal> {
    let [lone] = days else { return Ok(if day + 1 == days.len() { 0 } else { u64::MAX }) };
    let (mut file, mut records) = (DayFile::open(lone)?, 0_u64);
    loop {
        match file.read_chunk()?.len() {
            0 => return Ok(records - records.div_ceil(10)),
            more => records += more as u64,
        }
    }
}

fn deal(work: &mut Work, days: &[PathBuf], progress: DataProgress) -> Result<(), Refusal> {
    let (seed, place) = (Seed::new(work.job.seed).named("deal"), work.train.path.clone());
    for (day, path) in days.iter().enumerate().skip(work.position.day) {
        let (mut file, held_out, task) = (
            DayFile::open(path)?,
            first_held_out(days, day)?,
            format!("reading {}", path.display()),
        );
        let (mut to_skip, mut unsaved) = (work.position.records_of_day, 0);
        loop {
            let mut chunk = file.read_chunk()?;
            if chunk.is_empty() {
                break;
            }
            let skipped = chunk.drain(..chunk.len().min(to_skip as usize)).count();
            to_skip -= skipped as u64;
            let mut store = || {
                work.renumber(&mut chunk)?;
                for record in chunk.chunks(1).map(record::bytes) {
                    let position = &mut work.position;
                    if position.records_of_day < held_out {
                        work.buckets[seed.at(position.train_records).below(work.job.buckets)]
                            .push(record)?;
                        position.train_records += 1;
                    } else {
                        work.eval.push(record)?;
                        position.eval_records += 1;
                    }
                    position.records_of_day += 1;
                }
                unsaved += chunk.len() as u64;
                if unsaved < CHECKPOINT_RECORDS {
                    return Ok(());
                }
                unsaved = 0;
                work.checkpoint()
            };
            store().map_err(Refusal::writing(&place))?;
            progress(&task, file.bytes_read(), work.job.days[day].1);
        }
        (work.position.day, work.position.records_of_day) = (day + 1, 0);
        work.checkpoint().map_err(Refusal::writing(&place))?;
    }
    Ok(())
}

fn shuffle(work: &mut Work, progress: DataProgress) -> io::Result<()> {
    let seed = Seed::new(work.job.seed).named("shuffle");
    for index in work.position.buckets_shuffled..work.job.buckets {
        let path = work.buckets[index].path.clone();
        let mut records = vec![[0; FIELDS]; (fs::metadata(&path)?.len() / RECORD_BYTES) as usize];
        File::open(&path)?.read_exact(bytemuck::cast_slice_mut(records.as_flattened_mut()))?;
        seed.at(index as u64).shuffle(&mut records);
        work.train.push(record::bytes(&records))?;
        work.buckets[index].abandon();
        work.position.buckets_shuffled += 1;
        work.checkpoint()?;
        fs::remove_file(path)?;
        progress("shuffling", index as u64 + 1, work.job.buckets as u64);
    }
    Ok(())
}

/// The work's own files stay whole until the manifest is written, so this too can be repeated.
fn publish(work: &Work, out: &Path, manifest: &Manifest) -> io::Result<()> {
    let (train, mut eval) = (out.join(TRAIN_FILE), File::create(out.join(EVAL_FILE))?);
    io::copy(
        &mut File::open(&work.eval.path)?.take(manifest.eval.records * RECORD_BYTES),
        &mut eval,
    )?;
    eval.sync_all()?;
    if train.exists() {
        fs::remove_file(&train)?;
    }
    // Some file systems have no hard links.
    fs::hard_link(&work.train.path, &train).or_else(|_| fs::rename(&work.train.path, &train))?;
    write_json(&out.join(MANIFEST_FILE), manifest)
}

#[cfg(test)]
mod tests;
