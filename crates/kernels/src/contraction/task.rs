//! One thread's rectangle of a contraction.

use std::ops::Range;

use super::panels::Panels;
use super::tile::CheckedView;
use crate::arithmetic::{MultiplyAdd, TileKernel};
use crate::shared::Shared;
use crate::simd::{Write, prefetch};

/// So many steps of a panel stay in the L1 cache while the rows of a task pass over them.
pub(super) const CHUNK_STEPS: usize = 216;
/// The width of the panels of recurrent weights. Their tiles are four rows high, to suit small batches.
pub(super) const RECURRENT_VECTORS: usize = 3;

pub(super) struct Task<'a> {
    /// The task's rows and steps of A.
    pub a: CheckedView<'a>,
    pub b: &'a Panels,
    /// The step of `b` that the first column of `a` belongs to.
    pub first_step: usize,
    pub result: Shared<'a>,
    /// No other task has `columns` of the rows that start here.
    pub result_rows: &'a [usize],
    pub columns: Range<usize>,
    pub write: Write,
}

impl TileKernel for Task<'_> {
    #[inline(always)]
    fn run<M: MultiplyAdd>(self, unit: M) {
        match self.b.width / M::LANES {
            1 => self.multiply::<M, 8, 1>(unit),
            2 => self.multiply::<M, 6, 2>(unit),
            _ => self.multiply::<M, 4, RECURRENT_VECTORS>(unit),
        }
    }
}

impl Task<'_> {
    #[inline(always)]
    fn multiply<M: MultiplyAdd, const ROWS: usize, const VECTORS: usize>(&self, unit: M) {
        let step_count = self.a.column_count();
        for start in (0..step_count).step_by(CHUNK_STEPS) {
            let steps = start..step_count.min(start + CHUNK_STEPS);
            for column in self.columns.clone().step_by(VECTORS * M::LANES) {
                self.multiply_chunk::<M, ROWS, VECTORS>(unit, steps.clone(), column);
            }
        }
    }

    /// Passes all of the task's rows over some steps of the panel that starts with `column`.
    #[inline(always)]
    fn multiply_chunk<M: MultiplyAdd, const ROWS: usize, const VECTORS: usize>(
        &self,
        unit: M,
        steps: Range<usize>,
        column: usize,
    ) {
        let width = VECTORS * M::LANES;
        let chunk_start = self.b.offset(column, self.first_step + steps.start);
        let chunk = &self.b.values[chunk_start..][..steps.len() * width];
        let len = width.min(self.columns.end - column);
        let write = self.write.for_part(steps.start / CHUNK_STEPS);
        let a = self.a.columns(steps.clone());
        let mut ahead = self.b.values.as_ptr().wrapping_add(self.next_chunk(&steps, column));

        for (index, result_rows) in self.result_rows.chunks(ROWS).enumerate() {
            let sums = a.rows(index * ROWS..(index + 1) * ROWS).tile::<M, ROWS, VECTORS>(
                unit,
                chunk,
                #[inline(always)]
                || {
                    // Recurrent weights come from beyond the L2 cache, and few rows pass over
                    // them. So each step asks for half a row of the next chunk.
                    if VECTORS == RECURRENT_VECTORS {
                        prefetch(ahead);
                        ahead = ahead.wrapping_add(width / 2);
                    }
                },
            );
            for (sums, row_start) in sums.iter().zip(result_rows) {
                let start = row_start + column;
                // SAFETY: the range is part of this task's own columns of one of its own rows.
                let target = unsafe { self.result.slice(start..start + len) };
                if len == width {
                    write.vectors(unit.simd(), target, *sums);
                } else {
                    write.elements(target, bytemuck::cast_slice(sums));
                }
            }
        }
    }

    /// Where the chunk after this one starts in the panels.
    #[inline(always)]
    fn next_chunk(&self, steps: &Range<usize>, column: usize) -> usize {
        let next_column = column + self.b.width;
        if next_column < self.columns.end {
            self.b.offset(next_column, self.first_step + steps.start)
        } else {
            self.b.offset(self.columns.start, self.first_step + steps.end)
        }
    }
}
