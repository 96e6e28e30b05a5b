//! Sparse tables: their gradients and their update, in one process and among several.

use rayon::prelude::*;
use trainmark_kernels::vector::{add_scaled, rows_per_task};
use trainmark_kernels::{Buffer, vectorized};

use crate::layout::parts_of;
use crate::ops::DotInteraction;
use crate::sharded::{floats_by_owner, join_columns, split_columns};
use crate::{Param, Ranks, Result};

/// The gradients of the rows that one batch looked up: one row in each table for each sample.
pub(super) struct RowGradients {
    pub layer: DotInteraction,
    /// `[sample, table]`
    pub rows: Vec<u32>,
    /// `[sample, split table]`, for the samples of all ranks. It is empty if no table is split.
    pub global_requests: Vec<u32>,
    /// `[sample, 1 + table, width]`. Each sample's first vector is that of the dense input.
    pub gradients: Buffer,
}

impl RowGradients {
    pub fn samples(&self) -> usize {
        self.rows.len() / self.layer.tables.len()
    }

    pub fn row(&self, sample: usize, table: usize) -> usize {
        self.rows[sample * self.layer.tables.len() + table] as usize
    }

    pub fn gradient(&self, sample: usize, table: usize) -> &[f32] {
        let vector = sample * self.layer.vectors() + 1 + table;
        &self.gradients[vector * self.layer.width..][..self.layer.width]
    }

    /// One step of SGD on this rank's part of the tables. Every rank must call it.
    pub fn update(&self, ranks: &Ranks, own_tables: &mut [f32], rate: f32) -> Result<()> {
        if ranks.count() == 1 {
            let DotInteraction { tables, width, .. } = &self.layer;
            let lookups = Lookups { tables, width: *width, rows: &self.rows };
            lookups.update(own_tables, |sample, table| self.gradient(sample, table), rate);
            return Ok(());
        }
        self.update_copied_tables(ranks, own_tables, rate)?;
        self.update_split_tables(ranks, own_tables, rate)
    }

    fn update_copied_tables(&self, ranks: &Ranks, own_tables: &mut [f32], rate: f32) -> Result<()> {
        let copied = self.layer.copied_range();
        let mut sums = vec![0.0; copied.len()];
        for (index, table) in self.layer.tables.iter().enumerate() {
            if self.layer.are_split[index] {
                continue;
            }
            let of_table = &mut sums[table.range().start - copied.start..];
            for sample in 0..self.samples() {
                let sum = &mut of_table[self.row(sample, index) * self.layer.width..];
                add_scaled(sum, 1.0, self.gradient(sample, index));
            }
        }
        ranks.all_reduce_in_place(&mut sums)?;
        add_scaled(&mut own_tables[copied], -rate, &sums);
        Ok(())
    }

    fn update_split_tables(&self, ranks: &Ranks, own_tables: &mut [f32], rate: f32) -> Result<()> {
        let DotInteraction { width, are_split, .. } = &self.layer;
        let tables = self.layer.split_tables();
        if tables.is_empty() {
            return Ok(());
        }
        let mut own_gradients = Vec::new();
        for sample in 0..self.samples() {
            for table in (0..are_split.len()).filter(|&table| are_split[table]) {
                own_gradients.push(self.gradient(sample, table));
            }
        }
        let gradients = ranks.all_to_all(
            &split_columns(&own_gradients, *width, ranks),
            &floats_by_owner(own_gradients.len(), *width, ranks),
        )?;

        let own_width = ranks.share(*width).len();
        let gradient_of = |sample: usize, table: usize| {
            &gradients[(sample * tables.len() + table) * own_width..][..own_width]
        };
        let lookups = Lookups { tables: &tables, width: own_width, rows: &self.global_requests };
        lookups.update(own_tables, gradient_of, rate);
        Ok(())
    }
}

/// The rows that a whole global batch looked up in tables of this process.
struct Lookups<'a> {
    /// In the order in which they lie in the buffer.
    tables: &'a [Param],
    width: usize,
    /// `[sample, table]`
    rows: &'a [u32],
}

impl Lookups<'_> {
    /// One step of SGD, given the gradient of each sample's row in each table.
    fn update<'g>(
        &self,
        buffer: &mut [f32],
        gradient_of: impl Fn(usize, usize) -> &'g [f32] + Sync,
        rate: f32,
    ) {
        let tables = parts_of(buffer, self.tables.iter().copied());
        let samples = self.rows.len() / self.tables.len();
        let tables_per_task = rows_per_task((samples * self.width).max(1));
        let tasks = tables.into_par_iter().enumerate().with_min_len(tables_per_task);
        tasks.for_each(|(index, table)| {
            self.update_table(table, index, |sample| gradient_of(sample, index), rate);
        });
    }

    /// A row's gradients are summed first. Added one by one, small ones would be lost in rounding.
    fn update_table<'g>(
        &self,
        table: &mut [f32],
        index: usize,
        gradient_of: impl Fn(usize) -> &'g [f32],
        rate: f32,
    ) {
        // A key has the row in its high half and the sample in its low half, which sorts fastest.
        let key_of = |(sample, rows): (usize, &[u32])| u64::from(rows[index]) << 32 | sample as u64;
        let row_of = |key: u64| (key >> 32) as usize;
        let sample_of = |key: u64| key as u32 as usize;
        let samples = self.rows.chunks_exact(self.tables.len());
        let mut keys: Vec<u64> = samples.enumerate().map(key_of).collect();
        keys.sort_unstable();

        let mut sum = vec![0.0; self.width];
        vectorized(
            #[inline(always)]
            || {
                for same_row in keys.chunk_by(|&a, &b| row_of(a) == row_of(b)) {
                    sum.fill(0.0);
                    for &key in same_row {
                        add_scaled(&mut sum, 1.0, gradient_of(sample_of(key)));
                    }
                    add_scaled(&mut table[row_of(same_row[0]) * self.width..], -rate, &sum);
                }
            },
        );
    }
}

/// Gets the rows that this rank requests, from the columns of all ranks.
///
/// `requests` has each rank's `[sample, split table]`.
pub(super) fn fetch_rows(
    ranks: &Ranks,
    own_tables: &[f32],
    layer: &DotInteraction,
    requests: &[Vec<u32>],
) -> Result<Vec<f32>> {
    let tables = layer.split_tables();
    let own_width = ranks.share(layer.width).len();
    let mut answers = Vec::new();
    let mut lengths = Vec::new();
    for of_rank in requests {
        for (&row, table) in of_rank.iter().zip(tables.iter().cycle()) {
            let start = table.range().start + row as usize * own_width;
            answers.extend_from_slice(&own_tables[start..start + own_width]);
        }
        lengths.push(of_rank.len() * own_width);
    }
    Ok(join_columns(&ranks.all_to_all(&answers, &lengths)?, layer.width, ranks))
}
