//! The LSTM layer. The input's share of the gates is one product for all steps, and the recurrent
//! weights are packed once for the whole sequence.
//!
//! In a wide layer the threads share each step. In a narrow one a step is too short for that, so
//! each thread takes a *group* of sequences through all steps.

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
const FORWARD_COST: usize = 16;
const BACKWARD_COST: usize = 8;

/// A layer up to this width is narrow: each core's L2 cache can hold all its recurrent weights.
const MAX_NARROW_WIDTH: usize = 128;
/// A group has a multiple of so many sequences, which is the height of the products' tiles.
const TILE_SEQUENCES: usize = 4;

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

/// One group's rows of a matrix, for each step at which it has any.
type GroupRows<'a> = Vec<&'a mut [f32]>;

/// Deals a matrix out to the groups. A group is some neighbouring places within each step.
fn rows_by_group<'a>(
    matrix: &'a mut [f32],
    layer: Lstm,
    sequences: &Sequences,
) -> Vec<GroupRows<'a>> {
    let count = sequences.lengths().len();
    let group_size = if layer.width() <= MAX_NARROW_WIDTH {
        count.div_ceil(rayon::current_num_threads()).next_multiple_of(TILE_SEQUENCES)
    } else {
        count
    };
    let row_len = matrix.len() / sequences.rows();
    let mut groups = Vec::new();
    groups.resize_with(count.div_ceil(group_size), Vec::new);
    let mut rest = matrix;
    for step in sequences.steps() {
        let (of_step, later) = rest.split_at_mut(step.rows.len() * row_len);
        for (group, rows) in groups.iter_mut().zip(of_step.chunks_mut(group_size * row_len)) {
            group.push(rows);
        }
        rest = later;
    }
    groups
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
    let recurrent =
        PackedWeights::pack(weights.matrix_of(layer.from_hidden).transposed(), weights.arithmetic);
    let groups = (
        rows_by_group(&mut gates, layer, sequences),
        rows_by_group(&mut cells, layer, sequences),
        rows_by_group(&mut hidden, layer, sequences),
    );
    groups.into_par_iter().for_each(|(gates, cells, hidden)| {
        forward_group(&recurrent, width, gates, cells, hidden);
    });
    let previous_hidden = shifted_by_one_step(&hidden, sequences, width);
    (hidden, Saved { gates, cells, previous_hidden })
}

/// The gates come with the input's share, and are left activated.
fn forward_group(
    recurrent: &PackedWeights,
    width: usize,
    gates: GroupRows,
    cells: GroupRows,
    hidden: GroupRows,
) {
    let zeros = vec![0.0; cells.first().map_or(0, |first| first.len())];
    let mut previous_cells = &zeros[..];
    let mut previous_hidden: Option<&[f32]> = None;
    for ((gates, cells), hidden) in gates.into_iter().zip(cells).zip(hidden) {
        if let Some(previous) = previous_hidden {
            recurrent.add_product(&previous[..hidden.len()], gates);
        }
        let per_sequence = (
            gates.par_chunks_mut(4 * width),
            previous_cells.par_chunks(width),
            cells.par_chunks_mut(width),
            hidden.par_chunks_mut(width),
        );
        let tasks = per_sequence.into_par_iter().with_min_len(rows_per_task(FORWARD_COST * width));
        tasks.for_each(|(gates, previous_cell, cell, hidden)| {
            vectorized(
                #[inline(always)]
                || lstm::forward(gates, previous_cell, cell, hidden),
            );
        });
        previous_cells = cells;
        previous_hidden = Some(hidden);
    }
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
    let Saved { mut gates, mut cells, previous_hidden } = saved;
    let recurrent =
        PackedWeights::pack(cpu.weights.matrix_of(layer.from_hidden), cpu.weights.arithmetic);
    let groups = (
        rows_by_group(&mut gates, layer, sequences),
        rows_by_group(&mut cells, layer, sequences),
        rows_by_group(&mut d_hidden, layer, sequences),
    );
    groups.into_par_iter().for_each(|(gates, cells, d_hidden)| {
        backward_group(&recurrent, width, gates, &cells, d_hidden);
    });
    linear::add_weight_gradient(cpu, layer.from_hidden, &previous_hidden, &gates);
    linear::add_bias_gradient(&mut cpu.gradients(), layer.from_hidden, &gates);
    gates
}

/// Goes from the last step to the first, and adds to `d_hidden` what each passes to the one before.
fn backward_group(
    recurrent: &PackedWeights,
    width: usize,
    gates: GroupRows,
    cells: &GroupRows,
    mut d_hidden: GroupRows,
) {
    let zeros = vec![0.0; cells.first().map_or(0, |first| first.len())];
    let mut d_cells = zeros.clone();
    for (step, gates) in gates.into_iter().enumerate().rev() {
        let previous_cells = if step == 0 { &zeros[..] } else { &*cells[step - 1] };
        let per_sequence = (
            gates.par_chunks_mut(4 * width),
            previous_cells.par_chunks(width),
            cells[step].par_chunks(width),
            d_hidden[step].par_chunks(width),
            d_cells.par_chunks_mut(width),
        );
        let tasks = per_sequence.into_par_iter().with_min_len(rows_per_task(BACKWARD_COST * width));
        tasks.for_each(|(gates, previous_cell, cell, d_hidden, d_cell)| {
            vectorized(
                #[inline(always)]
                || lstm::backward(gates, [previous_cell, cell], d_hidden, d_cell),
            );
        });
        if step > 0 {
            recurrent.add_product(gates, &mut d_hidden[step - 1][..cells[step].len()]);
        }
    }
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
