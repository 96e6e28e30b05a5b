//! The innermost loop: a tile of the result that lives in registers.

use std::ops::Range;

use pulp::Simd;

use super::matrix::SharedMatrix;
use crate::arithmetic::{MultiplyAdd, Vector};
use crate::simd::Write;

pub(super) const TILE_ROWS: usize = 6;
/// Twelve accumulators keep two FMA units busy, and leave AVX2 four registers for operands.
pub(super) const NARROW_VECTORS: usize = 2;
/// AVX-512 has registers for 24 accumulators, which need fewer loads for each FMA.
pub(super) const WIDE_VECTORS: usize = 4;
/// The lanes of the vectors that have registers for a wide tile.
pub(super) const WIDE_LANES: usize = 16;

/// The words of A that a tile reads. That of a row at a step is at
/// `row * row_stride + step * step_stride`.
#[derive(Clone, Copy)]
pub(super) struct TileRows<'a> {
    pub words: &'a [f32],
    pub row_stride: usize,
    pub step_stride: usize,
}

pub(super) struct Tile<M: MultiplyAdd, const VECTORS: usize> {
    unit: M,
    sums: [[Vector<M>; VECTORS]; TILE_ROWS],
}

impl<M: MultiplyAdd, const VECTORS: usize> Tile<M, VECTORS> {
    #[inline(always)]
    pub fn zero(unit: M) -> Self {
        Self { unit, sums: [[unit.simd().splat_f32s(0.0); VECTORS]; TILE_ROWS] }
    }

    /// Adds A · B, where `panel` holds one row of B's words for each step.
    #[inline(always)]
    pub fn add_product(&mut self, a: TileRows, panel: &[f32]) {
        const UNROLLED_STEPS: usize = 4;
        let b_rows = M::Simd::as_simd_f32s(panel).0.as_chunks::<VECTORS>().0;
        let last_step = b_rows.len().saturating_sub(1);
        assert!((TILE_ROWS - 1) * a.row_stride + last_step * a.step_stride < a.words.len());

        let (groups, rest) = b_rows.as_chunks::<UNROLLED_STEPS>();
        let mut step = 0;
        for group in groups {
            for b_row in group {
                // SAFETY: `step` counts the rows of B, so the assertion covers it.
                unsafe { self.add_step(a, step, b_row) };
                step += 1;
            }
        }
        for b_row in rest {
            // SAFETY: as above.
            unsafe { self.add_step(a, step, b_row) };
            step += 1;
        }
    }

    /// # Safety
    /// `a` must have a word at this step for every row of the tile.
    #[inline(always)]
    unsafe fn add_step(&mut self, a: TileRows, step: usize, b_row: &[Vector<M>; VECTORS]) {
        for (row, sums) in self.sums.iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            let word = unsafe { *a.words.get_unchecked(step * a.step_stride + row * a.row_stride) };
            let factor = self.unit.simd().splat_f32s(word);
            for (sum, &b) in sums.iter_mut().zip(b_row) {
                *sum = self.unit.multiply_add(factor, b, *sum);
            }
        }
    }

    /// Writes as much of the tile as the ranges hold.
    ///
    /// # Safety
    /// Nothing else may use that rectangle of `result` meanwhile.
    #[inline(always)]
    pub unsafe fn write(
        self,
        result: SharedMatrix,
        rows: Range<usize>,
        columns: Range<usize>,
        write: Write,
    ) {
        // With constant lengths, a whole tile is written without a test for each vector.
        if rows.len() == TILE_ROWS && columns.len() == VECTORS * M::LANES {
            for (row, sums) in self.sums.into_iter().enumerate() {
                // SAFETY: the caller's promise.
                let target = unsafe { result.row(rows.start + row, columns.clone()) };
                write.vectors(self.unit.simd(), target, sums);
            }
            return;
        }
        if columns.len().is_multiple_of(M::LANES) {
            for (row, sums) in self.sums.into_iter().enumerate() {
                if row < rows.len() {
                    // SAFETY: the caller's promise.
                    let target = unsafe { result.row(rows.start + row, columns.clone()) };
                    write.vectors(self.unit.simd(), target, sums);
                }
            }
            return;
        }
        // A copy, so that indexing it by a variable does not force the tile itself into memory.
        let spilled = std::hint::black_box(self.sums);
        for (row, sums) in rows.zip(&spilled) {
            // SAFETY: the caller's promise.
            let target = unsafe { result.row(row, columns.clone()) };
            write.elements(target, bytemuck::cast_slice(sums));
        }
    }
}
