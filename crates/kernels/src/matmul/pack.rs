//! Copies operands into the order in which the register tile reads them, as words.

use rayon::prelude::*;

use super::tile::TILE_ROWS;
use super::{BLOCK_STEPS, Matrix};
use crate::arithmetic::MultiplyAdd;
use crate::{Arithmetic, Buffer, bf16, vectorized};

/// The side of the squares in which a matrix is transposed: one 128-bit register for each row.
const SQUARE: usize = 4;

/// Lays B out as `[panel][step][column in panel]`, padded with zeros, and returns the part used.
#[inline(always)]
pub(super) fn panels<'a, M: MultiplyAdd, const VECTORS: usize>(
    target: &'a mut [f32],
    b: Matrix,
) -> &'a [f32] {
    let width = VECTORS * M::LANES;
    let panel_len = b.rows.div_ceil(M::TERMS) * width;
    let target = &mut target[..b.columns.div_ceil(width) * panel_len];
    // A last panel that is not full.
    target[b.columns / width * panel_len..].fill(0.0);

    if b.is_row_major() {
        panels_from_rows::<M>(target, width, b);
    } else {
        for (index, panel) in target.chunks_exact_mut(panel_len).enumerate() {
            let columns = index * width..b.columns.min((index + 1) * width);
            panel_from_columns::<M>(panel, width, b.block(0..b.rows, columns).transposed());
        }
    }
    target
}

#[inline(always)]
fn panels_from_rows<M: MultiplyAdd>(target: &mut [f32], width: usize, b: Matrix) {
    /// Panels lie a power of two apart, and would evict one another if each got one step in turn.
    const STEPS_AT_ONCE: usize = 8;
    let steps = b.rows.div_ceil(M::TERMS);
    for first_step in (0..steps).step_by(STEPS_AT_ONCE) {
        for (index, panel) in target.chunks_exact_mut(steps * width).enumerate() {
            let targets = panel[first_step * width..].chunks_exact_mut(width).take(STEPS_AT_ONCE);
            for (step, target) in (first_step..).zip(targets) {
                let first_column = index * width;
                if first_column + width <= b.columns {
                    // With a constant length, this is a few moves.
                    copy_step::<M>(target, b, step, first_column);
                } else {
                    copy_step::<M>(&mut target[..b.columns - first_column], b, step, first_column);
                }
            }
        }
    }
}

/// Fills `target` with the words of one step of a row-major B, from a column on.
#[inline(always)]
fn copy_step<M: MultiplyAdd>(target: &mut [f32], b: Matrix, step: usize, first_column: usize) {
    let columns = first_column..first_column + target.len();
    if M::TERMS == 1 {
        target.copy_from_slice(&b.row(step)[columns]);
    } else {
        let seconds = b.get_row(2 * step + 1).map(|row| &row[columns.clone()]);
        bf16::pack_rows(target, &b.row(2 * step)[columns], seconds);
    }
}

/// Fills one panel from its columns, which are the rows of `columns`.
#[inline(always)]
fn panel_from_columns<M: MultiplyAdd>(panel: &mut [f32], width: usize, columns: Matrix) {
    if M::TERMS == 1 {
        return transpose(panel, width, 0, columns);
    }
    let steps = columns.columns.div_ceil(M::TERMS);
    let mut words = [[0.0; BLOCK_STEPS]; SQUARE];
    for first in (0..columns.rows).step_by(SQUARE) {
        let count = SQUARE.min(columns.rows - first);
        for (offset, words) in words[..count].iter_mut().enumerate() {
            bf16::pack_neighbours(words, columns.row(first + offset));
        }
        let words = Matrix::new(words.as_flattened(), BLOCK_STEPS).block(0..count, 0..steps);
        transpose(panel, width, first, words);
    }
}

