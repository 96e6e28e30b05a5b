//! Loads this rank's batches, ahead of the trainer.

use std::fs::File;
use std::iter::repeat_with;

use trainmark_harness::{Failure, Prefetch, Refusal};
use trainmark_nn::{Ranks, Seed};

use super::batch::{Batch, StagedBatch, Stager};
use super::dataset::RecordFile;
use super::record;
use super::source::Source;

/// The number of batches that are kept ready, so that a slow read does not stall training.
pub const BATCHES_AHEAD: usize = 4;

/// The number of generated batches that are kept ready. They never wait for a disk.
const GENERATED_BATCHES_AHEAD: usize = 1;

/// The opened data of a run.
pub struct Loader {
    source: Source,
    stager: Stager,
    training: Prefetch<StagedBatch>,
    ranks: Ranks,
}

impl Loader {
    /// Starts to load training batches in the background.
    pub(crate) fn new(
        source: Source,
        stager: Stager,
        seed: Seed,
        ranks: &Ranks,
    ) -> Result<Self, Failure> {
        let training = match &source.dataset {
            Some(dataset) => {
                shuffled_batches(&dataset.train, &source, stager.clone(), seed, ranks)?
            }
            None => generated_batches(&source, stager.clone(), seed, ranks)?,
        };
        Ok(Self { source, stager, training, ranks: ranks.clone() })
    }

    /// This rank's part of the next global batch.
    pub(crate) fn next_training_batch(&mut self) -> Result<StagedBatch, Failure> {
        self.training.take()
    }

    /// This rank's part of each batch of the evaluation set, in order.
    pub(crate) fn evaluation_batches(
        &self,
    ) -> Result<impl Iterator<Item = Result<StagedBatch, Failure>> + use<>, Failure> {
        let Source { dataset, table_rows, eval_batch_size, .. } = &self.source;
        let dataset = dataset.as_ref().ok_or("generated inputs have no evaluation set")?;
        let reader = BatchReader::open(&dataset.eval, *eval_batch_size, table_rows, &self.ranks)?;
        let batch_count = reader.batch_count();
        let mut batches = reader.prefetch(0..batch_count, self.stager.clone())?;
        Ok((0..batch_count).map(move |_| batches.take()))
    }
}

/// Endless epochs of a file. Its records are shuffled already, so each epoch only takes the same
/// batches in a new order.
fn shuffled_batches(
    train: &RecordFile,
    source: &Source,
    stager: Stager,
    seed: Seed,
    ranks: &Ranks,
) -> Result<Prefetch<StagedBatch>, Failure> {
    let reader = BatchReader::open(train, source.batch_size, &source.table_rows, ranks)?;
    let batch_count = reader.batch_count();
    let order_of_epoch = move |epoch: u64| {
        let mut order: Vec<u64> = (0..batch_count).collect();
        seed.at(epoch).shuffle(&mut order);
        order
    };
    reader.prefetch((0..).flat_map(order_of_epoch), stager)
}

/// Endless random batches, which differ from rank to rank.
fn generated_batches(
    source: &Source,
    stager: Stager,
    seed: Seed,
    ranks: &Ranks,
) -> Result<Prefetch<StagedBatch>, Failure> {
    let samples = ranks.share(source.batch_size as usize).len();
    let table_rows = source.table_rows.clone();
    let mut rng = seed.at(ranks.index() as u64).rng();
    let batches =
        repeat_with(move || Ok(stager.stage(Batch::random(samples, &table_rows, &mut rng))?));
    Prefetch::new(GENERATED_BATCHES_AHEAD, batches)
}

/// Reads a file in batches of consecutive records. The last batch may be short.
struct BatchReader {
    file: File,
    description: RecordFile,
    batch_size: u64,
    table_rows: Vec<u32>,
    ranks: Ranks,
}

impl BatchReader {
    fn open(
        description: &RecordFile,
        batch_size: u64,
        table_rows: &[u32],
        ranks: &Ranks,
    ) -> Result<Self, Refusal> {
        let path = &description.path;
        Ok(Self {
            file: File::open(path).map_err(Refusal::unreadable(path))?,
            description: description.clone(),
            batch_size,
            table_rows: table_rows.to_vec(),
            ranks: ranks.clone(),
        })
    }

    fn batch_count(&self) -> u64 {
        self.description.records.div_ceil(self.batch_size)
    }

    /// Reads this rank's part of the batch that has this index.
    fn read(&self, index: u64) -> Result<Batch, Failure> {
        let start = index * self.batch_size;
        let size = self.batch_size.min(self.description.records - start);
        let share = self.ranks.share(size as usize);
        let range = start + share.start as u64..start + share.end as u64;
        let records = record::read(&self.file, &self.description.path, range, &self.table_rows)?;
        Ok(Batch::decode(&records, self.table_rows.len()))
    }

    /// Starts to read the batches that have these indices, in the background.
    fn prefetch(
        self,
        order: impl Iterator<Item = u64> + Send + 'static,
        stager: Stager,
    ) -> Result<Prefetch<StagedBatch>, Failure> {
        let has_gpu = stager.backend.gpu().is_some();
        let load = move |index| Ok(stager.stage(self.read(index)?)?);
        if has_gpu {
            Prefetch::in_parallel(BATCHES_AHEAD, order, load)
        } else {
            // One thread keeps up with a CPU, and more would get in the way of its own.
            Prefetch::new(BATCHES_AHEAD, order.map(load))
        }
    }
}
