//! The utterances and word pieces of a run, checked against its configuration.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use trainmark_harness::Refusal;

use super::pieces::Pieces;
use super::search::{find_pieces, find_sets};
use super::utterance::Content;
use super::{Sets, Utterance};
use crate::audio::SAMPLE_RATE;
use crate::config::RnntConfig;

/// The utterances in LibriSpeech's three training subsets.
const OFFICIAL_TRAIN_COUNT: usize = 281_241;
/// The utterances in LibriSpeech's dev-clean.
const OFFICIAL_EVAL_COUNT: usize = 2703;

/// The most transcripts of a set that are tried, to see whether the word pieces can spell them.
const COVERAGE_SAMPLE_SIZE: usize = 200;
/// A transcript counts as unspellable if more than this share of its pieces are unknown.
const MAX_UNKNOWN_SHARE: f64 = 0.25;

/// The utterances and word pieces of a run. Only the headers of its files have been read.
pub struct Corpus {
    /// Both sets, each from its shortest utterance to its longest.
    pub sets: Sets,
    /// The word pieces that turn transcripts into labels.
    pub pieces: Pieces,
    /// The size of the training set before the utterances that are too long were dropped.
    listed_train_count: usize,
}

impl Corpus {
    /// Finds the data in a folder, and refuses it if it does not suit the configuration.
    pub fn open(config: &RnntConfig, folder: &Path) -> Result<Self, Refusal> {
        let pieces = find_pieces(folder, &config.word_pieces)?;
        let mut sets = find_sets(folder, &config.train_files, &config.eval_files)?;
        check_coverage(&pieces, &sets)?;
        let listed_train_count = sets.train.len();
        sets.train.retain(|utterance| utterance.seconds() <= config.max_train_seconds);

        let corpus = Self { sets, pieces, listed_train_count };
        corpus.check_classes(config)?;
        corpus.check_fills_a_batch(config)?;
        corpus.check_evaluation_has_words()?;
        corpus.check_feature_bins(config)?;
        Ok(corpus)
    }

    /// The model must have a class for every word piece, and one more for blank.
    fn check_classes(&self, config: &RnntConfig) -> Result<(), Refusal> {
        let pieces = self.pieces.count();
        let classes = config.classes as usize;
        if pieces >= classes {
            return Err(Refusal::bad_setting(
                format!("there are {pieces} word pieces and blank, but {classes} `classes`"),
                format!("give --set classes={}", pieces + 1),
            ));
        }
        Ok(())
    }

    fn check_fills_a_batch(&self, config: &RnntConfig) -> Result<(), Refusal> {
        if self.sets.train.len() < config.batch_size as usize {
            let cause = format!(
                "{} training utterances last at most {} s, too few for a batch of {}",
                self.sets.train.len(),
                config.max_train_seconds,
                config.batch_size
            );
            return Err(Refusal::bad_setting(cause, "lower `batch_size`"));
        }
        Ok(())
    }

    /// The word error rate is divided by the number of words, so there must be some.
    fn check_evaluation_has_words(&self) -> Result<(), Refusal> {
        if self.sets.eval.iter().all(|utterance| utterance.text.trim().is_empty()) {
            let cause = "the evaluation set has no words";
            return Err(Refusal::bad_data(cause, "give it transcripts"));
        }
        Ok(())
    }

    /// Stored features must have as many bins as the model expects.
    fn check_feature_bins(&self, config: &RnntConfig) -> Result<(), Refusal> {
        for utterance in self.sets.all() {
            if let Content::Features(stored) = utterance.content
                && u32::from(stored.bins) != config.feature_bins
            {
                return Err(Refusal::bad_setting(
                    format!("{} holds features of {} bins", utterance.path.display(), stored.bins),
                    format!("give --set feature_bins={}", stored.bins),
                ));
            }
        }
        Ok(())
    }

    /// The number of utterances that are trained on.
    pub fn train_count(&self) -> u64 {
        self.sets.train.len() as u64
    }

    /// The number of utterances that are evaluated.
    pub fn eval_count(&self) -> u64 {
        self.sets.eval.len() as u64
    }

    /// Every file that holds an utterance, once, in sorted order.
    pub fn files(&self) -> Vec<PathBuf> {
        let paths: BTreeSet<&PathBuf> = self.sets.all().map(|utterance| &utterance.path).collect();
        paths.into_iter().cloned().collect()
    }

    /// A sentence for each way in which the data differs from the official data.
    pub fn irregularities(&self, config: &RnntConfig) -> Vec<String> {
        let mut found = Vec::new();
        let counts = [self.listed_train_count, self.sets.eval.len()];
        let official = [OFFICIAL_TRAIN_COUNT, OFFICIAL_EVAL_COUNT];
        if counts != official {
            found.push(format!(
                "there are {counts:?} training and evaluation utterances, not {official:?}"
            ));
        }
        let pieces = self.pieces.count();
        let expected_pieces = config.classes as usize - 1;
        if pieces != expected_pieces {
            found.push(format!("there are {pieces} word pieces, not {expected_pieces}"));
        }
        if !self.pieces.is_unigram() {
            found.push("the word pieces are not a unigram model".to_owned());
        }
        if let Some(utterance) = self.sets.all().find(|utterance| !has_official_format(utterance)) {
            found.push(format!("{} is not mono sound at 16 kHz", utterance.path.display()));
        }
        if let Some(path) = self.file_in_both_sets() {
            found.push(format!("{} serves for both training and evaluation", path.display()));
        }
        found
    }

    /// The first file of the evaluation set that is also trained on.
    fn file_in_both_sets(&self) -> Option<&PathBuf> {
        let trained_on: HashSet<&PathBuf> =
            self.sets.train.iter().map(|utterance| &utterance.path).collect();
        let mut evaluated = self.sets.eval.iter().map(|utterance| &utterance.path);
        evaluated.find(|path| trained_on.contains(path))
    }
}

/// Whether the utterance is mono sound at 16 kHz, as all of LibriSpeech is.
fn has_official_format(utterance: &Utterance) -> bool {
    match utterance.content {
        Content::Sound(format) => format.rate == SAMPLE_RATE && format.channels == 1,
        Content::Features(_) => false,
    }
}

/// Refuses word pieces that cannot spell most transcripts of a set.
///
/// On text in another case or script, the model would reach a low error rate by writing nothing but
/// the unknown piece.
pub fn check_coverage(pieces: &Pieces, sets: &Sets) -> Result<(), Refusal> {
    for set in [&sets.train, &sets.eval] {
        let sample = set.iter().step_by(set.len().div_ceil(COVERAGE_SAMPLE_SIZE));
        let sample_size = sample.len();
        let unspellable: Vec<&Utterance> =
            sample.filter(|utterance| is_unspellable(pieces, &utterance.text)).collect();
        if unspellable.len() > sample_size / 2 {
            let cause = format!(
                "the word pieces cannot spell most transcripts, such as that of {}",
                unspellable[0].path.display()
            );
            let remedy = "use word pieces that were learnt from text in the same case and script";
            return Err(Refusal::bad_data(cause, remedy));
        }
    }
    Ok(())
}

fn is_unspellable(pieces: &Pieces, text: &str) -> bool {
    let ids = pieces.encode(text).unwrap_or_default();
    let unknown = ids.iter().filter(|&&id| pieces.is_unknown(id)).count();
    unknown as f64 > MAX_UNKNOWN_SHARE * ids.len() as f64
}
