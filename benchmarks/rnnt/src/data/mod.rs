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

    /// The number of utterances.
    pub(crate) fn utterances(&self) -> usize {
        self.labels.len()
    }
}
