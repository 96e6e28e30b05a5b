//! Copies operands into the order in which the register tile reads them.

use pulp::Simd;
use rayon::prelude::*;

use super::Matrix;
use super::tile::TILE_ROWS;
use crate::Buffer;

/// Lays B out as `[panel][row][column in panel]`, padded with zeros, and returns the part used.
#[inline(always)]
pub(super) fn panels<'a, S: Simd, const VECTORS: usize>(
    target: &'a mut [f32],
    b: Matrix,
) -> &'a [f32] {
    let width = VECTORS * S::F32_LANES;
    let target = &mut target[..b.rows * b.columns.next_multiple_of(width)];
    if !b.columns.is_multiple_of(width) {
        target[b.rows * (b.columns / width * width)..].fill(0.0);
    }
    if b.is_row_major() {
        // A few rows at a time, since panels lie a power of two apart and would evict one another.
        for first_row in (0..b.rows).step_by(8) {
            for (index, panel) in target.chunks_exact_mut(b.rows * width).enumerate() {
                for (row, target) in
                    (first_row..).zip(panel[first_row * width..].chunks_exact_mut(width).take(8))
                {
                    let source = &b.row(row)[index * width..];
                    match source.get(..width) {
                        Some(whole) => target.copy_from_slice(whole),
                        None => target[..source.len()].copy_from_slice(source),
                    }
                }
            }
        }
    } else {
        let columns = b.transposed();
        for (index, panel) in target.chunks_exact_mut(b.rows * width).enumerate() {
            let first = index * width;
            transpose(panel, width, columns.block(first..b.columns.min(first + width), 0..b.rows));
        }
    }
    target
}

/// Writes the transpose of a row-major matrix to rows of `stride`, in squares that fit registers.
#[inline(always)]
fn transpose(target: &mut [f32], stride: usize, source: Matrix) {
    const SIDE: usize = 4;
    let whole_rows = source.rows / SIDE * SIDE;
    for first in (0..whole_rows).step_by(SIDE) {
        let [a, b, c, d] = [0, 1, 2, 3].map(|row| source.row(first + row).as_chunks::<SIDE>().0);
        for ((((square, a), b), c), d) in
            target.chunks_exact_mut(SIDE * stride).zip(a).zip(b).zip(c).zip(d)
        {
            for (column, values) in transpose_square([*a, *b, *c, *d]).iter().enumerate() {
                square[column * stride + first..][..SIDE].copy_from_slice(values);
            }
        }
    }
    for row in 0..source.rows {
        let done = if row < whole_rows { source.columns / SIDE * SIDE } else { 0 };
        for (column, &value) in source.row(row).iter().enumerate().skip(done) {
            target[column * stride + row] = value;
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn transpose_square(square: [[f32; 4]; 4]) -> [[f32; 4]; 4] {
    let [mut a, mut b, mut c, mut d] = bytemuck::cast(square);
    // SAFETY: it only shuffles registers, with SSE, which every x86-64 processor has.
    unsafe { std::arch::x86_64::_MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d) };
    bytemuck::cast([a, b, c, d])
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn transpose_square(square: [[f32; 4]; 4]) -> [[f32; 4]; 4] {
    [0, 1, 2, 3].map(|column| square.map(|row| row[column]))
}

/// Brings a tile's rows of A together; far apart they would share cache sets.
#[inline(always)]
pub(super) fn copy_rows(target: &mut [f32], stride: usize, a: Matrix) {
    for (row, target) in target.chunks_exact_mut(stride).enumerate() {
        let target = &mut target[..a.columns];
        if row >= a.rows {
            target.fill(0.0);
        } else if a.is_row_major() {
            target.copy_from_slice(a.row(row));
        } else {
            let values = a.values[row..].iter().step_by(a.column_stride);
            target.iter_mut().zip(values).for_each(|(target, &value)| *target = value);
        }
    }
}

/// Lays a column-major A out as `[tile][column][row in tile]`, padded with zeros.
pub(super) fn all_tiles(a: Matrix, threaded: bool) -> Buffer {
    /// Tiles filled in one sweep: three whole cache lines of each column.
    const GROUP: usize = 8;
    let (columns, tile_len) = (a.transposed(), TILE_ROWS * a.columns);
    let mut packed = Buffer::uninit(a.rows.div_ceil(TILE_ROWS) * tile_len);
    let fill = |(group, tiles): (usize, &mut [f32])| {
        for first in (0..a.columns).step_by(16) {
            for (index, tile) in tiles.chunks_exact_mut(tile_len).enumerate() {
                let targets = tile[first * TILE_ROWS..].as_chunks_mut::<TILE_ROWS>().0;
                let first_row = (group * GROUP + index) * TILE_ROWS;
                let height = TILE_ROWS.min(a.rows - first_row);
                for (column, target) in (first..).zip(targets.iter_mut().take(16)) {
                    let source = &columns.row(column)[first_row..];
                    if height == TILE_ROWS {
                        // With a constant length, this is two moves.
                        target.copy_from_slice(&source[..TILE_ROWS]);
                    } else {
                        target[..height].copy_from_slice(source);
                        target[height..].fill(0.0);
                    }
                }
            }
        }
    };
    if threaded {
        packed.par_chunks_mut(GROUP * tile_len).enumerate().for_each(fill);
    } else {
        packed.chunks_mut(GROUP * tile_len).enumerate().for_each(fill);
    }
    packed
}
