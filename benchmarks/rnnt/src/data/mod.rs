//! The data: finding utterances and their transcripts, preparing them, and loading batches.

mod corpus;
mod front_end;
mod generated;
mod generated_files;
mod listed;
mod listing;
mod loader;
mod manifest;
mod mini;
mod pieces;
mod prepare;
mod sampler;
mod search;
mod survey;
#[cfg(test)]
mod tests;
mod utterance;
mod verify;

pub use corpus::Corpus;
pub use generated::FRAMES_PER_GENERATED_LABEL;
pub use generated_files::{GeneratedSet, WORDS_PER_SECOND, write_generated};
pub use loader::{BATCHES_AHEAD, Loader};
pub use mini::MINI;
pub use prepare::{forecast, prepare};
pub use survey::{Longest, OFFICIAL_EVAL_COUNT, Survey};
pub use utterance::Utterance;
pub use verify::verify;

use trainmark_nn::ops::Sequences;
use trainmark_nn::{Backend, Result, Staged};

pub use self::generated::micro_batch as generated_batch;
use crate::model::TIME_REDUCTION;

/// The size of the largest manifest or transcript file that is read: 1 GiB.
const MAX_LISTING_BYTES: u64 = 1 << 30;

/// The training set and the evaluation set.
pub struct Sets<T> {
    /// The utterances to train on.
    pub train: Vec<T>,
    /// The utterances to evaluate on.
    pub eval: Vec<T>,
}

impl<T> Sets<T> {
    /// The utterances of both sets, those for training first.
    fn all(&self) -> impl Iterator<Item = &T> {
        self.train.iter().chain(&self.eval)
    }
}

/// The utterances of one forward pass.
#[derive(Default)]
pub struct MicroBatch {
    /// For each utterance, `[stacked frame, input width]`.
    pub(crate) features: Vec<Vec<f32>>,
    /// For each utterance, the ids of its transcript's word pieces.
    pub(crate) labels: Vec<Vec<u32>>,
    /// For each utterance, the stacked frames that the reference would have padded it to.
    pub(crate) padded_lengths: Vec<usize>,
}

impl MicroBatch {
    /// Utterances that count as padded to the longest of them. A stacked frame has `width` values.
    pub(crate) fn padded_together(
        features: Vec<Vec<f32>>,
        labels: Vec<Vec<u32>>,
        width: usize,
    ) -> Self {
        let longest = features.iter().map(|values| values.len() / width).max().unwrap_or(0);
        Self { padded_lengths: vec![longest; features.len()], features, labels }
    }

    /// Packs the features of all utterances into one matrix, and sends that ahead to the device.
    ///
    /// The reference pads the batch to its longest utterance, so its time reduction joins an odd
    /// last frame with the output on a frame of padding. To match that, an utterance of odd length
    /// gets one frame of zeros, unless it would have had no padding.
    pub(crate) fn staged(self, backend: &Backend, width: usize) -> Result<StagedBatch> {
        let Self { features, labels, padded_lengths } = self;
        let lengths = features.iter().zip(padded_lengths).map(|(values, padded_length)| {
            (values.len() / width).next_multiple_of(TIME_REDUCTION).min(padded_length)
        });
        let sequences = Sequences::new(lengths);

        let mut matrix = vec![0.0; sequences.rows() * width];
        for (utterance, values) in features.iter().enumerate() {
            for (row, frame) in sequences.rows_of(utterance).zip(values.chunks_exact(width)) {
                matrix[row * width..][..width].copy_from_slice(frame);
            }
        }
        let values = backend.stage(vec![matrix], (sequences.rows(), width))?;
        Ok(StagedBatch { features: StagedFeatures { values, sequences }, labels })
    }
}

/// A [`MicroBatch`] on its way to the device.
pub struct StagedBatch {
    pub(crate) features: StagedFeatures,
    /// For each utterance, the ids of its transcript's word pieces.
    pub(crate) labels: Vec<Vec<u32>>,
}

/// The stacked frames of some utterances, in one matrix without padding.
pub struct StagedFeatures {
    /// `[row, input width]`
    pub(crate) values: Staged,
    /// Which row holds which frame of which utterance.
    pub(crate) sequences: Sequences,
}
