//! Ops that work element by element.

use std::sync::Arc;

use rayon::prelude::*;
use trainmark_kernels::rows::sigmoid;
use trainmark_kernels::vector::{TASK_ELEMENTS, add_scaled, rows_per_task};
use trainmark_kernels::{Buffer, vectorized};

use super::weights::{Cpu, Value};
use crate::layout::Spec;
use crate::ops::{Dropout, Rotary};

/// Makes a buffer in parallel. `fill` is given each stretch with the index of its first element.
#[inline(always)]
pub(super) fn filled(len: usize, fill: impl Fn(usize, &mut [f32]) + Sync) -> Buffer {
    let mut buffer = Buffer::uninit(len);
    buffer.par_chunks_mut(TASK_ELEMENTS).enumerate().for_each(|(task, values)| {
        vectorized(
            #[inline(always)]
            || fill(task * TASK_ELEMENTS, values),
        );
    });
    buffer
}

pub(super) fn parameter(cpu: &Cpu, spec: &Spec) -> Value {
    let param = spec.param;
    let copy = Value::constant(Buffer::copy_of(cpu.weights.of(param)), &*spec.shape);
    copy.recorded(&[], &[param], move |pass, dy| {
        if let Some(gradient) = pass.form.gradients().of(param) {
            add_scaled(gradient, 1.0, &dy);
        }
        Ok(())
    })
}

pub(super) fn add(a: &Value, b: &Value) -> Value {
    let left: &[f32] = &a.array;
    let right: &[f32] = &b.array;
    let sum = filled(
        left.len(),
        #[inline(always)]
        |start, sums| {
            for ((sum, a), b) in sums.iter_mut().zip(&left[start..]).zip(&right[start..]) {
                *sum = a + b;
            }
        },
    );
    Value::constant(sum, &a.shape).recorded(&[a, b], &[], |pass, dy| {
        if pass.wants(1) {
            pass.add(1, Buffer::copy_of(&dy))?;
        }
        pass.add(0, dy)
    })
}

pub(super) fn gate(gate: &Value, x: &Value) -> Value {
    let logits = Arc::clone(&gate.array);
    let values = Arc::clone(&x.array);
    let y = filled(
        values.len(),
        #[inline(always)]
        |start, y| {
            for ((y, &logit), value) in y.iter_mut().zip(&logits[start..]).zip(&values[start..]) {
                *y = logit * sigmoid(logit) * value;
            }
        },
    );
    Value::constant(y, &x.shape).recorded(&[gate, x], &[], move |pass, mut dy| {
        let d_gate = gate_backward(&logits, &values, &mut dy);
        pass.add(0, d_gate)?;
        pass.add(1, dy)
    })
}

/// Returns the gradient of the gate, and turns `dy` into that of the values.
fn gate_backward(logits: &[f32], values: &[f32], dy: &mut [f32]) -> Buffer {
    let mut d_gate = Buffer::uninit(dy.len());
    let tasks = (
        d_gate.par_chunks_mut(TASK_ELEMENTS),
        dy.par_chunks_mut(TASK_ELEMENTS),
        logits.par_chunks(TASK_ELEMENTS),
        values.par_chunks(TASK_ELEMENTS),
    );
    tasks.into_par_iter().for_each(|(d_gate, dy, logits, values)| {
        vectorized(
            #[inline(always)]
            || {
                let inputs = logits.iter().zip(values);
                for ((d_gate, dy), (&logit, value)) in d_gate.iter_mut().zip(dy).zip(inputs) {
                    let open = sigmoid(logit);
                    *d_gate = *dy * value * open * (1.0 + logit * (1.0 - open));
                    *dy *= logit * open;
                }
            },
        );
    });
    d_gate
}

pub(super) fn dropout(dropout: Dropout, x: &Value) -> Value {
    let mask = dropout.mask();
    let input: &[f32] = &x.array;
    let y = filled(
        input.len(),
        #[inline(always)]
        |start, y| {
            y.copy_from_slice(&input[start..start + y.len()]);
            mask.apply(y, start);
        },
    );
    Value::constant(y, &x.shape).recorded(&[x], &[], move |pass, mut dy| {
        apply_dropout(dropout, &mut dy);
        pass.add(0, dy)
    })
}

/// Multiplies by the mask in place. It is its own backward pass.
pub(super) fn apply_dropout(dropout: Dropout, values: &mut [f32]) {
    let mask = dropout.mask();
    if mask.is_off() {
        return;
    }
    values.par_chunks_mut(TASK_ELEMENTS).enumerate().for_each(|(task, values)| {
        vectorized(
            #[inline(always)]
            || mask.apply(values, task * TASK_ELEMENTS),
        );
    });
}

pub(super) fn rotary(rotary: &Rotary, x: &Value) -> Value {
    let rotary = rotary.clone();
    let width = x.width();
    let input: &[f32] = &x.array;
    let mut y = filled(input.len(), |start, y| y.copy_from_slice(&input[start..start + y.len()]));
    rotate(&rotary, &mut y, width, 1.0);
    // The transpose of a rotation is the rotation back.
    Value::constant(y, &x.shape).recorded(&[x], &[], move |pass, mut dy| {
        rotate(&rotary, &mut dy, width, -1.0);
        pass.add(0, dy)
    })
}

fn rotate(rotary: &Rotary, matrix: &mut [f32], width: usize, direction: f32) {
    const PAIRS_AT_ONCE: usize = 8;
    let pairs = rotary.pairs;
    let rows = (
        matrix.par_chunks_exact_mut(width),
        rotary.cosines.par_chunks_exact(pairs),
        rotary.sines.par_chunks_exact(pairs),
    );
    rows.into_par_iter().with_min_len(rows_per_task(width)).for_each(|(row, cosines, sines)| {
        vectorized(
            #[inline(always)]
            || {
                for head in row.chunks_exact_mut(2 * pairs) {
                    let (firsts, seconds) = head.split_at_mut(pairs);
                    // Narrow heads are vectorised only on copies of a constant length.
                    let whole = pairs / PAIRS_AT_ONCE * PAIRS_AT_ONCE;
                    let first_blocks = firsts.as_chunks_mut::<PAIRS_AT_ONCE>().0;
                    let second_blocks = seconds.as_chunks_mut::<PAIRS_AT_ONCE>().0;
                    for block in 0..first_blocks.len() {
                        let mut firsts = first_blocks[block];
                        let mut seconds = second_blocks[block];
                        let cosines = cosines.as_chunks::<PAIRS_AT_ONCE>().0[block];
                        let sines = sines.as_chunks::<PAIRS_AT_ONCE>().0[block];
                        rotate_pairs(&mut firsts, &mut seconds, &cosines, &sines, direction);
                        first_blocks[block] = firsts;
                        second_blocks[block] = seconds;
                    }
                    let firsts = &mut firsts[whole..];
                    let seconds = &mut seconds[whole..];
                    rotate_pairs(firsts, seconds, &cosines[whole..], &sines[whole..], direction);
                }
            },
        );
    });
}

#[inline(always)]
fn rotate_pairs(
    firsts: &mut [f32],
    seconds: &mut [f32],
    cosines: &[f64],
    sines: &[f64],
    direction: f32,
) {
    let angles = cosines.iter().zip(sines);
    for ((first, second), (&cosine, &sine)) in firsts.iter_mut().zip(seconds).zip(angles) {
        let cosine = cosine as f32;
        let sine = direction * sine as f32;
        let rotated_first = *first * cosine - *second * sine;
        *second = *second * cosine + *first * sine;
        *first = rotated_first;
    }
}
