//! Element-wise passes and reductions.

use rayon::prelude::*;

#[allow(deprecated)]
pub use crate::compat::{approach, descend};
use crate::vectorized;

/// Elements in one task of a parallel pass: enough to outweigh handing it to another thread.
pub const TASK_ELEMENTS: usize = 1 << 15;

/// How many rows of `width` elements make one task.
pub fn rows_per_task(width: usize) -> usize {
    TASK_ELEMENTS.div_ceil(width.max(1))
}

#[inline(always)]
pub fn add_scaled(target: &mut [f32], scale: f32, source: &[f32]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += scale * source;
    }
}

#[inline(always)]
pub fn multiply(target: &mut [f32], factors: &[f32]) {
    for (target, factor) in target.iter_mut().zip(factors) {
        *target *= factor;
    }
}

/// Adds the sum of each column of a row-major matrix to `sums`.
pub fn add_column_sums(sums: &mut [f32], matrix: &[f32]) {
    let width = sums.len();
    let sum_rows = |rows: &[f32], sums: &mut [f32]| {
        vectorized(
            #[inline(always)]
            || {
                for row in rows.chunks_exact(width) {
                    add_scaled(sums, 1.0, row);
                }
            },
        );
    };
    let task = 4 * rows_per_task(width) * width;
    if matrix.len() <= task {
        return sum_rows(matrix, sums);
    }
    // Partial sums are combined in a fixed order, unlike those of a parallel reduction.
    let mut partial = vec![0.0; matrix.len().div_ceil(task) * width];
    (matrix.par_chunks(task).zip(partial.par_chunks_mut(width)))
        .for_each(|(rows, sums)| sum_rows(rows, sums));
    sum_rows(&partial, sums);
}

/// One step of plain SGD. The gradients are left at zero.
pub fn sgd_update(values: &mut [f32], gradients: &mut [f32], rate: f32) {
    let tasks = values.par_chunks_mut(TASK_ELEMENTS).zip(gradients.par_chunks_mut(TASK_ELEMENTS));
    tasks.for_each(|(values, gradients)| {
        vectorized(
            #[inline(always)]
            || {
                for (value, gradient) in values.iter_mut().zip(gradients) {
                    *value -= rate * std::mem::take(gradient);
                }
            },
        );
    });
}

/// Moves each value this share of the way to its goal.
pub fn lerp(values: &mut [f32], goals: &[f32], share: f32) {
    values.par_chunks_mut(TASK_ELEMENTS).zip(goals.par_chunks(TASK_ELEMENTS)).for_each(
        |(values, goals)| {
            values
                .iter_mut()
                .zip(goals)
                .for_each(|(value, goal)| *value += share * (goal - *value));
        },
    );
}
