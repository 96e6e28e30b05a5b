//! The innermost loop: a tile of the result that lives in registers.

use std::ops::Range;

use pulp::Simd;

use super::matrix::Shared;
use crate::simd::{load, store};

pub(super) const TILE_ROWS: usize = 6;
/// Twelve accumulators keep two FMA units busy, and leave AVX2 four registers for operands.
pub(super) const NARROW_VECTORS: usize = 2;
/// AVX-512 has registers for 24 accumulators, which need fewer loads for each FMA.
pub(super) const WIDE_VECTORS: usize = 4;
/// The lanes of the vectors that have registers for a wide tile.
pub(super) const WIDE_LANES: usize = 16;

pub(super) struct Tile<S: Simd, const VECTORS: usize> {
    simd: S,
    sums: [[S::f32s; VECTORS]; TILE_ROWS],
}

impl<S: Simd, const VECTORS: usize> Tile<S, VECTORS> {
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self { simd, sums: [[simd.splat_f32s(0.0); VECTORS]; TILE_ROWS] }
    }

    /// Adds A · B, where `panel` holds the rows of B and A's element (i, k) is `a[i * stride + k * step]`.
    #[inline(always)]
    pub fn add_product(&mut self, a: &[f32], [stride, step]: [usize; 2], panel: &[f32]) {
        let b_rows = S::as_simd_f32s(panel).0.as_chunks::<VECTORS>().0;
        assert!((TILE_ROWS - 1) * stride + b_rows.len().saturating_sub(1) * step < a.len());
        let (fours, rest) = b_rows.as_chunks::<4>();
        let mut k = 0;
        for four in fours {
            for b_row in four {
                // SAFETY: k counts the rows of B, so the assertion covers it.
                unsafe { self.step(a, k * step, stride, b_row) };
                k += 1;
            }
        }
        for b_row in rest {
            // SAFETY: as above.
            unsafe { self.step(a, k * step, stride, b_row) };
            k += 1;
        }
    }

    /// # Safety
    /// `a` must reach to `offset + (TILE_ROWS - 1) * stride`.
    #[inline(always)]
    unsafe fn step(&mut self, a: &[f32], offset: usize, stride: usize, b_row: &[S::f32s; VECTORS]) {
        for (row, sums) in self.sums.iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            let factor = self.simd.splat_f32s(unsafe { *a.get_unchecked(offset + row * stride) });
            for (sum, &b) in sums.iter_mut().zip(b_row) {
                *sum = self.simd.mul_add_e_f32s(factor, b, *sum);
            }
        }
    }

    /// Stores or adds as much of the tile as the ranges hold.
    ///
    /// # Safety
    /// Nothing else may use that rectangle of `result` meanwhile.
    #[inline(always)]
    pub unsafe fn write(
        self,
        result: Shared,
        rows: Range<usize>,
        columns: Range<usize>,
        add: bool,
    ) {
        if rows.len() == TILE_ROWS && columns.len() == VECTORS * S::F32_LANES {
            for (row, sums) in self.sums.into_iter().enumerate() {
                // SAFETY: the caller's promise.
                let target = unsafe { result.row(rows.start + row, columns.clone()) };
                for (target, sum) in target.chunks_exact_mut(S::F32_LANES).zip(sums) {
                    store::<S>(
                        target,
                        if add { self.simd.add_f32s(load::<S>(target), sum) } else { sum },
                    );
                }
            }
            return;
        }
        // A copy, so that indexing it by a variable does not force the tile itself into memory.
        let spilled = std::hint::black_box(self.sums);
        for (row, sums) in rows.zip(&spilled) {
            // SAFETY: the caller's promise.
            let target = unsafe { result.row(row, columns.clone()) };
            for (target, sum) in target.iter_mut().zip(bytemuck::cast_slice::<_, f32>(sums)) {
                *target = if add { *target + sum } else { *sum };
            }
        }
    }
}
