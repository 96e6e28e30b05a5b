//! Products of matrices whose element (i, j) lies at `rows[i] + columns[j]`.
//!
//! A convolution and both its gradients are such products, with voxels on one side and taps and
//! channels on the other, so they read the volume in place and need no im2col buffer.

use std::ops::Range;

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use crate::Buffer;
use crate::matmul::Shared;
use crate::simd::{Vectors, load, prefetch, store};
use crate::vector::{TASK_ELEMENTS, add_scaled};

/// A panel of B this deep stays in the L1 cache while the rows of a task pass over it.
const CHUNK_DEPTH: usize = 216;
/// A multiple of the height of every tile.
const TASK_ROWS: usize = 216;
const TASK_PANELS: usize = 4;
const RECURRENT_VECTORS: usize = 3;
const MIN_SLAB_DEPTH: usize = 4 * CHUNK_DEPTH;

#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub values: &'a [f32],
    pub rows: &'a [usize],
    pub columns: &'a [usize],
}

/// B as `[panel][row][column in panel]`, padded with zeros.
struct Panels {
    values: Buffer,
    simd: Vectors,
    width: usize,
    depth: usize,
    columns: usize,
}

impl Panels {
    /// A panel is so many vectors wide, or one if that holds all of B.
    fn new(b: View, vectors: usize) -> Self {
        let (depth, columns) = (b.rows.len(), b.columns.len());
        let simd = Vectors::fitting(&[columns]);
        let width = simd.lanes() * if columns <= simd.lanes() { 1 } else { vectors };
        let mut values = Buffer::uninit(depth * columns.next_multiple_of(width));
        let is_contiguous = b.columns.windows(2).all(|pair| pair[1] == pair[0] + 1);
        // Weights are visited in the order of their addresses, so that each cache line is read once.
        let mut order: Vec<_> = (0..if is_contiguous { 0 } else { depth }).collect();
        order.sort_unstable_by_key(|&row| b.rows[row]);
        let panels = values.par_chunks_mut(depth * width).zip(b.columns.par_chunks(width));
        panels.with_min_len(TASK_ELEMENTS.div_ceil(depth * width)).for_each(|(panel, columns)| {
            if columns.len() < width {
                panel.fill(0.0);
            }
            if is_contiguous {
                (panel.par_chunks_mut(width).zip(b.rows).with_min_len(TASK_ELEMENTS / width))
                    .for_each(|(target, row)| {
                        target[..columns.len()]
                            .copy_from_slice(&b.values[row + columns[0]..][..columns.len()])
                    });
            }
            for &row in &order {
                let source = &b.values[b.rows[row]..];
                panel[row * width..]
                    .iter_mut()
                    .zip(columns)
                    .for_each(|(target, &column)| *target = source[column]);
            }
        });
        Self { values, simd, width, depth, columns }
    }
}

/// Sets row i of A · B at `result[result_rows[i]..]`. Those places must ascend and not overlap.
pub(crate) fn contract(a: View, b: View, result: &mut [f32], result_rows: &[usize]) {
    multiply(a, &Panels::new(b, 2), 0..b.rows.len(), result, result_rows, false);
}

/// A right-hand side that is packed once for many products of few rows, such as the steps of an LSTM.
pub struct PackedWeights {
    panels: Panels,
    steps: Vec<usize>,
}

impl PackedWeights {
    /// From a row-major matrix.
    pub fn new(values: &[f32], columns: usize) -> Self {
        Self::pack(values, (0..values.len()).step_by(columns).collect(), (0..columns).collect())
    }

    /// The transpose of a row-major matrix.
    pub fn transposed(values: &[f32], columns: usize) -> Self {
        Self::pack(values, (0..columns).collect(), (0..values.len()).step_by(columns).collect())
    }

    fn pack(values: &[f32], rows: Vec<usize>, columns: Vec<usize>) -> Self {
        Self {
            panels: Panels::new(View { values, rows: &rows, columns: &columns }, RECURRENT_VECTORS),
            steps: (0..rows.len()).collect(),
        }
    }

    /// Both are row-major.
    pub fn add_product(&self, a: &[f32], result: &mut [f32]) {
        let [rows, result_rows] =
            [(a.len(), self.panels.depth), (result.len(), self.panels.columns)]
                .map(|(len, step)| Vec::from_iter((0..len).step_by(step)));
        multiply(
            View { values: a, rows: &rows, columns: &self.steps },
            &self.panels,
            0..self.panels.depth,
            result,
            &result_rows,
            true,
        );
    }
}

