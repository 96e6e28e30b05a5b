//! Random utterances, for timing the model without any data.

use trainmark_nn::Seed;

use super::MicroBatch;
use crate::config::RnntConfig;

/// A generated utterance has one label for this many stacked frames.
pub const FRAMES_PER_GENERATED_LABEL: u32 = 5;

/// The bound of the uniform features. It is about √3, so their variance is about 1, as that of
/// normalised features is.
const FEATURE_BOUND: f64 = 1.7;

/// Random utterances for these positions in a batch. A position decides its utterance's length.
pub fn micro_batch(config: &RnntConfig, positions: &[usize], seed: Seed) -> MicroBatch {
    let lengths = &config.generated_lengths;
    let word_pieces = config.classes as usize - 1;
    let mut draws = seed.draws();
    let mut batch = MicroBatch::default();
    for &position in positions {
        let frames = lengths[position % lengths.len()];
        let features = (0..frames as usize * config.input_width())
            .map(|_| draws.between(-FEATURE_BOUND, FEATURE_BOUND) as f32)
            .collect();
        let labels = (0..frames / FRAMES_PER_GENERATED_LABEL)
            .map(|_| draws.below(word_pieces) as u32)
            .collect();
        batch.features.push(features);
        batch.labels.push(labels);
    }
    MicroBatch::padded_together(batch.features, batch.labels, config.input_width())
}
