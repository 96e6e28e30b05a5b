//! Finds the two sets and the word pieces of a data folder.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use trainmark_harness::{DataProgress, Refusal, file_name, locate};

use super::listing::{Content, Utterance, list};
use super::loader::Recorded;
use super::pieces::Pieces;
use crate::audio::{FRAMES_PER_SECOND, SAMPLE_RATE};
use crate::config::RnntConfig;

const OFFICIAL_COUNTS: [usize; 2] = [281_241, 2703];
const COVERAGE_SAMPLE: usize = 200;
const PREPARE: &str = "or run `trainmark data prepare rnnt`";

pub struct Corpus {
    /// Both from the shortest to the longest.
    pub(super) train: Vec<Utterance>,
    pub(super) eval: Vec<Utterance>,
    pub(super) pieces: Pieces,
    /// Before the long ones were dropped.
    listed_for_training: usize,
}

/// What lies in the folder, or in its `LibriSpeech`.
fn entries(folder: &Path) -> Result<Vec<PathBuf>, Refusal> {
    let listed = folder
        .read_dir()
        .map_err(Refusal::reading(folder))?
        .chain(folder.join("LibriSpeech").read_dir().into_iter().flatten());
    let mut paths: Vec<_> = listed
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| !file_name(path).starts_with('.'))
        .collect();
    paths.sort();
    Ok(paths)
}

/// The named manifests and folders, or else the manifests with one of these words in their name, or else such folders.
fn find_set(
    folder: &Path,
    key: &str,
    named: &[String],
    words: &[&str],
) -> Result<Vec<Utterance>, Refusal> {
    let mut sources = Vec::from_iter(named.iter().map(|name| locate(name, folder)));
    if sources.is_empty() {
        let candidates = entries(folder)?
            .into_iter()
            .filter(|path| words.iter().any(|word| file_name(path).contains(word)));
        let (manifests, others): (Vec<_>, Vec<_>) =
            candidates.partition(|path| file_name(path).ends_with(".json"));
        sources = if manifests.is_empty() {
            others
                .into_iter()
                .filter(|path| path.is_dir() && !file_name(path).ends_with("-wav"))
                .collect()
        } else {
            manifests
        };
    }
    if sources.is_empty() {
        let cause = format!(
            "{} holds no manifest or folder with `{}` in its name",
            folder.display(),
            words.join("` or `")
        );
        return Err(Refusal::new(
            cause,
            format!("name some with --set {key}=[\"PATH\"], {PREPARE}"),
        ));
    }
    let mut utterances =
        sources.iter().map(|source| list(source, folder)).collect::<Result<Vec<_>, _>>()?.concat();
    utterances.sort_by(|a, b| a.seconds().total_cmp(&b.seconds()));
    Ok(utterances)
}

fn find_sets(folder: &Path, [train, eval]: [&[String]; 2]) -> Result<[Vec<Utterance>; 2], Refusal> {
    Ok([
        find_set(folder, "train_files", train, &["train"])?,
        find_set(folder, "eval_files", eval, &["dev-clean", "eval"])?,
    ])
}

fn find_pieces(folder: &Path, named: &str) -> Result<Pieces, Refusal> {
    match &Vec::from_iter(
        entries(folder)?.into_iter().filter(|path| file_name(path).ends_with(".model")),
    )[..]
    {
        _ if !named.is_empty() => Pieces::read(&locate(named, folder)),
        [only] => Pieces::read(only),
        found => Err(Refusal::new(
            format!("{} holds {} SentencePiece *.model files", folder.display(), found.len()),
            format!("name one with --set word_pieces=FILE, {PREPARE}"),
        )),
    }
}

/// Text in another case or script would train to a low error rate, by writing nothing but unknown pieces.
fn check_coverage(pieces: &Pieces, sets: [&[Utterance]; 2]) -> Result<(), Refusal> {
    for set in sets {
        let sample = Vec::from_iter(set.iter().step_by(set.len().div_ceil(COVERAGE_SAMPLE)));
        let is_poorly_covered = |utterance: &&&Utterance| {
            let ids = pieces.encode(&utterance.text).unwrap_or_default();
            4 * ids.iter().filter(|&&id| pieces.is_unknown(id)).count() > ids.len()
        };
        let poor = Vec::from_iter(sample.iter().filter(is_poorly_covered));
        if 2 * poor.len() > sample.len() {
            let cause = format!(
                "the word pieces cannot spell most transcripts, such as that of {}",
                poor[0].path.display()
            );
            return Err(Refusal::new(
                cause,
                "use word pieces that were learnt from text in the same case and script",
            ));
        }
    }
    Ok(())
}