/// A · B, row-major, where the result is small and the inner dimension long.
pub(crate) fn contract_deep(a: View, b: View) -> Buffer {
    let (panels, depth, columns) = (Panels::new(b, 2), b.rows.len(), b.columns.len());
    let (len, result_rows) =
        (a.rows.len() * columns, Vec::from_iter((0..a.rows.len()).map(|row| row * columns)));
    let tasks = a.rows.len().div_ceil(TASK_ROWS) * columns.div_ceil(TASK_PANELS * panels.width);
    let slab =
        depth.div_ceil((8 * rayon::current_num_threads()).div_ceil(tasks)).max(MIN_SLAB_DEPTH);
    let partial = (0..depth.div_ceil(slab)).into_par_iter().map(|index| {
        let mut sums = Buffer::uninit(len);
        multiply(
            a,
            &panels,
            index * slab..depth.min((index + 1) * slab),
            &mut sums,
            &result_rows,
            false,
        );
        sums
    });
    let add = |mut total: Buffer, sums: Buffer| {
        add_scaled(&mut total, 1.0, &sums);
        total
    };
    partial.collect::<Vec<_>>().into_iter().reduce(add).unwrap_or_default()
}

fn multiply(
    a: View,
    b: &Panels,
    depth: Range<usize>,
    result: &mut [f32],
    result_rows: &[usize],
    accumulate: bool,
) {
    assert_eq!((a.columns.len(), a.rows.len()), (b.depth, result_rows.len()), "the shapes");
    let (result, steps) = (Shared::flat(result), &a.columns[depth.clone()]);
    let farthest_step = steps.iter().copied().max().expect("an inner dimension");
    assert!(
        result_rows.windows(2).all(|pair| pair[0].saturating_add(b.columns) <= pair[1]),
        "the result's rows overlap"
    );
    let across = b.columns.div_ceil(TASK_PANELS * b.width);
    (0..a.rows.len().div_ceil(TASK_ROWS) * across).into_par_iter().for_each(|index| {
        let (row, column) = (index / across * TASK_ROWS, index % across * TASK_PANELS * b.width);
        let (rows, columns) = (
            row..a.rows.len().min(row + TASK_ROWS),
            column..b.columns.min(column + TASK_PANELS * b.width),
        );
        assert!(
            a.rows[rows.clone()]
                .iter()
                .all(|row| row.saturating_add(farthest_step) < a.values.len()),
            "A's offsets"
        );
        let a = View { rows: &a.rows[rows.clone()], columns: steps, ..a };
        b.simd.dispatch(Task {
            a,
            b,
            first_step: depth.start,
            result,
            result_rows: &result_rows[rows],
            columns,
            accumulate,
        });
    });
}

/// Every element of `a` is in bounds, and no other task has these columns of these rows of the result.
struct Task<'a> {
    a: View<'a>,
    b: &'a Panels,
    first_step: usize,
    result: Shared<'a>,
    result_rows: &'a [usize],
    columns: Range<usize>,
    accumulate: bool,
}

impl WithSimd for Task<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match self.b.width / S::F32_LANES {
            1 => self.run::<S, 8, 1>(simd),
            2 => self.run::<S, 6, 2>(simd),
            _ => self.run::<S, 4, RECURRENT_VECTORS>(simd),
        }
    }
}

