//! Streams examples in the reference's order: shuffled files, eight at a time, through a small shuffle buffer.

use std::collections::VecDeque;
use std::iter::{from_fn, repeat, repeat_with};

use trainmark_harness::{Failure, Prefetch};
use trainmark_nn::{Ranks, Seed};

use super::example::{Example, Limits, MicroBatch, predictions_for};
use super::shard::{Reader, Shard};
use super::source::Source;

const INTERLEAVED_FILES: usize = 8;
const SHUFFLED_EXAMPLES: usize = 1000;
const BATCHES_AHEAD: usize = 4;

type Examples = Box<dyn Iterator<Item = Result<Example, Failure>> + Send>;

pub struct Loader {
    source: Source,
    training: Prefetch<Vec<MicroBatch>>,
    ranks: Ranks,
}

impl Loader {
    /// Every rank follows the whole stream and keeps its part, so that the order is that of one process.
    pub fn new(source: Source, seed: Seed, ranks: &Ranks) -> Result<Self, Failure> {
        let Source { train, generated_lengths, limits, batch_size, micro_batch_size, .. } =
            source.clone();
        let mut examples: Examples = if train.is_empty() {
            let lengths = generated_lengths.into_iter().cycle().chain(repeat(limits.positions));
            Box::new((0..).zip(lengths).map(move |(index, length)| {
                Ok(generate(length, limits.vocabulary, seed.at(index)))
            }))
        } else {
            Box::new((0..).flat_map(move |index| epoch(train.clone(), limits, seed.at(index))))
        };
        let own = ranks.share(batch_size);
        let batch = move || {
            pass_over(&mut examples, own.start)?;
            let sizes = own
                .clone()
                .step_by(micro_batch_size)
                .map(|start| micro_batch_size.min(own.end - start));
            let parts = sizes
                .map(|size| examples.by_ref().take(size).collect())
                .collect::<Result<_, _>>()?;
            pass_over(&mut examples, batch_size - own.end).map(|()| parts)
        };
        Ok(Self {
            source,
            training: Prefetch::new(BATCHES_AHEAD, repeat_with(batch))?,
            ranks: ranks.clone(),
        })
    }

    pub fn next_training_batch(&mut self) -> Result<Vec<MicroBatch>, Failure> {
        self.training.take()
    }

    pub fn evaluation_batches(
        &self,
    ) -> Result<impl Iterator<Item = Result<MicroBatch, Failure>> + use<>, Failure> {
        let (size, own) =
            (self.source.eval_batch_size, self.ranks.share(self.source.counts()[1] as usize));
        let total = own.len();
        let mut examples = interleave(self.source.eval.clone(), self.source.limits, 1);
        let batch = move |start| {
            pass_over(&mut examples, if start == 0 { own.start } else { 0 })?;
            let size = size.min(total - start);
            let batch: MicroBatch = examples.by_ref().take(size).collect::<Result<_, _>>()?;
            if batch.examples() == size {
                Ok(batch)
            } else {
                Err("the evaluation files changed during the run".into())
            }
        };
        let mut batches = Prefetch::new(BATCHES_AHEAD, (0..total).step_by(size).map(batch))?;
        Ok((0..total.div_ceil(size)).map(move |_| batches.take()))
    }
}

/// Unlike `skip`, it does not hide a fault.
fn pass_over(
    examples: &mut impl Iterator<Item = Result<Example, Failure>>,
    count: usize,
) -> Result<(), Failure> {
    examples.take(count).try_for_each(|example| example.map(drop))
}

fn interleave(
    shards: Vec<Shard>,
    limits: Limits,
    width: usize,
) -> impl Iterator<Item = Result<Example, Failure>> {
    let (mut waiting, mut open) = (shards.into_iter(), VecDeque::new());
    let mut next = move || loop {
        let fresh = if open.len() < width { waiting.next() } else { None };
        let mut reader = match &fresh {
            Some(shard) => Reader::open(&shard.path, limits)?,
            None => match open.pop_front() {
                Some(reader) => reader,
                None => return Ok(None),
            },
        };
        match (reader.read()?, fresh) {
            (Some(example), _) => {
                open.push_back(reader);
                return Ok(Some(example));
            }
            (None, Some(shard)) => {
                return Err(format!("{} was emptied during the run", shard.path.display()).into());
            }
            (None, None) => {}
        }
    };
    from_fn(move || next().transpose())
}

pub(super) fn epoch(
    mut shards: Vec<Shard>,
    limits: Limits,
    seed: Seed,
) -> impl Iterator<Item = Result<Example, Failure>> {
    seed.named("files").shuffle(&mut shards);
    let (mut examples, mut buffer) = (interleave(shards, limits, INTERLEAVED_FILES), Vec::new());
    (0..).map_while(move |draw| {
        for example in examples.by_ref().take(SHUFFLED_EXAMPLES - buffer.len()) {
            match example {
                Ok(example) => buffer.push(example),
                fault => return Some(fault),
            }
        }
        (!buffer.is_empty()).then(|| Ok(buffer.swap_remove(seed.at(draw).below(buffer.len()))))
    })
}

/// Random words.
fn generate(length: u32, vocabulary: u32, seed: Seed) -> Example {
    let word = |index: u32| seed.at(index.into()).below(vocabulary as usize) as u32;
    let predictions = predictions_for(length as usize) as u32;
    Example {
        tokens: (0..length)
            .map(|position| (word(position), (position >= length / 2).into()))
            .collect(),
        masked: (0..predictions)
            .map(|slot| (length / predictions * slot, word(length + slot)))
            .collect(),
        is_random_pair: seed.below(2) == 1,
    }
}
