//! The fused form of the transducer's loss. It ends the graph, so gradients are made while each block is still at hand.

use std::ops::Range;

use rayon::prelude::*;
use trainmark_kernels::lattice::occupancies;
use trainmark_kernels::vector::{add_column_sums, add_scaled, rows_per_task};
use trainmark_kernels::{Buffer, Matrix, MatrixMut, Product, rows, vectorized};

use super::transducer::Cell;
use super::{Dropout, Joint, Lattices, Linear};
use crate::params::flat::Values;

pub(super) struct Pass<'a> {
    joint: Joint,
    values: &'a Values,
    sides: [&'a [f32]; 2],
    lattices: &'a Lattices,
    dropout: Dropout,
    /// Of the output's weight and bias, and of the two sides.
    gradients: [Buffer; 4],
}

struct Block {
    cells: Range<usize>,
    hidden: Buffer,
    probabilities: Buffer,
}

impl<'a> Pass<'a> {
    pub fn new(
        joint: Joint,
        values: &'a Values,
        sides: [&'a [f32]; 2],
        lattices: &'a Lattices,
        dropout: Dropout,
    ) -> Self {
        let gradients = [
            joint.output.inputs * joint.output.outputs,
            joint.output.outputs,
            sides[0].len(),
            sides[1].len(),
        ]
        .map(Buffer::zeros);
        Self { joint, values, sides, lattices, dropout, gradients }
    }

    /// Returns the sum of the losses.
    pub fn run(mut self) -> (f64, [Buffer; 4]) {
        let (mut loss, mut rest, limit) =
            (0.0, &self.lattices.utterances[..], self.joint.block_cells);
        while let [(first, _), ..] = rest {
            let group;
            (group, rest) = rest.split_at(
                rest.partition_point(|(cells, _)| cells.end - first.start <= limit).max(1),
            );
            let (start, end) = (first.start, group[group.len() - 1].0.end);
            let (mut steps, mut last) = (vec![[0.0; 2]; end - start], None);
            for (index, steps) in steps.chunks_mut(limit).enumerate() {
                drop(last.take());
                last = Some(self.forward(start + index * limit, steps));
            }
            let mut unclaimed = &mut steps[..];
            let lattices: Vec<_> = group
                .iter()
                .map(|(cells, columns)| {
                    (unclaimed.split_off_mut(..cells.len()).unwrap_or_default(), *columns)
                })
                .collect();
            loss += lattices
                .into_par_iter()
                .map(|(steps, columns)| occupancies(steps, columns))
                .collect::<Vec<_>>()
                .iter()
                .sum::<f64>();
            for (index, shares) in steps.chunks(limit).enumerate().rev() {
                let block = last
                    .take()
                    .unwrap_or_else(|| self.forward(start + index * limit, &mut shares.to_vec()));
                self.backward(block, shares);
            }
        }
        (loss, self.gradients)
    }

    /// Sets `steps` to the log-probabilities of blank and of the next label, for the cells from `start` on.
    fn forward(&self, start: usize, steps: &mut [[f32; 2]]) -> Block {
        let (Linear { inputs: width, outputs: classes, .. }, mask) =
            (self.joint.output, self.dropout.mask());
        let (cells, mut hidden) =
            (&self.lattices.cells[start..start + steps.len()], Buffer::stale(steps.len() * width));
        hidden
            .par_chunks_mut(width)
            .zip(cells)
            .enumerate()
            .with_min_len(rows_per_task(width))
            .for_each(|(index, (hidden, cell))| {
                let pairs = self.sides[0][cell.encoded * width..]
                    .iter()
                    .zip(&self.sides[1][cell.predicted * width..]);
                vectorized(
                    #[inline(always)]
                    || {
                        hidden.iter_mut().zip(pairs).for_each(|(value, (a, b))| {
                            *value = if a + b < 0.0 { 0.0 } else { a + b }
                        });
                        mask.apply(hidden, (start + index) * width);
                    },
                );
            });
        let mut probabilities = self.joint.output.output(self.values, &hidden);
        probabilities
            .par_chunks_mut(classes)
            .zip(cells)
            .zip(&mut *steps)
            .with_min_len(rows_per_task(4 * classes))
            .for_each(|((row, cell), steps)| {
                let logits = [row[classes - 1], row[cell.next_label]];
                let log_denominator = vectorized(
                    #[inline(always)]
                    || rows::softmax(row, 1.0),
                )();
                *steps = logits.map(|logit| logit - log_denominator);
            });
        Block { cells: start..start + steps.len(), hidden, probabilities }
    }

    fn backward(
        &mut self,
        Block { cells: range, mut hidden, probabilities: mut gradient }: Block,
        shares: &[[f32; 2]],
    ) {
        let (output @ Linear { inputs: width, outputs: classes, .. }, cells) =
            (self.joint.output, &self.lattices.cells[range]);
        // Most cells lie on no likely alignment. They have no gradient, so the rest are moved together.
        let visited = Vec::from_iter((0..cells.len()).filter(|&index| shares[index] != [0.0; 2]));
        for (target, &index) in
            visited.iter().enumerate().filter(|(target, index)| target != *index)
        {
            hidden.copy_within(index * width..(index + 1) * width, target * width);
            gradient.copy_within(index * classes..(index + 1) * classes, target * classes);
        }
        let (hidden, gradient) =
            (&hidden[..visited.len() * width], &mut gradient[..visited.len() * classes]);
        gradient
            .par_chunks_mut(classes)
            .zip(&visited)
            .with_min_len(rows_per_task(classes))
            .for_each(|(row, &index)| {
                let [blank, label] = shares[index];
                row.iter_mut().for_each(|probability| *probability *= blank + label);
                row[classes - 1] -= blank;
                row[cells[index].next_label] -= label;
            });
        let ([weight, bias, d_encoded, d_predicted], mut d_hidden) =
            (&mut self.gradients, Buffer::stale(hidden.len()));
        Product::new(Matrix::new(gradient, classes).transposed(), Matrix::new(hidden, width))
            .add_to(MatrixMut::new(weight, width));
        add_column_sums(bias, gradient);
        let kept = self.dropout.kept_scale();
        let through_relu = |row: usize, column: usize, gradient: &mut [f32]| {
            gradient
                .iter_mut()
                .zip(&hidden[row * width + column..])
                .for_each(|(gradient, &hidden)| *gradient *= if hidden > 0.0 { kept } else { 0.0 });
        };
        output
            .input_gradient(self.values, gradient)
            .then(&through_relu)
            .store(MatrixMut::new(&mut d_hidden, width));
        let scatter = |sums: &mut [f32], row: fn(&Cell) -> usize| {
            d_hidden.chunks_exact(width).zip(&visited).for_each(|(gradient, &index)| {
                add_scaled(&mut sums[row(&cells[index]) * width..], 1.0, gradient)
            });
        };
        rayon::join(
            || scatter(d_encoded, |cell| cell.encoded),
            || scatter(d_predicted, |cell| cell.predicted),
        );
    }
}