/// Writes the rows of a row-major matrix to the columns of a panel, from `first_column` on.
#[inline(always)]
fn transpose(panel: &mut [f32], width: usize, first_column: usize, source: Matrix) {
    let whole_rows = source.rows / SQUARE * SQUARE;
    let whole_columns = source.columns / SQUARE * SQUARE;
    for row in (0..whole_rows).step_by(SQUARE) {
        let [a, b, c, d] =
            [0, 1, 2, 3].map(|below| source.row(row + below).as_chunks::<SQUARE>().0);
        let squares = a.iter().zip(b).zip(c).zip(d);
        for (steps, (((a, b), c), d)) in panel.chunks_exact_mut(SQUARE * width).zip(squares) {
            for (step, values) in transpose_square([*a, *b, *c, *d]).iter().enumerate() {
                steps[step * width + first_column + row..][..SQUARE].copy_from_slice(values);
            }
        }
    }
    // What the squares left over, at the right and at the bottom.
    for row in 0..source.rows {
        let done = if row < whole_rows { whole_columns } else { 0 };
        for (step, &value) in source.row(row).iter().enumerate().skip(done) {
            panel[step * width + first_column + row] = value;
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn transpose_square(square: [[f32; SQUARE]; SQUARE]) -> [[f32; SQUARE]; SQUARE] {
    let [mut a, mut b, mut c, mut d] = bytemuck::cast(square);
    // SAFETY: it only shuffles registers, with SSE, which every x86-64 processor has.
    unsafe { std::arch::x86_64::_MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d) };
    bytemuck::cast([a, b, c, d])
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn transpose_square(square: [[f32; SQUARE]; SQUARE]) -> [[f32; SQUARE]; SQUARE] {
    [0, 1, 2, 3].map(|column| square.map(|row| row[column]))
}

/// Lays one tile's rows of A out as `[row][BLOCK_STEPS]`, with rows of zeros after the last.
/// In a wide A, the rows themselves would map to the same cache sets. In bf16, A must be row-major.
#[inline(always)]
pub(super) fn tile_rows<M: MultiplyAdd>(target: &mut [f32], a: Matrix) {
    for (row, target) in target.chunks_exact_mut(BLOCK_STEPS).enumerate() {
        let target = &mut target[..a.columns.div_ceil(M::TERMS)];
        if row >= a.rows {
            target.fill(0.0);
        } else if M::TERMS > 1 {
            bf16::pack_neighbours(target, a.row(row));
        } else if a.is_row_major() {
            target.copy_from_slice(a.row(row));
        } else {
            let values = a.values[row..].iter().step_by(a.column_stride);
            for (target, &value) in target.iter_mut().zip(values) {
                *target = value;
            }
        }
    }
}

/// How many tiles are filled together. Their 48 rows are three whole cache lines of each column.
const GROUP_TILES: usize = 8;
const GROUP_ROWS: usize = GROUP_TILES * TILE_ROWS;

/// Lays a column-major A out as `[tile][step][row in tile]`, padded with zeros.
pub(super) fn all_tiles(a: Matrix, arithmetic: Arithmetic, is_threaded: bool) -> Buffer {
    let tile_len = TILE_ROWS * a.columns.div_ceil(arithmetic.terms());
    let mut packed = Buffer::uninit(a.rows.div_ceil(TILE_ROWS) * tile_len);
    let fill_group = |(group, tiles): (usize, &mut [f32])| {
        let rows = group * GROUP_ROWS..a.rows.min((group + 1) * GROUP_ROWS);
        let columns = a.block(rows, 0..a.columns).transposed();
        vectorized(
            #[inline(always)]
            || fill_tiles(tiles, columns, arithmetic),
        );
    };
    if is_threaded {
        packed.par_chunks_mut(GROUP_TILES * tile_len).enumerate().for_each(fill_group);
    } else {
        packed.chunks_mut(GROUP_TILES * tile_len).enumerate().for_each(fill_group);
    }
    packed
}

/// Fills a group of tiles from their columns, which are the rows of `columns`.
#[inline(always)]
fn fill_tiles(tiles: &mut [f32], columns: Matrix, arithmetic: Arithmetic) {
    /// Tiles may lie a power of two apart, and would evict one another if each got one step in turn.
    const STEPS_AT_ONCE: usize = 16;
    let terms = arithmetic.terms();
    let steps = columns.rows.div_ceil(terms);
    // The end of each line stays zero, and pads the last tile.
    let mut lines = [[0.0; GROUP_ROWS]; STEPS_AT_ONCE];
    for first_step in (0..steps).step_by(STEPS_AT_ONCE) {
        for (step, line) in (first_step..steps).zip(&mut lines) {
            let firsts = columns.row(terms * step);
            match (arithmetic, firsts.first_chunk::<GROUP_ROWS>()) {
                (Arithmetic::F32, Some(whole)) => *line = *whole,
                (Arithmetic::F32, None) => line[..firsts.len()].copy_from_slice(firsts),
                (Arithmetic::Bf16, _) => {
                    bf16::pack_rows(line, firsts, columns.get_row(2 * step + 1))
                }
            }
        }
        for (index, tile) in tiles.chunks_exact_mut(steps * TILE_ROWS).enumerate() {
            let targets = tile[first_step * TILE_ROWS..].as_chunks_mut::<TILE_ROWS>().0;
            for (target, line) in targets.iter_mut().zip(&lines) {
                *target = line.as_chunks::<TILE_ROWS>().0[index];
            }
        }
    }
}
