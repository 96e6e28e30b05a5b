//! A transducer's joint network together with its loss. Blank is the last class.

use std::ops::Range;

use candle_core::Tensor;
use rayon::prelude::*;
use trainmark_kernels::lattice::occupancies;
use trainmark_kernels::vector::{add_column_sums, add_scaled, rows_per_task};
use trainmark_kernels::{Buffer, Matrix, MatrixMut, Product, rows, vectorized};

use super::{Dropout, Frozen, Linear, Sequences};
use crate::error::bail;
use crate::fused::{attach_pair, with_values};
use crate::params::Store;
use crate::params::flat::Values;
use crate::params::plain::Plain;
use crate::{Activation, Objective, Params, Result};

/// The floats of one block: 64 MiB.
const BLOCK_ELEMENTS: usize = 1 << 24;
/// A log-probability that stands for an impossible step.
const NEVER: f64 = -1e30;

/// output(dropout(ReLU(encoded\[frame\] + predicted\[label\])))
#[derive(Clone, Copy, Debug)]
pub struct Joint {
    pub(crate) output: Linear,
    pub(crate) block_cells: usize,
}

/// A frame of an utterance, with so many of its labels emitted.
#[derive(Clone, Copy)]
pub(crate) struct Cell {
    pub encoded: usize,
    pub predicted: usize,
    /// Blank once all are emitted.
    pub next_label: usize,
}

/// The cells of all utterances, and for each utterance its range of them and its number of columns.
pub(crate) struct Lattices {
    pub cells: Vec<Cell>,
    pub utterances: Vec<(Range<usize>, usize)>,
}

/// One side of the joint: a matrix with the rows of these sequences.
pub type Side<'a> = (&'a Activation, &'a Sequences);

impl Joint {
    pub fn new(output: Linear) -> Self {
        Self {
            output,
            block_cells: BLOCK_ELEMENTS.div_ceil(output.inputs.saturating_add(output.outputs)),
        }
    }

    /// How many cells the fused form holds at once. An utterance with more has its logits computed twice.
    #[must_use]
    pub fn in_blocks_of(self, cells: usize) -> Self {
        Self { block_cells: cells.max(1), ..self }
    }

