//! Loads this rank's batches, ahead of the trainer.

use std::iter::repeat_with;
use std::ops::Range;

use trainmark_harness::{Failure, Prefetch};
use trainmark_nn::{Ranks, Seed};

use super::batch::MicroBatch;
use super::example::{Example, Limits};
use super::generated;
use super::shard::{Reader, Shard};
use super::source::Source;
use super::training::TrainingSet;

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
        let Source { limits, batch_size, micro_batch_size, .. } = source;
        let share = ranks.share(batch_size);
        let pack = move |examples: Vec<Example>| -> Vec<MicroBatch> {
            examples.chunks(micro_batch_size).map(|chunk| chunk.iter().collect()).collect()
        };
        let training = if source.is_generated() {
            let lengths = source.generated_lengths.clone();
            let batches = (0..).map(move |step| {
                let numbers = share.clone().map(|position| step * batch_size + position);
                numbers.map(|number| generated::example(number, &lengths, limits, seed)).collect()
            });
            Prefetch::new(BATCHES_AHEAD, batches.map(pack).map(Ok))?
        } else {
            let mut set = TrainingSet::new(source.train.clone(), limits, batch_size, share, seed);
            Prefetch::new(BATCHES_AHEAD, repeat_with(move || set.next_batch().map(pack)))?
        };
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
        let batch_count = share.len().div_ceil(batch_size);

        let mut examples = examples_in(self.source.eval.clone(), share, self.source.limits);
        let load = move |_| -> Result<MicroBatch, Failure> {
            let batch: Vec<Example> =
                examples.by_ref().take(batch_size).collect::<Result<_, _>>()?;
            Ok(batch.iter().collect())
        };
        let mut batches = Prefetch::new(BATCHES_AHEAD, (0..batch_count).map(load))?;
        Ok((0..batch_count).map(move |_| batches.take()))
    }
}

/// The examples that have these numbers, when the shards are laid end to end.
fn examples_in(
    shards: Vec<Shard>,
    numbers: Range<usize>,
    limits: Limits,
) -> impl Iterator<Item = Result<Example, Failure>> {
    let mut shard_end = 0;
    shards.into_iter().flat_map(move |shard| {
        let shard_start = shard_end;
        shard_end += shard.examples as usize;
        let first = numbers.start.max(shard_start);
        let mut opened = None;
        (first..numbers.end.min(shard_end)).map(move |_| {
            let reader = match &mut opened {
                Some(reader) => reader,
                None => opened.insert(Reader::open_at(&shard.path, limits, first - shard_start)?),
            };
            Ok(reader.read()?.ok_or("the evaluation files changed during the run")?)
        })
    })
}
