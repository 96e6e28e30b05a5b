//! Cuts the stream of examples into this rank's batches, ahead of the trainer.

use std::iter::repeat_with;
use std::ops::Range;

use trainmark_harness::{Failure, Prefetch};
use trainmark_nn::{Ranks, Seed};

use super::batch::MicroBatch;
use super::source::Source;
use super::stream::{self, Examples};

/// The number of batches that are kept ready, so that a slow read does not stall training.
const BATCHES_AHEAD: usize = 4;

/// The opened data of a run.
pub struct Loader {
    source: Source,
    training: Prefetch<Vec<MicroBatch>>,
    ranks: Ranks,
}

impl Loader {
    /// Starts to load training batches in the background.
    pub fn new(source: Source, seed: Seed, ranks: &Ranks) -> Result<Self, Failure> {
        let mut batcher = TrainingBatcher {
            examples: stream::training(&source, seed),
            batch_size: source.batch_size,
            micro_batch_size: source.micro_batch_size,
            share: ranks.share(source.batch_size),
        };
        let training = Prefetch::new(BATCHES_AHEAD, repeat_with(move || batcher.next_batch()))?;
        Ok(Self { source, training, ranks: ranks.clone() })
    }

    /// This rank's part of the next global batch.
    pub fn next_training_batch(&mut self) -> Result<Vec<MicroBatch>, Failure> {
        self.training.take()
    }

    /// This rank's part of the evaluation set, in batches. The last may be short.
    pub fn evaluation_batches(
        &self,
    ) -> Result<impl Iterator<Item = Result<MicroBatch, Failure>> + use<>, Failure> {
        let batch_size = self.source.eval_batch_size;
        let share = self.ranks.share(self.source.eval_examples() as usize);
        let starts = share.clone().step_by(batch_size);
        let batch_count = starts.len();

        let mut examples = stream::evaluation(&self.source);
        let load = move |start: usize| -> Result<MicroBatch, Failure> {
            // Before the first batch come the examples of the lower ranks.
            if start == share.start {
                discard(&mut examples, share.start)?;
            }
            let size = batch_size.min(share.end - start);
            let batch = take_micro_batch(&mut examples, size)?;
            if batch.examples() != size {
                return Err("the evaluation files changed during the run".into());
            }
            Ok(batch)
        };
        let mut batches = Prefetch::new(BATCHES_AHEAD, starts.map(load))?;
        Ok((0..batch_count).map(move |_| batches.take()))
    }
}

/// Makes this rank's micro-batches for each update.
///
/// Every rank reads the whole stream and keeps only its share of each global batch. The global
/// batches are thus the same for any number of ranks.
struct TrainingBatcher {
    examples: Examples,
    batch_size: usize,
    micro_batch_size: usize,
    /// The indices within a global batch that belong to this rank.
    share: Range<usize>,
}

impl TrainingBatcher {
    fn next_batch(&mut self) -> Result<Vec<MicroBatch>, Failure> {
        discard(&mut self.examples, self.share.start)?;
        let mut micro_batches = Vec::new();
        for start in self.share.clone().step_by(self.micro_batch_size) {
            let size = self.micro_batch_size.min(self.share.end - start);
            micro_batches.push(take_micro_batch(&mut self.examples, size)?);
        }
        discard(&mut self.examples, self.batch_size - self.share.end)?;
        Ok(micro_batches)
    }
}

/// Packs the next `size` examples, or fewer if the stream ends.
fn take_micro_batch(examples: &mut Examples, size: usize) -> Result<MicroBatch, Failure> {
    examples.take(size).collect()
}

/// Reads and drops so many examples. Unlike `Iterator::skip`, it reports a damaged one.
fn discard(examples: &mut Examples, count: usize) -> Result<(), Failure> {
    for example in examples.take(count) {
        example?;
    }
    Ok(())
}
