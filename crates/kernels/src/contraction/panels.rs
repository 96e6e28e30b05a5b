//! The right-hand side of a contraction, in the order in which the register tile reads it.

use rayon::prelude::*;

use super::pairing::Pairing;
use super::{TASK_PANELS, View};
use crate::simd::Vectors;
use crate::vector::rows_per_task;
use crate::{Arithmetic, Buffer, bf16, vectorized};

/// B as `[panel][step][column in panel]`, padded with zeros.
pub(super) struct Panels {
    pub values: Buffer,
    pub arithmetic: Arithmetic,
    pub vectors: Vectors,
    /// The columns of one panel.
    pub width: usize,
    pub steps: usize,
    /// The columns of B.
    pub columns: usize,
}

impl Panels {
    /// Panels that are so many vectors wide, or one vector if that holds all of B.
    ///
    /// They have a step for each row of B. For bf16 they must then be [`paired`](Self::paired).
    pub fn pack(b: View, panel_vectors: usize, arithmetic: Arithmetic) -> Self {
        let steps = b.rows.len();
        let columns = b.columns.len();
        let vectors = arithmetic.vectors(Vectors::for_channels(&[columns]));
        let lanes = vectors.lanes();
        let width = if columns <= lanes { lanes } else { panel_vectors * lanes };

        let has_contiguous_rows = b.columns.windows(2).all(|pair| pair[1] == pair[0] + 1);
        let mut steps_by_address = Vec::new();
        if !has_contiguous_rows {
            steps_by_address.extend(0..steps);
            steps_by_address.sort_unstable_by_key(|&step| b.rows[step]);
        }

        let mut values = Buffer::uninit(steps * columns.next_multiple_of(width));
        let tasks = values.par_chunks_mut(steps * width).zip(b.columns.par_chunks(width));
        tasks.with_min_len(rows_per_task(steps * width)).for_each(|(panel, columns)| {
            if columns.len() < width {
                panel.fill(0.0);
            }
            if has_contiguous_rows {
                copy_rows(panel, width, View { columns, ..b });
            } else {
                gather_rows(panel, width, View { columns, ..b }, &steps_by_address);
            }
        });
        Self { values, arithmetic, vectors, width, steps, columns }
    }

    /// The same panels, with the rows of each pair made into one row of bf16 words.
    pub fn paired(self, pairing: &Pairing) -> Self {
        let width = self.width;
        let steps = pairing.pairs.len();
        let mut values = Buffer::uninit(steps * self.columns.next_multiple_of(width));
        let panels = values.par_chunks_mut(steps * width);
        panels.zip(self.values.par_chunks(self.steps * width)).for_each(|(words, rows)| {
            let row = |index: usize| &rows[index * width..][..width];
            let task_steps = rows_per_task(width);
            let tasks = words.par_chunks_mut(task_steps * width);
            tasks.zip(pairing.pairs.par_chunks(task_steps)).for_each(|(words, pairs)| {
                vectorized(
                    #[inline(always)]
                    || {
                        for (words, pair) in words.chunks_exact_mut(width).zip(pairs) {
                            bf16::pack_rows(words, row(pair.first), pair.second.map(row));
                        }
                    },
                );
            });
        });
        Self { values, steps, ..self }
    }

    /// Where a step of the panel that starts with `column` lies in the values.
    #[inline(always)]
    pub fn offset(&self, column: usize, step: usize) -> usize {
        column * self.steps + step * self.width
    }

    /// How many tasks it takes to cover all columns.
    pub fn tasks_across(&self) -> usize {
        self.columns.div_ceil(TASK_PANELS * self.width)
    }
}

/// Fills a panel whose columns are neighbours in B's values.
fn copy_rows(panel: &mut [f32], width: usize, b: View) {
    let len = b.columns.len();
    let rows = panel.par_chunks_mut(width).zip(b.rows);
    rows.with_min_len(rows_per_task(width)).for_each(|(target, row)| {
        target[..len].copy_from_slice(&b.values[row + b.columns[0]..][..len]);
    });
}

/// Fills a panel element by element. In the order of their addresses, each cache line is read once.
fn gather_rows(panel: &mut [f32], width: usize, b: View, steps_by_address: &[usize]) {
    for &step in steps_by_address {
        let source = &b.values[b.rows[step]..];
        for (target, &column) in panel[step * width..].iter_mut().zip(b.columns) {
            *target = source[column];
        }
    }
}
