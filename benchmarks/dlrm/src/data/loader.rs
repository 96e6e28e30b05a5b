//! Turns records into batches, ahead of the trainer.

use std::fs::File;
use std::path::{Path, PathBuf};

use rand::Rng;
use trainmark_harness::{Failure, Prefetch, Refusal};
use trainmark_nn::{Ranks, Seed};

use super::dataset::{
    Dataset, OFFICIAL_EVAL_RECORDS, OFFICIAL_TABLE_ROWS, OFFICIAL_TRAIN_RECORDS, RecordFile,
};
use super::record::{self, DENSE_COLUMNS, FIRST_CATEGORICAL, Record};
use crate::config::DlrmConfig;

const BATCHES_AHEAD: usize = 4;
/// Generated inputs have no end, so an epoch of them is this many batches.
const GENERATED_BATCHES: u64 = 20;

pub struct Batch {
    /// `[batch, 13]`, after the logarithm.
    pub(crate) dense: Vec<f32>,
    /// `[batch, table]`.
    pub(crate) rows: Vec<u32>,
    pub(crate) labels: Vec<f32>,
}

impl Batch {
    /// A rank without samples still has rows to serve, so it goes through the motions with one that counts for nothing.
    pub(crate) fn or_filler(self, tables: usize) -> Self {
        if self.labels.is_empty() { Self::decode(&[[0; record::FIELDS]], tables) } else { self }
    }

    fn decode(records: &[Record], tables: usize) -> Self {
        let (dense, rows) = (
            Vec::with_capacity(records.len() * DENSE_COLUMNS),
            Vec::with_capacity(records.len() * tables),
        );
        let mut batch =
            Self { dense, rows, labels: records.iter().map(|record| record[0] as f32).collect() };
        for record in records {
            batch.dense.extend(
                record[1..FIRST_CATEGORICAL].iter().map(|&count| (count as f32 + 1.0).ln()),
            );
            batch.rows.extend(record[FIRST_CATEGORICAL..][..tables].iter().map(|&row| row as u32));
        }
        batch
    }

    fn generate(size: usize, table_rows: &[u32], rng: &mut impl Rng) -> Self {
        Self {
            dense: (0..size * DENSE_COLUMNS).map(|_| rng.random()).collect(),
            rows: table_rows
                .iter()
                .cycle()
                .take(size * table_rows.len())
                .map(|&rows| rng.random_range(0..rows))
                .collect(),
            labels: (0..size).map(|_| f32::from(rng.random::<bool>())).collect(),
        }
    }
}

/// Where the batches will come from.
pub struct Source {
    /// `None` for generated inputs.
    dataset: Option<Dataset>,
    pub(crate) table_rows: Vec<u32>,
    batch_size: u64,
    eval_batch_size: u64,
}

impl Source {
    pub(crate) fn new(config: &DlrmConfig, folder: Option<&Path>) -> Result<Self, Refusal> {
        let dataset = folder.map(Dataset::find).transpose()?;
        let of_data = dataset.as_ref().map_or(&OFFICIAL_TABLE_ROWS[..], Dataset::table_rows);
        let table_rows =
            if config.table_rows.is_empty() { of_data.to_vec() } else { config.table_rows.clone() };
        let is_known = dataset.as_ref().is_some_and(|dataset| dataset.manifest.is_some());
        if let Some(table) =
            table_rows.iter().zip(of_data).position(|(set, needed)| is_known && set < needed)
        {
            let cause = format!(
                "`table_rows` gives table {table} {} rows, but the data has {}",
                table_rows[table], of_data[table]
            );
            return Err(Refusal::new(cause, "leave `table_rows` empty"));
        }
        Ok(Self {
            dataset,
            table_rows,
            batch_size: config.batch_size.into(),
            eval_batch_size: config.eval_batch_size.into(),
        })
    }

