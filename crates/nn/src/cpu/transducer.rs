//! The joint network and the transducer's loss, a block of cells at a time.
//!
//! The loss ends the model, so a block's gradients are computed while its logits are still at hand.

use std::ops::Range;

use rayon::prelude::*;
use trainmark_kernels::lattice::occupancies;
use trainmark_kernels::vector::{add_column_sums, add_scaled, rows_per_task};
use trainmark_kernels::{Buffer, Matrix, MatrixMut, rows, vectorized};

use super::weights::{Cpu, Term, Value, Weights};
use super::{linear, losses};
use crate::Result;
use crate::ops::{Cell, Joint, JointInput, Lattice, Linear};
use crate::profile::count_backward_flops_now;

/// The two ways out of a cell: by blank, and by the next label.
///
/// It first holds their log-probabilities. `occupancies` replaces those by the probability that an
/// alignment of the utterance takes each way.
type Ways = [f32; 2];

pub(super) fn logits(cpu: &Cpu, joint: Joint, encoded: &Value, predicted: &Value) -> Value {
    let mut hidden = Buffer::copy_of(&encoded.array);
    add_scaled(&mut hidden, 1.0, &predicted.array);
    linear::rectify(&mut hidden);
    let logits = linear::step(&cpu.weights, joint.output, &hidden);
    Value::constant(logits, (encoded.rows(), joint.output.outputs))
}

pub(super) fn loss(cpu: &Cpu, joint: Joint, input: &JointInput) -> Result<Term> {
    let encoded = input.encoded.cpu()?;
    let predicted = input.predicted.cpu()?;
    let output = joint.output;
    let network = Network {
        joint,
        weights: &cpu.weights,
        encoded: &encoded.array,
        predicted: &predicted.array,
        input,
        cells: input.cells(joint),
    };
    let mut sums = GradientSums {
        weight: Buffer::zeros(output.inputs * output.outputs),
        bias: Buffer::zeros(output.outputs),
        encoded: Buffer::zeros(encoded.array.len()),
        predicted: Buffer::zeros(predicted.array.len()),
    };
    let mut total = 0.0;
    for group in groups(&input.lattices, joint.block_cells) {
        total += network.run_group(group, &mut sums);
    }
    count_backward_flops_now();

    Ok(Term::new(total.into(), &[encoded, predicted], move |pass, weight| {
        let weight = weight as f32;
        let cpu = pass.form;
        let mut gradients = cpu.gradients();
        if let Some(gradient) = gradients.of(output.weight) {
            add_scaled(gradient, weight, &sums.weight);
        }
        if let Some(gradient) = output.bias.and_then(|bias| gradients.of(bias)) {
            add_scaled(gradient, weight, &sums.bias);
        }
        losses::scale(&mut sums.encoded, weight);
        losses::scale(&mut sums.predicted, weight);
        pass.add(0, sums.encoded)?;
        pass.add(1, sums.predicted)
    }))
}

/// Runs of whole utterances that fit one block. An utterance that is too long is a group alone.
fn groups(lattices: &[Lattice], block_cells: usize) -> Vec<&[Lattice]> {
    let mut groups = Vec::new();
    let mut rest = lattices;
    while let Some(first) = rest.first() {
        let fitting =
            rest.partition_point(|lattice| lattice.cells.end - first.cells.start <= block_cells);
        let (group, after) = rest.split_at(fitting.max(1));
        groups.push(group);
        rest = after;
    }
    groups
}

/// The gradients of the loss at a weight of 1.
struct GradientSums {
    weight: Buffer,
    bias: Buffer,
    encoded: Buffer,
    predicted: Buffer,
}

struct Network<'a> {
    joint: Joint,
    weights: &'a Weights,
    encoded: &'a [f32],
    predicted: &'a [f32],
    input: &'a JointInput<'a>,
    cells: Vec<Cell>,
}

/// The forward pass of some consecutive cells.
struct Block {
    cells: Range<usize>,
    hidden: Buffer,
    probabilities: Buffer,
}

