//! Samples in the form that the model takes.

use std::sync::LazyLock;

use rand::Rng;
use trainmark_nn::ops::{CheckedRows, DotInteraction};
use trainmark_nn::{Backend, Result, Staged};

use super::record::{CATEGORICAL, DENSE, DENSE_COLUMNS, FIELDS, LABEL, Record};

/// Most counts are small, and a logarithm would take a third of the loader's time.
static SMALL_FEATURES: LazyLock<Vec<f32>> = LazyLock::new(|| (0..4096).map(logarithm).collect());

fn logarithm(count: i32) -> f32 {
    (count as f32 + 1.0).ln()
}

/// One rank's part of a batch, on its way to the device.
pub struct StagedBatch {
    pub(crate) dense: Staged,
    pub(crate) rows: CheckedRows,
    /// A filler has one too.
    pub(crate) labels: Vec<f32>,
    /// The number of samples, which is 0 for a filler.
    pub(crate) samples: usize,
}

/// One rank's part of a batch.
pub struct Batch {
    /// The dense features as `ln(1 + count)`, of the shape `[batch, 13]`.
    pub(crate) dense: Vec<f32>,
    /// The row to look up in each table, of the shape `[batch, tables]`.
    pub(crate) rows: Vec<u32>,
    /// 1 for a click and 0 for none, of the shape `[batch]`.
    pub(crate) labels: Vec<f32>,
}

impl Batch {
    /// Makes a batch of records, of which it uses the first `tables` categorical features.
    pub(super) fn decode(records: &[Record], tables: usize) -> Self {
        let mut dense = Vec::with_capacity(records.len() * DENSE_COLUMNS);
        let mut rows = Vec::with_capacity(records.len() * tables);
        let mut labels = Vec::with_capacity(records.len());
        let small_features = &*SMALL_FEATURES;
        let feature = |&count: &i32| match small_features.get(count as usize) {
            Some(&feature) => feature,
            None => logarithm(count),
        };
        for record in records {
            dense.extend(record[DENSE].iter().map(feature));
            rows.extend(record[CATEGORICAL][..tables].iter().map(|&row| row as u32));
            labels.push(record[LABEL] as f32);
        }
        Self { dense, rows, labels }
    }

    /// Makes a batch of uniformly random features and labels.
    pub(super) fn random(samples: usize, table_rows: &[u32], rng: &mut impl Rng) -> Self {
        let dense = (0..samples * DENSE_COLUMNS).map(|_| rng.random()).collect();
        let mut rows = Vec::with_capacity(samples * table_rows.len());
        for _ in 0..samples {
            rows.extend(table_rows.iter().map(|&size| rng.random_range(0..size)));
        }
        let labels = (0..samples).map(|_| f32::from(rng.random::<bool>())).collect();
        Self { dense, rows, labels }
    }

    /// So many samples whose features and labels are all zero.
    pub(crate) fn zeros(samples: usize, tables: usize) -> Self {
        Self::decode(&vec![[0; FIELDS]; samples], tables)
    }
}

/// Sends batches ahead to the device.
#[derive(Clone)]
pub struct Stager {
    pub(crate) backend: Backend,
    pub(crate) interaction: DotInteraction,
    pub(crate) tables: usize,
}

impl Stager {
    /// An empty batch gets one all-zero sample as a filler, to which the caller gives no weight.
    /// Its rank must still run the model, because the others look up rows in its part of the tables.
    pub(crate) fn stage(&self, batch: Batch) -> Result<StagedBatch> {
        let samples = batch.labels.len();
        let Batch { dense, rows, labels } =
            if samples == 0 { Batch::zeros(1, self.tables) } else { batch };
        Ok(StagedBatch {
            dense: self.backend.stage(vec![dense], (labels.len(), DENSE_COLUMNS))?,
            rows: self.interaction.check_rows(&self.backend, rows)?,
            labels,
            samples,
        })
    }
}
