//! Finds the shards of a data folder.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use trainmark_harness::{DataProgress, Refusal, file_name, files_in, locate};

use super::example::Limits;
use super::shard::{Reader, Shard};
use crate::config::BertConfig;

pub const OFFICIAL_EVAL_EXAMPLES: usize = 10_000;
pub const OFFICIAL_LENGTH: usize = 512;
/// The official training set is 391 GB as TFRecords of about 2.5 kB.
const MIN_OFFICIAL_TRAIN_EXAMPLES: u64 = 100_000_000;
/// Training shards up to this size in all have every header checked by preflight.
const SURVEY_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub struct Source {
    /// Both empty for generated inputs.
    pub(super) train: Vec<Shard>,
    pub(super) eval: Vec<Shard>,
    pub(super) generated_lengths: Vec<u32>,
    pub(super) limits: Limits,
    pub(super) batch_size: usize,
    pub(super) micro_batch_size: usize,
    pub(super) eval_batch_size: usize,
}

fn is_shard(path: &Path) -> bool {
    let name = file_name(path).to_lowercase();
    match name.rsplit_once('.') {
        // TensorFlow numbers shards after the ending.
        Some((_, ending)) => ["tfrecord", "tfrecords", "tf_record", "hdf5", "h5"]
            .contains(&ending.split('-').next().unwrap_or(ending)),
        None => has_word(&name, "part") || has_word(&name, "eval"),
    }
}

fn has_word(path: &str, start: &str) -> bool {
    path.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|word| word.starts_with(start))
}

fn find(folder: &Path, key: &str, named: &str, is_eval: bool) -> Result<Vec<PathBuf>, Refusal> {
    let root = if named.is_empty() { folder.to_owned() } else { locate(named, folder) };
    let mut files = files_in(&root)?;
    let says_eval =
        |path: &Path| has_word(&path.strip_prefix(&root).unwrap_or(path).to_string_lossy(), "eval");
    files.retain(|path| {
        *path == root
            || is_shard(path) && (says_eval(path) == is_eval || is_eval && !named.is_empty())
    });
    if files.is_empty() {
        let (kind, rule) = if is_eval { ("evaluation", "with") } else { ("training", "without") };
        return Err(Refusal::new(
            format!(
                "{} holds no {kind} examples: TFRecord or HDF5 files {rule} `eval` in their path",
                root.display()
            ),
            format!(
                "name a file or folder with --set {key}=PATH, or make them with `trainmark data prepare bert`"
            ),
        ));
    }
    Ok(files)
}

fn survey(files: &[PathBuf], limits: Limits, exactly: bool) -> Result<Vec<Shard>, Refusal> {
    files
        .par_iter()
        .map(|path| Shard::survey(path, limits, exactly))
        .collect::<Vec<_>>()
        .into_iter()
        .collect()
}

impl Source {
    pub fn new(config: &BertConfig, folder: Option<&Path>) -> Result<Self, Refusal> {
        let limits = Limits { vocabulary: config.vocabulary, positions: config.positions };
        let (mut train, mut eval) = (Vec::new(), Vec::new());
        if let Some(folder) = folder {
            let files = find(folder, "train_files", &config.train_files, false)?;
            let bytes: u64 = files
                .iter()
                .filter_map(|path| path.metadata().ok())
                .map(|metadata| metadata.len())
                .sum();
            train = survey(&files, limits, bytes <= SURVEY_BYTES)?;
            eval = survey(&find(folder, "eval_files", &config.eval_files, true)?, limits, true)?;
        }
        let [batch_size, micro_batch_size, eval_batch_size] =
            [config.batch_size, config.micro_batch_size, config.eval_batch_size]
                .map(|size| size as usize);
        let generated_lengths = config.generated_lengths.clone();
        Ok(Self {
            train,
            eval,
            generated_lengths,
            limits,
            batch_size,
            micro_batch_size,
            eval_batch_size,
        })
    }

    /// Of training and of evaluation examples.
    pub fn counts(&self) -> [u64; 2] {
        [&self.train, &self.eval]
            .map(|shards| shards.iter().map(|shard| shard.examples).sum::<u64>().max(1))
    }

    fn shards(&self) -> impl Iterator<Item = &Shard> {
        self.train.iter().chain(&self.eval)
    }

    pub fn length(&self) -> f64 {
        self.shards()
            .map(|shard| shard.length)
            .max()
            .unwrap_or(usize::MAX)
            .min(self.limits.positions as usize) as f64
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.shards().map(|shard| shard.path.clone()).collect()
    }

    pub fn irregularities(&self) -> Vec<String> {
        let [train, eval] = self.counts();
        let odd_length =
            self.shards().map(|shard| shard.length).find(|&length| length != OFFICIAL_LENGTH);
        let shared =
            self.eval.iter().find(|eval| self.train.iter().any(|train| train.path == eval.path));
        let found = [
            (train < MIN_OFFICIAL_TRAIN_EXAMPLES).then(|| format!("there are {train} training examples, where the official set has over {MIN_OFFICIAL_TRAIN_EXAMPLES}")),
            (eval != OFFICIAL_EVAL_EXAMPLES as u64).then(|| format!("there are {eval} evaluation examples, not {OFFICIAL_EVAL_EXAMPLES}")),
            odd_length.map(|length| format!("examples are {length} tokens long, not {OFFICIAL_LENGTH}")),
            shared.map(|shard| format!("{} serves for both training and evaluation", shard.path.display())),
        ];
        found.into_iter().flatten().filter(|_| !self.train.is_empty()).collect()
    }
}

pub fn verify(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
    let sets = [find(folder, "train_files", "", false)?, find(folder, "eval_files", "", true)?];
    let (done, total) = (AtomicU64::new(0), (sets[0].len() + sets[1].len()) as u64);
    let count = |path: &PathBuf| {
        let limits = Limits { vocabulary: u32::MAX, positions: u32::MAX };
        Shard::survey(path, limits, false)?;
        let (mut reader, mut examples) = (Reader::open(path, limits)?, 0_u64);
        while reader.read()?.is_some() {
            examples += 1;
        }
        progress("reading shards", 1 + done.fetch_add(1, Ordering::Relaxed), total);
        Ok(examples)
    };
    let [train, eval] = sets.map(|files| files.par_iter().map(count).sum::<Result<u64, Refusal>>());
    Ok(format!("{} training and {} evaluation examples in {total} files", train?, eval?))
}

#[test]
fn shards_are_told_by_whole_words() {
    let folder = tempfile::tempdir().unwrap();
    let names =
        ["departments", "eval_10k", "medieval.h5", "part_eval.hdf5", "train.tfrecord-0-of-2"];
    names.iter().for_each(|name| std::fs::write(folder.path().join(name), "").unwrap());
    let found = |is_eval| {
        Vec::from_iter(
            find(folder.path(), "", "", is_eval).unwrap().iter().map(|path| file_name(path)),
        )
    };
    assert_eq!([found(false), found(true)], [[names[2], names[4]], [names[1], names[3]]]);
}
