//! Reads one rank's examples of each training batch.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use trainmark_harness::Failure;
use trainmark_nn::Seed;

use super::example::{Example, Limits};
use super::order::{OPEN_FILES, Order, Pass, Pick};
use super::shard::{Counting, Reader, Shard};

/// The examples in the reference's shuffle buffer.
const BUFFER_EXAMPLES: usize = 1000;

/// The files that share that buffer. Here each file has its own part of it, so that the order of
/// one file does not depend on which others a rank reads.
const FILES_PER_BUFFER: usize = 8;

/// The size of each file's shuffle buffer, in a training set of so many files.
pub fn buffer_examples(files: usize) -> usize {
    BUFFER_EXAMPLES / files.clamp(1, FILES_PER_BUFFER)
}

/// The most files that one of so many ranks has open, apart from the end of an epoch.
pub fn open_files(files: usize, ranks: usize) -> usize {
    let all = files.min(OPEN_FILES);
    all.min(all.div_ceil(ranks) + 1)
}

/// The training set, as one rank reads it.
pub struct TrainingSet {
    shards: Vec<Shard>,
    limits: Limits,
    order: Order,
    /// The positions in a global batch that belong to this rank.
    share: Range<usize>,
    open: HashMap<Pass, ShuffledShard>,
    buffer_seed: Seed,
}

impl TrainingSet {
    pub fn new(
        shards: Vec<Shard>,
        limits: Limits,
        batch_size: usize,
        share: Range<usize>,
        seed: Seed,
    ) -> Self {
        let sizes = shards.iter().map(|shard| shard.examples).collect();
        let order = Order::new(sizes, batch_size, seed.named("files"));
        Self {
            shards,
            limits,
            order,
            share,
            open: HashMap::new(),
            buffer_seed: seed.named("buffer"),
        }
    }

    /// This rank's examples of the next batch.
    pub fn next_batch(&mut self) -> Result<Vec<Example>, Failure> {
        let mut examples = Vec::with_capacity(self.share.len());
        for &pick in &self.order.next_batch()[self.share.clone()] {
            examples.push(self.read(pick)?);
        }
        self.open.retain(|&pass, _| self.order.is_open(pass));
        Ok(examples)
    }

    fn read(&mut self, Pick { pass, index }: Pick) -> Result<Example, Failure> {
        let shard = &self.shards[pass.shard];
        let file = match self.open.entry(pass) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(ShuffledShard {
                shard: shard.clone(),
                limits: self.limits,
                reader: Reader::open(&shard.path, self.limits)?,
                buffer: Vec::new(),
                capacity: buffer_examples(self.shards.len()),
                seed: self.buffer_seed.at(pass.epoch).at(pass.shard as u64),
                drawn: 0,
            }),
        };
        // Where ranks share a file, the examples in between are those of the others.
        while file.drawn < index {
            file.draw()?;
        }
        let example = file.draw()?;
        // With many small files, one batch would otherwise hold them all open.
        if file.drawn == shard.examples {
            self.open.remove(&pass);
        }
        Ok(example)
    }
}

/// One pass over a shard. It keeps a buffer filled, and hands out a random example from it.
struct ShuffledShard {
    shard: Shard,
    limits: Limits,
    reader: Reader,
    buffer: Vec<Example>,
    capacity: usize,
    seed: Seed,
    /// The examples that have been handed out.
    drawn: u64,
}

impl ShuffledShard {
    fn draw(&mut self) -> Result<Example, Failure> {
        let left = self.shard.examples - self.drawn;
        while (self.buffer.len() as u64) < left.min(self.capacity as u64) {
            let example = self.read()?;
            self.buffer.push(example);
        }
        let index = self.seed.at(self.drawn).below(self.buffer.len());
        self.drawn += 1;
        Ok(self.buffer.swap_remove(index))
    }

    /// A file whose size was only estimated may end a little early. Its first examples then make
    /// up the number, since all ranks count on it.
    fn read(&mut self) -> Result<Example, Failure> {
        if let Some(example) = self.reader.read()? {
            return Ok(example);
        }
        if self.shard.counting == Counting::Estimated {
            self.reader = Reader::open(&self.shard.path, self.limits)?;
            if let Some(example) = self.reader.read()? {
                return Ok(example);
            }
        }
        Err(format!("{} has shrunk during the run", self.shard.path.display()).into())
    }
}
