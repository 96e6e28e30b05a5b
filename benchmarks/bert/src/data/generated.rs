//! Random examples, for timing the model without any data.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use trainmark_nn::Seed;

use super::MicroBatch;
use super::example::{Example, Limits, MaskedWord, Token, predictions_for};
use super::tfrecord;
use crate::config::BertConfig;

/// As many files as a job reads at a time, so that every rank has its own.
const TRAIN_FILES: usize = 128;
const FEWEST_EXAMPLES_IN_FILE: usize = 32;

/// Writes a training and an evaluation set of examples of this length, as padded TFRecords.
pub fn write_generated(
    folder: &Path,
    config: &BertConfig,
    length: u32,
    eval_examples: usize,
) -> io::Result<()> {
    let write = |name: &str, examples: usize| {
        let mut file = BufWriter::new(File::create_new(folder.join(name))?);
        for number in 0..examples as u64 {
            let example = random_example(length, config.vocabulary, Seed::new(number).named(name));
            tfrecord::write(&mut file, example.to_padded(config.positions as usize))?;
        }
        file.flush()
    };
    let for_two_batches = (2 * config.batch_size as usize).div_ceil(TRAIN_FILES);
    for index in 0..TRAIN_FILES {
        let name = format!("part-{index:05}-of-{TRAIN_FILES:05}");
        write(&name, for_two_batches.max(FEWEST_EXAMPLES_IN_FILE))?;
    }
    write("eval_10k", eval_examples)
}

/// So many examples of the longest length that a run can meet.
pub fn generated_batch(config: &BertConfig, examples: usize) -> MicroBatch {
    let length = config.generated_lengths.iter().copied().max().unwrap_or(config.positions);
    let example = random_example(length, config.vocabulary, Seed::new(0));
    std::iter::repeat_n(&example, examples).collect()
}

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