impl Network<'_> {
    /// Returns the sum of the group's losses.
    fn run_group(&self, group: &[Lattice], sums: &mut GradientSums) -> f64 {
        let block_cells = self.joint.block_cells;
        let start = group[0].cells.start;
        let end = group[group.len() - 1].cells.end;
        let mut ways = vec![Ways::default(); end - start];

        // Only the last block is kept, and each is freed before the next is made.
        let mut kept_block = None;
        for (index, ways) in ways.chunks_mut(block_cells).enumerate() {
            drop(kept_block.take());
            kept_block = Some(self.forward(start + index * block_cells, ways));
        }
        let loss = align(group, &mut ways);
        for (index, ways) in ways.chunks(block_cells).enumerate().rev() {
            let block = match kept_block.take() {
                Some(block) => block,
                None => self.forward(start + index * block_cells, &mut ways.to_vec()),
            };
            self.backward(block, ways, sums);
        }
        loss
    }

    /// Sets `ways` to the log-probabilities of the cells from `start` on.
    fn forward(&self, start: usize, ways: &mut [Ways]) -> Block {
        let range = start..start + ways.len();
        let cells = &self.cells[range.clone()];
        let hidden = self.hidden_layer(start, cells);
        let mut probabilities = linear::output(self.weights, self.joint.output, &hidden);

        let classes = self.joint.output.outputs;
        let blank = self.joint.blank();
        let per_cell = (probabilities.par_chunks_mut(classes), cells, ways).into_par_iter();
        per_cell.with_min_len(rows_per_task(4 * classes)).for_each(|(row, cell, ways)| {
            let logits = [row[blank], row[cell.next_label]];
            let log_denominator = vectorized(
                #[inline(always)]
                || rows::softmax(row, 1.0),
            )();
            *ways = logits.map(|logit| logit - log_denominator);
        });
        Block { cells: range, hidden, probabilities }
    }

    /// `dropout(relu(encoded + predicted))`, for the cells from `start` on.
    fn hidden_layer(&self, start: usize, cells: &[Cell]) -> Buffer {
        let width = self.joint.output.inputs;
        let mask = self.input.dropout.mask();
        let mut hidden = Buffer::uninit(cells.len() * width);
        let per_cell = hidden.par_chunks_mut(width).zip(cells).enumerate();
        per_cell.with_min_len(rows_per_task(width)).for_each(|(index, (hidden, cell))| {
            let encoded = &self.encoded[cell.encoded_row * width..];
            let predicted = &self.predicted[cell.predicted_row * width..];
            vectorized(
                #[inline(always)]
                || {
                    for ((value, a), b) in hidden.iter_mut().zip(encoded).zip(predicted) {
                        *value = if a + b < 0.0 { 0.0 } else { a + b };
                    }
                    mask.apply(hidden, (start + index) * width);
                },
            );
        });
        hidden
    }

    /// `ways` has the occupancies of the block's cells.
    fn backward(&self, block: Block, ways: &[Ways], sums: &mut GradientSums) {
        let Linear { inputs: width, outputs: classes, .. } = self.joint.output;
        let Block { cells, mut hidden, mut probabilities } = block;
        let cells = &self.cells[cells];

        // Most cells lie on no likely alignment, and have no gradient. The others move together.
        let visited: Vec<_> = (0..cells.len()).filter(|&cell| ways[cell] != [0.0; 2]).collect();
        let hidden = compact_rows(&mut hidden, width, &visited);
        let d_logits = compact_rows(&mut probabilities, classes, &visited);
        let blank = self.joint.blank();
        let per_cell = d_logits.par_chunks_mut(classes).zip(&visited);
        per_cell.with_min_len(rows_per_task(classes)).for_each(|(row, &cell)| {
            let [by_blank, by_label] = ways[cell];
            for probability in row.iter_mut() {
                *probability *= by_blank + by_label;
            }
            row[blank] -= by_blank;
            row[cells[cell].next_label] -= by_label;
        });

        self.weights
            .product(Matrix::new(d_logits, classes).transposed(), Matrix::new(hidden, width))
            .add_to(MatrixMut::new(&mut sums.weight, width));
        add_column_sums(&mut sums.bias, d_logits);
        let d_hidden = self.hidden_gradient(hidden, d_logits);
        let scatter = |side: &mut [f32], row_of: fn(&Cell) -> usize| {
            for (gradient, &cell) in d_hidden.chunks_exact(width).zip(&visited) {
                add_scaled(&mut side[row_of(&cells[cell]) * width..], 1.0, gradient);
            }
        };
        rayon::join(
            || scatter(&mut sums.encoded, |cell| cell.encoded_row),
            || scatter(&mut sums.predicted, |cell| cell.predicted_row),
        );
    }

    /// The gradient of `encoded + predicted`. A hidden value is positive only if both ReLU and
    /// dropout let it through.
    fn hidden_gradient(&self, hidden: &[f32], d_logits: &[f32]) -> Buffer {
        let width = self.joint.output.inputs;
        let kept_scale = self.input.dropout.kept_scale();
        let through_relu = |row: usize, column: usize, gradients: &mut [f32]| {
            scale_where_positive(gradients, &hidden[row * width + column..], kept_scale);
        };
        let mut d_hidden = Buffer::uninit(hidden.len());
        linear::input_gradient(self.weights, self.joint.output, d_logits)
            .then(&through_relu)
            .store(MatrixMut::new(&mut d_hidden, width));
        d_hidden
    }
}

/// Sets the other gradients to zero.
fn scale_where_positive(gradients: &mut [f32], hidden: &[f32], scale: f32) {
    vectorized(
        #[inline(always)]
        move || {
            for (gradient, &hidden) in gradients.iter_mut().zip(hidden) {
                *gradient *= if hidden > 0.0 { scale } else { 0.0 };
            }
        },
    );
}

/// Turns each utterance's log-probabilities into occupancies, and returns the sum of the losses.
fn align(group: &[Lattice], ways: &mut [Ways]) -> f64 {
    let mut per_utterance = Vec::new();
    let mut rest = ways;
    for lattice in group {
        let (own, after) = rest.split_at_mut(lattice.cells.len());
        per_utterance.push(own);
        rest = after;
    }
    let tasks = per_utterance.into_par_iter().zip(group);
    let losses: Vec<f64> =
        tasks.map(|(ways, lattice)| occupancies(ways, lattice.columns)).collect();
    losses.iter().sum()
}

/// Moves the given rows, which ascend, to the front of a matrix, and returns them.
fn compact_rows<'a>(matrix: &'a mut [f32], width: usize, rows: &[usize]) -> &'a mut [f32] {
    for (target, &row) in rows.iter().enumerate() {
        if target != row {
            matrix.copy_within(row * width..(row + 1) * width, target * width);
        }
    }
    &mut matrix[..rows.len() * width]
}
