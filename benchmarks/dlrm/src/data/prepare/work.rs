//! The state of a preparation on disk.
//!
//! Every file only grows, and a checkpoint records their lengths. Resuming cuts the files back to
//! those lengths, so a crash at any moment loses only recent work.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use trainmark_harness::{Refusal, RefusalKind, hash_of_file};

use super::dictionary::Dictionary;
use super::spool::Spool;
use crate::data::dataset::{EVAL_FILE, TRAIN_FILE};
use crate::data::json::write_json;
use crate::data::record::{CATEGORICAL, CATEGORICAL_COLUMNS, Record};

const CHECKPOINT_FILE: &str = "checkpoint.json";
const CHECKPOINT_VERSION: u32 = 1;
const LOCK_FILE: &str = "lock";

/// What is being prepared. Only the same job may be resumed, or two data sets would be mixed.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub struct Job {
    /// The day files, in order.
    pub days: Vec<Day>,
    /// The seed of the shuffle.
    pub seed: u64,
    /// The number of buckets into which the training records are dealt.
    pub buckets: usize,
}

/// What a day file is recognised by. The checkpoint stores it as `[name, bytes]`.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(from = "(String, u64)", into = "(String, u64)")]
pub struct Day {
    /// The name of the file, without its folder.
    pub name: String,
    /// The size of the file as it is stored.
    pub bytes: u64,
}

impl From<(String, u64)> for Day {
    fn from((name, bytes): (String, u64)) -> Self {
        Self { name, bytes }
    }
}

impl From<Day> for (String, u64) {
    fn from(day: Day) -> Self {
        (day.name, day.bytes)
    }
}

/// How far a job has come.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Position {
    /// The index of the day that is being dealt, or the number of days once all have been.
    pub day: usize,
    /// The records of that day that have been dealt.
    pub records_of_day: u64,
    /// The records of all days that have gone into buckets.
    pub train_records: u64,
    /// The records of all days that have been held out.
    pub eval_records: u64,
    /// The buckets that have been shuffled into the training file.
    pub buckets_shuffled: usize,
}

/// The contents of `checkpoint.json`.
#[derive(Deserialize, Serialize)]
struct Checkpoint {
    version: u32,
    job: Job,
    position: Position,
    /// The length of each spool: training, evaluation, the buckets, and then the dictionaries.
    lengths: Vec<u64>,
    /// The hash of each day file that has been begun, by its index. trainmark 0.1.0 kept none.
    #[serde(default)]
    day_hashes: BTreeMap<usize, u64>,
}

impl Checkpoint {
    /// Reads the folder's checkpoint of this job. Without one, the job is at its beginning.
    fn read(folder: &Path, job: Job) -> io::Result<Self> {
        let bytes = match fs::read(folder.join(CHECKPOINT_FILE)) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::beginning(job)),
            Err(error) => return Err(error),
        };
        let checkpoint: Self = serde_json::from_slice(&bytes)?;
        if checkpoint.version != CHECKPOINT_VERSION || checkpoint.job != job {
            let cause = "it holds the work of other day files or another seed";
            return Err(io::Error::new(ErrorKind::AlreadyExists, cause));
        }
        Ok(checkpoint)
    }

    fn beginning(job: Job) -> Self {
        Self {
            version: CHECKPOINT_VERSION,
            job,
            position: Position::default(),
            lengths: Vec::new(),
            day_hashes: BTreeMap::new(),
        }
    }
}

/// A preparation in progress, with its files.
pub struct Work {
    folder: PathBuf,
    pub job: Job,
    pub position: Position,
    /// The shuffled training records.
    pub train: Spool,
    /// The held-out records, in their original order.
    pub eval: Spool,
    /// The training records, dealt at random. Each bucket is small enough to shuffle in memory.
    pub buckets: Vec<Spool>,
    /// A dictionary for each categorical column.
    dictionaries: Vec<Dictionary>,
    /// The hash of each day file that has been begun, by its index.
    day_hashes: BTreeMap<usize, u64>,
    /// Keeps other preparations out of the folder for as long as it is open.
    _lock: File,
}