impl Task<'_> {
    #[inline(always)]
    fn run<S: Simd, const ROWS: usize, const VECTORS: usize>(self, simd: S) {
        let (Self { a, b, .. }, width) = (&self, VECTORS * S::F32_LANES);
        for (chunk, steps) in a.columns.chunks(CHUNK_DEPTH).enumerate() {
            for column in self.columns.clone().step_by(width) {
                let panel = &b.values
                    [column * b.depth + (self.first_step + chunk * CHUNK_DEPTH) * width..]
                    [..steps.len() * width];
                let len = width.min(self.columns.end - column);
                // Recurrent weights come from beyond the L2 cache, and few rows pass over them,
                // so each step of a tile asks for half a row of the next panel.
                let next = match column + width {
                    beside if beside < self.columns.end => {
                        beside * b.depth + chunk * CHUNK_DEPTH * width
                    }
                    _ => self.columns.start * b.depth + (chunk + 1) * CHUNK_DEPTH * width,
                };
                let mut ahead = b.values.as_ptr().wrapping_add(next);
                for (rows, targets) in a.rows.chunks(ROWS).zip(self.result_rows.chunks(ROWS)) {
                    let a = View { rows, columns: steps, ..*a };
                    // SAFETY: these are elements of the task's `a`, all of which are in bounds.
                    let sums = unsafe {
                        tile::<S, ROWS, VECTORS>(
                            simd,
                            a,
                            panel,
                            #[inline(always)]
                            || {
                                if VECTORS == RECURRENT_VECTORS {
                                    prefetch(ahead);
                                    ahead = ahead.wrapping_add(S::F32_LANES * VECTORS / 2);
                                }
                            },
                        )
                    };
                    for (sums, start) in sums.iter().zip(targets) {
                        // SAFETY: the range is part of this task's own columns of one of its own rows.
                        let target =
                            unsafe { self.result.row(0, start + column..start + column + len) };
                        write(simd, target, sums, self.accumulate || chunk > 0);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn write<S: Simd, const VECTORS: usize>(
    simd: S,
    target: &mut [f32],
    sums: &[S::f32s; VECTORS],
    add: bool,
) {
    if target.len() == VECTORS * S::F32_LANES {
        for (target, &sum) in target.chunks_exact_mut(S::F32_LANES).zip(sums) {
            store::<S>(target, if add { simd.add_f32s(load::<S>(target), sum) } else { sum });
        }
    } else {
        for (target, sum) in target.iter_mut().zip(bytemuck::cast_slice::<_, f32>(sums)) {
            *target = if add { *target + sum } else { *sum };
        }
    }
}

/// A view whose every element has been found in bounds, for values of a certain length.
#[derive(Clone, Copy)]
pub(crate) struct Checked<'a>(View<'a>);

impl<'a> Checked<'a> {
    pub fn new(view: View<'a>) -> Self {
        let [row, column] =
            [view.rows, view.columns].map(|offsets| offsets.iter().copied().max().unwrap_or(0));
        assert!(row.saturating_add(column) < view.values.len(), "A's offsets");
        Self(view)
    }

    #[inline(always)]
    pub fn with_values(self, values: &'a [f32]) -> Self {
        assert!(values.len() >= self.0.values.len());
        Self(View { values, ..self.0 })
    }

    /// A · B on this thread, where B and the result are one or two vectors wide.
    #[inline(always)]
    pub fn multiply<S: Simd>(self, simd: S, b: &[f32], result: &mut [f32], add: bool) {
        if b.len() == self.0.columns.len() * S::F32_LANES {
            self.multiply_in_tiles::<S, 8, 1>(simd, b, result, add);
        } else {
            self.multiply_in_tiles::<S, 6, 2>(simd, b, result, add);
        }
    }

    #[inline(always)]
    fn multiply_in_tiles<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        b: &[f32],
        result: &mut [f32],
        add: bool,
    ) {
        let (Self(a), width) = (self, VECTORS * S::F32_LANES);
        for (rows, targets) in a.rows.chunks(ROWS).zip(result.chunks_mut(ROWS * width)) {
            // SAFETY: these are elements of `a`, all of which are in bounds.
            let sums = unsafe {
                tile::<S, ROWS, VECTORS>(
                    simd,
                    View { rows, ..a },
                    b,
                    #[inline(always)]
                    || {},
                )
            };
            for (sums, target) in sums.iter().zip(targets.chunks_exact_mut(width)) {
                write(simd, target, sums, add);
            }
        }
    }
}

/// The product of a few rows and a panel, summed in registers. A short tile repeats its last row.
///
/// # Safety
/// Every element of `a` must be in bounds.
#[inline(always)]
unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    a: View,
    panel: &[f32],
    mut each_step: impl FnMut(),
) -> [[S::f32s; VECTORS]; ROWS] {
    let mut starts = [a.values.as_ptr(); ROWS];
    for (row, start) in starts.iter_mut().enumerate() {
        *start = start.wrapping_add(a.rows[row.min(a.rows.len() - 1)]);
    }
    // Opaque, so that they stay as pointers in registers and are not rebuilt from a base.
    let starts = std::hint::black_box(starts);
    let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
    for (&step, b_row) in a.columns.iter().zip(S::as_simd_f32s(panel).0.as_chunks::<VECTORS>().0) {
        each_step();
        for (sums, start) in sums.iter_mut().zip(starts) {
            // SAFETY: the caller's promise.
            let factor = simd.splat_f32s(unsafe { *start.add(step) });
            for (sum, &b) in sums.iter_mut().zip(b_row) {
                *sum = simd.mul_add_e_f32s(factor, b, *sum);
            }
        }
    }
    std::hint::black_box(sums)
}
