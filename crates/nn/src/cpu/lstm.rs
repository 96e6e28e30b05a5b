//! The LSTM layer. The input's share of the gates is one product for all steps, and the recurrent
//! weights are packed once for the whole sequence.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use trainmark_kernels::vector::{add_scaled, rows_per_task};
use trainmark_kernels::{Buffer, PackedWeights, lstm, vectorized};

use super::elementwise::apply_dropout;
use super::linear;
use super::weights::{Cpu, Value, Weights};
use crate::ops::{Dropout, Lstm, Sequences, Step};

/// What one cell costs, in plain passes over an element. It decides how many rows make a task.
const FORWARD_COST: usize = 32;
const BACKWARD_COST: usize = 16;

/// What the backward pass needs. Each has a row for each step of each sequence.
struct Saved {
    /// All four, after their activation functions.
    gates: Buffer,
    cells: Buffer,
    /// The hidden state that the step started from.
    previous_hidden: Buffer,
}

fn elements(rows: &Range<usize>, width: usize) -> Range<usize> {
    rows.start * width..rows.end * width
}

pub(super) fn lstm(
    cpu: &Cpu,
    layer: Lstm,
    x: &Value,
    sequences: &Sequences,
    dropout: Dropout,
) -> Value {
    let input = Arc::clone(&x.array);
    let sequences = sequences.clone();
    let (mut y, saved) = forward(&cpu.weights, layer, &input, &sequences);
    apply_dropout(dropout, &mut y);
    let y = Value::constant(y, (sequences.rows(), layer.width()));
    y.recorded(&[x], &layer.params(), move |pass, mut dy| {
        apply_dropout(dropout, &mut dy);
        let d_gates = backward(pass.form, layer, saved, &sequences, dy);
        linear::add_bias_gradient(&mut pass.form.gradients(), layer.from_input, &d_gates);
        linear::backward_through_product(pass, layer.from_input, &input, &d_gates)
    })
}

/// Returns the hidden states.
fn forward(weights: &Weights, layer: Lstm, x: &[f32], sequences: &Sequences) -> (Buffer, Saved) {
    let width = layer.width();
    let hidden_bias = weights.of(layer.hidden_bias());
    let mut gates = linear::output_then(weights, layer.from_input, x, |start, gates| {
        add_scaled(gates, 1.0, &hidden_bias[start % hidden_bias.len()..]);
    });
    let mut cells = Buffer::uninit(sequences.rows() * width);
    let mut hidden = Buffer::uninit(sequences.rows() * width);
    let zeros = vec![0.0; width];
    let recurrent = weights.packed_of(layer.from_hidden);

    for Step { rows, previous_rows } in sequences.steps() {
        let gates = &mut gates[elements(&rows, 4 * width)];
        if let Some(previous) = &previous_rows {
            recurrent.add_product(&hidden[elements(previous, width)], gates);
        }
        let (earlier_cells, cells) = cells.split_at_mut(rows.start * width);
        let per_sequence = (
            gates.par_chunks_mut(4 * width),
            cells.par_chunks_mut(width),
            hidden[elements(&rows, width)].par_chunks_mut(width),
        );
        let tasks = per_sequence.into_par_iter().enumerate();
        tasks.with_min_len(rows_per_task(FORWARD_COST * width)).for_each(
            |(place, (gates, cell, hidden))| {
                let previous_cell = match &previous_rows {
                    Some(previous) => &earlier_cells[(previous.start + place) * width..],
                    None => &zeros[..],
                };
                vectorized(
                    #[inline(always)]
                    || lstm::forward(gates, previous_cell, cell, hidden),
                );
            },
        );
    }
    let previous_hidden = shifted_by_one_step(&hidden, sequences, width);
    (hidden, Saved { gates, cells, previous_hidden })
}

fn shifted_by_one_step(hidden: &[f32], sequences: &Sequences, width: usize) -> Buffer {
    let mut shifted = Buffer::uninit(hidden.len());
    for Step { rows, previous_rows } in sequences.steps() {
        let target = &mut shifted[elements(&rows, width)];
        match previous_rows {
            Some(previous) => target.copy_from_slice(&hidden[elements(&previous, width)]),
            None => target.fill(0.0),
        }
    }
    shifted
}

/// Adds to the gradients of the recurrent parameters, and returns the gradient of the gates.
fn backward(
    cpu: &Cpu,
    layer: Lstm,
    saved: Saved,
    sequences: &Sequences,
    mut d_hidden: Buffer,
) -> Buffer {
    let width = layer.width();
    // Step by step, the gates are replaced by their gradients.
    let Saved { mut gates, cells, previous_hidden } = saved;
    let mut d_cells = vec![0.0; sequences.lengths().len() * width];
    let zeros = vec![0.0; width];
    let recurrent =
        PackedWeights::pack(cpu.weights.matrix_of(layer.from_hidden), cpu.weights.arithmetic);

    for Step { rows, previous_rows } in sequences.steps().rev() {
        let gates = &mut gates[elements(&rows, 4 * width)];
        let tasks = gates.par_chunks_mut(4 * width).zip(d_cells.par_chunks_mut(width)).enumerate();
        tasks.with_min_len(rows_per_task(BACKWARD_COST * width)).for_each(
            |(place, (gates, d_cell))| {
                let start = (rows.start + place) * width;
                let previous_cell = match &previous_rows {
                    Some(previous) => &cells[(previous.start + place) * width..],
                    None => &zeros[..],
                };
                let both_cells = [previous_cell, &cells[start..]];
                vectorized(
                    #[inline(always)]
                    || lstm::backward(gates, both_cells, &d_hidden[start..], d_cell),
                );
            },
        );
        if let Some(previous) = previous_rows {
            recurrent.add_product(gates, &mut d_hidden[elements(&previous, width)]);
        }
    }
    linear::add_weight_gradient(cpu, layer.from_hidden, &previous_hidden, &gates);
    linear::add_bias_gradient(&mut cpu.gradients(), layer.from_hidden, &gates);
    gates
}

/// One step, with no backward pass. Returns the new hidden state and the new cell.
pub(super) fn step(cpu: &Cpu, layer: Lstm, x: &Value, hidden: &Value, cell: &Value) -> [Value; 2] {
    let width = layer.width();
    let mut gates = linear::step(&cpu.weights, layer.from_input, &x.array);
    linear::add_step(&cpu.weights, layer.from_hidden, &hidden.array, &mut gates);
    let mut new_hidden = Buffer::uninit(cell.array.len());
    let mut new_cell = Buffer::uninit(cell.array.len());
    for (row, gates) in gates.chunks_mut(4 * width).enumerate() {
        let own = elements(&(row..row + 1), width);
        let previous_cell = &cell.array[own.clone()];
        let cell = &mut new_cell[own.clone()];
        let hidden = &mut new_hidden[own];
        vectorized(
            #[inline(always)]
            || lstm::forward(gates, previous_cell, cell, hidden),
        );
    }
    [Value::constant(new_hidden, &cell.shape), Value::constant(new_cell, &cell.shape)]
}