impl Work {
    /// Takes up a job in a folder at its last checkpoint, or begins it there.
    pub fn resume(folder: &Path, job: Job) -> Result<Self, Refusal> {
        Self::open(folder, job).map_err(|error| {
            let kind = match error.kind() {
                ErrorKind::ResourceBusy | ErrorKind::AlreadyExists => RefusalKind::Occupied,
                ErrorKind::InvalidData | ErrorKind::UnexpectedEof => RefusalKind::Data,
                _ => RefusalKind::Write,
            };
            let cause = format!("cannot work in {}: {error}", folder.display());
            let remedy = "remove that folder, or choose another --out";
            Refusal::of_kind(kind, cause, remedy).with_source(error)
        })
    }

    fn open(folder: &Path, job: Job) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let lock = File::create(folder.join(LOCK_FILE))?;
        if lock.try_lock().is_err() {
            return Err(io::Error::new(ErrorKind::ResourceBusy, "another preparation is using it"));
        }
        let Checkpoint { job, position, lengths, day_hashes, .. } = Checkpoint::read(folder, job)?;

        // The spools are opened in the order in which the checkpoint lists their lengths.
        let mut lengths = lengths.into_iter();
        let mut next_spool =
            |name: &str| Spool::resume(folder.join(name), lengths.next().unwrap_or(0));
        let train = next_spool(TRAIN_FILE)?;
        let eval = next_spool(EVAL_FILE)?;
        let mut buckets = Vec::new();
        for index in 0..job.buckets {
            buckets.push(next_spool(&format!("bucket_{index}"))?);
        }
        let mut dictionaries = Vec::new();
        for column in 0..CATEGORICAL_COLUMNS {
            let spool = next_spool(&format!("column_{column}"))?;
            dictionaries.push(Dictionary::resume(spool)?);
        }

        let folder = folder.to_owned();
        Ok(Self {
            folder,
            job,
            position,
            train,
            eval,
            buckets,
            dictionaries,
            day_hashes,
            _lock: lock,
        })
    }

    /// Notes the contents of the current day's file, unless that was done before an interruption.
    pub fn begin_day(&mut self, path: &Path) -> Result<(), Refusal> {
        if let Entry::Vacant(entry) = self.day_hashes.entry(self.position.day) {
            entry.insert(hash_of_file(path).map_err(Refusal::unreadable(path))?);
        }
        Ok(())
    }

    /// Refuses to go on if a day file has changed since its records were dealt.
    pub fn require_unchanged(&self, days: &[PathBuf]) -> Result<(), Refusal> {
        for (index, path) in days.iter().enumerate() {
            if let Some(&then) = self.day_hashes.get(&index)
                && hash_of_file(path).map_err(Refusal::unreadable(path))? != then
            {
                return Err(Refusal::occupied(
                    format!(
                        "{} has changed since {} was begun",
                        path.display(),
                        self.folder.display()
                    ),
                    "remove that folder, or choose another --out",
                ));
            }
        }
        Ok(())
    }

    /// Puts all spools on the disk, and then records their lengths and the position.
    pub fn checkpoint(&mut self) -> io::Result<()> {
        let mut spools = vec![&mut self.train, &mut self.eval];
        spools.extend(&mut self.buckets);
        spools.extend(self.dictionaries.iter_mut().map(|dictionary| &mut dictionary.spool));

        let mut lengths = Vec::new();
        for spool in spools {
            spool.sync()?;
            lengths.push(spool.length());
        }
        let checkpoint = Checkpoint {
            version: CHECKPOINT_VERSION,
            job: self.job.clone(),
            position: self.position,
            lengths,
            day_hashes: self.day_hashes.clone(),
        };
        write_json(&self.folder.join(CHECKPOINT_FILE), &checkpoint)
    }

    /// Replaces each reduced hash by its row in the column's table. Columns are done in parallel.
    pub fn renumber(&mut self, records: &mut [Record]) -> io::Result<()> {
        let rows_of_column = |(column, dictionary): (usize, &mut Dictionary)| {
            let field = CATEGORICAL.start + column;
            records.iter().map(|record| dictionary.row_of(record[field])).collect()
        };
        let rows_by_column: Vec<Vec<i32>> = self
            .dictionaries
            .par_iter_mut()
            .enumerate()
            .map(rows_of_column)
            .collect::<io::Result<_>>()?;

        for (index, record) in records.iter_mut().enumerate() {
            for (field, rows) in record[CATEGORICAL].iter_mut().zip(&rows_by_column) {
                *field = rows[index];
            }
        }
        Ok(())
    }

    /// The size that each column's table needs for the records so far.
    pub fn table_rows(&self) -> Vec<u32> {
        self.dictionaries.iter().map(|dictionary| dictionary.rows() as u32).collect()
    }
}
