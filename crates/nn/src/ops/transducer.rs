//! A transducer's joint network together with its loss. Blank is the last class.

use std::ops::Range;

use candle_core::Tensor;
use trainmark_kernels::Buffer;
use trainmark_kernels::vector::add_scaled;

use super::transducer_pass::Pass;
use super::{Dropout, Linear, Sequences};
use crate::error::bail;
use crate::fused::{Value, attach_loss};
use crate::params::Store;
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

    /// The logits of rows in pairs, with no way back, for decoding.
    pub fn logits(
        &self,
        params: &Params,
        encoded: &Activation,
        predicted: &Activation,
    ) -> Result<Activation> {
        if encoded.shape() != predicted.shape() || encoded.dims2()?.1 != self.output.inputs {
            bail!("{:?} and {:?} do not fit the joint", encoded.shape(), predicted.shape());
        }
        let hidden = match &params.store {
            Store::Cuda(on) => {
                return Ok(on
                    .joint_logits(self.output, [encoded.gpu()?, predicted.gpu()?])?
                    .into());
            }
            Store::Plain(_) => (encoded.plain()? + predicted.plain()?)?.relu()?.into(),
            Store::Fused(_) => {
                let mut sums = Buffer::copy_of(&encoded.fused()?.array);
                sums.iter_mut()
                    .zip(predicted.fused()?.array.iter())
                    .for_each(|(sum, term)| *sum = (*sum + term).max(0.0));
                Value::constant(sums, encoded.shape()).into()
            }
        };
        Ok(self.output.forward(params, &hidden)?.detach())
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
                    .plain(plain, [encoded.plain()?, predicted.plain()?], &lattices, dropout)?
                    .into());
            }
            Store::Cuda(on) => {
                return Ok(on
                    .transducer_loss(*self, [encoded.gpu()?, predicted.gpu()?], &lattices, dropout)?
                    .into());
            }
            Store::Fused(flat) => flat,
        };
        let (sides, output) = ([encoded.fused()?, predicted.fused()?], self.output);
        let (loss, [weight, bias, d_encoded, d_predicted]) =
            Pass::new(*self, &flat.values(), sides.map(|side| &side.array[..]), &lattices, dropout)
                .run();
        let share = (labels.len() as f64).recip();
        Ok(attach_loss(
            &sides,
            (loss, share),
            vec![d_encoded, d_predicted],
            move |gradients, scale| {
                let sums = gradients.of([output.weight, output.bias]);
                sums.into_iter()
                    .zip([weight, bias])
                    .for_each(|(sum, found)| add_scaled(sum, scale, &found));
            },
        ))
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
