//! The innermost loop of a contraction, and the bounds check that it relies on.

use std::hint::black_box;
use std::ops::Range;

use pulp::Simd;

use super::View;
use crate::arithmetic::{MultiplyAdd, Vector};
use crate::simd::Write;

/// A view whose every element is known to be in bounds, so that the tile need not check.
#[derive(Clone, Copy)]
pub(crate) struct CheckedView<'a>(View<'a>);

impl<'a> CheckedView<'a> {
    pub fn new(view: View<'a>) -> Self {
        let last_row = view.rows.iter().copied().max().unwrap_or(0);
        let last_column = view.columns.iter().copied().max().unwrap_or(0);
        let is_in_bounds = last_row.saturating_add(last_column) < view.values.len();
        assert!(is_in_bounds || view.rows.is_empty(), "A's offsets");
        Self(view)
    }

    /// The same offsets in other values, which must be at least as many.
    #[inline(always)]
    pub fn with_values(self, values: &'a [f32]) -> Self {
        assert!(values.len() >= self.0.values.len());
        Self(View { values, ..self.0 })
    }

    #[inline(always)]
    pub(super) fn row_count(self) -> usize {
        self.0.rows.len()
    }

    #[inline(always)]
    pub(super) fn column_count(self) -> usize {
        self.0.columns.len()
    }

    /// Some of its rows. The range may reach beyond the last.
    #[inline(always)]
    pub(super) fn rows(self, range: Range<usize>) -> Self {
        Self(View { rows: &self.0.rows[range.start..range.end.min(self.row_count())], ..self.0 })
    }

    #[inline(always)]
    pub(super) fn columns(self, range: Range<usize>) -> Self {
        Self(View { columns: &self.0.columns[range], ..self.0 })
    }

    /// Writes this matrix times `b`, on this thread. `b` and the result are one or two vectors wide.
    #[inline(always)]
    pub fn multiply<M: MultiplyAdd>(self, unit: M, b: &[f32], result: &mut [f32], write: Write) {
        if b.len() == self.column_count() * M::LANES {
            self.multiply_in_tiles::<M, 8, 1>(unit, b, result, write);
        } else {
            self.multiply_in_tiles::<M, 6, 2>(unit, b, result, write);
        }
    }

    #[inline(always)]
    fn multiply_in_tiles<M: MultiplyAdd, const ROWS: usize, const VECTORS: usize>(
        self,
        unit: M,
        b: &[f32],
        result: &mut [f32],
        write: Write,
    ) {
        let width = VECTORS * M::LANES;
        let first_rows = (0..self.row_count()).step_by(ROWS);
        for (first_row, targets) in first_rows.zip(result.chunks_mut(ROWS * width)) {
            let sums = self.rows(first_row..first_row + ROWS).tile::<M, ROWS, VECTORS>(
                unit,
                b,
                #[inline(always)]
                || {},
            );
            for (&sums, target) in sums.iter().zip(targets.chunks_exact_mut(width)) {
                write.vectors(unit.simd(), target, sums);
            }
        }
    }

    /// The product of the first `ROWS` rows and a panel, summed in registers. If there are fewer
    /// rows, the last is repeated. `each_step` lets the caller spread prefetches over the loop.
    #[inline(always)]
    pub(super) fn tile<M: MultiplyAdd, const ROWS: usize, const VECTORS: usize>(
        self,
        unit: M,
        panel: &[f32],
        mut each_step: impl FnMut(),
    ) -> [[Vector<M>; VECTORS]; ROWS] {
        let Self(a) = self;
        let mut row_starts = [a.values.as_ptr(); ROWS];
        for (row, start) in row_starts.iter_mut().enumerate() {
            *start = start.wrapping_add(a.rows[row.min(a.rows.len() - 1)]);
        }
        // Opaque, so that they stay as pointers in registers and are not rebuilt from a base.
        let row_starts = black_box(row_starts);

        let b_rows = M::Simd::as_simd_f32s(panel).0.as_chunks::<VECTORS>().0;
        let mut sums = [[unit.simd().splat_f32s(0.0); VECTORS]; ROWS];
        for (&column, b_row) in a.columns.iter().zip(b_rows) {
            each_step();
            for (sums, row_start) in sums.iter_mut().zip(row_starts) {
                // SAFETY: this is an element of the view, and `new` found them all in bounds.
                let factor = unit.simd().splat_f32s(unsafe { *row_start.add(column) });
                for (sum, &b) in sums.iter_mut().zip(b_row) {
                    *sum = unit.multiply_add(factor, b, *sum);
                }
            }
        }
        // Opaque, so that the caller's indexing does not force the sums into memory in the loop.
        black_box(sums)
    }
}
