//! Checks the data before the clock starts. It keeps only counts and sentences, so the work of
//! listing the utterances is still to be done on the clock.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trainmark_harness::{Refusal, SetFaults};

use super::listed::{Listed, inspect_all};
use super::pieces::Pieces;
use super::search::{find_pieces, find_sets};
use super::utterance::Content;
use super::{Sets, Utterance};
use crate::audio::SAMPLE_RATE;
use crate::config::RnntConfig;

/// The utterances in LibriSpeech's three training subsets.
const OFFICIAL_TRAIN_COUNT: usize = 281_241;
/// The utterances in LibriSpeech's dev-clean.
pub const OFFICIAL_EVAL_COUNT: usize = 2703;

/// The most transcripts of a set that are tried, to see whether the word pieces can spell them.
const COVERAGE_SAMPLE_SIZE: usize = 200;
/// A transcript counts as unspellable if more than this share of its pieces are unknown.
const MAX_UNKNOWN_SHARE: f64 = 0.25;

/// How far a manifest's length may be from the file's. The reference's own copies at other speeds
/// differ by a tenth.
const LENGTH_TOLERANCE: f64 = 0.2;

/// What one rank of each node finds out about the data.
#[derive(Deserialize, Serialize)]
pub struct Survey {
    /// The utterances that are short enough to be trained on.
    pub train_count: u64,
    pub eval_count: u64,
    pub longest_train: Longest,
    pub longest_eval: Longest,
    /// How the data differs from the official data.
    pub irregularities: Vec<String>,
    /// What is wrong with the files as a set.
    pub faults: Vec<String>,
}

/// The size of the longest utterance of a set.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Longest {
    pub seconds: f64,
    pub transcript_bytes: usize,
}

impl Longest {
    fn of<'a>(utterances: impl Iterator<Item = &'a Utterance>) -> Self {
        match utterances.max_by(|a, b| a.seconds().total_cmp(&b.seconds())) {
            Some(longest) => {
                Self { seconds: longest.seconds(), transcript_bytes: longest.text.len() }
            }
            None => Self::default(),
        }
    }
}

impl Survey {
    /// Refuses data that does not suit the configuration. It also returns every file of utterances.
    pub fn of(config: &RnntConfig, folder: &Path) -> Result<(Self, Vec<PathBuf>), Refusal> {
        let data =
            Inspected::new(folder, &config.word_pieces, &config.train_files, &config.eval_files)?;
        data.check_classes(config)?;
        data.check_evaluation_has_words()?;
        data.check_feature_bins(config)?;
        let trained_on = data.trained_on(config)?;

        let survey = Self {
            train_count: trained_on.len() as u64,
            eval_count: data.sets.eval.len() as u64,
            longest_train: Longest::of(trained_on.into_iter()),
            longest_eval: Longest::of(data.sets.eval.iter()),
            irregularities: data.irregularities(config),
            faults: data.set_faults()?.sentences(),
        };
        let files: BTreeSet<&PathBuf> = data.sets.all().map(|utterance| &utterance.path).collect();
        Ok((survey, files.into_iter().cloned().collect()))
    }
}

/// The data of a folder, with the header of every file read.
pub struct Inspected {
    pub listed: Sets<Listed>,
    /// The same utterances in the same order, as their files describe them.
    pub sets: Sets<Utterance>,
    pub pieces: Pieces,
}

impl Inspected {
    /// Whatever is not named is searched for in the folder.
    pub fn new(
        folder: &Path,
        word_pieces: &str,
        train_files: &[String],
        eval_files: &[String],
    ) -> Result<Self, Refusal> {
        let pieces = find_pieces(folder, word_pieces)?;
        let listed = find_sets(folder, train_files, eval_files)?;
        let sets = Sets { train: inspect_all(&listed.train)?, eval: inspect_all(&listed.eval)? };
        check_coverage(&pieces, &sets)?;
        Ok(Self { listed, sets, pieces })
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

    /// The training utterances that are short enough, which must fill a batch.
    fn trained_on(&self, config: &RnntConfig) -> Result<Vec<&Utterance>, Refusal> {
        let mut kept = Vec::new();
        for (listed, utterance) in self.listed.train.iter().zip(&self.sets.train) {
            if listed.stated_seconds.unwrap_or(utterance.seconds()) <= config.max_train_seconds {
                kept.push(utterance);
            }
        }
        if kept.len() < config.batch_size as usize {
            let cause = format!(
                "{} training utterances last at most {} s, too few for a batch of {}",
                kept.len(),
                config.max_train_seconds,
                config.batch_size
            );
            return Err(Refusal::bad_setting(cause, "lower `batch_size`"));
        }
        Ok(kept)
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

    /// A sentence for each way in which the data differs from the official data.
    fn irregularities(&self, config: &RnntConfig) -> Vec<String> {
        let mut found = Vec::new();
        let counts = [self.sets.train.len(), self.sets.eval.len()];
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
        if !self.pieces.is_from_sentencepiece() {
            let cause = "the word pieces are not the official ones, which `spm_train` learns";
            found.push(cause.to_owned());
        }
        if let Some(utterance) = self.sets.all().find(|utterance| !has_official_format(utterance)) {
            found.push(format!("{} is not mono sound at 16 kHz", utterance.path.display()));
        }
        found
    }

    /// Equal sound files, evaluation sound among the training sound, and lengths that are misstated.
    pub fn set_faults(&self) -> Result<SetFaults, Refusal> {
        let sound_files = |set: &[Listed]| -> Vec<PathBuf> {
            let sounds = set.iter().filter(|utterance| utterance.stored.is_none());
            sounds.map(|utterance| utterance.path.clone()).collect()
        };
        let mut faults = SetFaults::of_equal_files(
            &sound_files(&self.listed.train),
            &sound_files(&self.listed.eval),
        )?;
        // Large collections of speech do have the odd recording twice.
        faults.tolerate_twins();

        for (listed, utterance) in self.listed.all().zip(self.sets.all()) {
            let real = utterance.seconds();
            if let Some(stated) = listed.stated_seconds
                && (real / stated - 1.0).abs() > LENGTH_TOLERANCE
            {
                faults.add_remark(format!(
                    "{}: utterances are sorted and dropped by `original_duration`, \
                     which is {stated} s for a sound of {real} s",
                    listed.origin
                ));
                break;
            }
        }
        Ok(faults)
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
fn check_coverage(pieces: &Pieces, sets: &Sets<Utterance>) -> Result<(), Refusal> {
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
