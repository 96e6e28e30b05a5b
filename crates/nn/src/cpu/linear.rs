//! The linear layer, and its parts for the blocks that hold one.

use std::sync::Arc;

use rayon::prelude::*;
use trainmark_kernels::vector::{
    TASK_ELEMENTS, add_column_sums, add_scaled, multiply, rows_per_task,
};
use trainmark_kernels::{Buffer, Matrix, MatrixMut, Product, rows, vectorized};

use super::elementwise::apply_dropout;
use super::weights::{Cpu, Gradients, Pass, Value, Weights};
use crate::Result;
use crate::ops::{Dropout, Epilogue, Linear};

/// The places of the inputs on the tape.
const X: usize = 0;
const SKIP: usize = 1;

/// What the backward pass of an epilogue needs.
enum Saved {
    Nothing,
    /// The output, which is positive where the slope is 1.
    Relu(Arc<Buffer>),
    /// The function's derivative at each element.
    Slopes(Buffer),
    Residual(Dropout),
}

pub(super) fn linear(cpu: &Cpu, layer: Linear, x: &Value, epilogue: Epilogue) -> Result<Value> {
    let weights = &cpu.weights;
    let input = Arc::clone(&x.array);
    let mut inputs = vec![x];
    let (y, saved) = match epilogue {
        Epilogue::None => (Arc::new(output(weights, layer, &input)), Saved::Nothing),
        Epilogue::Relu => {
            let y = Arc::new(output_then(
                weights,
                layer,
                &input,
                #[inline(always)]
                |_, sums| rectify(sums),
            ));
            (Arc::clone(&y), Saved::Relu(y))
        }
        Epilogue::Gelu => {
            let mut y = output(weights, layer, &input);
            let slopes = gelu(&mut y);
            (Arc::new(y), Saved::Slopes(slopes))
        }
        Epilogue::Tanh => {
            let mut y = output(weights, layer, &input);
            let slopes = tanh(&mut y);
            (Arc::new(y), Saved::Slopes(slopes))
        }
        Epilogue::Residual { skip, dropout } => {
            let skip = skip.cpu()?;
            inputs.push(skip);
            let y = residual(weights, layer, &input, &skip.array, dropout);
            (Arc::new(y), Saved::Residual(dropout))
        }
    };
    let y = Value::constant(y, (x.rows(), layer.outputs));
    Ok(y.recorded(&inputs, &layer.params(), move |pass, dy| {
        backward(pass, layer, &input, saved, dy)
    }))
}

fn backward(pass: &mut Pass, layer: Linear, x: &[f32], saved: Saved, mut dy: Buffer) -> Result<()> {
    let cpu = pass.form;
    match saved {
        Saved::Nothing => add_bias_gradient(&mut cpu.gradients(), layer, &dy),
        Saved::Relu(y) => apply_slopes_and_add_bias_gradient(
            &mut cpu.gradients(),
            layer,
            &mut dy,
            #[inline(always)]
            |start, row| keep_where_positive(row, &y[start..]),
        ),
        Saved::Slopes(slopes) => apply_slopes_and_add_bias_gradient(
            &mut cpu.gradients(),
            layer,
            &mut dy,
            #[inline(always)]
            |start, row| multiply(row, &slopes[start..]),
        ),
        Saved::Residual(dropout) if dropout.is_off() => {
            // The branch and the skip connection have the same gradient, so it needs no copy.
            add_bias_gradient(&mut cpu.gradients(), layer, &dy);
            backward_through_product(pass, layer, x, &dy)?;
            return pass.add(SKIP, dy);
        }
        Saved::Residual(dropout) => {
            pass.add(SKIP, Buffer::copy_of(&dy))?;
            apply_dropout(dropout, &mut dy);
            add_bias_gradient(&mut cpu.gradients(), layer, &dy);
        }
    }
    backward_through_product(pass, layer, x, &dy)
}

