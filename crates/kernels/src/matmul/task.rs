//! One thread's rectangle of a product.

use std::ops::Range;

use super::matrix::SharedMatrix;
use super::tile::{NARROW_VECTORS, TILE_ROWS, Tile, TileRows, WIDE_LANES, WIDE_VECTORS};
use super::{BLOCK_STEPS, Product, pack};
use crate::arithmetic::{MultiplyAdd, TileKernel};
use crate::memory::with_scratch;
use crate::simd::Write;

/// Matrices up to this size are taken to be in the L2 cache, where a prefetch only costs time.
const CACHED_ELEMENTS: usize = 1 << 15;

pub(super) struct Task<'a> {
    pub product: Product<'a>,
    /// All of A as [`pack::all_tiles`] lays it out, if it was packed beforehand.
    pub packed_a: Option<&'a [f32]>,
    pub result: SharedMatrix<'a>,
    /// No other task has an element in both these rows and these columns.
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub write: Write,
    pub tile_vectors: usize,
}

/// The task's columns of some rows of B, packed.
struct Block<'a> {
    /// The rows of B, which are also the columns of A.
    depth: Range<usize>,
    /// The words, as [`pack::panels`] lays them out.
    panels: &'a [f32],
    write: Write,
}

impl TileKernel for Task<'_> {
    #[inline(always)]
    fn run<M: MultiplyAdd>(self, unit: M) {
        let padded_columns = self.columns.len().next_multiple_of(WIDE_VECTORS * M::LANES);
        with_scratch(
            (TILE_ROWS + padded_columns) * BLOCK_STEPS,
            #[inline(always)]
            |scratch| {
                // The constant test keeps wide tiles out of the code for narrower vectors.
                if M::LANES == WIDE_LANES && self.tile_vectors == WIDE_VECTORS {
                    self.multiply::<M, WIDE_VECTORS>(unit, scratch);
                } else {
                    self.multiply::<M, NARROW_VECTORS>(unit, scratch);
                }
            },
        );
    }
}

impl Task<'_> {
    #[inline(always)]
    fn multiply<M: MultiplyAdd, const VECTORS: usize>(&self, unit: M, scratch: &mut [f32]) {
        let b = self.product.b;
        let (a_scratch, b_scratch) = scratch.split_at_mut(TILE_ROWS * BLOCK_STEPS);
        let block_count = b.rows.div_ceil(BLOCK_STEPS * M::TERMS);
        let block_depth = b.rows.div_ceil(block_count).next_multiple_of(M::TERMS);

        for (index, start) in (0..b.rows).step_by(block_depth).enumerate() {
            let depth = start..b.rows.min(start + block_depth);
            let unpacked = b.block(depth.clone(), self.columns.clone());
            let block = Block {
                depth,
                panels: pack::panels::<M, VECTORS>(b_scratch, unpacked),
                write: self.write.for_part(index),
            };
            for first_row in self.rows.clone().step_by(TILE_ROWS) {
                let rows = first_row..self.rows.end.min(first_row + TILE_ROWS);
                self.multiply_rows::<M, VECTORS>(unit, rows.clone(), &block, a_scratch);
                if block.depth.end == b.rows {
                    self.finish(rows);
                }
            }
        }
    }

    /// Multiplies one tile's height of A by the block.
    ///
    /// Each layout of A has its own call, so that the compiler sees its strides as constants.
    #[inline(always)]
    fn multiply_rows<M: MultiplyAdd, const VECTORS: usize>(
        &self,
        unit: M,
        rows: Range<usize>,
        block: &Block,
        scratch: &mut [f32],
    ) {
        let a = self.product.a.block(rows.clone(), block.depth.clone());
        if let Some(packed) = self.packed_a {
            let all_steps = self.product.a.columns.div_ceil(M::TERMS);
            let start = rows.start * all_steps + block.depth.start / M::TERMS * TILE_ROWS;
            let a = TileRows { words: &packed[start..], row_stride: 1, step_stride: TILE_ROWS };
            self.cross_block::<M, VECTORS>(unit, a, rows, block);
        } else if M::TERMS > 1 || rows.len() < TILE_ROWS || !self.product.reads_a_in_place() {
            pack::tile_rows::<M>(scratch, a);
            let a = TileRows { words: scratch, row_stride: BLOCK_STEPS, step_stride: 1 };
            self.cross_block::<M, VECTORS>(unit, a, rows, block);
        } else if a.is_row_major() {
            let a = TileRows { words: a.values, row_stride: a.row_stride, step_stride: 1 };
            self.cross_block::<M, VECTORS>(unit, a, rows, block);
        } else {
            let a = TileRows { words: a.values, row_stride: 1, step_stride: a.column_stride };
            self.cross_block::<M, VECTORS>(unit, a, rows, block);
        }
    }

    /// Computes one tile for each panel of the block.
    #[inline(always)]
    fn cross_block<M: MultiplyAdd, const VECTORS: usize>(
        &self,
        unit: M,
        a: TileRows,
        rows: Range<usize>,
        block: &Block,
    ) {
        let width = VECTORS * M::LANES;
        let panel_len = block.depth.len().div_ceil(M::TERMS) * width;
        let is_cached = self.is_cached();
        for (index, panel) in block.panels.chunks_exact(panel_len).enumerate() {
            let first_column = self.columns.start + index * width;
            let columns = first_column..self.columns.end.min(first_column + width);
            if !is_cached {
                self.prefetch(rows.start, &columns, block.depth.start + index * width);
            }
            let mut tile = Tile::<M, VECTORS>::zero(unit);
            tile.add_product(a, panel);
            // SAFETY: the tile lies in this task's rectangle, which no other task touches.
            unsafe { tile.write(self.result, rows.clone(), columns, block.write) };
        }
    }

    #[inline(always)]
    fn is_cached(&self) -> bool {
        let Product { a, b, .. } = self.product;
        a.rows * a.columns.max(b.columns) <= CACHED_ELEMENTS
    }

    /// Asks for a tile's own place in the result, and for one column of the next tile's rows of A.
    #[inline(always)]
    fn prefetch(&self, first_row: usize, columns: &Range<usize>, a_column: usize) {
        let a = self.product.a;
        for row in first_row..first_row + TILE_ROWS {
            self.result.prefetch(row, columns.start);
            self.result.prefetch(row, columns.end - 1);
            if a.is_row_major() {
                a.prefetch(row + TILE_ROWS, a_column);
            }
        }
    }

    /// Runs the caller's pass over rows whose sums are complete.
    #[inline(always)]
    fn finish(&self, rows: Range<usize>) {
        let Some(finish) = self.product.finish else { return };
        for row in rows {
            // SAFETY: the elements lie in this task's rectangle, which no other task touches, and
            // the slice is dropped before the next is made.
            let elements = unsafe { self.result.row(row, self.columns.clone()) };
            finish(row, self.columns.start, elements);
        }
    }
}
