//! Samples in the form that the model takes.

use rand::Rng;

use super::record::{CATEGORICAL, DENSE, DENSE_COLUMNS, FIELDS, LABEL, Record};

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
        for record in records {
            dense.extend(record[DENSE].iter().map(|&count| (count as f32 + 1.0).ln()));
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

    /// The number of samples.
    pub(crate) fn samples(&self) -> usize {
        self.labels.len()
    }

    /// This batch, or a batch of one all-zero sample if it is empty.
    ///
    /// A rank without samples must still run the model, because the other ranks look up rows in its
    /// part of the tables. The caller gives the filler no weight.
    pub(crate) fn or_filler(self, tables: usize) -> Self {
        if self.labels.is_empty() { Self::decode(&[[0; FIELDS]], tables) } else { self }
    }
}