    /// The logits of encoded and predicted rows in pairs, for decoding.
    pub fn frozen<'a>(
        &self,
        params: &'a Params,
    ) -> Result<Frozen<'a, [Activation; 2], Activation>> {
        let output = self.output;
        if let Store::Cuda(on) = &params.store {
            return Ok(Box::new(move |[encoded, predicted]| {
                if encoded.shape() != predicted.shape() || encoded.dims2()?.1 != output.inputs {
                    bail!("{:?} and {:?} do not fit the joint", encoded.shape(), predicted.shape());
                }
                Ok(on.joint_logits(output, [encoded.gpu()?, predicted.gpu()?])?.into())
            }));
        }
        let output = output.copied(params)?;
        Ok(Box::new(move |[encoded, predicted]| {
            Ok(output(&(encoded.host()? + predicted.host()?)?.relu()?)?.into())
        }))
    }

    /// The mean over the utterances of the negative log-likelihood. `predicted` has one step more than there are labels.
    pub fn loss(
        &self,
        params: &Params,
        (encoded, frames): Side,
        (predicted, steps): Side,
        labels: &[Vec<u32>],
        dropout: Dropout,
    ) -> Result<Objective> {
        let (width, blank) = (self.output.inputs, self.output.outputs - 1);
        let fits = (encoded.dims2()?, predicted.dims2()?)
            == ((frames.rows(), width), (steps.rows(), width))
            && steps.lengths().iter().copied().eq(labels.iter().map(|labels| labels.len() + 1))
            && frames.lengths().len() == labels.len()
            && !frames.lengths().contains(&0)
            && labels.iter().flatten().all(|&label| (label as usize) < blank);
        if !fits {
            bail!(
                "the labels do not fit a joint of {:?} and {:?}",
                encoded.shape(),
                predicted.shape()
            );
        }
        let mut lattices = Lattices { cells: Vec::new(), utterances: Vec::new() };
        for (utterance, labels) in labels.iter().enumerate() {
            let (start, columns) = (
                lattices.cells.len(),
                steps
                    .rows_of(utterance)
                    .zip(labels.iter().map(|&label| label as usize).chain([blank])),
            );
            for encoded in frames.rows_of(utterance) {
                lattices.cells.extend(columns.clone().map(|(predicted, next_label)| Cell {
                    encoded,
                    predicted,
                    next_label,
                }));
            }
            lattices.utterances.push((start..lattices.cells.len(), labels.len() + 1));
        }
        let flat = match &params.store {
            Store::Plain(plain) => {
                return Ok(self
                    .plain(plain, [encoded.host()?, predicted.host()?], &lattices, dropout)?
                    .into());
            }
            Store::Cuda(on) => {
                return Ok(on
                    .transducer_loss(*self, [encoded.gpu()?, predicted.gpu()?], &lattices, dropout)?
                    .into());
            }
            Store::Fused(flat) => flat,
        };
        let (encoded, predicted) = (encoded.host()?, predicted.host()?);
        let fused =
            |sides: [&[f32]; 2]| Pass::new(*self, &flat.values(), sides, &lattices, dropout).run();
        let (loss, [weight, bias, d_encoded, d_predicted]) =
            with_values(encoded, |a| with_values(predicted, |b| fused([a, b])))??;
        let (output, share) = (self.output, (labels.len() as f64).recip());
        attach_pair(flat, [encoded, predicted], (vec![(loss * share) as f32], ()), move |pass| {
            let scale = pass.output_gradient[0] * share as f32;
            pass.gradients
                .of([output.weight, output.bias])
                .into_iter()
                .zip([weight, bias])
                .for_each(|(sum, found)| add_scaled(sum, scale, &found));
            [d_encoded, d_predicted]
                .map(|gradient| gradient.into_iter().map(|value| scale * value).collect())
        })
    }

    /// The forward recursion, one anti-diagonal of a lattice at a time.
    fn plain(
        &self,
        plain: &Plain,
        [encoded, predicted]: [&Tensor; 2],
        Lattices { cells, utterances }: &Lattices,
        dropout: Dropout,
    ) -> candle_core::Result<Tensor> {
        let indices = |indices: &mut dyn Iterator<Item = usize>| {
            Tensor::from_iter(indices.map(|index| index as u32), encoded.device())
        };
        let take = |x: &Tensor, row: fn(&Cell) -> usize| {
            x.index_select(&indices(&mut cells.iter().map(row))?, 0)
        };
        let logits = self.output.plain(
            plain,
            &dropout.plain(&super::relu(
                &(take(encoded, |cell| cell.encoded)? + take(predicted, |cell| cell.predicted)?)?,
            )?)?,
        )?;
        let shifted = logits.broadcast_sub(&logits.max_keepdim(1)?.detach())?;
        let chosen =
            indices(&mut cells.iter().flat_map(|cell| [self.output.outputs - 1, cell.next_label]))?
                .reshape((cells.len(), 2))?;
        let steps =
            shifted.gather(&chosen, 1)?.broadcast_sub(&shifted.exp()?.sum_keepdim(1)?.log()?)?;
        let never =
            |count: usize| Tensor::full(NEVER, count, encoded.device())?.to_dtype(encoded.dtype());
        let (steps, mut ends) = (Tensor::cat(&[steps.flatten_all()?, never(2)?], 0)?, Vec::new());
        for &(ref range, columns) in utterances {
            let frames = range.len() / columns;
            let mut reached = Tensor::cat(&[never(1)?.zeros_like()?, never(columns)?], 0)?
                .narrow(0, 0, columns)?;
            for diagonal in 0..frames + columns - 1 {
                let cell = |column: usize| {
                    diagonal
                        .checked_sub(column)
                        .filter(|&frame| frame < frames)
                        .map_or(cells.len(), |frame| range.start + frame * columns + column)
                };
                let onward = |step: usize| {
                    &reached
                        + steps.index_select(
                            &indices(&mut (0..columns).map(|column| 2 * cell(column) + step))?,
                            0,
                        )?
                };
                let ways = Tensor::stack(
                    &[onward(0)?, Tensor::cat(&[never(1)?, onward(1)?], 0)?.narrow(0, 0, columns)?],
                    0,
                )?;
                let larger = ways.max(0)?.detach();
                reached = (ways.broadcast_sub(&larger)?.exp()?.sum(0)?.log()? + larger)?;
            }
            ends.push(reached.narrow(0, columns - 1, 1)?);
        }
        Tensor::cat(&ends, 0)?.mean_all()?.neg()
    }
}

/// The fused form. The loss ends the graph, so gradients are made while each block is still at hand.
struct Pass<'a> {
    joint: Joint,
    values: &'a Values,
    sides: [&'a [f32]; 2],
    lattices: &'a Lattices,
    dropout: Dropout,
    /// Of the output's weight and bias, and of the two sides.
    gradients: [Vec<f32>; 4],
}

struct Block {
    cells: Range<usize>,
    hidden: Buffer,
    probabilities: Buffer,
}

impl<'a> Pass<'a> {
    fn new(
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
        .map(|len| vec![0.0; len]);
        Self { joint, values, sides, lattices, dropout, gradients }
    }

    /// Returns the sum of the losses.
    fn run(mut self) -> (f64, [Vec<f32>; 4]) {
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
