//! A transducer's joint network, together with its loss.

use std::ops::Range;

use super::{Dropout, Linear, Sequences};
use crate::error::ensure_shape;
use crate::profile::{Op, timed};
use crate::{Activation, Objective, Params, Result};

/// The floats that one block of cells takes on the CPU: 64 MiB.
const BLOCK_ELEMENTS: usize = 1 << 24;

/// The joint network of an RNN transducer: `output(dropout(relu(encoded + predicted)))`, for every
/// pair of a frame and a count of labels. The last class is blank.
///
/// The fast forms go through those pairs in blocks, so their memory does not grow with the batch.
#[derive(Clone, Copy, Debug)]
pub struct Joint {
    pub(crate) output: Linear,
    pub(crate) block_cells: usize,
}

/// One point of an utterance's lattice: a frame, with so many of the labels emitted.
#[derive(Clone, Copy)]
pub(crate) struct Cell {
    pub encoded_row: usize,
    pub predicted_row: usize,
    /// Blank once all labels are emitted.
    pub next_label: usize,
}

/// The cells of one utterance, frame by frame.
pub(crate) struct Lattice {
    /// Its place among the cells of the batch.
    pub cells: Range<usize>,
    /// The cells of one frame, which is one more than the labels.
    pub columns: usize,
}

impl Lattice {
    pub fn frames(&self) -> usize {
        self.cells.len() / self.columns
    }
}

/// The input of the loss, with its sizes checked.
pub(crate) struct JointInput<'a> {
    pub encoded: &'a Activation,
    pub predicted: &'a Activation,
    pub frames: &'a Sequences,
    pub steps: &'a Sequences,
    pub labels: &'a [Vec<u32>],
    pub lattices: Vec<Lattice>,
    pub dropout: Dropout,
}

impl JointInput<'_> {
    pub fn cell_count(&self) -> usize {
        self.lattices.last().map_or(0, |lattice| lattice.cells.end)
    }

    /// The cells of all lattices, one lattice after the other.
    pub fn cells(&self, joint: Joint) -> Vec<Cell> {
        let mut cells = Vec::with_capacity(self.cell_count());
        for (utterance, labels) in self.labels.iter().enumerate() {
            for encoded_row in self.frames.rows_of(utterance) {
                for (emitted, predicted_row) in self.steps.rows_of(utterance).enumerate() {
                    let next_label =
                        labels.get(emitted).map_or(joint.blank(), |&next| next as usize);
                    cells.push(Cell { encoded_row, predicted_row, next_label });
                }
            }
        }
        cells
    }
}

impl Joint {
    /// A joint network that ends in this layer.
    pub fn new(output: Linear) -> Self {
        let cell_elements = output.inputs.saturating_add(output.outputs);
        Self { output, block_cells: BLOCK_ELEMENTS.div_ceil(cell_elements) }
    }

    /// Sets how many cells the CPU holds at once. A longer utterance has its logits computed twice.
    #[must_use]
    pub fn in_blocks_of(self, cells: usize) -> Self {
        Self { block_cells: cells.max(1), ..self }
    }

    pub(crate) fn blank(&self) -> usize {
        self.output.outputs - 1
    }

    /// The logits of each row of `encoded` with the same row of `predicted`, for decoding. They are
    /// detached.
    pub fn logits(
        &self,
        params: &Params,
        encoded: &Activation,
        predicted: &Activation,
    ) -> Result<Activation> {
        let (rows, width) = encoded.matrix_sides("joint")?;
        ensure_shape!(
            encoded.shape() == predicted.shape() && width == self.output.inputs,
            "joint",
            "{:?} and {:?} do not fit a width of {}",
            encoded.shape(),
            predicted.shape(),
            self.output.inputs
        );
        let op = Op::forward("joint").with_flops(self.output.flops(rows));
        timed(op, || params.form.joint_logits(*self, encoded, predicted))
    }

    /// The negative log-likelihood of the labels, as a mean over the utterances.
    ///
    /// Each side is a matrix with the rows of its sequences. A sequence of `predicted` has one step
    /// more than there are labels.
    pub fn loss(
        &self,
        params: &Params,
        (encoded, frames): (&Activation, &Sequences),
        (predicted, steps): (&Activation, &Sequences),
        labels: &[Vec<u32>],
        dropout: Dropout,
    ) -> Result<Objective> {
        let width = self.output.inputs;
        let expected_steps = labels.iter().map(|labels| labels.len() + 1);
        ensure_shape!(
            encoded.shape().dims() == [frames.rows(), width]
                && predicted.shape().dims() == [steps.rows(), width]
                && steps.lengths().iter().copied().eq(expected_steps)
                && frames.lengths().len() == labels.len()
                && !frames.lengths().contains(&0)
                && labels.iter().flatten().all(|&label| (label as usize) < self.blank()),
            "joint",
            "the labels do not fit a joint of {:?} and {:?}",
            encoded.shape(),
            predicted.shape()
        );

        let mut lattices = Vec::new();
        let mut cells = 0;
        for (&frames, &columns) in frames.lengths().iter().zip(steps.lengths()) {
            lattices.push(Lattice { cells: cells..cells + frames * columns, columns });
            cells += frames * columns;
        }
        let op = Op::forward("transducer_loss").with_flops(self.output.flops(cells));
        let input = JointInput { encoded, predicted, frames, steps, labels, lattices, dropout };
        let sum = timed(op, || params.form.transducer_loss(*self, input))?;
        sum.times((labels.len() as f64).recip())
    }
}