    pub(crate) fn train_samples(&self) -> u64 {
        self.dataset
            .as_ref()
            .map_or(GENERATED_BATCHES * self.batch_size, |dataset| dataset.train.records)
    }

    pub(crate) fn eval_samples(&self) -> u64 {
        self.dataset.as_ref().map_or(0, |dataset| dataset.eval.records)
    }

    pub(crate) fn files(&self) -> Vec<PathBuf> {
        self.dataset
            .iter()
            .flat_map(|dataset| [dataset.train.path.clone(), dataset.eval.path.clone()])
            .collect()
    }

    pub(crate) fn irregularities(&self) -> Vec<String> {
        let sizes = [
            ("training", self.train_samples(), OFFICIAL_TRAIN_RECORDS),
            ("evaluation", self.eval_samples(), OFFICIAL_EVAL_RECORDS),
        ];
        (sizes.into_iter().filter(|(_, found, official)| found != official))
            .map(|(set, found, official)| {
                format!("the {set} set has {found} samples, not the official {official}")
            })
            .chain(
                (self.table_rows != OFFICIAL_TABLE_ROWS)
                    .then(|| "the tables do not have the official sizes".to_owned()),
            )
            .collect()
    }

    /// Batch `index` is this rank's part of that block of consecutive records; the last is short.
    fn batches(
        &self,
        RecordFile { path, records }: RecordFile,
        size: u64,
        ranks: Ranks,
        order: impl Iterator<Item = u64> + Send + 'static,
    ) -> Result<Prefetch<Batch>, Failure> {
        let file = File::open(&path).map_err(Refusal::reading(&path))?;
        let table_rows = self.table_rows.clone();
        let load = move |index: u64| {
            let (start, own) =
                (index * size, ranks.share(size.min(records - index * size) as usize));
            let block = record::read(
                &file,
                &path,
                start + own.start as u64..start + own.end as u64,
                &table_rows,
            )?;
            Ok(Batch::decode(&block, table_rows.len()))
        };
        Prefetch::new(BATCHES_AHEAD, order.map(load))
    }
}

pub struct Loader {
    source: Source,
    training: Prefetch<Batch>,
    ranks: Ranks,
}

impl Loader {
    /// The file is shuffled already, so each epoch only visits its blocks in a new order.
    pub(crate) fn new(source: Source, seed: Seed, ranks: &Ranks) -> Result<Self, Failure> {
        let size = source.batch_size;
        let training = match &source.dataset {
            Some(Dataset { train, .. }) => {
                let blocks = train.records.div_ceil(size);
                let epoch = move |epoch| {
                    let mut order: Vec<_> = (0..blocks).collect();
                    seed.at(epoch).shuffle(&mut order);
                    order
                };
                source.batches(train.clone(), size, ranks.clone(), (0..).flat_map(epoch))?
            }
            None => {
                let (table_rows, mut rng) =
                    (source.table_rows.clone(), seed.at(ranks.index() as u64).rng());
                let size = ranks.share(size as usize).len();
                Prefetch::new(
                    1,
                    std::iter::repeat_with(move || {
                        Ok(Batch::generate(size, &table_rows, &mut rng))
                    }),
                )?
            }
        };
        Ok(Self { source, training, ranks: ranks.clone() })
    }

    pub(crate) fn next_training_batch(&mut self) -> Result<Batch, Failure> {
        self.training.take()
    }

    pub(crate) fn evaluation_batches(
        &self,
    ) -> Result<impl Iterator<Item = Result<Batch, Failure>> + use<>, Failure> {
        let eval =
            &self.source.dataset.as_ref().ok_or("generated inputs have no evaluation set")?.eval;
        let blocks = 0..eval.records.div_ceil(self.source.eval_batch_size);
        let mut batches = self.source.batches(
            eval.clone(),
            self.source.eval_batch_size,
            self.ranks.clone(),
            blocks.clone(),
        )?;
        Ok(blocks.map(move |_| batches.take()))
    }
}
