//! Element-wise passes and reductions.

use rayon::prelude::*;

#[allow(deprecated)]
pub use crate::compat::{approach, descend};
use crate::vectorized;

/// Elements in one task of a parallel pass: enough to outweigh handing it to another thread.
pub const TASK_ELEMENTS: usize = 1 << 13;

/// How many rows of `width` elements make one task.
pub fn rows_per_task(width: usize) -> usize {
    TASK_ELEMENTS.div_ceil(width.max(1))
}

/// Adds `scale` times `source` to `target`, as far as both reach.
#[inline(always)]
pub fn add_scaled(target: &mut [f32], scale: f32, source: &[f32]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += scale * source;
    }
}

/// Multiplies `target` by `factors` element by element, as far as both reach.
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
    let task_len = 4 * rows_per_task(width) * width;
    if matrix.len() <= task_len {
        return sum_rows(matrix, sums);
    }
    // The tasks' sums are added in a fixed order, unlike those of a parallel reduction.
    let mut task_sums = vec![0.0; matrix.len().div_ceil(task_len) * width];
    let tasks = matrix.par_chunks(task_len).zip(task_sums.par_chunks_mut(width));
    tasks.for_each(|(rows, sums)| sum_rows(rows, sums));
    sum_rows(&task_sums, sums);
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
    let tasks = values.par_chunks_mut(TASK_ELEMENTS).zip(goals.par_chunks(TASK_ELEMENTS));
    tasks.for_each(|(values, goals)| {
        vectorized(
            #[inline(always)]
            || {
                for (value, goal) in values.iter_mut().zip(goals) {
                    *value += share * (goal - *value);
                }
            },
        );
    });
}
