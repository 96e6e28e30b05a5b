//! The data: finding utterances and their transcripts, preparing them, and loading batches.

mod corpus;
mod front_end;
mod generated;
mod listing;
mod loader;
mod manifest;
mod mini;
mod pieces;
mod prepare;
mod sampler;
mod search;
#[cfg(test)]
mod tests;
mod utterance;
mod verify;

pub use corpus::Corpus;
pub use generated::FRAMES_PER_GENERATED_LABEL;
pub use loader::{BATCHES_AHEAD, Loader};
pub use mini::MINI;
pub use prepare::prepare;
pub use utterance::Utterance;
pub use verify::verify;

/// The size of the largest manifest or transcript file that is read: 1 GiB.
const MAX_LISTING_BYTES: u64 = 1 << 30;

/// The training set and the evaluation set.
pub struct Sets {
    /// The utterances to train on.
    pub train: Vec<Utterance>,
    /// The utterances to evaluate on.
    pub eval: Vec<Utterance>,
}

impl Sets {
    /// The utterances of both sets, those for training first.
    fn all(&self) -> impl Iterator<Item = &Utterance> {
        self.train.iter().chain(&self.eval)
    }
}

/// The utterances of one forward pass.
pub struct MicroBatch {
    /// For each utterance, `[stacked frame, input width]`.
    pub(crate) features: Vec<Vec<f32>>,
    /// For each utterance, the ids of its transcript's word pieces.
    pub(crate) labels: Vec<Vec<u32>>,
}

impl MicroBatch {
    /// The number of utterances.
    pub(crate) fn utterances(&self) -> usize {
        self.labels.len()
    }
}