/// Adds to the gradients of the weight and of the op's first input, which is `x`.
pub(super) fn backward_through_product(
    pass: &mut Pass,
    layer: Linear,
    x: &[f32],
    dy: &[f32],
) -> Result<()> {
    let cpu = pass.form;
    if !pass.wants(X) {
        add_weight_gradient(cpu, layer, x, dy);
        return Ok(());
    }
    let partial_sum = pass.take_partial_sum(X);
    let compute_dx = || {
        let product = input_gradient(&cpu.weights, layer, dy);
        if let Some(mut sum) = partial_sum {
            product.add_to(MatrixMut::new(&mut sum, layer.inputs));
            sum
        } else {
            let mut dx = Buffer::uninit(x.len());
            product.store(MatrixMut::new(&mut dx, layer.inputs));
            dx
        }
    };
    // Side by side, the threads wait for one another once rather than after each product.
    let (dx, ()) = rayon::join(compute_dx, || add_weight_gradient(cpu, layer, x, dy));
    pass.add(X, dx)
}

/// `x · weightᵀ + bias`
pub(super) fn output(weights: &Weights, layer: Linear, x: &[f32]) -> Buffer {
    output_then(weights, layer, x, |_, _| {})
}

/// As [`output`], but `then` may change each stretch of a row while it is still in cache. It is
/// given the index of the stretch's first element.
pub(super) fn output_then(
    weights: &Weights,
    layer: Linear,
    x: &[f32],
    then: impl Fn(usize, &mut [f32]) + Sync,
) -> Buffer {
    let bias = layer.bias.map(|bias| weights.of(bias));
    let finish = |row: usize, column: usize, sums: &mut [f32]| {
        vectorized(
            #[inline(always)]
            || {
                if let Some(bias) = bias {
                    add_scaled(sums, 1.0, &bias[column..]);
                }
                then(row * layer.outputs + column, sums);
            },
        );
    };
    let mut y = Buffer::uninit(x.len() / layer.inputs * layer.outputs);
    weights
        .product(Matrix::new(x, layer.inputs), weights.matrix_of(layer).transposed())
        .then(&finish)
        .store(MatrixMut::new(&mut y, layer.outputs));
    y
}

/// As [`output`], for a few rows and with weights that stay packed between calls.
pub(super) fn step(weights: &Weights, layer: Linear, x: &[f32]) -> Buffer {
    let mut y = Buffer::zeros(x.len() / layer.inputs * layer.outputs);
    add_step(weights, layer, x, &mut y);
    y
}

/// As [`step`], but it adds to `y`.
pub(super) fn add_step(weights: &Weights, layer: Linear, x: &[f32], y: &mut [f32]) {
    weights.packed_of(layer).add_product(x, y);
    if let Some(bias) = layer.bias {
        for row in y.chunks_exact_mut(layer.outputs) {
            add_scaled(row, 1.0, weights.of(bias));
        }
    }
}

fn residual(weights: &Weights, layer: Linear, x: &[f32], skip: &[f32], dropout: Dropout) -> Buffer {
    let mask = dropout.mask();
    output_then(
        weights,
        layer,
        x,
        #[inline(always)]
        |start, branch| {
            mask.apply(branch, start);
            add_scaled(branch, 1.0, &skip[start..]);
        },
    )
}

/// The product that gives the gradient of `x`, for the caller to store or add.
pub(super) fn input_gradient<'a>(
    weights: &'a Weights,
    layer: Linear,
    dy: &'a [f32],
) -> Product<'a> {
    weights.product(Matrix::new(dy, layer.outputs), weights.matrix_of(layer))
}

pub(super) fn add_weight_gradient(cpu: &Cpu, layer: Linear, x: &[f32], dy: &[f32]) {
    if let Some(gradient) = cpu.gradients().of(layer.weight) {
        cpu.weights
            .product(Matrix::new(dy, layer.outputs).transposed(), Matrix::new(x, layer.inputs))
            .add_to(MatrixMut::new(gradient, layer.inputs));
    }
}

