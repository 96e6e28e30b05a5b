//! Layer norm and RMS norm.

use rayon::prelude::*;
use trainmark_kernels::vector::{add_scaled, multiply, rows_per_task};
use trainmark_kernels::{Buffer, rows, vectorized};

use super::weights::{Cpu, Value};
use crate::ops::Norm;

/// What the backward pass needs.
struct Saved {
    /// The rows before the gain and the offset.
    normalised: Buffer,
    /// What each row was multiplied by.
    scales: Vec<f32>,
}

/// One task's share of the parameters' gradients.
struct TaskSums {
    gain: Vec<f32>,
    offset: Vec<f32>,
}

pub(super) fn norm(cpu: &Cpu, layer: Norm, x: &Value) -> Value {
    let width = layer.width;
    let gain = cpu.weights.of(layer.gain);
    let offset = layer.offset.map(|offset| cpu.weights.of(offset));
    let mut y = Buffer::uninit(x.array.len());
    let mut saved = Saved { normalised: Buffer::uninit(y.len()), scales: vec![0.0; x.rows()] };

    let task_rows = rows_per_task(width);
    let tasks = (
        x.array.par_chunks(task_rows * width),
        saved.normalised.par_chunks_mut(task_rows * width),
        y.par_chunks_mut(task_rows * width),
        saved.scales.par_chunks_mut(task_rows),
    );
    tasks.into_par_iter().for_each(|(x, normalised, y, scales)| {
        vectorized(
            #[inline(always)]
            || {
                let rows = normalised.chunks_exact_mut(width).zip(y.chunks_exact_mut(width));
                for (((normalised, y), x), scale) in rows.zip(x.chunks_exact(width)).zip(scales) {
                    *scale = normalise_row(layer, normalised, x);
                    scale_and_shift(y, normalised, gain, offset);
                }
            },
        );
    });

    Value::constant(y, &x.shape).recorded(&[x], &layer.params(), move |pass, mut dy| {
        backward(pass.form, layer, &saved, &mut dy);
        pass.add(0, dy)
    })
}

/// Returns what the row was multiplied by.
#[inline(always)]
fn normalise_row(layer: Norm, normalised: &mut [f32], x: &[f32]) -> f32 {
    let mean = if layer.centres() { rows::mean(x) } else { 0.0 };
    let scale = rows::inverse_deviation(x, mean, layer.epsilon as f32);
    for (normalised, value) in normalised.iter_mut().zip(x) {
        *normalised = (value - mean) * scale;
    }
    scale
}

#[inline(always)]
fn scale_and_shift(y: &mut [f32], normalised: &[f32], gain: &[f32], offset: Option<&[f32]>) {
    let elements = y.iter_mut().zip(normalised).zip(gain);
    if let Some(offset) = offset {
        for (((y, x), gain), offset) in elements.zip(offset) {
            *y = x * gain + offset;
        }
    } else {
        for ((y, x), gain) in elements {
            *y = x * gain;
        }
    }
}

/// Turns the output's gradient into the input's, in place, and adds to those of the parameters.
fn backward(cpu: &Cpu, layer: Norm, saved: &Saved, dy: &mut [f32]) {
    let width = layer.width;
    let gain = cpu.weights.of(layer.gain);
    let task_rows = rows_per_task(width);
    let tasks = (
        dy.par_chunks_mut(task_rows * width),
        saved.normalised.par_chunks(task_rows * width),
        saved.scales.par_chunks(task_rows),
    );
    let run_task = |(dy, normalised, scales): (&mut [f32], &[f32], &[f32])| {
        let mut sums = TaskSums { gain: vec![0.0; width], offset: vec![0.0; width] };
        vectorized(
            #[inline(always)]
            || {
                let rows = dy.chunks_exact_mut(width).zip(normalised.chunks_exact(width));
                for ((dy, normalised), &scale) in rows.zip(scales) {
                    for ((sum, dy), x) in sums.gain.iter_mut().zip(&*dy).zip(normalised) {
                        *sum += dy * x;
                    }
                    add_scaled(&mut sums.offset, 1.0, dy);
                    multiply(dy, gain);
                    normalise_row_backward(layer, dy, normalised, scale);
                }
            },
        );
        sums
    };
    let task_sums: Vec<TaskSums> = tasks.into_par_iter().map(run_task).collect();

    let mut gradients = cpu.gradients();
    for sums in task_sums {
        if let Some(gradient) = gradients.of(layer.gain) {
            add_scaled(gradient, 1.0, &sums.gain);
        }
        if let Some(gradient) = layer.offset.and_then(|offset| gradients.of(offset)) {
            add_scaled(gradient, 1.0, &sums.offset);
        }
    }
}

#[inline(always)]
fn normalise_row_backward(layer: Norm, gradient: &mut [f32], normalised: &[f32], scale: f32) {
    if layer.centres() {
        return rows::normalise_backward(gradient, normalised, scale);
    }
    let along = rows::sum_of(gradient, normalised, |a, b| a * b) / gradient.len() as f32;
    for (gradient, value) in gradient.iter_mut().zip(normalised) {
        *gradient = scale * (*gradient - value * along);
    }
}