impl Corpus {
    pub fn open(config: &RnntConfig, folder: &Path) -> Result<Self, Refusal> {
        let (pieces, [mut train, eval]) = (
            find_pieces(folder, &config.word_pieces)?,
            find_sets(folder, [&config.train_files, &config.eval_files])?,
        );
        check_coverage(&pieces, [&train, &eval])?;
        let listed_for_training = train.len();
        train.retain(|utterance| utterance.seconds() <= config.max_train_seconds);
        if pieces.count() >= config.classes as usize {
            let cause = format!(
                "there are {} word pieces and blank, but {} `classes`",
                pieces.count(),
                config.classes
            );
            return Err(Refusal::new(cause, format!("give --set classes={}", pieces.count() + 1)));
        }
        if train.len() < config.batch_size as usize {
            let cause = format!(
                "{} training utterances last at most {} s, too few for a batch of {}",
                train.len(),
                config.max_train_seconds,
                config.batch_size
            );
            return Err(Refusal::new(cause, "lower `batch_size`"));
        }
        if eval.iter().all(|utterance| utterance.text.trim().is_empty()) {
            return Err(Refusal::new("the evaluation set has no words", "give it transcripts"));
        }
        for Utterance { path, content, .. } in train.iter().chain(&eval) {
            if let Content::Features(stored) = content
                && u32::from(stored.bins) != config.feature_bins
            {
                return Err(Refusal::new(
                    format!("{} holds features of {} bins", path.display(), stored.bins),
                    format!("give --set feature_bins={}", stored.bins),
                ));
            }
        }
        Ok(Self { train, eval, pieces, listed_for_training })
    }

    /// Of training and of evaluation utterances.
    pub fn counts(&self) -> [u64; 2] {
        [self.train.len() as u64, self.eval.len() as u64]
    }

    /// The stacked frames and about the labels of the longest utterance in training and in evaluation.
    pub fn largest(&self, config: &RnntConfig) -> [[f64; 2]; 2] {
        let frames_per_second = FRAMES_PER_SECOND * (1.0 + config.speed_perturbation)
            / f64::from(config.stacked_frames);
        [&self.train, &self.eval].map(|set| {
            set.last().map_or([0.0; 2], |longest| {
                [longest.seconds() * frames_per_second, longest.text.len() as f64 / 2.0]
            })
        })
    }

    pub fn files(&self) -> Vec<PathBuf> {
        BTreeSet::from_iter(self.train.iter().chain(&self.eval).map(|utterance| &utterance.path))
            .into_iter()
            .cloned()
            .collect()
    }

    pub fn irregularities(&self, config: &RnntConfig) -> Vec<String> {
        let (counts, trained_on) = (
            [self.listed_for_training, self.eval.len()],
            HashSet::<_>::from_iter(self.train.iter().map(|utterance| &utterance.path)),
        );
        let is_official = |utterance: &&Utterance| matches!(utterance.content, Content::Sound(format) if (format.rate, format.channels) == (SAMPLE_RATE, 1));
        let found = [
            (counts != OFFICIAL_COUNTS).then(|| format!("there are {counts:?} training and evaluation utterances, not {OFFICIAL_COUNTS:?}")),
            (self.pieces.count() + 1 != config.classes as usize).then(|| format!("there are {} word pieces, not {}", self.pieces.count(), config.classes - 1)),
            (!self.pieces.is_unigram()).then(|| "the word pieces are not a unigram model".to_owned()),
            self.train.iter().chain(&self.eval).find(|utterance| !is_official(utterance)).map(|odd| format!("{} is not mono sound at 16 kHz", odd.path.display())),
            self.eval.iter().find(|utterance| trained_on.contains(&utterance.path)).map(|both| format!("{} serves for both training and evaluation", both.path.display())),
        ];
        found.into_iter().flatten().collect()
    }
}

pub fn verify(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
    let (pieces, [train, eval], done) =
        (find_pieces(folder, "")?, find_sets(folder, [&[], &[]])?, AtomicU64::new(0));
    check_coverage(&pieces, [&train, &eval])?;
    train.par_iter().chain(&eval).try_for_each(|utterance| {
        Recorded::read(utterance)?;
        progress(
            "decoding",
            1 + done.fetch_add(1, Ordering::Relaxed),
            (train.len() + eval.len()) as u64,
        );
        Ok(())
    })?;
    let hours = train.iter().map(Utterance::seconds).sum::<f64>() / 3600.0;
    Ok(format!(
        "{} training utterances ({hours:.2} hours), {} for evaluation, and {} word pieces",
        train.len(),
        eval.len(),
        pieces.count()
    ))
}
