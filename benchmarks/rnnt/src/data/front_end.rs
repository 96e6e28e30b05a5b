//! The front end: turns utterances on disk into micro-batches of features and labels.

use rayon::prelude::*;
use trainmark_harness::Failure;
use trainmark_nn::Seed;

use super::utterance::Decoded;
use super::{Corpus, MicroBatch, Utterance};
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
        }
    }

    /// Loads and augments the training utterances with these indices.
    pub fn training_batch(&self, indices: &[usize], seed: Seed) -> Result<MicroBatch, Failure> {
        self.micro_batch(&self.corpus.sets.train, indices, self.training_augmentation, seed)
    }

    /// Loads the evaluation utterances with these indices. The seed is for dither.
    pub fn evaluation_batch(&self, indices: &[usize], seed: Seed) -> Result<MicroBatch, Failure> {
        self.micro_batch(&self.corpus.sets.eval, indices, Augmentation::OFF, seed)
    }

    /// Each utterance's draws follow from its index, so they do not depend on the threads.
    fn micro_batch(
        &self,
        set: &[Utterance],
        indices: &[usize],
        augmentation: Augmentation,
        seed: Seed,
    ) -> Result<MicroBatch, Failure> {
        let examples = indices
            .par_iter()
            .map(|&index| self.example(&set[index], augmentation, seed.at(index as u64)))
            .collect::<Result<Vec<Example>, Failure>>()?;

        // Masking comes after loading, since it depends on the longest utterance.
        let longest = examples.iter().map(|example| example.features.frames()).max().unwrap_or(0);
        let mut batch = MicroBatch { features: Vec::new(), labels: Vec::new() };
        for (mut example, &index) in examples.into_iter().zip(indices) {
            let mut draws = seed.named("masks").at(index as u64).draws();
            example.features.mask(augmentation.masks, longest, &mut draws);
            batch.features.push(example.features.stacked(self.stacked_frames));
            batch.labels.push(example.labels);
        }
        Ok(batch)
    }

    fn example(
        &self,
        utterance: &Utterance,
        augmentation: Augmentation,
        seed: Seed,
    ) -> Result<Example, Failure> {
        let mut features = match utterance.decode()? {
            Decoded::Features(features) => features,
            Decoded::Sound { samples, rate } => {
                self.spectrogram(samples, rate, augmentation.speed_perturbation, seed)?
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
        speed_perturbation: f64,
        seed: Seed,
    ) -> Result<Features, Failure> {
        let stretch = 1.0 + seed.draws().between(-speed_perturbation, speed_perturbation);
        let mut samples = resample(samples, stretch * f64::from(SAMPLE_RATE) / f64::from(rate))?;
        let kept = without_silence(&samples);
        let trimmed = &mut samples[kept];
        dither(trimmed, seed.named("dither"));
        self.log_mel.spectrogram(trimmed)
    }
}
