//! Sparse tables: their gradients, their update, and the fetching of rows from other ranks.

use rayon::prelude::*;
use trainmark_kernels::vector::{TASK_ELEMENTS, add_scaled, rows_per_task};
use trainmark_kernels::{Buffer, vectorized};

use crate::sharded::{DistinctRows, in_elements};
use crate::{Param, Ranks, Result};

/// The gradients of the rows that one batch looked up: one row in each table for each sample.
pub(super) struct RowGradients {
    pub tables: Vec<Param>,
    pub width: usize,
    /// `[sample, table]`
    pub rows: Vec<u32>,
    /// `[sample, 1 + table, width]`. Each sample's first vector is that of the dense input.
    pub gradients: Buffer,
}

impl RowGradients {
    pub fn samples(&self) -> usize {
        self.rows.len() / self.tables.len()
    }

    pub fn row(&self, sample: usize, table: usize) -> usize {
        self.rows[sample * self.tables.len() + table] as usize
    }

    pub fn gradient(&self, sample: usize, table: usize) -> &[f32] {
        let vector = sample * (1 + self.tables.len()) + 1 + table;
        &self.gradients[vector * self.width..][..self.width]
    }
}

/// One step of SGD on the rows of a batch, in a process that has all tables whole.
pub(super) fn update_rows(all_tables: &mut [f32], batch: &RowGradients, rate: f32) {
    let mut tables = Vec::new();
    let mut rest = all_tables;
    let mut rest_start = 0;
    for table in &batch.tables {
        let range = table.range();
        let (table, after) = rest[range.start - rest_start..].split_at_mut(range.len());
        tables.push(table);
        rest = after;
        rest_start = range.end;
    }
    let tables_per_task = TASK_ELEMENTS.div_ceil(batch.samples() * batch.width);
    let tasks = tables.into_par_iter().enumerate().with_min_len(tables_per_task);
    tasks.for_each(|(index, table)| update_table(table, index, batch, rate));
}

/// A row's gradients are summed first. Added one by one, small ones would be lost in its rounding.
fn update_table(table: &mut [f32], index: usize, batch: &RowGradients, rate: f32) {
    // A key has the row in its high half and the sample in its low half, which sorts fastest.
    let key_of = |sample: usize| (batch.row(sample, index) as u64) << 32 | sample as u64;
    let row_of = |key: u64| (key >> 32) as usize;
    let sample_of = |key: u64| key as u32 as usize;
    let mut keys: Vec<u64> = (0..batch.samples()).map(key_of).collect();
    keys.sort_unstable();

    let mut sum = vec![0.0; batch.width];
    vectorized(
        #[inline(always)]
        || {
            for same_row in keys.chunk_by(|&a, &b| row_of(a) == row_of(b)) {
                sum.fill(0.0);
                for &key in same_row {
                    add_scaled(&mut sum, 1.0, batch.gradient(sample_of(key), index));
                }
                add_scaled(&mut table[row_of(same_row[0]) * batch.width..], -rate, &sum);
            }
        },
    );
}

/// The rows that a batch needs of tables that are sharded, as one small table.
pub(super) struct FetchedRows {
    pub table: Vec<f32>,
    /// For each `[sample, table]` of the batch, its row in that table.
    pub rows: Vec<u32>,
}

/// Asks the owners for the rows of a batch, and answers the other ranks from `own_tables`.
pub(super) fn fetch_rows(
    ranks: &Ranks,
    own_tables: &[f32],
    tables: &[Param],
    width: usize,
    rows: &[u32],
) -> Result<FetchedRows> {
    let wanted = DistinctRows::new(tables, width, rows, ranks.count());
    let requests = ranks.all_to_all(&wanted.offsets, &wanted.counts)?;
    let mut answers = vec![0.0; requests.values.len() * width];
    let copies = answers.par_chunks_mut(width).zip(&requests.values);
    copies.with_min_len(rows_per_task(width)).for_each(|(answer, &offset)| {
        answer.copy_from_slice(&own_tables[offset..][..width]);
    });
    let fetched = ranks.all_to_all(&answers, &in_elements(&requests.lengths, width))?;
    Ok(FetchedRows { table: fetched.values, rows: wanted.indices })
}

/// One step of SGD on the rows that this rank owns, with the gradients of every rank's batch.
pub(super) fn update_sharded_rows(
    ranks: &Ranks,
    own_tables: &mut [f32],
    batch: &RowGradients,
    rate: f32,
) -> Result<()> {
    let width = batch.width;
    let table_count = batch.tables.len();
    let distinct = DistinctRows::new(&batch.tables, width, &batch.rows, ranks.count());
    let mut sums = vec![0.0; distinct.offsets.len() * width];
    for (lookup, &index) in distinct.indices.iter().enumerate() {
        let gradient = batch.gradient(lookup / table_count, lookup % table_count);
        add_scaled(&mut sums[index as usize * width..], 1.0, gradient);
    }
    let offsets = ranks.all_to_all(&distinct.offsets, &distinct.counts)?.values;
    let sums = ranks.all_to_all(&sums, &in_elements(&distinct.counts, width))?.values;
    for (offset, sum) in offsets.into_iter().zip(sums.chunks_exact(width)) {
        add_scaled(&mut own_tables[offset..], -rate, sum);
    }
    Ok(())
}
