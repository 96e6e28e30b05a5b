//! The order in which examples come. For training it is the reference's: shuffled files are read
//! eight at a time, through a small shuffle buffer.

use std::collections::VecDeque;
use std::iter::repeat;

use trainmark_harness::Failure;
use trainmark_nn::Seed;

use super::example::{Example, Limits, MaskedWord, Token, predictions_for};
use super::shard::{Reader, Shard};
use super::source::Source;

/// The number of training files that are read by turns.
const INTERLEAVED_FILES: usize = 8;

/// The number of examples in the shuffle buffer.
const SHUFFLE_BUFFER_EXAMPLES: usize = 1000;

/// A stream of examples, any of which may turn out to be damaged.
pub type Examples = Box<dyn Iterator<Item = Result<Example, Failure>> + Send>;

/// The endless stream of training examples.
pub fn training(source: &Source, seed: Seed) -> Examples {
    let limits = source.limits;
    if source.is_generated() {
        return generated(source.generated_lengths.clone(), limits, seed);
    }
    let shards = source.train.clone();
    Box::new((0..).flat_map(move |number| epoch(shards.clone(), limits, seed.at(number))))
}

/// The evaluation examples, in the order of their files.
pub fn evaluation(source: &Source) -> Examples {
    Box::new(Interleave::new(source.eval.clone(), source.limits, 1))
}

/// Every example of the shards once, in a random order.
pub fn epoch(
    mut shards: Vec<Shard>,
    limits: Limits,
    seed: Seed,
) -> impl Iterator<Item = Result<Example, Failure>> {
    seed.named("files").shuffle(&mut shards);
    let input = Interleave::new(shards, limits, INTERLEAVED_FILES);
    ShuffleBuffer { input, buffer: Vec::new(), seed, draws: 0 }
}

/// Takes one example from each of several files by turns. When a file ends, the next is opened.
struct Interleave {
    unopened: std::vec::IntoIter<Shard>,
    /// The open files, in the order of their next turns.
    open: VecDeque<Reader>,
    max_open: usize,
    limits: Limits,
}

impl Interleave {
    fn new(shards: Vec<Shard>, limits: Limits, max_open: usize) -> Self {
        Self { unopened: shards.into_iter(), open: VecDeque::new(), max_open, limits }
    }

    /// The next example, or `None` when all files have ended.
    fn read(&mut self) -> Result<Option<Example>, Failure> {
        loop {
            if self.open.len() < self.max_open
                && let Some(shard) = self.unopened.next()
            {
                return Ok(Some(self.start_shard(&shard)?));
            }
            let Some(mut reader) = self.open.pop_front() else {
                return Ok(None);
            };
            if let Some(example) = reader.read()? {
                self.open.push_back(reader);
                return Ok(Some(example));
            }
        }
    }

    /// Opens a shard, and returns its first example. Preflight has seen that there is one.
    fn start_shard(&mut self, shard: &Shard) -> Result<Example, Failure> {
        let mut reader = Reader::open(&shard.path, self.limits)?;
        let Some(example) = reader.read()? else {
            return Err(format!("{} was emptied during the run", shard.path.display()).into());
        };
        self.open.push_back(reader);
        Ok(example)
    }
}

impl Iterator for Interleave {
    type Item = Result<Example, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// Keeps a buffer filled from its input, and hands out a random example from it each time.
struct ShuffleBuffer {
    input: Interleave,
    buffer: Vec<Example>,
    seed: Seed,
    /// The number of draws so far.
    draws: u64,
}

impl ShuffleBuffer {
    /// The next example, or `None` when the input has ended and the buffer is empty.
    fn draw(&mut self) -> Result<Option<Example>, Failure> {
        let seed = self.seed.at(self.draws);
        self.draws += 1;
        while self.buffer.len() < SHUFFLE_BUFFER_EXAMPLES
            && let Some(example) = self.input.read()?
        {
            self.buffer.push(example);
        }
        if self.buffer.is_empty() {
            return Ok(None);
        }
        let index = seed.below(self.buffer.len());
        Ok(Some(self.buffer.swap_remove(index)))
    }
}

impl Iterator for ShuffleBuffer {
    type Item = Result<Example, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        self.draw().transpose()
    }
}

/// Endless random examples. They take the lengths in turn, or the model's longest if none is given.
fn generated(lengths: Vec<u32>, limits: Limits, seed: Seed) -> Examples {
    let lengths = lengths.into_iter().cycle().chain(repeat(limits.positions));
    let examples = lengths.enumerate().map(move |(index, length)| {
        Ok(random_example(length, limits.vocabulary, seed.at(index as u64)))
    });
    Box::new(examples)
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
