//! Contractions: products of matrices whose element (i, j) lies at `rows[i] + columns[j]`.
//!
//! A convolution and both its gradients are such products, with voxels on one side and taps and
//! channels on the other. So they read the volume in place, and need no im2col buffer.

mod packed_weights;
mod pairing;
mod panels;
mod task;
mod tile;

use std::ops::Range;

use rayon::prelude::*;

pub use self::packed_weights::PackedWeights;
use self::pairing::Pairing;
use self::panels::Panels;
use self::task::{CHUNK_STEPS, Task};
pub(crate) use self::tile::CheckedView;
use crate::shared::Shared;
use crate::simd::Write;
use crate::vector::add_scaled;
use crate::{Arithmetic, Buffer};

/// The height of a task, which is a multiple of the height of every tile.
const TASK_ROWS: usize = 216;
/// The width of a task.
const TASK_PANELS: usize = 4;
/// The width of a convolution's panels.
const CONVOLUTION_VECTORS: usize = 2;

/// A matrix whose element (i, j) is `values[rows[i] + columns[j]]`.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub values: &'a [f32],
    pub rows: &'a [usize],
    pub columns: &'a [usize],
}

/// So many offsets, `stride` apart.
pub(crate) fn offsets(count: usize, stride: usize) -> Vec<usize> {
    (0..count).map(|index| index * stride).collect()
}

/// Where a product goes. Its row i starts at `rows[i]`, and those places ascend and do not overlap.
pub(crate) struct Target<'a> {
    pub values: &'a mut [f32],
    pub rows: &'a [usize],
}

/// The product A · B, yet to be computed.
pub(crate) struct Contraction<'a> {
    pub a: View<'a>,
    pub b: View<'a>,
    pub arithmetic: Arithmetic,
}

impl Contraction<'_> {
    pub fn store(&self, target: Target) {
        self.with_words(|a, b| multiply(a, b, 0..b.steps, target, Write::Store));
    }

    /// The product, row-major, where the result is small and the inner dimension long. The
    /// threads then share the inner dimension, in slabs whose sums are added in a fixed order.
    pub fn compute_deep(&self) -> Buffer {
        const MIN_SLAB_STEPS: usize = 4 * CHUNK_STEPS;
        const TASKS_PER_THREAD: usize = 8;
        self.with_words(|a, b| {
            let tasks_per_slab = a.rows.len().div_ceil(TASK_ROWS) * b.tasks_across();
            let slabs = (TASKS_PER_THREAD * rayon::current_num_threads()).div_ceil(tasks_per_slab);
            let slab_steps = b.steps.div_ceil(slabs).max(MIN_SLAB_STEPS);
            let rows = offsets(a.rows.len(), b.columns);
            let multiply_slab = |start: usize| {
                let mut sums = Buffer::uninit(rows.len() * b.columns);
                let steps = start..b.steps.min(start + slab_steps);
                multiply(a, b, steps, Target { values: &mut sums, rows: &rows }, Write::Store);
                sums
            };
            let starts = (0..b.steps).into_par_iter().step_by(slab_steps);
            let mut slab_sums: Vec<Buffer> = starts.map(multiply_slab).collect();
            let mut total = slab_sums.remove(0);
            for sums in slab_sums {
                add_scaled(&mut total, 1.0, &sums);
            }
            total
        })
    }

    /// Calls `work` with both operands as words of the arithmetic, and with B packed.
    fn with_words<R>(&self, work: impl FnOnce(View, &Panels) -> R) -> R {
        let panels = Panels::pack(self.b, CONVOLUTION_VECTORS, self.arithmetic);
        match self.arithmetic {
            Arithmetic::F32 => work(self.a, &panels),
            Arithmetic::Bf16 => {
                let pairing = Pairing::of(self.a.columns);
                let words = pairing.words_of(self.a.values);
                let a = View { values: &words, rows: self.a.rows, columns: &pairing.offsets };
                work(a, &panels.paired(&pairing))
            }
        }
    }
}

/// Writes the product of these steps of A and B, in parallel.
fn multiply(a: View, b: &Panels, steps: Range<usize>, target: Target, write: Write) {
    assert_eq!((a.columns.len(), a.rows.len()), (b.steps, target.rows.len()), "the shapes");
    let are_apart = |pair: &[usize]| pair[0].saturating_add(b.columns) <= pair[1];
    assert!(target.rows.windows(2).all(are_apart), "the result's rows overlap");
    let a = CheckedView::new(View { columns: &a.columns[steps.clone()], ..a });
    let result = Shared::new(target.values);
    let row_count = target.rows.len();
    let task_columns = TASK_PANELS * b.width;
    let across = b.tasks_across();

    (0..row_count.div_ceil(TASK_ROWS) * across).into_par_iter().for_each(|index| {
        let first_row = index / across * TASK_ROWS;
        let first_column = index % across * task_columns;
        let rows = first_row..row_count.min(first_row + TASK_ROWS);
        let task = Task {
            a: a.rows(rows.clone()),
            b,
            first_step: steps.start,
            result,
            result_rows: &target.rows[rows],
            columns: first_column..b.columns.min(first_column + task_columns),
            write,
        };
        b.arithmetic.dispatch(b.vectors, task);
    });
}
