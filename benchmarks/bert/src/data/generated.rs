//! Random examples, for timing the model without any data.

use trainmark_nn::Seed;

use super::example::{Example, Limits, MaskedWord, Token, predictions_for};

/// The example that has this number in the run. Examples take the lengths in turn, or the model's
/// longest if none is given.
pub fn example(number: usize, lengths: &[u32], limits: Limits, seed: Seed) -> Example {
    let length =
        if lengths.is_empty() { limits.positions } else { lengths[number % lengths.len()] };
    random_example(length, limits.vocabulary, seed.at(number as u64))
}

/// An example of random words, with two segments of equal length and evenly spaced predictions.
fn random_example(length: u32, vocabulary: u32, seed: Seed) -> Example {
    let random_word = |draw: u32| seed.at(draw.into()).below(vocabulary as usize) as u32;
    let token = |position: u32| Token {
        word: random_word(position),
        segment: u32::from(position >= length / 2),
    };
    let predictions = predictions_for(length as usize) as u32;
    let spacing = length / predictions;
    let masked_word =
        |slot: u32| MaskedWord { position: spacing * slot, word: random_word(length + slot) };
    Example {
        tokens: (0..length).map(token).collect(),
        masked: (0..predictions).map(masked_word).collect(),
        is_random_pair: seed.below(2) == 1,
    }
}
