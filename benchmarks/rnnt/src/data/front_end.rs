//! The front end: turns utterances on disk into micro-batches of features and labels.

use rayon::prelude::*;
use trainmark_harness::Failure;
use trainmark_nn::Seed;

use super::corpus::Timed;
use super::listed::Listed;
use super::utterance::Decoded;
use super::{Corpus, MicroBatch};
use crate::audio::{Features, LogMel, SAMPLE_RATE, SpecAugment, dither, resample, without_silence};
use crate::config::RnntConfig;

/// The random changes that are made to an utterance.
#[derive(Clone, Copy)]
struct Augmentation {
    /// The largest change in length, as a share of the length.
    speed_perturbation: f64,
    masks: SpecAugment,
}

impl Augmentation {
    /// No changes, for evaluation.
    const OFF: Self = Self { speed_perturbation: 0.0, masks: SpecAugment::OFF };

    /// The factor by which the sound with this seed is lengthened.
    fn stretch(self, seed: Seed) -> f64 {
        1.0 + seed.draws().between(-self.speed_perturbation, self.speed_perturbation)
    }
}

/// A training utterance that is still to be loaded.
#[derive(Clone, Copy)]
pub struct Drawn {
    /// Its place in the training set.
    index: usize,
    /// How many times longer than itself the longest utterance of its group is.
    padding_factor: f64,
}

/// An utterance's normalised features, not yet masked or stacked, and its labels.
struct Example {
    features: Features,
    labels: Vec<u32>,
}

/// Makes micro-batches from a corpus. One is shared by all of the loader's threads.
pub struct FrontEnd {
    /// The utterances and word pieces.
    pub corpus: Corpus,
    log_mel: LogMel,
    training_augmentation: Augmentation,
    stacked_frames: usize,
    input_width: usize,
}

impl FrontEnd {
    /// A front end with the configured features and augmentation.
    pub fn new(config: &RnntConfig, corpus: Corpus) -> Self {
        let masks =
            SpecAugment { frequency_masks: config.frequency_masks, time_masks: config.time_masks };
        let speed_perturbation = config.speed_perturbation;
        Self {
            corpus,
            log_mel: LogMel::new(config.feature_bins as usize),
            training_augmentation: Augmentation { speed_perturbation, masks },
            stacked_frames: config.stacked_frames as usize,
            input_width: config.input_width(),
        }
    }

    /// Works out the padding of a group: the utterances of one micro-batch of a single process.
    ///
    /// The reference places time masks anywhere in the padded length, so the padding is part of the
    /// augmentation. It follows from the listed lengths and the seed, and so stays the same when
    /// the group is dealt out to several ranks.
    pub fn draw_group(&self, indices: &[usize], seed: Seed) -> Vec<Drawn> {
        let stretched_seconds = |&index: &usize| {
            let Timed { utterance, seconds } = &self.corpus.sets.train[index];
            match utterance.stored {
                Some(_) => *seconds,
                None => seconds * self.training_augmentation.stretch(seed.at(index as u64)),
            }
        };
        let longest = indices.iter().map(stretched_seconds).fold(0.0, f64::max);
        let draw = |index: &usize| Drawn {
            index: *index,
            padding_factor: longest / stretched_seconds(index),
        };
        indices.iter().map(draw).collect()
    }

    /// Loads and augments training utterances.
    pub fn training_batch(&self, drawn: &[Drawn], seed: Seed) -> Result<MicroBatch, Failure> {
        let indices: Vec<usize> = drawn.iter().map(|drawn| drawn.index).collect();
        let augmentation = self.training_augmentation;
        let examples = self.examples(&self.corpus.sets.train, &indices, augmentation, seed)?;

        let mut batch = MicroBatch::default();
        for (Example { mut features, labels }, drawn) in examples.into_iter().zip(drawn) {
            let padded_frames = (features.frames() as f64 * drawn.padding_factor).round() as usize;
            let mut draws = seed.named("masks").at(drawn.index as u64).draws();
            features.mask(augmentation.masks, padded_frames, &mut draws);
            batch.features.push(features.stacked(self.stacked_frames));
            batch.labels.push(labels);
            batch.padded_lengths.push(padded_frames.div_ceil(self.stacked_frames));
        }
        Ok(batch)
    }

    /// Loads the evaluation utterances with these indices. The seed is for dither.
    pub fn evaluation_batch(&self, indices: &[usize], seed: Seed) -> Result<MicroBatch, Failure> {
        let examples = self.examples(&self.corpus.sets.eval, indices, Augmentation::OFF, seed)?;
        let stack =
            |example: Example| (example.features.stacked(self.stacked_frames), example.labels);
        let (features, labels) = examples.into_iter().map(stack).unzip();
        Ok(MicroBatch::padded_together(features, labels, self.input_width))
    }

    /// Each utterance's draws follow from its index, so they do not depend on the threads.
    fn examples(
        &self,
        set: &[Timed],
        indices: &[usize],
        augmentation: Augmentation,
        seed: Seed,
    ) -> Result<Vec<Example>, Failure> {
        let example = |&index: &usize| {
            self.example(&set[index].utterance, augmentation, seed.at(index as u64))
        };
        indices.par_iter().map(example).collect()
    }

    fn example(
        &self,
        utterance: &Listed,
        augmentation: Augmentation,
        seed: Seed,
    ) -> Result<Example, Failure> {
        let mut features = match utterance.decode()? {
            Decoded::Features(features) => features,
            Decoded::Sound { samples, rate } => {
                self.spectrogram(samples, rate, augmentation.stretch(seed), seed)?
            }
        };
        features.normalise();
        let labels = self.corpus.pieces.encode(&utterance.text)?;
        Ok(Example { features, labels })
    }

    /// Changes a sound's speed and rate in one resampling, trims it, dithers it, and returns its
    /// log-mel spectrogram.
    fn spectrogram(
        &self,
        samples: Vec<f32>,
        rate: u32,
        stretch: f64,
        seed: Seed,
    ) -> Result<Features, Failure> {
        let mut samples = resample(samples, stretch * f64::from(SAMPLE_RATE) / f64::from(rate));
        let kept = without_silence(&samples);
        let trimmed = &mut samples[kept];
        dither(trimmed, seed.named("dither"));
        self.log_mel.spectrogram(trimmed)
    }
}