pub(super) fn add_bias_gradient(gradients: &mut Gradients, layer: Linear, dy: &[f32]) {
    if let Some(gradient) = layer.bias.and_then(|bias| gradients.of(bias)) {
        add_column_sums(gradient, dy);
    }
}

/// Takes `dy` back through the activation function and sums its columns, in one pass over it.
///
/// `apply_slopes` is given each row with the index of its first element.
fn apply_slopes_and_add_bias_gradient(
    gradients: &mut Gradients,
    layer: Linear,
    dy: &mut [f32],
    apply_slopes: impl Fn(usize, &mut [f32]) + Sync,
) {
    let width = layer.outputs;
    let mut unused_sums = Vec::new();
    let bias_gradient = match layer.bias.and_then(|bias| gradients.of(bias)) {
        Some(gradient) => gradient,
        None => {
            unused_sums.resize(width, 0.0);
            &mut unused_sums
        }
    };
    let process = |start: usize, rows: &mut [f32], sums: &mut [f32]| {
        vectorized(
            #[inline(always)]
            || {
                for (index, row) in rows.chunks_exact_mut(width).enumerate() {
                    apply_slopes(start + index * width, row);
                    add_scaled(sums, 1.0, row);
                }
            },
        );
    };
    let task_len = 4 * rows_per_task(width) * width;
    if dy.len() <= task_len {
        return process(0, dy, bias_gradient);
    }
    // The tasks' sums are added in a fixed order, so that the result does not depend on timing.
    let mut task_sums = vec![0.0; dy.len().div_ceil(task_len) * width];
    let tasks = dy.par_chunks_mut(task_len).zip(task_sums.par_chunks_mut(width));
    tasks.enumerate().for_each(|(task, (rows, sums))| process(task * task_len, rows, sums));
    for sums in task_sums.chunks_exact(width) {
        add_scaled(bias_gradient, 1.0, sums);
    }
}

/// The mask that keeps a float. It is hidden, since a compiler that sees a value stay as it is
/// uses masked stores, and AMD's processors do those slowly.
#[inline(always)]
fn all_bits() -> u32 {
    std::hint::black_box(u32::MAX)
}

/// Unlike `max`, this lets a NaN through to the loss.
#[inline(always)]
pub(super) fn rectify(values: &mut [f32]) {
    let all_bits = all_bits();
    for value in values {
        let kept_bits = if *value < 0.0 { 0 } else { all_bits };
        *value = f32::from_bits(value.to_bits() & kept_bits);
    }
}

#[inline(always)]
fn keep_where_positive(gradients: &mut [f32], outputs: &[f32]) {
    let all_bits = all_bits();
    for (gradient, &output) in gradients.iter_mut().zip(outputs) {
        let kept_bits = if output > 0.0 { all_bits } else { 0 };
        *gradient = f32::from_bits(gradient.to_bits() & kept_bits);
    }
}

/// Works in place, and returns the slopes.
fn gelu(values: &mut [f32]) -> Buffer {
    let mut slopes = Buffer::uninit(values.len());
    let tasks = values.par_chunks_mut(TASK_ELEMENTS).zip(slopes.par_chunks_mut(TASK_ELEMENTS));
    tasks.for_each(|(values, slopes)| {
        vectorized(
            #[inline(always)]
            || rows::gelu(values, slopes),
        );
    });
    slopes
}

/// Works in place, and returns the slopes.
fn tanh(values: &mut [f32]) -> Buffer {
    let mut slopes = Buffer::uninit(values.len());
    let tasks = values.par_chunks_mut(TASK_ELEMENTS).zip(slopes.par_chunks_mut(TASK_ELEMENTS));
    tasks.for_each(|(values, slopes)| {
        for (value, slope) in values.iter_mut().zip(slopes) {
            *value = value.tanh();
            *slope = 1.0 - *value * *value;
        }
    });
    slopes
}
