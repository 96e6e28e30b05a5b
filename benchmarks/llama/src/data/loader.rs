//! Reads each rank's part of the batches, ahead of the trainer.

use std::ops::Range;

use trainmark_harness::{Failure, Prefetch};
use trainmark_nn::Ranks;

use super::source::Source;
use super::token_set::TokenReader;

/// The training batches that wait in memory.
pub const BATCHES_AHEAD: usize = 4;

/// Sequences of one length, end to end.
pub struct MicroBatch {
    pub(crate) length: usize,
    pub(crate) inputs: Vec<u32>,
    /// The token that follows each input.
    pub(crate) targets: Vec<u32>,
}

impl MicroBatch {
    pub(crate) fn new(length: usize) -> Self {
        Self { length, inputs: Vec::new(), targets: Vec::new() }
    }

    /// Adds a sample, which has one token more than a sequence.
    pub(crate) fn push(&mut self, sample: &[u32]) {
        self.inputs.extend_from_slice(&sample[..self.length]);
        self.targets.extend_from_slice(&sample[1..]);
    }

    pub(crate) fn sequences(&self) -> usize {
        self.inputs.len() / self.length
    }
}

#[derive(Clone, Copy)]
enum Split {
    Train,
    Eval,
}

/// Reads the samples of one split by their numbers.
struct Reader {
    source: Source,
    split: Split,
    tokens: TokenReader,
}

impl Reader {
    fn new(source: &Source, split: Split) -> Self {
        Self { source: source.clone(), split, tokens: TokenReader::new(source.config.vocabulary) }
    }

    fn sample(&mut self, index: u64) -> Result<Vec<u32>, Failure> {
        let Source { config, seed, sets } = &self.source;
        let Some(sets) = sets else {
            let mut draws = seed.named("tokens").at(index).draws();
            let draw = |_| draws.below(config.vocabulary as usize) as u32;
            return Ok((0..=config.sequence_length).map(draw).collect());
        };
        let samples = match self.split {
            Split::Train => &sets.train,
            Split::Eval => &sets.eval,
        };
        let sample = samples.read(index, &mut self.tokens)?;
        Ok(sample.ok_or("the run has gone on for more than `training_steps`")?)
    }

    fn micro_batch(&mut self, samples: Range<u64>) -> Result<MicroBatch, Failure> {
        let mut batch = MicroBatch::new(self.source.config.sequence_length as usize);
        for index in samples {
            batch.push(&self.sample(index)?);
        }
        Ok(batch)
    }
}

/// Cuts consecutive samples into micro-batches.
fn cut(samples: Range<u64>, size: u32) -> impl Iterator<Item = Range<u64>> {
    let end = samples.end;
    samples.step_by(size as usize).map(move |start| start..end.min(start + u64::from(size)))
}

/// This rank's part of so many samples.
fn own_part(ranks: &Ranks, samples: u64) -> Range<u64> {
    let share = ranks.share(samples as usize);
    share.start as u64..share.end as u64
}

/// The opened data of one rank.
pub struct Loader {
    training: Prefetch<Vec<MicroBatch>>,
    evaluation: Reader,
    own_eval_samples: Range<u64>,
}

impl Loader {
    pub(crate) fn new(source: Source, ranks: &Ranks) -> Result<Self, Failure> {
        let batch_size = u64::from(source.config.batch_size);
        let micro_batch_size = source.config.micro_batch_size;
        let own = own_part(ranks, batch_size);
        let mut reader = Reader::new(&source, Split::Train);
        let batches = (0..).map(move |step: u64| {
            let first = step * batch_size;
            let micro_batches = cut(first + own.start..first + own.end, micro_batch_size);
            micro_batches.map(|samples| reader.micro_batch(samples)).collect()
        });
        let scored = source.sets.as_ref().map_or(source.eval_samples(), |sets| sets.scored);
        Ok(Self {
            training: Prefetch::new(BATCHES_AHEAD, batches)?,
            evaluation: Reader::new(&source, Split::Eval),
            own_eval_samples: own_part(ranks, scored),
        })
    }

    pub(crate) fn next_training_batch(&mut self) -> Result<Vec<MicroBatch>, Failure> {
        self.training.take()
    }

    /// This rank's part of the evaluation set, which is the same each time.
    pub(crate) fn evaluation_batches(
        &mut self,
    ) -> impl Iterator<Item = Result<MicroBatch, Failure>> {
        let size = self.evaluation.source.config.micro_batch_size;
        cut(self.own_eval_samples.clone(), size).map(|samples| self.evaluation.micro_batch(samples))
    }
}
