//! The state of a preparation on disk. Every file only grows, and a checkpoint records their
//! lengths; resuming cuts them back to those, so a crash at any moment loses only recent work.

use std::collections::hash_map::Entry;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::data::dataset::{EVAL_FILE, TRAIN_FILE, write_json};
use crate::data::record::{CATEGORICAL_COLUMNS, FIRST_CATEGORICAL, Record};

const CHECKPOINT_FILE: &str = "checkpoint.json";
const CHECKPOINT_VERSION: u32 = 1;
const PENDING_BYTES: usize = 256 << 10;

/// What is being prepared. Resuming anything else would mix two data sets.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub struct Job {
    /// Names and sizes.
    pub days: Vec<(String, u64)>,
    pub seed: u64,
    pub buckets: usize,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Position {
    pub day: usize,
    pub records_of_day: u64,
    pub train_records: u64,
    pub eval_records: u64,
    pub buckets_shuffled: usize,
}

#[derive(Deserialize, Serialize)]
struct Checkpoint {
    version: u32,
    job: Job,
    position: Position,
    lengths: Vec<u64>,
}

/// A growing file that is open only while it is written, since there can be thousands.
pub struct Spool {
    pub path: PathBuf,
    pending: Vec<u8>,
    length: u64,
    synced: u64,
}

impl Spool {
    fn resume(path: PathBuf, length: u64) -> io::Result<Self> {
        let file = OpenOptions::new().create(true).append(true).open(&path)?;
        if file.metadata()?.len() < length {
            return Err(io::Error::other(format!(
                "{} is shorter than at the last checkpoint",
                path.display()
            )));
        }
        file.set_len(length)?;
        Ok(Self { path, pending: Vec::new(), length, synced: length })
    }

    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.length += bytes.len() as u64;
        if self.pending.len() + bytes.len() < PENDING_BYTES {
            self.pending.extend_from_slice(bytes);
            return Ok(());
        }
        self.write(bytes).map(drop)
    }

    fn write(&mut self, more: &[u8]) -> io::Result<File> {
        let mut file = OpenOptions::new().append(true).open(&self.path)?;
        file.write_all(&self.pending)?;
        file.write_all(more)?;
        self.pending.clear();
        Ok(file)
    }

    fn sync(&mut self) -> io::Result<u64> {
        if self.length > self.synced {
            self.write(&[])?.sync_data()?;
            self.synced = self.length;
        }
        Ok(self.length)
    }

    /// Gives the file up as of the next checkpoint.
    pub fn abandon(&mut self) {
        (self.length, self.synced) = (0, 0);
    }
}

/// Numbers a column's values in order of first appearance. The spool lists them in that order.
struct Dictionary {
    ids: FxHashMap<i32, i32>,
    spool: Spool,
}

impl Dictionary {
    fn resume(spool: Spool) -> io::Result<Self> {
        let (mut ids, mut stored, mut value) =
            (FxHashMap::default(), BufReader::new(File::open(&spool.path)?), [0; 4]);
        for id in 0..spool.length / 4 {
            stored.read_exact(&mut value)?;
            ids.insert(i32::from_le_bytes(value), id as i32);
        }
        Ok(Self { ids, spool })
    }

    fn id(&mut self, value: i32) -> io::Result<i32> {
        let next = self.ids.len() as i32;
        match self.ids.entry(value) {
            Entry::Occupied(known) => Ok(*known.get()),
            Entry::Vacant(new) => self.spool.push(&value.to_le_bytes()).map(|()| *new.insert(next)),
        }
    }
}

pub struct Work {
    folder: PathBuf,
    pub job: Job,
    pub position: Position,
    pub train: Spool,
    pub eval: Spool,
    /// Training records, dealt at random; each is small enough to shuffle in memory.
    pub buckets: Vec<Spool>,
    dictionaries: Vec<Dictionary>,
    _lock: File,
}

impl Work {
    pub fn resume(folder: &Path, job: Job) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let lock = File::create(folder.join("lock"))?;
        lock.try_lock().map_err(|_| io::Error::other("another preparation is using it"))?;
        let (position, lengths) = match fs::read(folder.join(CHECKPOINT_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Default::default(),
            stored => match serde_json::from_slice(&stored?)? {
                Checkpoint { version: CHECKPOINT_VERSION, job: begun, position, lengths }
                    if begun == job =>
                {
                    (position, lengths)
                }
                _ => {
                    return Err(io::Error::other(
                        "it holds the work of other day files or another seed",
                    ));
                }
            },
        };
        let mut lengths = lengths.into_iter();
        let mut spool = |name: &str| Spool::resume(folder.join(name), lengths.next().unwrap_or(0));
        let (train, eval) = (spool(TRAIN_FILE)?, spool(EVAL_FILE)?);
        let buckets = (0..job.buckets)
            .map(|index| spool(&format!("bucket_{index}")))
            .collect::<Result<_, _>>()?;
        let dictionary = |index| Dictionary::resume(spool(&format!("column_{index}"))?);
        let dictionaries = (0..CATEGORICAL_COLUMNS).map(dictionary).collect::<Result<_, _>>()?;
        Ok(Self {
            folder: folder.to_owned(),
            job,
            position,
            train,
            eval,
            buckets,
            dictionaries,
            _lock: lock,
        })
    }

    pub fn checkpoint(&mut self) -> io::Result<()> {
        let columns = self.dictionaries.iter_mut().map(|dictionary| &mut dictionary.spool);
        let spools =
            [&mut self.train, &mut self.eval].into_iter().chain(&mut self.buckets).chain(columns);
        let lengths = spools.map(Spool::sync).collect::<Result<_, _>>()?;
        let checkpoint = Checkpoint {
            version: CHECKPOINT_VERSION,
            job: self.job.clone(),
            position: self.position,
            lengths,
        };
        write_json(&self.folder.join(CHECKPOINT_FILE), &checkpoint)
    }

    /// Replaces each reduced hash by its row in the column's table.
    pub fn renumber(&mut self, records: &mut [Record]) -> io::Result<()> {
        let number_column = |(column, dictionary): (usize, &mut Dictionary)| {
            records.iter().map(|record| dictionary.id(record[FIRST_CATEGORICAL + column])).collect()
        };
        let columns: Vec<Vec<i32>> = self
            .dictionaries
            .par_iter_mut()
            .enumerate()
            .map(number_column)
            .collect::<io::Result<_>>()?;
        for (index, record) in records.iter_mut().enumerate() {
            record[FIRST_CATEGORICAL..]
                .iter_mut()
                .zip(&columns)
                .for_each(|(field, ids)| *field = ids[index]);
        }
        Ok(())
    }

    pub fn table_rows(&self) -> Vec<u32> {
        self.dictionaries.iter().map(|dictionary| dictionary.ids.len() as u32).collect()
    }
}
